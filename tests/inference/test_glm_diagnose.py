"""Counts, amounts and resistant fits are judged by their own loss."""

import numpy as np
import pytest
from sklearn import linear_model

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def draw(seed=0, rows=1500):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return random, X, np.exp(X @ [0.5, -0.4, 0])


def findings(model, X, y, weights=None):
    found = sx.diagnose(model.fit(X, y, weights), X, y, sample_weight=weights)
    return {each.kind: each for each in found}


def clean_cases(seed, rows):
    random, X, means = draw(seed, rows)
    years, poisson = random.uniform(0.02, 1, rows), sx.PoissonRegressor(alpha=0)
    claims = random.poisson(means * years)
    yield poisson, X, random.poisson(means / 5)
    yield poisson, X, random.poisson(means * 1000)
    yield poisson, X, claims / years, years
    yield sx.PoissonRegressor(alpha=0, offset=3), np.c_[X, np.log(years)], claims
    yield sx.GammaRegressor(alpha=0), X, random.gamma(1, 1000 * means)
    amounts = random.gamma(random.poisson(means**0.5 / 2), 100 * means**0.5)
    yield sx.TweedieRegressor(power=1.5, alpha=0), X, amounts
    yield linear_model.PoissonRegressor(alpha=0), X, random.poisson(means)


@pytest.mark.parametrize("seed", range(2))
def test_clean_data_gives_no_finding(seed):
    assert not any(findings(*case) for case in clean_cases(seed, 1500))


def test_overdispersed_counts_are_one_finding():
    random, X, means = draw()
    found = findings(sx.PoissonRegressor(alpha=0), X, random.poisson(random.gamma(4, means)))
    assert list(found) == ["overdispersion"]


def test_faults_in_amounts_are_found():
    random, X, means = draw()
    model, y = sx.GammaRegressor(alpha=0), random.gamma(5, means)
    assert findings(model, X, np.where(np.arange(1500) == 7, 15 * y, y))["outliers"].rows == (7,)
    assert "'x2'" in findings(model, X, y * np.exp(0.1 * X[:, 2] ** 2))["non-linearity"].message
    assert "spread" in findings(model, X, random.gamma(5 * means**2, 1 / means))


@pytest.mark.parametrize(("alpha", "rows", "is_found"), [(0, 3, 1), (0.01, 3, 0), (0.01, 60, 1)])
def test_a_level_of_zeros_is_separation(alpha, rows, is_found):
    random, X, means = draw()
    flag = np.arange(1500) < rows
    found = findings(
        sx.PoissonRegressor(alpha=alpha), np.c_[X, flag], random.poisson(means) * ~flag
    )
    assert list(found) == ["separation"] * is_found
    assert all("'x3' singles out" in each.message for each in found.values())


def test_advice_names_the_model_that_suits_the_target():
    random, X, means = draw()
    for y, kind, name in [
        (random.poisson(means), "spread", "PoissonRegressor"),
        (random.gamma(2, means), "spread", "GammaRegressor"),
        (random.gamma(random.poisson(means)), "normality", "TweedieRegressor"),
        (X[:, 0] + random.standard_t(3, 1500), "outliers", "HuberRegressor"),
    ]:
        assert name in findings(sx.LinearRegression(), X, y)[kind].advice


@pytest.mark.parametrize(
    "model", [sx.HuberRegressor(), sx.QuantileRegressor(quantile=0.8, alpha=0)], ids=repr
)
def test_a_resistant_model_is_not_faulted_for_heavy_tails(model):
    random, X, _ = draw(rows=600)
    y = X @ [2, 1, 0] + random.standard_cauchy(600)
    assert list(findings(model, X, y)) == ["outliers"]
    assert "non-linearity" in findings(model, X, y + X[:, 2] ** 2)
    found = sx.summary(model, X, y)
    assert found.p_value is None
    assert "not the residuals' likelihood" in found.notes[0]


def test_a_loss_of_the_user_s_is_not_taken_for_squared_error():
    random, X, means = draw()
    y = random.poisson(means)
    loss = lambda y, s: np.exp(s) - y * s, lambda y, s: np.exp(s) - y, lambda _, s: np.exp(s)
    squares = lambda y, s: (s - y) ** 2, lambda y, s: 2 * (s - y), lambda y, s: 2
    for model, target in (
        (sx.LinearModel(loss), y),
        (sx.LinearModel(squares), np.where(y, "a", "b")),
    ):
        assert not findings(model, X, target)
        assert "your own" in sx.summary(model, X, target).notes[0]
        assert sx.explain(model, X).scores == pytest.approx(
            X @ model.coef_.ravel() + model.intercept_
        )
