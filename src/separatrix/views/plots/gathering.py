"""Gather what the pictures need of an additive model, and of any rows that are given with it."""

import numpy as np

from separatrix.inference.model_fit import ModelFit
from separatrix.io.spelling import listed
from separatrix.runtime.arrays import Floats
from separatrix.tabular.shapes import Shape, scored_classes
from separatrix.terms.base import Term, by_term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.names import visible
from separatrix.terms.numbers import NumberTerm
from separatrix.views.plots.effects import Effect, Observed, Scale


def effects_of(fit: ModelFit, for_class: object = None) -> list[Effect]:
    """Return the terms as they are drawn, the most important first."""
    codes = scored_classes(fit.model)
    outputs = [fit.classes[k] for k in codes] or [fit.target]
    scale, chosen = Scale(fit.link.name, outputs, bool(codes), fit.target), None
    if for_class is not None:
        if (name := visible(str(for_class))) not in outputs or not codes:
            hint = f"one of {listed([*map(repr, outputs)], 20)}" if codes else "None for a number"
            raise ValueError(f"for_class must be {hint}; got {for_class!r}.")
        chosen = outputs.index(name)
    shapes = [_with_missing_time(fit, shape) for shape in fit.shapes]
    tables = {shape.term.title: shape for shape in shapes if isinstance(shape.term, LevelTerm)}
    effects = [Effect(shape, scale, tables, chosen) for shape in shapes]
    if not len(fit.y) or (codes[1:] and chosen is None):
        return effects
    target = fit.y == codes[chosen or 0] if codes else fit.y
    rows = fit.weights[:, None] * np.column_stack([target, np.exp(fit.offsets)])
    sums, whole = dict(by_term(fit.encoders, fit.X.T @ rows)), rows.sum(axis=0)
    what = "observed rate" if codes or fit.offset is not None else "observed mean"

    def observed(shape: Shape) -> Observed | None:
        own = sums[shape.term]
        if shape.kind == "levels":  # The first position is that of the rows with no feature.
            own = np.vstack([whole - own.sum(axis=0), own])
        elif shape.kind != "curve":
            return None
        elif trend := _flagged_trend(fit, shape.term):
            own = _set_apart(shape.term, own, sums[trend][1])
        totals, sizes = own.T * (own[:, 1] > 1e-12 * whole[1])
        return Observed(totals, sizes, bool(codes), what)

    return [each._replace(observed=observed(each.shape)) for each in effects]


def _flagged_trend(fit: ModelFit, curve: Term) -> NumberTerm | None:
    """Return a time's trend if it flags missing times, which the curve takes for the median."""
    if not (isinstance(curve, CurveTerm) and curve.has_trend):
        return None
    trends = (each for each in fit.encoders if isinstance(each, NumberTerm) and each.has_flag)
    return next((each for each in trends if each.column == curve.column), None)


def _at_median(curve: Term) -> Floats:
    """Return each knot's share of a row at the median."""
    assert isinstance(curve, CurveTerm)
    places = np.arange(len(curve.knots))
    return (1 - np.abs(places - np.interp(curve.line.median, curve.knots, places))).clip(0)


def _set_apart(curve: Term, sums: Floats, missing: Floats) -> Floats:
    """Move the missing times' part of some sums from the knots to a last position."""
    return np.concatenate([sums - np.multiply.outer(_at_median(curve), missing), [missing]])


def _with_missing_time(fit: ModelFit, shape: Shape) -> Shape:
    """Give missing times a last height, as a missing number has. Its error is not known."""
    if (trend := _flagged_trend(fit, shape.term)) is None:
        return shape
    coef = fit.coef[scored_classes(fit.model)] if len(fit.coef) > 1 else fit.coef
    jump, share = (
        dict(by_term(fit.encoders, each))[trend][1]
        for each in (coef.T, fit.estimator.feature_means_)
    )
    return shape._replace(
        heights=np.c_[shape.heights, shape.heights @ _at_median(shape.term) + jump],
        errors=np.pad(shape.errors, ((0, 0), (0, 1))),
        shares=_set_apart(shape.term, shape.shares, share).clip(0),
    )
