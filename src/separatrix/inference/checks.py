"""The checks of a model's assumptions. Each needs both strong evidence and a fault of some size."""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import indexable

from separatrix._compat.sklearn import safe_indexing
from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores
from separatrix.inference.features import sees_target
from separatrix.inference.fitted import Fitted
from separatrix.io.spelling import listed
from separatrix.model_selection.grid import GridSearchCV
from separatrix.runtime.arrays import Array, Floats

_RARE = 3e-4  # the chance that one check speaks of clean data
_HIGH_VIF = 10


class Finding(NamedTuple):
    kind: str
    message: str
    advice: str
    rows: tuple[int, ...] = ()  # positions in X, the worst first


def inflation(fit: Fitted) -> dict[str, float]:
    """Each numeric column's variance inflation factor, given all the others."""
    if not len(fit.numeric):
        return {}
    cells = fit.standard * np.sqrt(fit.weights)[:, None]
    cells -= np.outer(np.sqrt(fit.weights), fit.weights @ fit.standard / len(cells))
    values, vectors = np.linalg.eigh(cells.T @ cells / len(cells))
    factors = vectors[fit.numeric] ** 2 @ (1 / values.clip(1e-13))
    return dict(
        zip(fit.subject.terms.names[fit.features[fit.numeric]], factors.tolist(), strict=True)
    )


def collinearity(fit: Fitted) -> Iterator[Finding]:
    high = sorted(((v, name) for name, v in inflation(fit).items() if v > _HIGH_VIF), reverse=True)
    if high and fit.subject.coef is not None:
        names = listed(
            [f"{name!r} ({'exact' if v > 1e9 else f'VIF {v:,.0f}'})" for v, name in high], 6
        )
        yield Finding(
            "collinearity",
            f"Other columns nearly determine {names}.",
            "Predictions are unharmed, but these effects cannot be read one by one. Drop or "
            "combine some of the columns.",
        )


def _at_rows(
    fit: Fitted, kind: str, sizes: Floats, limit: float, what: str, advice: str
) -> Iterator[Finding]:
    places = np.flatnonzero(sizes > limit)
    if len(places):
        rows = fit.rows[places[np.argsort(-sizes[places], kind="stable")]].tolist()
        count, lines = f"{len(rows):,} rows" if rows[1:] else "One row", fit.subject.lines
        where = "position" if lines is None else "line"
        numbers = listed([*map(str, rows if lines is None else lines[rows])], 6)
        message = f"{count} {what}, at {where}{'s' * bool(rows[1:])} {numbers}."
        yield Finding(kind, message, advice, tuple(rows))


def unusual_rows(fit: Fitted) -> Iterator[Finding]:
    subject, n_rows = fit.subject, len(fit.rows)
    if subject.coef is None or len(subject.classes) > 2:
        return
    score, residuals, variance = fit.responses[0]
    basis = fit.span(score, variance * fit.precisions)
    rest, freedom = (1 - np.einsum("ij,ij->i", basis, basis)).clip(1e-6), n_rows - basis.shape[1]
    squares = fit.precisions * residuals**2 / variance
    if subject.classes:
        surprise, limit = -np.log((1 - np.abs(residuals)).clip(1e-300)), np.log(n_rows / _RARE)
        what = "with a class that the model thinks all but impossible"
    else:
        if _is_exact(fit) or freedom < 5:
            return
        squares /= squares.sum() / freedom
        surprise = squares / rest * (freedom - 1) / (freedom - squares / rest).clip(1e-9)
        limit, what = stats.t.isf(_RARE / n_rows / 2, freedom - 1) ** 2, "far from the prediction"
    yield from _at_rows(
        fit,
        "outliers",
        surprise * (rest > 1e-3),
        limit,
        what,
        "Check them for errors. If they are real, an SVM's loss gives them less pull.",
    )
    # Cook's distance. A row that a flag of its own fits exactly sways nothing else.
    sway = squares * (1 - rest) / (basis.shape[1] * rest**2) * (rest > 1e-3)
    is_lone = np.abs(fit.standard[:, fit.numeric]).max(axis=1, initial=0) > 0.9 * np.sqrt(n_rows)
    sway[is_lone & (rest <= 1e-3)] = np.inf
    yield from _at_rows(
        fit,
        "influence",
        sway,
        max(1.0, 40 / n_rows),
        "with enough pull to move the fit alone",
        "Check them for errors, and refit without them to see which conclusions stand.",
    )


def _is_exact(fit: Fitted) -> bool:
    return fit.responses[0][1].std() <= 1e-9 * fit.subject.y.std()


