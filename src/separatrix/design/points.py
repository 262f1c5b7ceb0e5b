"""Rows as points, to be compared with one another by a kernel or a distance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design import make_design, pairs
from separatrix.design.compress import compress
from separatrix.design.dense import DenseDesign
from separatrix.design.sparse import SparseDesign
from separatrix.objective.pairwise import add_exactly
from separatrix.runtime.arrays import Array, Floats, Indices, read_only
from separatrix.runtime.compile import record
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import in_parallel, split
from separatrix.runtime.wide import WIDTH, whole_vectors, width

_DENSEST_SPARSE = 0.3  # a little below where the two storages cost the same
_FEWEST_SPARSE_FEATURES = 48
_MIRROR_SECONDS = 2e-9  # a pair that costs less is quicker to compute again than to copy

Sweeper = Callable[[Indices, int, Any], None]


class Points(ABC):
    X: Any
    storage: Any  # a record with `sum_terms`
    pair_seconds: float  # about how long one core takes over a pair

    def __init__(self, X: Any) -> None:
        self.X = self._given = X
        self.all = np.arange(X.shape[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._given,)  # the rest suits only this processor

    @abstractmethod
    def alike(self, X: Any) -> "Points":
        """Other points, stored so that they can be compared with these."""

    @abstractmethod
    def _sweeper(self, function: Any, others: Any, columns: Indices) -> tuple[Sweeper, float]:
        """What compares some rows with so many of the columns, and its seconds to begin."""

    def block(
        self, function: Any, rows: Indices, others: Any, columns: Indices, out: Array | None = None
    ) -> Array:
        """`function` of our rows and the others' columns, which are padded to whole vectors."""
        out, count = self._room(rows, columns, out), len(columns)
        run, parts = self._plan(function, rows, others, columns)
        if others is self and rows is columns and self.pair_seconds > _MIRROR_SECONDS:
            # The largest parts of the lower triangle go first, so that the threads end together.
            in_parallel(
                lambda part: run(rows[part], part.stop, pairs.Store(out[part])), parts[::-1]
            )
            in_parallel(lambda part: _mirror(out, part), parts)
        else:
            in_parallel(lambda part: run(rows[part], count, pairs.Store(out[part])), parts)
        return out

    def product(
        self, function: Any, rows: Indices, others: Any, columns: Indices, weights: Floats
    ) -> Floats:
        """`block @ weights`, without the block."""
        out, weights, count = np.zeros(len(rows)), _padded(weights), len(columns)
        run, parts = self._plan(function, rows, others, columns)
        in_parallel(lambda part: run(rows[part], count, pairs.Weigh(weights, out[part])), parts)
        return out

    def _plan(
        self, function: Any, rows: Indices, others: Any, columns: Indices
    ) -> tuple[Sweeper, list[slice]]:
        run, opening = self._sweeper(function, others, columns)
        return run, split(len(rows), len(rows) * len(columns) * self.pair_seconds, opening)

    def keeps_sparse(self, X: Any) -> bool:
        """Whether `alike` leaves X sparse, so that its width costs no memory."""
        return sparse.issparse(X) and sparse.issparse(self.X)

    def variance(self, weights: Floats) -> float:
        """Of all the entries: that within columns plus that between them, so nothing cancels."""
        design, shares = make_design(self.X, True, centred=True), weights[:, None] / weights.sum()
        means, squares = (design.column_sums(shares, squared=s)[:-1, 0] for s in (False, True))
        levels = means if design.centre is None else means + design.centre
        levels = levels - levels[0]
        levels -= levels.sum() / len(levels)
        return float(squares.sum() - means @ means + levels @ levels) / len(levels)

    def _room(self, rows: Indices, columns: Indices, out: Array | None) -> Array:
        shape = len(rows), whole_vectors(len(columns), self.X.dtype)
        if out is None:
            return aligned_empty(*shape, self.X.dtype)
        return out.reshape(-1)[: shape[0] * shape[1]].reshape(shape)

    def _new_sums(self) -> Array:
        return np.empty((pairs.HEIGHT, width(self.X.dtype)), self.X.dtype)


def as_points(X: Any, densest_sparse: float = _DENSEST_SPARSE) -> Points:
    """In float64, and in whichever storage compares faster."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        share = X.nnz / max(1, n_rows * n_features)
    elif n_features < _FEWEST_SPARSE_FEATURES or n_rows < 200:
        share = 1.0
    else:
        sample = X[:: n_rows // 64]
        share = np.count_nonzero(sample) / sample.size
    return SparsePoints(X) if share < densest_sparse else DensePoints(_dense_floats(X))


def _dense_floats(X: Any) -> Floats:
    return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def _mirror(square: Array, rows: slice) -> None:
    """Fill in what lies to the right of these rows' own columns."""
    square[rows, rows.stop : len(square)] = square[rows.stop :, rows].T
    square[rows, len(square) :] = 0


