"""A proof is never false, and a fit that falls short says so, however extreme the units."""

import os

import numpy as np
import pytest
from extreme_fits import MODELS, draw, judge
from precise_oracles import left_out_errors, linear_program, true_gap
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx
from separatrix.solvers.dispatch import costs, rules, squares

DRAWS = int(os.environ.get("SEPARATRIX_DRAWS", 300)) // len(MODELS)


def assert_honest(outcome, seed):
    certificate = outcome.certificate
    assert not (certificate.proven and outcome.true_gap > certificate.gap), (seed, outcome)
    is_near = outcome.true_gap <= outcome.tolerance or outcome.is_exact_fit
    assert is_near or (outcome.has_warned and not certificate.converged), (seed, outcome)


@pytest.mark.parametrize("name", MODELS)
def test_the_true_gap_is_within_a_proven_one(name):
    outcomes = [judge(*draw(name, seed)) for seed in range(DRAWS)]
    for seed, outcome in enumerate(outcomes):
        assert_honest(outcome, seed)
    assert np.mean([outcome.certificate.converged for outcome in outcomes]) > 0.5


def _dual_ascent(patch):
    patch.setattr(rules, "has_dual_shape", lambda *_: True)
    patch.setattr(rules, "suits_row_space", lambda _: False)
    patch.setattr(rules, "suits_kernel_solver", lambda *_: False)
    patch.setattr(rules, "FEWEST_DUAL_ROUNDS", 0)


def _no_factor(patch):
    patch.setattr(costs, "LARGEST_FACTOR", 0)
    patch.setattr(rules, "suits_kernel_solver", lambda *_: False)
    patch.setattr(squares, "covariance_lasso", lambda *_: None)


def _working_sets(patch):
    patch.setattr(rules, "suits_whole_gram", lambda _: False)


ROUTES = {
    _dual_ascent: ["LogisticRegression", "squared hinge", "hinge", "tube"],
    _no_factor: [
        "Lasso",
        "ElasticNet",
        "Ridge",
        "LogisticRegression",
        "squared hinge",
        "hinge",
        "L1 hinge",
        "tube",
    ],
    _working_sets: ["Lasso", "ElasticNet", "positive Lasso", "positive LinearRegression"],
}


@pytest.mark.parametrize(
    ("route", "name"), [(route, name) for route in ROUTES for name in ROUTES[route]]
)
def test_the_routes_of_large_problems_are_as_honest(route, name, monkeypatch):
    route(monkeypatch)
    for seed in range(DRAWS // 2):
        model, X, y, weights = draw(name, seed)
        assert_honest(judge(model, sparse.csr_array(X), y, weights), seed)


@pytest.mark.parametrize("kind", [sx.Lasso, sx.ElasticNet])
@pytest.mark.parametrize("columns", [20, 60])
@pytest.mark.parametrize("has_repeat", [False, True])
def test_wide_data_in_money_reaches_the_optimum(kind, columns, has_repeat):
    random = np.random.default_rng(columns)
    X, y = (
        random.normal(size=(7, columns)) * 10 ** random.uniform(-2, 9, columns),
        random.normal(size=7) * 1e9,
    )
    X[1] = X[0] if has_repeat else X[1]
    model = kind().fit(X, y)
    program, point = linear_program(model, X, y, np.ones(7))
    assert true_gap(program, point)[0] < 1e-6
    if not has_repeat:
        assert model.certificate_.proven


@pytest.mark.parametrize("ratio", [0.5, 1.0])
def test_a_paths_gaps_hold_in_money(ratio):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6, 15)) * 10 ** random.uniform(0, 9, 15), random.normal(size=6) * 1e9
    alphas, coefs, gaps = sx.enet_path(X, y, l1_ratio=ratio, alphas=np.geomspace(1e17, 1, 12))
    for alpha, coef, gap in zip(alphas, coefs.T, gaps, strict=True):
        model = sx.ElasticNet(alpha, l1_ratio=ratio, fit_intercept=False)
        model.coef_, model.intercept_ = coef, 0.0
        share, value = true_gap(*linear_program(model, X, y, np.ones(6)))
        assert share * value <= gap <= 1e-6 * value


@pytest.mark.parametrize(
    "model", [sx.LinearSVC(loss="hinge", C=1e8), sx.SVC(kernel="linear", C=1e8)], ids=repr
)
def test_a_hard_margin_beside_an_offset_column_reaches_the_optimum(model):
    X = np.random.default_rng(0).normal(size=(20, 2))
    outcome = judge(model, X + np.array([1e8, 0]), 1 * (X.sum(axis=1) > 0), np.ones(20))
    assert outcome.certificate.converged
    assert outcome.true_gap <= outcome.certificate.gap <= outcome.tolerance


def test_an_exact_fit_that_float64_cannot_hold_is_named():
    X, y = np.random.default_rng(0).normal(size=(8, 2)), np.random.default_rng(1).normal(0, 1e-6, 8)
    with pytest.warns(ConvergenceWarning, match="rounding error"):
        assert sx.SVR(C=1e8, epsilon=0).fit(X, y).certificate_.gap > 1e-5


def test_multipliers_sum_to_zero_under_large_targets():
    for seed in range(30):
        X, y = (
            np.random.default_rng(seed).normal(size=(20, 5))[:, :4],
            np.random.default_rng(~seed % 99).normal(0, 2e8, 20),
        )
        assert abs(sx.SVR(C=1e8, epsilon=2e7).fit(X, y).dual_coef_.sum()) < 1e-3


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("case", ["repeated row", "square", "lone flag", "outlier", "fill value"])
def test_leave_one_out_errors_at_slight_penalties(case, has_intercept, store):
    random = np.random.default_rng(0)
    columns = {"repeated row": 20, "square": 11}.get(case, 4)
    X, y = (
        random.normal(size=(12, columns)) * 10 ** random.uniform(0, 4, columns),
        random.normal(size=12),
    )
    X[1] = X[0] if case == "repeated row" else X[1]
    X[2, 0] *= {"outlier": 1e7, "fill value": 1e18}.get(case, 1)
    X[:, -1] = np.arange(12) == 5 if case == "lone flag" else X[:, -1]
    alphas, weights = [1e-12, 1e-8, 1.0], random.uniform(0.5, 2, 12)
    model = sx.RidgeCV(alphas, fit_intercept=has_intercept, store_cv_results=True).fit(
        store(X), y, weights
    )
    for alpha, found in zip(alphas, model.cv_results_.T, strict=True):
        wanted = weights * left_out_errors(X, y, weights, alpha, has_intercept) ** 2
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-6)


def test_columns_make_way_when_the_working_set_is_full(monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(0, 1e7, (30, 400)), random.normal(0, 1e7, 30)
    wanted = sx.Lasso().fit(X, y)
    monkeypatch.setattr(rules, "MOST_GRAM_COLUMNS", 65)
    found = sx.Lasso().fit(X, y)
    assert found.certificate_.solver == "active-set"
    np.testing.assert_allclose(found.coef_, wanted.coef_, atol=1e-9)
