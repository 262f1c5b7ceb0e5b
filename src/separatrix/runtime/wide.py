"""Vectors that fill several registers, with ordinary arithmetic, for kernels.

`+ - * /`, `abs` and `max` work on them as on numbers, so one formula serves both. Nothing is
checked: callers pad their rows to a multiple of `width`.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from separatrix.runtime.simd import LANES

# Six of these, and the operands, fill the 32 registers of AVX-512 or the 16 of AVX2.
WIDTH = 32 if LANES == 8 else 8
_INT32 = ir.IntType(32)


def width(dtype: Any) -> int:
    return WIDTH * 8 // np.dtype(dtype).itemsize


def whole_vectors(length: int, dtype: Any = np.float64) -> int:
    return -(-length // width(dtype)) * width(dtype)


class Wide(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"separatrix_wide_{dtype}")


@register_model(Wide)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, width(kind.dtype.name)))


def call_llvm(builder: Any, name: str, *arguments: Any) -> Any:
    """An elementwise LLVM intrinsic, on numbers or vectors."""
    kind = arguments[0].type
    suffix = (
        f"v{kind.count}{kind.element.intrinsic_name}"
        if isinstance(kind, ir.VectorType)
        else kind.intrinsic_name
    )
    shape = ir.FunctionType(kind, [kind] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _widen(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if given == wanted:
        return value
    vector = context.get_value_type(wanted)
    number = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(vector(None), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


def _define(function: Any, emit: Any, *patterns: tuple[Any, ...]) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, _: Any) -> Any:
            kind = next((each for each in arguments if isinstance(each, Wide)), None)
            return None if kind is None else kind(*map(types.unliteral, arguments))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *p, signature.return_type) for p in pairs))

    for pattern in patterns:
        lower_builtin(function, *pattern)(generate)


_PAIRS = (Wide, Wide), (Wide, types.Number), (types.Number, Wide)
_FUSED = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), *_PAIRS)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), *_PAIRS)
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED), *_PAIRS)
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b), *_PAIRS)
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), *_PAIRS)
_define(abs, lambda builder, a: call_llvm(builder, "fabs", a), (Wide,))


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Wide(array_type.dtype))
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())


@intrinsic
def read(_: Any, array: Any, position: Any) -> Any:
    """The vector at a flat position of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return Wide(array.dtype)(array, types.intp), generate


@intrinsic
def write(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, Wide(array.dtype)), generate


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """The value in every lane, in the precision of an array or vector."""
    kind = Wide(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(context, builder, arguments[1], signature.args[1], kind)

    return kind(like, types.float64), generate


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@intrinsic
def lanes_at_most(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a <= b."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.fcmp_ordered("<=", *arguments)
        return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))

    return types.int64(a, a), generate


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """The lowest bit that is set, or 64 if none is."""
    return types.int64(types.int64), lambda _, builder, __, x: builder.cttz(*x, ir.IntType(1)(0))


def _reduction(merge: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while (half := vector.type.count // 2) > 0:
            lanes = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
            vector = merge(builder, *(builder.shuffle_vector(vector, vector, m) for m in lanes))
        return builder.extract_element(vector, _INT32(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), generate))


sum_of = _reduction(lambda builder, a, b: builder.fadd(a, b))
max_of = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
