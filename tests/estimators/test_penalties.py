"""The lasso and its paths, and the parameters that shape any penalty."""

import numpy as np
import pandas as pd
import pytest
from oracles import conic_fit, dense_data, text_data
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_predict
from svm_oracles import quadratic_program

import separatrix
from separatrix import ElasticNet, Lasso, LogisticRegression, Ridge, lasso_path, logistic_path
from separatrix.solvers.dispatch import rules


def regression(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))) * (
        random.random((rows, columns)) < 0.6
    )
    return X, 2 + X[:, :5] @ [3, -2, 1, -1, 0.5] + random.normal(size=rows)


def conic_net(X, y, l1, l2, shares, low, high):
    """The variables are the coefficients, the intercept and bounds on the coefficients' size."""
    d, Z = X.shape[1], np.c_[X, np.ones(len(y)), np.zeros(X.shape)]
    w, _, size = np.split(np.eye(2 * d + 1), [d, d + 1])
    A, b = np.r_[w - size, -w - size, w, -w], np.r_[np.zeros(2 * d), high, -low]
    P, q = Z.T * shares @ Z + w.T * l2 @ w, (l1 + (l1 == 0) * 1e-13) @ size - shares * y @ Z
    return quadratic_program(P, q, A[np.isfinite(b)], b[np.isfinite(b)])[: d + 1]


def constraints(columns, seed):
    """As parameters, and as the factors and bounds that they mean."""
    random = np.random.default_rng(seed)
    factors = random.choice([0.3, 1, 4], columns)
    factors[3], low, high = 0, np.full(columns, -np.inf), np.full(columns, np.inf)
    low[0], high[0], low[1], low[4] = -1, 0.25, 0, 0.7
    bounds = {0: (-1, 0.25), 1: (0, None), 4: (0.7, np.inf)}
    settings = {"penalty_weights": factors.copy(), "bounds": bounds, "offset": 2}
    factors[2], low[2], high[2] = 0, 1, 1
    return settings, factors, low, high


@pytest.mark.parametrize("shape", [(100, 8), (30, 90)])
@pytest.mark.parametrize("ratio", [0, 0.4, 1])
@pytest.mark.parametrize("is_constrained", [False, True])
@pytest.mark.parametrize("route", ["dense", "sparse", "too large"])
def test_regressions_match_the_conic_solver(shape, ratio, is_constrained, route, monkeypatch):
    X, y = regression(*shape)
    weights, alpha = 1.0 + np.arange(len(y)) % 3, 0.05
    settings, factors, low, high = constraints(shape[1], 0)
    if not is_constrained:
        settings, factors, low, high = (
            {},
            np.ones(shape[1]),
            np.full(shape[1], -np.inf),
            np.full(shape[1], np.inf),
        )
    if route == "too large":
        monkeypatch.setattr(rules, "MOST_GRAM_COLUMNS", 0)
    model = ElasticNet(alpha, l1_ratio=ratio) if ratio else Ridge(alpha * weights.sum())
    model.set_params(**settings).fit(X if route == "dense" else sparse.csr_array(X), y, weights)
    l1, l2 = alpha * ratio * factors, alpha * (1 - ratio) * factors
    wanted = conic_net(X, y, l1, l2, weights / weights.sum(), low, high)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], wanted, atol=2e-4)
    assert not model.coef_[np.abs(wanted[:-1]) < 1e-7].any()
    np.testing.assert_array_equal(model.coef_.clip(low, high), model.coef_)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_constrained_logistic_regression_matches_the_conic_solver(ratio, store, seed):
    X, y = dense_data(150, 8, seed=seed)
    settings, factors, low, high = constraints(8, seed)
    model = LogisticRegression(C=0.3, l1_ratio=ratio, **settings).fit(store(X), y)
    coef, intercept = conic_fit(X, y, 0.3, ratio, factors, low, high)
    np.testing.assert_allclose(
        np.c_[model.coef_, model.intercept_], np.c_[coef, intercept], atol=3e-4
    )
    assert model.coef_[0, 2] == 1


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_penalty_weights_equal_rescaled_columns(ratio, classes):
    X, y = text_data(600, 1500, classes)
    factors = np.random.default_rng(0).choice([0.5, 1, 3], 1500)
    scales = sparse.diags_array(factors ** (-1 if ratio else -0.5))
    weighted = LogisticRegression(C=5, l1_ratio=ratio, penalty_weights=factors).fit(X, y)
    plain = LogisticRegression(C=5, l1_ratio=ratio, tol=1e-9).fit(X @ scales, y)
    np.testing.assert_allclose(
        weighted.predict_proba(X), plain.predict_proba(X @ scales), atol=2e-3
    )


def test_bounds_hold_on_many_columns_and_many_classes():
    X, y = text_data(600, 1500, 3)
    model = LogisticRegression(C=5, bounds=(0, None), tol=1e-9).fit(X, y)
    gradient = 5 * (X.T @ (model.predict_proba(X) - np.eye(3)[y])).T + model.coef_
    assert model.coef_.min() == 0
    np.testing.assert_allclose(
        np.where(model.coef_ > 0, gradient, gradient.clip(max=0)), 0, atol=1e-3
    )


