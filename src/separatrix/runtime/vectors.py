"""Kernels compute on these SIMD vectors with `+ - * /`, `abs` and `max`, as they do on numbers.

The automatic vectoriser guards each loop with overlap checks and remainder loops, which cost
short rows more than their arithmetic, and take long to compile. These operations check nothing,
so callers pad their rows. `load` and `splat` make vectors of one register, which hold LANES
float64 values. `read` and `filled` make wide ones of several registers, which hold `width` values.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import lower_cast, models, register_model
from numpy.typing import DTypeLike

from separatrix._compat.numba import BaseContext, define_call
from separatrix.runtime.compile import instruction
from separatrix.runtime.simd import LANES

# Six wide vectors, and the operands, fill the 32 registers of AVX-512 or the 16 of AVX2.
WIDTH = 32 if LANES == 8 else 8
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def width(dtype: DTypeLike) -> int:
    """Return the number of values of this type in a wide vector."""
    return WIDTH * 8 // np.dtype(dtype).itemsize


def whole_vectors(length: int, dtype: DTypeLike = np.float64) -> int:
    """Round a length up to whole wide vectors."""
    return -(-length // width(dtype)) * width(dtype)


class Vector(types.Type):
    """This is the Numba type of a vector, which is wide unless its lanes are given."""

    def __init__(self, dtype: types.Float, lanes: int = 0) -> None:
        self.dtype = dtype
        element = ir.DoubleType() if dtype == types.float64 else ir.FloatType()
        self.llvm = ir.VectorType(element, lanes or width(dtype.name))
        super().__init__(name=f"separatrix_{self.llvm.count}_{dtype}")


_REGISTER = Vector(types.float64, LANES)
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


@lower_cast(types.Number, Vector)
def _broadcast(
    context: BaseContext, builder: IRBuilder, given: types.Number, wanted: Vector, value: Value
) -> Value:
    number = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(wanted.llvm(None), number, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, wanted.llvm.count)(None))


def call_llvm(builder: IRBuilder, name: str, *arguments: Value) -> Value:
    """Call an elementwise LLVM intrinsic, on numbers or vectors."""
    kind = arguments[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    shape = ir.FunctionType(kind, [kind] * len(arguments))
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=shape)
    return builder.call(function, arguments)


def _elementwise(*kinds: types.Type) -> object:
    """Return the signature that casts every argument to the vector among them, if there is one."""
    vector = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    return None if vector is None else vector(*[vector] * len(kinds))


def _maximum(builder: IRBuilder, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


# A product may be fused with a sum, but no sum may be reordered.
_ARITHMETIC: dict[object, Callable[..., Value]] = {
    operator.add: partial(IRBuilder.fadd, flags=("contract",)),
    operator.sub: partial(IRBuilder.fsub, flags=("contract",)),
    operator.mul: partial(IRBuilder.fmul, flags=("contract",)),
    operator.truediv: IRBuilder.fdiv,
    max: _maximum,
}
for _function, _emit in _ARITHMETIC.items():
    define_call(_function, _elementwise, _emit, Vector, Vector)
define_call(abs, _elementwise, lambda builder, a: call_llvm(builder, "fabs", a), Vector)


def _address(builder: IRBuilder, data: Value, position: Value, lanes: int) -> Value:
    vector = ir.VectorType(data.type.pointee, lanes)
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())


@instruction(lambda array, position: _REGISTER(array, types.intp))
def load(builder: IRBuilder, data: Value, position: Value) -> Value:
    """Return the register of float64 values at a flat position of a contiguous array."""
    return builder.load(_address(builder, data, position, LANES), align=8)


@instruction(lambda array, position: Vector(array.dtype)(array, types.intp))
def read(builder: IRBuilder, data: Value, position: Value) -> Value:
    """Return the wide vector at a flat position of a contiguous array."""
    lanes = width(np.float64 if data.type.pointee == ir.DoubleType() else np.float32)
    return builder.load(_address(builder, data, position, lanes), align=4)


@instruction(lambda array, position, vector: types.void(array, types.intp, vector))
def write(builder: IRBuilder, data: Value, position: Value, vector: Value) -> None:
    """Store a vector of either size at a flat position of a contiguous array."""
    builder.store(vector, _address(builder, data, position, vector.type.count), align=4)


@instruction(lambda value: _REGISTER(_REGISTER))
def splat(builder: IRBuilder, value: Value) -> Value:
    """Return a register with the value in every lane."""
    return value


@instruction(lambda like, value: Vector(like.dtype)(like, Vector(like.dtype)))
def filled(builder: IRBuilder, like: Value, value: Value) -> Value:
    """Return a wide vector with the value in every lane, in the precision of `like`."""
    return value


@instruction(_elementwise)
def if_greater(builder: IRBuilder, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@instruction(lambda a, b: types.int64(a, a))
def lanes_at_most(builder: IRBuilder, a: Value, b: Value) -> Value:
    """Return an integer with a bit set for each lane in which a <= b."""
    mask = builder.fcmp_ordered("<=", a, b)
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), INT64)


@instruction(lambda lanes: types.int64(types.int64))
def first_lane(builder: IRBuilder, lanes: Value) -> Value:
    """Return the position of the lowest bit that is set, or 64 if none is."""
    return builder.cttz(lanes, ir.IntType(1)(0))


def _reduction(merge: Callable[[IRBuilder, Value, Value], Value]) -> Callable[..., Any]:
    """Return an instruction that merges a vector's halves until one number is left."""

    @instruction(lambda vector: vector.dtype(vector))
    def reduce(builder: IRBuilder, vector: Value) -> Value:
        while (half := vector.type.count // 2) > 0:
            lanes = (ir.VectorType(INT32, half)(list(range(at, at + half))) for at in (0, half))
            vector = merge(builder, *(builder.shuffle_vector(vector, vector, m) for m in lanes))
        return builder.extract_element(vector, INT32(0))

    return reduce


sum_of = _reduction(IRBuilder.fadd)
max_of = _reduction(_maximum)
