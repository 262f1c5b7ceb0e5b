"""A k-d tree proposes the candidates where there are few columns.

Each node has the smallest box around its rows, and is cut across the middle of its longest side
(Maneewongvatana and Mount, 1999). A query skips the boxes that are too far away, and bounds a
leaf's distances a vector at a time. Equal rows stay in order, in one leaf however many they are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.design.dense import DenseRows
from separatrix.design.pairs import ROW_BITS
from separatrix.design.points import Points
from separatrix.objective.metrics import Cosine, Minkowski, Term, bounding_norm
from separatrix.runtime import vectors
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.threads import checkpoint
from separatrix.runtime.vectors import WIDTH, filled, read
from separatrix.solvers.neighbors.heap import Neighbors, offer
from separatrix.solvers.neighbors.scan import Measured

_LEAF, _EQUAL_ROWS = 0, -1  # These stand in for the first child of a node that has none.
_ENTRIES_A_CALL = 2**25  # Between calls, Ctrl-C is seen.
_KEYS_A_BATCH = 2**15  # This many are sorted within the cache.


class _Nodes(NamedTuple):
    columns: Floats  # X transposed, with each node's rows together. The last line numbers them.
    links: Indices  # each node's start, stop and first child, which the second follows
    boxes: Floats  # each node's least and greatest value in each column


class Tree:
    def __init__(self, points: Points, metric: Minkowski | Cosine) -> None:
        self._metric, self._n_rows, self._nodes = metric, len(points.X), _build(points.X)
        self._rows = DenseRows(self._nodes.columns[:-1].T, np.empty(0))
        self._term, self._power = bounding_norm(metric.p)

    def search(self, queries: Points, found: Neighbors) -> None:
        """Fill each query's heap."""
        _nearest(self._nodes, self._term, self.measure(queries), found, self._new_stack())

    def candidates(self, queries: Points, limits: Floats) -> Iterator[Indices]:
        """Yield the keys of the pairs whose bounds are within the limits, some queries a time."""
        keys, stack, query = np.empty(self._n_rows + _KEYS_A_BATCH, np.intp), self._new_stack(), 0
        while query < len(limits):
            query, used = _select(self._nodes, self._term, queries.X, limits, query, keys, stack)
            yield keys[:used]

    def measure(self, queries: Points) -> Measured:
        """Return the measure whose rows are numbered by their places in the tree."""
        rounding = 1e-13, np.zeros(len(queries.X)), 1e-300
        return Measured(self._metric, queries.storage, self._rows, self._power, 1.0, *rounding)

    def _new_stack(self) -> Floats:
        """Return room for a node and its bound at every depth."""
        return np.empty((len(self._nodes.links) // 2 + 2, 2))


def _build(X: Floats) -> _Nodes:
    n_rows, n_features = X.shape
    leaf_size = 32 if n_features <= 4 else 64 if n_features <= 8 else 128
    columns = np.empty((n_features + 1, n_rows + WIDTH))
    columns[:-1, :n_rows], columns[-1, :n_rows], columns[:, n_rows:] = X.T, np.arange(n_rows), 0
    links = np.empty((4 * n_rows // leaf_size + 3, 3), np.intp)
    nodes = _Nodes(columns, links, np.empty((len(links), 2, n_features)))
    links[0] = 0, n_rows, _LEAF
    waiting, scratch = np.zeros(64, np.intp), (np.empty(n_rows, np.uintp), np.empty(n_rows))
    n_waiting = n_nodes = 1
    while n_waiting:
        checkpoint()
        if n_nodes + 2 > len(nodes.links):
            nodes = _Nodes(columns, *(np.concatenate([each, each]) for each in nodes[1:]))
        n_nodes, n_waiting = _grow(nodes, n_nodes, waiting, n_waiting, leaf_size, *scratch)
    return _Nodes(columns, nodes.links[:n_nodes], nodes.boxes[:n_nodes])


@kernel
def _grow(
    nodes: _Nodes,
    n_nodes: int,
    waiting: Indices,
    n_waiting: int,
    leaf_size: int,
    places: Indices,
    spare: Floats,
) -> tuple[int, int]:
    """Cut waiting nodes while there is room and time. Return both counts as they then stand."""
    (columns, links, boxes), entries = nodes, 0
    while n_waiting and n_nodes + 2 <= len(links) and entries < _ENTRIES_A_CALL:
        n_waiting -= 1
        node, longest, length = waiting[n_waiting], 0, 0.0
        start, stop = links[node, 0], links[node, 1]
        for j in range(len(columns) - 1):
            boxes[node, 0, j], boxes[node, 1, j] = low, high = _range(columns[j, start:stop])
            if high - low > length:
                longest, length = j, high - low
        entries += (stop - start) * len(columns)
        links[node, 2] = _LEAF if length else _EQUAL_ROWS
        if length and stop - start > leaf_size:
            low, high = boxes[node, 0, longest], boxes[node, 1, longest]
            cut = low + length / 2 if low + length / 2 < high else low
            middle = start + _partition(columns, start, stop, longest, cut, places, spare)
            links[node, 2], links[n_nodes, 0], links[n_nodes + 1, 1] = n_nodes, start, stop
            links[n_nodes, 1] = links[n_nodes + 1, 0] = middle
            # The smaller child goes first, so that fewer nodes wait than a number has bits.
            larger = int(stop - middle > middle - start)
            waiting[n_waiting], waiting[n_waiting + 1] = n_nodes + larger, n_nodes + 1 - larger
            n_nodes, n_waiting = n_nodes + 2, n_waiting + 2
    return n_nodes, n_waiting


@helper
def _range(values: Floats) -> tuple[float, float]:
    whole, low, high = len(values) // WIDTH * WIDTH, values[0], values[0]
    if whole:
        negated, highs = filled(values, -low), filled(values, high)
        for at in range(0, len(values), WIDTH):
            some = read(values, min(at, len(values) - WIDTH))
            negated, highs = max(negated, 0.0 - some), max(highs, some)
        return -vectors.max_of(negated), vectors.max_of(highs)
    for value in values:
        low, high = min(low, value), max(high, value)
    return low, high


@helper
def _partition(
    columns: Floats, start: int, stop: int, by: int, cut: float, places: Indices, spare: Floats
) -> int:
    """Move the rows at or below the cut to the front, keeping their order. Return their count."""
    values, count = columns[by, start:stop], 0
    for i in range(len(values)):
        count += values[i] <= cut
    below = 0
    for i in range(len(values)):
        is_below = values[i] <= cut
        places[i] = below if is_below else count + i - below
        below += is_below
    for j in range(len(columns)):
        values = columns[j, start:stop]
        for i in range(len(values)):
            spare[places[i]] = values[i]
        for i in range(len(values)):
            values[i] = spare[i]
    return count


@helper
def _next_leaf(
    nodes: _Nodes, term: Term, query: Floats, limit: float, stack: Floats, depth: int
) -> tuple[int, int]:
    """Return the next leaf within the limit, or -1, and the stack's depth. Near boxes go first."""
    _, links, boxes = nodes
    while depth:
        depth -= 1
        node, bound = int(stack[depth, 0]), stack[depth, 1]
        while bound <= limit:
            child, left, right = links[node, 2], 0.0, 0.0
            if child <= _LEAF:
                return node, depth
            first, second = np.uintp(child), np.uintp(child + 1)
            for j in range(len(query)):
                x = query[j]
                left = term.add_term(left, x, min(max(x, boxes[first, 0, j]), boxes[first, 1, j]))
                nearest = min(max(x, boxes[second, 0, j]), boxes[second, 1, j])
                right = term.add_term(right, x, nearest)
            is_right = int(right < left)
            node, bound, far = child + is_right, min(left, right), max(left, right)
            stack[depth, 0], stack[depth, 1] = child + 1 - is_right, far
            depth += far <= limit
    return -1, 0


@helper
def _bounds(columns: Floats, term: Term, query: Floats, at: int) -> Floats:
    """Return a vector of the bounds from the query to the rows from this place on."""
    sums = filled(columns, 0.0)
    for j in range(len(query)):
        sums = term.add_term(sums, query[j], read(columns, j * columns.shape[1] + at))
    return sums


@helper
def _lanes_within(bounds: Floats, limit: float, count: int) -> int:
    return vectors.lanes_at_most(bounds, filled(bounds, limit)) & ((1 << min(count, WIDTH)) - 1)


@kernel
def _nearest(nodes: _Nodes, term: Term, measure: Measured, found: Neighbors, stack: Floats) -> None:
    columns, links, _ = nodes
    for i in range(len(found.rows)):
        query, distances, rows = measure.queries.X[i], found.distances[i], found.rows[i]
        stack[0, 0], stack[0, 1], depth, limit = 0, 0, 1, np.inf
        while depth:
            leaf, depth = _next_leaf(nodes, term, query, limit, stack, depth)
            if leaf < 0:
                break
            start, stop = links[leaf, 0], links[leaf, 1]
            if links[leaf, 2] == _EQUAL_ROWS:
                stop = min(stop, start + len(rows))
            for at in range(start, stop, WIDTH):
                bounds = _bounds(columns, term, query, at)
                lanes = _lanes_within(bounds, limit, stop - at)
                while lanes:
                    place, lanes = at + vectors.first_lane(lanes), lanes & (lanes - 1)
                    distance = measure.exact(i, place, 0.0)
                    offer(distances, rows, distance, int(columns[-1, place]))
                limit = measure.limit(i, distances[0])


@kernel
def _select(
    nodes: _Nodes, term: Term, X: Floats, limits: Floats, i: int, keys: Indices, stack: Floats
) -> tuple[int, int]:
    """Write a batch of keys, from query `i` on. Return the next query and the number of keys."""
    (columns, links, _), used = nodes, 0
    while i < len(X) and used <= _KEYS_A_BATCH:
        stack[0, 0], stack[0, 1], depth = 0, 0, 1
        while depth:
            leaf, depth = _next_leaf(nodes, term, X[i], limits[i], stack, depth)
            if leaf < 0:
                break
            for at in range(links[leaf, 0], links[leaf, 1], WIDTH):
                bounds = _bounds(columns, term, X[i], at)
                lanes = _lanes_within(bounds, limits[i], links[leaf, 1] - at)
                while lanes:
                    keys[used] = i << ROW_BITS | int(columns[-1, at + vectors.first_lane(lanes)])
                    used, lanes = used + 1, lanes & (lanes - 1)
        i += 1
    return i, used