def test_columns_go_by_name_and_the_offset_travels_through_folds():
    X, y = regression(60, 5)
    table = pd.DataFrame(X, columns=list("abcde"))
    named = Ridge(offset="c", bounds={"b": (0, None)}, penalty_weights={"a": 0})
    by_hand = Ridge(
        bounds=[(None, None), (0, None), (None, None), (None, None)], penalty_weights=[0, 1, 1, 1]
    )
    wanted = X[:, 2] + cross_val_predict(by_hand, np.delete(X, 2, 1), y - X[:, 2])
    np.testing.assert_allclose(cross_val_predict(named, table, y), wanted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"offset": "age"}, "offset names column 'age'"),
        ({"bounds": {9: (0, 1)}}, "bounds names column 9"),
        ({"bounds": {1: (2, 1)}}, "no value for column 1"),
        ({"bounds": {1: 0}}, "pair"),
        ({"bounds": (2, 3), "offset": 0}, "exclude 1"),
        ({"penalty_weights": [1, 2]}, "each of the 5 columns"),
        ({"penalty_weights": {0: -1}}, "not negative"),
    ],
)
@pytest.mark.parametrize("kind", [LogisticRegression, Ridge, Lasso])
def test_bad_constraints_are_named(settings, message, kind):
    with pytest.raises(ValueError, match=message):
        kind(**settings).fit(*dense_data())


def test_an_offset_is_refused_where_it_could_do_nothing():
    with pytest.raises(ValueError, match="offset would add the same"):
        LogisticRegression(offset=0).fit(*dense_data(classes=3))


def test_a_free_column_that_separates_is_named_unless_a_bound_stops_it():
    X, y = dense_data()
    X[:, 3] = y
    for settings in ({"penalty_weights": {3: 0}}, {"C": np.inf, "bounds": {3: (0, None)}}):
        with pytest.warns(ConvergenceWarning, match="separation.*3"):
            LogisticRegression(**settings).fit(X, y)
    assert LogisticRegression(C=np.inf, bounds={3: (None, 2)}).fit(X, y).coef_[0, 3] == 2


@pytest.mark.parametrize("shape", [(100, 8), (30, 300)])
@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("positive", [False, True])
def test_paths_are_scikit_learns(shape, name, positive):
    X, y = regression(*shape)
    settings = {"alphas": 15, "eps": 0.01, "positive": positive}
    alphas, coefs, gaps = getattr(separatrix, name)(X, y, **settings)
    wanted = getattr(linear_model, name)(X, y, **settings, tol=1e-13, max_iter=10**6)
    np.testing.assert_allclose(alphas, wanted[0])
    np.testing.assert_allclose(coefs, wanted[1], atol=1e-6)
    assert not coefs[:, 0].any()
    assert gaps.max() < 1e-9


def test_a_path_starts_where_only_the_free_columns_count():
    X, y = regression(100, 8)
    coefs = lasso_path(X, y, alphas=2, eps=0.99, penalty_weights={0: 0}, offset=1)[1]
    assert (coefs != 0).sum(axis=0).tolist() == [2, 3]


@pytest.mark.parametrize(("classes", "ratio"), [(2, 1), (3, 0.5), (2, 0)])
def test_the_logistic_path_equals_cold_fits(classes, ratio):
    X, y = dense_data(classes=classes)
    path = logistic_path(X + 10, y, Cs=6, l1_ratio=ratio, tol=1e-10)
    assert path.coefs[..., 0].any() == (ratio == 0)
    assert path.coefs[..., 1].any()
    for k, C in enumerate(path.Cs):
        cold = LogisticRegression(C=C, l1_ratio=ratio, tol=1e-10).fit(X + 10, y)
        np.testing.assert_allclose(path.coefs[..., k], cold.coef_.squeeze(), atol=1e-6)
        np.testing.assert_allclose(path.intercepts[..., k], cold.intercept_.squeeze(), atol=1e-4)


def test_the_duality_gap_bounds_the_shortfall():
    X, y = regression(30, 40)

    def objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.01 * np.abs(model.coef_).sum()

    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        short = Lasso(0.01, max_iter=1).fit(X, y)
    best = Lasso(0.01).fit(X, y)
    assert 0 < objective(short) - objective(best) <= short.dual_gap_
    assert best.certificate_.proven
    assert best.set_params(warm_start=True).fit(X, y).n_iter_ == 1


def test_several_targets_are_fitted_apart():
    X, y = regression(50, 6)
    both, first = (Lasso(0.1).fit(X, targets) for targets in (np.c_[y, -y], y))
    np.testing.assert_allclose(both.predict(X), np.outer(first.predict(X), [1, -1]))


def test_a_bad_start_is_not_used():
    X, y = regression(50, 6)
    wanted = lasso_path(X, y, alphas=3)[1]
    np.testing.assert_allclose(lasso_path(X, y, alphas=3, coef_init=[1e200] * 6)[1], wanted)
    with pytest.raises(ValueError, match="coef_init contains NaN"):
        lasso_path(X, y, coef_init=[np.nan] * 6)


@pytest.mark.parametrize("alpha", [1e-6, 1e-10])
def test_a_penalty_below_the_gradients_rounding_gives_least_squares(alpha):
    X, y = regression(200, 6)
    X, y = X * np.geomspace(1, 1e6, 6), y + 1e6
    np.testing.assert_allclose(Lasso(alpha).fit(X, y).coef_, Ridge(0).fit(X, y).coef_, rtol=1e-3)
