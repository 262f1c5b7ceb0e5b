"""Two columns get a surface: a table of heights, with bilinear interpolation between them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix.design.grid import SIDE
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.base import Features, Slot, Term, are_finite
from separatrix.terms.cells import Cells
from separatrix.terms.curves import CurveTerm, neighbours
from separatrix.terms.expression import Surface
from separatrix.terms.levels import LevelTerm

type Line = CurveTerm | LevelTerm  # A term that gives each row a position along a line.


class Axis(NamedTuple):
    """A side of the table is a coarser version of a column's own term."""

    term: Line
    places: Floats  # on the axis, of each of the term's positions

    @classmethod
    def of(cls, term: Line, shares: Floats, most: int, needed: ArrayLike = ()) -> Self:
        """Return an axis of at most this many places, given each position's share of the rows.

        A curve's knots at the `needed` positions are among the places.
        """
        if isinstance(term, LevelTerm):  # The rarest levels share the first place.
            common = 1 + np.sort(np.argsort(-shares[1:], kind="stable")[: most - 1])
            places = np.zeros(term.n_positions)
            places[common] = np.arange(1, len(common) + 1)
            return cls(term, places)
        count = len(term.knots)
        even = np.linspace(0, count - 1, min(count, most - 1 - np.size(needed)))
        kept = np.union1d(np.rint(even), needed)
        places = np.interp(np.arange(count), kept, np.arange(len(kept)))
        return cls(term, np.append(places, len(kept))[: term.n_positions])

    @property
    def size(self) -> int:
        return int(self.places.max()) + 1

    def positions(self, cells: Cells, rows: Indices) -> Floats:
        own = self.term.positions(cells, rows)
        return np.interp(own, np.arange(len(self.places)), self.places)

    def names(self) -> list[str]:
        """Return the knot or the level at each place."""
        own = np.array(self.term.position_names(), object)
        found = (own[self.places == place] for place in range(self.size))
        return [each[0] if len(each) == 1 else "(other)" for each in found]

    def is_consistent(self) -> bool:
        return bool(
            isinstance(self.term, CurveTerm | LevelTerm)
            and self.term.is_consistent()
            and are_finite(self.places, self.term.n_positions)
            and self.places[0] == self.places.min() == 0
            and 1 <= self.places.max() == self.size - 1 < SIDE - 1
        )


@dataclass(frozen=True, eq=False)
class PairTerm(Term):
    """A coefficient is the height at a place on each axis, the second changing faster."""

    first: Axis
    second: Axis

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.first.term.column, self.second.term.column)))

    @property
    def name(self) -> str:
        terms = self.first.term, self.second.term
        return " and ".join(f"{term.column} {getattr(term, 'part', '')}".rstrip() for term in terms)

    @property
    def shape(self) -> tuple[int, int]:
        return self.first.size, self.second.size

    @property
    def width(self) -> int:
        return self.first.size * self.second.size

    def features(self) -> Features:
        left, right = (
            [f"{axis.term.title} at {name}" for name in axis.names()]
            for axis in (self.first, self.second)
        )
        return Features([f"{one} and {other}" for one in left for other in right])

    def encode(self, cells: Cells, rows: Indices) -> list[Slot]:
        axes, stride = (self.first, self.second), self.second.size
        left, right = (neighbours(axis.positions(cells, rows), axis.size) for axis in axes)
        return [Slot(i * stride + j, a * b) for i, a in left for j, b in right]

    def expression(self, coef: Floats) -> Surface:
        row, column = (axis.term.through(axis.places) for axis in (self.first, self.second))
        return Surface(row, column, coef.reshape(self.shape))

    def details(self) -> list[str]:
        return []

    def is_consistent(self) -> bool:
        return all(
            type(each) is Axis and each.is_consistent() for each in (self.first, self.second)
        )
