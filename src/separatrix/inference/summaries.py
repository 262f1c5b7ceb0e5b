"""`summary` lists a model's effects, with errors and likelihood statistics where they are valid."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from separatrix.inference import errors, likelihood, overall, term_summary
from separatrix.inference.display import Displayed
from separatrix.inference.marginal import marginal_effects
from separatrix.inference.model_fit import ModelFit, Values, model_fit
from separatrix.inference.sentences import enters_once, sentence
from separatrix.inference.validity import why_no_errors
from separatrix.io.spelling import figure, listed
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.runtime.threads import own_threads

_TITLES = {
    **{"n_rows": "Rows", "n_groups": "Groups", "accuracy": "Accuracy", "r2": "R²"},
    **{"adjusted_r2": "Adjusted R²", "d2": "Deviance explained", "pseudo_r2": "McFadden's R²"},
    **{"f_statistic": "F", "likelihood_ratio": "Likelihood ratio", "wald_statistic": "Wald"},
    **{"model_p_value": "p", "log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"},
    **{"dispersion": "Dispersion", "margin": "Margin", "n_support": "Support vectors"},
}
_FEW_GROUPS = 30


class _Evidence(NamedTuple):
    """What a summary's errors came from, for whatever is asked of it later."""

    fit: ModelFit
    inference: errors.Inference  # of the rows that are not separated
    level: float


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
        NaN errors mark an offset, a term that others can stand in for, or one that separates rows.
    covariance : ndarray
        Of the estimates, in the order of `to_frame`. Its diagonal is the square of `std_error`.
    odds_ratio : ndarray
    rate_ratio, rate_ratio_lower, rate_ratio_upper : ndarray
        With a log link, what one more of the term multiplies the mean by, and its interval.
    standardised : ndarray
        For one standard deviation of the term; in regression, in those of the target.
    sentences : list of str
        Each effect in plain words, the largest first. A column that is in several terms has none.
    r2, adjusted_r2, f_statistic, pseudo_r2, likelihood_ratio, model_p_value : float
    deviance, log_likelihood, aic, bic, accuracy, margin, n_support, n_rows, n_groups : float
    wald_statistic : float
        With robust errors and a fixed dispersion, the chi-squared that gives `model_p_value`.
    d2, dispersion : float
        For a Poisson, gamma or Tweedie model: the share of the deviance that it explains, and
        Pearson's chi-squared over its degrees of freedom.
    terms : DataFrame
        An additive model has this in place of the arrays: each term's `importance`, its `lowest`
        and `highest` effect with their intervals and places, and its `description`.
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
    rate_ratio: Floats | None = None
    rate_ratio_lower: Floats | None = None
    rate_ratio_upper: Floats | None = None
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
    d2: float | None = None
    dispersion: float | None = None
    wald_statistic: float | None = None
    n_groups: int | None = None
    terms: pd.DataFrame | None = None
    _evidence: _Evidence | None = None

    @property
    def covariance(self) -> Floats | None:
        if self._evidence is None:
            return None
        inference = self._evidence.inference
        found = inference.factor @ inference.covariance @ inference.factor.T
        return (found + found.T) / 2

    def marginal_effects(self, *, discrete: bool = False) -> pd.DataFrame:
        """Return what one more of each term adds to the prediction, on average over the rows.

        The prediction is the mean, or a class's probability. A level is compared with its
        reference, and a number has a derivative. A term that cannot change alone has NaN.

        Parameters
        ----------
        discrete : bool, default=False
            Whether a numeric column of zeros and ones goes from 0 to 1, in place of a derivative.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `statistic`, `p_value`, `lower` and `upper` for each term.
        """
        with own_threads(None):
            return marginal_effects(*self._require_errors("Marginal effects need"), discrete)

    def likelihood_ratio_test(self, other: Summary) -> likelihood.LikelihoodRatio:
        """Test whether the larger of two nested models, of the same rows, fits better.

        Parameters
        ----------
        other : Summary
            Of a model with fewer terms than this one, or with more.

        Returns
        -------
        LikelihoodRatio
            `statistic`, `df` and `p_value`; and with an estimated dispersion, `f_statistic` and
            `f_p_value`.
        """
        if not isinstance(other, Summary):
            raise TypeError(f"Pass the other model's summary, not a {type(other).__name__}.")
        both = (each._require_errors("A likelihood-ratio test needs") for each in (self, other))
        with own_threads(None):
            return likelihood.likelihood_ratio(*((each.fit, each.inference) for each in both))

    def _require_errors(self, what: str) -> _Evidence:
        if self._evidence is None:
            raise ValueError(f"{what} a model with valid errors. {self.notes[0]}")
        return self._evidence

    def _arrays(self) -> dict[str, Floats]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each term, and with several outputs for each of those too."""
        if self.terms is not None:
            return self.terms.copy()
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
        if self.rate_ratio_lower is not None:  # One interval is enough.
            frame = frame.drop(columns=["lower", "upper"])
        if self.estimate is not None and self.p_value is None:
            frame = frame[frame["estimate"] != 0]
            sizes = frame["standardised"].abs().fillna(np.inf).to_numpy()
            frame = frame.iloc[np.argsort(-sizes, kind="stable")]
        dropped = f"Dropped, with a coefficient of zero: {listed(self.dropped)}."
        notes = [dropped, *self.notes] if self.dropped else self.notes
        texts = ["\n".join(each) for each in (self.sentences[:5], notes) if each]
        tables = [frame][: len(frame)] if self.terms is None else term_summary.shown(self.terms)
        return [f"{self.title}\n{statistics}", *tables, *texts]


def summary(
    model: BaseEstimator,
    X: MatrixLike,
    y: Values,
    *,
    sample_weight: Values = None,
    weights: str = "relative",
    robust: bool | str = False,
    groups: Values = None,
    overdispersed: bool = False,
    level: float = 0.95,
) -> Summary:
    """Return a fitted model's effects, with errors and p-values wherever those are valid.

    They are valid with no penalty: for least squares, binary or multinomial logistic regression,
    and Poisson, gamma or Tweedie regression.

    Parameters
    ----------
    model : an estimator, a `TableModel`, a pipeline or a search
    X, y, sample_weight
        What it was fitted on.
    weights : {"relative", "counts"}, default="relative"
        What `sample_weight` means. Relative weights have no scale: they are precisions, and call
        for robust errors in logistic or Poisson regression. Counts are repeated rows.
    robust : bool or {"HC0", "HC1", "HC2", "HC3"}, default=False
        Whether errors allow for uneven spread, or a model that is only roughly right. True is "HC3"
        for least squares, and "HC0" for the other models, which have no "HC2" or "HC3".
    groups : array-like or str, default=None
        A label for each row, or the name of a column of X. Errors are then clustered: they allow
        for any dependence among rows that share a label.
    overdispersed : bool, default=False
        Whether a Poisson model's errors are scaled by the dispersion of its residuals.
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
    if groups is not None and isinstance(robust, str):
        raise ValueError(f"robust={robust!r} is for independent rows. Pass it or groups, not both.")
    fit = model_fit(model, X, y, sample_weight).with_weights_as(weights).with_groups(groups, X)
    if overdispersed and fit.classes:
        raise ValueError("overdispersed is for counts. For classes, pass robust=True or groups.")
    return summarise(replace(fit, is_overdispersed=bool(overdispersed)), robust, level)


