"""Prediction, shared by every classifier that has `coef_`, `intercept_` and `classes_`."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.base.placement import on_backend, score_on_backend
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.backends import has_backend
from separatrix.runtime.deferred import look_up
from separatrix.runtime.device import to_host


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Any
    _tie_is_second = False  # which of two classes a score of zero gives

    @on_backend
    def decision_function(self, X: Any) -> Floats:
        """The raw scores, ``X @ coef_.T + intercept_``.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @on_backend
    def predict(self, X: Any) -> Array:
        """The class with the best score. Of two classes, a score of zero gives the first."""
        scores = self._scores(X)
        if scores.shape[1] > 1:
            best = scores.argmax(axis=1)
        else:
            best = scores[:, 0] >= 0 if self._tie_is_second else scores[:, 0] > 0
        if type(best) is np.ndarray or self.classes_.dtype.kind not in "biuf":
            return self.classes_.take(to_host(best))  # a device holds no text
        return look_up(self.classes_, best)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))
