"""Every rule for picking an algorithm. They weigh costs only: any choice finds the same optimum."""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Floats
from separatrix.solvers.certification import certify
from separatrix.solvers.dispatch.piecewise import solve_piecewise
from separatrix.solvers.dispatch.smooth import (
    in_best_storage,
    is_final,
    solve_smooth,
    without_empty_columns,
)
from separatrix.solvers.newton.working_set import solve_on
from separatrix.solvers.problem import Problem, Separation, Solution, Stopping
from separatrix.solvers.svm.rounding import past_rounding


def solve(problem: Problem, start: Floats | None, stopping: Stopping) -> Solution:
    """Minimise. A loss with no kink begins at `start`, unless the constant model is better."""
    if few := without_empty_columns(problem):
        coef = np.zeros((problem.design.width, problem.loss.outputs)) if start is None else start
        return solve_on(
            *few,
            coef,
            stopping,
            lambda part, own, goal: solve(part, None if start is None else own, goal),
        )
    stored = in_best_storage(problem)
    if problem.is_piecewise:
        solution = certify(problem, solve_piecewise(stored, start, stopping), stopping.tolerance)
        if is_final(solution, stopping):
            return solution
        again = partial(solve_piecewise, start=None, stopping=stopping)
        return past_rounding(problem, solution, stopping.tolerance, again)
    solution = solve_smooth(stored, start, stopping)
    if separation := _free_separation(stored):
        certificate = replace(solution.certificate, converged=False)
        solution = solution._replace(certificate=certificate, separation=separation)
    solution = solution._replace(coef=problem.penalty.clip(solution.coef))
    return solution if solution.separation else certify(problem, solution, stopping.tolerance)


def _free_separation(problem: Problem) -> Separation | None:
    """Among the features that a partial penalty, or bounds on one side, leave free to run off."""
    penalty, n_features = problem.penalty, problem.design.n_features
    if penalty.is_absent or not hasattr(problem.loss, "margins"):
        return None
    free = np.flatnonzero((penalty.l1[:n_features] == 0) & (penalty.l2[:n_features] == 0))
    while len(free):
        part, kept = problem.on_features(free)
        if not problem.has_free_intercept and part.design.intercept:
            return None
        low, high = (each[:, None] for each in part.penalty.bounds)
        part = replace(part, penalty=Penalty.uniform(0.0, 0.0, len(kept)))
        found = solve_smooth(part, None, Stopping(1e-6, 200)).separation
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
