"""The Poisson, gamma, quantile and Huber races: their objectives and contenders."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from benchmarks import timing

TIGHT, TOLERANCES = 1e-12, timing.TOLERANCES
_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2}


def accuracy(settings):
    return 1e-6


def objective(X, y, weights, name, alpha, quantile=None):
    coef, intercept = weights
    scores = X @ coef + intercept
    if name in _POWERS:
        deviance = mean_tweedie_deviance(y, np.exp(scores), power=_POWERS[name])
        return (deviance + alpha * coef @ coef) / 2
    if quantile:
        return mean_pinball_loss(y, scores, alpha=quantile) + alpha * np.abs(coef).sum()
    return _least_huber_loss(np.abs(y - scores)) + alpha * coef @ coef


def _least_huber_loss(sizes, epsilon=1.35):
    def at(log_scale):
        scale = np.exp(log_scale)
        inside = np.minimum(sizes, epsilon * scale)
        return np.sum(scale + inside**2 / scale + 2 * epsilon * (sizes - inside))

    ends = np.log(sizes.max()) + np.array([-30, 1])
    return minimize_scalar(at, bounds=ends, options={"xatol": 1e-8}).fun


def _fitter(package, X, y, name, **settings):
    make = partial(getattr(import_module(package), name), **settings)
    takes_tol = "tol" in make().get_params()

    def fit(tol):
        model = make(**{"tol": tol, "max_iter": 10_000} if tol and takes_tol else {}).fit(X, y)
        return model.coef_, model.intercept_

    return fit


def _glum(X, y, name, alpha):
    family = name.removesuffix("Regressor").lower()
    from glum import GeneralizedLinearRegressor

    def fit(tol):
        model = GeneralizedLinearRegressor(family=family, alpha=alpha, gradient_tol=tol).fit(X, y)
        return model.coef_, model.intercept_

    return fit


def _statsmodels(X, y, quantile, **_):
    from statsmodels.api import QuantReg

    def fit(tol):
        found = QuantReg(y, with_ones).fit(quantile, p_tol=tol, max_iter=10_000).params
        return found[:-1], found[-1]

    with_ones = np.c_[X, np.ones(len(X))]
    return fit


separatrix = partial(_fitter, "separatrix")
_scikit_learn = partial(_fitter, "sklearn.linear_model")


def peers(settings, X, y):
    if settings["name"] in _POWERS:
        by_newton = partial(_scikit_learn, solver="newton-cholesky")
        return {"scikit-learn Newton": by_newton, "glum": _glum, "scikit-learn": _scikit_learn}
    first = {"statsmodels": _statsmodels} if "quantile" in settings else {}
    return first | {"scikit-learn": _scikit_learn}
