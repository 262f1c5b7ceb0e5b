"""A tile of dense rows on a device is small enough to write out, centred, in float64."""

from functools import cached_property
from typing import Any

import numpy as np

from separatrix.design.base import ColumnStatistics, Design
from separatrix.design.dense import DenseDesign, typical_values
from separatrix.objective.loss import Loss, on_arrays
from separatrix.objective.softmax import times_curvature
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.device import DeviceArray, to_host
from separatrix.runtime.precision import roundoff
from separatrix.runtime.threads import slices

TILE_ENTRIES = 2**25


class DeviceDesign(Design):
    """Arrays over its rows are on the device, and sums over them on the host."""

    def __init__(
        self, X: DeviceArray, intercept: bool, centred: bool = False, centre: Floats | None = None
    ) -> None:
        super().__init__((X.shape[0], X.shape[1]), intercept)
        self._X, self.centre = X, typical_values(X) if centred else centre

    @cached_property
    def _cells(self) -> Any:
        cells = self._X - (0.0 if self.centre is None else self.centre)
        return np.column_stack([cells, cells[:, 0] ** 0]) if self.intercept else cells

    def pass_seconds(self, outputs: int) -> float:
        return self.n_rows * self.width * 3e-11

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        return n_rows * (self.width * outputs) ** 2 * 1e-13

    @cached_property
    def statistics(self) -> ColumnStatistics:
        max_abs, sums = abs(self._cells).max(axis=0), self._cells.sum(axis=0)
        return ColumnStatistics(to_host(max_abs), np.ones(self.n_rows), to_host(sums))

    def multiply(self, coef: Floats) -> Floats:
        return self._cells @ coef

    def precise_scores(self, raw: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """A device has only float64, so the errors follow the size of the terms."""
        coef = self.from_raw(raw)
        scores = self.multiply(coef) - origin[:, None]
        sizes = abs(self._cells) @ np.abs(coef) + abs(scores) + self.centre_terms(coef)
        return scores, roundoff(self.width) * sizes

    def precision_marks(self) -> Array:
        """Return the marks of a sample of the rows."""
        sample = to_host(self._X[:: 1 + self.n_rows // 1000]) * 1.0
        return DenseDesign(sample, False).precision_marks()

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        return to_host((self._cells * self._cells if squared else self._cells).T @ weights)

    def loss_and_slopes(
        self, loss: Loss, y: Floats, weights: Floats, scores: Floats
    ) -> tuple[float, Floats]:
        return on_arrays(loss, y, weights, scores)

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        return self.column_sums(times_curvature(curvature, self.multiply(vector)))

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        cells = self._cells if basis is None else self._cells @ basis
        return to_host((cells * weights[:, None]).T @ cells)

    def spread_gram(self, factors: Floats, rows: Indices, basis: Floats | None) -> Floats:
        cells, total = self._cells if basis is None else self._cells @ basis, 0
        for part in slices(self.n_rows, TILE_ENTRIES // (self.width * factors.shape[1])):
            spread = factors[part][:, :, None] * cells[part][:, None, :]
            spread = spread.reshape(len(spread), -1)
            total = total + spread.T @ spread
        return to_host(total)

    def take_features(self, features: Indices) -> Design:
        centre = None if self.centre is None else self.centre[features]
        return DeviceDesign(self._X[:, features], self.intercept, centre=centre)

    def take_rows(self, rows: Indices) -> Design:
        X = to_host(np.take(self._X, rows, axis=0)).astype(np.float64)
        return DenseDesign(X, self.intercept, centre=self.centre)

    def dense_rows(
        self, rows: Indices, scale: Floats, beside: Floats | None = None, room: Floats | None = None
    ) -> Floats:
        return self.take_rows(rows).dense_rows(np.arange(len(rows)), scale, beside, room)
