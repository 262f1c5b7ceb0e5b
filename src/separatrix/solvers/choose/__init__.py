"""Every rule for picking an algorithm. They weigh costs only: any choice finds the same optimum."""

from separatrix.runtime.arrays import Floats
from separatrix.solvers.choose.piecewise import solve_piecewise
from separatrix.solvers.choose.smooth import in_best_storage, solve_smooth
from separatrix.solvers.problem import Problem, Solution, Stopping


def solve(problem: Problem, start: Floats | None, stopping: Stopping) -> Solution:
    """Minimise. A smooth loss begins at `start`, if that is better than the constant model."""
    problem = in_best_storage(problem)
    if problem.is_piecewise:
        return solve_piecewise(problem, stopping)
    return solve_smooth(problem, start, stopping)
