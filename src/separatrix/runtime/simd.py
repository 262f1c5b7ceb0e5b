"""Vectors of float64 values, as wide as the processor's, for kernels.

The automatic vectoriser guards each loop with overlap checks and remainder loops, which cost
short rows more than their arithmetic, and take long to compile. These operations check nothing:
callers pad their rows to a multiple of LANES.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from separatrix.runtime.arrays import Array

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="separatrix_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_VECTOR = _VectorType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), _LLVM_VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The vector at a flat position of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LLVM_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.float64), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=("contract",))
        return builder.fadd(product, arguments[2], flags=("contract",))

    return _VECTOR(a, b, c), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _LLVM_VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        function = cgutils.get_or_insert_function(builder.module, shape, name)
        return builder.call(function, [ir.DoubleType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float64(vector), generate


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned_zeros(height: int, width: int, dtype: Any = np.float64) -> Array:
    """A vector that straddles two cache lines takes twice as long to load."""
    return _aligned(np.zeros(height * width + 16, dtype), height, width)


def aligned_empty(height: int, width: int, dtype: Any = np.float64) -> Array:
    return _aligned(np.empty(height * width + 16, dtype), height, width)


def _aligned(buffer: Array, height: int, width: int) -> Array:
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + height * width].reshape(height, width)
