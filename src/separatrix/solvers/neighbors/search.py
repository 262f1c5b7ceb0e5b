"""A search uses a metric that it computes itself, or distances that another function gives."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from separatrix.design.points import Points, SparsePoints, as_points
from separatrix.objective.kernels import Plain
from separatrix.objective.metrics import Cosine, Minkowski, bounding_norm, minkowski
from separatrix.runtime.arrays import Floats, Matrix
from separatrix.runtime.threads import checkpoint, in_parallel, slices, split
from separatrix.runtime.vectors import whole_vectors
from separatrix.solvers.dispatch import costs, rules
from separatrix.solvers.neighbors import heap
from separatrix.solvers.neighbors.heap import Neighbors
from separatrix.solvers.neighbors.scan import Listed, Measured, scan, scan_panels
from separatrix.solvers.neighbors.sketch import Sketch
from separatrix.solvers.neighbors.tree import Tree

_BLOCK_ENTRIES = 2**20


class Search(ABC):
    X: Matrix

    def nearest(self, X: Matrix, count: int) -> Neighbors:
        """Return the neighbours of each row of X, nearest first."""
        found = Neighbors.none(X.shape[0], count)
        self._fill(X, found)
        heap.sort(found)
        return found

    @abstractmethod
    def _fill(self, X: Matrix, found: Neighbors) -> None: ...


class GivenSearch(Search):
    def __init__(self, X: Matrix, distances: Callable[[Matrix, Matrix], Floats]) -> None:
        self.X, self._distances = X, distances

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        n_rows = self.X.shape[0]
        for part in slices(X.shape[0], _BLOCK_ENTRIES // n_rows):
            block = np.full((part.stop - part.start, whole_vectors(n_rows)), np.inf)
            np.fmin(self._distances(X[part], self.X), np.inf, out=block[:, :n_rows])
            scan(block, slice(0, n_rows), Listed(), found, part.start)


class SphereSearch(Search):
    """The haversine distance rises with the chord through the sphere, which is Euclidean."""

    def __init__(self, X: Matrix) -> None:
        if X.shape[1] != 2:
            raise ValueError("The haversine metric needs two columns: latitude and longitude.")
        self.X, self._chords = X, MetricSearch(_on_sphere(X), minkowski(2))

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        self._chords._fill(_on_sphere(X), found)
        found.distances[:] = 2 * np.arcsin(np.minimum(found.distances / 2, 1))


def _on_sphere(X: Matrix) -> Floats:
    latitude, longitude = (X if isinstance(X, np.ndarray) else X.toarray()).T.astype(np.float64)
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


class MetricSearch(Search):
    """Trees and sketches are built when a query first needs them, and are not saved."""

    def __init__(self, X: Matrix, metric: Minkowski | Cosine) -> None:
        # Dense rows have float32 and projections on their side, so only very empty ones convert.
        self._points = as_points(X) if sparse.issparse(X) else as_points(X, densest_sparse=0.04)
        self.X, self._metric = self._points.X, metric
        self._projected: Sketch | None = None
        self._is_unit = isinstance(metric, Cosine)
        self._term, self._power = bounding_norm(metric.p)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.X, self._metric)

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._points, self._metric)

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch(self.X, self._is_unit, self._metric.p, None)

    @cached_property
    def _unit_points(self) -> Points:
        return SparsePoints(normalize(self.X))

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        n_queries, (search, seconds) = X.shape[0], self._choose(X, found.rows.shape[1])

        def search_block(block: slice) -> None:
            queries = X if block.stop - block.start == n_queries else X[block]
            search(self._points.alike(queries), found.part(block))

        # Writing out sparse panels is worth a few hundred queries; reading dense ones, a few.
        overhead = seconds * (20 if isinstance(self._points, SparsePoints) else 4)
        blocks = split(n_queries, n_queries * seconds, overhead)
        if not self._points.keeps_sparse(X) and blocks[0].stop * X.shape[1] > _BLOCK_ENTRIES:
            blocks = slices(n_queries, max(24, _BLOCK_ENTRIES // X.shape[1]))
        in_parallel(search_block, blocks)

    def _choose(self, X: Matrix, count: int) -> tuple[Callable[[Points, Neighbors], None], float]:
        """Return a method, and about how long it takes over a query."""
        (n_rows, n_features), n_queries = self.X.shape, X.shape[0]
        scanning = costs.scan_seconds(self._points, count, self._metric.p in (self._power, np.inf))
        if isinstance(self._points, SparsePoints):
            return self._scan_sparse, scanning
        if rules.may_suit_tree(self._metric, n_features):
            descending = costs.tree_seconds(n_features, count)
            if descending > scanning and n_queries * scanning > costs.TREE_ROW_SECONDS * n_rows:
                # Real rows often fill fewer dimensions than they have, which only a trial shows.
                probes, tree = self._points.alike(X[:: -(-n_queries // 16)]), self._tree
                started = time.perf_counter()
                tree.propose(probes.X, count + 1)
                descending = (time.perf_counter() - started) / len(probes.X)
            if descending <= scanning:
                return self._tree.search, costs.TREE_ROW_SECONDS + descending
        is_large = rules.suits_projection(n_rows, n_features, n_queries)
        if self._projected is None and is_large and self._power == 2:
            self._projected = Sketch(self.X, self._is_unit, self._metric.p, count)
        return partial(self._scan_dense, self._projected or self._sketch), scanning

    def _scan_dense(self, sketch: Sketch, queries: Points, found: Neighbors) -> None:
        small, margins = sketch.of(queries.X)
        measure = self._measure(queries, sketch.scale, sketch.rounding, margins)
        scan_panels(small, sketch.panels, len(self.X), Plain(self._term), measure, found)

    def _scan_sparse(self, queries: Points, found: Neighbors) -> None:
        left, right = queries, self._points
        if self._is_unit:
            left, right = SparsePoints(normalize(queries.X)), self._unit_points
        measure = self._measure(queries, 1.0, 1e-6, np.zeros(len(left.all)))
        for own in slices(len(left.all), 1024):
            rows = left.all[own]
            for columns in slices(len(right.all), _BLOCK_ENTRIES // len(rows)):
                checkpoint()
                if self._metric.p <= 2:
                    bounds = left.block(Plain(self._term), rows, right, right.all[columns])
                else:
                    bounds = np.zeros((len(rows), whole_vectors(columns.stop - columns.start)))
                scan(bounds, columns, measure, found, own.start)

    def _measure(self, queries: Points, scale: float, rounding: float, margins: Floats) -> Measured:
        stored = queries.storage, self._points.storage
        return Measured(self._metric, *stored, self._power, scale, rounding, margins)
