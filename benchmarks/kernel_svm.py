"""The RBF races: their dual objective and contenders.

A setting of `epsilon` means regression, and one of `nu` means one class.
"""

from functools import partial
from importlib import import_module
from itertools import combinations

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import timing

TIGHT, TOLERANCES = 1e-6, timing.TOLERANCES[1:]
PACKAGES = {"separatrix": "separatrix", "intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}


def accuracy(settings):
    return 1e-5


def objective(X, y, model, epsilon=None, nu=None, **_):
    """The dual, negated, from `support_` and `dual_coef_` alone; for classes, summed over pairs."""
    gamma, vectors, table = 1 / (X.shape[1] * X.var()), X[model.support_], model.dual_coef_
    if nu is not None:
        return _squared_length(vectors, table[0], gamma) / 2
    if epsilon is not None:
        linear = y[model.support_] @ table[0] - epsilon * np.abs(table).sum()
        return _squared_length(vectors, table[0], gamma) / 2 - linear
    classes, total = y[model.support_], -np.abs(table).sum()
    for first, second in combinations(range(len(table) + 1), 2):
        multipliers = table[second - 1] * (classes == first) + table[first] * (classes == second)
        total += (
            _squared_length(vectors[multipliers != 0], multipliers[multipliers != 0], gamma) / 2
        )
    return total


def _squared_length(vectors, multipliers, gamma):
    parts = (slice(at, at + 1000) for at in range(0, len(vectors), 1000))
    return sum(
        multipliers[part] @ rbf_kernel(vectors[part], vectors, gamma) @ multipliers
        for part in parts
    )


def _fitter(package, X, y, **settings):
    name = "SVR" if "epsilon" in settings else "OneClassSVM" if "nu" in settings else "SVC"
    make = getattr(import_module(package), name)
    return lambda tol: make(**settings, **({"tol": tol} if tol else {})).fit(X, y)


def predictor(package, X, y, **settings):
    model, rows = _fitter(package, X, y, **settings)(None), X[:10_000]
    return lambda tol: model.predict(rows)


separatrix = partial(_fitter, "separatrix")


def peers(settings, X, y):
    names = ["intelex"] * ("nu" not in settings) + ["scikit-learn"]
    return {name: partial(_fitter, PACKAGES[name]) for name in names}
