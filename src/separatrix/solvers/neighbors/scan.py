"""A scan goes from lower bounds on distances to the nearest rows, measuring as few as it can."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.design.pairs import HEIGHT, DensePairs, Store, sweep
from separatrix.objective.kernels import Plain
from separatrix.objective.metrics import Cosine, Minkowski
from separatrix.runtime import vectors
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.vectors import filled, read, whole_vectors
from separatrix.solvers.neighbors.heap import NO_ROW, Neighbors, offer


@record
class Measured(NamedTuple):
    """Bounds are `power`s of a norm, in units of 1 / `scale`, with some rounding error."""

    metric: Minkowski | Cosine
    queries: Any
    points: Any
    power: int
    scale: float
    rounding: float  # relative
    margins: Floats  # absolute, for each query
    underflow: float = 1e-36  # A bound this small may be all rounding.

    def exact(self, query: int, row: int, bound: float) -> float:
        return self.metric.distance(self.queries, query, self.points, row)

    def limit(self, query: int, distance: float) -> float:
        """Return the largest bound that a row this near can have."""
        norm = self.metric.as_norm(distance) * self.scale + self.margins[query]
        return (norm * (1 + self.rounding)) ** self.power + self.underflow


@record
class Listed(NamedTuple):
    """The bounds are the distances."""

    is_exact: bool = True

    def exact(self, query: int, row: int, bound: float) -> float:
        return bound

    def limit(self, query: int, distance: float) -> float:
        return distance


Measure = Measured | Listed


class _Scratch(NamedTuple):
    lanes: int
    least: Array
    seeds: Floats
    places: Indices

    @classmethod
    def of(cls, found: Neighbors, dtype: np.dtype) -> _Scratch:
        count = found.rows.shape[1]
        least = np.empty(whole_vectors(2 * count, dtype), dtype)
        return cls(vectors.width(dtype), least, np.empty(count), np.empty(count, np.intp))


def scan(
    bounds: Array, columns: slice, measure: Measure, found: Neighbors, first_query: int
) -> None:
    """Offer the rows in `columns` to each query's heap. `bounds` is padded to whole vectors."""
    scratch = _Scratch.of(found, bounds.dtype)
    _scan(bounds, first_query, columns.start, columns.stop, measure, found, scratch)


def scan_panels(
    queries: Array, panels: Array, n_rows: int, function: Plain, measure: Measure, found: Neighbors
) -> None:
    """Compute the bounds a block at a time, and scan each block."""
    # With few columns the bounds must stay in cache. With many, long blocks give better seeds.
    is_narrow, scratch = queries.shape[1] <= 32, _Scratch.of(found, queries.dtype)
    length = whole_vectors(min(n_rows, 4096 if is_narrow else 32768), queries.dtype)
    height = min(len(queries), HEIGHT * min(16, 1 + queries.shape[1] // 10))
    bounds = aligned_empty(height, length, queries.dtype)
    sums = aligned_empty(HEIGHT, scratch.lanes, queries.dtype)
    blocks = np.arange(len(queries)), bounds, sums
    _scan_panels(queries, panels, n_rows, function, measure, found, scratch, blocks)


@kernel
def _scan_panels(
    queries: Array,
    panels: Array,
    n_rows: int,
    function: Plain,
    measure: Measure,
    found: Neighbors,
    scratch: _Scratch,
    blocks: tuple[Indices, Array, Array],
) -> None:
    numbers, bounds, sums = blocks
    height, length = bounds.shape
    for first in range(0, n_rows, length):
        both = DensePairs(queries, panels[first // scratch.lanes :])
        stop = min(first + length, n_rows)
        for start in range(0, len(queries), height):
            own = numbers[start : start + height]
            sweep(both, function, own, stop - first, height, sums, Store(bounds))
            _scan(bounds[: len(own)], start, first, stop, measure, found, scratch)


@kernel
def _scan(
    bounds: Array,
    first_query: int,
    first: int,
    stop: int,
    measure: Measure,
    found: Neighbors,
    scratch: _Scratch,
) -> None:
    count = stop - first
    for query in range(first_query, first_query + len(bounds)):
        own = bounds[query - first_query, :count]
        distances, rows = found.distances[query], found.rows[query]
        # The likeliest rows go first, because they lower the limit for all the rest.
        low, high = -np.inf, _low_bound(own, measure.limit(query, distances[0]), scratch)
        for _ in range(2):
            limit = min(high, measure.limit(query, distances[0]))
            for at in range(0, count if limit > low else 0, scratch.lanes):
                lanes = vectors.lanes_at_most(read(own, at), filled(own, limit))
                while lanes:
                    column, lanes = at + vectors.first_lane(lanes), lanes & (lanes - 1)
                    if column < count and low < own[column] <= limit:
                        distance = measure.exact(query, first + column, own[column])
                        if offer(distances, rows, distance, first + column):
                            limit = min(high, measure.limit(query, distances[0]))
            low, high = high, np.inf


@helper
def _low_bound(own: Array, limit: float, scratch: _Scratch) -> float:
    """Return a bound that about as many rows meet as there are seeds, from the minima of groups."""
    lanes, least, seeds, places = scratch
    passing = 0
    for group in range(0, len(least), lanes):
        lowest = filled(own, np.inf)
        for at in range(group, len(own), len(least)):
            lowest = vectors.if_greater(lowest, read(own, at), read(own, at), lowest)
        vectors.write(least, group, lowest)
    for value in least:
        passing += value <= limit
    if passing <= len(seeds):
        return np.inf
    for i in range(len(seeds)):
        seeds[i], places[i] = np.inf, NO_ROW
    for i in range(len(least)):
        offer(seeds, places, least[i], i)
    return seeds[0]
