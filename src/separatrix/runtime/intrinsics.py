"""Elementwise functions that take whole arrays in Python and vectorise in kernels.

The C library's `exp` and `log1p` are opaque calls, which keep a compiled loop scalar. These are
polynomials, accurate to a few units in the last place.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from scipy.special import expit

from separatrix.runtime.wide import Wide, call_llvm

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
# ln 2 in two parts, the first short enough that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_UNDERFLOW = -708.0


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """By Estrin's scheme, whose chain of dependent steps is a third of Horner's."""
    terms = [x.type(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [call_llvm(builder, "fmuladd", high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


@intrinsic
def decay(_: Any, x: Any) -> Any:
    """exp(-|x|), as 2**k * exp(r) with |r| <= ln(2) / 2. For kernels; takes wide vectors too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = arguments[0].type
        integer = ir.VectorType(_INT64, real.count) if isinstance(x, Wide) else _INT64
        power = builder.fneg(call_llvm(builder, "fabs", arguments[0]))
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

    kind = x if isinstance(x, Wide) else types.float64
    return kind(kind), generate


@intrinsic
def _log1p_to_one(_: Any, x: Any) -> Any:
    """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        s = builder.fdiv(arguments[0], builder.fadd(arguments[0], _DOUBLE(2)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(16)])
        return builder.fmul(s, series)

    return types.float64(types.float64), generate


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading the cache line at a flat position. A position past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def rounded(_: Any, x: Any) -> Any:
    """x itself, but the compiler may not fuse or reorder the arithmetic on its two sides."""
    return types.float64(types.float64), lambda _, builder, __, x: call_llvm(
        builder, "arithmetic.fence", *x
    )


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded only once. For strict helpers: without FMA, fast-math would split it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "arithmetic.fence", call_llvm(builder, "fma", *arguments))

    return types.float64(*[types.float64] * 3), generate


@intrinsic
def is_row_major(_: Any, array: Any) -> Any:
    """Known when compiling, so the branch not taken costs nothing."""
    return types.boolean(array), lambda *_: ir.IntType(1)(array.layout == "C")


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)), with full relative accuracy in the lower tail."""
    return expit(x)


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    return np.logaddexp(0.0, x)


@overload(sigmoid, jit_options={"error_model": "numpy", "forceinline": True})
def _compiled_sigmoid(x):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
    return lambda x: (1.0 if x >= 0 else decay(x)) * (1.0 / (1.0 + decay(x)))


@overload(softplus, jit_options={"forceinline": True})
def _compiled_softplus(x):  # type: ignore[no-untyped-def]
    return lambda x: (x if x > 0 else 0.0) + _log1p_to_one(decay(x))
