"""The neighbours races: index nine tenths of the rows, and find the neighbours of the rest.

They are the nearest five, or all those within a `radius`. `name` is the estimator that finds them.
"""

from functools import partial
from importlib import import_module

import numpy as np
from scipy.spatial import KDTree

TIGHT, TOLERANCES = None, [None]
_COUNT = 5


def accuracy(settings):
    return 1e-9


def _split(X):
    return X[len(X) // 10 :], X[: len(X) // 10]


def objective(X, y, found, radius=None, **_):
    """The summed distance to the rows returned; or their number, which may stray neither way."""
    if radius:
        return sum(map(len, found)) * np.array([1, -1])
    rows, queries = _split(X)
    return sum(np.linalg.norm(rows[column] - queries, axis=1).sum() for column in found.T)


def _like_scikit_learn(package, dtype, X, y, name="KNeighborsRegressor", radius=None, **more):
    make, (rows, queries) = getattr(import_module(package), name), _split(X.astype(dtype))
    targets = np.zeros(len(rows), dtype)

    def search(tol):
        model = make(n_neighbors=_COUNT, **more).fit(rows, targets)
        return (model.radius_neighbors(queries, radius) if radius else model.kneighbors(queries))[1]

    return search


def _faiss(X, y, radius=None, **_):
    import faiss

    rows, queries = _split(X.astype(np.float32))

    def within(tol):
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(rows)
        return [index.range_search(queries, radius**2)[2]]

    return within if radius else lambda tol: faiss.knn(queries, rows, _COUNT)[1]


def _scipy(X, y, radius=None, **_):
    rows, queries = _split(X)
    build = partial(KDTree, rows, balanced_tree=False)
    workers = -1 if len(queries) > 500 else 1
    if radius:
        return lambda tol: build().query_ball_point(queries, radius, workers=workers)
    return lambda tol: build().query(queries, _COUNT, workers=workers)[1]


separatrix = partial(_like_scikit_learn, "separatrix", np.float64)


def peers(settings, X, y):
    found = {}
    for name, package in (("intelex", "sklearnex"), ("scikit-learn", "sklearn")):
        for dtype in ("float32", "float64"):
            found[f"{name} {dtype}"] = partial(
                _like_scikit_learn, f"{package}.neighbors", dtype, n_jobs=-1
            )
    return found | {"faiss": _faiss} | ({"SciPy": _scipy} if X.shape[1] <= 30 else {})
