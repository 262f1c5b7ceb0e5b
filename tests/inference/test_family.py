"""Families that are defined here, outside the package, get right errors, reasons and checks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import xlogy

from separatrix import diagnose, explain, summary
from separatrix.estimators.base.convex import ConvexRegressor
from separatrix.estimators.base.linear_model import penalty_for
from separatrix.objective.family import Family, Link
from separatrix.runtime.compile import record


@record
class Poisson(NamedTuple):
    outputs: int = 1

    def value(self, y, score):
        return np.exp(score) - y * score

    def gradient(self, y, score):
        return np.exp(score) - y

    def curvature(self, y, score):
        return np.exp(score)

    def best_constant(self, y, weights):
        return np.log(np.average(y, weights=weights, keepdims=True))


@dataclass(eq=False, repr=False)
class PoissonRegressor(ConvexRegressor):
    alpha: float = 0.0
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 100
    verbose: int = 0

    _family = Family("poisson", Poisson(), Link("log", np.exp), 1.0, lambda y: y - xlogy(y, y))
    _parameter_constraints = {}  # noqa: RUF012

    def _penalty(self, training):
        return penalty_for(training.design, 0.0, self.alpha * training.weights.sum(), None)


class QuasiPoissonRegressor(PoissonRegressor):
    _family = PoissonRegressor._family._replace(dispersion=None)


def counts(level=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    return X + 2, 1.0 * random.poisson(np.exp(level + X @ [0.4, -0.3, 0.0]))


def oracle(X, y, weights=None, **settings):
    model = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), freq_weights=weights)
    return model.fit(tol=1e-12, **settings)


@pytest.mark.parametrize("level", [-1.0, 4.0])
def test_a_known_dispersion_gives_z_tests_and_a_likelihood_ratio(level):
    X, y = counts(level)
    found, expected = summary(PoissonRegressor().fit(X, y), X, y), oracle(X, y)
    np.testing.assert_allclose(found.estimate, expected.params, atol=1e-8)
    np.testing.assert_allclose(found.std_error, expected.bse, rtol=1e-6)
    np.testing.assert_allclose(found.p_value, expected.pvalues, atol=1e-6)
    np.testing.assert_allclose(np.c_[found.lower, found.upper], expected.conf_int(), atol=1e-6)
    np.testing.assert_allclose(found.robust_std_error, oracle(X, y, cov_type="HC0").bse, rtol=1e-6)
    assert found.deviance == pytest.approx(expected.deviance)
    assert found.likelihood_ratio == pytest.approx(expected.null_deviance - expected.deviance)
    assert found.r2 == pytest.approx(1 - np.var(y - expected.mu) / y.var())
    assert found.f_statistic is found.odds_ratio is found.aic is None
    assert f"multiplies y by {np.exp(expected.params[1]):.3g}" in " ".join(found.sentences)


def test_weights_may_count_repeated_rows():
    (X, y), weights = counts(), 1 + np.arange(600) % 3
    model, expected = PoissonRegressor().fit(X, y, weights), oracle(X, y, weights)
    found = summary(model, X, y, sample_weight=weights, weights="counts")
    np.testing.assert_allclose(found.std_error, expected.bse, rtol=1e-6)
    assert found.deviance == pytest.approx(expected.deviance)


def test_an_estimated_dispersion_gives_t_tests():
    X, y = counts()
    found = summary(QuasiPoissonRegressor().fit(X, 3 * y), X, 3 * y)
    expected = oracle(X, 3 * y, scale="X2", use_t=True)
    np.testing.assert_allclose(found.std_error, expected.bse, rtol=1e-6)
    np.testing.assert_allclose(found.p_value, expected.pvalues, atol=1e-6)


def test_a_penalty_or_other_rows_give_no_errors():
    X, y = counts()
    assert summary(PoissonRegressor(0.1).fit(X, y), X, y).std_error is None
    with pytest.raises(ValueError, match="not the rows"):
        summary(PoissonRegressor().fit(X, y), X[:300], y[:300])


def test_reasons_add_up_to_the_score():
    X, y = counts()
    model = PoissonRegressor().fit(X, y)
    found, expected = explain(model, X), (X - X.mean(axis=0)) * oracle(X, y).params[1:]
    np.testing.assert_allclose(found.contributions, expected, atol=1e-6)
    np.testing.assert_allclose(np.exp(found.base + expected.sum(1)), model.predict(X), rtol=1e-6)
    j = np.abs(expected[0]).argmax()
    assert found.reasons(1)[0] == [f"x{j} = {X[0, j]:g} (×{np.exp(expected[0, j]):.3g})"]  # noqa: RUF001
    assert found.link == "log"
    assert "logarithm of a prediction" in repr(found)


def test_the_checks_judge_residuals_by_the_family():
    X, y = counts()
    assert not diagnose(PoissonRegressor().fit(X, y), X, y)
    y[7] += 40
    findings = diagnose(PoissonRegressor().fit(X, y), X, y)
    assert [each.rows for each in findings if each.kind == "outliers"] == [(7,)]
