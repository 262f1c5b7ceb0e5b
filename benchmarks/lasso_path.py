"""The path races: 100 alphas, down to a hundredth of the largest. Every fit must count."""

from functools import partial
from importlib import import_module

import numpy as np
from joblib import cpu_count

from benchmarks import timing

TIGHT, TOLERANCES = 1e-12, timing.TOLERANCES[1:]


def accuracy(settings):
    return 1e-6


def _alphas(X, y):
    return np.abs(X.T @ y).max() / len(y) * np.geomspace(1, 0.01, 100)


def objective(X, y, coefs):
    """One for each alpha."""
    losses = np.mean((y[:, None] - X @ coefs) ** 2, axis=0) / 2
    return losses + _alphas(X, y) * np.abs(coefs).sum(axis=0)


def _like_scikit_learn(package, X, y, **settings):
    path, alphas = import_module(package).lasso_path, _alphas(X, y)
    X = X if package == "separatrix" else np.asfortranarray(X)
    return lambda tol: path(X, y, alphas=alphas, **settings, **({"tol": tol} if tol else {}))[1]


def _celer(X, y):
    from celer import celer_path

    X, alphas = np.asfortranarray(X), _alphas(X, y)
    return lambda tol: celer_path(X, y, "lasso", alphas=alphas, tol=tol)[1]


def _skglm(X, y):
    from skglm import Lasso

    X, alphas = np.asfortranarray(X), _alphas(X, y)
    return lambda tol: Lasso(fit_intercept=False, tol=tol).path(X, y, alphas)[1]


def _adelie(threads, X, y):
    import adelie

    X, family = np.asfortranarray(X), adelie.glm.gaussian(y)
    settings = {
        "intercept": False,
        "early_exit": False,
        "progress_bar": False,
        "n_threads": threads,
    }
    solve = partial(adelie.grpnet, X, family, lmda_path=_alphas(X, y), adev_tol=1.0, **settings)
    return lambda tol: solve(tol=tol * 1e-3).betas.T.toarray()


separatrix = partial(_like_scikit_learn, "separatrix")


def peers(settings, X, y):
    return {
        "adelie": partial(_adelie, 1),
        "adelie, threads": partial(_adelie, cpu_count()),
        "celer": _celer,
        "scikit-learn": partial(_like_scikit_learn, "sklearn.linear_model", max_iter=10**5),
        "skglm": _skglm,
    }
