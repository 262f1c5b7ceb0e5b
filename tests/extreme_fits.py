"""Small fits in extreme units, drawn from a seed, and their true distance from the optimum."""

import warnings
from typing import NamedTuple

import numpy as np
from precise_oracles import kernel_program, linear_program, true_gap
from scipy import sparse
from sklearn.base import is_classifier

import separatrix as sx

_SQUARED_TUBE = "squared_epsilon_insensitive"
# Each takes a strength C, and a width for a tube.
MODELS = {
    "Lasso": lambda C, _: sx.Lasso(1 / C),
    "ElasticNet": lambda C, _: sx.ElasticNet(1 / C),
    "positive Lasso": lambda C, _: sx.Lasso(1 / C, positive=True),
    "Ridge": lambda C, _: sx.Ridge(1 / C),
    "RidgeClassifier": lambda C, _: sx.RidgeClassifier(1 / C),
    "LinearRegression": lambda C, _: sx.LinearRegression(),
    "positive LinearRegression": lambda C, _: sx.LinearRegression(positive=True),
    "LogisticRegression": lambda C, _: sx.LogisticRegression(C=C),
    "squared hinge": lambda C, _: sx.LinearSVC(C=C),
    "hinge": lambda C, _: sx.LinearSVC(C=C, loss="hinge"),
    "L1 squared hinge": lambda C, _: sx.LinearSVC("l1", C=C),
    "L1 hinge": lambda C, _: sx.LinearSVC("l1", "hinge", C=C),
    "tube": lambda C, width: sx.LinearSVR(C=C, epsilon=width),
    "squared tube": lambda C, width: sx.LinearSVR(C=C, epsilon=width, loss=_SQUARED_TUBE),
    "linear SVC": lambda C, _: sx.SVC(C=C, kernel="linear"),
    "linear SVR": lambda C, width: sx.SVR(C=C, kernel="linear", epsilon=width),
    "RBF SVC": lambda C, _: sx.SVC(C=C),
    "RBF SVR": lambda C, width: sx.SVR(C=C, epsilon=width),
    "polynomial SVC": lambda C, _: sx.SVC(C=C, kernel="poly", degree=2, coef0=1),
    "polynomial SVR": lambda C, width: sx.SVR(C=C, kernel="poly", degree=2, epsilon=width),
}


class Outcome(NamedTuple):
    certificate: object
    has_warned: bool
    true_gap: float
    tolerance: float  # that the docs promise
    is_exact_fit: bool  # whether the errors are down to the targets' last digits


def draw(name, seed):
    """A model, X, y and weights. Columns, offsets and targets range from 1e-6 to 1e9."""
    random = np.random.default_rng([seed, *name.encode()])

    def sometimes(chance):
        return random.random() < chance

    def size(count=None):
        return 10 ** random.uniform(-6, 9, count)

    is_wide = sometimes(0.5)
    n, d = (
        (random.integers(4, 9), random.integers(9, 15)) if is_wide else (20, random.integers(1, 6))
    )
    X = random.normal(size=(n, d))
    if sometimes(0.2):
        X = X[:, :1] + X * 10 ** random.uniform(-4, 0)
    if sometimes(0.15):
        X[1] = X[0]
    y = X @ (random.normal(size=d) * (random.random(d) < 0.7))
    y += random.normal(size=n) * random.choice([1e-8, 0.1, 1])
    units = size(d) if sometimes(0.5) else size() * np.ones(d)
    X = X * units
    if sometimes(0.3):
        X[:, 0] += min(1e9, units[0] * 10 ** random.uniform(0, 9))
    C, unit = random.choice([1, 10 ** random.uniform(-4, 4), 1e8]).item(), size()
    model = MODELS[name](C, random.choice([0, 0.1]).item() * unit)
    if is_classifier(model):
        y = 1 * (y > np.sort(y)[random.integers(1, n - 2)])
    else:
        y = unit * y + sometimes(0.3) * min(1e9, unit * 10 ** random.uniform(0, 6))
    if hasattr(model, "gamma"):
        model.set_params(gamma=10 ** random.uniform(-1, 1) / X.var(axis=0).sum())
    elif sometimes(0.15):
        model.set_params(fit_intercept=False)
    weights = random.lognormal(size=n) if sometimes(0.25) else np.ones(n)
    return model, sparse.csr_array(X) if sometimes(0.2) else X, y, weights


def judge(model, X, y, weights):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, sample_weight=weights)
    is_kernel = getattr(model, "kernel", "linear") != "linear"
    gap, value = true_gap(*(kernel_program if is_kernel else linear_program)(model, X, y, weights))
    is_kinked = not getattr(model, "loss", "squared").startswith("squared")
    tolerance = 1e-5 if hasattr(model, "kernel") else 1e-4 if is_kinked else 1e-6
    is_exact_fit = False
    if isinstance(model, sx.LinearRegression | sx.Ridge | sx.RidgeClassifier):
        terms = abs(X) @ np.abs(model.coef_) + np.abs(model.intercept_)
        is_exact_fit = gap * value <= weights @ (1e-14 * terms) ** 2
    return Outcome(model.certificate_, bool(caught), gap, tolerance, is_exact_fit)
