"""`summary` lists a model's effects, with errors and likelihood statistics where they are valid."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from separatrix.inference import errors
from separatrix.inference.display import Displayed
from separatrix.inference.model_fit import ModelFit, Values, dense, model_fit
from separatrix.inference.sentences import enters_once, sentence
from separatrix.io.spelling import figure, listed
from separatrix.objective.r_squared import r_squared, sums_of_squares
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.runtime.threads import own_threads

_TITLES = {
    **{"n_rows": "Rows", "accuracy": "Accuracy", "r2": "R²", "adjusted_r2": "Adjusted R²"},
    **{"pseudo_r2": "McFadden's R²", "f_statistic": "F", "likelihood_ratio": "Likelihood ratio"},
    **{"model_p_value": "p", "log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"},
    **{"margin": "Margin", "n_support": "Support vectors"},
}


@dataclass(repr=False, eq=False)
class Summary(Displayed):
    """What a model has learned. Whatever does not apply to it, or would not be valid, is None.

    Attributes
    ----------
    names : list of str
        The terms, with any intercept first. Each array has a row for each.
    outputs : list of str
        The target or class that the effects are on. With several, arrays have a column for each.
    estimate, std_error, statistic, p_value, lower, upper, robust_std_error : ndarray
        NaN errors mark a term that others can stand in for, or that separates some rows.
    odds_ratio : ndarray
    standardised : ndarray
        For one standard deviation of the term; in regression, in those of the target.
    sentences : list of str
        Each effect in plain words, the largest first. A column that is in several terms has none.
    r2, adjusted_r2, f_statistic, pseudo_r2, likelihood_ratio, model_p_value : float
    deviance, log_likelihood, aic, bic, accuracy, margin, n_support, n_rows : float
    dropped : list of str
        Terms whose coefficient is zero.
    notes : list of str
    """

    title: str
    n_rows: float
    names: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    estimate: Floats | None = None
    std_error: Floats | None = None
    statistic: Floats | None = None
    p_value: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    robust_std_error: Floats | None = None
    odds_ratio: Floats | None = None
    standardised: Floats | None = None
    sentences: list[str] = field(default_factory=list)
    accuracy: float | None = None
    r2: float | None = None
    adjusted_r2: float | None = None
    pseudo_r2: float | None = None
    f_statistic: float | None = None
    likelihood_ratio: float | None = None
    model_p_value: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    margin: float | None = None
    n_support: int | None = None
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    deviance: float | None = None

    def _arrays(self) -> dict[str, Floats]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each term, and with several outputs for each of those too."""
        index = pd.Index(self.names, name="term")
        if len(self.outputs) > 1:
            index = pd.MultiIndex.from_product([self.outputs, self.names], names=["class", "term"])
        return pd.DataFrame({name: each.ravel("F") for name, each in self._arrays().items()}, index)

    @property
    def facts(self) -> dict[str, str]:
        """The statistics of the whole fit as text, by title."""
        known = {title: v for k, title in _TITLES.items() if (v := getattr(self, k)) is not None}
        return {k: f"{v:,}" if isinstance(v, int) else figure(v) for k, v in known.items()}

    def _parts(self) -> list[str | pd.DataFrame]:
        statistics = ", ".join(f"{title} {value}" for title, value in self.facts.items())
        frame = self.to_frame().drop(columns=["statistic", "robust_std_error"], errors="ignore")
        if self.estimate is not None and self.p_value is None:
            frame = frame[frame["estimate"] != 0]
            sizes = frame["standardised"].abs().fillna(np.inf).to_numpy()
            frame = frame.iloc[np.argsort(-sizes, kind="stable")]
        dropped = f"Dropped, with a coefficient of zero: {listed(self.dropped)}."
        notes = [dropped, *self.notes] if self.dropped else self.notes
        texts = ["\n".join(each) for each in (self.sentences[:5], notes) if each]
        return [f"{self.title}\n{statistics}", *[frame][: len(frame)], *texts]


