"""Check a model's assumptions. Each check needs strong evidence and a fault of some size."""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores
from separatrix.inference.likelihood import overdispersion
from separatrix.inference.residuals import DiagnosticFit
from separatrix.io.spelling import listed
from separatrix.runtime.arrays import Floats
from separatrix.tabular.account import has_kept_lines
from separatrix.terms.names import visible

_FALSE_ALARM = 3e-4  # the probability that one check reports a fault in clean data
_HIGH_VIF = 10


class Finding(NamedTuple):
    """A fault that a check found, and what to do about it."""

    kind: str
    message: str
    advice: str
    rows: tuple[int, ...] = ()  # positions in X, the worst first


def inflation(fit: DiagnosticFit) -> dict[str, float]:
    """Return each numeric column's variance inflation factor, given all the others."""
    if not len(fit.numeric):
        return {}
    cells = fit.standardised - np.average(fit.standardised, 0, fit.weights)
    cells *= np.sqrt(fit.weights)[:, None]
    values, vectors = np.linalg.eigh(cells.T @ cells / len(cells))
    factors = vectors[fit.numeric] ** 2 @ (1 / values.clip(1e-13))
    names = fit.terms.columns if fit.is_additive else fit.terms.names
    return dict(zip(names[fit.features[fit.numeric]], factors.tolist(), strict=True))


def collinearity(fit: DiagnosticFit) -> Iterator[Finding]:
    high = sorted(((v, name) for name, v in inflation(fit).items() if v > _HIGH_VIF), reverse=True)
    if high and fit.is_linear:
        names = [f"{name!r} ({'exact' if v > 1e9 else f'VIF {v:,.0f}'})" for v, name in high]
        advice = "Predictions are unharmed, but these effects cannot be read one by one. "
        advice += "Drop or combine some of the columns."
        yield Finding("collinearity", f"Other columns nearly determine {listed(names, 6)}.", advice)


def _rows_above(
    fit: DiagnosticFit, sizes: Floats, limit: float, finding: Finding
) -> Iterator[Finding]:
    """Yield the finding with the rows whose size is over the limit, if there are any."""
    over = np.flatnonzero(sizes > limit)
    if rows := fit.rows[over[np.argsort(-sizes[over], kind="stable")]].tolist():
        count = f"{len(rows):,} rows" if rows[1:] else "One row"
        where, numbers = ("position", rows) if fit.lines is None else ("line", fit.lines[rows])
        where += f"{'s' * bool(rows[1:])} {listed([*map(str, numbers)], 6)}"
        yield finding._replace(message=f"{count} {finding.message}, at {where}.", rows=tuple(rows))


def _advice_on_outliers(fit: DiagnosticFit) -> str:
    if fit.is_resistant:
        return " This loss already limits their pull."
    if fit.is_additive and (fit.classes or fit.family.name != "gaussian"):
        return ""
    if fit.family.name != "gaussian" and not fit.classes:
        return " If they are real, use robust errors: summary(..., robust=True)."
    remedy = "an SVM's loss" if fit.classes else fit.spelled("HuberRegressor", "huber")
    return f" If they are real, {remedy} gives them less pull."


