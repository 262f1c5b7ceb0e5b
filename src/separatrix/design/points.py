"""Points are rows that are compared with one another by a kernel or a distance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from separatrix.design import make_design, pairs
from separatrix.design.compress import compress
from separatrix.design.dense import DenseDesign, DenseRows
from separatrix.design.sparse import SparseDesign, SparseRows
from separatrix.objective.kernels import KernelFunction
from separatrix.objective.metrics import Rows
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, read_only
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import in_parallel, split
from separatrix.runtime.vectors import WIDTH, whole_vectors, width

_DENSEST_SPARSE = 0.3  # This is a little below where the two storages cost the same.
_FEWEST_SPARSE_FEATURES = 48
_MIRROR_SECONDS = 2e-9  # A pair that costs less is quicker to compute again than to copy.

Room = Array | None  # A result is written here if it is given.
Sweeper = Callable[[Indices, int, pairs.Sink], None]


class Points(ABC):
    X: Any
    storage: Rows
    pair_seconds: float  # One core takes about this long over a pair.

    def __init__(self, X: Matrix) -> None:
        self.X = self._given = X
        self.all: Array = np.arange(X.shape[0])

    def __reduce__(self) -> tuple[type, tuple[Matrix]]:
        return type(self), (self._given,)  # The rest suits only this processor.

    @abstractmethod
    def alike(self, X: Matrix) -> Points:
        """Return other points, stored so that they can be compared with these."""

    @abstractmethod
    def _sweeper(self, f: KernelFunction, others: Self, columns: Indices) -> tuple[Sweeper, float]:
        """Return a call that compares rows with so many of the columns, and its start-up time."""

    def block(
        self, f: KernelFunction, rows: Indices, others: Self, columns: Indices, out: Room = None
    ) -> Array:
        """Return `f` of our rows and the others' columns, which are padded to whole vectors."""
        out, count = self._room(rows, columns, out), len(columns)
        run, opening = self._sweeper(f, others, columns)
        parts = split(len(rows), len(rows) * count * self.pair_seconds, opening)
        if others is self and rows is columns and self.pair_seconds > _MIRROR_SECONDS:
            # The largest parts of the lower triangle go first, so that the threads end together.
            in_parallel(lambda own: run(rows[own], own.stop, pairs.Store(out[own])), parts[::-1])
            in_parallel(lambda own: _mirror(out, own), parts)
        else:
            in_parallel(lambda own: run(rows[own], count, pairs.Store(out[own])), parts)
        return out

    def product(
        self, f: KernelFunction, rows: Indices, others: Self, columns: Indices, weights: Floats
    ) -> Floats:
        """Return `block @ weights`, without forming the block."""
        out, count = np.zeros(len(rows)), len(columns)
        padded = np.zeros(whole_vectors(count))
        padded[:count] = weights
        run, opening = self._sweeper(f, others, columns)
        parts = split(len(rows), len(rows) * count * self.pair_seconds, opening)
        in_parallel(lambda own: run(rows[own], count, pairs.Weigh(padded, out[own])), parts)
        return out

    def keeps_sparse(self, X: Matrix) -> bool:
        """Return whether `alike` leaves X sparse, so that its width costs no memory."""
        return sparse.issparse(X) and sparse.issparse(self.X)

    def variance(self, weights: Floats) -> float:
        """Return the variance of all entries, as that within columns plus that between them."""
        design, shares = make_design(self.X, True, centred=True), weights[:, None] / weights.sum()
        means, squares = (design.column_sums(shares, squared=s)[:-1, 0] for s in (False, True))
        levels = means if design.centre is None else means + design.centre
        levels = levels - levels[0]
        levels -= levels.sum() / len(levels)
        return float(squares.sum() - means @ means + levels @ levels) / len(levels)

    def _room(self, rows: Indices, columns: Indices, out: Room) -> Array:
        shape = len(rows), whole_vectors(len(columns), self.X.dtype)
        if out is None:
            return aligned_empty(*shape, self.X.dtype)
        return out.reshape(-1)[: shape[0] * shape[1]].reshape(shape)

    def _new_sums(self) -> Array:
        return np.empty((pairs.HEIGHT, width(self.X.dtype)), self.X.dtype)


