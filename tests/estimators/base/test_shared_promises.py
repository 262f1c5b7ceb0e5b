"""What the estimators promise alike."""

import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import dense_data
from scipy import sparse
from sklearn import linear_model, neighbors, svm
from sklearn.base import clone
from sklearn.utils import estimator_checks

import separatrix
from separatrix import (
    SVC,
    SVR,
    ElasticNet,
    GammaRegressor,
    HuberRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    Lasso,
    LinearModel,
    LinearRegression,
    LinearSVC,
    LinearSVR,
    Perceptron,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
    SGDRegressor,
    TweedieRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore:(Perceptron|SGD).* ended worse than a constant")

MODELS = [LinearSVC(), LinearSVR(), SVC(), SVR(), KNeighborsClassifier(), KNeighborsRegressor()]
MODELS += [LinearRegression(), Ridge(), RidgeClassifier(), Lasso(0.01), ElasticNet(0.01)]
STOCHASTIC = [SGDClassifier(), SGDRegressor(), Perceptron()]
GENERALIZED = [PoissonRegressor(), GammaRegressor(), TweedieRegressor()]
GENERALIZED += [HuberRegressor(), QuantileRegressor(alpha=0.01)]
MODELS += STOCHASTIC
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@dataclass
class Squares:
    def value(self, y, score):
        return (score - y) ** 2

    def gradient(self, y, score):
        return 2 * (score - y)

    def curvature(self, y, score):
        return 2


def expected_failures(model):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    if hasattr(model, "partial_fit"):
        return dict.fromkeys(names, "a heavy row is one step, and its repeats are many")
    is_calibrated = getattr(model, "probability", False)
    return dict.fromkeys(names, "repeated rows straddle the folds") if is_calibrated else {}


def outputs(model, X):
    name = next(n for n in ("decision_function", "predict_proba", "predict") if hasattr(model, n))
    return getattr(model, name)(X)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [
        LinearSVC(tol=1e-12),
        LinearSVC(tol=1e-12, loss="hinge"),
        LinearSVC(tol=1e-12, penalty="l1"),
        LinearSVC(tol=1e-12, multi_class="crammer_singer"),
        LinearSVR(tol=1e-12),
        LinearSVR(tol=1e-12, loss="squared_epsilon_insensitive"),
        SVC(tol=1e-12),
        SVC(tol=1e-12, kernel="linear"),
        SVC(tol=1e-12, kernel="precomputed"),
        SVC(probability=True),
        SVR(tol=1e-12),
        SVR(tol=1e-12, kernel="linear"),
        KNeighborsClassifier(),
        KNeighborsClassifier(metric="precomputed"),
        KNeighborsRegressor(weights="distance"),
        LinearRegression(),
        Ridge(),
        RidgeClassifier(),
        Lasso(),
        ElasticNet(),
        *STOCHASTIC,
        *GENERALIZED,
        LinearModel(Squares(), task="regression", alpha=0.01),
        LinearModel(Squares(), task="classification", alpha=0.01),
        SGDClassifier("log_loss", optimizer="adam", batch_size=8, average=True),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS + GENERALIZED, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_param_validation,
    ],
)
def test_scikit_learns_checks_of_its_own_estimators(model, check):
    check(type(model).__name__, model)


@pytest.mark.parametrize("model", MODELS + GENERALIZED, ids=repr)
def test_it_has_scikit_learns_parameters_and_attributes(model):
    name = type(model).__name__
    theirs = next(getattr(m, name) for m in (svm, neighbors, linear_model) if hasattr(m, name))
    X, y = dense_data(40)
    theirs, ours = theirs().fit(X, y + 1), getattr(separatrix, name)().fit(X, y + 1)
    assert set(theirs.get_params()) <= set(ours.get_params())
    wanted = {each for each in dir(theirs) if each[0] != "_" and each not in vars(theirs)}
    wanted |= {each for each in vars(theirs) if each[0] != "_" and each[-1] == "_"}
    assert wanted - {"unused_param", "loss_functions"} <= set(dir(ours))


def with_repeated_entries(X):
    halves = sparse.csr_array(X / 2)
    data, indices = (np.repeat(each, 2) for each in (halves.data, halves.indices.astype(np.int64)))
    return sparse.csr_array((data, indices, 2 * halves.indptr.astype(np.int64)), X.shape)


