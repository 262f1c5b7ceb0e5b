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
from separatrix.objective.metrics import Cosine, LargestDifference, Minkowski, Term, bounding_norm
from separatrix.runtime import vectors
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.threads import checkpoint
from separatrix.runtime.vectors import WIDTH, filled, read
from separatrix.solvers.neighbors.heap import Neighbors, offer
from separatrix.solvers.neighbors.scan import Measured

_LEAF, _EQUAL_ROWS = 0, -1  # These stand in for the first child of a node that has none.
_ROUNDING, _UNDERFLOW = 1e-13, 1e-300  # These are a bound's relative and absolute errors.
_ENTRIES_A_CALL = 2**25  # Between calls, Ctrl-C is seen.
_KEYS_A_BATCH = 2**15  # This many are sorted within the cache.


@record
class _Nodes(NamedTuple):
    columns: Floats  # X transposed, with each node's rows together. The last line numbers them.
    links: Indices  # each node's start, stop and first child, which the second follows
    boxes: Floats  # each node's least and greatest value in each column
    term: Term  # of the norm that bounds the distances

    def next_leaf(self, query: Floats, limit: float, stack: Floats, depth: int) -> tuple[int, int]:
        """Return the next leaf within the limit, or -1, and the new depth. Near boxes go first.

        The stack holds a node and its bound at each depth.
        """
        _, links, boxes, term = self
        while depth:
            depth -= 1
            node, bound = int(stack[2 * depth]), stack[2 * depth + 1]
            while bound <= limit:
                child, left, right = links[node, 2], 0.0, 0.0
                if child <= _LEAF:
                    return node, depth
                a, b = np.uintp(child), np.uintp(child + 1)
                for j in range(len(query)):
                    x = query[j]
                    left = term.add_term(left, x, _clip(x, boxes[a, 0, j], boxes[a, 1, j]))
                    right = term.add_term(right, x, _clip(x, boxes[b, 0, j], boxes[b, 1, j]))
                is_right = int(right < left)
                node, bound = child + is_right, _clip(left, 0.0, right)
                far = _clip(left, right, np.inf)
                stack[2 * depth], stack[2 * depth + 1] = child + 1 - is_right, far
                depth += far <= limit
        return -1, 0

    def leaf_bounds(self, query: Floats, at: int) -> Floats:
        """Return a vector of the bounds from the query to the rows from this place on."""
        columns, sums = self.columns, filled(self.columns, 0.0)
        for j in range(len(query)):
            sums = self.term.add_term(sums, query[j], read(columns, j * columns.shape[1] + at))
        return sums


class Tree:
    def __init__(self, points: Points, metric: Minkowski | Cosine) -> None:
        term, self._power = bounding_norm(metric.p)
        self._metric, self._nodes = metric, _build(points.X, term)
        self._n_rows, n_features = points.X.shape
        self._rows = DenseRows(self._nodes.columns[:-1].T, np.empty(0))
        self._spare: list[tuple[Floats, Floats]] = []  # New scratch costs more than one query.
        # By Hölder's inequality, a distance is at most this many times its bounding norm.
        norm = np.inf if isinstance(term, LargestDifference) else self._power
        stretch = n_features ** (1 / metric.p - 1 / norm)
        self._slack = (stretch * (1 + _ROUNDING)) ** self._power

    def search(self, queries: Points, found: Neighbors) -> int:
        """Fill each query's heap, and return how many rows had to be bounded."""
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._new_stack(), np.empty((4, self._n_rows + WIDTH))
        n_bounded = _nearest(self._nodes, self._slack, self.measure(queries), found, *scratch)
        self._spare.append(scratch)
        return n_bounded

    def candidates(self, queries: Points, limits: Floats) -> Iterator[Indices]:
        """Yield in batches the keys of the pairs whose bounds are within the limits."""
        keys, stack, query = np.empty(self._n_rows + _KEYS_A_BATCH, np.intp), self._new_stack(), 0
        while query < len(limits):
            query, used = _select(self._nodes, queries.X, limits, query, keys, stack)
            yield keys[:used]

    def measure(self, queries: Points) -> Measured:
        """Return the measure whose rows are numbered by their places in the tree."""
        errors = _ROUNDING, np.zeros(len(queries.X)), _UNDERFLOW
        return Measured(self._metric, queries.storage, self._rows, self._power, 1.0, *errors)

    def _new_stack(self) -> Floats:
        return np.empty(len(self._nodes.links) + 4)


