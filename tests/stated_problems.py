"""Problems stated directly, for tests that call a solver without an estimator."""

import numpy as np

from separatrix.design import make_design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.losses import Logistic, Squared
from separatrix.objective.softmax import Softmax
from separatrix.solvers.newton.cholesky import CholeskyStep
from separatrix.solvers.newton.loop import newton
from separatrix.solvers.problem import Problem, Stopping

TIGHT = Stopping(1e-10, 500)


def logistic_problem(X, y, weights, intercept, C=1.0, l1_ratio=0.0):
    design, classes = make_design(X, intercept, intercept), y.max() + 1
    penalty = ElasticNetPenalty.uniform(
        l1_ratio / C, (1 - l1_ratio) / C, design.width, 1 - intercept
    )
    loss, y = (Logistic(), 2.0 * y - 1) if classes == 2 else (Softmax(int(classes)), 1.0 * y)
    return Problem(design, loss, y, weights, penalty)


def problem_of(X, loss, y, l1=0.0, l2=1.0, last=0.0):
    """Return a problem with unit weights, whose intercept is free unless `last` is set."""
    design = make_design(X, intercept=True)
    penalty = ElasticNetPenalty.uniform(l1, l2, design.width, last)
    return Problem(design, loss, y, np.ones(X.shape[0]), penalty)


def squares_problem(n_rows, n_features, l1=0.0, l2=0.0):
    """Return X, with correlated columns, and a regression on it."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features)) + random.normal(size=(n_rows, 1))
    y = X[:, :3] @ [2.0, -1.0, 0.5] + random.normal(3, 0.5, n_rows)
    return X, problem_of(X, Squared(), y, l1, l2)


def weights_of(problem, solution):
    raw = problem.design.to_raw(solution.coef)
    return raw[: problem.design.n_features].T, raw[-1] * problem.design.intercept


def with_stepper(make):
    return lambda problem, coef, stopping: newton(
        problem, make(problem), problem.evaluate(coef), stopping
    )


cholesky = with_stepper(lambda p: CholeskyStep(p, 10**9))
