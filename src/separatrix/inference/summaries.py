"""`summary`."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy

from separatrix.estimators.least_squares.ridge import LinearRegression, Ridge
from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores
from separatrix.inference.display import Displayed
from separatrix.inference.errors import (
    MOST_COEFFICIENTS,
    ROBUST_KINDS,
    Inference,
    infer,
    unseparated_rows,
)
from separatrix.inference.sentences import enters_once, sentence
from separatrix.inference.subject import Subject, subject_of
from separatrix.io.spelling import figure, listed
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import own_threads

_FACTS = {
    **{"n_rows": "Rows", "accuracy": "Accuracy", "r2": "R²", "adjusted_r2": "Adjusted R²"},
    **{"pseudo_r2": "McFadden's R²", "f_statistic": "F", "likelihood_ratio": "Likelihood ratio"},
    **{"model_p_value": "p", "log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"},
    **{"margin": "Margin", "n_support": "Support vectors"},
}
_ARRAYS = (
    "estimate std_error statistic p_value lower upper robust_std_error odds_ratio standardised"
)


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
    log_likelihood, aic, bic, accuracy, margin, n_support, n_rows : float
    dropped : list of str
        Terms whose coefficient is zero.
    notes : list of str
    """

    title: str
    n_rows: float
    names: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    estimate: Any = None
    std_error: Any = None
    statistic: Any = None
    p_value: Any = None
    lower: Any = None
    upper: Any = None
    robust_std_error: Any = None
    odds_ratio: Any = None
    standardised: Any = None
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

    def to_frame(self) -> pd.DataFrame:
        """A row for each term, and with several outputs for each of those too."""
        index = pd.Index(self.names, name="term")
        if len(self.outputs) > 1:
            index = pd.MultiIndex.from_product([self.outputs, self.names], names=["class", "term"])
        arrays = {name: getattr(self, name) for name in _ARRAYS.split()}
        return pd.DataFrame({k: v.ravel("F") for k, v in arrays.items() if v is not None}, index)

    @property
    def facts(self) -> dict[str, str]:
        values = {title: getattr(self, name) for name, title in _FACTS.items()}
        return {
            k: f"{v:,}" if isinstance(v, int) else figure(v)
            for k, v in values.items()
            if v is not None
        }

    def _parts(self) -> list[str | pd.DataFrame]:
        facts = ", ".join(f"{title} {value}" for title, value in self.facts.items())
        frame = self.to_frame().drop(columns=["statistic", "robust_std_error"], errors="ignore")
        if self.estimate is not None and self.p_value is None:
            frame = frame[frame["estimate"] != 0]
            frame = frame.iloc[
                np.argsort(-frame["standardised"].abs().fillna(np.inf).to_numpy(), kind="stable")
            ]
        dropped = [f"Dropped, with a coefficient of zero: {listed(self.dropped)}."] * bool(
            self.dropped
        )
        texts = ["\n".join(each) for each in (self.sentences[:5], dropped + self.notes) if each]
        return [f"{self.title}\n{facts}", *[frame][: len(frame)], *texts]


