"""Solving a regression with its targets at the size that iterative solvers expect: about one."""

from collections.abc import Callable

import numpy as np

from separatrix.objective.loss import is_residual
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Problem, Solution, Stopping


def in_units(
    problem: Problem,
    level: float,
    unit: float,
    coef: Floats | None,
    stopping: Stopping,
    solve: Callable[[Problem, Floats | None, Stopping], Solution],
) -> Solution:
    """Solve for the targets `(y - level) / unit`. A level other than 0 needs a free intercept."""
    assert is_residual(problem.loss)
    loss, degree = problem.loss.rescaled(unit)
    shift = np.zeros((problem.design.width, 1))
    shift[-1] = level
    scaled = Problem(
        problem.design,
        loss,
        (problem.y - level) / unit,
        problem.weights if degree == 2 else problem.weights * unit ** (degree - 2),
        problem.penalty.scaled(1.0, unit),
    )

    def expand(found: Floats) -> Floats:
        return problem.penalty.clip(shift + unit * found)

    start = None if coef is None else (coef - shift) / unit
    solution = solve(scaled, start, stopping.through(expand)).through(expand)
    return solution._replace(
        slopes=None if solution.slopes is None else solution.slopes * unit ** (degree - 1),
        objective=solution.objective and solution.objective * unit**2,
    )
