"""The linear SVM races, for two classes: their objective and contenders."""

from functools import partial

import numpy as np
from joblib import cpu_count

from benchmarks import timing
from benchmarks.logistic import liblinear, weights_of

TIGHT, TOLERANCES = 1e-9, timing.TOLERANCES


def accuracy(settings):
    return 1e-4 if settings["loss"] == "hinge" else 1e-6


def objective(X, y, weights, C=1.0, loss="squared_hinge", **_):
    (coef,), (intercept,) = weights
    slack = np.maximum(0, 1 - (2 * y - 1) * (X @ coef + intercept))
    return C * np.sum(slack if loss == "hinge" else slack**2) + coef @ coef / 2


def separatrix(X, y, **settings):
    from separatrix import LinearSVC

    return lambda tol: weights_of(LinearSVC(tol=tol or "auto", **settings).fit(X, y))


def _scikit_learn(X, y, **settings):
    from sklearn.svm import LinearSVC

    return lambda tol: weights_of(LinearSVC(tol=tol, max_iter=10**6, **settings).fit(X, y))


def _rehline(X, y, C=1.0, **_):
    from rehline import plqERM_Ridge

    make, signs = partial(plqERM_Ridge, {"name": "svm"}, C=C, max_iter=10**6), 2.0 * y - 1
    return lambda tol: (make(tol=tol).fit(X, signs).coef_[None], np.zeros(1))


def _snapml(X, y, C=1.0, loss="squared_hinge", **_):
    from snapml import SupportVectorMachine

    make = partial(SupportVectorMachine, regularizer=1 / C, n_jobs=cpu_count(), loss=loss)
    return lambda tol: (np.atleast_2d(make(tol=tol, max_iter=10**5).fit(X, y).coef_), np.zeros(1))


def peers(settings, X, y):
    is_hinge, cores = settings["loss"] == "hinge", f"-m {cpu_count()}"
    dual, found = "-s 3" if is_hinge else "-s 1", {}
    if is_hinge and isinstance(X, np.ndarray):
        found["ReHLine"] = _rehline
    found["LIBLINEAR dual"] = partial(liblinear, dual)
    found["LIBLINEAR multi-core dual"] = partial(liblinear, f"{dual} {cores}")
    if not is_hinge:
        found["LIBLINEAR multi-core primal"] = partial(liblinear, f"-s 2 {cores}")
    return found | {"snapml": _snapml, "scikit-learn": _scikit_learn}
