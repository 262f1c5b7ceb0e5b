"""Kernel classification and regression have the same dual, and the same KKT conditions.

With one signed multiplier m for each row, it is

    maximise  targets . m - epsilon |m|_1 - m' K m / 2,   low <= m <= high,   sum(m) = total.

A row's residual is `targets - K m`. Raising its multiplier gains the residual plus a `rise` offset
for each unit; lowering it loses the residual plus a `fall` offset. At the optimum no row gains more
than another loses, and the intercept lies between the two. The total is zero except for one class.
"""

from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel
from separatrix.solvers.problem import Certificate

GAP_PER_VIOLATION = 0.01  # the default violation of 1e-3 goes with a gap of 1e-5
_DRIFT = 1e-13  # the rounding errors of a million steps, over the size of their terms
_MARGIN = 1e-11  # of the intercept, which is more than a score's rounding
BLOCKED = 1e150  # the offset of a move that a bound forbids; its square is finite


class Dual(NamedTuple):
    targets: Floats
    low: Floats
    high: Floats
    epsilon: float
    total: float = 0.0

    def subset(self, kept: Indices | slice) -> Dual:
        """Return the dual of some rows, with no total: steps keep whatever sum they find."""
        return Dual(self.targets[kept], self.low[kept], self.high[kept], self.epsilon)


class Iterate(NamedTuple):
    """A dual on some rows of the kernel comes with its multipliers, and their residuals."""

    rows: Indices
    dual: Dual
    multipliers: Floats
    residuals: Floats

    def subset(self, kept: Indices) -> Iterate:
        dual = self.dual.subset(kept)
        return Iterate(self.rows[kept], dual, self.multipliers[kept], self.residuals[kept])

    def free_set(self) -> Indices:
        """Return the places of the multipliers that are at neither zero nor a bound."""
        m = self.multipliers
        return np.flatnonzero((m != 0) & (self.dual.low < m) & (m < self.dual.high))


class Machine(NamedTuple):
    multipliers: Floats
    intercept: float
    certificate: Certificate
    coef: Floats | None = None  # of a linear kernel
    largest_entry: float = 0.0  # of any other


class KKTState(NamedTuple):
    violation: float  # of the optimality conditions: the best gain less the least loss
    intercept: float
    value: float
    gap: float  # the primal objective less `value`
    mass: float  # |m|_1
    length: float  # |m|_2
    level: float  # the size of the targets that matter: a far outlier's does not
    bound_sum: float  # the most that the loss can rise as all residuals move by one


@helper
def rise_offset(dual: Dual, row: int, multiplier: float) -> float:
    if multiplier >= dual.high[row]:
        return -BLOCKED
    return -dual.epsilon if multiplier >= 0 else dual.epsilon


@helper
def fall_offset(dual: Dual, row: int, multiplier: float) -> float:
    if multiplier <= dual.low[row]:
        return BLOCKED
    return -dual.epsilon if multiplier > 0 else dual.epsilon


@helper
def assess(
    dual: Dual, multipliers: Floats, residuals: Floats, gains: Floats, losses: Floats
) -> KKTState:
    """Return the state of the KKT conditions, and fill `gains` and `losses`."""
    return KKTState(*_measure(dual, multipliers, residuals, gains, losses))


@kernel
def _measure(
    dual: Dual, multipliers: Floats, residuals: Floats, gains: Floats, losses: Floats
) -> tuple[float, float, float, float, float, float, float, float]:
    best, least, free, total, level = -BLOCKED, BLOCKED, 0, 0.0, 0.0
    for i in range(len(multipliers)):
        gains[i] = residuals[i] + rise_offset(dual, i, multipliers[i])
        losses[i] = residuals[i] + fall_offset(dual, i, multipliers[i])
        best, least = max(best, gains[i]), min(least, losses[i])
        is_free = multipliers[i] != 0 and dual.low[i] < multipliers[i] < dual.high[i]
        free += is_free
        total += gains[i] if is_free else 0.0
        level = max(level, abs(dual.targets[i]) if is_free else 0.0)
    intercept = total / free if free else (best + least) / 2
    if dual.total:
        # Only a row at its bound may be an outlier, so those on the boundary must not round to one.
        intercept = max(intercept, best) if best > -BLOCKED / 2 else least
        intercept += _MARGIN * abs(intercept)
    value, excess = intercept * dual.total / 2, -dual.total
    gap = mass = squares = bound_sum = 0.0
    for i in range(len(multipliers)):
        m, error, epsilon = multipliers[i], residuals[i] - intercept, dual.epsilon
        value += m * (dual.targets[i] + error) / 2 - epsilon * abs(m)
        loss = max(dual.high[i] * (error - epsilon), dual.low[i] * (error + epsilon), 0.0)
        gap += loss - (m * error - epsilon * abs(m))
        mass, excess = mass + abs(m), excess + m
        squares += m * m
        bound_sum += max(dual.high[i], -dual.low[i])
    violation = max(best - least, 0.0)
    gap += abs(excess) * (
        level + abs(intercept)
    )  # The bound needs multipliers that sum to the total.
    return violation, intercept, value, max(gap, 0.0), mass, squares**0.5, level, bound_sum


@helper
def residual_error(kkt: KKTState, largest_entry: float) -> float:
    """Return about the rounding error of a residual."""
    return 1e-15 * (kkt.level + largest_entry * kkt.length)


@helper
def gap_goal(tolerance: float) -> float:
    return max(tolerance * GAP_PER_VIOLATION, 1e-13)


@helper
def check_convergence(
    kkt: KKTState, largest_entry: float, tolerance: float
) -> tuple[bool, float, bool]:
    """Return whether more steps are of no use, the relative gap, and whether that is proven.

    The gap allows for the rounding errors that the residuals have gathered.
    """
    violation, rounding, value = kkt.violation, residual_error(kkt, largest_entry), abs(kkt.value)
    drift = _DRIFT * (kkt.level + abs(kkt.intercept) + largest_entry * kkt.mass)
    gap, goal = kkt.gap / (value + 1e-300), gap_goal(tolerance)
    allowance = _DRIFT + drift * kkt.bound_sum / (value + 1e-300)
    is_met = gap <= goal and violation <= max(tolerance, rounding)
    # Under a huge C, a violation of next to nothing keeps the gap open.
    is_settled = violation <= max(rounding, 1e-6 * tolerance * kkt.level)
    is_proven = is_met and allowance <= goal / 100 and gap + allowance <= goal
    return is_met or is_settled, gap + allowance, is_proven


@helper
def next_goal(kkt: KKTState, tolerance: float) -> float:
    """Return a violation at which the gap, which falls in step with it, should be met too."""
    goal, allowed = min(tolerance, 0.7 * kkt.violation), gap_goal(tolerance) * abs(kkt.value)
    if kkt.violation <= 30 * goal and kkt.gap > allowed:
        goal = min(goal, kkt.violation * max(0.7 * allowed / kkt.gap, 1e-4))
    return goal
