"""What the regressors by squared error share: their problem, their attributes, and `predict`."""

from typing import Any, cast

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from separatrix.design import Design
from separatrix.estimators.base.constraints import constrain
from separatrix.estimators.base.linear_model import LinearModel, penalty_for
from separatrix.estimators.base.placement import on_backend, score_on_backend
from separatrix.objective.losses import Loss, Squared
from separatrix.runtime.arrays import Floats
from separatrix.runtime.backends import has_backend
from separatrix.runtime.device import to_host
from separatrix.solvers.problem import Problem


class LinearRegressor(RegressorMixin, LinearModel):
    @on_backend
    def predict(self, X: Any) -> Floats:
        """``X @ coef_.T + intercept_``, of shape (n_samples,) or (n_samples, n_targets)."""
        scores = self._scores(X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over any several targets."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))


class MultiTargetRegressor(MultiOutputMixin, LinearRegressor):
    pass


def squares_problem(
    estimator: Any, design: Design, y: Floats, weights: Floats, l1: float, l2: float
) -> Problem:
    penalty = constrain(estimator, penalty_for(design, l1, l2, None))
    return Problem(design, cast(Loss, Squared()), y, weights, penalty)


def store_plane(estimator: Any, raw: Floats, is_flat: bool) -> None:
    """`raw` has a column for each target, and any intercept last."""
    n_features = estimator.n_features_in_
    coef, intercept = raw[:n_features].T.copy(), raw[-1].copy() if len(raw) > n_features else 0.0
    estimator.coef_ = coef[0] if is_flat else coef
    estimator.intercept_ = np.ravel(intercept)[0] if is_flat else intercept