def unusual_rows(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield the outliers, and the rows with a large Cook's distance.

    An outlier has a large deviance. For a number, that is measured against the other rows'
    dispersion, which for least squares gives the studentised residual.
    """
    if not fit.has_residuals or len(fit.classes) > 2:
        return
    score, residuals, variance, deviance = fit.responses[0]
    basis = fit.span(score, variance * fit.precisions)
    n_rows, rank = basis.shape
    rest = (1 - np.einsum("ij,ij->i", basis, basis)).clip(1e-6)  # one less the leverage
    squares, surprise = fit.precisions * residuals**2 / variance, deviance
    limit = 2 * np.log(n_rows / _FALSE_ALARM)  # Chernoff's bound holds for classes and counts.
    if not fit.classes:
        if (freedom := n_rows - rank) < 5:
            return
        deviance, least = fit.precisions * deviance, float(fit.has_poisson_scale)
        # Where most targets are zero, the mean deviance falls far short of the dispersion.
        estimates = (deviance,) if fit.is_resistant else (deviance, squares)
        others = [(each.sum() - each / rest).clip(1e-12 * each.sum()) for each in estimates]
        surprise = deviance / rest / (np.max(others, axis=0) / (freedom - 1)).clip(least)
        squares /= max(squares.sum() / freedom, least)
        limit = max(limit * least, stats.t.isf(_FALSE_ALARM / n_rows / 2, freedom - 1) ** 2)
    what = "with a class that the model thinks all but impossible"
    advice = "Check them for errors." + _advice_on_outliers(fit)
    finding = Finding("outliers", what if fit.classes else "far from the prediction", advice)
    yield from _rows_above(fit, surprise * (rest > 1e-3), limit, finding)
    if fit.is_additive:  # A row moves a curve only near its own value.
        return
    # A row that a flag of its own fits exactly has no influence on anything else.
    distances = squares * (1 - rest) / (rank * rest**2) * (rest > 1e-3)
    extremes = np.abs(fit.standardised[:, fit.numeric]).max(axis=1, initial=0)
    distances[(extremes > 0.9 * np.sqrt(n_rows)) & (rest <= 1e-3)] = np.inf
    advice = "Check them for errors, and refit without them to see which conclusions stand."
    finding = Finding("influence", "with enough pull to move the fit alone", advice)
    yield from _rows_above(fit, distances, max(1.0, 40 / n_rows), finding)


def _curves(fit: DiagnosticFit, score: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield shapes that the model cannot take, each with its description."""
    ranks = stats.rankdata(fit.standardised[:, fit.numeric[:40]], axis=0) / len(score) - 0.5
    names = [fit.name(position) for position in fit.numeric]
    pairs = [{repr(visible(column)) for column in term.columns} for term in fit.encoders]
    straight = [] if fit.is_additive else names
    for name, position, rank in zip(straight, fit.numeric, ranks.T, strict=False):
        yield f"a curve in {name}", fit.standardised[:, position].clip(-3, 3) ** 2
        yield f"a curve in {name}", rank**3
    for a, b in combinations(range(min(8, ranks.shape[1])), 2):
        if {names[a], names[b]} not in pairs or names[a] == names[b]:
            yield f"{names[a]} times {names[b]}", ranks[:, a] * ranks[:, b]
    if not (fit.classes or fit.is_additive):
        scaled = (score - score.mean()) / (score.std() or 1)
        yield "a curve in the prediction itself", scaled.clip(-3, 3) ** 2


def additive_name(fit: DiagnosticFit) -> str:
    """Return how this user would ask for an additive model."""
    return fit.spelled("AdditiveClassifier" if fit.classes else "AdditiveRegressor", "additive")


def _advice_on_shapes(fit: DiagnosticFit) -> str:
    if fit.is_additive:
        return "Allow more pairs, or name these columns in the setting pairs."
    if has_kept_lines(fit.model):
        return (
            f"Held-out rows showed no clear gain from {additive_name(fit)}, which has such terms."
        )
    return f"Try {additive_name(fit)}, which learns curves and pairs, or add such terms yourself."


def non_linearity(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield the shapes that the residuals follow, by score tests robust to their spread."""
    if not fit.has_residuals:
        return
    found: dict[str, float] = {}
    for score, residuals, variance, _ in fit.responses:
        if not (curves := list(_curves(fit, score))):
            return
        roots, basis = np.sqrt(variance * fit.weights), fit.span(score, variance * fit.weights)
        shapes = np.column_stack([shape for _, shape in curves]) * roots[:, None]
        whole = np.einsum("ij,ij->j", shapes, shapes)
        shapes -= basis @ (basis.T @ shapes)
        scaled, lengths = residuals * fit.weights / roots, np.einsum("ij,ij->j", shapes, shapes)
        slopes, dispersion = scaled @ shapes, 1.0 if fit.classes else scaled.var()
        noise = np.maximum(scaled**2 @ shapes**2, dispersion * lengths) + 1e-300
        gains = slopes**2 / (dispersion * len(score) * lengths + 1e-300) * (lengths > 1e-9 * whole)
        limit = stats.chi2.isf(_FALSE_ALARM / len(curves) / len(fit.responses), 1)
        for k in np.flatnonzero((slopes**2 / noise > limit) & (gains > 0.01)):
            found[curves[k][0]] = max(gains[k], found.get(curves[k][0], 0))
    if names := sorted(found, key=lambda name: -found[name]):
        advice = _advice_on_shapes(fit)
        yield Finding("non-linearity", f"The residuals follow {listed(names, 4)}.", advice)


def _model_for_skew(fit: DiagnosticFit) -> str:
    """Return advice for a target whose noise grows with it."""
    if fit.y.min() < 0:
        return f"Transform the target, or try {fit.spelled('QuantileRegressor', 'quantile')}."
    if not (fit.y % 1).any() and fit.y.min() < 2:
        return f"For counts, try {fit.spelled('PoissonRegressor', 'poisson')}."
    if fit.y.min() == 0:
        model = fit.spelled("TweedieRegressor(power=1.5)", "tweedie")
        return f"For amounts that may be zero, try {model}."
    return f"Try {fit.spelled('GammaRegressor', 'gamma')}, or the logarithm of the target."


def residual_shape(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield any sign that Pearson's residuals are not of one spread, or Gaussian ones not normal.

    Counts and zeros give residuals whose shape changes with the mean, however right the model.
    """
    if fit.family.name not in ("gaussian", "gamma") or fit.is_resistant or not fit.has_residuals:
        return
    score, residuals, variance, _ = fit.responses[0]
    residuals, is_gaussian = (
        residuals * np.sqrt(fit.precisions / variance),
        fit.family.name == "gaussian",
    )
    skew, tails = stats.skew(residuals), stats.kurtosis(residuals)
    is_sizeable = is_gaussian and (abs(skew) > 0.7 or tails > 1.5)
    if is_sizeable and stats.normaltest(residuals).pvalue < _FALSE_ALARM / 3:
        message = f"The residuals are not normal: skew {skew:.1f}, excess kurtosis {tails:.1f}."
        resistant = f"Try {fit.spelled('HuberRegressor', 'huber')}."
        advice = _model_for_skew(fit) if skew > 0.7 else resistant
        yield Finding("normality", message, f"Intervals from few rows may mislead. {advice}")
    ranks = stats.rankdata(np.c_[score, fit.standardised[:, :20]], axis=0) / len(score) - 0.5
    sizes = stats.rankdata(np.abs(residuals))
    shapes = np.hstack([ranks, np.abs(ranks)])
    shapes -= shapes.mean(axis=0)
    scales = len(sizes) * sizes.std() * shapes.std(axis=0) + 1e-9
    correlations = np.abs((sizes - sizes.mean()) @ shapes) / scales
    limit = stats.norm.isf(_FALSE_ALARM / len(correlations) / 2) / np.sqrt(len(sizes))
    if correlations.max() > max(0.15, limit):
        position = correlations.argmax() % ranks.shape[1]
        driver = fit.name(position - 1) if position else "the prediction"
        advice = _model_for_skew(fit) if is_gaussian else "Try a Tweedie model of another power."
        if not fit.is_additive:
            advice += " The p-values need robust errors: summary(..., robust=True)."
        yield Finding("spread", f"The residuals' spread changes with {driver}.", advice)


def dispersion(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield any sign that counts vary more than a Poisson model expects."""
    if not (fit.has_poisson_scale and fit.has_residuals):
        return
    counts = fit.weights / fit.weights.min()  # This is the fewest repeats that they may stand for.
    freedom = max(counts.sum() - fit.n_parameters, counts.sum() / 2)
    ratio = fit.family.pearson(fit.y, counts, fit.responses[0].score) / freedom
    if ratio > 1.2 and overdispersion(fit.y, fit.predicted(), counts) < _FALSE_ALARM:
        message = f"The counts vary {ratio:.3g} times as much as a Poisson model expects."
        advice = "Look for a missing column or exposure."
        if not fit.is_additive:
            advice += " Estimates may stand, but plain errors are too small: "
            advice += "use summary(..., overdispersed=True) or robust=True."
        yield Finding("overdispersion", message, advice)


def imbalance(fit: DiagnosticFit) -> Iterator[Finding]:
    remedies = (getattr(fit.model, name, None) for name in ("class_weight", "threshold_"))
    if fit.classes and all(each is None for each in remedies):
        shares = np.bincount(fit.y, fit.weights, len(fit.classes)) / len(fit.rows)
        if shares.min() < 0.15 * shares.max():
            rare = f"{100 * shares.min():.3g}% of the rows are {fit.classes[shares.argmin()]!r}"
            advice = "Judge by recall, precision or ROC AUC. To catch more, set a cost or weights."
            yield Finding("imbalance", f"Only {rare}, so accuracy says little about them.", advice)


def _is_separable(fit: DiagnosticFit) -> bool:
    """Return whether a hyperplane separates the classes, unless so many columns always would."""
    X, y = fit.standardised, fit.y
    if fit.X.shape[1] > len(y) / 5 or not len(fit.features) or np.ptp(y) == 0:
        return False
    if (fit.predicted() == y).mean() < 0.9:
        return False
    with warnings.catch_warnings(action="ignore"):
        return LogisticRegression(penalty=None, max_iter=50).fit(X, y).score(X, y) == 1


def separation(fit: DiagnosticFit) -> Iterator[Finding]:
    model = fit.estimator
    if not isinstance(fit.estimator, LogisticScores):
        return
    is_free = getattr(model, "_is_unpenalised", False)
    if _is_separable(fit):
        message = "A plane separates the classes without error"
    elif is_free and not model.certificate_.converged and model.n_iter_.max() < model.max_iter:
        message = "Some column's values occur in one class only"
    else:
        return
    message += ", so the data put no limit on the size of the coefficients."
    advice = "Look for a column that gives the target away."
    yield Finding("separation", message, f"{advice} Keep a penalty, and distrust odds ratios.")


def zero_levels(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield the separation of zeros, whose mean a log link can reach only at infinity.

    A penalty bounds it, and it then counts only where so many zeros are beyond chance.
    """
    is_zero = fit.y == 0
    if fit.link.name != "log" or fit.is_additive or not 0 < is_zero.mean() < 1:
        return
    certificate = getattr(fit.estimator, "certificate_", None)
    is_vanishing = is_zero & (fit.predicted() < 1e-3 * fit.y.mean())
    is_unbounded = certificate and not certificate.converged and is_vanishing.any()
    flags = np.setdiff1d(np.arange(len(fit.features)), fit.numeric)
    most = 0 if is_unbounded else np.log(_FALSE_ALARM / max(len(flags), 1)) / np.log(is_zero.mean())
    names = [
        repr(fit.terms.names[fit.features[position]])
        for position in flags
        for side in (fit.standardised[:, position] > 0, fit.standardised[:, position] < 0)
        if side.sum() > most and is_zero[side].all()
    ]
    if names or is_unbounded:
        message = f"The target is zero in every row that {listed(names, 6) or 'some term'} "
        message += f"{'single' if names[1:] else 'singles'} out, so the data put no limit on "
        advice = "Merge such a level with another, or keep a penalty. Distrust its rate ratio."
        yield Finding("separation", f"{message}the size of the coefficients.", advice)


def calibration(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield any fault in the probabilities, by a Hosmer-Lemeshow test."""
    if not fit.has_probabilities or hasattr(fit.estimator, "kneighbors"):
        return
    probabilities = fit.probabilities()
    judged = fit.positive if len(fit.classes) == 2 else probabilities.argmax(axis=1)
    expected = probabilities[np.arange(len(fit.y)), judged]
    bins = np.searchsorted(np.sort(expected), expected) * 10 // len(expected)
    misses = np.bincount(bins, fit.weights * ((fit.y == judged) - expected))
    noise = np.bincount(bins, fit.weights**2 * expected * (1 - expected)) + 0.5
    error = np.abs(misses).sum() / len(expected)
    if stats.chi2.sf((misses**2 / noise).sum(), 10) < _FALSE_ALARM and error > 0.03:
        message = f"The probabilities are off by {100 * error:.0f} points on average."
        advice = "Do not read them as chances. Tune by log loss, and use a cost, not class weights."
        yield Finding("calibration", message, advice)
