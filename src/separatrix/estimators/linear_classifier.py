"""Prediction, shared by every classifier that has `coef_`, `intercept_` and `classes_`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from separatrix.design.scores import raw_scores
from separatrix.estimators.validation import check_features, refuse_values
from separatrix.runtime.arrays import Array, Floats


class LinearClassifier(ClassifierMixin, BaseEstimator):
    coef_: Any
    intercept_: Any
    classes_: Any
    n_jobs: int | None = None

    def decision_function(self, X: Any) -> Floats:
        """The raw scores, ``X @ coef_.T + intercept_``.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the best score. Of two classes, a score of zero gives the first."""
        scores = self._scores(X)
        best = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_.take(best)

    def _dense_coef(self) -> Floats:
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def _check_features(self, X: Any) -> Any:
        return check_features(self, X, fitting=False)

    def _scores(self, X: Any) -> Floats:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = self._check_features(X)
        coef = self.coef_ if type(self.coef_) is np.ndarray else self._dense_coef()
        if coef.shape[1:] != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has shape {coef.shape}.")
        scores = raw_scores(X, coef, self.intercept_, self.n_jobs)
        if scores is None:
            refuse_values(self, X)
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class FittedLinearClassifier(LinearClassifier):
    """One whose coefficients are learned, and so may be stored in another form."""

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
