"""Least squares with more columns than rows, where the errors are near rounding."""

import numpy as np
import pytest
from extreme_fits import judge
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx
from separatrix.solvers.quadratic import leave_one_out

ALPHAS = [0.1, 10, 1e4]


@pytest.mark.parametrize("shape", [(20, 100), (50, 3000)])
def test_an_exact_fit_under_bounds_converges_and_claims_no_proof(shape):
    random = np.random.default_rng(0)
    X, y = random.normal(size=shape), random.normal(size=shape[0])
    model = sx.LinearRegression(positive=True).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-11)
    assert model.certificate_.converged
    assert not model.certificate_.proven
    assert model.certificate_.iterations < 50


@pytest.mark.parametrize("first", [0, 2])
@pytest.mark.parametrize("alpha", [1, 1e-8])
def test_a_wide_ridge_with_uneven_strengths_reaches_its_optimum(alpha, first):
    for seed in range(25):
        random = np.random.default_rng(seed)
        X = random.normal(size=(5, 14)) * 10 ** random.uniform(-4, 9, 14)
        model = sx.Ridge(alpha, penalty_weights=np.r_[first, np.ones(13)])
        found = judge(model, X, random.normal(size=5) * 1e6, np.ones(5))
        assert found.true_gap <= 1e-6 or found.is_exact_fit


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_free", [0, 3, 12])
def test_uneven_strengths_agree_with_stacked_least_squares(form, intercept, n_free):
    random = np.random.default_rng(0)
    X, Y = random.normal(3, 1, (10, 30)), random.normal(5, 1, (10, 2))
    weights, strengths = random.uniform(0.5, 2, 10), random.uniform(0.5, 2, 30)
    strengths[:n_free] = 0
    model = sx.Ridge(fit_intercept=intercept, penalty_weights=strengths).fit(form(X), Y, weights)
    rows, targets = (
        (each - intercept * np.average(each, 0, weights)) * weights[:, None] ** 0.5
        for each in (X, Y)
    )
    stacked = np.vstack([rows, np.diag(strengths**0.5)]), np.pad(targets, ((0, 30), (0, 0)))
    wanted = np.linalg.lstsq(*stacked, rcond=1e-12)[0]
    np.testing.assert_allclose(model.coef_, wanted.T, atol=1e-9)
    level = intercept * np.average(Y - X @ wanted, 0, weights)
    np.testing.assert_allclose(model.intercept_, level, atol=1e-9)


def text_beside(kind):
    random = np.random.default_rng(0)
    words = sparse.random_array((40, 300), density=0.1, rng=0).toarray()
    stamps = 1.7e9 + random.uniform(0, 3e8, (40, 1))
    columns = {
        "timestamp": stamps,
        "repeated": np.c_[stamps, stamps, random.normal(0, 1e5, 40)],
        "fill value": np.where(np.arange(40) == 7, 1e9, random.normal(size=40)),
    }
    return np.c_[words, columns[kind]], words[:, :20].sum(axis=1), random.uniform(0.5, 2, 40)


def left_out(X, y, weights, intercept=True):
    model = sx.RidgeCV(ALPHAS, fit_intercept=intercept, store_cv_results=True)
    return model.fit(X, y, weights).cv_results_


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["timestamp", "repeated", "fill value"])
def test_leaving_one_out_of_a_large_sparse_x_with_outsize_columns(monkeypatch, kind, intercept):
    X, y, weights = text_beside(kind)
    wanted = left_out(X, y, weights, intercept)
    monkeypatch.setattr(leave_one_out, "_MOST_ENTRIES", 0)
    found = left_out(sparse.csr_array(X), y, weights, intercept)
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-8)


def test_empty_columns_change_no_left_out_error():
    X, y, weights = text_beside("timestamp")
    padded = sparse.hstack([sparse.csr_array(X), sparse.csr_array((40, 800_000))]).tocsr()
    np.testing.assert_allclose(left_out(padded, y, weights), left_out(X, y, weights), atol=1e-6)


def test_too_many_outsize_columns_bring_a_warning(monkeypatch):
    monkeypatch.setattr(leave_one_out, "_MOST_ENTRIES", 0)
    monkeypatch.setattr(leave_one_out, "_MOST_OUTSIZE", 1)
    X, y, weights = text_beside("repeated")
    with pytest.warns(ConvergenceWarning, match="leave-one-out errors may be wrong"):
        left_out(sparse.csr_array(X), y, weights)
