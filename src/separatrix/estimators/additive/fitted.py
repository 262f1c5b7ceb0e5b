"""A fitted additive model is linear in its terms' features, and these estimators hold it so."""

from typing import Literal, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from separatrix.estimators.base import param
from separatrix.estimators.base.linear_model import (
    BaseLinearModel,
    LinearClassifier,
    LinearRegressor,
)
from separatrix.objective.family import GAUSSIAN, Family, categorical
from separatrix.objective.tweedie import tweedie
from separatrix.runtime.arrays import Floats, Indices, MatrixLike
from separatrix.runtime.threads import own_threads
from separatrix.solvers.problem import Certificate
from separatrix.terms.base import Term
from separatrix.terms.cells import Cells
from separatrix.terms.layout import Heights, Layout

FamilyName = Literal["auto", "gaussian", "poisson", "gamma", "tweedie", "huber", "quantile"]
# Laying a model out takes longer than scoring a few rows, and predicting must leave it unchanged.
_LAYOUTS: WeakKeyDictionary[BasisModel, tuple[Floats, Layout, Heights]] = WeakKeyDictionary()


def power_of(family: str, power: float | None) -> float:
    """Return the power of the mean that the variance follows, or 0 if the link is the identity."""
    return {"poisson": 1.0, "gamma": 2.0, "tweedie": float(power or 1.5)}.get(family, 0.0)


class BasisModel(BaseLinearModel):
    """Beside `coef_`, it keeps what is known of each term, in lists that follow the terms.

    Attributes
    ----------
    importances_ : ndarray of shape (n_terms,)
        The standard deviation of each term's share of the score, in the training rows.
    shares_ : list of ndarray of shape (n_positions,)
        The share of the rows at each position of a curve or a table of levels; else empty.
    errors_ : list of ndarray of shape (n_outputs, n_positions)
        The standard error of each such height, less the mean height. It includes any trend's.
    degrees_of_freedom_ : float
    limits_ : pair of floats
        A score is held between these before it becomes a prediction.
    feature_means_, feature_spreads_ : ndarray of shape (n_features,)
    """

    importances_: Floats
    shares_: list[Floats]
    errors_: list[Floats]
    degrees_of_freedom_: float
    limits_: tuple[float, float]
    feature_means_: Floats
    feature_spreads_: Floats
    certificate_: Certificate

    def scores_of(
        self, terms: list[Term], cells: Cells, rows: Indices, n_jobs: int | None
    ) -> Floats:
        """Return the raw scores of these cells, with no matrix of features."""
        if self not in _LAYOUTS or _LAYOUTS[self][0] is not self.coef_:
            layout = Layout(terms)
            _LAYOUTS[self] = self.coef_, layout, layout.heights(np.atleast_2d(self.coef_))
        _, layout, heights = _LAYOUTS[self]
        with own_threads(n_jobs, holds_blas=False):
            return layout.scores(heights, cells, rows) + self.intercept_

    def fit(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("This is part of an additive model. Fit that model instead.")


@param.define
class BasisClassifier(BasisModel, LinearClassifier):
    @property
    def _family(self) -> Family:
        return categorical(len(self.classes_))

    def predict_proba(self, X: MatrixLike) -> Floats:
        return self._family.link.inverse(self._scores(X))


@param.define
class BasisRegressor(BasisModel, LinearRegressor):
    """Its `family` is as asked, and its `family_` as chosen."""

    family: FamilyName = "auto"
    power: param.Finite | None = None
    quantile: param.Fraction | None = None
    offset: param.Count | None = None

    @property
    def _family(self) -> Family:
        power = power_of(self.family_, self.power)
        return tweedie(power) if power else GAUSSIAN

    def predict(self, X: MatrixLike) -> Floats:
        return self._family.link.inverse(np.clip(self._scores(X)[:, 0], *self.limits_))
