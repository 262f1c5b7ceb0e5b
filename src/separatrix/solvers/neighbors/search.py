"""A search uses a metric that it computes itself, or distances that another function gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from separatrix.design.points import Points, SparsePoints, as_points
from separatrix.objective.kernels import Plain
from separatrix.objective.metrics import Cosine, Minkowski, bounding_norm, minkowski
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.runtime.threads import checkpoint, in_parallel, slices, split
from separatrix.runtime.vectors import whole_vectors
from separatrix.solvers.dispatch import costs, rules
from separatrix.solvers.neighbors import heap, radius
from separatrix.solvers.neighbors.heap import Neighbors
from separatrix.solvers.neighbors.radius import Neighborhoods
from separatrix.solvers.neighbors.scan import Listed, Measured, scan, scan_panels
from separatrix.solvers.neighbors.sketch import Sketch
from separatrix.solvers.neighbors.tree import Tree

_BLOCK_ENTRIES = 2**20
_PROBES = 16  # This many queries try out a tree.
_TREE_ROW_COST = 4  # A row takes this many times as long to bound in a tree as in a scan.
_SCAN_START_ROWS = 1500  # Each query's scan takes as long to start as to pass this many rows.
_MOST_TREE_NEIGHBORS = 1000  # A tree's time grows with the square of their number.
_USUAL_NEIGHBORS = 5  # A radius query is planned as if it had this many.


class Search(ABC):
    X: Matrix

    def nearest(self, X: Matrix, count: int) -> Neighbors:
        """Return the neighbours of each row of X, nearest first."""
        found = Neighbors.none(X.shape[0], count)
        self._fill(X, found)
        heap.sort(found)
        return found

    @abstractmethod
    def within(self, X: Matrix, radii: Floats) -> Neighborhoods:
        """Return the neighbours within each row's finite radius, in the order of their rows."""

    @abstractmethod
    def _fill(self, X: Matrix, found: Neighbors) -> None: ...


