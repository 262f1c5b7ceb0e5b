"""From a block of lower bounds on distances to the nearest rows, measuring as few as it can."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.wide import filled, first_at_most, if_greater, read, whole_vectors, width, write
from separatrix.solvers.neighbours.heap import NO_ROW, Neighbours, offer


@record
class Measured(NamedTuple):
    """Bounds are `power`s of a norm, in units of 1 / `scale`, and a little blurred by rounding."""

    metric: Any
    queries: Any
    points: Any
    first_query: int
    power: int
    scale: float
    blur: float  # relative
    margins: Floats  # absolute, for each query

    def exact(self, query: int, row: int, bound: float) -> float:
        return self.metric.distance(self.queries, self.first_query + query, self.points, row)

    def limit(self, query: int, distance: float) -> float:
        """The largest bound that a row this near can have."""
        norm = self.metric.as_norm(distance) * self.scale + self.margins[query]
        return (norm * (1 + self.blur)) ** self.power + 1e-36


@record
class Listed(NamedTuple):
    """The bounds are the distances."""

    is_exact: bool = True

    def exact(self, query: int, row: int, bound: float) -> float:
        return bound

    def limit(self, query: int, distance: float) -> float:
        return distance


def scan(bounds: Array, columns: slice, judge: Any, found: Neighbours) -> None:
    """Offer the rows in `columns` to each query's heap. `bounds` is padded to whole vectors."""
    count = found.rows.shape[1]
    least = np.empty(whole_vectors(2 * count, bounds.dtype), bounds.dtype)
    seeds = np.empty(count), np.empty(count, np.intp)
    _scan(bounds, columns.start, columns.stop, judge, found, width(bounds.dtype), least, *seeds)


@kernel
def _scan(
    bounds: Array,
    first: int,
    stop: int,
    judge: Any,
    found: Neighbours,
    lanes: int,
    least: Array,
    seeds: Floats,
    seed_places: Indices,
) -> None:
    for query in range(len(bounds)):
        own, distances, rows = bounds[query], found.distances[query], found.rows[query]
        # The likeliest go first, because they lower the limit for all the rest.
        low, high = -np.inf, _low_bound(own, lanes, least, seeds, seed_places)
        for _ in range(2):
            limit = min(high, judge.limit(query, distances[0]))
            for at in range(0, len(own) if limit > low else 0, lanes):
                start = at + first_at_most(read(own, at), filled(own, limit))
                for column in range(start, min(at + lanes, stop - first)):
                    if low < own[column] <= limit:
                        distance = judge.exact(query, first + column, own[column])
                        if offer(distances, rows, distance, first + column):
                            limit = min(high, judge.limit(query, distances[0]))
            low, high = high, np.inf


@helper
def _low_bound(own: Array, lanes: int, least: Array, seeds: Floats, places: Indices) -> float:
    """One that about as many rows reach as there are seeds: from the least of many groups."""
    for group in range(0, len(least), lanes):
        lowest = filled(own, np.inf)
        for at in range(group, len(own), len(least)):
            lowest = if_greater(lowest, read(own, at), read(own, at), lowest)
        write(least, group, lowest)
    for i in range(len(seeds)):
        seeds[i], places[i] = np.inf, NO_ROW
    for i in range(len(least)):
        offer(seeds, places, least[i], i)
    return seeds[0]
