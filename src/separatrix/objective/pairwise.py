"""What each column adds to the comparison of two rows: a product, or a distance.

`add_term` takes numbers or vectors. `add_entry` is for sparse rows, whose sum starts as if the
first row were all zeros: it replaces one of those zeros by `a`.
"""

from typing import Any, NamedTuple

from separatrix.runtime.compile import helper, record
from separatrix.runtime.intrinsics import rounded


@record
class Products(NamedTuple):
    is_distance: bool = False
    is_maximum: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * b

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * b


@record
class SquaredDifferences(NamedTuple):
    is_distance: bool = True
    is_maximum: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + (a - b) * (a - b)

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * (a - 2 * b)


@record
class AbsoluteDifferences(NamedTuple):
    is_distance: bool = True
    is_maximum: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + abs(a - b)

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + (abs(a - b) - abs(b))


@record
class LargestDifference(NamedTuple):
    is_distance: bool = True
    is_maximum: bool = True

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return max(abs(a - b), total)


@record
class WholePowers(NamedTuple):
    power: int
    is_distance: bool = True
    is_maximum: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        size = product = abs(a - b)
        for _ in range(1, self.power):
            product = product * size
        return total + product


@record
class Powers(NamedTuple):
    """Of numbers only."""

    power: float
    is_distance: bool = True
    is_maximum: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + abs(a - b) ** self.power


@helper
def add_exactly(term: Any, total: float, a: float, b: float) -> float:
    """`add_term`, rounded as written, so that every storage and machine finds the same ties."""
    part = rounded(term.add_term(0.0, a, b))
    return max(total, part) if term.is_maximum else rounded(total + part)