class GivenSearch(Search):
    def __init__(self, X: Matrix, distances: Callable[[Matrix, Matrix], Floats]) -> None:
        self.X, self._distances = X, distances

    def within(self, X: Matrix, radii: Floats) -> Neighborhoods:
        parts = []
        for own in slices(X.shape[0], _BLOCK_ENTRIES // self.X.shape[0]):
            block = self._distances(X[own], self.X)
            places = np.flatnonzero(block <= radii[own, None])
            queries, rows = np.divmod(places, block.shape[1])
            starts = np.searchsorted(queries, np.arange(len(block) + 1))
            parts.append(Neighborhoods(block[queries, rows].astype(np.float64), rows, starts))
        return Neighborhoods.stacked(parts)

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        n_rows = self.X.shape[0]
        for part in slices(X.shape[0], _BLOCK_ENTRIES // n_rows):
            block = np.full((part.stop - part.start, whole_vectors(n_rows)), np.inf)
            np.fmin(self._distances(X[part], self.X), np.inf, out=block[:, :n_rows])
            scan(block, slice(0, n_rows), Listed(), found, part.start)


class PrecomputedSearch(GivenSearch):
    """The queries are their distances. In a sparse graph, only the entries are neighbours."""

    def __init__(self, X: Matrix) -> None:
        super().__init__(X, _as_given)

    def within(self, X: Matrix, radii: Floats) -> Neighborhoods:
        if not sparse.issparse(X):
            return super().within(X, radii)
        edges = _edges(X)
        return edges.where(edges.distances <= edges.by_neighbor(radii))

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        if sparse.issparse(X):
            heap.offer_lists(*_edges(X), found)
        else:
            super()._fill(X, found)


def _as_given(X: Matrix, _: Matrix) -> Floats:
    return X


def _edges(graph: sparse.csr_array) -> Neighborhoods:
    graph = graph.astype(np.float64)
    graph.sum_duplicates()
    return Neighborhoods(graph.data, graph.indices.astype(np.intp), graph.indptr.astype(np.intp))


class SphereSearch(Search):
    """The haversine distance rises with the chord through the sphere, which is Euclidean."""

    def __init__(self, X: Matrix) -> None:
        if X.shape[1] != 2:
            raise ValueError("The haversine metric needs two columns: latitude and longitude.")
        self.X, self._chords = X, MetricSearch(_on_sphere(X), minkowski(2))

    def _fill(self, X: Matrix, found: Neighbors) -> None:
        self._chords._fill(_on_sphere(X), found)
        found.distances[:] = _arcs(found.distances)

    def within(self, X: Matrix, radii: Floats) -> Neighborhoods:
        chords = 2 * np.sin(np.minimum(radii, np.pi) / 2) * (1 + 1e-12)
        found = self._chords.within(_on_sphere(X), chords)
        found = found._replace(distances=_arcs(found.distances))
        return found.where(found.distances <= found.by_neighbor(radii))


def _arcs(chords: Floats) -> Floats:
    return 2 * np.arcsin(np.minimum(chords / 2, 1))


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
        index, seconds = self._choose(X, found.rows.shape[1])

        def search(queries: Points, block: slice) -> None:
            own = found.part(block)
            if isinstance(index, Tree):
                index.search(queries, own)
            elif index:
                small, measure = self._sketched(index, queries)
                scan_panels(small, index.panels, len(self.X), Plain(index.term), measure, own)
            else:
                measure = self._measure(queries)
                for bounds, some, columns in self._sparse_bounds(queries):
                    scan(bounds, columns, measure, own, some.start)

        self._by_block(search, X, seconds)

    def within(self, X: Matrix, radii: Floats) -> Neighborhoods:
        index, seconds = self._choose(X, _USUAL_NEIGHBORS)

        def search(queries: Points, block: slice) -> Neighborhoods:
            batches: Iterator[Indices]
            measure = self._measure(queries)
            if isinstance(index, Tree):
                limits = radius.limits_of(index.measure(queries), radii[block])
                batches = index.candidates(queries, limits)
            elif index:
                small, measure = self._sketched(index, queries)
                limits, function = radius.limits_of(measure, radii[block]), Plain(index.term)
                panels, n_rows = index.panels, len(self.X)
                batches = radius.panel_candidates(small, panels, n_rows, function, limits)
            else:
                limits, blocks = (
                    radius.limits_of(measure, radii[block]),
                    self._sparse_bounds(queries),
                )
                batches = (radius.block_candidates(*each, limits) for each in blocks)
            return radius.measure_candidates(batches, measure, radii[block])

        return Neighborhoods.stacked(self._by_block(search, X, seconds))

    def _by_block[Result](
        self, search: Callable[[Points, slice], Result], X: Matrix, seconds: float
    ) -> list[Result]:
        """Search blocks of the queries side by side. Each query takes about so many `seconds`."""
        n_queries = X.shape[0]

        def search_block(block: slice) -> Result:
            queries = X if block.stop - block.start == n_queries else X[block]
            return search(self._points.alike(queries), block)

        # Writing out sparse panels is worth a few hundred queries; reading dense ones, a few.
        overhead = seconds * (20 if isinstance(self._points, SparsePoints) else 4)
        blocks = split(n_queries, n_queries * seconds, overhead)
        if not self._points.keeps_sparse(X) and blocks[0].stop * X.shape[1] > _BLOCK_ENTRIES:
            blocks = slices(n_queries, max(24, _BLOCK_ENTRIES // X.shape[1]))
        return in_parallel(search_block, blocks)

    def _choose(self, X: Matrix, count: int) -> tuple[Tree | Sketch | None, float]:
        """Return what to search, or None for sparse rows, and about how long a query takes."""
        (n_rows, n_features), n_queries = self.X.shape, X.shape[0]
        scanning = costs.scan_seconds(self._points, count, self._metric.p in (self._power, np.inf))
        if isinstance(self._points, SparsePoints):
            return None, scanning
        if rules.may_suit_tree(self._metric, n_features) and count <= _MOST_TREE_NEIGHBORS:
            descending = self._tree_seconds(X, count, scanning)
            if descending <= scanning:
                return self._tree, costs.TREE_ROW_SECONDS + descending
        is_large = rules.suits_projection(n_rows, n_features, n_queries)
        if self._projected is None and is_large and self._power == 2:
            self._projected = Sketch(self.X, self._is_unit, self._metric.p, count)
        return self._projected or self._sketch, scanning

    def _tree_seconds(self, X: Matrix, count: int, scanning: float) -> float:
        """Return about how long a query takes in a tree, building one if it may beat a scan."""
        (n_rows, n_features), n_queries = self.X.shape, X.shape[0]
        row_seconds = _TREE_ROW_COST * costs.scan_seconds(self._points, count, True)
        row_seconds /= n_rows + _SCAN_START_ROWS
        seconds = min(costs.tree_seconds(n_features, count), n_rows * row_seconds)
        is_worth_trying = n_queries * scanning > costs.TREE_ROW_SECONDS * n_rows
        if seconds > scanning and is_worth_trying:
            # Real rows often fill fewer dimensions than they have, which only a trial shows.
            probes = self._points.alike(X[:: -(-n_queries // _PROBES)])
            n_bounded = self._tree.search(probes, Neighbors.none(len(probes.X), count))
            return row_seconds * n_bounded / len(probes.X)
        return seconds

    def _sketched(self, sketch: Sketch, queries: Points) -> tuple[Array, Measured]:
        small, margins = sketch.of(queries.X)
        measure = self._measure(queries)
        return small, measure._replace(
            scale=sketch.scale, rounding=sketch.rounding, margins=margins
        )

    def _sparse_bounds(self, queries: Points) -> Iterator[tuple[Floats, slice, slice]]:
        """Yield blocks of bounds, each with its queries and its rows."""
        left, right = queries, self._points
        if self._is_unit:
            left, right = SparsePoints(normalize(queries.X)), self._unit_points
        for own in slices(len(left.all), 1024):
            rows = left.all[own]
            for columns in slices(len(right.all), _BLOCK_ENTRIES // len(rows)):
                checkpoint()
                if self._metric.p <= 2:
                    bounds = left.block(Plain(self._term), rows, right, right.all[columns])
                else:
                    bounds = np.zeros((len(rows), whole_vectors(columns.stop - columns.start)))
                yield bounds, own, columns

    def _measure(self, queries: Points) -> Measured:
        """Return the measure for bounds that are computed from the rows themselves."""
        stored, margins = (queries.storage, self._points.storage), np.zeros(len(queries.all))
        return Measured(self._metric, *stored, self._power, 1.0, 1e-6, margins)
