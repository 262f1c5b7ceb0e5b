"""Exact distances between two stored rows, and the norm that bounds each from below."""

import math
from typing import Any, NamedTuple

from separatrix.objective.pairwise import (
    AbsoluteDifferences,
    LargestDifference,
    Powers,
    Products,
    SquaredDifferences,
    WholePowers,
)
from separatrix.runtime.compile import record
from separatrix.runtime.intrinsics import rounded

_LARGEST_WHOLE_POWER = 8


@record
class Minkowski(NamedTuple):
    p: float
    term: Any

    def distance(self, left: Any, row: int, right: Any, other: int) -> float:
        total = left.sum_terms(self.term, row, right, other)
        if self.p == 2:
            return math.sqrt(total)
        return total if self.p == 1 or self.p == math.inf else total ** (1 / self.p)

    def as_norm(self, distance: float) -> float:
        """The most that the bounding norm can be, for rows this far apart."""
        return distance


@record
class Cosine(NamedTuple):
    """Bounded by the Euclidean norm between the rows, once they have unit length."""

    p: float = 2.0
    term: Any = Products()

    def distance(self, left: Any, row: int, right: Any, other: int) -> float:
        product = left.sum_terms(self.term, row, right, other)
        if product == 0:
            return 1.0
        # In this form equal rows come out at exactly zero.
        first = rounded(product / left.sum_terms(self.term, row, left, row))
        second = rounded(product / right.sum_terms(self.term, other, right, other))
        return 1 - math.copysign(min(math.sqrt(first * second), 1.0), product)

    def as_norm(self, distance: float) -> float:
        return math.sqrt(2 * distance + 1e-12)


def minkowski(p: float) -> Minkowski:
    term, power = bounding_norm(p)
    return Minkowski(float(p), term if p in (power, math.inf) else Powers(float(p)))


def bounding_norm(p: float) -> tuple[Any, int]:
    """The term and power of a norm that works on vectors, and is never above the p-norm."""
    if p > _LARGEST_WHOLE_POWER:
        return LargestDifference(), 1
    if p > 2:
        return WholePowers(math.ceil(p)), math.ceil(p)
    return (SquaredDifferences(), 2) if p > 1 else (AbsoluteDifferences(), 1)