def summary(
    model: BaseEstimator,
    X: MatrixLike,
    y: Values,
    *,
    sample_weight: Values = None,
    weights: str = "relative",
    robust: bool | str = False,
    level: float = 0.95,
) -> Summary:
    """Return a fitted model's effects, with errors and p-values wherever those are valid.

    They are valid for unpenalised least squares, and binary or multinomial logistic regression.

    Parameters
    ----------
    model : an estimator, a `TableModel`, a pipeline or a search
    X, y, sample_weight
        What it was fitted on.
    weights : {"relative", "counts"}, default="relative"
        What `sample_weight` means. Relative weights have no scale: they are precisions for least
        squares, and call for robust errors in logistic regression. Counts are repeated rows.
    robust : bool or {"HC0", "HC1", "HC2", "HC3"}, default=False
        Whether errors allow for uneven spread, or a model that is only roughly right. True is "HC3"
        for least squares, and "HC0" for logistic regression, which has no "HC2" or "HC3".
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import pandas as pd
    >>> from separatrix import LinearRegression, summary
    >>> X = pd.DataFrame({"years": [1, 2, 3, 4, 5]})
    >>> pay = pd.Series([31, 38, 43, 51, 55.5], name="pay")
    >>> found = summary(LinearRegression().fit(X, pay), X, pay)
    >>> found.std_error.round(2).tolist()
    [0.94, 0.28]
    >>> found.sentences[0]
    'One more in years, all else equal, adds 6.2 to pay (5.3 to 7.1).'
    """
    kinds = errors.ROBUST_KINDS
    if not 0 < level < 1 or robust not in (True, False, *kinds):
        raise ValueError(f"level must lie between 0 and 1, and robust be a bool or in {kinds}.")
    if y is None:
        raise ValueError("A summary needs y.")
    return summarise(model_fit(model, X, y, sample_weight).with_weights_as(weights), robust, level)


def summarise(fit: ModelFit, robust: bool | str = False, level: float = 0.95) -> Summary:
    fit = fit if fit.weights.all() else fit.take(np.flatnonzero(fit.weights))
    if not fit.has_counts:  # They get a mean of one, so that their scale plays no part.
        shares = fit.weights / fit.weights.max()
        fit = replace(fit, weights=shares / shares.mean())
    found = Summary(f"{type(fit.estimator).__name__} for {fit.target}", int(fit.counts.sum()))
    _add_goodness_of_fit(found, fit)
    if not fit.is_linear:
        found.notes.append("This model is not linear, so it has no effects to list.")
        return found
    found.names = ["intercept"] * fit.has_intercept + fit.terms.names.tolist()
    found.outputs = fit.outputs
    found.estimate = fit.in_users_units(np.vstack([fit.coef.T, fit.intercept]))
    reason, bounded = errors.why_no_errors(fit), fit
    if reason is None and not fit.estimator.certificate_.converged:
        if (rows := errors.unseparated_rows(fit)) is None:
            reason = "the classes are separable, or the fit stopped short of its optimum."
        else:
            bounded, count = fit.take(rows), len(fit.y) - len(rows)
            found.notes.append(f"Some terms give away {count:,} rows' class, and have no bound.")
    if reason:
        found.notes.append(f"There are no p-values, because {reason}")
        found.dropped = fit.terms.names[~fit.coef.any(axis=0)].tolist()
    else:
        _add_errors(found, fit, bounded, robust, level)
    _add_effects(found, fit)
    if len(found.outputs) == 1:
        vars(found).update({name: each[:, 0] for name, each in found._arrays().items()})
    return found


def p_values(fit: ModelFit) -> dict[str, float]:
    """Return the p-value of each term that has a valid one, for a model with one score."""
    found = summarise(fit)
    is_valid = found.p_value is not None and found.p_value.ndim == 1
    return found.to_frame()["p_value"].dropna().to_dict() if is_valid else {}


def _add_goodness_of_fit(found: Summary, fit: ModelFit) -> None:
    if fit.classes:
        found.accuracy = float(np.average(fit.predicted() == fit.y, weights=fit.weights))
    else:
        squared_error, spread = sums_of_squares(fit.y, fit.predicted(), fit.weights)
        found.r2 = float(r_squared(squared_error, spread)) if spread else None
    if hasattr(fit.estimator, "support_"):
        found.n_support = len(fit.estimator.support_)
        if fit.classes and fit.coef.any():
            found.margin = float(2 / np.linalg.norm(dense(fit.estimator.coef_), axis=1).max())


