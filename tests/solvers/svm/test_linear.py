"""Each solver of linear support vector machines reaches a conic solver's optimum."""

import pytest
from oracles import dense_data
from stated_problems import cholesky, problem_of
from svm_oracles import conic_linear, linear_objective

from separatrix.objective.slack import Slack
from separatrix.solvers.problem import Stopping
from separatrix.solvers.svm.as_kernel import kernel_rows, solve_as_kernel
from separatrix.solvers.svm.interior_point import interior_point
from separatrix.solvers.svm.multipliers import method_of_multipliers
from separatrix.solvers.svm.screening import near_kinks, rough_fit

STOPPING = Stopping(1e-6, 20_000)
LOSSES = {
    "hinge": (Slack.hinge(), {"loss": "hinge"}),
    "squared hinge": (Slack.hinge(squared=True), {"loss": "squared_hinge"}),
    "tube": (Slack.tube(0.2), {"loss": "epsilon_insensitive", "epsilon": 0.2}),
}
SOLVERS = {
    "interior point": lambda p: interior_point(p, STOPPING),
    "multipliers": lambda p: method_of_multipliers(p, None, STOPPING, cholesky),
    "as a kernel": lambda p: solve_as_kernel(p, p.loss, kernel_rows(p), STOPPING),
    "screening": lambda p: near_kinks(p, rough_fit(p, 30, cholesky, cholesky), STOPPING, 30, 75),
}
CASES = [
    *((solver, loss, "l2") for solver in list(SOLVERS)[:3] for loss in LOSSES),
    *(("interior point", loss, "l1") for loss in LOSSES),
    ("screening", "hinge", "l2"),
    ("screening", "tube", "l2"),
]


@pytest.mark.parametrize(("solver", "name", "penalty"), CASES)
def test_same_objective(solver, name, penalty):
    X, y = dense_data(150, 5)
    loss, settings = LOSSES[name]
    settings = {**settings, "C": 1, "fit_intercept": True, "intercept_scaling": 0}
    settings["penalty"] = penalty
    y = y + X[:, 0] if name == "tube" else y
    strengths = (1.0, 0.0) if penalty == "l1" else (0.0, 1.0)
    solution = SOLVERS[solver](
        problem_of(X, loss, y if name == "tube" else 2.0 * y - 1, *strengths)
    )
    best = linear_objective(X, y, conic_linear(X, y, settings), settings)
    assert solution.certificate.converged
    assert linear_objective(X, y, solution.coef.T, settings) == pytest.approx(best, rel=2e-6)
