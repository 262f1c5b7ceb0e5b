"""A loss, a family and a penalty that are defined here, outside the package, work throughout it."""

from dataclasses import dataclass
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pytest
from devices import on_device
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import huber, xlogy
from sklearn import linear_model, model_selection

import separatrix as sx
from separatrix.design import make_design
from separatrix.estimators.base import param
from separatrix.estimators.base.convex import ConvexRegressor
from separatrix.estimators.base.linear_model import penalty_for
from separatrix.objective.family import GAUSSIAN, Family, Link
from separatrix.objective.losses import Logistic, Squared
from separatrix.objective.penalty import Penalty
from separatrix.objective.slack import Slack
from separatrix.runtime.compile import record
from separatrix.solvers.dispatch import solve
from separatrix.solvers.path import fit_path
from separatrix.solvers.problem import Problem, Stopping


@record
class Poisson(NamedTuple):
    """It has no conjugate and no bound on its curvature, and large counts make it negative."""

    outputs: int = 1

    def value(self, y, score):
        return np.exp(score) - y * score

    def gradient(self, y, score):
        return np.exp(score) - y

    def curvature(self, y, score):
        return np.exp(score)

    def best_constant(self, y, weights):
        return np.log(np.average(y, weights=weights, keepdims=True))


POISSON = Family("poisson", Poisson(), Link("log", np.exp), 1.0, lambda y: y - xlogy(y, y))


@param.define
class PoissonRegressor(ConvexRegressor):
    alpha: param.NonNegative = param.field(default=1.0, kw_only=False)
    tol: param.NonNegative = 1e-10

    _family = POISSON

    def _penalty(self, training):
        return penalty_for(training.design, 0.0, self.alpha * training.weights.sum(), None)


@dataclass(frozen=True)
class Roughness(Penalty):
    """Half the squared differences between neighbouring features' coefficients."""

    width: int

    @property
    def penalised(self):
        return np.arange(self.width) < self.width - 1

    def hessian_product(self, coef):
        differences = np.diff(np.eye(self.width)[:-1], axis=0)
        return differences.T @ (differences @ coef)


@dataclass(frozen=True)
class GroupLasso(Penalty):
    """The sum of the lengths of each three features' coefficients."""

    width: int
    is_smooth = False

    @property
    def penalised(self):
        return np.arange(self.width) < self.width - 1

    def hessian_product(self, coef):
        return 0 * coef

    def nonsmooth_value(self, coef):
        return np.linalg.norm(coef[:-1].reshape(-1, 3), axis=1).sum()

    def prox(self, coef, step):
        groups = coef[:-1].reshape(-1, 3)
        lengths = np.linalg.norm(groups, axis=1, keepdims=True)
        shrunk = groups * np.maximum(lengths - step, 0) / (lengths + 1e-300)
        return np.vstack([shrunk.reshape(-1, 1), coef[-1:]])


class SmoothPoissonRegressor(PoissonRegressor):
    def _penalty(self, training):
        return Roughness(training.design.width).scaled(self.alpha)


def in_partitions(array):
    return da.from_array(array, (170, *array.shape[1:]))


STORAGES = [np.asarray, sparse.csr_array, in_partitions, on_device]


@pytest.fixture(autouse=True)
def _partitions_in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def counts(n_rows=600, width=6, level=3.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, width))
    return X, 1.0 * random.poisson(np.exp(level + X[:, :3] @ [0.4, -0.3, 0.2]))


def oracle(X, y, alpha):
    return linear_model.PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-12).fit(X, y)


@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize("level", [-1.0, 1.0, 6.0])
def test_a_new_family_fits_every_storage(level, store):
    X, y = counts(level=level)
    model, expected = PoissonRegressor(0.1).fit(store(X), y), oracle(X, y, 0.1)
    assert model.certificate_.converged
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), rtol=1e-5)


