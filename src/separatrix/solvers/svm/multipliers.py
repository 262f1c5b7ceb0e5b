"""The method of multipliers solves piecewise losses whose Hessian is too large to factorise.

Each stage rounds the loss's corners by drawing the slopes toward their last values,

    rounded(score) = max(s * score - conjugate(s) - softness * |s - last|^2 / 2)   over s,

and solves that smooth problem. The slopes converge however round the corners, and faster as they
sharpen.
"""

import math
from dataclasses import replace

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.solvers.duality import dual, primal, relative_gap
from separatrix.solvers.problem import Certificate, Problem, Solution, Solver, Stopping

_MOST_STAGES = 100
_STAGE_STEPS = 30
_PATIENCE = 12  # stages that do not narrow the gap


def soften(problem: Problem, slopes: Floats, softness: float) -> Problem:
    loss, y = problem.piecewise_loss.softened(problem.y, slopes, softness)
    return replace(problem, loss=loss, y=y)


def _first_softness(problem: Problem) -> float:
    """Return a softness near the rows' stiffness, which makes the first stage well conditioned."""
    design, penalty = problem.design, problem.penalty
    squares = design.column_sums(problem.weights[:, None], squared=True)
    # A few large columns do no harm.
    squares = np.minimum(squares, 100 * np.quantile(squares, 0.99))
    if problem.has_free_features:
        return 1.0
    if penalty.is_smooth:
        stiffness = squares.sum() / (design.n_rows * penalty.hessian_diagonal[0, 0])
    else:
        l1 = penalty.nonsmooth_value(np.eye(design.width, 1))
        stiffness = np.sqrt(squares.mean() * problem.weights.sum() / design.n_rows) / l1
    return max(1.0, stiffness / 10)


def method_of_multipliers(
    problem: Problem, last: Solution | None, stopping: Stopping, solve: Solver
) -> Solution:
    """Solve each stage by `solve`, starting from the `last` attempt if that came anywhere near."""
    coef, softness = problem.constant_model(), _first_softness(problem)
    slopes = problem.weights[:, None] * np.zeros(problem.loss.outputs)
    if last is not None and last.slopes is not None and last.certificate.gap < 0.9:
        coef, slopes = last.coef, last.slopes
    best, best_slopes, upper, lower, likely_lower = coef, slopes, math.inf, 0.0, 0.0
    gap, remaining, steps, idle, tolerance = 1.0, 1.0, 0, 0, stopping.tolerance
    for _ in range(_MOST_STAGES):
        smooth, left = soften(problem, slopes, softness), stopping.max_iterations - steps
        accuracy = max(min(gap, remaining) / 10 ** (3 + idle), tolerance * 1e-5, 1e-14)
        goal = Stopping(accuracy, min(_STAGE_STEPS, left))
        stage = solve(smooth, coef, goal)
        coef, spent = stage.coef, stage.iterations
        steps += spent
        rounded, new_slopes = primal(smooth, coef)
        if (value := primal(problem, coef)[0]) < upper:
            best, upper = coef, value
        if (bound := dual(problem, new_slopes)) > lower:
            best_slopes, lower = new_slopes, bound
        # The rounded loss lies below the true one, so its minimum is a bound too: unproven, but
        # unlike the dual's not spoilt by the stage's last digits.
        rounded -= softness / 2 * float(problem.weights @ (slopes * slopes).sum(axis=1))
        is_near = problem.penalty.is_smooth or relative_gap(upper, lower) < 0.05
        if is_near and stage.certificate.converged and goal.tolerance <= tolerance / 30:
            likely_lower = max(likely_lower, rounded * (1 - 10 * goal.tolerance))
        remaining = relative_gap(value, rounded)
        last_gap, gap = gap, relative_gap(upper, max(lower, likely_lower))
        idle = idle + 1 if 0.9 * last_gap < gap < 0.9 else 0
        if gap <= tolerance or steps >= stopping.max_iterations or idle > _PATIENCE:
            break
        if stopping.watch(best.copy, gap):
            break
        if stage.certificate.converged:
            slopes, softness = new_slopes, softness / (5 if spent <= 5 else 2 if spent <= 12 else 1)
    is_proven = lower >= likely_lower
    certificate = Certificate(gap <= tolerance, gap, is_proven, "multipliers", steps)
    slopes = best_slopes if is_proven else new_slopes
    return Solution(best, certificate, slopes=slopes, objective=upper)