def _add_errors(
    found: Summary, fit: ModelFit, bounded: ModelFit, robust: bool | str, level: float
) -> None:
    """Add what can be inferred from the `bounded` rows, which are those that have an optimum."""
    is_known = fit.family.dispersion is not None
    if is_known and robust in ("HC2", "HC3"):
        raise ValueError(f"robust={robust!r} is for least squares.")
    # A known dispersion cannot absorb the scale of relative weights.
    is_robust = bool(robust or (is_known and not np.array_equal(fit.counts, fit.weights)))
    kind = robust if isinstance(robust, str) else "HC0" if is_known else "HC3"
    with own_threads(None):
        inference = errors.infer(bounded, kind)
    estimate, error = inference.estimate, inference.robust if is_robust else inference.classical
    found.estimate, found.std_error, found.robust_std_error = estimate, error, inference.robust
    law = stats.norm() if is_known or is_robust else stats.t(fit.counts.sum() - inference.rank)
    half_width = law.ppf((1 + level) / 2) * error
    found.lower, found.upper = estimate - half_width, estimate + half_width
    with np.errstate(divide="ignore", invalid="ignore"):
        found.statistic = estimate / error
        found.p_value = 2 * law.sf(np.abs(estimate / error))
        _add_likelihood(found, fit, inference, is_robust)
    if not inference.has_constant:
        note = "The model has no constant, so its fit is compared with a score of zero."
        found.notes.append(note)
    if len(fit.coef) > 1:
        found.outputs = fit.classes[1:]
        found.notes.append(f"Each class is compared with {fit.classes[0]}.")
    if aliased := np.array(found.names)[inference.is_aliased].tolist():
        found.notes.append(f"The rows do not pin down {listed(aliased)}, so these have no errors.")
    if is_robust:
        found.notes.append(f"Errors are robust ({kind}).")


def _add_likelihood(
    found: Summary, fit: ModelFit, inference: errors.Inference, is_robust: bool
) -> None:
    """Compare the deviance with a constant's: by chi-squared if the dispersion is known, else F."""
    found.deviance = deviance = inference.deviance
    null = errors.null_deviance(fit, inference.has_constant)
    unexplained = np.float64(deviance) / null
    n_rows, outputs = fit.counts.sum(), inference.estimate.shape[1]
    size = inference.rank * outputs
    tested = size - inference.has_constant * outputs
    if dispersion := fit.family.dispersion:
        log_likelihood = -deviance / dispersion / 2
        if np.array_equal(fit.counts, fit.weights):
            found.likelihood_ratio = (null - deviance) / dispersion
            found.model_p_value = float(stats.chi2.sf(found.likelihood_ratio, tested))
    else:
        found.r2 = 1 - unexplained
        found.adjusted_r2 = 1 - unexplained * (n_rows - inference.has_constant) / (n_rows - size)
        wald = inference.robust_wald if is_robust else found.r2 / unexplained * (n_rows - size)
        found.f_statistic = wald / np.float64(tested)
        found.model_p_value = float(stats.f.sf(found.f_statistic, tested, n_rows - size))
        spread = n_rows * (np.log(2 * np.pi * deviance / n_rows) + 1)
        log_likelihood = float(np.log(fit.weights / fit.counts).sum() - spread) / 2
    # Any other family's likelihood has a term in y alone, which its deviance does not give.
    if fit.family.saturated is None:
        found.log_likelihood = log_likelihood
        found.pseudo_r2 = 1 - unexplained if dispersion else None
        found.aic = 2 * size - 2 * log_likelihood
        found.bic = math.log(n_rows) * size - 2 * log_likelihood


def _add_effects(found: Summary, fit: ModelFit) -> None:
    """Add the standardised effects, any odds ratios, and the sentences."""
    assert found.estimate is not None
    own = slice(int(fit.has_intercept), None)
    spreads = np.r_[[np.nan] * fit.has_intercept, fit.terms.per_user_unit(fit.spreads)]
    found.standardised = found.estimate * spreads[:, None]
    if fit.link.name == "identity" and not fit.classes:
        found.standardised /= math.sqrt(np.cov(fit.y, aweights=fit.weights, ddof=0)) or 1
    sizes = np.abs(found.standardised[own])
    if found.std_error is not None:
        sizes[np.isnan(found.std_error[own])] = 0
    sizes[~enters_once(fit)] = 0
    effects, outputs = found.estimate[own], found.outputs
    if fit.link.name == "logit":
        found.odds_ratio = np.exp(found.estimate.clip(-700, 700))
        if len(fit.classes) > 2:
            rival = "the rest" if found.std_error is None else fit.classes[0]
            if found.std_error is None and getattr(fit.estimator, "multi_class", "") != "ovr":
                rival, effects = "the average class", effects - effects.mean(axis=1, keepdims=True)
            outputs = [f"{each} against {rival}" for each in outputs]
    for flat in np.argsort(-sizes.ravel(), kind="stable")[: min(200, np.count_nonzero(sizes))]:
        term, k = divmod(int(flat), sizes.shape[1])
        ends = [each[own][term, k] for each in (found.lower, found.upper) if each is not None]
        found.sentences.append(sentence(fit, term, outputs[k], effects[:, k], ends))