def _build(X: Floats, term: Term) -> _Nodes:
    n_rows, n_features = X.shape
    leaf_size = 32 if n_features <= 2 else 64 if n_features <= 5 else 128
    columns = np.zeros((n_features + 1, n_rows + WIDTH))
    columns[:-1, :n_rows], columns[-1, :n_rows] = X.T, np.arange(n_rows)
    links = np.empty((4 * n_rows // leaf_size + 3, 3), np.intp)
    links[0], boxes = (0, n_rows, _LEAF), np.empty((len(links), 2, n_features))
    waiting, places, spare = np.zeros(64, np.intp), np.empty(n_rows, np.uintp), np.empty(n_rows)
    n_waiting = n_nodes = 1
    while n_waiting:
        checkpoint()
        if n_nodes + 2 > len(links):
            links, boxes = np.concatenate([links, links]), np.concatenate([boxes, boxes])
        nodes = columns, links, boxes
        n_nodes, n_waiting = _grow(nodes, n_nodes, waiting, n_waiting, leaf_size, places, spare)
    return _Nodes(columns, links[:n_nodes], boxes[:n_nodes], term)


@kernel
def _grow(
    nodes: tuple[Floats, Indices, Floats],
    n_nodes: int,
    waiting: Indices,
    n_waiting: int,
    leaf_size: int,
    places: Array,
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
        low, high = _clip(value, -np.inf, low), _clip(value, high, np.inf)
    return low, high


@helper
def _partition(
    columns: Floats, start: int, stop: int, by: int, cut: float, places: Array, spare: Floats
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
def _clip(x: float, low: float, high: float) -> float:
    """Unlike `min` and `max`, which mind NaN, these comparisons are one instruction each."""
    raised = x if x > low else low
    return raised if raised < high else high


@helper
def _lanes_within(bounds: Floats, limit: float, count: int) -> int:
    return vectors.lanes_at_most(bounds, filled(bounds, limit)) & ((1 << min(count, WIDTH)) - 1)


@helper
def _insert(least: Floats, bound: float) -> None:
    """Keep the least bounds in falling order. A heap would take longer over its branches."""
    for j in range(len(least) - 1):
        least[j] = _clip(bound, least[j + 1], least[j])
    least[-1] = _clip(bound, 0.0, least[-1])


@kernel
def _nearest(
    nodes: _Nodes, slack: float, measure: Measured, found: Neighbors, stack: Floats, room: Floats
) -> int:
    """Find each query's least bounds, and only then measure. Return how many rows were bounded."""
    columns, links, n_bounded = nodes.columns, nodes.links, 0
    least, lanes_of, places, kept = room[0, : found.rows.shape[1]], room[1], room[2], room[3]
    for i in range(len(found.rows)):
        query, limit, used = measure.queries.X[i], np.inf, 0
        stack[0], stack[1], depth = 0, 0, 1
        for j in range(len(least)):
            least[j] = np.inf
        while depth:
            leaf, depth = nodes.next_leaf(query, limit, stack, depth)
            if leaf < 0:
                break
            start, stop = links[leaf, 0], links[leaf, 1]
            if links[leaf, 2] == _EQUAL_ROWS:
                stop = min(stop, start + len(least))
            n_bounded += stop - start
            for at in range(start, stop, WIDTH):
                bounds = nodes.leaf_bounds(query, at)
                lanes = _lanes_within(bounds, limit, stop - at)
                vectors.write(lanes_of, 0, bounds)
                while lanes:
                    lane, lanes = vectors.first_lane(lanes), lanes & (lanes - 1)
                    places[used], kept[used], used = at + lane, lanes_of[lane], used + 1
                    _insert(least, lanes_of[lane])
                limit = least[0] * slack + _UNDERFLOW
        count = 0
        for j in range(used):
            places[count] = places[j]
            count += kept[j] <= limit
        for place in places[:count]:
            distance, row = measure.exact(i, int(place), 0.0), int(columns[-1, int(place)])
            offer(found.distances[i], found.rows[i], distance, row)
    return n_bounded


@kernel
def _select(
    nodes: _Nodes, X: Floats, limits: Floats, i: int, keys: Indices, stack: Floats
) -> tuple[int, int]:
    """Write a batch of keys, from query `i` on. Return the next query and the number of keys."""
    columns, links, used = nodes.columns, nodes.links, 0
    while i < len(X) and used <= _KEYS_A_BATCH:
        stack[0], stack[1], depth = 0, 0, 1
        while depth:
            leaf, depth = nodes.next_leaf(X[i], limits[i], stack, depth)
            if leaf < 0:
                break
            for at in range(links[leaf, 0], links[leaf, 1], WIDTH):
                lanes = _lanes_within(nodes.leaf_bounds(X[i], at), limits[i], links[leaf, 1] - at)
                while lanes:
                    keys[used] = i << ROW_BITS | int(columns[-1, at + vectors.first_lane(lanes)])
                    used, lanes = used + 1, lanes & (lanes - 1)
        i += 1
    return i, used
