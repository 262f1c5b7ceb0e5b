"""The nearest training rows, or all those within a radius, with no target."""

from __future__ import annotations

from itertools import pairwise
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._compat.sklearn import Interval
from separatrix.estimators.base import param
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.estimators.neighbors.base import NeighborsEstimator, check_mode
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.runtime.threads import own_threads
from separatrix.solvers.neighbors.radius import Neighborhoods


@param.define
class NearestNeighbors(NeighborsEstimator):
    """An exact search for the nearest training rows, or for all those within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of rows that `kneighbors` finds, unless it is given another.
    radius : float, default=1.0
        The distance that `radius_neighbors` looks to, unless it is given another.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev" and "cosine" are fast. "precomputed",
        a function of two rows, and the other names of ``sklearn.metrics.pairwise_distances`` work.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan and 2 is Euclidean.
    metric_params : dict, default=None
        Further arguments for the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Checked and accepted. It never changes the answer: the search follows from the data.
    leaf_size : int, default=30
        Checked and accepted. It never changes the answer.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric by its most specific name.
    effective_metric_params_ : dict
        Its arguments.
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2, radius=1.5).fit([[0], [1], [2], [9]])
    >>> search.kneighbors([[8]], return_distance=False).tolist()
    [[3, 2]]
    >>> [rows.tolist() for rows in search.radius_neighbors(return_distance=False)]
    [[1], [0, 2], [1], []]
    """

    radius: Annotated[float, Interval(Real, 0, None, closed="both")] | None = 1.0

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Keep a copy of the rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``metric="precomputed"``, of shape (n_samples, n_samples).
        y : ignored
        """
        return PathFitter(Given(X, None)).step(self)

    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the training rows within a radius of each query, or exactly at it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_queries, n_features), default=None
            None asks for the training rows' neighbours, each leaving itself out.
        radius : float or array of shape (n_queries,), default=None
            None takes the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Whether the nearest come first. Otherwise, and among equals, they go by row.

        Returns
        -------
        distances : ndarray of shape (n_queries,) that holds arrays
            Only if `return_distance`.
        rows : ndarray of shape (n_queries,) that holds arrays
        """
        distances, rows, starts = self._within(X, radius, sort_results)
        found = _cut(rows, starts)
        return (_cut(distances, starts), found) if return_distance else found

    def radius_neighbors_graph(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """Return `radius_neighbors` as a sparse matrix of ones, or of distances if `mode` says so.

        `sort_results` orders the entries of a matrix of distances.
        """
        has_distances = check_mode(mode)
        return self._graph(self._within(X, radius, sort_results and has_distances), has_distances)

    def _within(self, X: MatrixLike | None, radius: object, is_sorted: bool) -> Neighborhoods:
        self._check_fitted()
        with own_threads(self.n_jobs):
            queries = self._search.X if X is None else self._check_rows(X, fitting=False)
            radii = _check_radii(self.radius if radius is None else radius, queries.shape[0])
            found = self._search.within(queries, radii)
            if X is None:
                found = found.where(found.rows != found.by_neighbor(np.arange(len(radii))))
            if is_sorted:
                found.sort()
        return found


def _check_radii(radius: object, n_queries: int) -> Floats:
    """Return a radius for each query. It is finite, since an infinite distance means no edge."""
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf":
        raise TypeError(f"radius must be a number, or one for each query; got {radius!r:.60}.")
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(f"radius has shape {radii.shape}, but there are {n_queries:,} queries.")
    if not radii.min() >= 0:
        raise ValueError(f"radius must be zero or more; got {radii.min()}.")
    return np.minimum(radii, np.full(n_queries, np.finfo(float).max))


def _cut(values: Array, starts: Indices) -> Array:
    """Return an array of each query's own values, even if they are equally many."""
    parts = [values[start:stop] for start, stop in pairwise(starts.tolist())]
    return np.fromiter(parts, object, len(parts))
