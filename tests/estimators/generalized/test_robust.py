"""Huber and quantile regression."""

import numpy as np
import pytest
from regression_oracles import (
    conic_huber,
    conic_quantile,
    huber_objective,
    quantile_objective,
    solution_of,
)
from scipy import sparse
from sklearn.linear_model import HuberRegressor

import separatrix as sx

KINDS = ["normal", "heavy", "raw", "ties", "mostly zero", "nearly exact", "wide", "levels"]


def drawn(kind, n_rows=150):
    random = np.random.default_rng(0)
    X = random.normal(size=(20, 40) if kind == "wide" else (n_rows, 4))
    if kind == "levels":
        X = np.eye(8)[np.minimum(random.geometric(0.4, n_rows), 8) - 1]
    noise = random.standard_cauchy(len(X)) if kind == "heavy" else random.normal(size=len(X))
    y = X[:, :3] @ [2, -1, 0.5] + noise * (1e-4 if kind == "nearly exact" else 1)
    if kind == "raw":
        X, y = X * [1e5, 1, 1e-3, 10] + [0, 2000, 0, 0], 1e4 * y + 3e5
    y = {"ties": y.round(), "mostly zero": y * (noise > 0.5)}.get(kind, y)
    return X, y, np.resize([1, 3, 0.5], len(y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [(1.35, 1e-4), (1.0, 0.1), (2.5, 1.0)])
def test_hubers_objective_is_a_conic_solvers(kind, settings):
    rows = drawn(kind)
    model = sx.HuberRegressor(epsilon=settings[0], alpha=settings[1]).fit(*rows)
    least = huber_objective(*rows, conic_huber(*rows, *settings), *settings)
    ours = huber_objective(*rows, solution_of(model), *settings, model.scale_)
    assert least * (1 - 1e-3) <= ours <= least * (1 + 1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [(0.5, 0.05), (0.9, 0.0), (0.02, 1e-3)])
def test_the_quantile_objective_is_a_conic_solvers(kind, settings):
    rows = drawn(kind)
    model = sx.QuantileRegressor(quantile=settings[0], alpha=settings[1]).fit(*rows)
    least = quantile_objective(*rows, conic_quantile(*rows, *settings), *settings)
    ours = quantile_objective(*rows, solution_of(model), *settings)
    assert ours == pytest.approx(least, rel=1e-7, abs=1e-9)


def test_hubers_attributes_are_scikit_learns():
    X, y, weights = drawn("heavy")
    weights[:9] = 0
    ours = sx.HuberRegressor().fit(X, y, weights)
    theirs = HuberRegressor(tol=1e-10, max_iter=1000).fit(X, y, weights)
    np.testing.assert_allclose(solution_of(ours), solution_of(theirs), atol=1e-3)
    assert ours.scale_ == pytest.approx(theirs.scale_, rel=1e-3)
    assert (ours.outliers_ == theirs.outliers_).all()


@pytest.mark.parametrize("model", [sx.HuberRegressor(), sx.QuantileRegressor(alpha=0)], ids=repr)
class TestBoth:
    @pytest.mark.parametrize("slope", [0, 2])
    @pytest.mark.parametrize("level", [0, 7.3, 1e9])
    def test_a_constant_or_exact_target_is_met(self, model, slope, level):
        X = drawn("normal")[0]
        model.fit(X, level + slope * X[:, 0])
        np.testing.assert_allclose(solution_of(model), [slope, 0, 0, 0, level], atol=1e-6)

    def test_an_outliers_size_does_not_matter(self, model):
        X, y, _ = drawn("normal")
        near, far = (solution_of(model.fit(X, np.r_[size, y[1:]])) for size in (1e2, 1e12))
        np.testing.assert_allclose(far, near, atol=1e-4)

    def test_sparse_rows_give_the_same_fit(self, model):
        X, y, _ = drawn("heavy")
        dense = solution_of(model.fit(X, y))
        np.testing.assert_allclose(solution_of(model.fit(sparse.csr_array(X), y)), dense, atol=1e-5)


def test_many_rows_give_an_exact_quantile():
    """At the optimum the line meets five rows, whose slopes within bounds balance the others'."""
    X, y, _ = drawn("heavy", 30_000)
    errors = y - sx.QuantileRegressor(quantile=0.8, alpha=0).fit(X, y).predict(X)
    Z, is_met = np.c_[X, np.ones(len(y))], abs(errors) < 1e-9
    slopes = np.linalg.solve(Z[is_met].T, -(0.8 - (errors < 0))[~is_met] @ Z[~is_met])
    assert ((slopes > -0.2) & (slopes < 0.8)).all()


def test_many_rows_give_hubers_balance():
    X, y, _ = drawn("heavy", 30_000)
    model = sx.HuberRegressor(alpha=0).fit(X, y)
    slopes = ((y - model.predict(X)) / model.scale_).clip(-1.35, 1.35)
    np.testing.assert_allclose(slopes @ X / len(y), 0, atol=1e-5)
    assert np.mean(slopes**2) == pytest.approx(1)


def test_a_strong_penalty_leaves_exact_zeros_and_the_quantile():
    X, y, _ = drawn("normal", 151)
    model = sx.QuantileRegressor(quantile=0.3).fit(X, y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(np.quantile(y, 0.3, method="inverted_cdf"))
