"""Who can fit each case, and the objective by which a fit is judged."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

_MODULES = {"SV": "svm", "KNeighbors": "neighbors", "GridSearch": "model_selection"}


def estimator(package, name, settings, **more):
    module = next((f".{m}" for part, m in _MODULES.items() if part in name), ".linear_model")
    kind = getattr(import_module(package + module * package.startswith("sklearn")), name)
    if name == "GridSearchCV":
        ((inner, grid),) = settings.items()
        return kind(estimator(package, inner, {}), grid, **more)
    return kind(**settings, **more)


def peers(name, settings, X, n_classes):
    """Each makes an estimator. The likeliest winners come first."""
    ways, is_sparse = [("sklearn", {})], sparse.issparse(X)
    if name == "LogisticRegression" and settings.get("l1_ratio"):
        ways = [("sklearn", {"solver": "liblinear"})]
    elif name == "LogisticRegression":
        solvers = ["newton-cholesky"] * (X.shape[1] * n_classes < 2500) + ["lbfgs", "newton-cg"]
        ways = [("sklearn", {"solver": solver}) for solver in solvers]
        ways += [("sklearnex", {"solver": "newton-cg"})] * (not is_sparse)
    elif name == "LinearSVC" and "loss" not in settings:
        ways = [("sklearn", {"dual": dual}) for dual in (is_sparse, not is_sparse)]
    elif name in ("Lasso", "ElasticNet"):
        ways += [("sklearn", {"precompute": True})] * (not is_sparse and X.shape[1] < 1000)
        ways += [("celer", {})] * (X.shape[1] >= 1000)
    elif name.endswith("CV") and name != "RidgeCV":
        ways += [("sklearn", {"n_jobs": -1})]
    if name in ("LinearRegression", "Ridge", "SVC", "SVR") or name.startswith("KNeighbors"):
        ways = [("sklearnex", {}), *ways]
    titles = {"sklearn": "scikit-learn", "sklearnex": "intelex", "celer": "celer"}
    return {
        " ".join([titles[package], *(f"{k}={v}" for k, v in more.items())]): partial(
            estimator, package, name, settings, **more
        )
        for package, more in ways
    }


def accuracy(name, settings):
    """None where peers run at their defaults, unjudged."""
    if name == "LinearSVR" or settings.get("loss") == "hinge":
        return 1e-4
    judged = "LogisticRegression LinearSVC LinearRegression Ridge Lasso ElasticNet"
    return 1e-6 if name in judged.split() else None


def objective(model, X, y, weights):
    name, coef = type(model).__name__, np.atleast_2d(model.coef_).astype(np.float64)
    X, weights = (
        X if sparse.issparse(X) else np.asarray(X),
        np.ones(len(y)) if weights is None else weights,
    )
    scores, ratio = X @ coef.T + model.intercept_, getattr(model, "l1_ratio", 0) or 0
    ratio = 1 if name == "Lasso" else ratio
    penalty = ratio * np.abs(coef).sum() + (1 - ratio) * (coef**2).sum() / 2
    if name == "LogisticRegression":
        scores = np.c_[np.zeros((len(y), int(len(coef) == 1))), scores]
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    elif name == "LinearSVC":
        signs = 2 * (y[:, None] == model.classes_[-len(coef) :]) - 1
        losses = ((1 - signs * scores).clip(0) ** (1 if model.loss == "hinge" else 2)).sum(axis=1)
    elif name == "LinearSVR":
        losses = np.abs(scores[:, 0] - y)
    else:
        strength = getattr(model, "alpha", 0) * (1 if name == "Ridge" else weights.sum())
        # An exact fit is judged against y's size.
        return weights @ (scores[:, 0] - y) ** 2 / 2 + strength * penalty + 1e-6 * (y @ y)
    return model.C * (weights @ losses) + penalty
