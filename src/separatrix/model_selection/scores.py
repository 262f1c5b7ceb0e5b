"""The scores of many models on the same held-out rows.

scikit-learn's metrics check and encode the labels at every call, which takes longer than a warm
fit. The commonest are computed here instead, on plain input; all else goes to the scorer itself.
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from separatrix._compat import sklearn_search
from separatrix._compat.sklearn_search import Scorer
from separatrix.estimators.base.labels import check_weights, encode
from separatrix.estimators.base.linear_model import LinearClassifier, LinearRegressor
from separatrix.model_selection.cross_validation import Metadata
from separatrix.objective.r_squared import r_squared, sums_of_squares
from separatrix.runtime.arrays import Array, Floats, Indices, MatrixLike
from separatrix.runtime.backends import is_dask

_DEFAULTS: dict[object, Scorer] = {
    **dict.fromkeys([ClassifierMixin.score, LinearClassifier.score], metrics.accuracy_score),
    **dict.fromkeys([RegressorMixin.score, LinearRegressor.score], metrics.r2_score),
}


def reads_only_predictions(scorer: Scorer) -> bool:
    """Return whether a scorer is scikit-learn's. A user's may look inside the model or change X."""
    if isinstance(named := sklearn_search.unwrap(scorer), dict):
        return all(map(reads_only_predictions, named.values()))
    return type(scorer) in (sklearn_search.MetricScorer, sklearn_search.PassthroughScorer)


def _eager[Model: BaseEstimator](model: Model) -> Model:
    """Return a copy of the model whose predictions are computed, and not lazy, for scorers."""
    eager = copy.copy(model)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if lazily := getattr(model, name, None):
            setattr(eager, name, wraps(lazily)(lambda X, lazily=lazily: np.asarray(lazily(X))))
    return eager


class HeldOut:
    """The rows on which a fold's models are scored, with the scorer's metadata."""

    def __init__(self, X: MatrixLike, y: ArrayLike, metadata: Metadata) -> None:
        self.X, self._y, self._metadata = X, y, metadata

    def score(
        self, model: BaseEstimator, scorer: Scorer, error_score: float | str = "raise"
    ) -> Any:
        model = _eager(model) if is_dask(self.X) else model
        found = self._quickly(model, scorer)
        if found is None:
            return sklearn_search.score_safely(
                model, self.X, self._y, scorer, self._metadata, error_score
            )
        return found

    def _quickly(self, model: BaseEstimator, scorer: Scorer) -> float | None:
        """Return the score by a formula of our own, or None if the scorer must compute it."""
        metric, method, sign = sklearn_search.plain_metric(scorer)
        if type(scorer) is sklearn_search.PassthroughScorer:
            metric, method = _DEFAULTS.get(type(model).score), "predict"
        quick = _QUICK.get((metric, method if isinstance(method, str) else None))
        if quick is None or not self._metadata.keys() <= {"sample_weight"}:
            return None
        try:
            value = quick(self, model) if self._values.ndim == 1 else math.nan
        except ValueError, TypeError, AttributeError:
            return None  # The scorer will word the failure.
        return sign * float(value) if math.isfinite(value) else None

    @cached_property
    def _values(self) -> Array:
        return np.asarray(self._y)

    @cached_property
    def _weights(self) -> Floats:
        return check_weights(self._metadata.get("sample_weight"), len(self._values))

    @cached_property
    def _labels(self) -> tuple[Array, Indices]:
        return encode(self._values, warns=False)

    def _mean(self, values: Array) -> float:
        return float(self._weights @ values / self._weights.sum())

    def _accuracy(self, model: BaseEstimator) -> float:
        if not set(self._labels[0].tolist()) <= set(model.classes_.tolist()):
            return math.nan
        return self._mean(model.predict(self.X) == self._values)

    def _log_loss(self, model: BaseEstimator) -> float:
        classes, codes = self._labels
        if classes.tolist() != model.classes_.tolist():
            return math.nan
        probabilities = model.predict_proba(self.X)[np.arange(len(codes)), codes]
        least = np.finfo(np.float64).eps
        return -self._mean(np.log(probabilities.clip(least, 1 - least)))

    def _squared_error(self, model: BaseEstimator) -> float:
        return self._mean((model.predict(self.X) - self._values) ** 2)

    def _r2(self, model: BaseEstimator) -> float:
        if np.ptp(self._values[self._weights > 0]) == 0:
            return math.nan
        values = self._values.astype(np.float64)
        return float(r_squared(*sums_of_squares(values, model.predict(self.X), self._weights)))


_QUICK: dict[tuple[object, object], Callable[[HeldOut, BaseEstimator], float]] = {
    (metrics.accuracy_score, "predict"): HeldOut._accuracy,
    (metrics.log_loss, "predict_proba"): HeldOut._log_loss,
    (metrics.mean_squared_error, "predict"): HeldOut._squared_error,
    (metrics.r2_score, "predict"): HeldOut._r2,
}
