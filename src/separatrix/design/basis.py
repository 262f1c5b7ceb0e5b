"""An additive model's design has a column for each *atom*: one shape that a term may take on.

An atom of a line is a row of heights, such as a cosine. An atom of a surface is the product of one
from each of its axes. The columns are never written out: a product with them turns coefficients
into heights, and makes a pass over the grid.
"""

from functools import cached_property
from typing import NoReturn

import numpy as np
from scipy import sparse

from separatrix.design.base import ColumnStatistics, Design
from separatrix.design.grid import SIDE, Factors, Grid, Rows, grid_scores, grid_sums, tabulate
from separatrix.design.outer import add_up
from separatrix.objective.loss import Loss, loss_and_slopes
from separatrix.objective.softmax import times_curvature
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.threads import in_parallel, slices

ATOMS = SIDE - 1  # An axis has so many, of which any that it does not need are zero.
_TILE_ENTRIES = 3 * 10**6


class Basis:
    """The columns are the lines' atoms, any plain features, each surface's atoms, and ones."""

    def __init__(self, grid: Grid, lines: sparse.csr_array, axes: Floats, n_plain: int) -> None:
        """`lines` is by atom and height, and `axes` by axis, atom and place."""
        self.grid, self.lines, self.axes = grid, lines, axes
        self.plain = slice(lines.shape[0], lines.shape[0] + n_plain)
        self.n_features = self.plain.stop + len(grid.pairs) * ATOMS**2
        self._down, self._across = axes[grid.pairs[:, 0]], axes[grid.pairs[:, 1]]
        self._transposed = lines.T

    def heights(self, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Return those of the lines, the surfaces and the plain features, output by output."""
        tables = coef[self.plain.stop : self.n_features].T.reshape(coef.shape[1], -1, ATOMS, ATOMS)
        lines = np.ascontiguousarray((self._transposed @ coef[: self.plain.start]).T)
        surfaces = np.ascontiguousarray(self._down.mT @ tables @ self._across)
        return lines, surfaces, coef[self.plain].T

    @cached_property
    def _squares(self) -> tuple[sparse.csr_array, Floats, Floats]:
        """These are the atoms' squares and their neighbours' products, as `grid_sums` has them."""
        shift = sparse.eye_array(self.lines.shape[1], k=-1, format="csr")
        lines = sparse.hstack([self.lines.power(2), self.lines * (self.lines @ shift)], "csr")
        axes = np.concatenate([self.axes**2, self.axes * np.roll(self.axes, -1, axis=2)], axis=2)
        return lines, axes[self.grid.pairs[:, 0]], axes[self.grid.pairs[:, 1]]

    def sums(self, found: tuple[Floats, ...], squared: bool) -> Floats:
        """Return each atom's sum, given the heights' own."""
        lines, down, across = self._squares if squared else (self.lines, self._down, self._across)
        tables = (down @ found[1] @ across.mT).reshape(len(found[0]), -1)
        return np.vstack([lines @ found[0].T, found[2].T, tables.T])

    @cached_property
    def max_abs(self) -> Floats:
        """This leaves out the plain features, which are taken to be of about unit size."""
        down, across = (np.abs(each).max(axis=2, initial=0) for each in (self._down, self._across))
        lines = np.maximum.reduceat(np.append(np.abs(self.lines.data), 0), self.lines.indptr[:-1])
        ones = np.ones(self.plain.stop - self.plain.start)
        return np.r_[lines, ones, (down[:, :, None] * across[:, None]).ravel(), 1.0]

    def on_line(self, axis: int, atoms: Floats) -> Floats:
        """Return an axis's atoms as heights at the positions of its line."""
        places = self.grid.places[self.grid.offsets[axis] : self.grid.offsets[axis + 1]]
        below = places.astype(np.intp)
        return atoms[..., below] + (places - below) * np.diff(atoms)[..., below]

    def factors(self, atoms: Indices) -> tuple[Factors, Indices, Indices]:
        """Return these sorted columns as products: some factors, and the two of each column.

        After the factors come the plain features among the columns, and then a row of ones.
        """
        grid, (n_lines, n_single) = (
            self.grid,
            np.searchsorted(atoms, [self.plain.start, self.plain.stop]),
        )
        sources, heights = [], []
        for atom in atoms[:n_lines]:
            entries = slice(*self.lines.indptr[atom : atom + 2])
            columns = self.lines.indices[entries]
            sources.append(
                line := int(np.searchsorted(grid.starts, columns.max(initial=0), "right")) - 1
            )
            start, stop = grid.starts[line : line + 2]
            heights.append(np.bincount(columns - start, self.lines.data[entries], stop - start))
        pair, cell = np.divmod(atoms[n_single:] - self.plain.stop, ATOMS**2)
        used, halves = np.unique(
            ATOMS * grid.pairs[pair].T + np.divmod(cell, ATOMS), return_inverse=True
        )
        for axis in np.unique(used // ATOMS):
            mine = used[used // ATOMS == axis] % ATOMS
            sources += [grid.sources[axis]] * len(mine)
            heights += list(self.on_line(axis, self.axes[axis, mine]))
        plain = len(sources) + np.arange(n_single - n_lines)
        ones = len(sources) + len(plain)
        left = np.r_[np.arange(n_lines), plain, n_lines + halves[0], ones]
        right = np.r_[np.full(n_single, ones), n_lines + halves[1], ones]
        return Factors.of(sources, heights), left, right


class BasisDesign(Design):
    def __init__(self, basis: Basis, rows: Rows) -> None:
        super().__init__((rows.positions.shape[1], basis.n_features), True)
        self.basis, self.rows, self.centre = basis, rows, None

    @cached_property
    def statistics(self) -> ColumnStatistics:
        return ColumnStatistics(self.basis.max_abs, np.empty(0), np.empty(0))

    def pass_seconds(self, outputs: int) -> float:
        return 2 * self.basis.grid.pass_seconds(self.n_rows, outputs)

    def multiply(self, coef: Floats) -> Floats:
        return grid_scores(self.basis.grid, self.rows, *self.basis.heights(coef)) + coef[-1]

    def _on_all_rows(self, values: Floats, rows: Indices | None) -> Floats:
        if rows is None or len(rows) == self.n_rows:
            return values
        whole = np.zeros((self.n_rows, values.shape[1]))
        whole[rows] = values
        return whole

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        found = grid_sums(self.basis.grid, self.rows, self._on_all_rows(weights, rows), squared)
        return np.vstack([self.basis.sums(found, squared), weights.sum(axis=0)])

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        slopes, curvature = (scores := self.multiply(coef)), np.empty(scores.shape)
        value = loss_and_slopes(loss, y, weights, slopes, curvature)
        return value, self.column_sums(slopes), curvature

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        own = self._on_all_rows(curvature, rows)
        return self.column_sums(times_curvature(own, self.multiply(vector)))

    def grams_among(self, atoms: Indices, weights: Floats, share: float, dtype: type) -> Floats:
        """Return the Gram matrix of these columns and the ones, for each column of the weights.

        The sum is over about this share of the rows, and the products are taken in this type.
        """
        basis, (factors, left, right) = self.basis, self.basis.factors(atoms)
        plain = atoms[(atoms >= basis.plain.start) & (atoms < basis.plain.stop)] - basis.plain.start
        drawn = np.flatnonzero(np.random.default_rng(0).random(self.n_rows) < share)

        def of_tile(part: slice) -> Floats:
            rows, count = drawn[part], len(factors.sources)
            values: Array = np.ones((count + len(plain) + 1, len(rows)), dtype)
            tabulate(factors, self.rows.positions.take(rows, axis=1), values)
            if len(plain):
                values[count:-1] = self.rows.plain[rows][:, plain].toarray().T
            tile: Array = np.empty((len(left), len(rows)), dtype)
            grams = np.empty((weights.shape[1], len(left), len(left)))
            for roots, gram in zip(np.sqrt(weights[rows].T), grams, strict=True):
                _multiply_rows(values, left, right, roots.astype(dtype), tile)
                gram[:] = tile @ tile.T
            return grams

        tiles = slices(len(drawn), _TILE_ENTRIES // len(left)) or [slice(0)]
        halves = [half for half in (tiles[::2], tiles[1::2]) if half]
        return add_up(in_parallel(lambda half: add_up(map(of_tile, half)), halves))

    def _unsupported(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("An additive model is fitted by conjugate gradients alone.")

    precise_scores = precision_marks = take_features = _unsupported


@kernel
def _multiply_rows(values: Array, left: Indices, right: Indices, scale: Array, out: Array) -> None:
    for k in range(len(left)):
        one, other, product = values[left[k]], values[right[k]], out[k]
        for i in range(len(scale)):
            product[i] = one[i] * other[i] * scale[i]
