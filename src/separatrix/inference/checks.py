"""Check a model's assumptions. Each check needs strong evidence and a fault of some size."""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import indexable

from separatrix._compat.sklearn import safe_indexing
from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores
from separatrix.inference.features import sees_target
from separatrix.inference.residuals import DiagnosticFit
from separatrix.io.spelling import listed
from separatrix.model_selection.grid import GridSearchCV
from separatrix.objective.r_squared import r_squared
from separatrix.runtime.arrays import Array, Floats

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
    return dict(zip(fit.terms.names[fit.features[fit.numeric]], factors.tolist(), strict=True))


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


def unusual_rows(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield the outliers, and the rows with a large Cook's distance.

    With a known dispersion, an outlier has a large deviance. Otherwise it has a large studentised
    residual.
    """
    if not fit.is_linear or len(fit.classes) > 2 or fit.is_exact:
        return
    score, residuals, variance, deviance = fit.responses[0]
    basis = fit.span(score, variance * fit.precisions)
    n_rows, rank = basis.shape
    rest = (1 - np.einsum("ij,ij->i", basis, basis)).clip(1e-6)  # one less the leverage
    squares = fit.precisions * residuals**2 / variance
    if dispersion := fit.family.dispersion:
        squares /= dispersion
        surprise, limit = deviance / dispersion / 2, np.log(n_rows / _FALSE_ALARM)
    elif (freedom := n_rows - rank) >= 5:
        squares /= squares.sum() / freedom
        surprise = squares / rest * (freedom - 1) / (freedom - squares / rest).clip(1e-9)
        limit = stats.t.isf(_FALSE_ALARM / n_rows / 2, freedom - 1) ** 2
    else:
        return
    what = "with a class that the model thinks all but impossible"
    advice = "Check them for errors. If they are real, an SVM's loss gives them less pull."
    finding = Finding("outliers", what if fit.classes else "far from the prediction", advice)
    yield from _rows_above(fit, surprise * (rest > 1e-3), limit, finding)
    # A row that a flag of its own fits exactly has no influence on anything else.
    distances = squares * (1 - rest) / (rank * rest**2) * (rest > 1e-3)
    extremes = np.abs(fit.standardised[:, fit.numeric]).max(axis=1, initial=0)
    distances[(extremes > 0.9 * np.sqrt(n_rows)) & (rest <= 1e-3)] = np.inf
    advice = "Check them for errors, and refit without them to see which conclusions stand."
    finding = Finding("influence", "with enough pull to move the fit alone", advice)
    yield from _rows_above(fit, distances, max(1.0, 40 / n_rows), finding)


def _curves(fit: DiagnosticFit, score: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield shapes that a linear model cannot take, each with its description."""
    ranks = stats.rankdata(fit.standardised[:, fit.numeric[:40]], axis=0) / len(score) - 0.5
    names = [fit.name(position) for position in fit.numeric]
    for name, position, rank in zip(names, fit.numeric, ranks.T, strict=False):
        yield f"a curve in {name}", fit.standardised[:, position].clip(-3, 3) ** 2
        yield f"a curve in {name}", rank**3
    for a, b in combinations(range(min(8, ranks.shape[1])), 2):
        yield f"{names[a]} times {names[b]}", ranks[:, a] * ranks[:, b]
    if not fit.classes:
        scaled = (score - score.mean()) / (score.std() or 1)
        yield "a curve in the prediction itself", scaled.clip(-3, 3) ** 2


def non_linearity(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield the shapes that the residuals follow, by score tests robust to their spread."""
    if not fit.is_linear or fit.is_exact:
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
        slopes, dispersion = scaled @ shapes, fit.family.dispersion or scaled.var()
        noise = np.maximum(scaled**2 @ shapes**2, dispersion * lengths) + 1e-300
        gains = slopes**2 / (dispersion * len(score) * lengths + 1e-300) * (lengths > 1e-9 * whole)
        limit = stats.chi2.isf(_FALSE_ALARM / len(curves) / len(fit.responses), 1)
        for k in np.flatnonzero((slopes**2 / noise > limit) & (gains > 0.01)):
            found[curves[k][0]] = max(gains[k], found.get(curves[k][0], 0))
    if names := sorted(found, key=lambda name: -found[name]):
        advice = "Add such terms, take logarithms, cut the column into ranges, or try an RBF SVM."
        yield Finding("non-linearity", f"The residuals follow {listed(names, 4)}.", advice)


def residual_shape(fit: DiagnosticFit) -> Iterator[Finding]:
    """Yield any sign that a Gaussian model's residuals are not normal, or not of one spread."""
    if fit.family.name != "gaussian" or not fit.is_linear or fit.is_exact:
        return
    score, residuals, *_ = fit.responses[0]
    residuals = residuals * np.sqrt(fit.precisions)
    skew, tails = stats.skew(residuals), stats.kurtosis(residuals)
    if stats.normaltest(residuals).pvalue < _FALSE_ALARM / 3 and (abs(skew) > 0.7 or tails > 1.5):
        message = f"The residuals are not normal: skew {skew:.1f}, excess kurtosis {tails:.1f}."
        advice = "Try the logarithm of the target, or LinearSVR."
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
        advice = "Try the logarithm of the target. "
        advice += "Least squares' p-values need robust errors: summary(..., robust=True)."
        yield Finding("spread", f"The residuals' spread changes with {driver}.", advice)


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


def _cross_validated(fit: DiagnosticFit) -> dict[str, Array] | None:
    """Return a search's results for the estimator, and for it with a hundredth of its penalty."""
    model, y = clone(fit.estimator), fit.y
    if len(y) < 30 or hasattr(model, "cv") or not hasattr(fit.estimator, "n_features_in_"):
        return None
    rows = np.flatnonzero(np.bincount(y)[y] >= 5) if fit.classes else np.arange(len(y))
    rows = rows[:: 1 + len(rows) // (20_000 if fit.is_linear else 4000)]
    parameters, grid = model.get_params(), {}
    for name, factor in (("C", 100), ("alpha", 0.01), ("n_neighbors", 0.2)):
        if np.isscalar(own := parameters.get(name)) and 0 < parameters[name] < np.inf:
            looser = parameters[name] * factor
            grid = {name: [own, max(1, int(looser)) if name == "n_neighbors" else looser]}
    X = fit.X[rows]
    if any(map(sees_target, fit.steps)):  # They must not see the held-out rows either.
        X = safe_indexing(*indexable(fit.given), fit.rows[rows])
        model = Pipeline([("front", clone(make_pipeline(*fit.steps))), ("model", model)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    if not fit.is_table:
        y = fit.estimator.classes_[y] if fit.classes else y
    elif not fit.classes:
        y = (y - fit.model.link_.offsets) / fit.model.link_.slope
    search = GridSearchCV(model, grid, cv=fit.five_folds(), refit=False, return_train_score=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            return search.fit(X, y[rows]).cv_results_
    except ValueError:  # There may be too few rows of each class.
        return None


def generalisation(fit: DiagnosticFit) -> Iterator[Finding]:
    if (results := _cross_validated(fit)) is None:
        return
    what = "accuracy" if fit.classes else "R²"
    seen = results["mean_train_score"][0]
    unseen, *looser = results["mean_test_score"]
    error = results["std_test_score"][0] / 2
    if seen - unseen > max(0.1, 3 * error):
        scores = f"{seen:.2f} on rows that it was fitted on, and {unseen:.2f} on others"
        advice = "Strengthen the penalty, use fewer columns, or get more rows."
        yield Finding("overfitting", f"The {what} is {scores}.", advice)
    elif looser and looser[0] - unseen > max(0.05, 3 * error):
        message = f"A looser model raises held-out {what} from {unseen:.2f} to {looser[0]:.2f}."
        yield Finding("underfitting", message, "Weaken the penalty, or tune it with GridSearchCV.")
    elif _signal(fit) < 0.02:
        message = "The model does hardly better than a constant, even on these rows."
        advice = "Look for more telling columns, or try a non-linear model."
        yield Finding("underfitting", message, advice)


def _signal(fit: DiagnosticFit) -> float:
    """Return the share of a constant's squared error that the model removes, for its best class."""
    if not fit.classes:
        return float(r_squared((fit.y - fit.predicted()).var(), fit.y.var() or 1))
    shares = []
    for score, residuals, *_ in fit.responses:
        spread = (residuals + special.expit(score)).var()
        shares.append(float(r_squared(residuals.var(), spread or 1)) / max(4 * spread, 1e-9))
    return max(shares)


CHECKS = (
    separation,
    generalisation,
    non_linearity,
    unusual_rows,
    collinearity,
    calibration,
    imbalance,
    residual_shape,
)
