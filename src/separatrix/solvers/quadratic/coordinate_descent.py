"""Coordinate descent with active-set steps minimises, within a box and with d = target - start,

    gradient . d + d' H d / 2 + sum(l1 * |target|).

Coordinate descent finds which coefficients are zero or at a bound, but crawls where columns are
correlated. So it alternates with linear algebra on the others, whose signs make the penalty linear.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from separatrix.design.columns import ColumnTracker
from separatrix.objective.elastic_net import Box, soft_threshold
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel, record
from separatrix.solvers.linalg import factors

SWEEPS = 16


@record
class MatrixTracker(NamedTuple):
    matrix: Floats
    slopes: Floats

    def slope_of(self, coefficient: int) -> float:
        return self.slopes[coefficient]

    def move(self, coefficient: int, change: float) -> None:
        for i in range(len(self.slopes)):
            self.slopes[i] += change * self.matrix[coefficient, i]


Tracker = MatrixTracker | ColumnTracker


class Quadratic(Protocol):
    """A quadratic model holds a Hessian H, in whichever form is affordable."""

    diagonal: Floats
    periods: Indices  # powers of two: each coordinate is visited in one of so many sweeps

    def multiply(self, change: Floats) -> Floats: ...

    def tracker(self, slopes: Floats) -> Tracker:
        """Return a record that updates these slopes as coordinates move."""

    def proposals(
        self, free: Indices, values: Floats, bounds: Box, right: Floats
    ) -> Iterator[Floats]:
        """Yield values for the free coordinates, toward solving `H step = right`, best first."""


@kernel
def _sweep(
    tracker: Tracker,
    diagonal: Floats,
    l1: Floats,
    box: Box,
    target: Floats,
    periods: Indices,
    count: int,
) -> None:
    for sweep in range(count):
        for i in range(len(target)):
            is_due = (sweep + i) & (periods[i] - 1) == 0 and (target[i] != 0 or sweep % 4 == 0)
            if diagonal[i] <= 0:
                target[i] = min(max(0.0, box.low[i]), box.high[i]) if l1[i] > 0 else target[i]
            elif sweep == 0 or is_due:
                unshrunk = target[i] * diagonal[i] - tracker.slope_of(i)
                best = soft_threshold(unshrunk, l1[i]) / diagonal[i]
                best = min(max(best, box.low[i]), box.high[i])
                if best != target[i]:
                    tracker.move(i, best - target[i])
                    target[i] = best


@kernel
def _free_set(
    target: Floats, slopes: Floats, l1: Floats, box: Box, free: Indices, out: Floats
) -> int:
    """List the free coordinates, with their values, bounds and negative gradients in `out`."""
    count = 0
    for i in range(len(target)):
        value, is_kinked = target[i], l1[i] > 0
        low = max(box.low[i], 0.0) if is_kinked and value >= 0 else box.low[i]
        high = min(box.high[i], 0.0) if is_kinked and value <= 0 else box.high[i]
        if low < value < high:
            free[count], out[0, count], out[1, count], out[2, count] = i, value, low, high
            out[3, count] = -slopes[i] - (l1[i] if value > 0 else -l1[i])
            count += 1
    return count


@kernel
def _decrease(start: Floats, target: Floats, gradient: Floats, slopes: Floats, l1: Floats) -> float:
    total = 0.0
    for i in range(len(start)):
        total -= (gradient[i] + slopes[i]) / 2 * (target[i] - start[i])
        total -= l1[i] * (abs(target[i]) - abs(start[i]))
    return total


class Lasso:
    """A lasso holds the best target so far, its slopes, and how far it is below the start."""

    def __init__(
        self, quadratic: Quadratic, start: Floats, gradient: Floats, l1: Floats, box: Box
    ) -> None:
        self._quadratic, self._start, self._gradient = quadratic, start, gradient
        self._l1, self._box = l1, box
        self.target, self.slopes, self.decrease = start, gradient, 0.0

    def improve(self, sweeps: int = SWEEPS) -> float:
        """Run one round, and return its gain."""
        quadratic, l1, box, before = self._quadratic, self._l1, self._box, self.decrease
        target, tracker = self.target.copy(), quadratic.tracker(self.slopes)
        _sweep(tracker, quadratic.diagonal, l1, box, target, quadratic.periods, sweeps)
        self._offer(target)
        free, table = np.empty(len(l1), np.intp), np.empty((4, len(l1)))
        if count := _free_set(self.target, self.slopes, l1, box, free, table):
            values, low, high, right = table[:, :count]
            for proposal in quadratic.proposals(free[:count], values, Box(low, high), right):
                target = self.target.copy()
                target[free[:count]] = proposal
                if self._offer(target):
                    break
        return self.decrease - before

    def _offer(self, target: Floats) -> bool:
        slopes = self._gradient + self._quadratic.multiply(target - self._start)
        decrease = _decrease(self._start, target, self._gradient, slopes, self._l1)
        if decrease >= self.decrease:
            self.target, self.slopes, self.decrease = target, slopes, decrease
        return self.target is target


class MatrixQuadratic:
    """This model has its Hessian written out as a matrix."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.diagonal = matrix, matrix.diagonal().copy()
        self.periods = np.ones(len(matrix), np.intp)

    def multiply(self, change: Floats) -> Floats:
        return self._matrix @ change

    def tracker(self, slopes: Floats) -> MatrixTracker:
        return MatrixTracker(self._matrix, slopes.copy())

    def proposals(
        self, free: Indices, values: Floats, bounds: Box, right: Floats
    ) -> Iterator[Floats]:
        """Head for the exact optimum. Whatever reaches a bound on the way stays there."""
        factor = factors.factorise_damped(self._matrix.take(free, 0).take(free, 1), least=1e-13)
        most, step = 1 + 10**8 // len(free) ** 2, np.empty(len(free))  # for Ctrl-C
        while not _active_set_steps(factor.T, values, bounds, right, step, most):
            pass
        yield values


@kernel
def _active_set_steps(
    upper: Floats, values: Floats, bounds: Box, right: Floats, step: Floats, most: int
) -> bool:
    for _ in range(most):
        for i in range(len(step)):
            step[i] = right[i]
        factors.solve_in_place(upper, step)
        share, blocker = factors.step_to_bound(values, step, bounds.low, bounds.high)
        if blocker < 0:
            return True
        for i in range(len(step)):
            right[i] *= 1 - share
        right[blocker] = 0.0
        factors.remove(upper, blocker)
    return False
