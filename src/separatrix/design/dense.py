"""Dense X is read in place, in either order and either precision.

Only `load` computes with X. It writes a tile in float64, centred, with its ones and padded to
whole vectors, and the arithmetic runs on that: float32 loses nothing more, and a timestamp's
offset cancels before any product.
"""

from typing import NamedTuple, Self

import numpy as np

from separatrix.design.base import ColumnStatistics, Design
from separatrix.design.compiled import CompiledDesign, leverage_of, rows_ahead
from separatrix.objective.metrics import Term, add_exactly
from separatrix.runtime.arrays import Array, Floats, Indices, read_only
from separatrix.runtime.compile import kernel, record
from separatrix.runtime.device import DeviceArray, to_host
from separatrix.runtime.intrinsics import is_row_major, prefetch
from separatrix.runtime.simd import LANES, aligned_zeros, padded
from separatrix.runtime.vectors import load, splat, sum_of, write

_CENTRE_SAMPLE = 15
_TILE_ENTRIES = 1024
_FETCH_AHEAD_ENTRIES = 2048


@record
class DenseRows(NamedTuple):
    """Coefficients lie output by output, each padded to the tile's width.

    Products take four rows and two outputs at a time, which keeps the multipliers busy. A last,
    odd output pairs with itself.
    """

    X: Array
    centre: Floats

    def load(self, rows: Indices, tile: Floats) -> None:
        X, centre, n_features = self.X, self.centre, self.X.shape[1]
        if is_row_major(X):
            ahead = 1 + _FETCH_AHEAD_ENTRIES // n_features
            for r in range(len(rows)):
                row = np.uintp(rows[r])
                self.fetch(rows[r] + ahead)
                for j in range(n_features):
                    tile[r, j] = X[row, j] - centre[j]
        else:
            for j in range(n_features):
                for r in range(0, len(rows) + 8, 8):
                    prefetch(X, (j + 4) * len(X) + rows[0] + r)
                for r in range(len(rows)):
                    tile[r, j] = X[np.uintp(rows[r]), j] - centre[j]

    def fetch(self, row: int) -> None:
        if is_row_major(self.X):
            length = self.X.shape[1]
            for position in range(row * length, (row + 1) * length, 64 // self.X.itemsize):
                prefetch(self.X, position)
            prefetch(self.X, (row + 1) * length - 1)  # Rows need not begin where cache lines do.

    def fetch_start(self, row: int) -> None:
        """The start of a dense row is computed, so there is nothing to load."""

    def lead(self) -> int:
        return rows_ahead(self.X.shape[1])

    def dot(self, row: int, coef: Floats, out: Floats) -> None:
        """Write one row's score, for one output only. The methods on single rows use no centre."""
        total = 0.0
        for j in range(self.X.shape[1]):
            total += self.X[row, j] * coef.flat[j]
        out[0] = total

    def add_scaled(self, row: int, by: Floats, coef: Floats, squared: bool, next_row: int) -> None:
        scale = by[0]
        for j in range(self.X.shape[1]):
            coef.flat[j] += scale * self.X[row, j]

    def span(self, row: int) -> tuple[int, int]:
        return 0, self.X.shape[1]

    def entry(self, row: int, position: int) -> tuple[int, float]:
        return position, self.X[row, position]

    def score(self, rows: Indices, tile: Floats, coef: Floats, scores: Floats) -> None:
        stride, outputs = tile.shape[1], scores.shape[1]
        for r in range(0, len(rows), 4):
            for k in range(0, outputs, 2):
                m = min(k + 1, outputs - 1)
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
                for j in range(0, stride, LANES):
                    u = load(coef, k * stride + j)
                    v = load(coef, m * stride + j)
                    at = r * stride + j
                    x0, x1 = load(tile, at), load(tile, at + stride)
                    x2, x3 = load(tile, at + 2 * stride), load(tile, at + 3 * stride)
                    a0, a1, a2, a3 = a0 + x0 * u, a1 + x1 * u, a2 + x2 * u, a3 + x3 * u
                    b0, b1, b2, b3 = b0 + x0 * v, b1 + x1 * v, b2 + x2 * v, b3 + x3 * v
                scores[r, k], scores[r + 1, k] = sum_of(a0), sum_of(a1)
                scores[r + 2, k], scores[r + 3, k] = sum_of(a2), sum_of(a3)
                if m > k:
                    scores[r, m], scores[r + 1, m] = sum_of(b0), sum_of(b1)
                    scores[r + 2, m], scores[r + 3, m] = sum_of(b2), sum_of(b3)

    def accumulate(
        self, rows: Indices, tile: Floats, weights: Floats, total: Floats, squared: bool
    ) -> None:
        stride, outputs = tile.shape[1], weights.shape[1]
        if squared:
            for at in range(0, len(rows) * stride, LANES):
                write(tile, at, load(tile, at) * load(tile, at))
        for r in range(len(rows), len(tile)):
            for k in range(outputs):
                weights[r, k] = 0.0
        for r in range(0, len(rows), 4):
            for k in range(0, outputs, 2):
                m = min(k + 1, outputs - 1)
                a0, a1 = splat(weights[r, k]), splat(weights[r + 1, k])
                a2, a3 = splat(weights[r + 2, k]), splat(weights[r + 3, k])
                b0, b1 = splat(weights[r, m]), splat(weights[r + 1, m])
                b2, b3 = splat(weights[r + 2, m]), splat(weights[r + 3, m])
                for j in range(0, stride, LANES):
                    u = load(total, k * stride + j)
                    v = load(total, m * stride + j)
                    at = r * stride + j
                    x0, x1 = load(tile, at), load(tile, at + stride)
                    x2, x3 = load(tile, at + 2 * stride), load(tile, at + 3 * stride)
                    write(total, k * stride + j, u + x0 * a0 + x1 * a1 + x2 * a2 + x3 * a3)
                    write(total, m * stride + j, v + x0 * b0 + x1 * b1 + x2 * b2 + x3 * b3)

    def measure(self, rows: Indices, tile: Floats, scale: Floats, found: ColumnStatistics) -> None:
        max_abs, leverage, sums = found
        for r in range(len(rows)):
            total = 1.0
            for j in range(len(max_abs)):
                size = abs(tile[r, j])
                sums[j] += tile[r, j]
                max_abs[j] = size if size > max_abs[j] else max_abs[j]
                total += leverage_of(size * scale[j])
            leverage[rows[r]] = total

    def sum_terms(self, term: Term, row: int, other: Self, other_row: int) -> float:
        a, b, total = self.X[row], other.X[other_row], 0.0
        for j in range(len(a)):
            total = add_exactly(term, total, a[j], b[j])
        return total


@kernel
def _gather(storage: DenseRows, rows: Indices, scale: Floats, width: int, out: Floats) -> None:
    if width < 8:  # Loops along such rows would be all overhead.
        X, centre = storage.X, storage.centre
        for first in range(0, len(rows), 256):
            batch, part, factors = rows[first : first + 256], out[first:], scale[first:]
            for j in range(out.shape[1]):
                for r in range(len(batch)):
                    if j < len(centre):
                        part[r, j] = (X[np.uintp(batch[r]), j] - centre[j]) * factors[r]
                    else:
                        part[r, j] = factors[r] * (part[r, j] if j >= width else 1.0)
        return
    for first in range(0, len(rows), 8):
        if rows[-1] - rows[0] > 2 * len(rows):  # `load` fetches ahead only for rows in a run.
            for r in range(first + 8, min(first + 16, len(rows))):
                storage.fetch(rows[r])
        batch, part = rows[first : first + 8], out[first:]
        for r in range(len(batch)):
            part[r, width - 1] = 1.0  # If there is no intercept, `load` overwrites this.
        storage.load(batch, part)
        for r in range(len(batch)):
            factor = scale[first + r]
            for j in range(out.shape[1]):
                part[r, j] *= factor


def typical_values(X: Array | DeviceArray) -> Floats:
    """Return a median of a few rows, which ignores outliers and keeps a rare flag's zeros."""
    sample = to_host(X[:: -(-len(X) // _CENTRE_SAMPLE)]).astype(np.float64)
    sample.sort(axis=0)
    return sample[len(sample) // 2]


class DenseDesign(CompiledDesign):
    storage: DenseRows

    def __init__(
        self, X: Array, intercept: bool, centred: bool = False, centre: Floats | None = None
    ) -> None:
        super().__init__(X.shape, intercept)
        self.X = read_only(X if X.flags.forc else np.ascontiguousarray(X))
        self.centre = typical_values(X) if centred else centre
        offsets = np.zeros(self.n_features) if self.centre is None else self.centre
        self.storage = DenseRows(self.X, offsets)
        self._stride = padded(self.width)

    def pass_seconds(self, outputs: int) -> float:
        return self.n_rows * (self._stride * (2.5e-10 + outputs * 4e-11) + outputs * 4e-9)

    def dense_rows(
        self, rows: Indices, scale: Floats, beside: Floats | None = None, room: Floats | None = None
    ) -> Floats:
        width = self.width + (0 if beside is None else beside.shape[1])
        out = np.empty((len(rows), width)) if room is None else room
        if beside is not None:
            out[:, self.width :] = beside
        _gather(self.storage, rows, scale, self.width, out)
        return out

    def raw_rows(self, rows: Indices) -> Floats:
        ones = np.ones((len(rows), int(self.intercept)))
        return np.ascontiguousarray(np.column_stack([self.X[rows], ones]))

    def take_rows(self, rows: Indices) -> Design:
        X = self.X.take(rows, axis=0) if self.X.flags.c_contiguous else self.X.T.take(rows, 1).T
        return DenseDesign(X, self.intercept, centre=self.centre)

    def take_features(self, features: Indices) -> Design:
        X = self.X.take(features, 1) if self.X.flags.c_contiguous else self.X.T[features].T
        centre = None if self.centre is None else self.centre[features]
        return DenseDesign(X, self.intercept, centre=centre)

    def _new_tile(self) -> Floats:
        height = max(8, min(128, _TILE_ENTRIES // self._stride // 8 * 8))
        if not self.X.flags.c_contiguous:  # A taller tile reads longer runs down the columns.
            height = max(height, min(64, 65536 // self._stride // 8 * 8))
        tile = aligned_zeros(height, self._stride)
        tile[:, self.n_features : self.width] = 1.0
        return tile

    def _new_coef(self, outputs: int) -> tuple[Floats, Floats]:
        shape = outputs, self._stride
        arranged = aligned_zeros(*shape) if outputs * self._stride > 256 else np.zeros(shape)
        return arranged, arranged[:, : self.width].T

    def _arrange(self, coef: Floats) -> Floats:
        arranged, view = self._new_coef(coef.shape[1])
        view[...] = coef
        return arranged