def _curves(fit: Fitted, score: Floats) -> Iterator[tuple[str, Floats]]:
    """Shapes that a plane cannot take, each with its description."""
    ranks = stats.rankdata(fit.standard[:, fit.numeric[:40]], axis=0) / len(score) - 0.5
    for place, rank in zip(fit.numeric, ranks.T, strict=False):
        curve = f"a curve in {fit.name(place)}"
        yield from ((curve, shape) for shape in (fit.standard[:, place].clip(-3, 3) ** 2, rank**3))
    for a, b in combinations(range(min(8, ranks.shape[1])), 2):
        yield (
            f"{fit.name(fit.numeric[a])} times {fit.name(fit.numeric[b])}",
            ranks[:, a] * ranks[:, b],
        )
    if not fit.subject.classes:
        yield (
            "a curve in the prediction itself",
            ((score - score.mean()) / (score.std() or 1)).clip(-3, 3) ** 2,
        )


def non_linearity(fit: Fitted) -> Iterator[Finding]:
    """Score tests of each shape against the residuals, robust to their spread."""
    if fit.subject.coef is None or (not fit.subject.classes and _is_exact(fit)):
        return
    found: dict[str, float] = {}
    for score, residuals, variance in fit.responses:
        if not (curves := list(_curves(fit, score))):
            return
        roots, basis = np.sqrt(variance * fit.weights), fit.span(score, variance * fit.weights)
        shapes = np.column_stack([shape for _, shape in curves]) * roots[:, None]
        whole = np.einsum("ij,ij->j", shapes, shapes)
        shapes -= basis @ (basis.T @ shapes)
        scaled, lengths = residuals * fit.weights / roots, np.einsum("ij,ij->j", shapes, shapes)
        pulls, unit = scaled @ shapes, 1.0 if fit.subject.classes else scaled.var()
        noise = np.maximum(scaled**2 @ shapes**2, unit * lengths) + 1e-300
        gains = pulls**2 / (unit * len(score) * lengths + 1e-300) * (lengths > 1e-9 * whole)
        is_sure = pulls**2 / noise > stats.chi2.isf(_RARE / len(curves) / len(fit.responses), 1)
        for k in np.flatnonzero(is_sure & (gains > 0.01)):
            found[curves[k][0]] = max(gains[k], found.get(curves[k][0], 0))
    if found:
        yield Finding(
            "non-linearity",
            f"The residuals follow {listed(sorted(found, key=lambda name: -found[name]), 4)}.",
            "Add such terms, take logarithms, cut the column into ranges, or try an RBF SVM.",
        )


def residual_shape(fit: Fitted) -> Iterator[Finding]:
    if fit.subject.classes or fit.subject.coef is None or _is_exact(fit):
        return
    score, residuals, _ = fit.responses[0]
    residuals = residuals * np.sqrt(fit.precisions)
    skew, tails = stats.skew(residuals), stats.kurtosis(residuals)
    if stats.normaltest(residuals).pvalue < _RARE / 3 and (abs(skew) > 0.7 or tails > 1.5):
        yield Finding(
            "normality",
            f"The residuals are not normal: skew {skew:.1f}, excess kurtosis {tails:.1f}.",
            "Intervals from few rows may mislead. Try the logarithm of the target, or LinearSVR.",
        )
    drivers = np.column_stack([score, fit.standard[:, :20]])
    ranks = stats.rankdata(drivers, axis=0) / len(score) - 0.5
    sizes = stats.rankdata(np.abs(residuals))
    shapes = np.hstack([ranks, np.abs(ranks)])
    shapes -= shapes.mean(axis=0)
    ties = np.abs((sizes - sizes.mean()) @ shapes) / (
        len(sizes) * sizes.std() * shapes.std(axis=0) + 1e-9
    )
    if ties.max() > max(0.15, stats.norm.isf(_RARE / len(ties) / 2) / np.sqrt(len(sizes))):
        place = ties.argmax() % drivers.shape[1]
        driver = fit.name(place - 1) if place else "the prediction"
        yield Finding(
            "spread",
            f"The residuals' spread changes with {driver}.",
            "Try the logarithm of the target. Least squares' p-values need robust errors: "
            "summary(..., robust=True).",
        )


def imbalance(fit: Fitted) -> Iterator[Finding]:
    subject = fit.subject
    is_met = any(
        getattr(subject.model, name, None) is not None for name in ("class_weight", "threshold_")
    )
    if subject.classes and not is_met:
        shares = np.bincount(subject.y, fit.weights, len(subject.classes)) / len(fit.rows)
        if shares.min() < 0.15 * shares.max():
            yield Finding(
                "imbalance",
                f"Only {100 * shares.min():.3g}% of the rows are "
                f"{subject.classes[shares.argmin()]!r}, so accuracy says little about them.",
                "Judge by recall, precision or ROC AUC. To catch more, set a cost or weights.",
            )


def _is_separable(fit: Fitted) -> bool:
    """With many columns for its rows, any table is, so that says nothing."""
    y = fit.subject.y
    if fit.subject.X.shape[1] > len(y) / 5 or not len(fit.features) or np.ptp(y) == 0:
        return False
    if (fit.subject.predicted() == y).mean() < 0.9:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return (
            LogisticRegression(penalty=None, max_iter=50)
            .fit(fit.standard, y)
            .score(fit.standard, y)
            == 1
        )