def summary(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    weights: str = "relative",
    robust: bool | str = False,
    level: float = 0.95,
) -> Summary:
    """A fitted model's effects, with errors and p-values wherever those are valid.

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
        Of the intervals.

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
    if not 0 < level < 1 or robust not in (True, False, *ROBUST_KINDS):
        raise ValueError(
            f"level must lie between 0 and 1, and robust be a bool or in {ROBUST_KINDS}."
        )
    if y is None:
        raise ValueError("A summary needs y.")
    return summarise(subject_of(model, X, y, sample_weight).with_weights_as(weights), robust, level)


def summarise(subject: Subject, robust: bool | str = False, level: float = 0.95) -> Summary:
    subject = subject if subject.weights.all() else subject.take(np.flatnonzero(subject.weights))
    is_uneven = not subject.has_counts and np.ptp(subject.weights) > 0
    if not subject.has_counts:  # they get a mean of one, so that their scale plays no part
        shares = subject.weights / subject.weights.max()
        subject = replace(subject, weights=shares / shares.mean())
    estimator, weights = subject.estimator, subject.weights
    counts = weights if subject.has_counts else np.ones(len(weights))
    found = Summary(f"{type(estimator).__name__} for {subject.target}", int(counts.sum()))
    _describe_fit(found, subject)
    if subject.coef is None:
        found.notes.append("This model is not linear, so it has no effects to list.")
        return found
    has_intercept = bool(getattr(estimator, "fit_intercept", True) or subject.intercept.any())
    found.names = ["intercept"] * has_intercept + subject.terms.names.tolist()
    found.outputs = subject.outputs
    intercept = subject.intercept + subject.coef @ subject.terms.shifts
    found.estimate = np.vstack([intercept, (subject.coef * subject.terms.slopes).T])[
        1 - has_intercept :
    ]
    reason, rows = _why_no_errors(subject), np.arange(len(weights))
    if reason is None and not estimator.certificate_.converged:
        if (kept := unseparated_rows(subject, has_intercept)) is None:
            reason = "the classes are separable, or the fit stopped short of its optimum."
        else:
            rows = kept
            found.notes.append(
                f"Some terms give away {len(weights) - len(rows):,} rows' class, and have no bound."
            )
    if reason:
        found.notes.append(f"There are no p-values, because {reason}")
        found.dropped = subject.terms.names[~subject.coef.any(axis=0)].tolist()
    else:
        if subject.classes and robust in ("HC2", "HC3"):
            raise ValueError(f"robust={robust!r} is for least squares.")
        is_robust = bool(robust) or bool(subject.classes and is_uneven)
        kind = robust if isinstance(robust, str) else "HC0" if subject.classes else "HC3"
        with own_threads(None):
            inference = infer(
                subject if len(rows) == len(counts) else subject.take(rows),
                has_intercept,
                counts[rows],
                kind,
            )
        _add_errors(found, subject, inference, counts, is_robust, level)
        found.notes += [f"Errors are robust ({kind})."] * is_robust
    _add_effects(found, subject, has_intercept)
    return found


def p_values(subject: Subject) -> dict[str, float]:
    """Of each term that has a valid one, for a model with one score."""
    found = summarise(subject)
    if found.p_value is None or found.p_value.ndim > 1:
        return {}
    pairs = zip(found.names, found.p_value.tolist(), strict=True)
    return {name: p for name, p in pairs if not math.isnan(p)}


def _describe_fit(found: Summary, subject: Subject) -> None:
    estimator, weights = subject.estimator, subject.weights
    predicted = subject.predicted()
    if subject.classes:
        found.accuracy = float(np.average(predicted == subject.y, weights=weights))
    elif spread := float(weights @ (subject.y - np.average(subject.y, weights=weights)) ** 2):
        found.r2 = 1 - float(weights @ (subject.y - predicted) ** 2) / spread
    if hasattr(estimator, "support_"):
        found.n_support = len(estimator.support_)
        if subject.classes and subject.coef is not None and subject.coef.any():
            coef = (
                estimator.coef_.toarray()
                if hasattr(estimator.coef_, "toarray")
                else estimator.coef_
            )
            found.margin = float(2 / np.linalg.norm(coef, axis=1).max())


def _why_no_errors(subject: Subject) -> str | None:
    estimator, is_logistic = subject.estimator, bool(subject.classes)
    plain = "LogisticRegression(penalty=None)" if is_logistic else "LinearRegression"
    plain = f"model={'logit' if is_logistic else 'ols'!r}" if subject.is_table else plain
    route = f" For valid ones, fit {plain} on columns chosen beforehand."
    if type(estimator) is LogisticRegression:
        is_free = estimator.penalty is None or math.inf == estimator.C
    else:
        is_free = type(estimator) is LinearRegression or (
            type(estimator) is Ridge and not np.any(estimator.alpha)
        )
    if not is_free:
        return "a penalty, or a loss that is not a likelihood, biases the estimates." + route
    if subject.is_sample:
        return "only a sample of its rows is at hand."
    if subject.is_selected:
        return "the target was used to choose this model or its columns." + route
    limits = (getattr(estimator, name, None) for name in ("bounds", "offset"))
    if getattr(estimator, "positive", False) or any(each is not None for each in limits):
        return "its coefficients are constrained." + route
    if getattr(subject.model, "class_weight", None) is not None:
        return "class weights distort the likelihood." + route
    if subject.classes and len(np.unique(subject.y)) < len(subject.classes):
        return "a class has no rows with weight. Fit without that class."
    if len(subject.coef) > 1 and getattr(estimator, "multi_class", "ovr") == "ovr":
        return "it is several separate models. Fit one target, or a multinomial model."
    if subject.coef.size > MOST_COEFFICIENTS:
        return f"it has over {MOST_COEFFICIENTS:,} coefficients, the limit."
    return None


def _add_errors(
    found: Summary,
    subject: Subject,
    inference: Inference,
    counts: Floats,
    is_robust: bool,
    level: float,
) -> None:
    found.estimate, shape = inference.estimate, inference.estimate.shape
    covariance = inference.robust if is_robust else inference.classical
    found.std_error, found.robust_std_error = (
        np.where(
            inference.is_aliased[:, None],
            np.nan,
            np.sqrt(each.diagonal().clip(0)).reshape(shape, order="F"),
        )
        for each in (covariance, inference.robust)
    )
    size, n_rows, weights = inference.rank * shape[1], counts.sum(), subject.weights
    law = stats.norm() if subject.classes or is_robust else stats.t(n_rows - size)
    with np.errstate(divide="ignore", invalid="ignore"):
        found.statistic = found.estimate / found.std_error
        found.p_value, reach = 2 * law.sf(np.abs(found.statistic)), law.ppf((1 + level) / 2)
        found.lower, found.upper = (
            found.estimate + side * reach * found.std_error for side in (-1, 1)
        )
        has_constant = inference.has_constant
        tested = size - has_constant * shape[1]
        if subject.classes:
            totals = np.bincount(subject.y, weights, len(subject.classes))
            null = xlogy(totals, totals / totals.sum() if has_constant else 1 / len(totals)).sum()
            found.log_likelihood, found.pseudo_r2 = -inference.loss, 1 + inference.loss / null
            if np.array_equal(counts, weights):
                found.likelihood_ratio = 2 * (found.log_likelihood - null)
                found.model_p_value = float(stats.chi2.sf(found.likelihood_ratio, tested))
        else:
            level_of_y = np.average(subject.y, weights=weights) * has_constant
            left = np.float64(2 * inference.loss) / (weights @ (subject.y - level_of_y) ** 2)
            found.r2 = 1 - left
            found.adjusted_r2 = 1 - left * (n_rows - has_constant) / (n_rows - size)
            found.f_statistic = (1 - left) / tested / (left / (n_rows - size))
            if is_robust:
                found.f_statistic = inference.robust_wald / np.float64(tested)
            found.model_p_value = float(stats.f.sf(found.f_statistic, tested, n_rows - size))
            spread = n_rows * (np.log(4 * np.pi * inference.loss / n_rows) + 1)
            found.log_likelihood = float(np.log(weights / counts).sum() - spread) / 2
    found.aic, found.bic = (
        cost * size - 2 * found.log_likelihood for cost in (2, math.log(n_rows))
    )
    if not inference.has_constant:
        found.notes.append(
            "The model has no constant, so its fit is compared with a score of zero."
        )
    if len(subject.coef) > 1:
        found.outputs = subject.classes[1:]
        found.notes.append(f"Each class is compared with {subject.classes[0]}.")
    if inference.is_aliased.any():
        names = listed(np.array(found.names)[inference.is_aliased].tolist())
        found.notes.append(f"The rows do not pin down {names}, so these have no errors.")


def _add_effects(found: Summary, subject: Subject, has_intercept: bool) -> None:
    slopes, own = subject.terms.slopes, slice(int(has_intercept), None)
    spreads = np.divide(subject.spreads, slopes, out=np.zeros(len(slopes)), where=slopes != 0)
    found.standardised = found.estimate * np.r_[[np.nan] * has_intercept, spreads][:, None]
    if not subject.classes:
        found.standardised /= math.sqrt(np.cov(subject.y, aweights=subject.weights, ddof=0)) or 1
    has_odds = bool(subject.classes) and (
        subject.is_table or isinstance(subject.estimator, LogisticScores)
    )
    if has_odds:
        found.odds_ratio = np.exp(found.estimate.clip(-700, 700))
    sizes = np.abs(found.standardised[own])
    if found.std_error is not None:
        sizes[np.isnan(found.std_error[own])] = 0
    sizes[~enters_once(subject)] = 0
    effects, outputs = found.estimate[own], found.outputs
    if has_odds and len(subject.classes) > 2:
        rival = "the rest" if found.std_error is None else subject.classes[0]
        if found.std_error is None and getattr(subject.estimator, "multi_class", "") != "ovr":
            rival, effects = "the average class", effects - effects.mean(axis=1, keepdims=True)
        outputs = [f"{each} against {rival}" for each in outputs]
    for flat in np.argsort(-sizes.ravel(), kind="stable")[: min(200, np.count_nonzero(sizes))]:
        term, k = map(int, np.unravel_index(flat, sizes.shape))
        ends = [each[own][term, k] for each in (found.lower, found.upper) if each is not None]
        found.sentences.append(sentence(subject, term, outputs[k], effects[:, k], ends, has_odds))
    for name in _ARRAYS.split() if len(found.outputs) == 1 else ():
        if getattr(found, name) is not None:
            setattr(found, name, getattr(found, name)[:, 0])
