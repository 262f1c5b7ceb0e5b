"""The inner solver for L1 penalties: a quadratic plus sum(l1 * |target|).

Coordinate descent finds which coefficients are zero, but crawls where columns are correlated. So it
alternates with a linear solve on the others, whose signs make the penalty linear. Vectors here are
flat, and go output by output.
"""

from typing import Any, Protocol

import numpy as np

from separatrix.objective.penalty import soft_threshold
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel

_SWEEPS = 16


class Quadratic(Protocol):
    """gradient @ change + change @ H @ change / 2."""

    diagonal: Floats
    periods: Indices  # a power of two: visit each coordinate in one of so many sweeps
    is_exact: bool  # whether `solve` is, which makes it worth repeating

    def multiply(self, change: Floats) -> Floats: ...

    def solve(self, free: Indices, right: Floats) -> Floats:
        """With the part of H in these rows and columns."""

    def tracker(self, slopes: Floats) -> Any:
        """A record with `slope_of` and `move`, which updates these slopes as coordinates move."""


@kernel
def _sweep(tracker: Any, diagonal: Floats, l1: Floats, target: Floats, periods: Indices) -> None:
    for sweep in range(_SWEEPS):
        for i in range(len(target)):
            if diagonal[i] <= 0:
                target[i] = 0.0 if l1[i] > 0 else target[i]
            elif sweep == 0 or (
                (sweep + i) & (periods[i] - 1) == 0 and (target[i] != 0 or periods[i] == 1)
            ):
                pull = target[i] * diagonal[i] - tracker.slope_of(i)
                best = soft_threshold(pull, l1[i]) / diagonal[i]
                if best != target[i]:
                    tracker.move(i, best - target[i])
                    target[i] = best


class _Search:
    """The best point so far, with its slopes and its value relative to the start."""

    def __init__(self, quadratic: Quadratic, start: Floats, gradient: Floats, l1: Floats) -> None:
        self.quadratic, self.start, self.gradient, self.l1 = quadratic, start, gradient, l1
        self.target, self.slopes, self.value = start, gradient, 0.0

    def offer(self, target: Floats) -> bool:
        change = target - self.start
        slopes = self.gradient + self.quadratic.multiply(change)
        value = (self.gradient + slopes) @ change / 2 + self.l1 @ (abs(target) - abs(self.start))
        if value <= self.value:
            self.target, self.slopes, self.value = target, slopes, float(value)
        return self.target is target

    def descend_coordinates(self) -> None:
        target = self.target.copy()
        tracker = self.quadratic.tracker(self.slopes)
        _sweep(tracker, self.quadratic.diagonal, self.l1, target, self.quadratic.periods)
        self.offer(target)

    def solve_with_signs_fixed(self) -> bool:
        """Move toward the optimum for the present signs. Return whether a zero got in the way."""
        target, signs = self.target, np.sign(self.target) * (self.l1 > 0)
        free = np.flatnonzero((target != 0) | (self.l1 == 0))
        if not len(free):
            return False
        step = np.zeros_like(target)
        step[free] = self.quadratic.solve(free, -(self.slopes + self.l1 * signs)[free])
        crossing = np.flatnonzero((target + step) * signs < 0)
        if not len(crossing):
            self.offer(target + step)
            return False
        # Stop each coefficient at its zero. As far as the first zero, that is sure to help.
        arrivals = -target[crossing] / step[crossing]
        first = arrivals.min()
        for length in [*(t for t in (1.0, 0.3, 0.05) if t > first), first]:
            trial = target + length * step
            trial[crossing[arrivals <= length]] = 0.0
            if self.offer(trial):
                return True
        return False


def solve_lasso(
    quadratic: Quadratic,
    start: Floats,
    gradient: Floats,
    l1: Floats,
    accuracy: float,
    most_rounds: int,
    plenty: float,
) -> tuple[Floats, float, bool]:
    """Return the minimiser, its decrease, and whether the last round gained only `accuracy` of it.

    Inexact rounds are dear, so one that gains `plenty` is taken as it is.
    """
    search = _Search(quadratic, start, gradient, l1)
    for _ in range(most_rounds):
        before = search.value
        search.descend_coordinates()
        for _ in range(30 if quadratic.is_exact else 1):
            if not search.solve_with_signs_fixed():
                break
        gain = before - search.value
        if gain <= -accuracy * search.value or (gain > plenty and not quadratic.is_exact):
            return search.target, -search.value, True
    return search.target, -search.value, False
