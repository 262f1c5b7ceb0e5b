"""This module lists the models that a table may get, and the settings worth trying for each."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

import separatrix
from separatrix.estimators.additive.planning import Plan
from separatrix.estimators.base.validation import check_parameters
from separatrix.io.table import TableError
from separatrix.model_selection.folds import place_on_path
from separatrix.tabular.encoding import EXPOSURE_FEATURE
from separatrix.tabular.estimands import estimand_of

Settings = dict[str, Any]


class Shape(NamedTuple):
    """Grids are scaled to these statistics of the training data."""

    n_rows: int
    variance: float  # It is summed over the features.
    spread: float  # This is the standard deviation of a numeric target.
    mean: float = 1.0  # This is the mean of its absolute values.
    power: float = 0.0  # The model takes its variance to grow as this power of the mean.


class ModelSpec(NamedTuple):
    """A model's name stands for an estimator, its fixed settings and a grid of others.

    A grid may vary only `PATH_PARAMETERS`, since its candidates share their prepared rows.
    """

    estimator: str
    settings: Settings
    grid: Callable[[Shape], Settings]
    # A classifier's scores may need calibrating, and a regressor's target standardising.
    is_rescaled: bool = True


def _steps(low: float, high: float, each_decade: int = 2) -> list[float]:
    """Return round values that are about evenly spaced on a log scale."""
    powers = np.arange(round(np.log10(low) * each_decade), round(np.log10(high) * each_decade) + 1)
    return [float(f"{10 ** (power / each_decade):.1g}") for power in powers]


def _kernel_grid(shape: Shape) -> Settings:
    gammas = [float(f"{factor / shape.variance:.2g}") for factor in (0.1, 0.3, 1, 3)]
    return {"gamma": gammas, "C": _steps(0.1, 100, 1)}


def _neighbours_grid(shape: Shape) -> Settings:
    most = max(1, shape.n_rows / 8)
    return {"n_neighbors": [k for k in (1, 3, 5, 9, 15, 25, 45, 75) if k <= most]}


def _deviance_grid(shape: Shape) -> Settings:
    """Return strengths in the units of the mean loss's curvature at the best constant."""
    curvature = shape.mean ** (2 - shape.power)
    return {"alpha": _steps(0.1 * curvature / shape.n_rows, 3 * curvature)}


def _huber_grid(shape: Shape) -> Settings:
    """Return strengths for a loss that is in the target's units, and a penalty in their square."""
    return {"alpha": _steps(1e-2 / shape.spread, 1e4 / shape.spread, 1)}


def _quantile_grid(shape: Shape) -> Settings:
    return {"alpha": _steps(0.3 / shape.n_rows, 0.1)}


ADDITIVE = "additive"
_L1, _LOG_LOSS = {"l1_ratio": 1.0}, {"loss": "log_loss"}
_CLASSIFIERS = {
    "logistic": ModelSpec("LogisticRegression", {}, lambda _: {"C": _steps(1e-3, 1e3)}, False),
    "logistic-l1": ModelSpec("LogisticRegression", _L1, lambda _: {"C": _steps(1e-3, 100)}, False),
    "linear-svm": ModelSpec("LinearSVC", {}, lambda _: {"C": _steps(1e-4, 10)}),
    "ridge": ModelSpec("RidgeClassifier", {}, lambda _: {"alpha": _steps(1e-2, 1e4)}),
    "rbf-svm": ModelSpec("SVC", {}, _kernel_grid),
    "knn": ModelSpec("KNeighborsClassifier", {}, _neighbours_grid),
    "sgd": ModelSpec("SGDClassifier", _LOG_LOSS, lambda _: {"alpha": _steps(1e-6, 0.1, 1)}),
    ADDITIVE: ModelSpec("AdditiveClassifier", {}, lambda _: {}, False),
    "logit": ModelSpec("LogisticRegression", {"penalty": None}, lambda _: {}, False),
}
_REGRESSORS = {
    "ridge": ModelSpec("Ridge", {}, lambda _: {"alpha": _steps(1e-3, 1e4)}, False),
    "lasso": ModelSpec("Lasso", {}, lambda s: {"alpha": _steps(1e-5 * s.spread, s.spread)}, False),
    "linear-svm": ModelSpec("LinearSVR", {}, lambda _: {"C": _steps(1e-3, 10, 1)}),
    "rbf-svm": ModelSpec("SVR", {}, _kernel_grid),
    "knn": ModelSpec("KNeighborsRegressor", {}, _neighbours_grid, False),
    "sgd": ModelSpec("SGDRegressor", {}, lambda _: {"alpha": _steps(1e-6, 0.1, 1)}),
    ADDITIVE: ModelSpec("AdditiveRegressor", {}, lambda _: {}, False),
    "ols": ModelSpec("LinearRegression", {}, lambda _: {}, False),
    "poisson": ModelSpec("PoissonRegressor", {}, _deviance_grid, False),
    "gamma": ModelSpec("GammaRegressor", {}, _deviance_grid, False),
    "tweedie": ModelSpec("TweedieRegressor", {"link": "log"}, _deviance_grid, False),
    "huber": ModelSpec("HuberRegressor", {}, _huber_grid, False),
    "quantile": ModelSpec("QuantileRegressor", {}, _quantile_grid, False),
}
_AUTO = {True: ["logistic", "logistic-l1", "linear-svm"], False: ["ridge", "lasso"]}
LOG_LINK = ("poisson", "gamma", "tweedie")
# Their alpha weighs the penalty against the mean loss, not the sum.
MEAN_LOSS = ("lasso", "quantile", *LOG_LINK)
NAMES = ("auto", *dict.fromkeys([*_CLASSIFIERS, *_REGRESSORS]))