def summarise(fit: ModelFit, robust: bool | str = False, level: float = 0.95) -> Summary:
    fit = fit if fit.weights.all() else fit.take(np.flatnonzero(fit.weights))
    if not fit.has_counts:  # They get a mean of one, so that their scale plays no part.
        shares = fit.weights / fit.weights.max()
        fit = replace(fit, weights=shares / shares.mean())
    kind = "Additive model" if fit.is_additive else type(fit.estimator).__name__
    found = Summary(f"{kind} for {fit.target}", int(fit.counts.sum()))
    vars(found).update(overall.goodness_of_fit(fit))
    if fit.is_additive:
        vars(found).update(term_summary.of_terms(fit, level))
        return found
    if not fit.is_linear:
        found.notes.append("This model is not linear, so it has no effects to list.")
        return found
    found.names = ["intercept"] * fit.has_intercept + fit.terms.names.tolist()
    found.outputs = fit.outputs
    found.estimate = fit.in_users_units(np.vstack([fit.coef.T, fit.intercept]))
    reason, bounded = why_no_errors(fit), fit
    if reason is None and not fit.estimator.certificate_.converged:
        if (rows := errors.unseparated_rows(fit)) is None:
            cause = "the classes are separable, or " * bool(fit.classes)
            reason = f"{cause}the fit stopped short of its optimum."
        else:
            bounded, count = fit.take(rows), len(fit.y) - len(rows)
            what = (
                f"give away {count:,} rows' class"
                if fit.classes
                else f"single out {count:,} rows that are all zero"
            )
            found.notes.append(f"Some terms {what}, and have no bound.")
    if reason:
        found.notes.append(f"There are no p-values, because {reason}")
        found.dropped = fit.terms.names[~fit.coef.any(axis=0)].tolist()
    else:
        _add_errors(found, fit, bounded, robust, level)
    if fit.offset is not None:
        found.notes.append(f"{fit.terms.names[fit.offset]} is an offset, so it is not estimated.")
    _add_effects(found, fit)
    if len(found.outputs) == 1:
        vars(found).update({name: each[:, 0] for name, each in found._arrays().items()})
    return found


