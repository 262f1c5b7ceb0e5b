"""Cut an additive model along one or two columns of numbers, with other terms at their means."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from separatrix.inference.model_fit import ModelFit
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.base import Term, by_term, feature_matrix
from separatrix.terms.cells import Cells, Input
from separatrix.terms.curves import CurveTerm


class _Grid(NamedTuple):
    """These cells hold only numbers, which is all that a slice's terms read."""

    columns: dict[str, Floats]

    def numbers(self, source: Input, rows: Indices) -> Floats:
        return self.columns[source.column][rows]


def curves_of(fit: ModelFit) -> list[CurveTerm]:
    """Return the curves of numbers, in the order of the columns. A date has seasons too."""
    return [term for term in fit.encoders if isinstance(term, CurveTerm) and not term.line.is_date]


def _features(fit: ModelFit) -> dict[Term, Indices]:
    every = np.arange(float(fit.X.shape[1]))
    return {term: own.astype(np.intp) for term, own in by_term(fit.encoders, every)}


def values_of(fit: ModelFit, curve: CurveTerm) -> Floats:
    """Return each row's value, or NaN. One beyond the knots is at the last, as the curve has it."""
    own = fit.X[:, _features(fit)[curve][: len(curve.knots)]]
    return np.where(own.sum(axis=1) > 0.5, own @ curve.knots, np.nan)


def on_grid(fit: ModelFit, curves: list[CurveTerm], grid: Floats) -> ModelFit:
    """Return the model on rows that have these values in the curves' columns."""
    columns = dict(zip((curve.column for curve in curves), grid.T, strict=True))
    features = {term: own for term, own in _features(fit).items() if {*term.columns} <= {*columns}}
    own, means = np.concatenate([*features.values()]), np.asarray(fit.X.mean(axis=0)).ravel()
    X = feature_matrix([*features], cast(Cells, _Grid(columns)), np.arange(len(grid)))
    intercept = fit.intercept + fit.coef @ means - fit.coef[:, own] @ means[own]
    return replace(fit, X=X, coef=fit.coef[:, own], intercept=intercept)
