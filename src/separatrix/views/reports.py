"""`report`: one self-contained page about a model."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import indexable

from separatrix import __version__
from separatrix._compat.sklearn import safe_indexing
from separatrix.export.files import replacing
from separatrix.inference.diagnosis import examine
from separatrix.inference.subject import Subject, subject_of, subject_of_study
from separatrix.inference.summaries import Summary, summarise
from separatrix.io.frames import as_column, as_table
from separatrix.io.spelling import assignments, figure
from separatrix.tabular.account import account, best_of_each
from separatrix.tabular.examples import Examples
from separatrix.tabular.metrics import METRICS, Predictions, assess, joined
from separatrix.tabular.model import TableModel
from separatrix.tabular.predictor import constant_predictions
from separatrix.terms.names import visible
from separatrix.views.plots import scores
from separatrix.views.plots.fits import draw_comparison
from separatrix.views.verdict import verdict

MARK = rb'<meta name="generator" content="separatrix'
_DRIVERS = 15
_UNSEEN = "none of which the model had seen"


def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    test: tuple[Any, Any] | None = None,
    sample_weight: Any = None,
    overwrite: bool = False,
) -> str:
    """One offline page: verdict, scores, drivers, diagnostics, the search, and how to repeat it.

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
    subject = subject_of(model, X, y, sample_weight)
    if test is None:
        guesses = _cross_validated(model, X, y, subject)
        basis = "each predicted by a fit that had not seen it"
    else:
        guesses, basis = _guesses(subject_of(model, *test)), _UNSEEN
    shares = (
        np.bincount(subject.y, subject.weights, len(subject.classes))
        if subject.classes
        else [subject.weights @ subject.y]
    )
    constant = constant_predictions(guesses, np.divide(shares, subject.weights.sum()))
    facts = account(subject.model) | assess(guesses, constant, np.arange(len(guesses.truth)))
    recipe = f"{model.__repr__(N_CHAR_MAX=5000)}.fit(X, y)"
    page = render(facts | _search_of(model), subject, guesses, basis, {"Code": recipe})
    if path is not None:
        write(page, Path(path), overwrite)
    return page


def of_study(
    model: TableModel, examples: Examples, guesses: Predictions, recipe: dict[str, str]
) -> str:
    subject = subject_of_study(model, examples)
    repeats = model.study_.get("repeated_rows")
    basis = f"{repeats:,} of which repeat a training row" if repeats else _UNSEEN
    return render(account(model), subject, guesses, basis, recipe)


def write(page: str, path: Path, overwrite: bool) -> None:
    with replacing(path, MARK, overwrite) as file:
        file.write(page.encode())


def _guesses(subject: Subject) -> Predictions:
    chances = subject.chances() if subject.has_chances else None
    return Predictions(
        subject.y,
        subject.predicted(),
        subject.weights,
        chances,
        len(subject.classes),
        subject.positive,
    )


def _cross_validated(model: Any, X: Any, y: Any, subject: Subject) -> Predictions:
    def take(rows: Any) -> tuple[Any, Any]:
        if not subject.is_table:
            return safe_indexing(*indexable(X), rows), safe_indexing(y, rows)
        return as_table(X).take(rows), y if isinstance(y, str) else as_column("y", y).cells.take(
            rows
        )

    sizes = np.bincount(subject.y, minlength=len(subject.classes)) if subject.classes else None
    if len(subject.y) < 5 or (sizes is not None and (sizes.min() < 2 or sizes.max() < 5)):
        raise ValueError("There are too few rows to cross-validate. Pass test=(X, y).")
    splitter = (StratifiedKFold if subject.classes else KFold)(5, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        splits = list(splitter.split(subject.y, subject.y))
        fits = ((clone(model).fit(*take(train)), test) for train, test in splits)
        parts = [_guesses(subject_of(each, *take(test))) for each, test in fits]
    return joined(parts)


def _search_of(model: Any) -> dict[str, Any]:
    if not hasattr(model, "best_estimator_"):
        return {}
    results, metric = model.cv_results_, model.refit if model.multimetric_ else "score"
    if f"mean_test_{metric}" not in results:
        return {}
    cells = zip(
        results["params"],
        results[f"mean_test_{metric}"],
        results[f"rank_test_{metric}"],
        strict=True,
    )
    return {
        "cells": [
            (assignments(each), score)
            for each, score, _ in sorted(cells, key=lambda cell: cell[2])[:15]
        ]
    }


def _picture(draw: Callable[[Any], Any]) -> dict[str, str]:
    """As an image, so that nothing in it can run or clash with the page."""
    settings: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "separatrix",
        "font.size": 10.5,
        "text.usetex": False,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        ax = draw(Figure((4.3, 3.4), layout="constrained").add_subplot())
        ax.figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"source": source, "title": ax.get_title("left")}


def _pictures(guesses: Predictions, classes: list[str]) -> list[dict[str, str]]:
    if not classes:
        return [
            _picture(partial(scores.draw_residuals, guesses, against_truth=each))
            for each in (True, False)
        ]
    kinds = [scores.draw_confusion]
    if guesses.chances is not None:
        kinds += [scores.draw_roc, scores.draw_precision_recall, scores.draw_calibration]
    return [_picture(partial(draw, guesses, classes)) for draw in kinds]


def _drivers(found: Summary) -> list[dict[str, Any]]:
    if found.estimate is None:
        return []
    frame = found.to_frame().reset_index()
    frame = frame.dropna(subset=frame.columns.intersection(["standardised", "std_error"]))
    frame = (
        frame.assign(size=frame["standardised"].abs()).query("size > 0").nlargest(_DRIVERS, "size")
    )
    return frame.assign(size=frame["size"] / frame["size"].max()).to_dict("records")


def render(
    facts: dict[str, Any],
    subject: Subject,
    guesses: Predictions,
    basis: str,
    recipe: dict[str, str],
) -> str:
    """`facts` is an account with its test; `basis` says what its rows were."""
    found, comparison = summarise(subject), facts.get("comparison", [])
    versions = f"separatrix {__version__}, NumPy {np.__version__}"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("separatrix.views", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"figure": figure, "assignments": assignments}
    is_searched = len({str(each["settings"]) for each in comparison}) > 1
    title = METRICS[facts["metric"]].title if comparison else ""
    return environment.get_template("report.html").render(
        facts=facts,
        target=subject.target,
        verdict=verdict(facts, subject, basis),
        metrics=METRICS,
        pictures=_pictures(guesses, subject.classes),
        summary=found,
        drivers=_drivers(found),
        findings=examine(subject),
        best=best_of_each(facts) if comparison else [],
        search=_picture(partial(draw_comparison, comparison, title)) if is_searched else None,
        recipe=recipe | {"Versions": versions},
        certificate=getattr(subject.estimator, "certificate_", None),
    )
