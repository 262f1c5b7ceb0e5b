"""Rows in parts that stay where they are. Each part has a design of its own, and only sums move."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design.base import ColumnStatistics, Design
from separatrix.design.dense import DenseDesign
from separatrix.design.device import TILE_ENTRIES, DeviceDesign
from separatrix.design.outer import outer_seconds
from separatrix.design.sparse import SparseDesign, less_centre
from separatrix.objective.loss import Loss
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.deferred import Deferred, Merge, each, merged, total
from separatrix.runtime.device import DeviceArray
from separatrix.runtime.threads import slices

# Taken to be read from a disk each time, so that solvers spend arithmetic to save passes.
_SECONDS_PER_ENTRY = 4e-9
_SECONDS_PER_PART = 5e-3


class Part(NamedTuple):
    X: Any  # None if there are no rows
    y: Any  # a column for each target, or places among this part's own classes
    weights: Any
    classes: Any = None

    def with_weight(self) -> "Part":
        if self.X is None or self.weights.min() > 0:
            return self
        kept = self.weights > 0
        return self.take(kept) if kept.any() else self._replace(X=None)

    def take(self, rows: Any) -> "Part":
        return Part(self.X[rows], self.y[rows], self.weights[rows], self.classes)


def tiles_of(X: DeviceArray) -> list[slice]:
    return slices(len(X), TILE_ENTRIES // X.shape[1]) or [slice(0)]


class Tiles:
    """The parts of one array on a device."""

    def __init__(self, whole: Part) -> None:
        self._parts = [whole]
        if whole.X is not None:
            self._parts = [whole.take(rows) for rows in tiles_of(whole.X)]
        self.count = len(self._parts)
        self.sample: Any = None

    def keep_if_small(self, size: float) -> None:
        """They are at hand already."""

    def total(self, task: Callable[[Part], Any], merge: Merge) -> Any:
        return merged(merge, map(task, self._parts))


def design_of(X: Any, intercept: bool, centred: bool, centre: Floats | None) -> Design:
    """One part's: around a centre of its own if `centred`, or else around the one given."""
    if sparse.issparse(X):
        return SparseDesign(less_centre(X, centre), intercept, centred, centre)
    storage = DenseDesign if isinstance(X, np.ndarray) else DeviceDesign
    return storage(X, intercept, centred, centre)


class Extent(NamedTuple):
    n_rows: int
    n_parts: int
    row_entries: float  # on average
    is_sparse: bool


def _call(design: Design, method: str, *arguments: Any) -> Any:
    return getattr(design, method)(*arguments)


class PartitionedDesign(Design):
    """Arrays over its rows are `Deferred`."""

    deferred: Deferred

    def __init__(
        self, local: Deferred, extent: Extent, intercept: bool, centre: Floats | None, reach: Floats
    ) -> None:
        super().__init__((extent.n_rows, len(reach) - intercept), intercept)
        self.deferred, self.extent, self.centre = local, extent, centre
        self.all_rows = each(operator.attrgetter("all_rows"), local)
        self.statistics = ColumnStatistics(reach, np.empty(0), np.empty(0))

    def pass_seconds(self, outputs: int) -> float:
        n_rows, n_parts, row_entries, _ = self.extent
        each_part = _SECONDS_PER_PART + self.width * outputs * 1e-8
        return n_rows * row_entries * (_SECONDS_PER_ENTRY + outputs * 1e-10) + n_parts * each_part

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        size, extent = self.width * outputs, self.extent
        seconds = outer_seconds(n_rows, size)
        if extent.is_sparse and outputs == 1:
            seconds = min(seconds, n_rows * (extent.row_entries + 4) ** 2 * 1e-9)
        return seconds + n_rows / extent.n_rows * extent.n_parts * size**2 * 1e-8

    def multiply(self, coef: Floats) -> Any:
        return each(_call, self, "multiply", coef)

    def precise_scores(self, raw: Floats, origin: Any) -> tuple[Any, Any]:
        both = each(_call, self, "precise_scores", raw, origin)
        return both[0], both[1]

    def precision_marks(self) -> Array:
        return total(_call, self, "precision_marks", merge=np.logical_or)

    def column_sums(self, weights: Any, rows: Any = None, squared: bool = False) -> Floats:
        return total(_call, self, "column_sums", weights, rows, squared)

    def respond(self, loss: Loss, y: Any, weights: Any, scores: Any) -> tuple[float, Any]:
        # Copied, since slopes overwrite scores.
        both = each(_call, self, "respond", loss, y, weights, 1.0 * scores)
        return total(operator.getitem, both, 0), both[1]

    def differentiate(
        self, loss: Loss, y: Any, weights: Any, coef: Floats
    ) -> tuple[float, Floats, Any]:
        found = each(_call, self, "differentiate", loss, y, weights, coef)
        value, gradient = total(operator.getitem, found, slice(2))
        return value, gradient, found[2]

    def curvature_product(self, curvature: Any, rows: Any, vector: Floats) -> Floats:
        return total(_call, self, "curvature_product", curvature, rows, vector)

    def gram(self, weights: Any, rows: Any, basis: Floats | None = None) -> Floats:
        return total(_call, self, "gram", weights, rows, basis)

    def take_features(self, features: Indices) -> Design:
        kept = np.append(features, self.n_features) if self.intercept else features
        entries = min(self.extent.row_entries, len(kept))
        return PartitionedDesign(
            each(_call, self, "take_features", features),
            self.extent._replace(row_entries=entries),
            self.intercept,
            None if self.centre is None else self.centre[features],
            self.statistics.max_abs[kept],
        )
