"""Each algorithm on each kind of problem that it can take, against SciPy."""

from functools import partial

import numpy as np
import pytest
from oracles import dense_data, scipy_fit
from scipy import sparse
from stated_problems import TIGHT, cholesky, logistic_problem, weights_of, with_stepper

from separatrix.solvers.dispatch.rules import is_much_cheaper
from separatrix.solvers.linalg.row_space import in_row_space
from separatrix.solvers.newton import conjugate_gradient
from separatrix.solvers.newton.cholesky import CholeskyStep, InverseHessian
from separatrix.solvers.newton.conjugate_gradient import ConjugateGradientStep, Preconditioner
from separatrix.solvers.newton.proximal import ProximalGradientStep, ProximalStep
from separatrix.solvers.working_set import FeatureSet


def with_preconditioner(make):
    return with_stepper(lambda p: ConjugateGradientStep(p, [Preconditioner(make(p), 5)]))


matrix_lasso = with_stepper(lambda p: ProximalStep(p, 10**9, lambda size: 0))
SMOOTH = {
    "cholesky": cholesky,
    "sampled cholesky": with_stepper(lambda p: CholeskyStep(p, 30)),
    "diagonal": with_preconditioner(lambda p: partial(conjugate_gradient.diagonal, p)),
    "blocks": with_preconditioner(lambda p: partial(conjugate_gradient.class_blocks, p, 100)),
    "whole": with_preconditioner(lambda p: InverseHessian(p, 100).update),
}
KINKED = {
    "matrix": matrix_lasso,
    "sampled matrix": with_stepper(lambda p: ProximalStep(p, 100, lambda size: 0)),
    "columns": with_stepper(lambda p: ProximalStep(p, 10**9, lambda size: np.inf)),
    "working sets": lambda problem, coef, stopping: FeatureSet(
        problem, coef, 2, matrix_lasso, is_much_cheaper
    ).minimise(stopping),
}
CASES = [
    *(pytest.param(solve, 0.0, (300, 20), id=name) for name, solve in SMOOTH.items()),
    *(
        pytest.param(s, r, (300, 20), id=f"{name}-{r}")
        for name, s in KINKED.items()
        for r in (0.5, 1.0)
    ),
    pytest.param(partial(in_row_space, solve=cholesky), 0.0, (25, 70), id="row space"),
]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("solve", "l1_ratio", "shape"), CASES)
def test_same_optimum(solve, l1_ratio, shape, classes, intercept, store):
    X, y = dense_data(*shape, classes)
    X, weights = np.maximum(X + 0.7 * X[:, :1], 0), np.arange(len(y)) % 4 / 2
    problem = logistic_problem(store(X), y, weights, intercept, 0.2, l1_ratio)
    solution = solve(problem, problem.constant_model(), TIGHT)
    expected = scipy_fit(X, y, 0.2, l1_ratio, intercept, weights)[0]
    found = weights_of(problem, solution)[0]
    assert solution.certificate.converged
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(found == 0, np.abs(expected) < 1e-9)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_proximal_gradient_steps_need_only_the_proximal_map(l1_ratio):
    X, y = dense_data(120, 8)
    problem = logistic_problem(X, y, np.ones(len(y)), True, 0.1, l1_ratio)
    solution = with_stepper(ProximalGradientStep)(problem, problem.constant_model(), TIGHT)
    expected = scipy_fit(X, y, 0.1, l1_ratio)[0]
    assert solution.certificate.converged
    np.testing.assert_allclose(weights_of(problem, solution)[0], expected, atol=1e-5)