def as_points(X: Matrix, densest_sparse: float = _DENSEST_SPARSE) -> Points:
    """Return the rows in float64, in whichever storage compares faster."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        share = X.size / max(1, n_rows * n_features)
    elif n_features < _FEWEST_SPARSE_FEATURES or n_rows < 200:
        share = 1.0
    else:
        sample = X[:: n_rows // 64]
        share = np.count_nonzero(sample) / sample.size
    return SparsePoints(X) if share < densest_sparse else DensePoints(_dense_floats(X))


def _dense_floats(X: Matrix) -> Floats:
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


def _mirror(square: Array, rows: slice) -> None:
    """Fill in what lies to the right of these rows' own columns."""
    square[rows, rows.stop : len(square)] = square[rows.stop :, rows].T
    square[rows, len(square) :] = 0


class DensePoints(Points):
    def __init__(self, X: Array) -> None:
        """`X` is in C order. Its precision is that of all the arithmetic."""
        super().__init__(X)
        self.X = read_only(X)
        self.storage = DenseRows(self.X, np.empty(0))
        self.pair_seconds = (X.shape[1] + 16) * X.itemsize * 2.5e-12
        self._all_panels: Array | None = None

    def alike(self, X: Matrix) -> Points:
        return DensePoints(_dense_floats(X))

    def _sweeper(self, f: KernelFunction, others: Self, columns: Indices) -> tuple[Sweeper, float]:
        both, batch = pairs.DensePairs(self.X, others.panels(columns)), 16 * pairs.HEIGHT

        def run(rows: Indices, count: int, sink: pairs.Sink) -> None:
            pairs.sweep(both, f, rows, count, batch, self._new_sums(), sink)

        return run, 2 * len(columns) * self.pair_seconds

    def panels(self, columns: Indices) -> Array:
        """Return these points in panels. Those of all the points are kept for the next call."""
        if columns is self.all and self._all_panels is not None:
            return self._all_panels
        X, lanes = self.X, width(self.X.dtype)
        count = -(-len(columns) // lanes)
        panels = aligned_empty(count, X.shape[1] * lanes, X.dtype).reshape(count, X.shape[1], lanes)
        parts = split(count, panels.size * 5e-10)
        in_parallel(lambda own: pairs.pack(X, columns[own.start * lanes :], panels[own]), parts)
        if columns is self.all:
            self._all_panels = panels
        return panels


class SparsePoints(Points):
    storage: SparseRows

    def __init__(self, given: Matrix) -> None:
        X = compress(DenseDesign(given, False)).X if isinstance(given, np.ndarray) else given
        if X.dtype != np.float64 or not X.has_canonical_format:
            X = X.astype(np.float64)
            X.sum_duplicates()
        super().__init__(X)
        self.storage = SparseDesign(X, intercept=False).storage
        self.pair_seconds = (X.nnz / max(1, X.shape[0]) + 8) * 5e-11
        self._lengths = np.diff(X.indptr)
        self._spare_maps: list[Array] = []

    def alike(self, X: Matrix) -> Points:
        return SparsePoints(X)

    def block(
        self, f: KernelFunction, rows: Indices, others: Self, columns: Indices, out: Room = None
    ) -> Array:
        if not _is_lopsided(rows, columns):
            return super().block(f, rows, others, columns, out)
        out = self._room(rows, columns, out)
        out[:, : len(columns)] = others.block(f, columns, self, rows)[:, : len(rows)].T
        out[:, len(columns) :] = 0
        return out

    def product(
        self, f: KernelFunction, rows: Indices, others: Self, columns: Indices, weights: Floats
    ) -> Floats:
        if _is_lopsided(rows, columns):
            return weights @ others.block(f, columns, self, rows)[:, : len(rows)]
        return super().product(f, rows, others, columns, weights)

    def _sweeper(self, f: KernelFunction, others: Self, columns: Indices) -> tuple[Sweeper, float]:
        entries = np.add.reduceat(others._lengths[columns], np.arange(0, len(columns), WIDTH))
        n_lines = 1 + min(int(entries.max(initial=0)), self.X.shape[1])

        def run(rows: Indices, count: int, sink: pairs.Sink) -> None:
            try:
                line_of = others._spare_maps.pop()
            except IndexError:
                line_of = np.zeros(self.X.shape[1], np.uint32)
            lines = aligned_empty(n_lines, WIDTH)
            lines[0] = 0
            scratch = line_of, lines, np.empty(WIDTH)
            both = pairs.SparsePairs(self.storage, others.storage, columns, *scratch)
            pairs.sweep(both, f, rows, count, 1200, self._new_sums(), sink)
            others._spare_maps.append(line_of)

        return run, entries.sum() * 2e-9


def _is_lopsided(rows: Indices, columns: Indices) -> bool:
    """Writing out a sparse panel costs as much as some fifty rows, so the few go in panels."""
    return len(rows) < min(128, len(columns) // 4)
