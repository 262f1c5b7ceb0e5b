"""Duality gaps prove how near a fit is, because any feasible slopes s bound the objective:

minimum >= -sum(weights * loss.conjugate(s)) - penalty.conjugate(-X' (weights * s)).
"""

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import each, look_up, total
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping

_LEAST_LOSS = 1e-3  # as a share of the objective
_IMBALANCE = 1e-11  # A free feature's gradient must vanish, to this share of its terms.


def primal(problem: Problem, coef: Floats) -> tuple[float, Floats]:
    """Return the objective, and each row's unweighted slopes."""
    loss, slopes = problem.loss_and_slopes(problem.design.multiply(coef))
    return loss + problem.penalty.value(coef), slopes / (problem.weights[:, None] + 1e-300)


def dual(problem: Problem, slopes: Floats) -> float:
    """Return the lower bound from these slopes, once they are shrunk until they are feasible."""
    slopes = balanced(problem, slopes)
    gradient = problem.design.column_sums(slopes * problem.weights[:, None])
    if problem.has_free_features:
        limit = (
            _IMBALANCE * (problem.weights @ abs(slopes)).sum() * problem.design.statistics.max_abs
        )
        if (abs(gradient).max(axis=1) > limit)[problem.penalty.is_free].any():
            return -np.inf
    share, conjugate = problem.penalty.conjugate(gradient)
    conjugates = each(problem.dual_loss.conjugate, problem.y, share * slopes)
    return -float(problem.weights @ conjugates) - conjugate


def with_proof(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Restate the gap as a duality bound: by the solution's slopes, or else by the loss's own."""
    upper, slopes = primal(problem, solution.coef)
    slopes = slopes if solution.slopes is None else solution.slopes
    gap = relative_gap(upper, dual(problem, slopes))
    solution = solution._replace(separation=None, slopes=slopes, objective=upper)
    return solution.amend(converged=gap <= max(tolerance, 1e-13), gap=gap, proven=True)


def iterate_to_proof(
    problem: Problem, solution: Solution, stopping: Stopping, solve: Solver
) -> Solution:
    """Solve further, since a duality gap falls only as the root of Newton's estimate.

    The estimate stands if a run gains nothing to speak of.
    """
    last, tolerance = np.inf, stopping.tolerance
    while (certificate := solution.certificate).converged and not certificate.proven:
        proof = with_proof(problem, solution._replace(slopes=None), tolerance)
        upper, left = proof.objective or 0.0, stopping.max_iterations - certificate.iterations
        if not proof.certificate.converged and last - upper <= tolerance / 30 * upper:
            return proof if needs_proof(problem, proof) else solution
        if proof.certificate.converged or left <= 0:
            return proof
        closer = Stopping(max(tolerance**2, 1e-15), min(30, left))
        again, last = solve(problem, solution.coef, closer), upper
        solution = again._replace(certificate=certificate).after(again.iterations)
    return solution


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
        up, down = total(_signed_sums, slopes, weights)
        return slopes * (min(up, down) / (np.where(slopes > 0, up, down) + 1e-300))
    classes = each(np.argmin, slopes, 1)
    flows = total(_flows, slopes, weights, classes)
    # Of the factors that balance, these are the nearest to one.
    factors = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0]
    return slopes * look_up(factors.clip(0) / max(factors.max(), 1e-300), classes)[:, None]


def _signed_sums(slopes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return weights @ np.maximum(slopes[:, 0], 0), -(weights @ np.minimum(slopes[:, 0], 0))


def _flows(slopes: Floats, weights: Floats, classes: Indices) -> Floats:
    return np.array([np.bincount(classes, weights * own, slopes.shape[1]) for own in slopes.T])
