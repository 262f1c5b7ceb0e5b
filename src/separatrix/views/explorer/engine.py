"""Answer the page: fit what it asks for, and say what to draw."""

import warnings
from collections.abc import Iterable
from typing import Any

import contourpy
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix.estimators.hyperplane import Hyperplane
from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.estimators.neighbors.knn import KNeighborsClassifier
from separatrix.estimators.sgd.classifier import Perceptron
from separatrix.estimators.svm.linear import LinearSVC
from separatrix.estimators.svm.svc import SVC
from separatrix.objective.margin_losses import CLASSIFICATION_LOSSES
from separatrix.runtime.arrays import Floats
from separatrix.tabular.links import raw_scores
from separatrix.views.explorer.scenes import Scene

MOST_POINTS = 2000
LOSSES = {
    "logistic": "log_loss",
    "linear-svm": "hinge",
    "rbf-svm": "hinge",
    "perceptron": "perceptron",
    "knn": None,
}
_SIDE = 90


def _numbers(value: ArrayLike, *shape: int, low: float = -1e6, high: float = 1e6) -> Floats:
    """Return the numbers of a request, once their shape and range are checked."""
    array = np.array(value, np.float64).reshape(shape)
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"A number lies outside {low:g} to {high:g}.")
    return array


def _model(request: dict[str, Any], n_points: int) -> BaseEstimator:
    C, gamma = (float(_numbers(request[name], low=1e-3, high=1e3)) for name in ("C", "gamma"))
    return {
        "logistic": LogisticRegression(C=C),
        "linear-svm": LinearSVC(loss="hinge", C=C),
        "rbf-svm": SVC(C=C, gamma=gamma),
        "perceptron": Perceptron(max_iter=200, tol=None),
        "knn": KNeighborsClassifier(min(n_points, int(_numbers(request["k"], low=1, high=99)))),
    }[request["model"]]


def answer(request: dict[str, Any]) -> dict[str, object]:
    """Return what to draw, or an `error`. The request may be any JSON at all."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _answer(request)
    except ValueError as error:
        return {"error": str(error)}
    except TypeError, LookupError, OverflowError:
        return {"error": "The request is not one that the explorer sends."}


def _answer(request: dict[str, Any]) -> dict[str, object]:
    if len(request["points"]) > MOST_POINTS:
        raise ValueError(f"The explorer takes at most {MOST_POINTS:,} points.")
    X = _numbers(request["points"], -1, 2)
    y = _numbers(request["labels"], len(X), low=0, high=1).astype(int)
    loss = LOSSES[request["model"]]
    if y.all() or not y.any():
        raise ValueError("Add a point of each class.")
    if request.get("plane") is None:
        model = _model(request, len(X)).fit(X, y)
    else:
        *coef, intercept = _numbers(request["plane"], 3)
        model = Hyperplane(coef, intercept)
    left, bottom, side = _numbers(request["view"], 3)
    xs, ys = (np.linspace(start, start + side, _SIDE) for start in (left, bottom))
    grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
    surface = raw_scores(model, grid, 2).reshape(_SIDE, _SIDE)
    contours = contourpy.contour_generator(xs, ys, surface, fill_type="OuterOffset")
    regions = zip(*contours.filled(1e-12, np.inf), strict=True)
    rings = [ring for points, starts in regions for ring in np.split(points, starts[1:-1])]
    scores = raw_scores(model, X, 2)[:, 0]
    wrong = np.flatnonzero((scores > 0) != y)
    mean_loss = loss and float(CLASSIFICATION_LOSSES[loss](2.0 * y - 1, scores).mean())
    line = np.append(model.coef_, model.intercept_).tolist() if hasattr(model, "coef_") else None
    return {
        "region": _rounded(rings),
        "boundary": _rounded(contours.lines(1e-12)),
        "margins": _rounded([*contours.lines(-1), *contours.lines(1)] if loss == "hinge" else []),
        "plane": line,
        "support": getattr(model, "support_", wrong[:0]).tolist(),
        "wrong": wrong.tolist(),
        "accuracy": 1 - len(wrong) / len(y),
        "loss": loss and [loss.replace("_", " "), mean_loss],
    }


def _rounded(lines: Iterable[object]) -> list[list[list[float]]]:
    return [np.asarray(line).round(3).tolist() for line in lines]


def warm_up(scenes: list[Scene]) -> None:
    """Compile or load each model's code now, so that no slider waits for it."""
    many = np.random.default_rng(0).normal(size=(1100, 2))
    large = {"points": many, "labels": many[:, 0] > many[::-1, 1], "view": [0, 0, 1]}
    for scene in (scenes[0], large):
        for model in LOSSES:
            answer(scene | {"model": model, "C": 100, "gamma": 1, "k": 5})
