"""A path of fits gives what lone fits give, and a fit's warnings point at its caller."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx
from separatrix.estimators.base.path import Given, PathFitter

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 6))
NUMBERS = X @ RANDOM.normal(size=6) + RANDOM.normal(size=90)
CLASSES = np.digitize(NUMBERS, np.quantile(NUMBERS, [0.3, 0.7]))
RISING, FALLING = [0.01, 0.3, 10.0], [1.0, 0.1, 0.001]


def target(model):
    return CLASSES if is_classifier(model) else NUMBERS


def outputs(model):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (sx.LogisticRegression(tol=1e-10), "C", RISING),
        (sx.LogisticRegression(l1_ratio=1, multi_class="ovr", tol=1e-10), "C", RISING),
        (sx.LinearSVC(tol=1e-10), "C", RISING),
        (sx.LinearSVR(loss="squared_epsilon_insensitive", tol=1e-10), "epsilon", FALLING),
        (sx.Ridge(), "alpha", FALLING),
        (sx.RidgeClassifier(), "alpha", FALLING),
        (sx.Lasso(tol=1e-10), "alpha", FALLING),
        (sx.SVC(tol=1e-7, decision_function_shape="ovo"), "C", RISING),
        (sx.SVR(tol=1e-7), "C", RISING),
        (sx.SVR(tol=1e-7), "gamma", RISING),
        (sx.KNeighborsRegressor(), "n_neighbors", [9, 4, 1]),
    ],
    ids=str,
)
def test_a_path_of_fits_equals_lone_fits(model, name, values, store):
    y, models = target(model), [clone(model).set_params(**{name: each}) for each in values]
    fitter = PathFitter(Given(store(X), y, is_shared=True))
    path = [fitter.step(clone(each)) for each in models]
    for stepped, alone in zip(path, models, strict=True):
        np.testing.assert_allclose(outputs(stepped), outputs(alone.fit(store(X), y)), atol=1e-4)


SHORT = {"max_iter": 1, "tol": 1e-15}


@pytest.mark.parametrize(
    "model",
    [
        sx.LogisticRegression(**SHORT),
        sx.LinearSVC(**SHORT),
        sx.LinearSVR(**SHORT),
        sx.SVC(**SHORT),
        sx.SVR(**SHORT),
        sx.SGDClassifier(**SHORT),
        sx.SGDRegressor(**SHORT),
        sx.LogisticRegressionCV([1.0], n_jobs=1, **SHORT),
        sx.GridSearchCV(sx.LinearSVC(**SHORT), {"C": [1, 2]}, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_convergence_warning_points_at_the_caller(model):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, target(model))
    assert {each.filename for each in caught} == {__file__}


def test_a_path_function_s_warning_points_at_the_caller():
    with pytest.warns(ConvergenceWarning) as caught:
        sx.logistic_path(X, CLASSES, Cs=[1.0], **SHORT)
    assert {each.filename for each in caught} == {__file__}
