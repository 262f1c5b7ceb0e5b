"""A radius query measures its candidates a batch at a time, and keeps those that are near enough.

A candidate is a key, with its query in the high bits and its row in the low ones, so sorting the
keys puts them in the order of the answer, whichever method proposed them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from separatrix.design.pairs import HEIGHT, ROW_BITS, DensePairs, Select, sweep
from separatrix.objective.kernels import Plain
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.runtime.compile import kernel
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import checkpoint, in_parallel, slices, split
from separatrix.solvers.neighbors.heap import sort_lists
from separatrix.solvers.neighbors.scan import Measured

_ROW_MASK = 2**ROW_BITS - 1
_MOST_KEYS, _MOST_QUERIES = 2**21, 16 * HEIGHT  # in one sweep
_SORTING_SECONDS = 3e-8  # for each neighbour


class Neighborhoods(NamedTuple):
    """Each query's neighbours lie between two `starts`, as a sparse matrix's entries do."""

    distances: Floats
    rows: Indices
    starts: Indices

    @classmethod
    def stacked(cls, parts: Sequence[Neighborhoods]) -> Neighborhoods:
        if len(parts) == 1:
            return parts[0]
        distances, rows, starts = zip(*parts, strict=True)
        counts = np.concatenate([[0], *map(np.diff, starts)])
        return cls(np.concatenate(distances), np.concatenate(rows), counts.cumsum())

    def by_neighbor(self, values: Array) -> Array:
        """Return each query's value once for each of its neighbours."""
        return np.repeat(values, np.diff(self.starts))

    def where(self, is_kept: Mask) -> Neighborhoods:
        starts = self.starts - np.searchsorted(np.flatnonzero(~is_kept), self.starts)
        return Neighborhoods(self.distances[is_kept], self.rows[is_kept], starts)

    def sort(self) -> None:
        """Put each query's nearest first, and the earliest first among equals."""

        def sort_part(own: slice) -> None:
            sort_lists(self.distances, self.rows, self.starts[own.start : own.stop + 1])

        in_parallel(sort_part, split(len(self.starts) - 1, len(self.rows) * _SORTING_SECONDS))


def limits_of(measure: Measured, radii: Floats) -> Floats:
    """Return the largest bound that each query's neighbours can have."""
    limits = np.empty(len(radii))
    _fill_limits(measure, radii, limits)
    return limits


@kernel
def _fill_limits(measure: Measured, radii: Floats, limits: Floats) -> None:
    for query in range(len(radii)):
        limits[query] = measure.limit(query, radii[query])


def panel_candidates(
    queries: Array, panels: Array, n_rows: int, function: Plain, limits: Floats
) -> Iterator[Indices]:
    """Yield the keys of the pairs whose bounds are within the limits."""
    lanes, numbers = panels.shape[2], np.arange(len(queries))
    sums = aligned_empty(HEIGHT, lanes, queries.dtype)
    keys = np.empty(min(_MOST_KEYS, len(queries) * len(panels) * lanes), np.intp)
    for own in slices(len(queries), max(_MOST_QUERIES, _MOST_KEYS // n_rows)):
        for some in slices(len(panels), len(keys) // (len(numbers[own]) * lanes)):
            first, stop = some.start * lanes, min(some.stop * lanes, n_rows)
            both, corner = DensePairs(queries, panels[some]), own.start << ROW_BITS | first
            sink = Select(limits[own], stop - first, corner, keys, np.zeros(1, np.intp))
            sweep(both, function, numbers[own], stop - first, _MOST_QUERIES, sums, sink)
            yield keys[: sink.used[0]]


def block_candidates(bounds: Floats, queries: slice, rows: slice, limits: Floats) -> Indices:
    """Return the keys of the pairs in this block whose bounds are within the limits."""
    count = rows.stop - rows.start
    query, row = np.divmod(np.flatnonzero(bounds[:, :count] <= limits[queries, None]), count)
    return (query + queries.start) << ROW_BITS | (row + rows.start)


def measure_candidates(
    batches: Iterable[Indices], measure: Measured, radii: Floats
) -> Neighborhoods:
    """Return the candidates that are within the radii, by query and then by row."""
    kept = []
    for keys in batches:
        checkpoint()
        keys.sort()
        distances = np.empty(len(keys))
        count = _keep_near(measure, radii, keys, distances)
        kept.append((keys[:count].copy(), distances[:count].copy()))
    keys, distances = kept[0] if len(kept) == 1 else map(np.concatenate, zip(*kept, strict=True))
    if len(kept) > 1 and (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")  # This merges the sorted runs.
        keys, distances = keys[order], distances[order]
    starts = np.searchsorted(keys, np.arange(len(radii) + 1) << ROW_BITS)
    keys &= _ROW_MASK
    return Neighborhoods(distances, keys, starts)


@kernel
def _keep_near(measure: Measured, radii: Floats, keys: Indices, distances: Floats) -> int:
    count = 0
    for key in keys:
        query = key >> ROW_BITS
        distance = measure.exact(query, key & _ROW_MASK, 0.0)
        keys[count], distances[count] = key, distance
        count += distance <= radii[query]
    return count
