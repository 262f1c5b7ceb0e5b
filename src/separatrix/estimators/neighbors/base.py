"""The training rows, the metric and the queries that the neighbours estimators share."""

from __future__ import annotations

from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix.design.copies import own_copy
from separatrix.estimators.base import param, validation
from separatrix.estimators.base.monitor import warn_overridden
from separatrix.estimators.base.path import Given, PathEstimator
from separatrix.estimators.neighbors.distances import (
    Metric,
    check_distances,
    effective_metric,
    make_search,
)
from separatrix.runtime.arrays import Matrix, MatrixLike
from separatrix.runtime.threads import own_threads
from separatrix.solvers.neighbors.heap import Neighbors
from separatrix.solvers.neighbors.radius import Neighborhoods


class _HeldOut:
    """A path's held-out rows, and the longest lists of neighbours found for them so far."""

    def __init__(self, X: MatrixLike) -> None:
        self.X = X
        self.found: Neighbors | None = None


@param.define
class NeighborsEstimator(MultiOutputMixin, PathEstimator[dict[str, Any], None]):
    """An estimator that keeps its training rows, and finds those nearest to a query."""

    n_neighbors: param.AtLeastOne | None = 5
    metric: Metric = "minkowski"
    p: param.PositiveOrInfinite | None = 2
    metric_params: Annotated[dict[str, Any], dict] | None = None
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto"
    leaf_size: param.AtLeastOne = 30

    def _prepare(self, given: Given) -> dict[str, Any]:
        """Return the fitted attributes, none of which depends on the number of neighbours."""
        metric, parameters = effective_metric(self.metric, self.p, self.metric_params)
        if "p" in (self.metric_params or ()) and self.p not in (None, 2):
            warn_overridden("p in metric_params", f"p={self.p}")
        X = self._check_rows(given.X, fitting=True)
        attributes = {"_held_out": tuple(map(_HeldOut, given.held_out))} if given.held_out else {}
        return attributes | {
            "_search": make_search(own_copy(X), metric, parameters),
            "effective_metric_": metric,
            "effective_metric_params_": parameters,
            "n_samples_fit_": X.shape[0],
        }

    def _fit(self, training: dict[str, Any], state: None) -> None:
        self.__dict__.update(training)

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Return each query's nearest training rows, nearest first, and earliest among equals.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_queries, n_features), default=None
            None asks for the training rows' neighbours, each leaving itself out.
        n_neighbors : int, default=None
            None takes the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)
        """
        self._check_fitted()
        count = self._count(n_neighbors, self.n_samples_fit_ - (X is None))
        with own_threads(self.n_jobs):
            if X is None:
                found = _without_themselves(self._search.nearest(self._search.X, count + 1))
            else:
                found = self._nearest(X, count)
        if not found.distances[:, -1].max() < np.inf:
            raise ValueError(
                f"Row {found.distances[:, -1].argmax()} has fewer than {count} neighbours at a "
                "finite distance: the metric is undefined or overflows, or the graph lacks them."
            )
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> Matrix:
        """Return `kneighbors` as a sparse matrix of ones, or of distances if `mode` says so."""
        has_distances = check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(Neighborhoods(distances.ravel(), rows.ravel(), starts), has_distances)

    def _graph(self, found: Neighborhoods, has_distances: bool) -> Matrix:
        values = found.distances if has_distances else np.ones(len(found.rows))
        shape = len(found.starts) - 1, self.n_samples_fit_
        return validation.as_user_sparse((values, found.rows, found.starts), shape)

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_samples_fit_"):
            check_is_fitted(self)

    def _nearest(self, X: MatrixLike, count: int) -> Neighbors:
        known = next((each for each in vars(self).get("_held_out", ()) if each.X is X), None)
        if known is None:
            return self._search.nearest(self._check_rows(X, fitting=False), count)
        if known.found is None or known.found.rows.shape[1] < count:
            known.found = self._search.nearest(self._check_rows(X, fitting=False), count)
        # Ties go by row, so the nearest few are the start of a longer list.
        return Neighbors._make(each[:, :count].copy() for each in known.found)

    def _check_rows(self, X: MatrixLike, fitting: bool) -> Matrix:
        if self.metric == "precomputed":
            # A bad value is a likelier cause than a bad shape.
            validation.check_values(self, distances := validation.as_floats(X))
            check_distances(distances)
        X = validation.check_features(self, X, fitting=fitting)
        if self.metric != "nan_euclidean":
            validation.check_values(self, X)
        return X

    def _count(self, asked: int | None, available: int) -> int:
        count = self.n_neighbors if asked is None else asked
        if not isinstance(count, Integral):
            raise TypeError(f"n_neighbors must be an integer; got {count!r}.")
        if not 0 < int(count) <= available:
            raise ValueError(
                f"Expected n_neighbors > 0 and n_neighbors <= n_samples_fit, but n_neighbors = "
                f"{count} and a query has {available} training rows to choose from."
            )
        return int(count)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def check_mode(mode: str) -> bool:
    """Return whether a graph of this mode holds distances."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"mode must be 'connectivity' or 'distance'; got {mode!r}.")
    return mode == "distance"


def _without_themselves(found: Neighbors) -> Neighbors:
    is_other = found.rows != np.arange(len(found.rows))[:, None]
    is_other[:, -1] &= ~is_other.all(axis=1)  # Earlier duplicates have crowded it out.
    return Neighbors(*(each[is_other].reshape(len(each), -1) for each in found))
