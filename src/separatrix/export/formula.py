"""A model of terms is read here as the formulas that every export translates."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.base.weightless import ABSENT, widened
from separatrix.runtime.arrays import Floats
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
    for coef, intercept in zip(*_coefficients(model), strict=True):
        shares = []
        for term, own in by_term(terms_of(model), coef):
            try:
                shares += [term.expression(own)] * bool(own.any())
            except NoExpression as reason:
                message = f"Cannot export column {term.name!r} to {language}: {reason}."
                raise ValueError(message) from None
        found.append(Formula(float(intercept), shares))
    return found


def _coefficients(model: TableModel | AdditiveModel) -> tuple[Floats, Floats]:
    if isinstance(model, TableModel):
        return effects.on_features(model)
    inner = model.estimator_
    coef, intercept = np.atleast_2d(inner.coef_).T, np.reshape(inner.intercept_, (1, -1))
    if hasattr(model, "classes_"):
        coef = widened(coef, inner.classes_, len(model.classes_), 0.0)
        intercept = widened(intercept, inner.classes_, len(model.classes_), ABSENT)
    return coef.T, intercept[0]


def limits_of(model: BaseEstimator) -> tuple[float, float]:
    """Return what a regression's score is held between, before it becomes a prediction."""
    if isinstance(model, TableModel):
        return model.link_.low, model.link_.high
    return getattr(getattr(model, "estimator_", model), "limits_", (-math.inf, math.inf))
