"""The SGD races: ten epochs of log loss. A run counts within 1% of the best."""

from functools import partial
from importlib import import_module

from benchmarks import logistic

TIGHT, TOLERANCES = None, [None]
_ALPHA = 1e-4


def accuracy(settings):
    return 0.01


def objective(X, y, model):
    return logistic.objective(X, y, logistic.weights_of(model), C=1 / (_ALPHA * len(y)))


def _fitter(package, X, y):
    make = partial(import_module(package).SGDClassifier, "log_loss", alpha=_ALPHA, random_state=0)
    return lambda tol: make(max_iter=10, tol=None).fit(X, y)


separatrix = partial(_fitter, "separatrix")


def peers(settings, X, y):
    return {"scikit-learn": partial(_fitter, "sklearn.linear_model")}
