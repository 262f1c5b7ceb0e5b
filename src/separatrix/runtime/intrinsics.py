"""Kernels use these functions to vectorise, to prefetch, and to control rounding.

The C library's `exp` and `log1p` are opaque calls, which keep a compiled loop scalar. The ones here
are polynomials, accurate to a few units in the last place. Those that are plain functions also
take whole arrays from Python.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import float64, types
from numba.extending import intrinsic, overload
from scipy.special import expit

from separatrix.runtime.arrays import Array, Values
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


def _split_exp(builder: IRBuilder, power: Value, first: int) -> tuple[Value, Value, Value]:
    """Write exp(power) as 2**k * exp(r) with |r| <= ln(2) / 2, for a power within 709 of zero.

    Return 2**k, r, and the series of exp(r) from its term `first` on, divided by `r**first`.
    """
    real = power.type
    integer = ir.VectorType(INT64, real.count) if isinstance(real, ir.VectorType) else INT64
    k = call_llvm(builder, "rint", builder.fmul(power, real(1 / math.log(2))))
    r = call_llvm(builder, "fmuladd", k, real(-_LN2_HIGH), power)
    r = call_llvm(builder, "fmuladd", k, real(-_LN2_LOW), r)
    series = _polynomial(builder, r, [1 / math.factorial(i) for i in range(first, 14)])
    # Adding 2**52 leaves the biased exponent in the low bits, and lets a NaN through.
    bits = builder.bitcast(builder.fadd(k, real(2.0**52 + 1023)), integer)
    return builder.bitcast(builder.shl(bits, integer(52)), real), r, series


@instruction(lambda x: x(x) if isinstance(x, Vector) else float64(float64))
def exp_neg_abs(builder: IRBuilder, x: Value) -> Value:
    """Return exp(-|x|) of a number or a vector."""
    real, power = x.type, builder.fneg(call_llvm(builder, "fabs", x))
    vanishes = builder.fcmp_ordered("<", power, real(_UNDERFLOW))
    scale, _, series = _split_exp(builder, builder.select(vanishes, real(0), power), 0)
    return builder.select(vanishes, real(0), builder.fmul(series, scale))


def _within_range(builder: IRBuilder, x: Value) -> Value:
    for comparison, end in (("<", x.type(_UNDERFLOW)), (">", x.type(-_UNDERFLOW))):
        x = builder.select(builder.fcmp_ordered(comparison, x, end), end, x)
    return x


@instruction(lambda x: float64(float64))
def _exp(builder: IRBuilder, x: Value) -> Value:
    scale, _, series = _split_exp(builder, _within_range(builder, x), 0)
    return builder.fmul(series, scale)


@instruction(lambda x: float64(float64))
def _expm1(builder: IRBuilder, x: Value) -> Value:
    scale, r, series = _split_exp(builder, _within_range(builder, x), 1)
    small, one = builder.fmul(r, series), x.type(1)
    scaled = call_llvm(builder, "fmuladd", small, scale, builder.fsub(scale, one))
    # Reordering the sum would cost a small result its digits, so that one is kept apart.
    return builder.select(builder.fcmp_ordered("==", scale, one), small, scaled)


@instruction(lambda x: float64(float64))
def _log(builder: IRBuilder, x: Value) -> Value:
    """Return the logarithm of a positive x = 2**k * m, with m within a factor sqrt(2) of 1."""
    real, root_half = x.type, INT64(int(np.float64(0.5**0.5).view(np.int64)))
    shifted = builder.sub(builder.bitcast(x, INT64), root_half)
    k = builder.sitofp(builder.trunc(builder.ashr(shifted, INT64(52)), INT32), real)
    m = builder.bitcast(builder.add(builder.and_(shifted, INT64(2**52 - 1)), root_half), real)
    s = builder.fdiv(builder.fsub(m, real(1)), builder.fadd(m, real(1)))
    return call_llvm(builder, "fmuladd", k, real(math.log(2)), _twice_atanh(builder, s, 11))


def _twice_atanh(builder: IRBuilder, s: Value, terms: int) -> Value:
    series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(terms)])
    return builder.fmul(s, series)


@instruction(lambda x: float64(float64))
def _log1p_to_one(builder: IRBuilder, x: Value) -> Value:
    """Return log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""
    return _twice_atanh(builder, builder.fdiv(x, builder.fadd(x, x.type(2))), 16)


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


def exp(x: Values) -> Values:
    return np.exp(x)


def expm1(x: Values) -> Values:
    return np.expm1(x)


def log(x: Values) -> Values:
    return np.log(x)


def select(condition: Array | bool, if_true: Values | float, if_false: Values | float) -> Any:
    """Return `np.where`, which in a kernel would allocate."""
    return np.where(condition, if_true, if_false)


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


_inlined = partial(overload, jit_options={"forceinline": True}, strict=False)
_inlined(exp)(lambda x: lambda x: _exp(x))
_inlined(expm1)(lambda x: lambda x: _expm1(x))
_inlined(log)(lambda x: lambda x: _log(x))
_inlined(select)(lambda condition, a, b: lambda condition, a, b: a if condition else b)
