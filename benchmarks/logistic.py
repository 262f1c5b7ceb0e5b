"""The logistic races: their objective and contenders."""

from functools import partial
from importlib import import_module

import numpy as np
from joblib import cpu_count
from scipy import sparse
from scipy.special import logsumexp

from benchmarks import timing

TIGHT, TOLERANCES = 1e-11, timing.TOLERANCES


def accuracy(settings):
    return 1e-6


def objective(X, y, weights, C=1.0, l1_ratio=0.0, **_):
    """From the returned coefficients alone, so that no contender marks its own work."""
    coef, intercept = weights
    scores = X @ coef.T + intercept
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(y)), scores]
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
    return C * loss + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2


def weights_of(model):
    return np.atleast_2d(model.coef_), np.ravel(model.intercept_)


def separatrix(X, y, **settings):
    from separatrix import LogisticRegression

    def fit(tol):
        asked = {} if tol is None else {"tol": tol}
        return weights_of(LogisticRegression(**settings, **asked).fit(X, y))

    return fit


def _like_scikit_learn(package, solver, X, y, **settings):
    make = import_module(f"{package}.linear_model").LogisticRegression
    return lambda tol: weights_of(
        make(solver=solver, tol=tol, max_iter=10_000, **settings).fit(X, y)
    )


def liblinear(options, X, y, C=1.0, **_):
    from liblinear import liblinearutil

    problem = liblinearutil.problem(y, sparse.csr_matrix(X).sorted_indices())

    def fit(tol):
        model = liblinearutil.train(problem, f"{options} -c {C} -e {tol} -q")
        coef = np.ctypeslib.as_array(model.w, (1, X.shape[1])).copy()
        return coef * (1 if model.get_labels()[0] == 1 else -1), np.zeros(1)

    return fit


def _snapml(X, y, C=1.0, l1_ratio=0, **_):
    from snapml import LogisticRegression

    make = partial(LogisticRegression, regularizer=1 / C, n_jobs=cpu_count(), dual=not l1_ratio)
    penalty = "l1" if l1_ratio else "l2"
    return lambda tol: (np.atleast_2d(make(penalty=penalty, tol=tol).fit(X, y).coef_), np.zeros(1))


def _glum(X, y, C=1.0, l1_ratio=0, fit_intercept=True):
    from glum import GeneralizedLinearRegressor

    make = partial(GeneralizedLinearRegressor, family="binomial", fit_intercept=fit_intercept)
    alpha = 1 / (C * len(y))
    return lambda tol: weights_of(make(alpha=alpha, l1_ratio=l1_ratio, gradient_tol=tol).fit(X, y))


def _skglm(X, y, C=1.0, fit_intercept=True, **_):
    from skglm import SparseLogisticRegression

    X = X.tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X)
    make = partial(SparseLogisticRegression, 1 / (C * len(y)), fit_intercept=fit_intercept)
    return lambda tol: weights_of(make(tol=tol / 100, max_iter=100).fit(X, y))


def _celer(X, y, C=1.0, **_):
    from celer import LogisticRegression

    X = X.tocsc()
    return lambda tol: (LogisticRegression(C=C, tol=tol).fit(X, y).coef_, np.zeros(1))


def peers(settings, X, y):
    """Those that can state the race's objective, likeliest winners first."""
    n_classes, n_features = int(y.max()) + 1, X.shape[1]
    binary, l1 = n_classes == 2, settings.get("l1_ratio")
    found = {}
    if binary and not settings.get("fit_intercept", True):
        cores = f"-m {cpu_count()}"
        if l1:
            found["LIBLINEAR multi-core"] = partial(liblinear, f"-s 6 {cores}")
            found["celer"] = _celer
        else:
            found["LIBLINEAR dual"] = partial(liblinear, "-s 7")
            found["LIBLINEAR multi-core"] = partial(liblinear, f"-s 0 {cores}")
        found["snapml"] = _snapml
    if l1:
        found |= {"skglm": _skglm} if binary else {}
        solvers = [("sklearn", "saga")]
    else:
        solvers = [("sklearn", "newton-cholesky")] * (n_features * (n_classes - 1) <= 2000)
        solvers += [(p, s) for s in ("newton-cg", "lbfgs") for p in ("sklearn", "sklearnex")]
    if binary and n_features <= 2000:
        found["glum"] = _glum
    for package, solver in solvers:
        name = "scikit-learn" if package == "sklearn" else "intelex"
        found[f"{name} {solver}"] = partial(_like_scikit_learn, package, solver)
    return found