def test_a_loss_with_no_conjugate_is_kept_from_the_dual_solver():
    random = np.random.default_rng(0)
    X = sparse.random_array((2000, 4000), density=0.005, rng=random, format="csr")
    y = 1.0 * random.poisson(np.exp(2 + X @ random.normal(0, 0.2, 4000)))
    model = PoissonRegressor(0.01).fit(X, y)
    gradient = (model.predict(X) - y) @ X / len(y) + 0.01 * model.coef_
    assert model.certificate_.solver == "newton-cg"
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, in_partitions])
def test_a_new_family_is_searched_along_a_path(store, monkeypatch):
    (X, y), grid = counts(), {"alpha": [1e-3, 1.0, 30.0]}
    prepared, prepare = [], PoissonRegressor._prepare
    monkeypatch.setattr(PoissonRegressor, "_prepare", lambda *a: prepared.append(1) or prepare(*a))
    settings = {"scoring": "neg_mean_poisson_deviance", "cv": 3, "refit": False}
    with pytest.warns(sx.GridEdgeWarning):
        ours = sx.GridSearchCV(PoissonRegressor(), grid, **settings).fit(store(X), y)
    theirs = model_selection.GridSearchCV(oracle(X, y, 1.0), grid, **settings).fit(X, y)
    scores = [each.cv_results_["mean_test_score"] for each in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-5)
    assert len(prepared) == 3


def test_a_family_gives_its_deviance():
    y, scores, weights = np.array([0.0, 2, 7]), np.array([[-1.0], [1], [2]]), np.array([1.0, 2, 3])
    means = np.exp(scores[:, 0])
    expected = 2 * weights @ (xlogy(y, y / means) - y + means)
    assert POISSON.deviance(y, weights, scores) == pytest.approx(expected)
    assert GAUSSIAN.deviance(y, weights, scores) == pytest.approx(1 + 2 + 75)


@pytest.mark.parametrize("store", STORAGES)
def test_a_new_smoothing_penalty_fits_every_storage(store):
    X, y = counts(level=0.5)

    def objective(w):
        scores = X @ w[:-1] + w[-1]
        return (np.exp(scores) - y * scores).sum() + 300 * (np.diff(w[:-1]) ** 2).sum() / 2

    model = SmoothPoissonRegressor(300).fit(store(X), y)
    expected = minimize(objective, np.zeros(7), jac="3-point", tol=1e-9).x
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], expected, atol=1e-6)


@pytest.mark.parametrize("loss", [Logistic(), Squared(), Slack.hinge(squared=True)], ids=repr)
@pytest.mark.parametrize("kind", [Roughness, GroupLasso])
def test_a_new_penalty_meets_its_optimality_conditions_along_a_path(kind, loss):
    X, y = counts()
    y, factors = np.where(y > 20, 1.0, -1.0), np.array([100.0, 60.0, 1.0])
    problem = Problem(make_design(X, True), loss, y, np.ones(len(y)), kind(7))
    solutions = [each.last for each in fit_path(problem, factors, Stopping(1e-12, 100))]
    for factor, solution in zip(factors, solutions, strict=True):
        w, b = solution.coef[:-1, 0], solution.coef[-1, 0]
        slopes = loss.gradient(y, X @ w + b)
        gradient = slopes @ X / factor
        assert solution.certificate.converged
        assert slopes.mean() == pytest.approx(0, abs=1e-6)
        if kind is Roughness:
            np.testing.assert_allclose(gradient, np.diff(np.r_[w[0], w, w[-1]], 2), atol=1e-4)
            continue
        for own, slope in zip(w.reshape(2, 3), gradient.reshape(2, 3), strict=True):
            if own.any():
                np.testing.assert_allclose(-slope, own / np.linalg.norm(own), atol=1e-4)
            assert np.linalg.norm(slope) <= 1 + 1e-4
        assert w[3:].any() == (factor == 1)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
def test_the_huber_loss_is_proven_only_at_its_optimum(unit):
    X, y = counts(300)
    design, threshold = make_design(X, True), 2.0

    def objective(w):
        return huber(threshold, X @ w[:-1] + w[-1] - y).sum() + w[:-1] @ w[:-1] / 2

    best = minimize(objective, np.zeros(7), jac="3-point", tol=1e-10).fun
    loss, penalty = Slack.huber(threshold * unit), penalty_for(design, 0.0, 1.0, None)
    solution = solve(Problem(design, loss, y * unit, np.ones(300), penalty), Stopping(1e-8, 1000))
    reached = objective(solution.coef[:, 0] / unit)
    assert solution.certificate.converged
    assert 1 - best / reached <= solution.certificate.gap + 1e-12
