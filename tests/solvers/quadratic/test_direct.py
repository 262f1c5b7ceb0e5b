"""Direct least squares agrees with NumPy's, on the rows stacked above the penalty's roots."""

from dataclasses import replace

import numpy as np
import pytest
from stated_problems import problem_of, squares_problem

from separatrix.solvers.quadratic.direct import by_columns, by_rows
from separatrix.solvers.quadratic.leave_one_out import leave_one_out
from separatrix.solvers.quadratic.products import Products


def stacked_fit(X, Y, l2):
    rows = np.r_[X - X.mean(axis=0), l2**0.5 * np.eye(X.shape[1])]
    coef = np.linalg.lstsq(rows, np.pad(Y - Y.mean(axis=0), ((0, X.shape[1]), (0, 0))), 1e-12)[0]
    return np.vstack([coef, (Y - X @ coef).mean(axis=0)])


def two_targets(n_rows, n_features, l2):
    X, problem = squares_problem(n_rows, n_features, l2=l2)
    return X, replace(problem, y=np.c_[problem.y, problem.y[::-1]])


@pytest.mark.parametrize(
    ("l2", "repeats", "solver"),
    [(0.0, 0, "cholesky"), (2.0, 1, "cholesky"), (0.0, 1, "orthogonal")],
)
def test_by_the_columns_products(l2, repeats, solver):
    X, problem = two_targets(50, 6, l2)
    X = np.c_[X, X[:, :repeats]]
    problem = problem_of(X, problem.loss, problem.y, l2=l2)
    fit = by_columns(problem, Products(problem).of_columns)
    assert fit.certificate.solver == solver
    np.testing.assert_allclose(fit.coef, stacked_fit(X, problem.y, l2), atol=1e-10)


@pytest.mark.parametrize("l2", [0.0, 2.0])
def test_by_the_rows_products(l2):
    X, problem = two_targets(12, 40, l2)
    fit = by_rows(problem, Products(problem).of_rows)
    np.testing.assert_allclose(fit.coef, stacked_fit(X, problem.y, l2), atol=1e-10)


@pytest.mark.parametrize("n_features", [4, 30])
def test_leave_one_out_errors_equal_those_of_refits(n_features):
    X, problem = two_targets(12, n_features, 1.0)
    errors = leave_one_out(problem, Products(problem), np.array([3.0]), True, None).errors
    for row, y in enumerate(problem.y):
        coef = stacked_fit(np.delete(X, row, 0), np.delete(problem.y, row, 0), 3.0)
        np.testing.assert_allclose(errors[row, :, 0], y - np.append(X[row], 1) @ coef, atol=1e-9)
