"""Every rule for picking an algorithm. They weigh costs only: any choice finds the same optimum."""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import has_margins
from separatrix.objective.losses import Squared
from separatrix.solvers.certification import certify
from separatrix.solvers.dispatch.piecewise import solve_piecewise
from separatrix.solvers.dispatch.smooth import is_final, on_reduced_design, solve_smooth
from separatrix.solvers.dispatch.squares import solve_squares
from separatrix.solvers.problem import Problem, Separation, Solution, Stopping, WarmStart
from separatrix.solvers.svm.rounding import past_rounding


def solve(problem: Problem, stopping: Stopping, start: WarmStart | None = None) -> Solution:
    """Minimise. A loss with no kink begins at `start`, unless the constant model is better."""
    if isinstance(problem.loss, Squared):
        return solve_squares(problem, stopping, start)
    return on_reduced_design(
        problem, stopping, start, _piecewise if problem.is_piecewise else _smooth
    )


def _piecewise(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    solution = certify(problem, solve_piecewise(stored, stopping, start), stopping.tolerance)
    if is_final(solution, stopping) or not problem.penalty.is_separable:
        return solution
    again = partial(solve_piecewise, stopping=stopping, start=None)
    return past_rounding(problem, solution, stopping.tolerance, again)


def _smooth(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    solution = solve_smooth(stored, stopping, start)
    if separation := _free_separation(stored):
        certificate = replace(solution.certificate, converged=False)
        solution = solution._replace(certificate=certificate, separation=separation)
    solution = solution._replace(coef=problem.penalty.clip(solution.coef))
    return solution if solution.separation else certify(problem, solution, stopping.tolerance)


def _free_separation(problem: Problem) -> Separation | None:
    """Among the features that a partial penalty, or bounds on one side, leave free to run off."""
    penalty, n_features = problem.penalty, problem.design.n_features
    if penalty.is_absent or not (penalty.is_separable and has_margins(problem.loss)):
        return None
    free = np.flatnonzero(~penalty.penalised[:n_features])
    while len(free):
        part, kept = problem.on_features(free)
        if not problem.has_free_intercept and part.design.intercept:
            return None
        low, high = (each[:, None] for each in part.elastic_net.bounds)
        part = replace(part, penalty=ElasticNetPenalty.uniform(0.0, 0.0, len(kept)))
        found = solve_smooth(part, Stopping(1e-6, 200), None).separation
        if found is None:
            return None
        push = found.direction * part.design.statistics.max_abs[:, None]
        is_stopped = np.isfinite(np.where(push > 0, high, low)) & (
            np.abs(push) > 1e-3 * np.abs(push).max()
        )
        if not is_stopped.any():
            direction = np.zeros((problem.design.width, problem.loss.outputs))
            direction[kept] = found.direction
            return found._replace(direction=direction)
        free = free[~is_stopped.any(axis=1)[: len(free)]]
    return None
