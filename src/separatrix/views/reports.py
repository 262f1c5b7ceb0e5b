"""`report` writes one self-contained page about a model."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, clone
from sklearn.utils import indexable

from separatrix import __version__
from separatrix._compat.sklearn import safe_indexing
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.export.files import replacing
from separatrix.inference.diagnosis import examine
from separatrix.inference.model_fit import ModelFit, Values, fit_of_study, model_fit
from separatrix.inference.summaries import Summary, summarise
from separatrix.io.frames import as_column, as_table
from separatrix.io.spelling import assignments, figure, ratio
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.runtime.arrays import Indices, MatrixLike
from separatrix.tabular.account import account, best_of_each
from separatrix.tabular.effects import rate_ratios, references
from separatrix.tabular.examples import Examples
from separatrix.tabular.links import with_estimand
from separatrix.tabular.metrics import (
    METRICS,
    Predictions,
    assess,
    best_constant,
    constant_predictions,
    joined,
)
from separatrix.tabular.model import TableModel
from separatrix.terms.names import visible
from separatrix.views.plots import fits, regressions, scores, style
from separatrix.views.term_section import Picture, term_rows
from separatrix.views.verdicts import verdict

MARK = rb'<meta name="generator" content="separatrix'
_DRIVERS = 15
_UNSEEN = "none of which the model had seen"

Results = dict[str, Any]  # a model's account with its test scores, as JSON would hold them


def report(
    model: BaseEstimator,
    X: MatrixLike,
    y: Values,
    path: str | os.PathLike[str] | None = None,
    *,
    test: tuple[MatrixLike, Values] | None = None,
    sample_weight: Values = None,
    overwrite: bool = False,
) -> str:
    """Return one offline page with a verdict, scores, drivers, checks, and how to repeat the fit.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y, sample_weight
        What it was fitted on.
    path : str or path, default=None
        A file to write the page to.
    test : (X, y), default=None
        Rows to score it on, which it has never seen. With None, the whole of its fit is repeated in
        five folds, unweighted, and scored on the rows that each held out.
    overwrite : bool, default=False
        Whether to replace a file that is not such a report.

    Returns
    -------
    str
        The page's HTML.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import LinearRegression, report
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> "What drives it" in report(LinearRegression().fit(X, y), X, y)
    True
    """
    fit = model_fit(model, X, y, sample_weight)
    if test is None:
        predictions = _cross_validated(model, X, y, fit)
        provenance = "each predicted by a fit that had not seen it"
    else:
        predictions, provenance = scores.predictions_of(model_fit(model, *test)), _UNSEEN
    training = Predictions(fit.y, fit.y, fit.weights, n_classes=len(fit.classes))
    level = best_constant(with_estimand(training, fit.estimator, lambda: fit.X))
    constant = constant_predictions(predictions, level)
    results = account(fit.model) | assess(predictions, constant, np.arange(len(predictions.truth)))
    recipe = {"Code": f"{model.__repr__(N_CHAR_MAX=5000)}.fit(X, y)"}
    page = _render(results | {"cells": _best_cells(model)}, fit, predictions, provenance, recipe)
    if path is not None:
        write(page, Path(path), overwrite)
    return page


def of_study(
    model: TableModel, examples: Examples, predictions: Predictions, recipe: dict[str, str]
) -> str:
    """Return the page for a model that the command fitted, given its test rows' predictions."""
    repeats = model.study_.get("repeated_rows")
    provenance = f"{repeats:,} of which repeat a training row" if repeats else _UNSEEN
    fit = fit_of_study(model, examples)
    return _render(account(model), fit, predictions, provenance, recipe)


def write(page: str, path: Path, overwrite: bool) -> None:
    with replacing(path, MARK, overwrite) as file:
        file.write(page.encode())


class _Fold(Fold[BaseEstimator, Predictions]):
    """One repeat of the user's whole fit. A result is its predictions for the held-out rows."""

    is_thread_safe = False

    def __init__(self, model: BaseEstimator, train: Given, test: Given) -> None:
        self.paths = [[model]]
        self._train, self._test = train, test

    def fitter(self, first: BaseEstimator) -> AbstractContextManager[PathFitter]:
        return nullcontext(PathFitter(self._train))

    def evaluate(self, fitter: PathFitter, candidate: BaseEstimator) -> Predictions:
        model = fitter.fit(clone(candidate))
        return scores.predictions_of(model_fit(model, self._test.X, self._test.y))


