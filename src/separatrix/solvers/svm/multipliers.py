"""The method of multipliers, for piecewise losses whose Hessian is too large to factorise.

Each stage rounds the loss's corners by drawing the multipliers toward their last values, and solves
that smooth problem. The multipliers converge however round the corners, and faster as they sharpen.
"""

import math
from dataclasses import replace

from separatrix.runtime.arrays import Floats
from separatrix.solvers.duality import dual, primal, relative_gap
from separatrix.solvers.problem import Certificate, Problem, Solution, Solver, Stopping

_MOST_STAGES = 100
_STAGE_STEPS = 30
_PATIENCE = 12  # stages that do not narrow the gap


def soften(problem: Problem, slopes: Floats, softness: float) -> Problem:
    loss, y = problem.piecewise_loss.softened(problem.y, slopes, softness)
    return replace(problem, loss=loss, y=y)


def method_of_multipliers(
    problem: Problem,
    coef: Floats,
    slopes: Floats,
    softness: float,
    stopping: Stopping,
    solve: Solver,
) -> Solution:
    best, best_slopes, upper, lower, likely_lower = coef, slopes, math.inf, 0.0, 0.0
    gap, remaining, steps, idle, tolerance = 1.0, 1.0, 0, 0, stopping.tolerance
    for _ in range(_MOST_STAGES):
        smooth, left = soften(problem, slopes, softness), stopping.max_iterations - steps
        goal = Stopping(
            max(min(gap, remaining) / 10 ** (3 + idle), tolerance * 1e-5, 1e-14),
            min(_STAGE_STEPS, left),
        )
        stage = solve(smooth, coef, goal)
        coef, spent = stage.coef, stage.certificate.iterations
        steps += spent
        rounded, guess = primal(smooth, coef)
        if (value := primal(problem, coef)[0]) < upper:
            best, upper = coef, value
        if (bound := dual(problem, guess)) > lower:
            best_slopes, lower = guess, bound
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
            slopes, softness = guess, softness / (5 if spent <= 5 else 2 if spent <= 12 else 1)
    is_proven = lower >= likely_lower
    certificate = Certificate(gap <= tolerance, gap, is_proven, "multipliers", steps)
    return Solution(best, certificate, slopes=best_slopes if is_proven else guess, objective=upper)
