"""Scoring many models on the same held-out rows.

scikit-learn's metrics check and encode the labels at every call, which takes longer than a warm
fit. The commonest are computed here instead, on plain input; all else goes to the scorer itself.
"""

import copy
import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import ClassifierMixin, RegressorMixin

from separatrix._compat.sklearn_search import (
    MetricScorer,
    MultimetricScorer,
    PassthroughScorer,
    score_safely,
)
from separatrix.estimators.base.labels import check_weights, encode
from separatrix.estimators.base.linear_classifier import LinearClassifier
from separatrix.estimators.base.linear_regressor import LinearRegressor
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import is_dask
from separatrix.runtime.lazy import lazy

_DEFAULTS: dict[Any, Any] = {
    **dict.fromkeys([ClassifierMixin.score, LinearClassifier.score], metrics.accuracy_score),
    **dict.fromkeys([RegressorMixin.score, LinearRegressor.score], metrics.r2_score),
}


def reads_only_predictions(scorer: Any) -> bool:
    """Unlike a user's function, which may look inside the model or change X."""
    if isinstance(scorer, MultimetricScorer):
        return all(map(reads_only_predictions, scorer._scorers.values()))
    return type(scorer) in (MetricScorer, PassthroughScorer)


def _computing(model: Any) -> Any:
    """A copy whose predictions are not lazy, for scorers."""
    eager = copy.copy(model)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if lazily := getattr(model, name, None):
            setattr(eager, name, wraps(lazily)(lambda X, lazily=lazily: np.asarray(lazily(X))))
    return eager


class HeldOut:
    def __init__(self, X: Any, y: Any, parameters: dict[str, Any]) -> None:
        """`parameters` are for the scorer."""
        self.X, self._y, self._parameters = X, y, parameters

    def score(self, model: Any, scorer: Any, error_score: Any = "raise") -> Any:
        model = _computing(model) if is_dask(self.X) else model
        found = self._quickly(model, scorer)
        if found is None:
            return score_safely(model, self.X, self._y, scorer, self._parameters, error_score)
        return found

    def _quickly(self, model: Any, scorer: Any) -> float | None:
        metric, method, sign = None, "predict", 1
        if type(scorer) is PassthroughScorer:
            metric = _DEFAULTS.get(type(model).score)
        elif type(scorer) is MetricScorer and not scorer._kwargs:
            metric, method, sign = scorer._score_func, scorer._response_method, scorer._sign
        quick = _QUICK.get((metric, method if isinstance(method, str) else None))
        if quick is None or not self._parameters.keys() <= {"sample_weight"}:
            return None
        try:
            value = quick(self, model) if self._values.ndim == 1 else math.nan
        except (ValueError, TypeError, AttributeError):
            return None  # the scorer words the failure
        return sign * float(value) if math.isfinite(value) else None

    @lazy
    def _values(self) -> Array:
        return np.asarray(self._y)

    @lazy
    def _shares(self) -> Floats:
        return check_weights(self._parameters.get("sample_weight"), len(self._values))

    @lazy
    def _labels(self) -> tuple[Array, Indices]:
        return encode(self._values, warns=False)

    def _mean(self, values: Array) -> float:
        return float(self._shares @ values / self._shares.sum())

    def _accuracy(self, model: Any) -> float:
        if not set(self._labels[0].tolist()) <= set(model.classes_.tolist()):
            return math.nan
        return self._mean(model.predict(self.X) == self._values)

    def _log_loss(self, model: Any) -> float:
        classes, codes = self._labels
        if classes.tolist() != model.classes_.tolist():
            return math.nan
        chances, least = model.predict_proba(self.X), np.finfo(np.float64).eps
        return -self._mean(np.log(chances[np.arange(len(codes)), codes].clip(least, 1 - least)))

    def _squared_error(self, model: Any) -> float:
        return self._mean((model.predict(self.X) - self._values) ** 2)

    def _r2(self, model: Any) -> float:
        if np.ptp(self._values[self._shares > 0]) == 0:
            return math.nan
        values = self._values.astype(np.float64)
        return 1 - self._squared_error(model) / self._mean((values - self._mean(values)) ** 2)


_QUICK: dict[tuple[Any, Any], Callable[[HeldOut, Any], float]] = {
    (metrics.accuracy_score, "predict"): HeldOut._accuracy,
    (metrics.log_loss, "predict_proba"): HeldOut._log_loss,
    (metrics.mean_squared_error, "predict"): HeldOut._squared_error,
    (metrics.r2_score, "predict"): HeldOut._r2,
}
