"""A linear table model's coefficients are given in the user's names and units."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.estimators.base.weightless import ABSENT, widened
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.links import Calibration, link_of
from separatrix.tabular.shapes import (
    Shape,
    is_additive,
    labels_of,
    scored_classes,
    shapes_of,
    terms_of,
)
from separatrix.terms.base import Term, by_term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.names import visible
from separatrix.terms.numbers import NumberTerm


class FittedTable(Protocol):
    """A fitted `TableModel`'s coefficients depend on these attributes."""

    model_: str
    encoders_: list[Term]
    estimator_: BaseEstimator
    link_: Calibration
    classes_: Array
    positive_: int
    means_: Floats
    spreads_: Floats


def is_linear(model: FittedTable) -> bool:
    check_is_fitted(model, "estimator_")
    return isinstance(model.estimator_, BaseLinearModel)


def calibration_of(model: BaseEstimator) -> Calibration:
    """Return the line and the limits that a table's or an additive model's scores go through."""
    if hasattr(model, "link_"):
        return model.link_
    return Calibration(1.0, np.zeros(1), *model.estimator_.limits_)


def on_features(model: FittedTable) -> tuple[Floats, Floats]:
    """Return the coefficients and intercepts that take encoded features to calibrated scores.

    There is a row for each class; or just one, for the second of two classes or for a number.
    """
    if not is_linear(model):
        raise AttributeError(f"Model {model.model_!r} is not linear, so it has no coefficients.")
    inner = model.estimator_
    coef = np.atleast_2d(inner.coef_).T
    intercept = np.broadcast_to(np.reshape(inner.intercept_, (1, -1)), (1, coef.shape[1]))
    if hasattr(model, "classes_"):
        coef = widened(coef, inner.classes_, len(model.classes_), 0.0)
        intercept = widened(intercept, inner.classes_, len(model.classes_), ABSENT)
    line = calibration_of(model)
    return line.slope * coef.T, line.unlimited(intercept)[0]


def feature_names(terms: Sequence[Term]) -> Array:
    return np.array([name for term in terms for name in term.features().names], object)


def units(terms: Sequence[Term]) -> tuple[Floats, Floats]:
    """Return the slopes and shifts that take the user's values to features. Dates are in years."""
    described = [term.features() for term in terms]
    slopes = [np.broadcast_to(each.slopes, len(each.names)) for each in described]
    shifts = [np.broadcast_to(each.shifts, len(each.names)) for each in described]
    return np.concatenate(slopes), np.concatenate(shifts)


def in_users_units(model: FittedTable) -> tuple[Floats, Floats]:
    """Return the coefficients and intercepts that take the user's values to calibrated scores."""
    coef, intercept = on_features(model)
    slopes, shifts = units(model.encoders_)
    return coef * slopes, intercept + coef @ shifts


def rate_ratios(coef: ArrayLike) -> Floats:
    """Return the factors that coefficients stand for under a log link, short of overflow."""
    return np.exp(np.clip(coef, -700, 700))


def offsets(terms: Sequence[Term]) -> Indices:
    """Return the features whose coefficient is fixed, and so is no effect."""
    are_offsets = np.array([term.features().kinds == "offset" for term in terms])
    return np.flatnonzero(are_offsets.repeat([term.width for term in terms]))


def references(model: FittedTable) -> Array:
    """Return what each feature's level is compared with, or None for a feature that is no level."""
    found: list[str | None] = []
    for term, shares in by_term(model.encoders_, model.means_):
        own, name = term.features(), None
        if own.kinds == "level":
            # If every row has a flag, then the penalty has centred the levels on zero.
            is_centred = shares.sum() > 1 - 1e-9
            name = "a typical level" if is_centred or not own.reference else own.reference[1]
        found += [name] * term.width
    return np.array(found, object)


def as_frame(model: FittedTable, most: int | None = None) -> pd.DataFrame:
    """Return a row for each of the `most` largest effects, by their standardised size."""
    if is_additive(model):
        return heights_as_frame(model)[:most]
    terms = model.encoders_
    sign = -1 if model.positive_ == 0 else 1
    coef = sign * in_users_units(model)[0]
    standardised = sign * on_features(model)[0] * model.spreads_
    order = np.argsort(-np.abs(standardised.ravel()).round(9), kind="stable")
    order = order[~np.isin(order, offsets(terms))][:most]
    outputs, features = np.divmod(order, coef.shape[1])
    names = np.array([visible(term.name) for term in terms], object)
    columns = names.repeat([term.width for term in terms])
    found = {"term": feature_names(terms)[features], "column": columns[features]}
    if hasattr(model, "classes_"):
        found["class"] = model.classes_[outputs + model.positive_ * (len(coef) == 1)]
    # Adding zero turns -0.0 into 0.0.
    found |= {"coefficient": coef.flat[order] + 0.0, "standardised": standardised.flat[order] + 0.0}
    if link_of(model.estimator_).name == "log":
        found["rate_ratio"] = rate_ratios(found["coefficient"])
        found["reference"] = pd.Series(references(model)[features], dtype=object)
    return pd.DataFrame(found)


def heights_as_frame(model: BaseEstimator) -> pd.DataFrame:
    """Return a row for each height of an additive model, term by term from the most important."""
    classes, parts = scored_classes(model), []
    for shape in shapes_of(model):
        heights = shape.heights.reshape(len(shape.heights), -1)
        labels, shares = np.array(labels_of(shape), object), shape.shares.ravel()
        errors = shape.errors if shape.errors.size else np.full(heights.shape, np.nan)
        sizes, order = np.full(heights.shape, shape.importance), np.arange(heights.size)
        if shape.kind == "words":
            sizes, shares = heights * np.sqrt(shares), np.full(len(shares), np.nan)
            order = np.argsort(-np.abs(sizes.ravel()).round(9), kind="stable")
        elif shape.kind == "levels":  # The place for new levels has no rows in training.
            order = order[np.tile(shares > 0, len(heights))]
        elif len(gap := _missing_time(model, shape, heights)):
            labels = np.append(labels, f"{shape.name} is missing")
            heights, sizes = np.c_[heights, gap], np.c_[sizes, sizes[:, 0]]
            errors, shares = np.c_[errors, gap * np.nan], np.append(shares, np.nan)
            order = np.arange(heights.size)
        outputs, places = np.divmod(order, heights.shape[1])
        part = {"term": labels[places], "column": visible(shape.term.name)}
        part |= {"class": model.classes_[classes][outputs]} if classes else {}
        part |= {"coefficient": heights.flat[order] + 0.0, "standardised": sizes.flat[order] + 0.0}
        if link_of(model.estimator_).name == "log":
            reference = None if shape.kind == "words" else "the average row"
            part |= {"rate_ratio": rate_ratios(heights.flat[order]), "reference": reference}
        parts.append(
            pd.DataFrame(part | {"std_error": errors.flat[order], "share": shares[places]})
        )
    return pd.concat(parts, ignore_index=True)


def _missing_time(model: BaseEstimator, shape: Shape, heights: Floats) -> Floats:
    """Return any height of a missing time, whose flag is with the trend and not with the curve."""
    if not isinstance(curve := shape.term, CurveTerm):
        return np.empty(0)
    sign = -1 if getattr(model, "positive_", 1) == 0 else 1
    for term, own in by_term(terms_of(model), np.atleast_2d(model.estimator_.coef_).T):
        if isinstance(term, NumberTerm) and term.column == curve.column and term.has_flag:
            return sign * own[1] + [np.interp(term.median, curve.knots, row) for row in heights]
    return np.empty(0)