class Candidate(NamedTuple):
    name: str
    settings: Settings  # These were tuned or given.
    model: BaseEstimator
    is_rescaled: bool
    plan: Plan | None = (
        None  # An additive model chose this in its last fit, and the next starts there.
    )


def predicts_classes(name: str) -> bool:
    return name == "auto" or name in _CLASSIFIERS


def model_names(name: str, has_classes: bool) -> list[str]:
    """Return the models of straight lines that "auto" compares, or else the one that is named."""
    specs, task = (_CLASSIFIERS, "classes") if has_classes else (_REGRESSORS, "numbers")
    if name != "auto" and name not in specs:
        raise TableError(f"Model {name!r} does not predict {task}. These do: {', '.join(specs)}.")
    return list(_AUTO[has_classes]) if name == "auto" else [name]


def paths_for(
    names: list[str],
    has_classes: bool,
    given: Settings,
    shape: Shape,
    seed: int,
    has_exposure: bool = False,
) -> list[list[Candidate]]:
    """Return a path for each of the models that has the settings, from the simplest candidate."""
    specs = _CLASSIFIERS if has_classes else _REGRESSORS
    kinds = {each: getattr(separatrix, specs[each].estimator) for each in names}
    name = "auto" if names[1:] else names[0]
    names = [each for each in names if given.keys() <= _settings(kinds[each])]
    if not names:
        known = sorted({key for kind in kinds.values() for key in _settings(kind)})
        wrong = [key for key in given if key not in known] or list(given)
        raise TableError(f"Model {name!r} has no setting {wrong[0]!r}. It has {', '.join(known)}.")
    paths = []
    for each in names:
        spec, path = specs[each], []
        fixed = spec.settings | ({"random_state": seed} if each == "sgd" else {})
        if has_exposure:
            fixed |= {"exposure" if each == ADDITIVE else "offset": EXPOSURE_FEATURE}
        check_parameters(plain := kinds[each](**fixed | given))
        grid = spec.grid(shape._replace(power=estimand_of(plain).power or 0.0))
        grid = {key: values for key, values in grid.items() if key not in given}
        for values in itertools.product(*grid.values()):
            settings = dict(zip(grid, values, strict=True)) | given
            model = kinds[each](**fixed | settings)
            path.append(Candidate(each, settings, model, spec.is_rescaled))
        paths.append(sorted(path, key=lambda candidate: place_on_path(candidate.model)))
    return paths


def _settings(kind: type[BaseEstimator]) -> set[str]:
    """Return the parameters that may be fixed. Where alpha only restates C, it is not one."""
    # A table model has parameters of its own for these.
    names = set(kind().get_params()) - {"increasing", "decreasing", "categorical", "exposure"}
    return names - {"alpha"} if "C" in names else names
