"""A regression's targets, brought to the size that the solvers expect: about one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.units import in_units

_FARTHEST = 1000  # in typical distances from the median

Route = Callable[[Problem, Floats | None, Stopping], Solution]


def solve_in_units(problem: Problem, loss: Slack, stopping: Stopping, solve: Route) -> Solution:
    """A gross outlier's loss would swamp the gap, so it is first pulled in.

    Outside the tube a row pulls as hard however far it is, so that changes nothing if it stays so.
    """
    y, level = problem.y, _level(problem, loss)
    distances = np.abs(y - level)
    limit = _FARTHEST * (
        np.partition(distances, rank := int(0.8 * (len(y) - 1)))[rank] + loss.epsilon
    )
    if not loss.softness and 0 < limit < distances.max():
        clipped = replace(problem, y=y.clip(level - limit, level + limit))
        solution, is_far = _solve_scaled(clipped, loss, level, stopping, solve), distances > limit
        assert solution.slopes is not None
        if (solution.slopes[is_far, 0] * np.sign(level - y[is_far]) >= 1 - 1e-12).all():
            return solution
    return _solve_scaled(problem, loss, level, stopping, solve)


def _level(problem: Problem, loss: Slack) -> float:
    """A typical target; if one constant has no loss at all, that."""
    y, width = problem.y, np.ptp(problem.y)
    if not problem.has_free_intercept:
        return 0.0
    return float(y.min() + width / 2 if width <= 2 * loss.epsilon else np.median(y))


def _solve_scaled(
    problem: Problem, loss: Slack, level: float, stopping: Stopping, solve: Route
) -> Solution:
    excess = float(problem.weights @ loss.excess(problem.y, level) / problem.weights.sum())
    if excess == 0:
        constant = np.zeros((problem.design.width, 1))
        constant[-1] = level
        certificate = Certificate(True, 0.0, True, "constant", 0)
        return Solution(constant, certificate, slopes=np.zeros((len(problem.y), 1)))
    return in_units(problem, level, excess + loss.epsilon, None, stopping, solve)