def _padded(weights: Floats) -> Floats:
    padded = np.zeros(whole_vectors(len(weights)))
    padded[: len(weights)] = weights
    return padded


@record
class DenseTable(NamedTuple):
    X: Array

    def sum_terms(self, term: Any, row: int, other: Any, other_row: int) -> float:
        a, b, total = self.X[row], other.X[other_row], 0.0
        for j in range(len(a)):
            total = add_exactly(term, total, a[j], b[j])
        return total


class DensePoints(Points):
    def __init__(self, X: Array) -> None:
        """`X` is in C order. Its precision is that of all the arithmetic."""
        super().__init__(X)
        self.X = read_only(X)
        self.storage = DenseTable(self.X)
        self.pair_seconds = (X.shape[1] + 16) * X.itemsize * 2.5e-12
        self._all_panels: Array | None = None

    def alike(self, X: Any) -> Points:
        return DensePoints(_dense_floats(X))

    def _sweeper(self, function: Any, others: Any, columns: Indices) -> tuple[Sweeper, float]:
        both, batch = pairs.DensePairs(self.X, others.panels(columns)), 16 * pairs.HEIGHT

        def run(rows: Indices, count: int, action: Any) -> None:
            pairs.sweep(both, function, rows, count, batch, self._new_sums(), action)

        return run, 2 * len(columns) * self.pair_seconds

    def panels(self, columns: Indices) -> Array:
        """Those of all the points are kept, for the next prediction."""
        if columns is self.all and self._all_panels is not None:
            return self._all_panels
        lanes, n_features = width(self.X.dtype), self.X.shape[1]
        count = -(-len(columns) // lanes)
        panels = aligned_empty(count, n_features * lanes, self.X.dtype)
        panels = panels.reshape(count, n_features, lanes)
        in_parallel(
            lambda part: pairs.pack(self.X, columns[part.start * lanes :], panels[part]),
            split(count, panels.size * 5e-10),
        )
        if columns is self.all:
            self._all_panels = panels
        return panels


class SparsePoints(Points):
    def __init__(self, X: Any) -> None:
        X = X if sparse.issparse(X) else compress(DenseDesign(X, intercept=False)).X
        if X.dtype != np.float64 or not X.has_canonical_format:
            X = X.astype(np.float64)
            X.sum_duplicates()
        super().__init__(X)
        self.storage = SparseDesign(X, intercept=False).storage
        self.pair_seconds = (X.nnz / max(1, X.shape[0]) + 8) * 5e-11
        self._lengths = np.diff(X.indptr)
        self._spare_maps: list[Array] = []

    def alike(self, X: Any) -> Points:
        return SparsePoints(X)

    def block(
        self, function: Any, rows: Indices, others: Any, columns: Indices, out: Array | None = None
    ) -> Array:
        if not _is_lopsided(rows, columns):
            return super().block(function, rows, others, columns, out)
        out = self._room(rows, columns, out)
        out[:, : len(columns)] = others.block(function, columns, self, rows)[:, : len(rows)].T
        out[:, len(columns) :] = 0
        return out

    def product(
        self, function: Any, rows: Indices, others: Any, columns: Indices, weights: Floats
    ) -> Floats:
        if _is_lopsided(rows, columns):
            return weights @ others.block(function, columns, self, rows)[:, : len(rows)]
        return super().product(function, rows, others, columns, weights)

    def _sweeper(self, function: Any, others: Any, columns: Indices) -> tuple[Sweeper, float]:
        entries = np.add.reduceat(others._lengths[columns], np.arange(0, len(columns), WIDTH))
        n_lines = 1 + min(int(entries.max(initial=0)), self.X.shape[1])

        def run(rows: Indices, count: int, action: Any) -> None:
            try:
                line_of = others._spare_maps.pop()
            except IndexError:
                line_of = np.zeros(self.X.shape[1], np.uint32)
            lines = aligned_empty(n_lines, WIDTH)
            lines[0] = 0
            both = pairs.SparsePairs(
                self.storage, others.storage, columns, line_of, lines, np.empty(WIDTH)
            )
            pairs.sweep(both, function, rows, count, 1200, self._new_sums(), action)
            others._spare_maps.append(line_of)

        return run, entries.sum() * 2e-9


def _is_lopsided(rows: Indices, columns: Indices) -> bool:
    """Writing out a sparse panel costs as much as some fifty rows, so the few go in panels."""
    return len(rows) < min(128, len(columns) // 4)
