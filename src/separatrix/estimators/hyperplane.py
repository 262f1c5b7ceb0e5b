"""A linear classifier whose weights are set by hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from separatrix.estimators.base.labels import check_target, check_weights
from separatrix.estimators.base.linear_model import LinearClassifier
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import as_floats
from separatrix.objective.margin_losses import CLASSIFICATION_LOSSES
from separatrix.runtime.arrays import Array, Floats, Matrix, MatrixLike
from separatrix.runtime.backends import is_dask

Coefficients = ArrayLike | Mapping[str, float]


class Hyperplane(LinearClassifier):
    """A two-class classifier from given weights, ready to predict with no fit.

    The raw score is ``X @ coef + intercept``. Above zero it predicts the second class; at zero or
    below, the first.

    Parameters
    ----------
    coef : array of shape (n_features,) or (1, n_features)
        In the order of X's columns; or a dict or pandas Series, whose names must be a frame's.
    intercept : float, default=0.0
    classes : pair of labels, default=(0, 1)
        scikit-learn's scorers need ``classes_`` sorted. If these are not, ``classes_`` swaps them,
        and ``coef_``, ``intercept_`` and ``decision_function`` change sign to match.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
    n_features_in_ : int

    Examples
    --------
    >>> from separatrix import Hyperplane
    >>> line = Hyperplane([3, 4], -5, classes=("fail", "pass"))
    >>> line.predict([[3, 4], [0, 0]]).tolist()
    ['pass', 'fail']
    >>> line.signed_distance([[3, 4], [0, 0]]).tolist()
    [4.0, -1.0]
    >>> line.loss([[3, 4], [0, 0]], ["pass", "pass"], "hinge")
    3.0
    """

    def __init__(
        self, coef: Coefficients, intercept: ArrayLike = 0.0, classes: ArrayLike = (0, 1)
    ) -> None:
        self.coef = coef
        self.intercept = intercept
        self.classes = classes

    # These are properties, so that `set_params` moves the hyperplane at once.
    @property
    def coef_(self) -> Floats:
        given = list(self.coef.values()) if isinstance(self.coef, Mapping) else self.coef
        coef = np.atleast_2d(_finite("coef", given))
        if coef.ndim > 2 or len(coef) > 1 or not coef.size:
            raise ValueError(f"coef must be one weight a column; got shape {np.shape(given)}.")
        return self._sign * coef

    @property
    def intercept_(self) -> Floats:
        intercept = _finite("intercept", self.intercept).ravel()
        if len(intercept) != 1:
            raise ValueError(f"intercept must be one number; got {self.intercept!r}.")
        return self._sign * intercept

    @property
    def classes_(self) -> Array:
        return np.sort(self._given_classes)

    @property
    def _tie_is_second(self) -> bool:  # type: ignore[override]
        return bool(self._given_classes[0] > self._given_classes[1])

    @property
    def _sign(self) -> float:
        return -1.0 if self._tie_is_second else 1.0

    @property
    def _given_classes(self) -> Array:
        classes = np.asarray(self.classes)
        if classes.shape != (2,) or classes[0] == classes[1]:
            raise ValueError(f"classes must be two different labels; got {self.classes!r}.")
        return classes

    @property
    def n_features_in_(self) -> int:
        return self.coef_.shape[1]

    def fit(self, X: MatrixLike, y: ArrayLike | None = None, sample_weight: Weights = None) -> Self:
        """Check X and learn nothing. This lets a hyperplane stand in a pipeline or a search."""
        self._scores(X)
        return self

    def signed_distance(self, X: MatrixLike) -> Floats:
        """Return each row's distance from the hyperplane, positive on the second class's side."""
        length = np.hypot.reduce(self.coef_[0], initial=0.0)
        if length == 0:
            raise ValueError("coef is all zeros, so there is no plane to measure from.")
        return self._sign * self.decision_function(X) / length

    def loss(
        self,
        X: MatrixLike,
        y: ArrayLike,
        loss: str | Callable[[Floats, Floats], Floats] = "log_loss",
        sample_weight: Weights = None,
    ) -> float:
        """Return the mean loss on these rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        loss : str or callable, default="log_loss"
            "log_loss", "hinge", "squared_hinge", "modified_huber", "perceptron", "exponential",
            "squared_error" or "zero_one"; or a function of the labels, as -1 and +1, and the raw
            scores that returns each row's loss.
        sample_weight : array of shape (n_samples,), default=None
        """
        if not callable(loss):
            if loss not in CLASSIFICATION_LOSSES:
                raise ValueError(
                    f"loss {loss!r} is not a function or one of {list(CLASSIFICATION_LOSSES)}."
                )
            loss = CLASSIFICATION_LOSSES[loss]
        scores, classes = self._sign * self.decision_function(X), self._given_classes.tolist()
        labels = check_target(y, len(scores)).astype(object)
        if unknown := set(labels) - set(classes):
            raise ValueError(f"y has the label {unknown.pop()!r}, but the classes are {classes}.")
        signs = np.where(labels == classes[1], 1.0, -1.0)
        weights = check_weights(sample_weight, len(scores))
        return float(np.average(loss(signs, scores), weights=weights))

    @property
    def _coef_names(self) -> list[str] | None:
        names = list(self.coef.keys()) if hasattr(self.coef, "keys") else []
        return names if names and all(isinstance(name, str) for name in names) else None

    def _by_position(self, X: Any) -> MatrixLike:
        if not hasattr(X, "columns"):
            return X
        is_arrow, names = hasattr(type(X), "column_names"), self._coef_names
        theirs = list(X.column_names if is_arrow else X.columns)
        if names and any(isinstance(name, str) for name in theirs):
            if sorted(names) != sorted(map(str, theirs)) or len(set(names)) < len(names):
                raise ValueError(
                    f"coef is for the columns {names!r:.200}, but X has {theirs!r:.200}. The names "
                    "must be the same, once each, in any order."
                )
            X = X.select(names) if is_arrow else X[names]
        if is_dask(X):
            return X.rename(columns={name: j for j, name in enumerate(X.columns)})
        return as_floats(X)

    def _check_features(self, X: MatrixLike) -> Matrix:
        return super()._check_features(self._by_position(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.classifier_tags.multi_class = False
        return tags


def _finite(name: str, value: object) -> Floats:
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric; got {value!r}.") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array
