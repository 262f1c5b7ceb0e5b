"""Proof of how near a fit is: any feasible slopes give a lower bound on the objective."""

from dataclasses import replace

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import each, look_up, total
from separatrix.solvers.problem import Problem, Solution

_LEAST_LOSS = 1e-3  # as a share of the objective


def primal(problem: Problem, coef: Floats) -> tuple[float, Floats]:
    """The objective, and each row's unweighted slopes."""
    design = problem.design
    loss, slopes = design.respond(problem.loss, problem.y, problem.weights, design.multiply(coef))
    return loss + problem.penalty.value(coef), slopes / (problem.weights[:, None] + 1e-300)


def dual(problem: Problem, slopes: Floats) -> float:
    """The bound. Slopes are first shrunk, which keeps them in the loss's range, until feasible."""
    slopes = balanced(problem, slopes)
    pulls = problem.design.column_sums(slopes * problem.weights[:, None])
    share, conjugate = problem.penalty.conjugate(pulls)
    conjugates = each(problem.dual_loss.conjugate, problem.y, share * slopes)
    return -float(problem.weights @ conjugates) - conjugate


def with_proof(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Restate the gap as a duality bound: by the solution's slopes, or else by the loss's own."""
    upper, slopes = primal(problem, solution.coef)
    slopes = slopes if solution.slopes is None else solution.slopes
    gap = relative_gap(upper, dual(problem, slopes))
    converged = gap <= max(tolerance, 1e-13)
    certificate = replace(solution.certificate, converged=converged, gap=gap, proven=True)
    return Solution(
        solution.coef, certificate, slopes=slopes, objective=upper, state=solution.state
    )


def needs_proof(problem: Problem, solution: Solution) -> bool:
    """Return whether the rows are fitted so closely that Newton's estimate cannot be trusted.

    What is left to gain then lies where only the penalty curves, which an inexact step misses.
    """
    objective = abs(solution.objective or 0.0)
    return problem.penalty.value(solution.coef) > (1 - _LEAST_LOSS) * objective


def relative_gap(upper: float, lower: float) -> float:
    return max(0.0, (upper - lower) / abs(upper)) if upper else 0.0


def balanced(problem: Problem, slopes: Floats) -> Floats:
    """For a free intercept, shrink each class's slopes until their weighted sum is zero."""
    weights, count = problem.weights, problem.loss.outputs
    if not problem.has_free_intercept:
        return slopes
    if count == 1:
        up, down = total(_pulls, slopes, weights)
        return slopes * (min(up, down) / (np.where(slopes > 0, up, down) + 1e-300))
    classes = each(np.argmin, slopes, 1)
    flows = total(_flows, slopes, weights, classes)
    # Of the factors that balance, those nearest to one.
    factors = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0]
    return slopes * look_up(factors.clip(0) / max(factors.max(), 1e-300), classes)[:, None]


def _pulls(slopes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return weights @ np.maximum(slopes[:, 0], 0), -(weights @ np.minimum(slopes[:, 0], 0))


def _flows(slopes: Floats, weights: Floats, classes: Indices) -> Floats:
    return np.array([np.bincount(classes, weights * pull, slopes.shape[1]) for pull in slopes.T])
