"""A linear table model's coefficients, in the user's names and units."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.base.weightless import ABSENT
from separatrix.io.spelling import visible
from separatrix.runtime.arrays import Floats
from separatrix.tabular.encoders import YEAR, Number, Numbered, width_of
from separatrix.tabular.links import widened


def is_linear(model: Any) -> bool:
    check_is_fitted(model, "estimator_")
    return isinstance(model.estimator_, LinearModel)


def plane(model: Any) -> tuple[Floats, Floats]:
    """From encoded features to the target, or to log-odds: of the second class, if of two."""
    if not is_linear(model):
        raise AttributeError(f"Model {model.model_!r} is not linear, so it has no coefficients.")
    inner = model.estimator_
    coef, intercept = np.atleast_2d(inner.coef_).T, np.reshape(inner.intercept_, (1, -1))
    intercept = np.broadcast_to(intercept, (1, coef.shape[1]))
    if model.n_classes_:
        coef = widened(coef, inner.classes_, model.n_classes_, 0.0)
        intercept = widened(intercept, inner.classes_, model.n_classes_, ABSENT)
    return model.link_.slope * coef.T, model.link_.apply(intercept)[0]


def units(model: Any) -> tuple[Floats, Floats]:
    """Each feature is its slope times the user's value, plus its shift. A date counts in years."""
    slopes, shifts, start = np.ones(len(model.means_)), np.zeros(len(model.means_)), 0
    for encoder in model.encoders_:
        if isinstance(encoder, Number):
            slopes[start] = encoder.slope * (YEAR if encoder.is_date else 1)
            shifts[start] = -encoder.slope * encoder.mean
        elif isinstance(encoder, Numbered):
            slopes[start : start + len(encoder.slopes)] = encoder.slopes
        start += width_of(encoder)
    return slopes, shifts


def in_users_units(model: Any) -> tuple[Floats, Floats]:
    (coef, intercept), (slopes, shifts) = plane(model), units(model)
    return coef * slopes, intercept + coef @ shifts


def as_frame(model: Any, most: int | None = None) -> pd.DataFrame:
    sign = -1 if model.positive_ == 0 else 1
    coef, standardised = sign * in_users_units(model)[0], sign * plane(model)[0] * model.spreads_
    order = np.argsort(-np.abs(standardised.ravel()).round(9), kind="stable")[:most]
    outputs, features = np.divmod(order, coef.shape[1])
    names = np.array([visible(each.column) for each in model.encoders_], object)
    columns = names.repeat([width_of(each) for each in model.encoders_])
    found = {"term": model.get_feature_names_out()[features], "column": columns[features]}
    if model.n_classes_:
        found["class"] = model.classes_[outputs + model.positive_ * (len(coef) == 1)]
    found |= {"coefficient": coef.flat[order] + 0.0, "standardised": standardised.flat[order] + 0.0}
    return pd.DataFrame(found)
