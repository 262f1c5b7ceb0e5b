"""The shapes, and which estimators meet which."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize


class Shape(NamedTuple):
    rows: int
    columns: int
    kind: str = ""
    classes: int = 2

    def __str__(self):
        about = [f"{self.rows:,} x {self.columns:,}", self.kind]
        return ", ".join(filter(None, [*about, f"{self.classes} classes" * (self.classes > 2)]))


def _features(random, rows, columns, kind):
    if kind == "text":  # 60 words a row, by Zipf's law
        words = (columns ** random.random(rows * 60) - 1).astype(np.int32)
        X = sparse.csr_matrix(
            (np.ones(len(words)), words, np.arange(0, len(words) + 1, 60)), (rows, columns)
        )
        X.sum_duplicates()
        X.data = np.log(3.0 + X.indices)
        return normalize(X)
    if kind == "one-hot":
        levels = (columns // 10 * random.random((rows, 10)) ** 2).astype(int)
        places = (levels + np.arange(10) * (columns // 10)).ravel()
        return sparse.csr_matrix((np.ones(rows * 10), places, np.arange(0, rows * 10 + 1, 10)))
    X = random.standard_normal((rows, columns))
    X += random.standard_normal((rows, 3)) @ random.normal(0, 0.4, (3, columns))
    return X


def make(shape, has_classes, seed):
    """X, y and any weights."""
    random, (rows, columns, kind, classes) = np.random.default_rng(seed), shape
    X = _features(random, rows, columns, kind)
    slopes = random.normal(size=(columns, classes)) * (
        random.random((columns, 1)) < max(0.3, 5 / columns)
    )
    scores = X @ slopes
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + random.gumbel(
        size=scores.shape
    )
    if kind == "raw units":
        X = (X + random.normal(0, 5, columns)) * 10 ** random.uniform(-2, 4, columns)
    convert = {
        "float32": lambda X: X.astype(np.float32),
        "Fortran order": np.asfortranarray,
        "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    }
    weights = random.exponential(size=rows) if kind == "weights" else None
    y = scores.argmax(axis=1) if has_classes else scores[:, 0].copy()
    return convert.get(kind, lambda X: X)(X), y, weights


TINY, SMALL, MIDDLE = Shape(100, 2), Shape(1000, 25), Shape(30_000, 150)
LONG, WIDE = Shape(5_000_000, 3), Shape(150, 15_000)
TEXT, FLAGS = Shape(8000, 1_000_000, "text"), Shape(80_000, 400, "one-hot")
KINDS = [
    Shape(40_000, 40, kind)
    for kind in ("float32", "Fortran order", "frame", "weights", "raw units")
]
CLASSES = [Shape(150, 4, "", 3), Shape(6000, 40, "", 8), Shape(10_000, 20, "", 100)]
_LINEAR = [TINY, SMALL, MIDDLE, LONG, WIDE, TEXT, FLAGS]
_KERNEL = [TINY, SMALL, Shape(8000, 6), Shape(3000, 300, "float32"), Shape(3000, 30_000, "text")]
_NEAR = [TINY, SMALL, Shape(200_000, 3), Shape(30_000, 12, "frame"), Shape(20_000, 200, "float32")]
_FOLDED = [Shape(200, 8), Shape(20_000, 30)]

# LIBLINEAR would penalise an intercept. Stochastic fits run the same epochs.
_NONE, _EPOCHS = {"fit_intercept": False}, {"max_iter": 10, "tol": None}

CASES = [
    (name, settings, shape)
    for name, settings, shapes in [
        ("LogisticRegression", {}, _LINEAR + KINDS + CLASSES),
        ("LogisticRegression", {"C": 1e-4}, [SMALL, MIDDLE, TEXT]),
        ("LogisticRegression", {"C": 1e4}, [SMALL, MIDDLE, TEXT]),
        ("LogisticRegression", {"l1_ratio": 1} | _NONE, [SMALL, MIDDLE, WIDE, TEXT, FLAGS]),
        ("LinearSVC", _NONE, _LINEAR + KINDS[::4] + CLASSES[:2]),
        ("LinearSVC", {"C": 1e-4} | _NONE, [MIDDLE]),
        ("LinearSVC", {"C": 1e4} | _NONE, [MIDDLE]),
        ("LinearSVC", {"loss": "hinge"} | _NONE, [TINY, SMALL, MIDDLE, TEXT, FLAGS]),
        ("LinearSVR", _NONE, [TINY, SMALL, MIDDLE, TEXT]),
        ("LinearRegression", {}, [TINY, SMALL, MIDDLE, LONG, WIDE, FLAGS, *KINDS]),
        ("Ridge", {}, _LINEAR + KINDS[::2]),
        ("RidgeClassifier", {}, [SMALL, MIDDLE, *CLASSES[1:]]),
        ("Lasso", {"alpha": 0.03}, [TINY, SMALL, MIDDLE, LONG, WIDE, FLAGS, *KINDS[1::2]]),
        ("ElasticNet", {"alpha": 0.03}, [SMALL, MIDDLE, KINDS[4]]),
        ("ElasticNet", {"alpha": 3e-4}, [TEXT]),
        ("SVC", {}, [*_KERNEL, *CLASSES[:2], Shape(3000, 20, "", 100)]),
        ("SVC", {"C": 1e4}, [SMALL]),
        ("SVC", {"C": 1e-4}, [SMALL]),
        ("SVR", {}, _KERNEL[:4]),
        ("KNeighborsClassifier", {}, [*_NEAR, _KERNEL[4]]),
        ("KNeighborsRegressor", {}, _NEAR[1:3]),
        ("SGDClassifier", _EPOCHS, [TINY, SMALL, MIDDLE, TEXT, FLAGS, KINDS[0], CLASSES[1]]),
        ("SGDRegressor", _EPOCHS, [SMALL, MIDDLE, Shape(1_000_000, 3)]),
        ("Perceptron", _EPOCHS, [SMALL, MIDDLE]),
        ("LogisticRegressionCV", {}, _FOLDED),
        ("RidgeCV", {}, [*_FOLDED, WIDE]),
        ("LassoCV", {}, _FOLDED),
        ("ElasticNetCV", {}, _FOLDED),
        ("GridSearchCV", {"SVC": {"C": [0.3, 3, 30], "gamma": [0.01, 0.1]}}, [_FOLDED[0], SMALL]),
        ("GridSearchCV", {"KNeighborsClassifier": {"n_neighbors": [1, 5, 25]}}, [SMALL]),
        ("GridSearchCV", {"Ridge": {"alpha": [0.1, 1, 10, 100]}}, _FOLDED),
    ]
    for shape in shapes
]


def has_classes(name, settings):
    name = next(iter(settings)) if name == "GridSearchCV" else name
    return name.endswith(("SVC", "Classifier", "Perceptron")) or name.startswith("Logistic")
