"""The kinds of model that a table may get, and the values of each that are worth trying."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import separatrix
from separatrix.estimators.base.validation import check_parameters
from separatrix.io.table import TableError
from separatrix.model_selection.folds import place_on_path


class Shape(NamedTuple):
    """Of the training data, to which grids are scaled."""

    n_rows: int
    variance: float  # summed over the features
    spread: float  # of a regression's target


class Family(NamedTuple):
    estimator: str
    settings: dict[str, Any]
    grid: Callable[[Shape], dict[str, Any]]
    # A classifier whose scores are not log-odds, or a regressor that needs a standard target.
    is_rescaled: bool = True


def _steps(low: float, high: float, each_decade: int = 2) -> list[float]:
    """Round values, about evenly spaced on a log scale."""
    powers = np.arange(round(np.log10(low) * each_decade), round(np.log10(high) * each_decade) + 1)
    return [float(f"{10 ** (power / each_decade):.1g}") for power in powers]


def _kernel_grid(shape: Shape) -> dict[str, Any]:
    gammas = [float(f"{factor / shape.variance:.2g}") for factor in (0.1, 0.3, 1, 3)]
    return {"gamma": gammas, "C": _steps(0.1, 100, 1)}


def _neighbours_grid(shape: Shape) -> dict[str, Any]:
    return {
        "n_neighbors": [k for k in (1, 3, 5, 9, 15, 25, 45, 75) if k <= max(1, shape.n_rows / 8)]
    }


_CLASSIFIERS = {
    "logistic": Family("LogisticRegression", {}, lambda _: {"C": _steps(1e-3, 1e3)}, False),
    "logistic-l1": Family(
        "LogisticRegression", {"l1_ratio": 1.0}, lambda _: {"C": _steps(1e-3, 100)}, False
    ),
    "linear-svm": Family("LinearSVC", {}, lambda _: {"C": _steps(1e-4, 10)}),
    "ridge": Family("RidgeClassifier", {}, lambda _: {"alpha": _steps(1e-2, 1e4)}),
    "rbf-svm": Family("SVC", {}, _kernel_grid),
    "knn": Family("KNeighborsClassifier", {}, _neighbours_grid),
    "sgd": Family("SGDClassifier", {"loss": "log_loss"}, lambda _: {"alpha": _steps(1e-6, 0.1, 1)}),
    "logit": Family("LogisticRegression", {"penalty": None}, lambda _: {}, False),
}
_REGRESSORS = {
    "ridge": Family("Ridge", {}, lambda _: {"alpha": _steps(1e-3, 1e4)}, False),
    "lasso": Family("Lasso", {}, lambda s: {"alpha": _steps(1e-5 * s.spread, s.spread)}, False),
    "linear-svm": Family("LinearSVR", {}, lambda _: {"C": _steps(1e-3, 10, 1)}),
    "rbf-svm": Family("SVR", {}, _kernel_grid),
    "knn": Family("KNeighborsRegressor", {}, _neighbours_grid, False),
    "sgd": Family("SGDRegressor", {}, lambda _: {"alpha": _steps(1e-6, 0.1, 1)}),
    "ols": Family("LinearRegression", {}, lambda _: {}, False),
}
_AUTO = {True: ["logistic", "logistic-l1", "linear-svm"], False: ["ridge", "lasso"]}
UNPENALISED = ("ols", "logit")
NAMES = ("auto", *dict.fromkeys([*_CLASSIFIERS, *_REGRESSORS]))


class Candidate(NamedTuple):
    name: str
    settings: dict[str, Any]  # those that were tuned or given
    model: Any
    is_rescaled: bool


def paths_for(
    name: str, has_classes: bool, given: dict[str, Any], shape: Shape, seed: int
) -> list[list[Candidate]]:
    """Lists of candidates to fit in turn, each from the simplest to the most flexible."""
    families, task = (_CLASSIFIERS, "classes") if has_classes else (_REGRESSORS, "numbers")
    if name != "auto" and name not in families:
        raise TableError(
            f"Model {name!r} does not predict {task}. These do: {', '.join(families)}."
        )
    names = _AUTO[has_classes] if name == "auto" else [name]
    kinds = {each: getattr(separatrix, families[each].estimator) for each in names}
    names = [each for each in names if given.keys() <= vars(kinds[each]()).keys()]
    if not names:
        known = sorted({key for kind in kinds.values() for key in vars(kind())})
        wrong = [key for key in given if key not in known] or list(given)
        raise TableError(f"Model {name!r} has no setting {wrong[0]!r}. It has {', '.join(known)}.")
    paths = []
    for each in names:
        family, path = families[each], []
        grid = {key: values for key, values in family.grid(shape).items() if key not in given}
        for values in itertools.product(*grid.values()):
            settings = dict(zip(grid, values, strict=True)) | given
            drawn = {"random_state": seed} if each == "sgd" else {}
            model = kinds[each](**family.settings | drawn | settings)
            check_parameters(model)
            path.append(Candidate(each, settings, model, family.is_rescaled))
        paths.append(sorted(path, key=lambda candidate: place_on_path(candidate.model)))
    return paths
