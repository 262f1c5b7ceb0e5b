"""Partitions of the rows stay where they are. Each has a design of its own, and only sums move."""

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
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.runtime.deferred import Deferred, Merge, each, merged, total
from separatrix.runtime.device import DeviceArray
from separatrix.runtime.threads import slices

# Rows are taken to be read from a disk each time, so solvers spend arithmetic to save passes.
_SECONDS_PER_ENTRY = 4e-9
_SECONDS_PER_PART = 5e-3


class Partition(NamedTuple):
    """This is one partition. X is None if it has no rows.

    y has a column for each target, or else holds indices into the partition's own classes.
    """

    X: Any
    y: Any
    weights: Any
    classes: Any = None

    def weighted_rows(self) -> Partition:
        """Return the rows whose weight is above zero."""
        if self.X is None or self.weights.min() > 0:
            return self
        kept = self.weights > 0
        return self.take(kept) if kept.any() else self._replace(X=None)

    def take(self, rows: slice | Mask) -> Partition:
        return Partition(self.X[rows], self.y[rows], self.weights[rows], self.classes)


def tiles_of(X: DeviceArray) -> list[slice]:
    """Cut a device array's rows into tiles that are small enough to copy."""
    return slices(len(X), TILE_ENTRIES // X.shape[1]) or [slice(0)]


class Tiles:
    """These are the partitions of one array on a device."""

    def __init__(self, whole: Partition) -> None:
        self._parts = [whole] if whole.X is None else [*map(whole.take, tiles_of(whole.X))]
        self.count = len(self._parts)
        self.sample: Any = None

    def keep_if_small(self, size: float) -> None:
        """Do nothing, since the tiles are in memory already."""

    def total(self, task: Callable[[Partition], object], merge: Merge) -> Any:
        return merged(merge, map(task, self._parts))


def design_of(X: Any, intercept: bool, centred: bool, centre: Floats | None) -> Design:
    """Return a partition's design, around its own centre if `centred`, or else the one given."""
    if sparse.issparse(X):
        return SparseDesign(less_centre(X, centre), intercept, centred, centre)
    storage = DenseDesign if isinstance(X, np.ndarray) else DeviceDesign
    return storage(X, intercept, centred, centre)


class PartitionedShape(NamedTuple):
    n_rows: int
    n_parts: int
    row_entries: float  # This is the mean over the rows.
    is_sparse: bool


def _call(design: Design, method: str, *arguments: object) -> Any:
    return getattr(design, method)(*arguments)


class PartitionedDesign(Design):
    """Arrays over its rows are `Deferred`."""

    deferred: Deferred

    def __init__(
        self,
        own: Deferred,
        extent: PartitionedShape,
        intercept: bool,
        centre: Floats | None,
        max_abs: Floats,
    ) -> None:
        super().__init__((extent.n_rows, len(max_abs) - intercept), intercept)
        self.deferred, self.extent, self.centre = own, extent, centre
        self.all_rows = each(operator.attrgetter("all_rows"), own)
        self.statistics = ColumnStatistics(max_abs, np.empty(0), np.empty(0))

    def pass_seconds(self, outputs: int) -> float:
        n_rows, n_parts, row_entries, _ = self.extent
        overhead = _SECONDS_PER_PART + self.width * outputs * 1e-8
        return n_rows * row_entries * (_SECONDS_PER_ENTRY + outputs * 1e-10) + n_parts * overhead

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        size, extent = self.width * outputs, self.extent
        seconds = outer_seconds(n_rows, size)
        if extent.is_sparse and outputs == 1:
            seconds = min(seconds, n_rows * (extent.row_entries + 4) ** 2 * 1e-9)
        return seconds + n_rows / extent.n_rows * extent.n_parts * size**2 * 1e-8

    def multiply(self, coef: Floats) -> Floats:
        return each(_call, self, "multiply", coef)

    def precise_scores(self, raw: Floats, origin: Floats) -> tuple[Floats, Floats]:
        both = each(_call, self, "precise_scores", raw, origin)
        return both[0], both[1]

    def precision_marks(self) -> Array:
        return total(_call, self, "precision_marks", merge=np.logical_or)

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        return total(_call, self, "column_sums", weights, rows, squared)

    def loss_and_slopes(
        self, loss: Loss, y: Floats, weights: Floats, scores: Floats
    ) -> tuple[float, Floats]:
        # The scores are copied, since slopes overwrite them.
        both = each(_call, self, "loss_and_slopes", loss, y, weights, 1.0 * scores)
        return total(operator.itemgetter(0), both), both[1]

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        found = each(_call, self, "differentiate", loss, y, weights, coef)
        value, gradient = total(operator.itemgetter(slice(2)), found)
        return value, gradient, found[2]

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        return total(_call, self, "curvature_product", curvature, rows, vector)

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        return total(_call, self, "gram", weights, rows, basis)

    def take_features(self, features: Indices) -> Design:
        kept = np.append(features, self.n_features) if self.intercept else features
        own = each(_call, self, "take_features", features)
        extent = self.extent._replace(row_entries=min(self.extent.row_entries, len(kept)))
        centre = None if self.centre is None else self.centre[features]
        return PartitionedDesign(own, extent, self.intercept, centre, self.statistics.max_abs[kept])
