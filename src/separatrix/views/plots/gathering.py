"""Gather what the pictures need of an additive model, and of any rows that are given with it."""

import numpy as np

from separatrix.inference.model_fit import ModelFit
from separatrix.io.spelling import listed
from separatrix.runtime.arrays import Floats
from separatrix.tabular.shapes import Shape, at_median, scored_classes, shapes_of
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
    shapes = [  # A missing time's error is not known, and gets no interval.
        shape._replace(errors=np.nan_to_num(shape.errors))
        for shape in shapes_of(fit.model, fit.encoders, missing_times=True)
    ]
    tables = {shape.term.title: shape for shape in shapes if isinstance(shape.term, LevelTerm)}
    effects = [Effect(shape, scale, tables, chosen) for shape in shapes]
    if not len(fit.y) or (codes[1:] and chosen is None):
        return effects
    target = fit.y == codes[chosen or 0] if codes else fit.y
    rows = fit.weights[:, None] * np.column_stack([target, np.exp(fit.offsets)])
    sums, whole = dict(by_term(fit.encoders, fit.X.T @ rows)), rows.sum(axis=0)
    what = "observed rate" if codes or fit.offset is not None else "observed mean"

    def observed(shape: Shape) -> Observed | None:
        if isinstance(term := shape.term, CurveTerm):
            own = _at_knots(term, sums)
        elif isinstance(term, LevelTerm):  # The first position is that of the rows with no feature.
            own = np.vstack([whole - sums[term].sum(axis=0), sums[term]])
        else:
            return None
        totals, sizes = own.T * (own[:, 1] > 1e-12 * whole[1])
        return Observed(totals, sizes, bool(codes), what)

    return [each._replace(observed=observed(each.shape)) for each in effects]


def _at_knots(curve: CurveTerm, sums: dict[Term, Floats]) -> Floats:
    """Return the sums at a curve's heights. Missing times are moved from the median to the last."""
    own = {type(term): each for term, each in sums.items() if term.columns == curve.columns}
    if not (curve.has_trend and curve.line.has_flag):
        return own[CurveTerm]
    missing = own[NumberTerm][1]
    return np.vstack([own[CurveTerm] - np.outer(at_median(curve), missing), missing])
