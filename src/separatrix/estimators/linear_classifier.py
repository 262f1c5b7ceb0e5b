"""Prediction, shared by every classifier that has `coef_`, `intercept_` and `classes_`."""

from typing import Any, Self

from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.linear_model import LinearModel
from separatrix.runtime.arrays import Array, Floats


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Any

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
