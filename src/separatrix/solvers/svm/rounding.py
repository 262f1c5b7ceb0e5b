"""Fits whose rows all meet their margins exactly, under a C so large that rounding shows.

A score that rounds to just inside its margin then costs more than the whole penalty. A fit that
clears the margins by a little more than that error costs next to nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from separatrix.objective.loss import is_residual
from separatrix.objective.slack import Slack
from separatrix.solvers.certification import FINEST_TOLERANCE, audit
from separatrix.solvers.problem import Problem, Solution


def past_rounding(
    problem: Problem, solution: Solution, tolerance: float, solve: Callable[[Problem], Solution]
) -> Solution:
    """Return the first fit with spare margin that converges, or else the best."""
    best, tolerance = solution, max(tolerance, FINEST_TOLERANCE)
    for candidate in _with_spare_margin(problem, solution, tolerance, solve):
        candidate = audit(problem, candidate, tolerance)
        if candidate.certificate.converged:
            return candidate
        if candidate.certificate.gap < best.certificate.gap:
            best = candidate
    return best


def _with_spare_margin(
    problem: Problem, solution: Solution, tolerance: float, solve: Callable[[Problem], Solution]
) -> Iterator[Solution]:
    loss, coef, slopes = problem.piecewise_loss, solution.coef, solution.slopes
    assert slopes is not None

    def again(easier: Problem) -> Solution:
        found = solve(easier).after(solution.certificate.iterations)
        return found._replace(certificate=replace(found.certificate, proven=True))

    yield solution  # the solver's own bound may be all that rounding spoilt
    if not is_residual(loss):
        yield from _widened(solution, tolerance)
        # No multiplier of a hard margin exceeds twice the penalty, so far lighter rows hold it too.
        most = problem.penalty.value(coef) * (1e3 / tolerance if loss.softness else 1e3)
        if 0 < most < problem.weights.max():
            lighter = np.minimum(problem.weights, most)
            found = again(replace(problem, weights=lighter))
            assert found.slopes is not None
            found = found._replace(slopes=found.slopes * (lighter / problem.weights)[:, None])
            yield from _widened(found, tolerance)
    elif isinstance(loss, Slack) and loss.epsilon:
        # The slopes are the objective's rates of change with the tube's width.
        pull = float(problem.weights @ np.abs(slopes[:, 0])) + 1e-300
        spare = min(tolerance / 3 * problem.penalty.value(coef) / pull, loss.epsilon)
        yield again(replace(problem, loss=loss._replace(epsilon=loss.epsilon - spare)))


def _widened(solution: Solution, tolerance: float) -> Iterator[Solution]:
    for spare in sorted([*np.geomspace(1e-14, 1e-2, 7), tolerance / 3]):
        yield solution._replace(coef=solution.coef * (1 + spare))
