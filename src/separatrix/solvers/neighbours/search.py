"""The searches: by a metric that we compute, or by distances that another function gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from separatrix.design.points import DensePoints, Points, SparsePoints, as_points
from separatrix.objective.kernels import Plain
from separatrix.objective.metrics import Cosine, bounding_norm
from separatrix.runtime.arrays import Floats
from separatrix.runtime.lazy import lazy
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import checkpoint, in_parallel, slices, split
from separatrix.runtime.wide import whole_vectors
from separatrix.solvers.neighbours import heap
from separatrix.solvers.neighbours.heap import Neighbours
from separatrix.solvers.neighbours.scan import Listed, Measured, scan
from separatrix.solvers.neighbours.sketch import Sketch
from separatrix.solvers.neighbours.tree import Tree

_BLOCK_ENTRIES = 2**20


class Search(ABC):
    X: Any

    def nearest(self, X: Any, count: int) -> Neighbours:
        """For each row of X, nearest first."""
        found = Neighbours.none(X.shape[0], count)
        self._fill(X, found)
        heap.sort(found)
        return found

    @abstractmethod
    def _fill(self, X: Any, found: Neighbours) -> None: ...


class GivenSearch(Search):
    def __init__(self, X: Any, distances: Callable[[Any, Any], Floats]) -> None:
        self.X, self._distances = X, distances

    def _fill(self, X: Any, found: Neighbours) -> None:
        n_rows = self.X.shape[0]
        for part in slices(X.shape[0], _BLOCK_ENTRIES // n_rows):
            block = np.full((part.stop - part.start, whole_vectors(n_rows)), np.inf)
            np.fmin(self._distances(X[part], self.X), np.inf, out=block[:, :n_rows])
            scan(block, slice(0, n_rows), Listed(), found.part(part))


class MetricSearch(Search):
    """Trees and sketches are built when a query first needs them, and are not saved."""

    def __init__(self, X: Any, metric: Any) -> None:
        # Dense rows have float32 and projections on their side, so only very empty ones convert.
        self._points = as_points(X) if sparse.issparse(X) else as_points(X, densest_sparse=0.04)
        self.X, self._metric = self._points.X, metric
        self._projected: Sketch | None = None
        self._is_unit = isinstance(metric, Cosine)
        self._term, self._power = bounding_norm(metric.p)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.X, self._metric)

    @lazy
    def _tree(self) -> Tree:
        return Tree(self._points, self._metric)

    @lazy
    def _sketch(self) -> Sketch:
        return Sketch(self.X, self._is_unit, self._metric.p, None)

    @lazy
    def _unit_points(self) -> Points:
        return SparsePoints(normalize(self.X))

    def _fill(self, X: Any, found: Neighbours) -> None:
        (n_rows, n_features), (n_queries, count) = self.X.shape, found.rows.shape
        scan_seconds = n_rows * self._points.pair_seconds + count * (n_features + 50) * 1e-9
        tree_seconds = (4e-7 + count * 8e-8) * 1.45 ** min(n_features, 50)
        search: Callable[[Points, Neighbours], None]
        if isinstance(self._points, SparsePoints):
            search = self._scan_sparse
        elif tree_seconds < scan_seconds / 2 and not self._is_unit and self._metric.p >= 1:
            search, scan_seconds = self._tree.search, tree_seconds
        else:
            search = partial(self._scan_dense, self._sketch_for(n_queries, count))

        def search_block(block: slice) -> None:
            queries = self._points.alike(X if block.stop - block.start == n_queries else X[block])
            search(queries, found.part(block))

        seconds = n_queries * scan_seconds
        in_parallel(search_block, split(n_queries, seconds, 4 * scan_seconds))

    def _sketch_for(self, n_queries: int, count: int) -> Sketch:
        n_rows, n_features = self.X.shape
        is_large = n_rows >= 1000 and n_features >= 64 and n_queries * n_rows >= 500 * (n_rows + 6000)
        if self._projected is None and is_large and self._power == 2:
            self._projected = Sketch(self.X, self._is_unit, self._metric.p, count)
        return self._projected or self._sketch

    def _scan_dense(self, sketch: Sketch, queries: Points, found: Neighbours) -> None:
        small, margins = sketch.of(queries.X)
        rough, first = DensePoints(small), 0
        height = 6 * min(16, 2 + small.shape[1] // 12)
        room = aligned_empty(height, whole_vectors(len(sketch.chunks[0].all) + 1, np.float32), np.float32)
        for chunk in sketch.chunks:
            columns = slice(first, first := first + len(chunk.all))
            for start in range(0, len(small), height):
                own = slice(start, start + height)
                bounds = rough.block(Plain(self._term), rough.all[own], chunk, chunk.all, room)
                judge = self._judge(queries, start, sketch.scale, sketch.blur, margins[own])
                scan(bounds, columns, judge, found.part(own))

    def _scan_sparse(self, queries: Points, found: Neighbours) -> None:
        left, right = queries, self._points
        if self._is_unit:
            left, right = SparsePoints(normalize(queries.X)), self._unit_points
        height = min(len(left.all), 1024)
        for own in slices(len(left.all), height):
            rows = left.all[own]
            judge = self._judge(queries, own.start, 1.0, 1e-6, np.zeros(len(rows)))
            for columns in slices(len(right.all), _BLOCK_ENTRIES // height):
                checkpoint()
                if self._metric.p <= 2:
                    bounds = left.block(Plain(self._term), rows, right, right.all[columns])
                else:
                    bounds = np.zeros((len(rows), whole_vectors(columns.stop - columns.start)))
                scan(bounds, columns, judge, found.part(own))

    def _judge(
        self, queries: Points, first: int, scale: float, blur: float, margins: Floats
    ) -> Measured:
        stored = queries.storage, self._points.storage
        return Measured(self._metric, *stored, first, self._power, scale, blur, margins)
