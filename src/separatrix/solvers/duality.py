"""Proof of how near a fit is: any feasible slopes give a lower bound on the objective."""

import numpy as np

from separatrix.objective.losses import differentiate_rows
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Problem


def primal(problem: Problem, coef: Floats) -> tuple[float, Floats]:
    """The objective, and each row's unweighted slopes."""
    slopes = problem.design.multiply(coef)
    loss = differentiate_rows(problem.loss, problem.y, problem.weights, slopes)
    return loss + problem.penalty.value(coef), slopes / (problem.weights[:, None] + 1e-300)


def dual(problem: Problem, slopes: Floats) -> float:
    """The bound. Slopes are first shrunk, which keeps them in the loss's range, until feasible."""
    if problem.has_free_intercept:
        slopes = _balanced(slopes, problem.weights)
    pulls = problem.design.column_sums(slopes * problem.weights[:, None])
    share, conjugate = problem.penalty.conjugate(pulls)
    return -float(problem.weights @ problem.loss.conjugate(problem.y, share * slopes)) - conjugate


def relative_gap(upper: float, lower: float) -> float:
    return max(0.0, 1 - lower / upper) if upper > 0 else 0.0


def _balanced(slopes: Floats, weights: Floats) -> Floats:
    """Shrink the slopes that pull toward each class until their weighted sum is zero."""
    if slopes.shape[1] == 1:
        up, down = weights @ np.maximum(slopes[:, 0], 0), -weights @ np.minimum(slopes[:, 0], 0)
        return slopes * (min(up, down) / (np.where(slopes > 0, up, down) + 1e-300))
    classes, count = slopes.argmin(axis=1), slopes.shape[1]
    flows = np.array([np.bincount(classes, weights * column, count) for column in slopes.T])
    # Of the factors that balance, those nearest to one.
    factors = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0]
    return slopes * (factors.clip(0) / max(factors.max(), 1e-300))[classes, None]
