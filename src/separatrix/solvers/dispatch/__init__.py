"""Dispatch picks an algorithm for each problem. Any choice finds the same optimum.

`costs` estimates how long things take, and `rules` decides from those estimates and from the
problem's shape. `smooth`, `piecewise` and `squares` are the routes that carry the decisions out.
"""

from separatrix.objective.losses import Squared
from separatrix.solvers.dispatch.piecewise import solve_piecewise
from separatrix.solvers.dispatch.smooth import on_reduced_design, solve_smooth
from separatrix.solvers.dispatch.squares import solve_squares
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart


def solve(problem: Problem, stopping: Stopping, start: WarmStart | None = None) -> Solution:
    """Minimise. A loss with no kink begins at `start`, unless the constant model is better."""
    if isinstance(problem.loss, Squared):
        return solve_squares(problem, stopping, start)
    route = solve_piecewise if problem.is_piecewise else solve_smooth
    return on_reduced_design(problem, stopping, start, route)
