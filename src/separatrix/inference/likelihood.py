"""Judge a whole fit by its likelihood: against a constant, or against a model nested in it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from separatrix.inference.errors import Inference, span_of
from separatrix.inference.model_fit import ModelFit
from separatrix.runtime.arrays import Floats

_OUTSIDE = 1e-5  # More of a column than this, outside another model's span, is not rounding.


class LikelihoodRatio(NamedTuple):
    """A test of whether the larger of two nested models fits better than chance would have it.

    `statistic` is chi-squared on `df` degrees of freedom, which gives `p_value`. If the dispersion
    is estimated there is an F test too, which is the more accurate for few rows.
    """

    statistic: float
    df: int
    p_value: float
    f_statistic: float | None = None
    f_p_value: float | None = None


def null_deviance(fit: ModelFit, has_constant: bool) -> float:
    """Return the deviance of any offset plus the best constant, or else of the offset alone."""
    y, offsets = fit.coded_targets, fit.offsets
    scores = np.zeros((len(y), len(fit.coef))) + offsets[:, None]
    if has_constant:
        scores += fit.family.loss.best_constant(y, fit.weights)
        scores -= np.average(offsets, weights=fit.weights)

    def deviance(shift: float) -> float:
        return fit.family.deviance(y, fit.weights, scores + shift)

    if not has_constant or not (spread := float(np.ptp(offsets))):
        return deviance(0.0)
    step = spread if fit.link.name == "identity" else 1.0
    return float(optimize.minimize_scalar(deviance, (0.0, step)).fun)


def _log_density_at_mean(power: float, y: Floats, dispersion: Floats) -> Floats | None:
    """Return the log-density of each y if its mean is y, or None if it has no closed form."""
    if power in (0, 3):
        return -(np.log(2 * np.pi * dispersion) + special.xlogy(power, y)) / 2
    if power == 1:
        return (special.xlogy(y, y) - y - special.gammaln(y + 1)) / dispersion
    if power == 2:
        shape = 1 / dispersion
        exact = shape * np.log(shape) - shape - special.gammaln(shape)
        stirling = np.log(shape / (2 * np.pi)) / 2 - dispersion / 12  # It does not cancel.
        return np.where(shape < 1e4, exact, stirling) - np.log(y)
    if not 1 < power < 2:
        return None
    # A Poisson number of gamma amounts has Wright's function for its series (Dunn and Smyth).
    found, is_positive = np.zeros(len(y)), y > 0
    y, alpha = y[is_positive], (2 - power) / (power - 1)
    rate = y ** (2 - power) / ((2 - power) * dispersion[is_positive])
    with np.errstate(over="ignore"):
        series = special.log_wright_bessel(alpha, 0, rate * (rate * alpha) ** alpha)
    found[is_positive] = series - rate * (1 + alpha) - np.log(y)
    return found if np.isfinite(found).all() else None


def log_likelihood(fit: ModelFit, deviance: float, dispersion: float) -> float | None:
    """Return the log-likelihood of a fit with this deviance, or None if the family gives none."""
    family = fit.family
    if fit.classes:
        return -deviance / 2
    if family.power is None or (family.power == 1 and not family.dispersion):
        return None
    if family.name == "gaussian":  # Its dispersion's maximum-likelihood estimate is at hand.
        dispersion = deviance / fit.counts.sum()
    if not dispersion:
        return math.inf
    peaks = _log_density_at_mean(family.power, fit.y, dispersion * fit.counts / fit.weights)
    return None if peaks is None else float(fit.counts @ peaks - deviance / dispersion / 2)


def overdispersion(y: Floats, means: Floats, counts: Floats) -> float:
    """Return the p-value of Dean's score test that counts vary more than Poisson's law allows."""
    excess = ((y - means) ** 2 - y) / means.clip(1e-300)
    return float(stats.norm.sf(counts @ excess / np.sqrt(2 * counts.sum())))


def likelihood_ratio(*models: tuple[ModelFit, Inference]) -> LikelihoodRatio:
    """Test two fits, each given whole and with what was inferred from its unseparated rows."""
    (fit, inference), (other, theirs) = models
    if inference.is_robust or theirs.is_robust:
        raise ValueError(
            "A likelihood-ratio test does not hold where errors are robust or clustered, as they "
            "are with relative weights and a fixed dispersion. Use a Wald test, from `covariance`."
        )
    kinds = [
        (f.family.name, f.family.power, f.link.name, f.family.dispersion) for f in (fit, other)
    ]
    if kinds[0] != kinds[1]:
        raise ValueError("The models are not nested: their family, link or dispersion differs.")
    rows = [np.c_[each.y, each.weights, each.counts] for each in (fit, other)]
    if rows[0].shape != rows[1].shape or not np.allclose(rows[0], rows[1], rtol=1e-12, atol=0):
        raise ValueError("The models must be fitted on the same rows, targets and weights.")
    small, large = span_of(fit), span_of(other)
    if small.basis.shape[1] > large.basis.shape[1]:
        small, large, inference, theirs = large, small, theirs, inference
    # A random mix of the smaller model's columns lies in the larger's span only if each does.
    mix = np.random.default_rng(0).normal(size=(small.basis.shape[1], 2))
    probes = np.c_[small.problem.design.multiply(small.basis @ mix), fit.offsets - other.offsets]
    left = probes - large.problem.design.multiply(large.basis @ large.coordinates(probes))
    sizes = np.c_[probes[:, :2], np.abs(fit.offsets) + np.abs(other.offsets)]
    if (fit.weights @ left**2 > _OUTSIDE**2 * (fit.weights @ sizes**2)).any():
        raise ValueError(
            "The models are not nested: the smaller has a column, an intercept or an offset that "
            "the larger cannot express on these rows."
        )
    if not (df := (large.basis.shape[1] - small.basis.shape[1]) * theirs.raw.shape[1]):
        raise ValueError("The models have the same columns in effect, so there is nothing to test.")
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.float64(max(inference.deviance - theirs.deviance, 0))
        statistic = scaled = float(gain / theirs.dispersion)
        if fit.family.name == "gaussian":
            statistic = float(fit.counts.sum() * np.log1p(gain / theirs.deviance))
    found = statistic, df, float(stats.chi2.sf(statistic, df))
    if fit.family.dispersion:
        return LikelihoodRatio(*found)
    return LikelihoodRatio(*found, scaled / df, float(stats.f.sf(scaled / df, df, theirs.freedom)))
