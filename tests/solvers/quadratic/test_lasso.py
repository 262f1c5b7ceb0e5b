"""Each of the lasso's solvers reaches the optimum that a conic solver finds."""

import numpy as np
import pytest
from stated_problems import TIGHT, squares_problem
from svm_oracles import quadratic_program

from separatrix.objective.elastic_net import Box
from separatrix.solvers.problem import WarmStart
from separatrix.solvers.quadratic.continuation import continue_path
from separatrix.solvers.quadratic.coordinate_descent import Lasso, MatrixQuadratic
from separatrix.solvers.quadratic.covariance import covariance_lasso
from separatrix.solvers.quadratic.orthogonal import orthogonal_lasso
from separatrix.solvers.quadratic.products import WorkingGram


def conic_lasso(X, y, l1, l2, limit=1e3):
    """Return the coefficients, found as the difference of two non-negative parts."""
    X, y, size = X - X.mean(axis=0), y - y.mean(), X.shape[1]
    parts, each = np.c_[np.eye(size), -np.eye(size)], np.eye(2 * size)
    hessian = parts.T @ (X.T @ X + l2 * np.eye(size)) @ parts
    limits = np.repeat([0, limit], 2 * size)
    return parts @ quadratic_program(hessian, l1 - y @ X @ parts, np.r_[-each, each], limits)


@pytest.mark.parametrize("limit", [1e3, 0.4])
def test_coordinate_descent(limit):
    X, problem = squares_problem(60, 12)
    X, box = X - X.mean(axis=0), Box(np.full(12, -limit), np.full(12, limit))
    lasso = Lasso(MatrixQuadratic(X.T @ X), np.zeros(12), -problem.y @ X, np.full(12, 5.0), box)
    for _ in range(5):
        lasso.improve(sweeps=1)
    np.testing.assert_allclose(lasso.target, conic_lasso(X, problem.y, 5, 0, limit), atol=1e-6)


@pytest.mark.parametrize("l2", [0.0, 3.0])
@pytest.mark.parametrize("start", [0.0, -1.0])
def test_the_active_set_on_a_qr_factor(start, l2):
    X, problem = squares_problem(20, 30, 2.0, l2)
    X, y = X - X.mean(axis=0), problem.y - problem.y.mean()
    penalty = problem.penalty.subset(np.arange(30))
    found, residuals = orthogonal_lasso(X, y, np.full(30, 1e-12), penalty, np.full(30, start))
    np.testing.assert_allclose(found, conic_lasso(X, y, 2, l2), atol=1e-6)
    np.testing.assert_allclose(np.add(*residuals), y - X @ found, atol=1e-9)


@pytest.mark.parametrize("takes_all", [True, False])
@pytest.mark.parametrize("l2", [0.0, 3.0])
def test_covariance_updates(l2, takes_all):
    X, problem = squares_problem(40, 70, 4.0, l2)
    gram = WorkingGram(problem, takes_all, capacity=70)
    solution = covariance_lasso(gram, problem.penalty, problem.constant_model(), TIGHT)
    assert solution.certificate.converged
    np.testing.assert_allclose(solution.coef[:-1, 0], conic_lasso(X, problem.y, 4, l2), atol=1e-6)
    assert np.mean(problem.y - X @ solution.coef[:-1, 0]) == pytest.approx(solution.coef[-1, 0])


def test_a_working_set_that_runs_out_of_iterations_claims_nothing():
    _, problem = squares_problem(40, 70, 1.0)
    gram, stopping = WorkingGram(problem, False, capacity=70), TIGHT.at_most(1)
    found = covariance_lasso(gram, problem.penalty, problem.constant_model(), stopping).certificate
    assert (found.converged, found.proven, found.gap) == (False, False, np.inf)


@pytest.mark.parametrize("takes_all", [True, False])
@pytest.mark.parametrize("l2", [0.0, 3.0])
def test_continuation(l2, takes_all):
    X, problem = squares_problem(40, 25, 8.0, l2)
    gram, factors = WorkingGram(problem, takes_all, capacity=25), np.geomspace(0.8, 0.02, 6)
    start = WarmStart(covariance_lasso(gram, problem.penalty, problem.constant_model(), TIGHT).coef)
    stretch = continue_path(gram, problem.penalty, factors, start, 1e-8)
    for factor, coef in zip(factors, stretch.coefs, strict=True):
        expected = conic_lasso(X, problem.y, 8 * factor, l2 * factor)
        np.testing.assert_allclose(coef[:-1, 0], expected, atol=1e-5)
