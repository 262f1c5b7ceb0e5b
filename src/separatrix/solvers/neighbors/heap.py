"""A max-heap holds each query's best candidates so far, with the worst of them first."""

from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel

NO_ROW = np.iinfo(np.intp).max


class Neighbors(NamedTuple):
    distances: Floats
    rows: Indices

    @classmethod
    def none(cls, n_queries: int, count: int) -> Neighbors:
        return cls(np.full((n_queries, count), np.inf), np.full((n_queries, count), NO_ROW))

    def part(self, queries: slice) -> Neighbors:
        return Neighbors(self.distances[queries], self.rows[queries])


@helper
def offer(distances: Floats, rows: Indices, distance: float, row: int) -> bool:
    """Replace the worst, if this one is nearer, or as near and earlier."""
    if not _is_before(distance, row, distances[0], rows[0]):
        return False
    _sink(distances, rows, 0, len(rows), distance, row)
    return True


@helper
def _is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@helper
def _sink(distances: Floats, rows: Indices, at: int, size: int, distance: float, row: int) -> None:
    while 2 * at + 1 < size:
        left = 2 * at + 1
        right = min(left + 1, size - 1)
        child = left + _is_before(distances[left], rows[left], distances[right], rows[right])
        if not _is_before(distance, row, distances[child], rows[child]):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row


@helper
def _sort_heap(distances: Floats, rows: Indices) -> None:
    for last in range(len(rows) - 1, 0, -1):
        distance, row = distances[last], rows[last]
        distances[last], rows[last] = distances[0], rows[0]
        _sink(distances, rows, 0, last, distance, row)


@kernel
def sort(found: Neighbors) -> None:
    """Turn each heap into a list, nearest first."""
    for query in range(len(found.rows)):
        _sort_heap(found.distances[query], found.rows[query])


@kernel
def sort_lists(distances: Floats, rows: Indices, starts: Indices) -> None:
    """Sort the lists that lie between the `starts`, nearest first."""
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        own, their_rows = distances[start:stop], rows[start:stop]
        for at in range(len(own) // 2 - 1, -1, -1):
            _sink(own, their_rows, at, len(own), own[at], their_rows[at])
        _sort_heap(own, their_rows)


@kernel
def offer_lists(distances: Floats, rows: Indices, starts: Indices, found: Neighbors) -> None:
    """Offer to each query's heap the list that lies between its `starts`."""
    for query in range(len(found.rows)):
        for at in range(starts[query], starts[query + 1]):
            offer(found.distances[query], found.rows[query], distances[at], rows[at])
