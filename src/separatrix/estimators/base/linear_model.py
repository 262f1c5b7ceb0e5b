"""The bases of every estimator that predicts from `coef_` and `intercept_`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix.design import Design
from separatrix.design.scores import raw_scores
from separatrix.estimators.base.backend import device_scores, on_backend, score_on_backend
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import check_features, refuse_values
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.family import GAUSSIAN, Family
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.runtime.backends import has_backend
from separatrix.runtime.deferred import look_up
from separatrix.runtime.device import DeviceArray, to_host


class BaseLinearModel(BaseEstimator):
    """An estimator whose raw scores are ``X @ coef_.T + intercept_``."""

    coef_: Any
    intercept_: Any
    n_jobs: int | None = None

    def _dense_coef(self) -> Floats:
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def _last_coef(self, design: Design, outputs: int) -> Floats | None:
        """Return the last fit's coefficients in the design's coordinates, for a warm start."""
        if not hasattr(self, "coef_"):
            return None
        coef = np.atleast_2d(self._dense_coef()).T.astype(np.float64)
        if coef.shape != (design.n_features, outputs):
            raise ValueError(
                f"warm_start needs the last fit's columns and classes or targets: coef_ has shape "
                f"{coef.T.shape}, and this fit needs {(outputs, design.n_features)}."
            )
        intercept = np.broadcast_to(self.intercept_, outputs)
        return design.from_raw(np.vstack([coef, intercept]) if design.intercept else coef)

    def _by_position(self, X: MatrixLike) -> MatrixLike:
        """Return X with its columns in the order of `coef_`. A fitted model only checks it."""
        return X

    def _check_features(self, X: MatrixLike) -> Matrix:
        return check_features(self, X, fitting=False)

    def _scores(self, X: MatrixLike) -> Floats:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = self.coef_ if type(self.coef_) is np.ndarray else self._dense_coef()
        coef = coef[None] if coef.ndim == 1 else coef
        if type(X) is DeviceArray:
            return device_scores(self, X, coef)
        X = self._check_features(X)
        if coef.shape[1:] != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has shape {coef.shape}.")
        scores = raw_scores(X, coef, self.intercept_, self.n_jobs)
        if scores is None:
            refuse_values(self, X)
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Sparsifiable(BaseLinearModel):
    """A model whose coefficients are learned, and so may be stored in another form."""

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse array, which is smaller if most of it is zero."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self


class LinearClassifier(ClassifierMixin, BaseLinearModel):
    """A classifier that predicts the class with the best raw score."""

    _tie_is_second = False  # Whether a score of zero gives the second of two classes.

    @on_backend
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the raw scores, ``X @ coef_.T + intercept_``.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @on_backend
    def predict(self, X: MatrixLike) -> Array:
        """Return each row's best class. Of two classes, a score of zero gives the first."""
        scores = self._scores(X)
        if scores.shape[1] > 1:
            best: Array = scores.argmax(axis=1)
        else:
            best = scores[:, 0] >= 0 if self._tie_is_second else scores[:, 0] > 0
        if type(best) is np.ndarray or self.classes_.dtype.kind not in "biuf":
            return self.classes_.take(to_host(best))  # A device holds no text.
        return look_up(self.classes_, best)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> float:
        """Return the accuracy on these rows."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))


class LinearRegressor(RegressorMixin, BaseLinearModel):
    """A regressor that predicts its family's mean at the raw score."""

    @property
    def _family(self) -> Family:
        return GAUSSIAN

    def _unit_deviance(self, y: Floats, means: Floats) -> Floats:
        """Return the errors that `score` compares with those of a constant."""
        return (y - means) ** 2

    @on_backend
    def predict(self, X: MatrixLike) -> Floats:
        """Return the predictions, of shape (n_samples,) or (n_samples, n_targets)."""
        means = self._family.link.inverse(self._scores(X))
        return means[:, 0] if np.ndim(self.coef_) == 1 else means

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> float:
        """Return R² on these rows, averaged over any several targets."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))


class MultiTargetRegressor(MultiOutputMixin, LinearRegressor):
    """A regressor that takes a column of y for each of several targets."""


def penalty_for(
    design: Design, l1: float, l2: float, intercept_scaling: float | None
) -> ElasticNetPenalty:
    """Return an elastic net whose intercept is free, unless a scaling asks for LIBLINEAR's."""
    last = 1.0
    if design.intercept:
        last = 0.0 if intercept_scaling is None else 1 / intercept_scaling
    return ElasticNetPenalty.uniform(l1, l2, design.width, last)


def one_vs_rest(codes: Indices, n_classes: int) -> list[Floats]:
    """Return labels of -1 and +1 for each class, or for the second of two."""
    return [2.0 * (codes == k) - 1 for k in (range(n_classes) if n_classes > 2 else [1])]
