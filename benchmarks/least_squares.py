"""The least-squares and ridge races: their objective and contenders."""

from functools import partial
from importlib import import_module

import numpy as np

TIGHT, TOLERANCES = None, [None]


def accuracy(settings):
    return 1e-9


def objective(X, y, model, alpha=0.0):
    coef = np.ravel(model.coef_)
    return np.sum((y - X @ coef - model.intercept_) ** 2) + alpha * coef @ coef


def _fitter(package, X, y, **settings):
    make = getattr(import_module(package), "Ridge" if settings else "LinearRegression")
    return lambda tol: make(**settings).fit(X, y)


def _by_ridge(X, y):
    """scikit-learn's quickest way to least squares: the Cholesky factor of the Gram matrix."""
    return _fitter("sklearn.linear_model", X, y, alpha=0.0)


separatrix = partial(_fitter, "separatrix")


def peers(settings, X, y):
    found = {
        "intelex": partial(_fitter, "sklearnex.linear_model"),
        "scikit-learn": partial(_fitter, "sklearn.linear_model"),
    }
    return found if settings else found | {"scikit-learn Ridge(0)": _by_ridge}