def _cross_validated(model: BaseEstimator, X: MatrixLike, y: Values, fit: ModelFit) -> Predictions:
    def take(rows: Indices) -> Given:
        if not fit.is_table:
            return Given(safe_indexing(*indexable(X), rows), safe_indexing(y, rows))
        target = y if isinstance(y, str) else as_column("y", y).cells.take(rows)
        return Given(as_table(X).take(rows), target)

    sizes = np.bincount(fit.y, minlength=len(fit.classes)) if fit.classes else [len(fit.y)]
    if min(sizes) < 2 or max(sizes) < 5:
        raise ValueError("There are too few rows to cross-validate. Pass test=(X, y).")
    with warnings.catch_warnings(action="ignore"):
        splits = fit.five_folds().split(fit.y, fit.y)
        results = cross_validate(_Fold(model, take(train), take(test)) for train, test in splits)
    return joined([predictions for [[predictions]] in results])


def _best_cells(model: BaseEstimator) -> list[tuple[str, float]]:
    """Return the settings and scores of a search's best candidates, or none for any other model."""
    if not hasattr(model, "best_estimator_"):
        return []
    results, metric = model.cv_results_, model.refit if model.multimetric_ else "score"
    best = np.argsort(results.get(f"rank_test_{metric}", []), kind="stable")[:15]
    return [(assignments(results["params"][k]), results[f"mean_test_{metric}"][k]) for k in best]


def _picture(draw: Callable[[Axes], Axes]) -> Picture:
    """Return the drawing as an image, so that nothing in it can run or clash with the page."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rc("svg", fonttype="none", hashsalt="separatrix")
        matplotlib.rcParams.update({"font.size": 10.5, "text.usetex": False})
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        picture = Figure((4.3, 3.4), layout="constrained")
        ax = draw(style.canvas(picture.add_subplot()))
        picture.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"source": source, "title": ax.get_title("left")}


def _pictures(predictions: Predictions, classes: list[str]) -> list[Picture]:
    if not classes:
        estimand = predictions.estimand
        drawings = [regressions.draw_tenths] * estimand.is_checked_by_tenths
        drawings += [regressions.draw_truth] * (not estimand.power) + [regressions.draw_residuals]
        return [_picture(partial(draw, predictions)) for draw in drawings]
    kinds = [scores.draw_confusion]
    if predictions.probabilities is not None:
        kinds += [scores.draw_roc, scores.draw_precision_recall, scores.draw_calibration]
    return [_picture(partial(draw, predictions, classes)) for draw in kinds]


def _drivers(found: Summary, fit: ModelFit) -> list[dict[str, object]]:
    """Return the largest effects, each with its size as a share of the first's."""
    if found.estimate is None:
        return []
    frame = found.to_frame().reset_index()
    frame = frame.dropna(subset=frame.columns.intersection(["standardised", "std_error"]))
    frame["size"] = frame["standardised"].abs() / frame["standardised"].abs().max()
    if fit.is_table and fit.link.name == "log":
        rivals = dict(zip(fit.terms.names, references(fit.model), strict=True))
        frame["reference"] = [rivals.get(name) or "" for name in frame["term"]]
    return frame.query("size > 0").nlargest(_DRIVERS, "size").to_dict("records")


def _render(
    results: Results, fit: ModelFit, test: Predictions, provenance: str, recipe: dict[str, str]
) -> str:
    """Fill the template from an account with its scores. `provenance` describes the test rows."""
    found, comparison = summarise(fit), results.get("comparison", [])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("separatrix.views", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {
        "figure": figure,
        "ratio": ratio,
        "exp": rate_ratios,
        "assignments": assignments,
    }
    search = None
    if fits.varying_setting(comparison):
        title = METRICS[results["metric"]].title
        search = _picture(partial(fits.draw_comparison, comparison, title))
    return environment.get_template("report.html").render(
        results=results,
        fit=fit,
        verdict=verdict(results, fit, test, provenance),
        metrics=METRICS,
        pictures=_pictures(test, fit.classes),
        summary=found,
        drivers=_drivers(found, fit),
        terms=term_rows(fit, _picture) if fit.is_additive else [],
        findings=examine(fit),
        best=best_of_each(results) if comparison[1:] else [],
        search=search,
        recipe=recipe | {"Versions": f"separatrix {__version__}, NumPy {np.__version__}"},
    )
