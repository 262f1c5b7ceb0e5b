"""Classification and regression by the nearest training rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from separatrix.estimators.base import param
from separatrix.estimators.base.labels import as_numbers, check_outputs, check_target, encode
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.estimators.neighbors.base import NeighborsEstimator
from separatrix.runtime.arrays import Array, Floats, Indices, MatrixLike
from separatrix.runtime.threads import slices


@param.define
class _KNeighbors(NeighborsEstimator):
    n_neighbors: param.AtLeastOne | None = param.field(default=5, kw_only=False)
    weights: Literal["uniform", "distance"] | param.Function | None = "uniform"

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
        attributes = super()._prepare(given)
        return attributes | self._targets(check_outputs(given.y, attributes["n_samples_fit_"]))

    def _targets(self, y: Array) -> dict[str, Any]:
        """Return the fitted attributes that hold y."""
        raise NotImplementedError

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
