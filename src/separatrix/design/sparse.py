"""Sparse X is read in place, as compressed rows."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from separatrix.design.base import LARGEST_VALUE, ColumnStatistics, Design
from separatrix.design.compiled import CompiledDesign, leverage_of, rows_ahead
from separatrix.design.outer import add_up
from separatrix.objective.metrics import Term, add_exactly
from separatrix.runtime.arrays import Array, Floats, Indices, read_only
from separatrix.runtime.compile import kernel, record
from separatrix.runtime.intrinsics import prefetch
from separatrix.runtime.threads import in_parallel, split

MOST_FEATURES = 2**31 - 1
_FETCHED = 256  # This many of a row's entries are prefetched ahead of its turn.
_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uintp)


@record
class SparseRows(NamedTuple):
    """Indices are unsigned, which spares each access a test for negative ones."""

    values: Array
    columns: Array
    starts: Array
    intercept: bool

    def dot(self, row: int, coef: Floats, out: Floats) -> None:
        values, columns, flat = self.values, self.columns, coef.flat
        at, stop = self.starts[row], self.starts[row + 1]
        if len(out) == 1:
            a = b = 0.0
            while at + _THREE < stop:  # The compiler unrolls no loop that gathers.
                a += values[at] * flat[columns[at]]
                b += values[at + _ONE] * flat[columns[at + _ONE]]
                a += values[at + _TWO] * flat[columns[at + _TWO]]
                b += values[at + _THREE] * flat[columns[at + _THREE]]
                at += _FOUR
            for rest in range(at, stop):
                a += values[rest] * flat[columns[rest]]
            out[0] = a + b
        else:
            for k in range(len(out)):
                out[k] = 0.0
            for position in range(at, stop):
                value, column = values[position], columns[position]
                for k in range(len(out)):
                    out[k] += value * coef[column, k]

    def add_scaled(self, row: int, by: Floats, coef: Floats, squared: bool, next_row: int) -> None:
        """The row is in cache by this time, so memory is free to bring the rest of the next."""
        values, columns, flat = self.values, self.columns, coef.flat
        if len(by) == 1 and not squared:
            scale, at, stop = by[0], self.starts[row], self.starts[row + 1]
            ahead = np.intp(self.starts[next_row]) - np.intp(at) + _FETCHED
            while at + _THREE < stop:
                prefetch(columns, np.intp(at) + ahead)
                prefetch(values, np.intp(at) + ahead)
                for position in (at, at + _ONE, at + _TWO, at + _THREE):
                    flat[columns[position]] += scale * values[position]
                at += _FOUR
            for rest in range(at, stop):
                flat[columns[rest]] += scale * values[rest]
        else:
            for at in range(self.starts[row], self.starts[row + 1]):
                value, column = np.float64(values[at]), columns[at]
                value = value * value if squared else value
                for k in range(len(by)):
                    coef[column, k] += by[k] * value

    def span(self, row: int) -> tuple[int, int]:
        return np.intp(self.starts[row]), np.intp(self.starts[row + 1])  # type: ignore[return-value]

    def entry(self, row: int, position: int) -> tuple[int, float]:
        return self.columns[np.uintp(position)], self.values[np.uintp(position)]

    def sum_terms(self, term: Term, row: int, other: Self, other_row: int) -> float:
        """Sum over the columns that either row uses, in order. Both must be sorted."""
        i, j, total = self.starts[row], other.starts[other_row], 0.0
        stop, other_stop = self.starts[row + 1], other.starts[other_row + 1]
        while i < stop or j < other_stop:
            ours = np.intp(self.columns[i]) if i < stop else MOST_FEATURES
            theirs = np.intp(other.columns[j]) if j < other_stop else MOST_FEATURES
            a = b = 0.0
            if ours <= theirs:
                a, i = self.values[i], i + _ONE
            if theirs <= ours:
                b, j = other.values[j], j + _ONE
            total = add_exactly(term, total, a, b)
        return total

    def fetch(self, row: int) -> None:
        """Start loading a row's first entries. The processor follows on by itself."""
        start = np.intp(self.starts[row])
        for at in range(start, min(start + _FETCHED, np.intp(self.starts[row + 1])), 16):
            prefetch(self.columns, at)
            prefetch(self.values, at)
            prefetch(self.values, at + 8)

    def fetch_start(self, row: int) -> None:
        prefetch(self.starts, row)

    def lead(self) -> int:
        return rows_ahead(len(self.values) // len(self.starts))

    def load(self, rows: Indices, tile: Floats) -> None:
        """Sparse rows need no tile."""

    def score(self, rows: Indices, tile: Floats, coef: Floats, scores: Floats) -> None:
        for r in range(len(rows)):
            self.dot(rows[r], coef, scores[r])
            if self.intercept:
                for k in range(scores.shape[1]):
                    scores[r, k] += coef[-1, k]

    def accumulate(
        self, rows: Indices, tile: Floats, weights: Floats, total: Floats, squared: bool
    ) -> None:
        for r in range(len(rows)):
            self.add_scaled(rows[r], weights[r], total, squared, rows[min(r + 1, len(rows) - 1)])
            if self.intercept:
                for k in range(weights.shape[1]):
                    total[-1, k] += weights[r, k]

    def measure(self, rows: Indices, tile: Floats, scale: Floats, found: ColumnStatistics) -> None:
        max_abs, leverage, sums = found
        if self.intercept:
            max_abs[-1] = 1.0
        for row in rows:
            total = 1.0
            for at in range(self.starts[row], self.starts[row + 1]):
                size, column = abs(self.values[at]), self.columns[at]
                sums[column] += self.values[at]
                max_abs[column] = max(size, max_abs[column])
                total += leverage_of(size * scale[column])
            leverage[row] = total


@kernel
def _square_rows(storage: SparseRows, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop):
        total = 0.0
        for at in range(storage.starts[row], storage.starts[row + 1]):
            total += np.float64(storage.values[at]) * storage.values[at]
        out[row] = total


@kernel
def _gather(storage: SparseRows, rows: Indices, scale: Floats, width: int, out: Floats) -> None:
    for r in range(len(rows)):
        for at in range(storage.starts[rows[r]], storage.starts[rows[r] + 1]):
            out[r, storage.columns[at]] += scale[r] * storage.values[at]
        if storage.intercept:
            out[r, width - 1] = scale[r]


@kernel
def _half_gram(storage: SparseRows, rows: Indices, weights: Floats, half: Floats) -> None:
    """Add each pair of entries once, to either side of the diagonal: the Gram is half + half'."""
    values, columns = storage.values, storage.columns
    for r in range(len(rows)):
        start = storage.starts[rows[r]]
        for at in range(start, storage.starts[rows[r] + 1]):
            scaled, column = weights[r] * values[at], columns[at]
            for earlier in range(start, at):
                half[column, columns[earlier]] += scaled * values[earlier]
            half[column, column] += scaled * values[at] / 2
            if storage.intercept:
                half[column, -1] += scaled
        if storage.intercept:
            half[-1, -1] += weights[r] / 2


@kernel
def _keep_columns(
    storage: SparseRows, start: int, renamed: Array, values: Array, columns: Array, counts: Array
) -> int:
    """Copy the entries whose column has a new name, without a branch to mispredict."""
    kept = np.uintp(0)
    for r in range(len(counts)):
        before = kept
        for at in range(storage.starts[start + r], storage.starts[start + r + 1]):
            name = renamed[storage.columns[at]]
            values[kept], columns[kept] = storage.values[at], name
            kept += np.uintp(name >= 0)
        counts[r] = kept - before
    return int(kept)


@kernel
def _mark(columns: Array, is_used: Array) -> None:
    for at in range(len(columns)):
        is_used[columns[at]] = True


def _centre_far_columns(X: csr_array) -> tuple[csr_array, Floats | None]:
    """Centre, in a copy, columns such as timestamps, whose offset would swamp their spread.

    Only a column with no zero can be such, so no entry is added.
    """
    full = X.indices[: X.indptr[1]]
    for row in range(0, X.shape[0], -(-X.shape[0] // 16)):
        full = np.intersect1d(full, X.indices[X.indptr[row] : X.indptr[row + 1]])
        if not len(full):
            return X, None
    block = X[:, full]
    low, high = block.min(axis=0).toarray().ravel(), block.max(axis=0).toarray().ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        far = high - low < 0.5 * np.minimum(np.abs(low), np.abs(high))
    if not far.any():
        return X, None
    centre = np.zeros(X.shape[1])
    centre[full[far]] = low[far]
    return less_centre(X, centre), centre


def less_centre(X: csr_array, centre: Floats | None) -> csr_array:
    """Return X with the centre subtracted from its stored entries, in a copy."""
    if centre is not None:
        X = X.astype(np.float64)
        X.sum_duplicates()
        X.data -= centre[X.indices]
    return X


class SparseDesign(CompiledDesign):
    X: csr_array
    storage: SparseRows
    is_sparse = True

    def __init__(
        self, X: csr_array, intercept: bool, centred: bool = False, centre: Floats | None = None
    ) -> None:
        """`X` is CSR. If `centre` is given, it has been subtracted already."""
        super().__init__(X.shape, intercept)
        if self.n_features > MOST_FEATURES:
            raise ValueError(f"X has {self.n_features:,} columns; the limit is {MOST_FEATURES:,}.")
        self.X, self.centre = _centre_far_columns(X) if centred else (X, centre)
        if self.centre is not None:
            self._stored_centre = self.centre
        self.entries = int(self.X.indptr[-1])
        self.storage = SparseRows(
            read_only(np.ascontiguousarray(self.X.data)),
            read_only(np.ascontiguousarray(self.X.indices, np.int32).view(np.uint32)),
            self.X.indptr.astype(np.uintp),
            intercept,
        )

    @cached_property
    def squared_lengths(self) -> Floats:
        """These are the squared lengths of the rows, without the intercept."""
        out = np.empty(self.n_rows)
        blocks = split(self.n_rows, self.entries * 3e-10)
        in_parallel(lambda block: _square_rows(self.storage, block.start, block.stop, out), blocks)
        return out

    @cached_property
    def compact(self) -> tuple[Indices, Design] | None:
        """These are the features that some row has, and their design, if few, as after hashing."""
        if self.n_features < max(20_000, self.entries / 2):
            return None
        is_used = np.zeros(self.n_features, bool)
        _mark(self.storage.columns[: self.entries], is_used)
        used = np.flatnonzero(is_used)
        if not 0 < len(used) < self.n_features / 3:
            return None
        # No entry goes, so the values are the caller's, which must not be sorted in place.
        renamed = np.empty(self.n_features, np.int32)
        renamed[used] = np.arange(len(used))
        columns = renamed.take(self.X.indices[: self.entries])
        arrays = read_only(self.X.data[: self.entries]), columns, read_only(self.X.indptr)
        return used, self._with_features(arrays, used)

    @property
    def longest_row(self) -> float:
        return float(np.sqrt(self.squared_lengths.max() + self.intercept))

    def is_in_range(self) -> bool:
        return bool(self.squared_lengths.max() <= LARGEST_VALUE**2) or super().is_in_range()

    def pass_seconds(self, outputs: int) -> float:
        per_entry = 1.5e-9 if outputs == 1 else 4e-9 + outputs * 2e-10
        return self.entries * per_entry + self.n_rows * (1e-8 + outputs * 4e-9)

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        dense = super().gram_seconds(n_rows, outputs)
        per_pair = 6e-10 if self.width < 400 else 2e-9  # The larger matrix is out of cache.
        return min(dense, n_rows * self._pairs_per_row * per_pair) if outputs == 1 else dense

    @cached_property
    def _pairs_per_row(self) -> float:
        return float(np.mean((np.diff(self.X.indptr) + 4.0) ** 2)) / 2

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        seconds = self.gram_seconds(len(rows), 1)
        if basis is not None or seconds >= super().gram_seconds(len(rows), 1):
            return super().gram(weights, rows, basis)

        def block_sum(block: slice) -> Floats:
            half = np.zeros((self.width, self.width))
            _half_gram(self.storage, rows[block], np.ascontiguousarray(weights[block]), half)
            return half

        half = add_up(in_parallel(block_sum, split(len(rows), seconds, self.width**2 * 2e-9)))
        return half + half.T

    def dense_rows(
        self, rows: Indices, scale: Floats, beside: Floats | None = None, room: Floats | None = None
    ) -> Floats:
        width = self.width + (0 if beside is None else beside.shape[1])
        out = np.empty((len(rows), width)) if room is None else room
        out.fill(0)
        _gather(self.storage, rows, scale, self.width, out)
        if beside is not None:
            out[:, self.width :] = beside * scale[:, None]
        return out

    def raw_rows(self, rows: Indices) -> Floats:
        out = self.dense_rows(rows, np.ones(len(rows)))
        if self.centre is not None:
            out[:, :-1] += self.centre  # This is exact, as its subtraction was.
        return out

    def take_rows(self, rows: Indices) -> Design:
        return SparseDesign(self.X[rows], self.intercept, centre=self.centre)

    def take_features(self, features: Indices) -> Design:
        renamed = np.full(self.n_features, -1, np.int32)
        renamed[features] = np.arange(len(features))
        lengths = np.zeros(self.n_rows + 1, self.X.indptr.dtype)
        counts = lengths[1:]

        def keep(block: slice) -> tuple[Array, Array]:
            room = int(self.X.indptr[block.stop] - self.X.indptr[block.start]) + 1
            values, columns = np.empty(room, self.X.dtype), np.empty(room, np.int32)
            kept = _keep_columns(self.storage, block.start, renamed, values, columns, counts[block])
            return values[:kept], columns[:kept]

        parts = in_parallel(keep, split(self.n_rows, self.entries * 1e-9))
        values, columns = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return self._with_features((values, columns, lengths.cumsum(dtype=counts.dtype)), features)

    def _with_features(self, arrays: tuple[Array, Array, Array], features: Indices) -> Design:
        X = csr_array(arrays, (self.n_rows, len(features)))
        centre = None if self.centre is None else self.centre[features]
        return SparseDesign(X, self.intercept, centre=centre)

    def by_column(self) -> csc_array:
        X = csc_array(self.X, dtype=np.float64)
        X.sum_duplicates()
        ones = csc_array(np.ones((self.n_rows, 1)))
        return hstack([X, ones], format="csc") if self.intercept else X
