"""A Newton step solves `K step + level = gradient`, `sum(step) = 0` on the free multipliers.

It serves kernels on which steps in pairs crawl. Whichever multiplier reaches a bound on the way
stays there, and the rest go on. Along directions in which the kernel is flat, the step is very
long, so it ends at a bound, as the simplex method's would.
"""

import numpy as np

from separatrix.design.outer import SECONDS_PER_FLOP
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.linalg.factors import factorise_damped, remove, solve, step_to_bound
from separatrix.solvers.svm.kernel.dual import Iterate


def factor_seconds(size: int) -> float:
    return 1e-4 + size**2 * (size / 3 + 400) * SECONDS_PER_FLOP


def step_on_free_set(iterate: Iterate, tile: Floats, free: Indices, seconds: float) -> None:
    """Improve the iterate in place, in about `seconds` beside the factorisation."""
    _, dual, multipliers, residuals = iterate
    if (factor := _factor(tile[free[:, None], free])) is None:
        return
    values = multipliers[free]
    signs = np.sign(values)
    low, high = np.where(signs > 0, 0, dual.low[free]), np.where(signs > 0, dual.high[free], 0)
    gradient = residuals[free] - dual.epsilon * signs
    gradient -= gradient.mean()
    right = np.array([gradient, np.ones(len(free))]).T
    for _ in range(min(len(free) - 1, 1 + int(seconds / (2e-5 + len(free) ** 2 * 7e-10)))):
        toward, level = solve(factor, right).T
        step = toward - level * (toward.sum() / level.sum())
        step -= right[:, 1] * (step.sum() / right[:, 1].sum())  # Rounding left it a sum.
        share, blocker = step_to_bound(values, step, low, high)
        if blocker < 0:
            break
        right[:, 0] *= 1 - share
        right[blocker] = 0
        remove(factor.T, blocker)
    change = np.zeros(len(multipliers))
    change[free] = values - multipliers[free]
    product = (change @ tile)[: len(change)]
    if gradient @ change[free] > change @ product / 2:
        multipliers[free] = values
        residuals -= product


def _factor(matrix: Floats) -> Floats | None:
    """Factorise a definite matrix that acts as this one does on steps that sum to zero."""
    noise = 1e-15 * len(matrix) ** 0.5 * np.abs(matrix.diagonal()).max()
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    level = np.abs(matrix.diagonal()).mean() + noise + 1e-100
    matrix += level
    try:
        return factorise_damped(matrix, least=1e-14 + noise / level)
    except np.linalg.LinAlgError:
        return None  # It is far from definite, so only steps in pairs are safe.
