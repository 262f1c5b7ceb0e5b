"""Prediction, shared by every classifier that has `coef_`, `intercept_` and `classes_`."""

from typing import Any

from sklearn.base import ClassifierMixin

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
