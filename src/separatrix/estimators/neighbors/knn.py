"""Classification and regression by the nearest training rows."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix.design.copies import own_copy
from separatrix.estimators.base import param, validation
from separatrix.estimators.base.labels import as_numbers, check_outputs, check_target, encode
from separatrix.estimators.base.monitor import warn_overridden
from separatrix.estimators.base.path import Given, PathEstimator, PathFitter
from separatrix.estimators.neighbors.distances import Metric, effective_metric, make_search
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.runtime.threads import own_threads, slices
from separatrix.solvers.neighbors.heap import Neighbors


class _HeldOut:
    """A path's held-out rows, and the longest lists of neighbours found for them so far."""

    def __init__(self, X: MatrixLike) -> None:
        self.X = X
        self.found: Neighbors | None = None


@param.define
class _KNeighbors(MultiOutputMixin, PathEstimator[dict[str, Any], None]):
    n_neighbors: param.AtLeastOne | None = param.field(default=5, kw_only=False)
    weights: Literal["uniform", "distance"] | param.Function | None = "uniform"
    metric: Metric = "minkowski"
    p: param.PositiveOrInfinite | None = 2
    metric_params: Annotated[dict[str, Any], dict] | None = None
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto"
    leaf_size: param.AtLeastOne = 30

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Keep a copy of the rows and their targets.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``metric="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        """
        return PathFitter(Given(X, y)).step(self)

    def _prepare(self, given: Given) -> dict[str, Any]:
        """Return the fitted attributes, none of which depends on the number of neighbours."""
        metric, parameters = effective_metric(self.metric, self.p, self.metric_params)
        if "p" in (self.metric_params or ()) and self.p not in (None, 2):
            warn_overridden("p in metric_params", f"p={self.p}")
        X = self._check_rows(given.X, fitting=True)
        attributes = self._targets(check_outputs(given.y, X.shape[0]))
        if given.held_out:
            attributes["_held_out"] = tuple(map(_HeldOut, given.held_out))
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
        if not hasattr(self, "n_samples_fit_"):
            check_is_fitted(self)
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
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance'; got {mode!r}.")
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return validation.as_user_sparse(
            (values, rows.ravel(), starts), (len(rows), self.n_samples_fit_)
        )

    def _nearest(self, X: MatrixLike, count: int) -> Neighbors:
        known = next((each for each in vars(self).get("_held_out", ()) if each.X is X), None)
        if known is None:
            return self._search.nearest(self._check_rows(X, fitting=False), count)
        if known.found is None or known.found.rows.shape[1] < count:
            known.found = self._search.nearest(self._check_rows(X, fitting=False), count)
        # Ties go by row, so the nearest few are the start of a longer list.
        return Neighbors._make(each[:, :count].copy() for each in known.found)

    def _targets(self, y: Array) -> dict[str, Any]:
        """Return the fitted attributes that hold y."""
        raise NotImplementedError

    def _check_rows(self, X: MatrixLike, fitting: bool) -> Matrix:
        if self.metric == "precomputed":
            # A bad value is a likelier cause than a bad shape.
            validation.check_values(self, validation.as_floats(X))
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

    def _weighted_neighbours(self, X: MatrixLike) -> tuple[Indices, Floats]:
        distances, rows = self.kneighbors(X)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
            is_infinite = weights == np.inf  # So is 1 / distance, at a training row.
            weights = np.where(is_infinite.any(axis=-1, keepdims=True), is_infinite, weights)
            if weights.shape != rows.shape or not np.isfinite(weights).all():
                raise ValueError(
                    "The weights function must return a finite weight for each distance."
                )
            if not weights.sum(axis=1).all():
                raise ValueError("All neighbors of some sample is getting zero weights.")
            return rows, weights
        weights = np.ones(rows.shape)
        if self.weights == "distance":
            # They are relative to the nearest, so at a training row only its duplicates count.
            np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
        return rows, weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _without_themselves(found: Neighbors) -> Neighbors:
    is_other = found.rows != np.arange(len(found.rows))[:, None]
    is_other[:, -1] &= ~is_other.all(axis=1)  # Earlier duplicates have crowded it out.
    return Neighbors(*(each[is_other].reshape(len(each), -1) for each in found))


def _shares(codes: Indices, weights: Floats, n_classes: int) -> Floats:
    bins = codes + n_classes * np.arange(len(codes))[:, None]
    votes: Array = np.bincount(bins.ravel(), weights.ravel(), len(codes) * n_classes)
    votes = votes.reshape(len(codes), -1)
    votes /= weights.sum(axis=1, keepdims=True)
    return votes


class KNeighborsClassifier(ClassifierMixin, _KNeighbors):
    """A vote among the nearest training rows, which are found exactly.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of training rows that each prediction draws on.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal votes, votes by inverse distance, or a function of an array of distances.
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
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
        Whether y had several columns.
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
    >>> from separatrix import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> model.predict([[1.1]]).tolist(), model.kneighbors([[1.5]])[1].tolist()
    (['low'], [[1, 2, 0]])
    """

    def _targets(self, y: Array) -> dict[str, Any]:
        columns = y.reshape(len(y), -1).T
        if y.shape[1:] == (1,):
            columns = check_target(y, len(y))[None]  # This warns of the column.
        classes, codes = zip(*map(encode, columns), strict=True)
        several = len(columns) > 1
        classes_ = list(classes) if several else classes[0]
        return {"classes_": classes_, "outputs_2d_": several, "_codes": list(codes)}

    def predict_proba(self, X: MatrixLike) -> Any:
        """Return each class's share of the vote, in a list of arrays for several outputs."""
        rows, weights = self._weighted_neighbours(X)
        shares = [_shares(codes[rows], weights, len(classes)) for codes, classes in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]

    def predict(self, X: MatrixLike) -> Array:
        """Return the class with the largest share of the vote, or the first of those that tie."""
        (rows, weights), columns = self._weighted_neighbours(X), []
        for codes, classes in self._outputs():
            best = [
                _shares(codes[rows[block]], weights[block], len(classes)).argmax(axis=1)
                for block in slices(len(rows), 2**18 // len(classes))
            ]
            columns.append(classes.take(np.concatenate(best)))
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def _outputs(self) -> Iterator[tuple[Indices, Array]]:
        return zip(self._codes, self.classes_ if self.outputs_2d_ else [self.classes_], strict=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _KNeighbors):
    """The mean target of the nearest training rows, which are found exactly.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of training rows that each prediction draws on.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal weights, weights by inverse distance, or a function of an array of distances.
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
    >>> from separatrix import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    def _targets(self, y: Array) -> dict[str, Any]:
        return {"_y": as_numbers(y)}

    def predict(self, X: MatrixLike) -> Floats:
        """Return the neighbours' weighted mean, with a column for each of several outputs."""
        rows, weights = self._weighted_neighbours(X)
        sums = np.einsum("qk,qk...->...q", weights, self._y[rows])
        return (sums / weights.sum(axis=1)).T
