"""Kernels use these functions to vectorise, to prefetch, and to control rounding.

The C library's `exp` and `log1p` are opaque calls, which keep a compiled loop scalar. The ones here
are polynomials, accurate to a few units in the last place. `sigmoid` and `softplus` also take
whole arrays from Python.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import float64, types
from numba.extending import intrinsic, overload
from scipy.special import expit

from separatrix.runtime.arrays import Values
from separatrix.runtime.compile import instruction
from separatrix.runtime.vectors import INT32, INT64, Vector, call_llvm

# The first part of ln 2 is short enough that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_UNDERFLOW = -708.0


def _polynomial(builder: IRBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate by Estrin's scheme, whose chain of dependent steps is a third of Horner's."""
    terms = [x.type(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [call_llvm(builder, "fmuladd", high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


@instruction(lambda x: x(x) if isinstance(x, Vector) else float64(float64))
def exp_neg_abs(builder: IRBuilder, x: Value) -> Value:
    """Return exp(-|x|) of a number or a vector, as 2**k * exp(r) with |r| <= ln(2) / 2."""
    real = x.type
    integer = ir.VectorType(INT64, real.count) if isinstance(real, ir.VectorType) else INT64
    power = builder.fneg(call_llvm(builder, "fabs", x))
    vanishes = builder.fcmp_ordered("<", power, real(_UNDERFLOW))
    power = builder.select(vanishes, real(0), power)
    k = call_llvm(builder, "rint", builder.fmul(power, real(1 / math.log(2))))
    r = call_llvm(builder, "fmuladd", k, real(-_LN2_HIGH), power)
    r = call_llvm(builder, "fmuladd", k, real(-_LN2_LOW), r)
    series = _polynomial(builder, r, [1 / math.factorial(i) for i in range(14)])
    # Adding 2**52 leaves the biased exponent in the low bits, and lets a NaN through.
    bits = builder.bitcast(builder.fadd(k, real(2.0**52 + 1023)), integer)
    scale = builder.bitcast(builder.shl(bits, integer(52)), real)
    return builder.select(vanishes, real(0), builder.fmul(series, scale))


@instruction(lambda x: float64(float64))
def _log1p_to_one(builder: IRBuilder, x: Value) -> Value:
    """Return log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""
    s = builder.fdiv(x, builder.fadd(x, x.type(2)))
    series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(16)])
    return builder.fmul(s, series)


@instruction(lambda array, position: types.void(array, types.intp))
def prefetch(builder: IRBuilder, data: Value, position: Value) -> None:
    """Start loading the cache line at a flat position. A position past the end is harmless."""
    address = builder.bitcast(builder.gep(data, [position]), ir.IntType(8).as_pointer())
    shape = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=shape)
    builder.call(function, [address, INT32(0), INT32(3), INT32(1)])


@instruction(lambda x: float64(float64))
def rounded(builder: IRBuilder, x: Value) -> Value:
    """Return x, and keep the compiler from fusing or reordering the arithmetic on its two sides."""
    return call_llvm(builder, "arithmetic.fence", x)


@instruction(lambda a, b, c: float64(float64, float64, float64))
def fused(builder: IRBuilder, a: Value, b: Value, c: Value) -> Value:
    """Return a * b + c, rounded once. Call it in strict helpers, since fast-math may split it."""
    return rounded(builder, call_llvm(builder, "fma", a, b, c))


@intrinsic
def is_row_major(_: object, array: types.Array) -> object:
    """Tell a C-ordered array when compiling, so that the branch not taken costs nothing."""
    return types.boolean(array), lambda *_: ir.IntType(1)(array.layout == "C")


def sigmoid(x: Values) -> Values:
    """Return 1 / (1 + exp(-x)), with full relative accuracy in the lower tail."""
    return expit(x)


def softplus(x: Values) -> Values:
    """Return log(1 + exp(x)), without overflow."""
    return np.logaddexp(0.0, x)


@overload(sigmoid, jit_options={"error_model": "numpy", "forceinline": True}, strict=False)
def _compiled_sigmoid(x: types.Float) -> Callable[[float], float]:
    return lambda x: (1.0 if x >= 0 else exp_neg_abs(x)) * (1.0 / (1.0 + exp_neg_abs(x)))


@overload(softplus, jit_options={"forceinline": True}, strict=False)
def _compiled_softplus(x: types.Float) -> Callable[[float], float]:
    return lambda x: (x if x > 0 else 0.0) + _log1p_to_one(exp_neg_abs(x))
