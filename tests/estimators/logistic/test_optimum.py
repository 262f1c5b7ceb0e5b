"""Default fits reach the optimum, on easy data and on data that trips other solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import conic_fit, dense_data, model_objective, objective, scipy_fit, text_data
from scipy import sparse
from scipy.special import expit, logit

from separatrix import LogisticRegression

STORAGES = [np.asarray, sparse.csr_array]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("settings", [{"penalty": None}, {"C": np.inf}])
def test_unregularised_coefficients_equal_scipys(settings, classes):
    X, y = dense_data(400, 6, classes)
    model, (coef, intercept) = LogisticRegression(**settings).fit(X, y), scipy_fit(X, y, np.inf)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, intercept, atol=1e-5)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1e-3, 1, 1e3]),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from(STORAGES),
)
def test_raw_correlated_columns_match_a_conic_solver(seed, C, l1_ratio, store):
    X, y = dense_data(80, 6, seed=seed)
    random = np.random.default_rng(seed)
    X = (X + 3 * X[:, :1] + random.choice([0, 1e4], 6)) * 10 ** random.uniform(-2, 5, 6)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(store(X), y)
    best = objective(X, y, *conic_fit(X, y, C, l1_ratio), C, l1_ratio)
    assert model_objective(model, X, y) <= best * (1 + 1e-7)


@pytest.mark.parametrize(
    ("data", "settings", "solver"),
    [
        (dense_data(40_000, 8), {}, "newton-cholesky"),
        (dense_data(40_000, 4, 3), {"l1_ratio": 1, "C": 0.01}, "proximal-newton"),
        (dense_data(900, 400, 5), {}, "newton-cg"),
        (dense_data(40, 900), {}, "newton-cholesky"),
        (dense_data(60, 900), {"l1_ratio": 0.5}, "proximal-newton"),
        (text_data(), {"C": 10}, "dual-ascent"),
        (text_data(classes=3), {"C": 10}, "dual-ascent"),
        (text_data(), {"C": 1e4}, "newton-cg"),
        (text_data(), {"C": 10, "l1_ratio": 1}, "proximal-newton"),
        (text_data(classes=3), {"C": 3, "l1_ratio": 0.7}, "proximal-newton"),
    ],
)
def test_every_shape(data, settings, solver):
    model = LogisticRegression(**settings).fit(*data)
    best = objective(*data, *scipy_fit(*data, **settings), **settings)
    assert model_objective(model, *data) <= best * (1 + 1e-6)
    assert model.certificate_.solver == solver
    assert model.certificate_.converged
    assert model.certificate_.gap <= 1e-6


@pytest.mark.parametrize("store", STORAGES)
def test_a_rare_flag_in_tall_data_gets_its_exact_log_odds(store):
    counts = [299_000, 990, 7, 3]
    X, y = np.repeat([[0.0], [0], [1], [1]], counts, axis=0), np.repeat([0, 1, 0, 1], counts)
    model = LogisticRegression(penalty=None).fit(store(X), y)
    assert model.coef_[0, 0] == pytest.approx(logit(0.3) - np.log(990 / 299_000), abs=1e-4)


@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_timestamp_offset_changes_only_the_intercept(l1_ratio, store):
    X, y = dense_data()
    shifted = X + np.array([1.7e9, 0, 0, -1e8, 0])
    expected = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(store(shifted), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(shifted), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("store", STORAGES)
def test_start_and_end_times_recover_the_effect_of_a_duration(store):
    X, y = dense_data(columns=2)
    start = 1.7e9 + 3e7 * X[:, 0]
    model = LogisticRegression(penalty=None).fit(store(np.c_[start, start + X[:, 1]]), y)
    expected = LogisticRegression(penalty=None).fit(X, y)
    assert model.coef_[0, 1] == pytest.approx(expected.coef_[0, 1], rel=1e-4)


@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize("classes", [2, 3])
def test_redundant_columns_get_the_shortest_coefficients(classes, store):
    X, y = dense_data(300, 2, classes)
    X = np.c_[X, 2 * X[:, 0], np.eye(3)[np.arange(300) % 3], np.full(300, 7.0), np.zeros(300)]
    model = LogisticRegression(penalty=None).fit(store(X), y)
    np.testing.assert_allclose(model.coef_, scipy_fit(X - X.mean(axis=0), y, np.inf)[0], atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"penalty": None}, {"l1_ratio": 1}])
@pytest.mark.parametrize("sentinel", [999_999_999, 1e15, 1e38])
def test_a_sentinel_value_does_not_pin_its_columns_coefficient(sentinel, settings):
    X, y = dense_data(columns=1, signal=3)
    expected = LogisticRegression(**settings).fit(X, y).coef_
    model = LogisticRegression(**settings).fit(np.r_[X, np.sign(expected) * sentinel], np.r_[y, 1])
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-4)


def test_intercept_scaling_is_a_penalised_constant_column():
    for X, y in (dense_data(), text_data()):
        model = LogisticRegression(intercept_scaling=0.3, C=0.5, tol=1e-10).fit(X, y)
        widened = sparse.hstack([sparse.csr_array(X), np.full((len(y), 1), 0.3)], format="csr")
        coef = scipy_fit(widened, y, 0.5, fit_intercept=False)[0]
        np.testing.assert_allclose(np.c_[model.coef_, model.intercept_ / 0.3], coef, atol=1e-4)


def test_one_vs_rest_is_a_binary_model_a_class():
    X, y = dense_data(classes=3)
    model = LogisticRegression(multi_class="ovr").fit(X, y)
    np.testing.assert_allclose(
        model.coef_, [scipy_fit(X, 1 * (y == k))[0][0] for k in range(3)], atol=1e-5
    )
    each = expit(model.decision_function(X))
    np.testing.assert_allclose(model.predict_proba(X), each / each.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("columns", [1, 500])
def test_columns_that_say_nothing_leave_the_base_rate(columns, l1_ratio):
    X, y = np.zeros((40, columns)), np.arange(40) < 10
    for store in STORAGES:
        model = LogisticRegression(l1_ratio=l1_ratio).fit(store(X), y)
        np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.25)


@pytest.mark.parametrize("store", STORAGES)
def test_rows_of_zero_weight_may_hold_anything(store):
    X, y = dense_data()
    expected, weights = LogisticRegression().fit(X[120:], y[120:]), np.arange(200) >= 120
    X[:120] = 1e20
    np.testing.assert_allclose(LogisticRegression().fit(store(X), y, weights).coef_, expected.coef_)


@pytest.mark.parametrize("rare", [0, 1])
def test_an_extreme_class_weight(rare):
    X, y = np.zeros((10, 1)), np.arange(10) % 2
    model = LogisticRegression(class_weight={rare: 1e-17}).fit(X, y)
    assert model.intercept_[0] == pytest.approx((2 * rare - 1) * np.log(1e-17))


def test_the_rounding_of_a_shifted_copy_is_not_a_feature():
    X, y = dense_data(2000, 2)
    widened = np.c_[X, X[:, 0] + 1e6]
    found = LogisticRegression(penalty=None).fit(widened, y).predict_proba(widened)
    np.testing.assert_allclose(
        found, LogisticRegression(penalty=None).fit(X, y).predict_proba(X), atol=1e-6
    )