def separation(fit: Fitted) -> Iterator[Finding]:
    subject = fit.subject
    if not isinstance(subject.estimator, LogisticScores):
        return
    estimator = subject.estimator
    is_free = estimator.penalty is None or getattr(estimator, "C", 1) == np.inf
    if _is_separable(fit):
        message = "A plane separates the classes without error"
    elif (
        is_free
        and not estimator.certificate_.converged
        and estimator.n_iter_.max() < estimator.max_iter
    ):
        message = "Some column's values occur in one class only"
    else:
        return
    yield Finding(
        "separation",
        f"{message}, so the data put no limit on the size of the coefficients.",
        "Look for a column that gives the target away. Keep a penalty, and distrust odds ratios.",
    )


def calibration(fit: Fitted) -> Iterator[Finding]:
    subject = fit.subject
    if not subject.has_chances or hasattr(subject.estimator, "kneighbors"):
        return
    chances = subject.chances()
    guess = (
        np.full(len(chances), subject.positive) if chances.shape[1] == 2 else chances.argmax(axis=1)
    )
    said, happened = chances[np.arange(len(guess)), guess], subject.y == guess
    bins = (stats.rankdata(said, "min") - 1) * 10 // len(said)
    misses = np.bincount(bins, fit.weights * (happened - said))
    noise = np.bincount(bins, fit.weights**2 * said * (1 - said)) + 0.5
    error = np.abs(misses).sum() / len(said)
    if stats.chi2.sf((misses**2 / noise).sum(), 10) < _RARE and error > 0.03:
        yield Finding(
            "calibration",
            f"The probabilities are off by {100 * error:.0f} points on average.",
            "Do not read them as chances. Tune by log loss, and use a cost, not class weights.",
        )


def _cross_validated(fit: Fitted) -> dict[str, Array] | None:
    """Of the estimator, and of the same with a hundredth of its penalty."""
    subject, model = fit.subject, clone(fit.subject.estimator)
    if (
        len(subject.y) < 30
        or hasattr(model, "cv")
        or not hasattr(subject.estimator, "n_features_in_")
    ):
        return None
    rows = np.arange(len(subject.y))
    if subject.classes:
        rows = rows[np.bincount(subject.y)[subject.y] >= 5]
    rows = rows[:: 1 + len(rows) // (20_000 if subject.coef is not None else 4000)]
    parameters = model.get_params()
    grid: list[dict[str, list[float]]] = [{}]
    for name, factor in (("C", 100), ("alpha", 0.01), ("n_neighbors", 0.2)):
        if np.isscalar(parameters.get(name)) and 0 < parameters[name] < np.inf:
            value = parameters[name] * factor
            grid = [
                {name: [parameters[name], max(1, int(value)) if name == "n_neighbors" else value]}
            ]
    X = subject.X[rows]
    if any(map(sees_target, subject.steps)):  # they must not see the held-out rows either
        X = safe_indexing(*indexable(subject.given), fit.rows[rows])
        model = Pipeline([("front", clone(make_pipeline(*subject.steps))), ("model", model)])
        grid = [{f"model__{name}": values for name, values in grid[0].items()}]
    splitter = (StratifiedKFold if subject.classes else KFold)(5, shuffle=True, random_state=0)
    search = GridSearchCV(model, grid, cv=splitter, refit=False, return_train_score=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return search.fit(X, subject.own_targets()[rows]).cv_results_
        except ValueError:  # as for too few rows of each class
            return None


def generalisation(fit: Fitted) -> Iterator[Finding]:
    if (results := _cross_validated(fit)) is None:
        return
    what = "accuracy" if fit.subject.classes else "R²"
    (seen, *_), (unseen, *looser) = results["mean_train_score"], results["mean_test_score"]
    error = results["std_test_score"][0] / 2
    if seen - unseen > max(0.1, 3 * error):
        yield Finding(
            "overfitting",
            f"The {what} is {seen:.2f} on rows that it was fitted on, and {unseen:.2f} on others.",
            "Strengthen the penalty, use fewer columns, or get more rows.",
        )
    elif looser and looser[0] - unseen > max(0.05, 3 * error):
        yield Finding(
            "underfitting",
            f"A looser model raises held-out {what} from {unseen:.2f} to {looser[0]:.2f}.",
            "Weaken the penalty, or tune it with GridSearchCV.",
        )
    elif _signal(fit) < 0.02:
        yield Finding(
            "underfitting",
            "The model does hardly better than a constant, even on these rows.",
            "Look for more telling columns, or try a non-linear model.",
        )


def _signal(fit: Fitted) -> float:
    """The share of a constant's squared error that the model removes, for its best class."""
    if not fit.subject.classes:
        return 1 - fit.responses[0][1].var() / (fit.subject.y.var() or 1)
    parts = (
        (residuals, residuals + 1 / (1 + np.exp(-score))) for score, residuals, _ in fit.responses
    )
    return max(
        (1 - residuals.var() / (truth.var() or 1)) / max(4 * truth.var(), 1e-9)
        for residuals, truth in parts
    )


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
