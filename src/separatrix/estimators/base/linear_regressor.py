"""What the regressors by squared error share: their problem, their attributes, and `predict`."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.base.placement import on_backend, score_on_backend
from separatrix.objective.family import GAUSSIAN, Family
from separatrix.runtime.arrays import Floats
from separatrix.runtime.backends import has_backend
from separatrix.runtime.device import to_host


class LinearRegressor(RegressorMixin, LinearModel):
    _family: ClassVar[Family] = GAUSSIAN

    @on_backend
    def predict(self, X: Any) -> Floats:
        """``X @ coef_.T + intercept_``, of shape (n_samples,) or (n_samples, n_targets)."""
        means = self._family.link.inverse(self._scores(X))
        return means[:, 0] if np.ndim(self.coef_) == 1 else means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over any several targets."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))


class MultiTargetRegressor(MultiOutputMixin, LinearRegressor):
    pass
