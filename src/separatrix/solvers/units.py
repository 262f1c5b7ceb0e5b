"""A regression's targets are brought to the size that iterative solvers expect: about one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.objective.loss import can_rescale, is_elementwise
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping

_FARTHEST = 1000  # in typical distances from the median

Route = Callable[[Problem, Floats | None, Stopping], Solution]


def in_units(
    problem: Problem, level: float, unit: float, coef: Floats | None, stop: Stopping, solve: Route
) -> Solution:
    """Solve for the targets `(y - level) / unit`. A level other than 0 needs a free intercept."""
    assert can_rescale(problem.loss)
    loss, degree = problem.loss.rescaled(unit)
    shift = np.zeros((problem.design.width, 1))
    shift[-1] = level
    weights = problem.weights if degree == 2 else problem.weights * unit ** (degree - 2)
    penalty = problem.penalty.scaled(1.0, unit)
    scaled = Problem(problem.design, loss, (problem.y - level) / unit, weights, penalty)

    def expand(found: Floats) -> Floats:
        return problem.penalty.clip(shift + unit * found)

    start = None if coef is None else (coef - shift) / unit
    solution = solve(scaled, start, stop.through(expand)).through(expand)
    slopes = None if solution.slopes is None else solution.slopes * unit ** (degree - 1)
    objective = solution.objective and solution.objective * unit**2
    return solution._replace(slopes=slopes, objective=objective)


def tube_in_units(problem: Problem, stopping: Stopping, solve: Route) -> Solution:
    """Solve for a piecewise loss of the residual, with any gross outliers first clipped.

    An outlier's loss would swamp the gap. Outside the tube a row's slope is the same however far
    it lies, so clipping changes nothing if the row stays outside.
    """
    y, level, loss = problem.y, 0.0, problem.piecewise_loss
    epsilon = getattr(loss, "epsilon", 0.0)  # This is half the width of any tube of no loss.
    if problem.has_free_intercept:  # The level is a typical target, or a constant with no loss.
        width = np.ptp(y)
        level = float(y.min() + width / 2 if width <= 2 * epsilon else np.median(y))

    def solve_for(targets: Floats) -> Solution:
        excess = float(np.average((abs(targets - level) - epsilon).clip(0), 0, problem.weights))
        if excess == 0:
            constant = np.zeros((problem.design.width, 1))
            constant[-1] = level
            certificate = Certificate(True, 0.0, True, "constant", 0)
            return Solution(constant, certificate, slopes=np.zeros((len(y), 1)))
        unit = excess + epsilon
        return in_units(replace(problem, y=targets), level, unit, None, stopping, solve)

    distances, rank = np.abs(y - level), int(0.8 * (len(y) - 1))
    limit = _FARTHEST * (np.partition(distances, rank)[rank] + epsilon)
    if not loss.softness and 0 < limit < distances.max():
        solution, is_far = solve_for(y.clip(level - limit, level + limit)), distances > limit
        assert solution.slopes is not None
        assert is_elementwise(loss)
        if (solution.slopes[is_far, 0] / loss.gradient(y[is_far], level) >= 1 - 1e-12).all():
            pulls = abs(solution.slopes[:, 0]) * problem.weights
            spared = float(pulls[is_far] @ (distances[is_far] - limit))
            return solution._replace(objective=(solution.objective or 0.0) + spared)
    return solve_for(y)