def p_values(fit: ModelFit) -> dict[str, float]:
    """Return the p-value of each term that has a valid one, for a model with one score."""
    found = summarise(fit)
    is_valid = found.p_value is not None and found.p_value.ndim == 1
    return found.to_frame()["p_value"].dropna().to_dict() if is_valid else {}


def _add_errors(
    found: Summary, fit: ModelFit, bounded: ModelFit, robust: bool | str, level: float
) -> None:
    """Add what can be inferred from the `bounded` rows, which are those that have an optimum."""
    is_squares = fit.family.name == "gaussian"
    if not is_squares and robust in ("HC2", "HC3"):
        raise ValueError(f"robust={robust!r} is for least squares.")
    if bounded.n_groups == 1:
        raise ValueError("Clustered errors need at least two groups.")
    # A known dispersion cannot absorb the scale of relative weights.
    is_uneven = fit.family.dispersion and not np.array_equal(fit.counts, fit.weights)
    is_robust = bool(robust or is_uneven or fit.n_groups)
    kind = robust if isinstance(robust, str) else "HC3" if is_squares else "HC0"
    with own_threads(None):
        inference = errors.infer(bounded, kind, is_robust)
        # Terms that separate rows have no errors, but they are among the model's parameters.
        rank = (inference.basis if bounded is fit else errors.span_of(fit).basis).shape[1]
    found._evidence = _Evidence(fit, inference, level)
    found.robust_std_error = inference.errors(inference.sandwich)
    error = found.robust_std_error if is_robust else inference.errors(inference.classical)
    vars(found).update(inference.tests(inference.estimate, error, level))
    vars(found).update(overall.statistics(fit, inference, rank))
    if not inference.has_constant:
        null = "a score of zero" if fit.offset is None else "its offset alone"
        found.notes.append(f"The model has no constant, so its fit is compared with {null}.")
    if len(fit.coef) > 1:
        found.outputs = fit.classes[1:]
        found.notes.append(f"Each class is compared with {fit.classes[0]}.")
    if aliased := np.array(found.names)[inference.is_aliased].tolist():
        found.notes.append(f"The rows do not pin down {listed(aliased)}, so these have no errors.")
    if count := bounded.n_groups:
        found.n_groups = count
        warning = " With so few, they tend to be too small." * (count < _FEW_GROUPS)
        found.notes.append(f"Errors are clustered, in {count:,} groups.{warning}")
    elif is_robust:
        found.notes.append(f"Errors are robust ({kind}).")
    if not fit.classes and not is_squares:
        found.dispersion, notes = overall.dispersion(inference)
        found.notes += notes


def _add_effects(found: Summary, fit: ModelFit) -> None:
    """Add the standardised effects, any odds ratios or rate ratios, and the sentences."""
    assert found.estimate is not None
    own = slice(int(fit.has_intercept), None)
    spreads = np.r_[[np.nan] * fit.has_intercept, fit.terms.per_user_unit(fit.spreads)]
    found.standardised = found.estimate * spreads[:, None]
    if fit.link.name == "identity" and not fit.classes:
        found.standardised /= math.sqrt(np.cov(fit.y, aweights=fit.weights, ddof=0)) or 1
    is_fixed = np.arange(len(spreads)) - fit.has_intercept == fit.offset
    found.standardised[is_fixed] = np.nan
    sizes = np.nan_to_num(np.abs(found.standardised[own]))
    if found.std_error is not None:
        sizes[np.isnan(found.std_error[own])] = 0
    sizes[~enters_once(fit)] = 0
    effects, outputs = found.estimate[own], found.outputs

    def ratios(logs: Floats | None) -> Floats | None:
        return (
            None
            if logs is None
            else np.where(is_fixed[:, None], np.nan, np.exp(logs.clip(-700, 700)))
        )

    if fit.link.name == "log":
        found.rate_ratio = ratios(found.estimate)
        found.rate_ratio_lower, found.rate_ratio_upper = ratios(found.lower), ratios(found.upper)
    if fit.link.name == "logit":
        found.odds_ratio = ratios(found.estimate)
        if len(fit.classes) > 2:
            rival = "the rest" if found.std_error is None else fit.classes[0]
            if found.std_error is None and getattr(fit.estimator, "multi_class", "") != "ovr":
                rival, effects = "the average class", effects - effects.mean(axis=1, keepdims=True)
            outputs = [f"{each} against {rival}" for each in outputs]
    for flat in np.argsort(-sizes.ravel(), kind="stable")[: min(200, np.count_nonzero(sizes))]:
        term, k = divmod(int(flat), sizes.shape[1])
        ends = [each[own][term, k] for each in (found.lower, found.upper) if each is not None]
        found.sentences.append(sentence(fit, term, outputs[k], effects[:, k], ends))
