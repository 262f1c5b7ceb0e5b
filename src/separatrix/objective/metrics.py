"""Two rows are compared by a sum of terms, one for each column: a product or a distance.

A term's `add_term` takes numbers or vectors. Its `add_entry` is for sparse rows, whose sum starts
as if the first row were all zeros: it replaces one of those zeros by `a`. A metric turns the sum
into an exact distance, and has a norm that bounds that distance from below.
"""

import math
from typing import NamedTuple, Protocol, Self

from separatrix.runtime.arrays import Values
from separatrix.runtime.compile import overridable, record
from separatrix.runtime.intrinsics import rounded

_LARGEST_WHOLE_POWER = 8


@record
class Products(NamedTuple):
    is_distance: bool = False

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        return total + a * b

    def add_entry(self, total: Values, a: float, b: Values) -> Values:
        return total + a * b


@record
class SquaredDifferences(NamedTuple):
    is_distance: bool = True

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        return total + (a - b) * (a - b)

    def add_entry(self, total: Values, a: float, b: Values) -> Values:
        return total + a * (a - 2 * b)


@record
class AbsoluteDifferences(NamedTuple):
    is_distance: bool = True

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        return total + abs(a - b)

    def add_entry(self, total: Values, a: float, b: Values) -> Values:
        return total + (abs(a - b) - abs(b))


@record
class LargestDifference(NamedTuple):
    is_distance: bool = True

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        return max(abs(a - b), total)

    def add_exactly(self, total: float, a: float, b: float) -> float:
        return max(total, abs(a - b))


@record
class WholePowers(NamedTuple):
    power: int

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        size = product = abs(a - b)
        for _ in range(1, self.power):
            product = product * size
        return total + product


@record
class Powers(NamedTuple):
    """This term takes only numbers, not vectors."""

    power: float

    def add_term(self, total: Values, a: float, b: Values) -> Values:
        return total + abs(a - b) ** self.power


Term = (
    Products | SquaredDifferences | AbsoluteDifferences | LargestDifference | WholePowers | Powers
)


@overridable
def add_exactly(term: Term, total: float, a: float, b: float) -> float:
    """Add a term, rounded as written, so that every storage and machine finds the same ties."""
    return rounded(total + rounded(term.add_term(0.0, a, b)))


class Rows(Protocol):
    def sum_terms(self, term: Term, row: int, other: Self, other_row: int) -> float:
        """Return the sum of the terms of one of these rows and one of the other's, in order."""


@record
class Minkowski(NamedTuple):
    p: float
    term: Term

    def distance(self, left: Rows, row: int, right: Rows, other: int) -> float:
        total = left.sum_terms(self.term, row, right, other)
        if self.p == 2:
            return math.sqrt(total)
        return total if self.p == 1 or self.p == math.inf else total ** (1 / self.p)

    def as_norm(self, distance: float) -> float:
        """Return the most that the bounding norm can be, for rows this far apart."""
        return distance


@record
class Cosine(NamedTuple):
    """The Euclidean norm bounds this distance, once the rows have unit length."""

    p: float = 2.0
    term: Term = Products()

    def distance(self, left: Rows, row: int, right: Rows, other: int) -> float:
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


def bounding_norm(p: float) -> tuple[Term, int]:
    """Return the term and power of a norm that works on vectors, and is never above the p-norm."""
    if p > _LARGEST_WHOLE_POWER:
        return LargestDifference(), 1
    if p > 2:
        return WholePowers(math.ceil(p)), math.ceil(p)
    return (SquaredDifferences(), 2) if p > 1 else (AbsoluteDifferences(), 1)
