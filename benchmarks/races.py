"""The list of races."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from benchmarks import (
    generalized,
    inputs,
    kernel_svm,
    lasso_path,
    least_squares,
    linear_svm,
    logistic,
    neighbours,
    search,
    sgd,
)


class Race(NamedTuple):
    title: str
    load: Callable
    settings: dict
    target: float = 2
    needs_folder: bool = False
    family: ModuleType = logistic


_halves = partial(inputs.newsgroups, halves=True)
_TEXT = {"C": 10.0, "fit_intercept": False}
_L1 = {"l1_ratio": 1.0}

_LOGISTIC = {
    "tall": Race("Tall", inputs.tall, {}, 15),
    "raw": Race("Raw units (Adult)", inputs.adult, {}, 3),
    "small": Race("Small (breast cancer)", inputs.breast_cancer, {}, 3),
    "text": Race("Text, C=10 (newsgroups)", _halves, _TEXT, 2),
    "text-l1": Race("Text, L1, C=10 (newsgroups)", _halves, _TEXT | _L1, 3),
    "softmax": Race("Softmax (MNIST)", inputs.mnist, {}, 5),
    "softmax-text": Race(
        "Softmax, text, C=10 (newsgroups)", partial(inputs.newsgroups, halves=False), {"C": 10.0}, 5
    ),
}


def _matrix(name, raw=False, **settings):
    title = name + ", raw" * raw + ", L1" * ("l1_ratio" in settings)
    return Race(title, partial(inputs.matrix, name, raw=raw), settings, needs_folder=True)


def _text(name, **settings):
    title = f"{name}, C=10" + ", L1" * ("l1_ratio" in settings)
    return Race(
        title, partial(inputs.text, name, longest_gram=2), _TEXT | settings, needs_folder=True
    )


_OTHER_LOGISTIC = {
    "heavy": Race("Tall, heavy tails and rare flags", partial(inputs.tall, heavy=True), {}),
    "skin": _matrix("skin"),
    "spambase": _matrix("spambase", raw=True),
    "musk2": _matrix("musk2"),
    "musk2-l1": _matrix("musk2", **_L1),
    "hiva": _matrix("hiva", raw=True),
    "leukemia": _matrix("leukemia"),
    "leukemia-l1": _matrix("leukemia", **_L1),
    "shuttle": _matrix("shuttle"),
    "letter": _matrix("letter"),
    "covtype": _matrix("covtype_15k", raw=True),
    "reviews": _text("review_polarity"),
    "reviews-l1": _text("review_polarity", **_L1),
    "sentences": _text("sentence_polarity"),
    "phrases": _text("pros_cons"),
    "phrases-l1": _text("pros_cons", **_L1),
}

_SQUARED, _HINGE = ({"loss": loss, "fit_intercept": False} for loss in ("squared_hinge", "hinge"))
_NEAREST = {"name": "NearestNeighbors"}
_narrow = partial(inputs.tall, rows=200_000, columns=3)
_MACHINES = {
    "svm-text": Race("Squared hinge, text (newsgroups)", _halves, _SQUARED, 2, family=linear_svm),
    "svm-dense": Race(
        "Hinge, dense (musk2)",
        partial(inputs.curved, "musk2", (6598, 166)),
        _HINGE,
        3,
        family=linear_svm,
    ),
    "svc": Race(
        "RBF SVC, C=10 (ijcnn1)",
        partial(inputs.curved, "ijcnn1_12", (49_990, 12)),
        {"C": 10.0},
        3,
        family=kernel_svm,
    ),
    "svc-mnist": Race("RBF SVC, C=10 (MNIST)", inputs.mnist, {"C": 10.0}, 3, family=kernel_svm),
    "svr": Race(
        "RBF SVR (house_16h)",
        partial(inputs.curved, "house_16h", (22_784, 16), regression=True),
        {"epsilon": 0.1},
        3,
        family=kernel_svm,
    ),
    "knn": Race("kNN, k=5 (MNIST)", partial(inputs.mnist, rows=30_000), {}, 2, family=neighbours),
    "nearest": Race("NearestNeighbors, k=5, few columns", _narrow, _NEAREST, family=neighbours),
    "nearest-small": Race(
        "NearestNeighbors, k=5 (breast cancer)", inputs.breast_cancer, _NEAREST, family=neighbours
    ),
    "radius": Race(
        "NearestNeighbors, radius, few columns",
        _narrow,
        _NEAREST | {"radius": 0.1},
        family=neighbours,
    ),
    "radius-small": Race(
        "NearestNeighbors, radius (digits)",
        inputs.digits,
        _NEAREST | {"radius": 22.5},
        family=neighbours,
    ),
    "one-class": Race(
        "RBF OneClassSVM, nu=0.1 (house_16h)",
        partial(inputs.curved, "house_16h", (22_784, 16), regression=True),
        {"nu": 0.1},
        family=kernel_svm,
    ),
    "one-class-small": Race(
        "RBF OneClassSVM (breast cancer)", inputs.breast_cancer, {"nu": 0.5}, family=kernel_svm
    ),
}


def _other(family, what, name, settings, **reading):
    load = partial(inputs.text, name, longest_gram=2)
    if not name.endswith(("polarity", "cons")):
        load = partial(inputs.matrix, name, regression="epsilon" in settings, **reading)
    title = f"{what} ({name}{', raw' * ('raw' in reading)})"
    return Race(title, load, settings, needs_folder=True, family=family)


_OTHER_MACHINES = {
    "svm-reviews": _other(linear_svm, "Squared hinge", "review_polarity", _SQUARED),
    "svm-sentences": _other(linear_svm, "Squared hinge", "sentence_polarity", _SQUARED),
    "svm-phrases": _other(linear_svm, "Hinge", "pros_cons", _HINGE),
    "svm-spambase": _other(linear_svm, "Hinge", "spambase", _HINGE),
    "svm-magic": _other(linear_svm, "Squared hinge", "magic", _SQUARED),
    "svm-colon": _other(linear_svm, "Hinge", "colon", _HINGE),
    "svc-letter": _other(kernel_svm, "RBF SVC, C=10", "letter", {"C": 10.0}),
    "svc-covtype": _other(kernel_svm, "RBF SVC", "covtype_15k", {}),
    "svc-spambase": _other(kernel_svm, "RBF SVC", "spambase", {}),
    "svc-hiva": _other(kernel_svm, "RBF SVC", "hiva", {}, raw=True),
    "svr-bike": _other(kernel_svm, "RBF SVR, C=10", "bike_hourly", {"epsilon": 0.1, "C": 10.0}),
    "knn-pendigits": _other(neighbours, "kNN", "pendigits", {}),
    "knn-covtype": _other(neighbours, "kNN", "covtype_15k", {}),
    "knn-flights": _other(neighbours, "kNN", "flights", {}),
    "knn-skin": _other(neighbours, "kNN", "skin", {}),
}

_REGRESSION = {
    "least-squares": Race("Least squares", inputs.tall_regression, {}, 2, family=least_squares),
    "path": Race(
        "Lasso path (leukemia)", partial(inputs.wide, "leukemia"), {}, 3, family=lasso_path
    ),
    "sgd": Race("SGD log loss, 10 epochs (newsgroups)", _halves, {}, 2, family=sgd),
}


def _numbers(family, what, name, **settings):
    load = partial(inputs.matrix, name, regression=True)
    return Race(f"{what} ({name})", load, settings, needs_folder=True, family=family)


_OTHER_REGRESSION = {
    "ols-flights": _numbers(least_squares, "Least squares", "flights"),
    "ols-cpu": _numbers(least_squares, "Least squares", "cpu_act"),
    "ridge-musk2": _numbers(least_squares, "Ridge", "musk2", alpha=1.0),
    "ridge-srbct": Race(
        "Ridge (srbct)", partial(inputs.wide, "srbct"), {"alpha": 1.0}, 2, True, least_squares
    ),
    "path-colon": Race(
        "Lasso path (colon)", partial(inputs.wide, "colon"), {}, 2, True, lasso_path
    ),
    "path-diamonds": _numbers(lasso_path, "Lasso path", "diamonds"),
    "path-musk2": _numbers(lasso_path, "Lasso path", "musk2"),
    "sgd-reviews": _other(sgd, "SGD log loss", "review_polarity", {}),
    "sgd-phrases": _other(sgd, "SGD log loss", "pros_cons", {}),
    "sgd-ijcnn1": _other(sgd, "SGD log loss", "ijcnn1_12", {}),
}

_POISSON = {"name": "PoissonRegressor", "alpha": 1e-4}
_GAMMA = {"name": "GammaRegressor", "alpha": 1e-4}
_QUANTILE = {"name": "QuantileRegressor", "alpha": 0.0, "quantile": 0.9}
_HUBER = {"name": "HuberRegressor", "alpha": 1e-4}


def _amounts(settings, name, target=2, shape=None):
    title = f"{settings['name'].removesuffix('Regressor')} ({name})"
    load = partial(inputs.amounts, name, shape)
    return Race(title, load, settings, target, shape is None, generalized)


_FAMILIES = {
    "poisson": Race("Poisson (beMTPL97)", inputs.claims, _POISSON, 4, family=generalized),
    "quantile": _amounts(_QUANTILE, "diamonds", 5, (53_940, 9)),
    "huber": _amounts(_HUBER, "diamonds", 10, (53_940, 9)),
}
_OTHER_FAMILIES = {
    "poisson-bike": _amounts(_POISSON, "bike_hourly"),
    "gamma-diamonds": _amounts(_GAMMA, "diamonds"),
    "quantile-house": _amounts(_QUANTILE, "house_16h"),
    "quantile-cpu": _amounts(_QUANTILE, "cpu_act"),
    "huber-house": _amounts(_HUBER, "house_16h"),
    "huber-cpu": _amounts(_HUBER, "cpu_act"),
}

_TUNED = {
    "LogisticRegressionCV": {"scoring": "neg_log_loss", "use_legacy_attributes": False},
    "LassoCV": {},
    "ElasticNetCV": {},
    "RidgeCV": {"alphas": np.logspace(-3, 3, 13)},
}


def _tuned(kind, for_classes, for_numbers, needs_folder=False):
    """A race for each estimator that tunes itself. Each input is a title and a loader."""
    races = {}
    for name, settings in _TUNED.items():
        title, load = for_classes if name.startswith("Logistic") else for_numbers
        race = Race(f"{name}, {title}", load, settings | {"name": name}, 3, needs_folder, search)
        races[f"{name.lower()}-{kind}"] = race
    return races


def _grid(title, load, target, name, needs_folder=False, **grid):
    return Race(title, load, {"name": name, "grid": grid}, target, needs_folder, search)


_SVC_GRID = {"C": [1, 10, 100], "gamma": np.logspace(-5, -1, 5)}
_SEVEN_C = np.logspace(-3, 3, 7)
_SEARCH = {
    "search-svc": _grid("SVC, 3 C x 5 gamma (digits, raw)", inputs.digits, 10, "SVC", **_SVC_GRID),
    "search-logistic": _grid(
        "Logistic, 7 C (musk2)",
        partial(inputs.curved, "musk2", (6598, 166)),
        5,
        "LogisticRegression",
        C=_SEVEN_C,
    ),
    **{
        f"ridgeclassifiercv-{kind}": Race(
            f"RidgeClassifierCV, {kind}",
            load,
            _TUNED["RidgeCV"] | {"name": "RidgeClassifierCV"},
            family=search,
        )
        for kind, load in {
            "small": inputs.breast_cancer,
            "tall": partial(inputs.tall, rows=100_000),
            "wide": partial(inputs.wide, "leukemia", classes=True),
        }.items()
    },
    **_tuned(
        "tall",
        ("tall", partial(inputs.tall, rows=100_000)),
        ("tall", partial(inputs.tall_regression, rows=100_000)),
    ),
    **_tuned(
        "wide",
        ("wide (leukemia)", partial(inputs.wide, "leukemia", classes=True)),
        ("wide (leukemia)", partial(inputs.wide, "leukemia")),
    ),
}
_OTHER_SEARCH = {
    "search-pendigits": _grid(
        "SVC, 3 C x 5 gamma (pendigits)",
        partial(inputs.matrix, "pendigits", rows=3000),
        10,
        "SVC",
        True,
        **_SVC_GRID,
    ),
    "search-covtype": _grid(
        "Logistic, 7 C (covtype)",
        partial(inputs.matrix, "covtype_15k", rows=5000),
        5,
        "LogisticRegression",
        True,
        C=_SEVEN_C,
    ),
    **_tuned(
        "narrow",
        ("ijcnn1", partial(inputs.matrix, "ijcnn1_12")),
        ("house_16h", partial(inputs.matrix, "house_16h", regression=True)),
        needs_folder=True,
    ),
    **_tuned(
        "flags",
        ("hiva", partial(inputs.matrix, "hiva", rows=600, raw=True)),
        ("hiva", partial(inputs.matrix, "hiva", rows=600, raw=True, regression=True)),
        needs_folder=True,
    ),
}

MAIN = _LOGISTIC | _MACHINES | _REGRESSION | _FAMILIES | _SEARCH
OTHERS = _OTHER_LOGISTIC | _OTHER_MACHINES | _OTHER_REGRESSION | _OTHER_FAMILIES | _OTHER_SEARCH
GROUPS = {
    "logistic": _LOGISTIC,
    "machines": _MACHINES,
    "regression": _REGRESSION,
    "families": _FAMILIES,
    "other-families": _OTHER_FAMILIES,
    "search": _SEARCH,
    "other-search": _OTHER_SEARCH,
    "other-logistic": _OTHER_LOGISTIC,
    "other-machines": _OTHER_MACHINES,
    "other-regression": _OTHER_REGRESSION,
}
