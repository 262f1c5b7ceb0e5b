"""Each algorithm on each kind of problem that it can take, against SciPy."""

from functools import partial

import numpy as np
import pytest
from oracles import dense_data, objective, scipy_fit, text_data
from scipy import sparse

from separatrix.design import make_design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.losses import Logistic
from separatrix.objective.softmax import Softmax
from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.linalg.hessian import GrowingSample
from separatrix.solvers.linalg.row_space import RowSpace, in_row_space
from separatrix.solvers.newton import preconditioners
from separatrix.solvers.newton.cholesky import CholeskyStep, InverseHessian
from separatrix.solvers.newton.conjugate_gradient import ConjugateGradientStep, Preconditioner
from separatrix.solvers.newton.loop import newton
from separatrix.solvers.newton.proximal import ProximalStep
from separatrix.solvers.newton.working_set import working_sets
from separatrix.solvers.problem import Problem, Stopping
from separatrix.solvers.sampling import draw

TIGHT = Stopping(1e-10, 500)


def state(X, y, weights, intercept, C=1.0, l1_ratio=0.0):
    design, classes = make_design(X, intercept, intercept), y.max() + 1
    penalty = ElasticNetPenalty.uniform(
        l1_ratio / C, (1 - l1_ratio) / C, design.width, 1 - intercept
    )
    loss, y = (Logistic(), 2.0 * y - 1) if classes == 2 else (Softmax(int(classes)), 1.0 * y)
    return Problem(design, loss, y, weights, penalty)


def weights_of(problem, solution):
    raw = problem.design.to_raw(solution.coef)
    return raw[: problem.design.n_features].T, raw[-1] * problem.design.intercept


def with_stepper(make):
    return lambda problem, coef, stopping: newton(
        problem, make(problem), problem.evaluate(coef), stopping
    )


def with_preconditioner(make):
    return with_stepper(lambda p: ConjugateGradientStep(p, [Preconditioner(make(p), 5)]))


cholesky = with_stepper(lambda p: CholeskyStep(p, 10**9))
matrix_lasso = with_stepper(lambda p: ProximalStep(p, 10**9, lambda size: 0))
SMOOTH = {
    "cholesky": cholesky,
    "sampled cholesky": with_stepper(lambda p: CholeskyStep(p, 30)),
    "diagonal": with_preconditioner(lambda p: partial(preconditioners.diagonal, p)),
    "blocks": with_preconditioner(lambda p: partial(preconditioners.class_blocks, p, 100)),
    "whole": with_preconditioner(
        lambda p: partial(preconditioners.whole, InverseHessian(p, GrowingSample(p, 100)))
    ),
}
KINKED = {
    "matrix": matrix_lasso,
    "sampled matrix": with_stepper(lambda p: ProximalStep(p, 100, lambda size: 0)),
    "columns": with_stepper(lambda p: ProximalStep(p, 10**9, lambda size: np.inf)),
    "working sets": partial(working_sets, solve=matrix_lasso, size=2),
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
    problem = state(store(X), y, weights, intercept, 0.2, l1_ratio)
    solution = solve(problem, problem.constant_model(), TIGHT)
    expected = scipy_fit(X, y, 0.2, l1_ratio, intercept, weights)[0]
    found = weights_of(problem, solution)[0]
    assert solution.certificate.converged
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(found == 0, np.abs(expected) < 1e-9)


@pytest.mark.parametrize("apart", [0, 1e-9, 1e-5, 3e-3, 1e-2, 1])
def test_the_row_space_is_exact_however_alike_two_rows_are(apart):
    X, y = dense_data(25, 70, 2)
    X[1], y[:2] = X[0] + apart * X[1], (0, 1)
    problem = state(X, y, np.ones(len(y)), True, 1e4, 0.0)
    start = problem.constant_model()
    found, expected = in_row_space(problem, start, TIGHT, cholesky), cholesky(problem, start, TIGHT)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-7)


def test_the_row_space_keeps_scores_to_their_last_digits():
    X, y = dense_data(25, 70, 2)
    problem = state(X + 30 * X[:, :1], y, np.ones(len(y)), False, 1.0, 0.0)
    space = RowSpace.of(problem)
    small = space.restate(problem)
    coef = np.linalg.solve(small.design.raw_rows(small.design.all_rows), np.ones((25, 1)))
    np.testing.assert_allclose(problem.design.multiply(space.expand(coef)), 1, rtol=3e-13)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_dual_gap_is_a_true_bound_at_every_stage(classes, intercept):
    X, y = text_data(400, 900, classes)
    weights = np.arange(len(y)) % 3 * 1.0
    problem = state(X, y, weights, intercept, C=5)
    best = objective(X, y, *scipy_fit(X, y, 5, 0, intercept, weights), 5, 0, weights)
    for rounds in (1, 2, 4, 100):
        solution = dual_ascent(problem, problem.design, Stopping(1e-9, rounds), patience=80)
        reached = objective(X, y, *weights_of(problem, solution), 5, 0, weights)
        assert solution.certificate.proven
        assert 1 - best / reached <= solution.certificate.gap + 1e-13
    assert solution.certificate.converged


def test_a_sample_is_unbiased_and_keeps_important_rows():
    importance = np.random.default_rng(0).pareto(1.0, 50_000)
    importance[::10] = 0
    rows, multiples = draw(importance, 2000)
    assert len(rows) <= 2002
    assert set(np.argsort(importance)[-100:]) <= set(rows)
    assert importance[rows] @ multiples == pytest.approx(importance.sum(), rel=0.01)
