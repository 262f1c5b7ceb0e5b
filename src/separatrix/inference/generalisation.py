"""Check by cross-validation whether a model is too loose for its rows, or too tight."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import special, stats
from sklearn.base import clone
from sklearn.metrics import d2_pinball_score, make_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import indexable

from separatrix._compat.sklearn import safe_indexing
from separatrix.inference.checks import Finding, additive_name
from separatrix.inference.features import sees_target
from separatrix.inference.likelihood import null_deviance
from separatrix.inference.residuals import DiagnosticFit
from separatrix.model_selection.grid import GridSearchCV
from separatrix.objective.r_squared import r_squared
from separatrix.runtime.arrays import Array
from separatrix.tabular.account import has_kept_lines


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
    scoring = None
    if fit.is_resistant:  # Squared error would be ruled by the rows that such a model discounts.
        scoring = make_scorer(d2_pinball_score, alpha=parameters.get("quantile", 0.5))
    settings = {"cv": fit.five_folds(), "refit": False, "return_train_score": True}
    search = GridSearchCV(model, grid, scoring=scoring, **settings)
    try:
        with warnings.catch_warnings(action="ignore"):
            return search.fit(X, y[rows]).cv_results_
    except ValueError:  # There may be too few rows of each class.
        return None


def generalisation(fit: DiagnosticFit) -> Iterator[Finding]:
    if fit.is_additive:  # Its smoothness was chosen from these rows, so no fold would be unseen.
        yield from _weakness(fit)
        return
    if (fit.has_own_loss and not fit.classes) or (results := _cross_validated(fit)) is None:
        return
    is_squares = fit.family.name == "gaussian" and not fit.is_resistant
    what = "accuracy" if fit.classes else "R²" if is_squares else "D²"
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
    else:
        yield from _weakness(fit)


def _weakness(fit: DiagnosticFit) -> Iterator[Finding]:
    if _signal(fit) < 0.02:
        message = "The model does hardly better than a constant, even on these rows."
        has_tried = fit.is_additive or has_kept_lines(fit.model)
        advice = "Look for more telling columns"
        advice += "." if has_tried else f", or try {additive_name(fit)}."
        yield Finding("underfitting", message, advice)


def _signal(fit: DiagnosticFit) -> float:
    """Return the share of a constant's error that the model removes, for its best class.

    Little of it can be removed where the outcome is rare, so the share is scaled up for that.
    """
    if fit.is_resistant:
        means = fit.predicted()
        return stats.spearmanr(fit.y, means)[0] ** 2 if np.ptp(fit.y) and np.ptp(means) else 0.0
    if not fit.classes and fit.family.name != "gaussian":
        null = null_deviance(fit, has_constant=True)
        share = r_squared(fit.weights @ fit.responses[0].deviance, null or 1)
        return float(share) / float(np.clip(4 * (fit.y != 0).mean(), 1e-9, 1))
    if not fit.classes:
        return float(r_squared((fit.y - fit.predicted()).var(), fit.y.var() or 1))
    shares = []
    for score, residuals, *_ in fit.responses:
        spread = (residuals + special.expit(score)).var()
        shares.append(float(r_squared(residuals.var(), spread or 1)) / max(4 * spread, 1e-9))
    return max(shares)
