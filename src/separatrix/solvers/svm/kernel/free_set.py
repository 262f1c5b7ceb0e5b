"""A Newton step on the free multipliers, for kernels on which steps in pairs crawl.

It heads for the exact optimum of those that are strictly inside their bounds. Whichever reaches a
bound on the way stays there, and the rest go on. Along directions in which the kernel is flat, the
step is very long, so it ends at a bound, as the simplex method's would.
"""

import numpy as np

from separatrix.design.outer import SECONDS_PER_FLOP
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.linalg.factors import factorise_damped, remove, solve
from separatrix.solvers.svm.kernel.dual import Dual


def free_rows(dual: Dual, multipliers: Floats) -> Indices:
    return np.flatnonzero((multipliers != 0) & (dual.low < multipliers) & (multipliers < dual.high))


def factor_seconds(size: int) -> float:
    return 1e-4 + size**2 * (size / 3 + 400) * SECONDS_PER_FLOP


def step_on_face(
    dual: Dual, tile: Floats, multipliers: Floats, residuals: Floats, free: Indices, seconds: float
) -> None:
    """Improve `multipliers` and `residuals` in place, in about `seconds` beside the factoring."""
    factor = _factor(tile[free[:, None], free])
    if factor is None:
        return
    values = multipliers[free]
    signs = np.sign(values)
    low, high = np.where(signs > 0, 0, dual.low[free]), np.where(signs > 0, dual.high[free], 0)
    slopes = residuals[free] - dual.epsilon * signs
    slopes -= slopes.mean()
    right = np.array([slopes, np.ones(len(free))]).T
    for _ in range(min(len(free) - 1, 1 + int(seconds / (2e-5 + len(free) ** 2 * 7e-10)))):
        toward, level = solve(factor, right).T
        step = toward - level * (toward.sum() / level.sum())
        step -= right[:, 1] * (step.sum() / right[:, 1].sum())  # what rounding left of its sum
        ends = np.where(step > 0, high, low)
        shares = np.divide(ends - values, step, out=np.full(len(step), np.inf), where=step != 0)
        first = int(shares.argmin())
        values = np.clip(values + min(shares[first], 1.0) * step, low, high)
        if shares[first] >= 1:
            break
        values[first] = ends[first]
        right[:, 0] *= 1 - shares[first]
        right[first] = 0
        remove(factor.T, first)
    change = np.zeros(len(multipliers))
    change[free] = values - multipliers[free]
    bent = (change @ tile)[: len(change)]
    if slopes @ change[free] > change @ bent / 2:
        multipliers[free] = values
        residuals -= bent


def _factor(matrix: Floats) -> Floats | None:
    """Of a definite matrix that acts as this one does on steps that sum to zero."""
    noise = 1e-15 * len(matrix) ** 0.5 * np.abs(matrix.diagonal()).max()
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    level = np.abs(matrix.diagonal()).mean() + noise + 1e-100
    matrix += level
    try:
        return factorise_damped(matrix, least=1e-14 + noise / level)
    except np.linalg.LinAlgError:
        return None  # far from definite: only steps in pairs are safe