@each_model
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        with_repeated_entries,
        sparse.coo_matrix,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
@pytest.mark.parametrize("share", [0.1, 1])
def test_every_form_of_x_gives_the_same_answer_and_stays_unchanged(model, convert, share):
    X, y = dense_data(100, 20, classes=3)
    X = np.round(X * 64) / 64 * (np.random.default_rng(0).random(X.shape) < share)
    model = clone(model).set_params(**{"tol": 1e-10} if hasattr(model, "C") else {})
    wanted, given = outputs(model.fit(X, y), X + 0.01), convert(X)
    before = pickle.dumps(given.data if sparse.issparse(given) else given)
    np.testing.assert_allclose(outputs(model.fit(given, y), convert(X + 0.01)), wanted, atol=1e-5)
    assert pickle.dumps(given.data if sparse.issparse(given) else given) == before


@pytest.mark.parametrize("model", [*MODELS, SVC(kernel="linear", probability=True)], ids=repr)
def test_the_answer_does_not_depend_on_the_threads(model):
    X, y = dense_data(2500, 40, classes=4)
    one, two = (outputs(clone(model).set_params(n_jobs=n).fit(X, y), X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@each_model
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values_are_located_and_the_last_fit_stays(model, value, word):
    X, y = dense_data()
    model, bad = clone(model).fit(X, y), X.copy()
    wanted, bad[7, 2] = outputs(model, X), value
    for action in (model.predict, lambda bad: model.fit(bad[:, :4], y)):
        with pytest.raises(ValueError, match=f"{word} in column 2 .first in row 7"):
            action(bad)
    np.testing.assert_array_equal(outputs(model, X), wanted)


@pytest.mark.parametrize("kind", [LinearSVR, SVR, KNeighborsRegressor, Ridge, Lasso, SGDRegressor])
def test_bad_targets_are_named(kind):
    for y, message in ((["a", "b"], "must be numeric"), ([1, None], "NaN"), ([1, 1e200], "beyond")):
        with pytest.raises(ValueError, match=message):
            kind().fit([[0], [1]], y)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR, SVC, SVR, SGDClassifier, SGDRegressor])
def test_verbose_draws_a_bar(kind, capsys):
    kind(verbose=True).fit(*dense_data(classes=3))
    printed = capsys.readouterr()
    assert not printed.out
    assert f"{kind.__name__} [{'#' * 24}] 100%" in printed.err


ENDLESS_FIT = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
import numpy as np
from separatrix import SVC
X, y = np.random.default_rng(0).normal(size=(600_000, 8)), np.arange(600_000) % 3
SVC().fit(X[:3000], y[:3000])
SVC(C=1000, cache_size=1000, verbose=True).fit(X, y)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_a_fit_that_would_take_hours():
    with subprocess.Popen([sys.executable, "-c", ENDLESS_FIT], stderr=subprocess.PIPE) as child:
        try:
            assert b"SVC [" in child.stderr.read(10)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
        finally:
            child.kill()


INTERRUPTED_OFTEN = """
import signal, time
import numpy as np
from separatrix import SVC
X, y = np.random.default_rng(0).normal(size=(3000, 8)), np.arange(3000) % 2
before = SVC().fit(X, y).dual_coef_
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in np.linspace(1e-3, 2e-2, 600):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        SVC().fit(X, y)
        time.sleep(0.1)
    except KeyboardInterrupt:
        pass
assert np.array_equal(SVC().fit(X, y).dual_coef_, before)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGALRM")
def test_ctrl_c_at_any_moment_leaves_the_process_working():
    subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN], check=True, timeout=300)


@pytest.mark.parametrize("model", [LinearSVR(), SVR(kernel="linear"), SVR(tol=1e-6)], ids=repr)
@pytest.mark.parametrize("rows", [100, 1600])
def test_a_fill_value_in_y_pulls_no_harder_than_any_outlier(model, rows):
    X = dense_data(rows, 3)[0]
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=rows)
    near, far = (clone(model).fit(X, np.r_[size, -size, y[2:]]).predict(X) for size in (50, 1e20))
    np.testing.assert_allclose(far, near, atol=1e-4)
