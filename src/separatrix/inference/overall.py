"""Compute the statistics of a whole fit that has valid errors, as a summary lists them."""

import math

import numpy as np
from scipy import stats

from separatrix.inference.errors import Inference
from separatrix.inference.likelihood import log_likelihood, null_deviance, overdispersion
from separatrix.inference.model_fit import ModelFit, dense
from separatrix.objective.r_squared import r_squared, sums_of_squares


@np.errstate(divide="ignore", invalid="ignore")
def statistics(fit: ModelFit, inference: Inference, rank: int) -> dict[str, float]:
    """Return the deviance, the likelihood, and how they compare with a constant's, by name."""
    deviance, null = np.float64(inference.deviance), null_deviance(fit, inference.has_constant)
    n_rows, size = fit.counts.sum(), rank * inference.raw.shape[1]
    found: dict[str, float] = {"deviance": deviance}
    if (own := log_likelihood(inference.fit, deviance, inference.dispersion)) is not None:
        found |= {"log_likelihood": own, "aic": 2 * size - 2 * own}
        found["bic"] = math.log(n_rows) * size - 2 * own
        if fit.family.dispersion:
            found["pseudo_r2"] = 1 - own / (own - (null - deviance) / 2)
    if inference.has_constant and not np.ptp(fit.y) and not np.ptp(fit.offsets):
        return found  # A constant leaves only rounding to explain.
    if fit.family.name == "gaussian":
        found["r2"] = 1 - deviance / null
        freedom = n_rows - inference.has_constant
        found["adjusted_r2"] = 1 - deviance / null * freedom / (n_rows - size)
    elif not fit.classes:
        found["d2"] = 1 - deviance / null
    return found | _test(fit, inference, rank, (null - deviance) / inference.dispersion)


def _test(fit: ModelFit, inference: Inference, rank: int, statistic: float) -> dict[str, float]:
    """Test the fall in scaled deviance: by chi-squared if the dispersion is known, else by F.

    Where errors are robust, Wald's statistic takes its place.
    """
    found: dict[str, float] = {}
    if fit.family.dispersion and not fit.n_groups and np.array_equal(fit.counts, fit.weights):
        found["likelihood_ratio"] = statistic
    if inference.is_robust:
        statistic, rank = inference.wald, inference.basis.shape[1]
    tested = (rank - inference.has_constant) * inference.raw.shape[1]
    if not tested or np.isnan(statistic):
        return found
    if fit.family.dispersion:
        found |= {"wald_statistic": statistic} if inference.is_robust else {}
        return found | {"model_p_value": float(stats.chi2.sf(statistic, tested))}
    freedom = inference.fit.n_groups - 1 if fit.n_groups else inference.freedom
    p_value = float(stats.f.sf(statistic / tested, tested, freedom))
    return {"f_statistic": statistic / tested, "model_p_value": p_value}


def dispersion(inference: Inference) -> tuple[float, list[str]]:
    """Return Pearson's dispersion and, for counts, any note on what it means for the errors."""
    fit = inference.fit
    score = fit.X @ inference.raw[: fit.X.shape[1], 0] + inference.raw[-1, 0] * fit.has_intercept
    ratio = fit.family.pearson(fit.y, fit.weights, score) / inference.freedom
    if fit.family.name != "poisson":
        return ratio, []
    if not fit.family.dispersion:
        note = f"Errors allow for a dispersion of {ratio:.3g} (quasi-Poisson)."
        return ratio, [] if inference.is_robust else [note]
    is_large = np.array_equal(fit.counts, fit.weights) and ratio > 1.1
    if not is_large or overdispersion(fit.y, fit.link.inverse(score), fit.counts) > 0.01:
        return ratio, []
    note = f"The counts are overdispersed: they vary {ratio:.3g} times as much as a Poisson model "
    remedy = f"So errors should be about {ratio**0.5:.3g} times as large. For such errors, pass "
    remedy += "overdispersed=True or robust=True to summary."
    remedy = "These errors allow for that." if inference.is_robust else remedy
    return ratio, [f"{note}expects. {remedy}"]


def goodness_of_fit(fit: ModelFit) -> dict[str, float]:
    """Return how well any model fits these rows, and an SVM's support and margin."""
    found: dict[str, float] = {}
    if fit.classes:
        found["accuracy"] = float(np.average(fit.predicted() == fit.y, weights=fit.weights))
    else:
        squared_error, spread = sums_of_squares(fit.y, fit.predicted(), fit.weights)
        if spread:
            found["r2"] = float(r_squared(squared_error, spread))
        if fit.family.name != "gaussian" and np.ptp(fit.y):
            deviance = fit.family.deviance(fit.coded_targets, fit.weights, fit.raw_scores())
            found["d2"] = 1 - deviance / null_deviance(fit, has_constant=True)
    if hasattr(fit.estimator, "support_"):
        found["n_support"] = len(fit.estimator.support_)
        if fit.classes and fit.coef.any():
            found["margin"] = float(2 / np.linalg.norm(dense(fit.estimator.coef_), axis=1).max())
    return found
