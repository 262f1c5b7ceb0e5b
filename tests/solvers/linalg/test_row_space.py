import numpy as np
import pytest
from oracles import dense_data
from stated_problems import TIGHT, cholesky, logistic_problem

from separatrix.solvers.linalg.row_space import RowSpace, in_row_space


@pytest.mark.parametrize("apart", [0, 1e-9, 1e-5, 3e-3, 1e-2, 1])
def test_the_row_space_is_exact_however_alike_two_rows_are(apart):
    X, y = dense_data(25, 70, 2)
    X[1], y[:2] = X[0] + apart * X[1], (0, 1)
    problem = logistic_problem(X, y, np.ones(len(y)), True, 1e4, 0.0)
    start = problem.constant_model()
    found, expected = in_row_space(problem, start, TIGHT, cholesky), cholesky(problem, start, TIGHT)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-7)


def test_the_row_space_keeps_scores_to_their_last_digits():
    X, y = dense_data(25, 70, 2)
    problem = logistic_problem(X + 30 * X[:, :1], y, np.ones(len(y)), False, 1.0, 0.0)
    space = RowSpace.of(problem)
    small = space.restate(problem)
    coef = np.linalg.solve(small.design.raw_rows(small.design.all_rows), np.ones((25, 1)))
    np.testing.assert_allclose(problem.design.multiply(space.expand(coef)), 1, rtol=3e-13)
