"""Proof of how near a fit is: any feasible slopes give a lower bound on the objective."""

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import each, look_up, total
from separatrix.solvers.problem import Problem


def primal(problem: Problem, coef: Floats) -> tuple[float, Floats]:
    """The objective, and each row's unweighted slopes."""
    design = problem.design
    loss, slopes = design.respond(problem.loss, problem.y, problem.weights, design.multiply(coef))
    return loss + problem.penalty.value(coef), slopes / (problem.weights[:, None] + 1e-300)


def dual(problem: Problem, slopes: Floats) -> float:
    """The bound. Slopes are first shrunk, which keeps them in the loss's range, until feasible."""
    if problem.has_free_intercept:
        slopes = _balanced(slopes, problem.weights, problem.loss.outputs)
    pulls = problem.design.column_sums(slopes * problem.weights[:, None])
    share, conjugate = problem.penalty.conjugate(pulls)
    conjugates = each(problem.loss.conjugate, problem.y, share * slopes)
    return -float(problem.weights @ conjugates) - conjugate


def relative_gap(upper: float, lower: float) -> float:
    return max(0.0, 1 - lower / upper) if upper > 0 else 0.0


def _balanced(slopes: Floats, weights: Floats, count: int) -> Floats:
    """Shrink the slopes that pull toward each class until their weighted sum is zero."""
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
