import numpy as np
import pytest
from oracles import objective, scipy_fit, text_data
from stated_problems import logistic_problem, weights_of

from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.problem import Stopping


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_dual_gap_is_a_true_bound_at_every_stage(classes, intercept):
    X, y = text_data(400, 900, classes)
    weights = np.arange(len(y)) % 3 * 1.0
    problem = logistic_problem(X, y, weights, intercept, C=5)
    best = objective(X, y, *scipy_fit(X, y, 5, 0, intercept, weights), 5, 0, weights)
    for rounds in (1, 2, 4, 100):
        solution = dual_ascent(problem, Stopping(1e-9, rounds), patience=80)
        reached = objective(X, y, *weights_of(problem, solution), 5, 0, weights)
        assert solution.certificate.proven
        assert 1 - best / reached <= solution.certificate.gap + 1e-13
    assert solution.certificate.converged
