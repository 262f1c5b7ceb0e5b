"""A regression estimates a mean or a quantile, and is scored by the loss that this minimises."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.fitted import BasisRegressor, power_of
from separatrix.estimators.additive.regressor import AdditiveRegressor
from separatrix.estimators.generalized.huber import HuberRegressor
from separatrix.objective.tweedie import is_outside, unit_deviance
from separatrix.runtime.arrays import Floats, Mask


class Estimand(NamedTuple):
    """What a regression's predictions stand for. The default is a mean with an even spread."""

    power: float | None = None  # of the mean, to which the variance is in proportion
    quantile: float | None = None
    is_robust: bool = False  # whether it is a centre that wild targets hardly move

    @property
    def metric(self) -> str:
        """The name of the metric that suits it best."""
        if self.power is not None:
            return "deviance"
        return "pinball" if self.quantile is not None else "mae" if self.is_robust else "rmse"

    @property
    def is_checked_by_tenths(self) -> bool:
        """Whether a right prediction may miss its row by far, so that it takes many to test."""
        return bool(self.power or self.quantile)

    def losses(self, y: Floats, predicted: Floats) -> Floats:
        """Return each row's pinball loss, its absolute error if robust, or else its deviance."""
        if self.quantile is not None:
            return (y - predicted) * (self.quantile - (y < predicted))
        if self.is_robust:
            return np.abs(y - predicted)
        return unit_deviance(self.power or 0.0, y, predicted)

    def best_constant(self, y: Floats, weights: Floats, exposures: Floats | None) -> float:
        """Return the best prediction for all rows alike, for each unit of any exposure."""
        if self.quantile is not None or self.is_robust:
            level = self.quantile or 0.5
            return float(np.quantile(y, level, weights=weights, method="inverted_cdf"))
        if exposures is None:
            return float(np.average(y, weights=weights))
        precisions = weights * exposures ** (2 - (self.power or 0.0))
        return float(np.average(y / exposures, weights=precisions))

    def out_of_range(self, y: Floats) -> tuple[Mask, str]:
        """Return which targets have no deviance, and in words the range of those that do."""
        power = self.power or 0.0
        return is_outside(power, y), "above zero" if is_outside(power, 0.0) else "of zero or more"


def estimand_of(estimator: BaseEstimator) -> Estimand:
    """Return what an estimator estimates, whether or not it is fitted."""
    if isinstance(estimator, AdditiveRegressor):
        estimator = estimator.blank(estimator.exposure is not None)
    if isinstance(estimator, BasisRegressor):  # A log link that it chose changes no goal.
        power = power_of(estimator.family, estimator.power) or None
        return Estimand(power, estimator.quantile, estimator.family == "huber")
    family = getattr(estimator, "_family", None)
    power = getattr(getattr(family, "loss", None), "power", None)
    is_robust = isinstance(estimator, HuberRegressor)
    return Estimand(power, getattr(estimator, "quantile", None), is_robust)
