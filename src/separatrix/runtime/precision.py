"""This module bounds float64's rounding error, and carries it beside compensated sums."""

import math

from separatrix.runtime.compile import strict_helper
from separatrix.runtime.intrinsics import fused, rounded

EPSILON = 2.0**-52


def roundoff(count: float) -> float:
    """Return a bound on the error of a sum of `count` products, over the sum of their sizes.

    Rounding errors have random signs, so they grow as the root of their number.
    """
    return EPSILON * (4 + math.sqrt(count) / 4)


@strict_helper
def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """Return (high + low) + a * b as two parts, with both rounding errors added to `low`."""
    product = rounded(a * b)
    both = rounded(high + product)
    taken = both - high
    lost = (high - (both - taken)) + (product - taken)
    return both, rounded(low + (lost + fused(a, b, -product)))
