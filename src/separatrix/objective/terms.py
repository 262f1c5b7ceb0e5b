"""What each column adds to the comparison of two rows: a product, or a distance.

`add_term` takes numbers or vectors. `add_entry` is for sparse rows, whose sum starts as if the
first row were all zeros: it replaces one of those zeros by `a`.
"""

from typing import Any, NamedTuple

from separatrix.runtime.compile import record


@record
class Products(NamedTuple):
    is_distance: bool = False

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * b

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * b


@record
class SquaredDifferences(NamedTuple):
    is_distance: bool = True

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + (a - b) * (a - b)

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + a * (a - 2 * b)


@record
class AbsoluteDifferences(NamedTuple):
    is_distance: bool = True

    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + abs(a - b)

    def add_entry(self, total: Any, a: Any, b: Any) -> Any:
        return total + (abs(a - b) - abs(b))
