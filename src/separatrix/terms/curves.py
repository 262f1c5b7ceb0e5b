"""A number gets a curve: straight lines between knots, and flat beyond the first and the last."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from separatrix.design.grid import locate
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms import expression as node
from separatrix.terms.base import Features, Slot, Term, are_finite
from separatrix.terms.cells import Cells
from separatrix.terms.expression import Expression, weighted_sum
from separatrix.terms.names import spoken
from separatrix.terms.numbers import NumberTerm
from separatrix.terms.profiles import NumberProfile

MOST_KNOTS = 96
_TAIL_PULL = 0.1  # Knots lean this far from even quantiles toward the ends, where values spread.


@dataclass(frozen=True, eq=False)
class CurveTerm(Term):
    """A coefficient is the curve's height at a knot. A last one is for any missing values.

    If training had no missing value, one is taken for the median.
    """

    line: NumberTerm  # It says how the column is read, and what it was like.
    knots: Floats
    has_trend: bool = False  # whether the line is a term too, which goes on beyond the knots

    @classmethod
    def learn(cls, line: NumberTerm, values: Floats, weights: Floats) -> Self:
        """Return the term for these training values, in which NaN is missing."""
        is_known = ~np.isnan(values)
        if weights.min() == weights.max():
            distinct, counts = np.unique(values[is_known], return_counts=True)
            sizes = counts.astype(np.float64)
        else:
            distinct, codes = np.unique(values[is_known], return_inverse=True)
            sizes = np.bincount(codes, weights[is_known])
        if len(distinct) < 2:
            return cls(line.column, line, line.median + np.array([0, 1 + abs(line.median)]))
        return cls(line.column, line, distinct[_spaced(sizes)])

    @property
    def width(self) -> int:
        return len(self.knots) + self.line.has_flag

    @property
    def title(self) -> str:
        return spoken(self.column)

    def features(self) -> Features:
        return Features([f"{self.title} at {name}" for name in self.position_names()])

    def encode(self, cells: Cells, rows: Indices) -> list[Slot]:
        return neighbours(self.positions(cells, rows), self.width)

    def expression(self, coef: Floats) -> Expression:
        source, median, heights = self.line.source, self.line.median, coef[: len(self.knots)]
        curve = node.Interpolation(node.Imputed(source, median), self.knots, heights)
        if not self.line.has_flag:
            return curve
        jump = coef[-1] - np.interp(median, self.knots, heights)
        return weighted_sum([1.0, jump], [curve, node.IsMissing(source)])

    # As a line of a grid, it has a position for each coefficient.

    n_positions, through = width, expression

    def positions(self, cells: Cells, rows: Indices) -> Floats:
        values, count = cells.numbers(self.line.source, rows), len(self.knots)
        usual = (
            count if self.line.has_flag else np.interp(self.line.median, self.knots, range(count))
        )
        locate(values, self.knots, float(usual))
        return values

    def position_names(self) -> list[str]:
        if self.line.is_date:
            times = np.round(self.knots * 86400).astype("datetime64[s]")
            names = np.datetime_as_string(times, "auto").tolist()
        else:
            names = [f"{knot:.7g}" for knot in self.knots]
        return [*names, "(missing)"][: self.width]

    def details(self) -> list[str]:
        return ["curve"] + self.line.details() * (not self.has_trend)

    def profile(self, means: Floats) -> NumberProfile | None:
        return None if self.has_trend else self.line.profile(np.array([0.0, means[-1]]))

    def check_units(self, cells: Cells) -> None:
        self.line.check_units(cells)

    def is_consistent(self) -> bool:
        return (
            type(self.line) is NumberTerm
            and self.line.column == self.column
            and self.line.is_consistent()
            and are_finite(self.knots, max(2, len(self.knots)))
            and bool((np.diff(self.knots) > 0).all())
        )


def neighbours(positions: Floats, count: int) -> list[Slot]:
    """Return the whole position below each and the one above, with their shares of it."""
    below = np.minimum(positions.astype(np.intp), count - 2)
    return [Slot(below, below + 1 - positions), Slot(below + 1, positions - below)]


def _spaced(sizes: Floats) -> Indices:
    """Return which of the distinct values are knots, given how many rows have each."""
    if len(sizes) <= MOST_KNOTS:
        return np.arange(len(sizes))
    for _ in range(8):  # However often a value repeats, it can use only one knot.
        sizes = np.minimum(sizes, sizes.sum() / MOST_KNOTS)
    ranks, even = np.cumsum(sizes) - sizes / 2, np.linspace(0, 1, MOST_KNOTS)
    wanted = (1 - _TAIL_PULL) * even + _TAIL_PULL * np.sin(np.pi / 2 * even) ** 2
    places = np.interp(ranks[0] + wanted * (ranks[-1] - ranks[0]), ranks, np.arange(len(sizes)))
    return np.unique(np.rint(places).astype(np.intp))
