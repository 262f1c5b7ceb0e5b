"""A prior joins the terms' atoms into one basis, and their components into one matrix."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design.basis import ATOMS, Basis
from separatrix.design.grid import SIDE, Rows, grid_sums
from separatrix.estimators.additive.atoms import PAIR_DECAYS, axis_atoms, line_atoms
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.curves import CurveTerm
from separatrix.terms.layout import Layout, key_of
from separatrix.terms.pairs import Axis, PairTerm

FINE, COARSE = ATOMS, 12  # places on an axis


class Side(NamedTuple):
    """This is one side of a pair: the number of a line, and the most places on its axis."""

    line: int
    places: int = FINE


Pair = tuple[Side, Side]
Jumps = dict[str, Floats]  # A column has a row for each, of the knots on its two sides.


class Component(NamedTuple):
    owner: Hashable  # It names the term in any fit to the same columns.
    kind: str


class Prior(NamedTuple):
    layout: Layout
    basis: Basis
    pairs: list[Pair]
    components: list[Component]
    spectra: sparse.csr_array  # by component and atom
    kinds: Indices  # Components of one kind share a number.


class Priors:
    """This holds the columns' own terms, and makes the prior for them with any pairs."""

    def __init__(self, layout: Layout, rows: Rows, weights: Floats, jumps: Jumps) -> None:
        self.layout, starts = layout, layout.grid.starts
        sums = grid_sums(layout.grid, rows, weights[:, None] / weights.sum(), False)[0][0]
        self.shares = [own[:-1] for own in np.split(sums, starts[1:])[:-1]]
        self.jumps = jumps
        self._after_jumps = [
            np.searchsorted(line.knots, jumps[line.column][:, 1])
            if isinstance(line, CurveTerm) and line.column in jumps
            else np.empty(0, np.intp)
            for line in layout.lines
        ]
        self.atoms = [*map(line_atoms, layout.lines, self.shares, self._after_jumps, strict=True)]
        self.first_atoms = np.cumsum([0, *(each.heights.shape[0] for each in self.atoms)])
        self._heights = _diagonal([each.heights for each in self.atoms])
        self._components, blocks = list[Component](), []
        for line, (_, spectra) in zip(layout.lines, self.atoms, strict=True):
            self._components += [Component(key_of(line), kind) for kind in spectra]
            blocks.append(np.array([*spectra.values()]))
        for term in layout.plain:
            self._components.append(Component(term.column, "words" if term.is_sparse else "trend"))
            blocks.append(np.ones((1, term.width)))
        self._spectra = _diagonal(blocks)
        self.axis = cache(self._axis)

    def _axis(self, side: Side) -> tuple[Axis, Floats, Floats]:
        """Return the side's axis, atoms and frequencies."""
        line, shares = self.layout.lines[side.line], self.shares[side.line]
        after = self._after_jumps[side.line][: side.places // 5]
        axis = Axis.of(line, shares, side.places, np.r_[after - 1, after])
        return axis, *axis_atoms(axis, shares)

    def with_pairs(self, pairs: Sequence[Pair]) -> Prior:
        terms, blocks, components = [], [self._spectra], list(self._components)
        atoms: dict[int, Floats] = {}
        for pair in pairs:
            (first, down, rows), (second, across, columns) = map(self.axis, pair)
            terms.append(PairTerm(first.term.column, first, second))
            atoms |= {id(first): down, id(second): across}
            frequencies = np.outer(rows, columns).ravel()
            blocks.append(np.array([frequencies**-decay for decay in PAIR_DECAYS.values()]))
            owner = key_of(first.term), key_of(second.term)
            components += [Component(owner, kind) for kind in PAIR_DECAYS]
        # Sparse terms stay last, as every list of terms has them.
        layout = Layout(sorted([*self.layout.terms, *terms], key=lambda term: term.is_sparse))
        axes = np.array([atoms[id(axis)] for axis in layout.axes]).reshape(-1, ATOMS, SIDE)
        basis = Basis(layout.grid, self._heights, axes, sum(term.width for term in layout.plain))
        kinds = np.unique([each.kind for each in components], return_inverse=True)[1]
        return Prior(layout, basis, list(pairs), components, _diagonal(blocks), kinds)


def _diagonal(blocks: Sequence[Floats | sparse.csr_array]) -> sparse.csr_array:
    return sparse.block_diag([sparse.coo_array((0, 0)), *blocks], format="csr")
