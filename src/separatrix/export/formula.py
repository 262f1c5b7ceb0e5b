"""A model of terms is read here as the formulas that every export translates."""

import math
from typing import NamedTuple

from sklearn.base import BaseEstimator

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.tabular import effects
from separatrix.tabular.model import TableModel
from separatrix.tabular.shapes import terms_of
from separatrix.terms.base import by_term
from separatrix.terms.expression import Expression, NoExpression


class Formula(NamedTuple):
    """A score is the intercept plus the share of each term that has any."""

    intercept: float
    shares: list[Expression]


def formulas_of(model: TableModel | AdditiveModel, language: str) -> list[Formula]:
    """Return a formula for each class; or just one, for the second of two or for a number."""
    found = []
    for coef, intercept in zip(*effects.on_features(model), strict=True):
        shares = []
        for term, own in by_term(terms_of(model), coef):
            try:
                shares += [term.expression(own)] * bool(own.any())
            except NoExpression as reason:
                message = f"Cannot export column {term.name!r} to {language}: {reason}."
                raise ValueError(message) from None
        found.append(Formula(float(intercept), shares))
    return found


def limits_of(model: BaseEstimator) -> tuple[float, float]:
    """Return what a regression's score is held between, before it becomes a prediction."""
    if isinstance(model, TableModel | AdditiveModel):
        return effects.calibration_of(model)[2:]
    return getattr(model, "limits_", (-math.inf, math.inf))
