"""An additive model's terms are given here as a reader sees them, the most important first."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.fitted import BasisModel
from separatrix.runtime.arrays import Floats
from separatrix.terms.base import Term, by_term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.names import visible
from separatrix.terms.numbers import NumberTerm
from separatrix.terms.pairs import PairTerm


class Shape(NamedTuple):
    """A shape is one term's effect on the score, which averages zero in the training rows.

    A curve or a table of levels has a height for each of the term's `position_names`, and a pair
    one for each place on its two axes. There is a first axis for the outputs: one for each class;
    or just one, for the positive of two classes or for a number. A word's height is its
    coefficient, and its share is its feature's variance.
    """

    term: Term
    name: str
    kind: Literal["curve", "levels", "pair", "words"]
    importance: float  # This is the standard deviation of its share of the score.
    heights: Floats
    errors: Floats  # These are the heights' standard errors. Pairs and words have none.
    shares: Floats  # of the training rows, at each height


def is_additive(model: BaseEstimator) -> bool:
    """Return whether this is a fitted additive estimator, or a `TableModel` that chose one."""
    return isinstance(getattr(model, "estimator_", None), BasisModel)


def terms_of(model: BaseEstimator) -> list[Term]:
    return model.encoders_ if hasattr(model, "encoders_") else model.terms_


def scored_classes(model: BaseEstimator) -> list[int]:
    """Return the place in `classes_` of each of the shapes' outputs, or nothing for a number."""
    present = np.asarray(getattr(model.estimator_, "classes_", ())).tolist()
    return [present[getattr(model, "positive_", 1)]] if len(present) == 2 else present


def shapes_of(
    model: BaseEstimator, terms: list[Term] | None = None, *, missing_times: bool = False
) -> list[Shape]:
    """Return an additive model's shapes. A time's curve includes its trend.

    Any `terms` stand for the model's own, with other names and units. With `missing_times`, a
    time's curve has a last height for any that are missing, as a number's always has.
    """
    inner, terms, found = model.estimator_, terms or terms_of(model), []
    variances = dict(by_term(terms, inner.feature_spreads_**2))
    coef = np.atleast_2d(inner.coef_).T * (-1 if getattr(model, "positive_", 1) == 0 else 1)
    lines = by_term(terms, np.c_[coef, inner.feature_means_])
    trends = {t.column: own for t, own in lines if isinstance(t, NumberTerm)}
    means = (own for _, own in by_term(terms, inner.feature_means_))
    known = zip(means, inner.importances_.tolist(), inner.errors_, inner.shares_, strict=True)
    for (term, own), (mean, importance, errors, shares) in zip(
        by_term(terms, coef), known, strict=True
    ):
        name = visible(f"{term.name} {getattr(term, 'part', '')}")
        if isinstance(term, PairTerm):
            table = (own - mean @ own).T.reshape(-1, *term.shape)
            found.append(
                Shape(term, name, "pair", importance, table, errors, mean.reshape(term.shape))
            )
        elif isinstance(term, CurveTerm | LevelTerm):
            heights = np.pad(own.T, ((0, 0), (term.n_positions - term.width, 0)))
            if isinstance(term, CurveTerm) and term.has_trend:
                heights = heights + np.outer(
                    trends[term.column][0, :-1], term.line.slope * term.knots
                )
            heights = heights - (heights @ shares)[:, None]
            kind: Literal["curve", "levels"] = "curve" if isinstance(term, CurveTerm) else "levels"
            shape = Shape(term, name, kind, importance, heights, errors, shares)
            if isinstance(term, CurveTerm) and term.has_trend:
                whole = shape
                for flag in trends[term.column][1:]:
                    whole = _with_missing_time(shape, term, flag[:-1], flag[-1])
                importance = float(np.sqrt((whole.heights**2 @ whole.shares).mean()))
                shape = (whole if missing_times else shape)._replace(importance=importance)
            found.append(shape)
        elif term.is_sparse:
            found.append(Shape(term, name, "words", importance, own.T, errors, variances[term]))
    return sorted(found, key=lambda shape: -shape.importance)


def at_median(curve: CurveTerm) -> Floats:
    """Return each knot's share of a missing time, which the curve takes for the median."""
    places = np.arange(len(curve.knots))
    return (1 - np.abs(places - np.interp(curve.line.median, curve.knots, places))).clip(0)


def _with_missing_time(shape: Shape, curve: CurveTerm, jump: Floats, share: float) -> Shape:
    """Set apart the missing times, which the curve takes for the median and its trend flags."""
    heights = np.c_[shape.heights, shape.heights @ at_median(curve) + jump]
    return shape._replace(
        term=replace(curve, line=replace(curve.line, has_flag=True)),
        heights=heights - share * jump[:, None],
        errors=np.c_[shape.errors, np.full(len(heights), np.nan)],
        shares=np.append(shape.shares - share * at_median(curve), share).clip(0),
    )


def labels_of(shape: Shape) -> list[str]:
    """Return a name for each of a shape's heights, such as "age at 40" or "plan = Pro"."""
    if isinstance(term := shape.term, LevelTerm):
        return [f"{term.title} = {name}" for name in term.position_names()]
    return term.features().names
