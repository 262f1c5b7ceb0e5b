"""SciPy's k-d tree proposes the candidates where there are few columns.

The tree breaks ties as it likes, so it is asked for more until its last candidate is clearly too
far. It holds each distinct row once, or a much-repeated row would make that very many.
"""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from separatrix.design.points import Points
from separatrix.objective.metrics import Cosine, Minkowski
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.threads import slices
from separatrix.solvers.neighbors.heap import Neighbors, offer

_MOST_CANDIDATES = 2**20  # at a time


class Tree:
    def __init__(self, points: Points, metric: Minkowski | Cosine) -> None:
        self._points, self._metric = points, metric
        self._equal = members, starts = _group_equal_rows(points.X)
        self._tree = KDTree(points.X[members[starts[:-1]]], leafsize=32, balanced_tree=False)

    def propose(self, X: Floats, count: int) -> tuple[Floats, Indices]:
        return self._tree.query(X, count, p=self._metric.p)

    def search(self, queries: Points, found: Neighbors) -> None:
        waiting, count = queries.all, found.rows.shape[1] + 1
        measure = self._metric, queries.storage, self._points.storage
        while len(waiting):
            count, is_open = min(count, self._tree.n), np.empty(len(waiting), bool)
            for batch in slices(len(waiting), _MOST_CANDIDATES // count):
                rough, groups = self.propose(queries.X[waiting[batch]], count)
                proposed = groups.reshape(-1, count), rough.reshape(-1, count)
                _offer_groups(measure, self._equal, proposed, waiting[batch], found, is_open[batch])
            waiting, count = waiting[is_open & (count < self._tree.n)], 4 * count
            found.distances[waiting] = np.inf


def _group_equal_rows(X: Floats) -> tuple[Indices, Indices]:
    """Return the rows, with equal ones together and in order, and where each group starts."""
    keys = np.einsum("ij,j->i", X, np.sqrt(np.arange(X.shape[1]) + np.pi))
    if np.diff(np.sort(keys)).all():
        return np.arange(len(X)), np.arange(len(X) + 1)
    members = np.argsort(keys, kind="stable")
    ordered = X[members]
    is_new = (ordered[1:] != ordered[:-1]).any(axis=1)
    return members, np.flatnonzero(np.r_[True, is_new, True])


@kernel
def _offer_groups(
    measure: tuple[Minkowski | Cosine, Any, Any],
    equal: tuple[Indices, Indices],
    proposed: tuple[Indices, Floats],
    queries: Indices,
    found: Neighbors,
    is_open: Array,
) -> None:
    (metric, left, right), (members, starts), (groups, rough) = measure, equal, proposed
    for i in range(len(queries)):
        distances, rows = found.distances[queries[i]], found.rows[queries[i]]
        for group in groups[i]:
            if group + 1 < len(starts):  # The tree gives no row for a distance that overflows.
                distance = metric.distance(left, queries[i], right, members[starts[group]])
                for row in members[starts[group] : starts[group + 1]]:
                    if not offer(distances, rows, distance, row):
                        break
        is_open[i] = rough[i, -1] <= distances[0] * (1 + 1e-12)
