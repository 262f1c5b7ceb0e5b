"""Average marginal effects say what a term does to the prediction, in the prediction's own units.

For a number, the effect is the mean over the rows of the prediction's derivative. For a flag, it is
the mean difference between the predictions with and without it. Errors are by the delta method:
the effect's gradient with respect to the coefficients, on each side of their covariance.
"""

import numpy as np
import pandas as pd
from scipy import special

from separatrix.design import Design, make_design
from separatrix.inference.errors import Inference, standard_errors
from separatrix.inference.model_fit import ModelFit
from separatrix.inference.sentences import enters_once, sibling_levels
from separatrix.runtime.arrays import Floats


def _means(fit: ModelFit, scores: Floats) -> tuple[Floats, Floats]:
    """Return the predictions by row and outcome, and their derivatives by each score."""
    if fit.link.name == "logit":
        means = special.softmax(np.c_[np.zeros(len(scores)), scores], axis=1)
        slopes = means[:, :, None] * (np.eye(means.shape[1]) - means[:, None])[:, :, 1:]
        return means, slopes
    means = fit.link.inverse(scores)
    return means, (means if fit.link.name == "log" else np.ones_like(means))[:, :, None]


def _bends(fit: ModelFit, means: Floats, slopes: Floats, outcome: int) -> Floats:
    """Return one outcome's second derivatives, by row and by two scores."""
    if fit.link.name != "logit":
        return slopes * (fit.link.name == "log")
    lead = (np.eye(means.shape[1])[outcome] - means)[:, 1:]
    return means[:, outcome, None, None] * (lead[:, :, None] * lead[:, None] - slopes[:, 1:])


def _averages(design: Design, shares: Floats, values: Floats) -> Floats:
    """Return the mean of each raw column, any ones last, times each entry of the rows' values."""
    weighted = shares[:, None] * values.reshape(len(values), -1)
    sums = design.column_sums(np.ascontiguousarray(weighted))
    return np.moveaxis(sums.reshape(-1, *values.shape[1:]), 0, -1)


def _derivatives(fit: ModelFit, design: Design, raw: Floats) -> tuple[Floats, Floats]:
    """Return each feature's effect on each outcome, and its gradient by score and column."""
    shares, count = fit.weights / fit.weights.sum(), design.n_features
    means, slopes = _means(fit, design.multiply(raw))
    coef, slope = raw[:count], np.tensordot(shares, slopes, 1)
    bends = [_averages(design, shares, _bends(fit, means, slopes, k)) for k in range(len(slope))]
    gradients = np.einsum("jl,klmi->jkmi", coef, bends)
    gradients[np.arange(count), :, :, np.arange(count)] += slope
    units = fit.terms.slopes
    return coef @ slope.T * units[:, None], gradients * units[:, None, None, None]


def _difference(fit: ModelFit, design: Design, raw: Floats, term: int) -> tuple[Floats, Floats]:
    """Return a flag's effect and its gradient. The other levels of its column are off for both."""
    shares, terms = fit.weights / fit.weights.sum(), fit.terms
    flags = sibling_levels(fit, term) if terms.kinds[term] == "level" else np.array([term])
    others = raw.copy()
    others[flags] = 0
    rest, found = design.multiply(others), []
    for values in (
        terms.shifts[flags] + terms.slopes[flags] * (flags == term),
        terms.shifts[flags],
    ):
        means, slopes = _means(fit, rest + values @ raw[flags])
        gradient = _averages(design, shares, slopes)
        gradient[:, :, flags] = np.tensordot(shares, slopes, 1)[:, :, None] * values
        found.append((shares @ means, gradient))
    return found[0][0] - found[1][0], found[0][1] - found[1][1]


def _is_flag(fit: ModelFit, term: int) -> bool:
    values = fit.terms.to_user(fit.column(term), term)
    return bool((np.minimum(np.abs(values), np.abs(values - 1)) < 1e-6).all())


def marginal_effects(
    fit: ModelFit, inference: Inference, level: float, discrete: bool
) -> pd.DataFrame:
    if fit.link.name not in ("identity", "log", "logit"):
        raise ValueError(f"Marginal effects are not known for the link {fit.link.name!r}.")
    design, raw = make_design(fit.X, fit.has_intercept, False), inference.raw
    effects, gradients = _derivatives(fit, design, raw)
    is_known = enters_once(fit) & ~inference.is_aliased[int(fit.has_intercept) :]
    for term in np.flatnonzero(is_known).tolist():
        kind = fit.terms.kinds[term]
        if kind == "level":
            # A level can be compared only with a reference, which is where every flag is off.
            flags = sibling_levels(fit, term)
            is_known[term] = fit.terms.to_user(fit.moments[0][flags], flags).sum() < 1 - 1e-9
        if kind in ("level", "missing") or (discrete and _is_flag(fit, term)):
            effects[term], gradients[term] = _difference(fit, design, raw, term)
    jacobian = (gradients @ inference.basis).reshape(effects.size, -1)
    errors = standard_errors(jacobian, inference.covariance).reshape(effects.shape)
    effects[~is_known] = errors[~is_known] = np.nan
    terms = np.flatnonzero(np.arange(len(effects)) != fit.offset)
    index = pd.Index(fit.terms.names[terms].tolist(), name="term")
    outcomes = slice(-1, None)
    if len(fit.classes) > 2:
        outcomes = slice(None)
        index = pd.MultiIndex.from_product([fit.classes, index], names=["class", "term"])
    estimate, error = (each[terms, outcomes].ravel("F") for each in (effects, errors))
    return pd.DataFrame(inference.tests(estimate, error, level), index)
