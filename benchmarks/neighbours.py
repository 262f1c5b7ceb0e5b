"""The kNN races: index nine tenths of the rows, and find five neighbours for each of the rest."""

from functools import partial
from importlib import import_module

import numpy as np

TIGHT, TOLERANCES = None, [None]
_COUNT = 5


def accuracy(settings):
    return 1e-9


def _split(X):
    return X[len(X) // 10 :], X[: len(X) // 10]


def objective(X, y, found):
    """The summed distance to the rows that were returned."""
    rows, queries = _split(X)
    return sum(np.linalg.norm(rows[column] - queries, axis=1).sum() for column in found.T)


def _like_scikit_learn(package, dtype, X, y, **more):
    make, (rows, queries) = import_module(package).KNeighborsRegressor, _split(X.astype(dtype))
    targets = np.zeros(len(rows), dtype)
    return lambda tol: make(_COUNT, **more).fit(rows, targets).kneighbors(queries)[1]


def _faiss(X, y):
    import faiss

    rows, queries = _split(X.astype(np.float32))
    return lambda tol: faiss.knn(queries, rows, _COUNT)[1]


separatrix = partial(_like_scikit_learn, "separatrix", np.float64)


def peers(settings, X, y):
    found = {}
    for name, package in (("intelex", "sklearnex"), ("scikit-learn", "sklearn")):
        for dtype in ("float32", "float64"):
            found[f"{name} {dtype}"] = partial(
                _like_scikit_learn, f"{package}.neighbors", dtype, n_jobs=-1
            )
    return found | {"faiss": _faiss}
