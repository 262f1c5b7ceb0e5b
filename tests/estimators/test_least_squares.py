from fractions import Fraction

import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import linear_model

from separatrix import LinearRegression, Ridge, RidgeClassifier
from separatrix.solvers.dispatch import costs


def regression(rows, columns, targets=(), seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < 0.5)
    return X, 3 + X @ random.normal(size=(columns, *targets)) + random.normal(size=(rows, *targets))


def by_svd(X, y, alpha=0.0, weights=None, intercept=True):
    weights = np.ones(len(y)) if weights is None else weights
    means, level = (np.average(each, 0, weights) * intercept for each in (X, y))
    roots = np.sqrt(weights)
    U, s, Vt = np.linalg.svd((X - means) * roots[:, None], full_matrices=False)
    factors = np.where(s > 1e-10 * s[0], s / (s**2 + alpha + 1e-300), 0)
    coef = Vt.T * factors @ U.T * roots @ (y - level)
    return coef.T, level - means @ coef


def exactly(X, y):
    """Gauss-Jordan on the normal equations, in fractions. The intercept comes last."""
    table = np.vectorize(Fraction, otypes=[object])(np.c_[X, np.ones(len(y)), y])
    rows = table[:, :-1].T @ table
    for i in range(len(rows)):
        rows[i] /= rows[i, i]
        others = np.arange(len(rows)) != i
        rows[others] -= np.outer(rows[others, i], rows[i])
    return rows[:, -1].astype(float)


@pytest.mark.parametrize("shape", [(60, 5), (3000, 20), (20, 60), (30, 30), (1, 4)])
@pytest.mark.parametrize("alpha", [0, 1e-9, 2.5])
@pytest.mark.parametrize("targets", [(), (3,), (10,)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_it_matches_the_svd(shape, alpha, targets, store):
    X, y = regression(*shape, targets)
    weights, intercept = 1.0 + np.arange(len(y)) % 3, targets != (3,)
    model = (Ridge(alpha) if alpha else LinearRegression()).set_params(fit_intercept=intercept)
    coef, level = by_svd(X, y, alpha, weights, intercept)
    model.fit(store(X), y, weights)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-8)
    np.testing.assert_allclose(model.predict(X), X @ coef.T + level, atol=1e-8)


@pytest.mark.parametrize("degree", [3, 7, 10])
@pytest.mark.parametrize("noise", [0, 1, 1e4])
def test_polynomials_match_exact_arithmetic(degree, noise):
    random = np.random.default_rng(0)
    X = random.uniform(3, 9, (60, 1)) ** np.arange(1, degree + 1)
    y = 1 + X.sum(axis=1) + noise * random.normal(size=60)
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], exactly(X, y), rtol=1e-7)
    assert model.rank_ == degree


@pytest.mark.parametrize("rows", [200, 20_000])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_units_play_no_part_in_the_rank(rows, store):
    random = np.random.default_rng(0)
    levels = np.eye(3)[np.arange(rows) % 3]
    X = np.c_[
        random.lognormal(25, 1, rows), 1.7e9 + np.arange(rows), random.random(rows) / 1e9, levels
    ]
    wanted = [1e-11, 1e-3, 2e9, -1, 0, 1]  # the levels' effects sum to zero: the least norm
    model = LinearRegression().fit(store(X), X @ wanted + 5)
    np.testing.assert_allclose(model.coef_[:3], wanted[:3], rtol=1e-6)
    np.testing.assert_allclose(model.coef_[3:], wanted[3:], atol=1e-6)
    assert model.rank_ == 5


@pytest.mark.parametrize("shape", [(60, 5), (8, 20)])
def test_rank_and_singular_values_are_scikit_learns(shape):
    X, y = regression(*shape)
    X[:, 1] = 2 * X[:, 0]
    ours, theirs = (kind().fit(X, y) for kind in (LinearRegression, linear_model.LinearRegression))
    assert ours.rank_ == theirs.rank_
    np.testing.assert_allclose(ours.singular_, theirs.singular_, atol=1e-7)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("shape", [(1500, 300), (150, 600)])
def test_sparse_problems_too_large_to_factorise(alpha, shape, monkeypatch):
    monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)
    monkeypatch.setattr(costs, "MOST_ENTRIES", 0)
    X = sparse.hstack([text_data(*shape)[0]] * 2, format="csr")
    y = 1e6 * np.random.default_rng(0).normal(3, 1, shape[0])
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X, y)
    coef = by_svd(X.toarray(), y, alpha)[0]
    np.testing.assert_allclose(model.coef_, coef, atol=1e-4 * np.abs(coef).max())


def test_each_target_may_have_its_own_alpha():
    X, y = regression(40, 4, (3,))
    wanted = [by_svd(X, column, alpha)[0] for column, alpha in zip(y.T, [1, 0, 1], strict=True)]
    np.testing.assert_allclose(Ridge([1, 0, 1]).fit(X, y).coef_, wanted)
    with pytest.raises(ValueError, match="one for each of the 3 targets"):
        Ridge([1, 2]).fit(X, y)


def test_positive_coefficients_are_scikit_learns():
    X, y = regression(100, 8, (2,))
    ours, theirs = (
        k(positive=True).fit(X, y) for k in (LinearRegression, linear_model.LinearRegression)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("kind", ["two", "three", "several a row"])
def test_the_ridge_classifier_is_scikit_learns(kind):
    X, y = dense_data(classes=2 if kind == "two" else 3)
    settings = {"class_weight": "balanced"} if kind != "several a row" else {}
    y = y if settings else 1 * (X[:, :3] > 0)
    ours, theirs = (
        k(**settings).fit(X, y) for k in (RidgeClassifier, linear_model.RidgeClassifier)
    )
    assert ours.coef_.shape == theirs.coef_.shape
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
