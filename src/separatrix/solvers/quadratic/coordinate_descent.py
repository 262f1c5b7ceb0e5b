"""The inner solver for L1 penalties and bounds: a quadratic plus sum(l1 * |target|), in a box.

Coordinate descent finds which coefficients are zero or at a bound, but crawls where columns are
correlated. So it alternates with linear algebra on the others, whose signs make the penalty linear.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix.objective.elastic_net import Box, soft_threshold
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel, record
from separatrix.solvers.linalg.factors import factorise_damped, remove, substitute

SWEEPS = 16


class Quadratic(Protocol):
    """A Hessian H, in whichever form is affordable."""

    diagonal: Floats
    periods: Indices  # powers of two: each coordinate is visited in one of so many sweeps

    def multiply(self, change: Floats) -> Floats: ...

    def tracker(self, slopes: Floats) -> Any:
        """A record with `slope_of` and `move`, which updates these slopes as coordinates move."""

    def proposals(
        self, free: Indices, values: Floats, room: Box, right: Floats
    ) -> Iterator[Floats]:
        """New values for the free coordinates, toward solving H step = right, best first.

        None may leave its room.
        """


@kernel
def _sweep(
    tracker: Any,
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
                pull = target[i] * diagonal[i] - tracker.slope_of(i)
                best = min(max(soft_threshold(pull, l1[i]) / diagonal[i], box.low[i]), box.high[i])
                if best != target[i]:
                    tracker.move(i, best - target[i])
                    target[i] = best


@kernel
def _face(target: Floats, slopes: Floats, l1: Floats, box: Box, free: Indices, out: Floats) -> int:
    """List the free coordinates, with their values, room and pulls in the rows of `out`."""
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
    """Holds the best target so far, its slopes, and how much lower it is than the start."""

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
        if count := _face(self.target, self.slopes, l1, box, free, table):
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


@record
class MatrixTracker(NamedTuple):
    matrix: Floats
    slopes: Floats

    def slope_of(self, coefficient: int) -> float:
        return self.slopes[coefficient]

    def move(self, coefficient: int, change: float) -> None:
        for i in range(len(self.slopes)):
            self.slopes[i] += change * self.matrix[coefficient, i]


class MatrixQuadratic:
    """With the Hessian written out."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.diagonal = matrix, matrix.diagonal().copy()
        self.periods = np.ones(len(matrix), np.intp)

    def multiply(self, change: Floats) -> Floats:
        return self._matrix @ change

    def tracker(self, slopes: Floats) -> MatrixTracker:
        return MatrixTracker(self._matrix, slopes.copy())

    def proposals(
        self, free: Indices, values: Floats, room: Box, right: Floats
    ) -> Iterator[Floats]:
        """Head for the exact optimum. Whatever reaches the end of its room on the way stays."""
        factor = factorise_damped(self._matrix.take(free, 0).take(free, 1), least=1e-13)
        most, step = 1 + 10**8 // len(free) ** 2, np.empty(len(free))  # at a time, for Ctrl-C
        while not _head_for_optimum(factor.T, values, room, right, step, most):
            pass
        yield values


@kernel
def _head_for_optimum(
    upper: Floats, values: Floats, room: Box, right: Floats, step: Floats, most: int
) -> bool:
    for _ in range(most):
        substitute(upper, right, step)
        share, first = 1.0, -1
        for i in range(len(step)):
            end = room.high[i] if step[i] > 0 else room.low[i]
            if abs(end - values[i]) < share * abs(step[i]):
                share, first = abs((end - values[i]) / step[i]), i
        for i in range(len(step)):
            values[i] = min(max(values[i] + share * step[i], room.low[i]), room.high[i])
            right[i] *= 1 - share
        if first < 0:
            return True
        values[first], right[first] = room.high[first] if step[first] > 0 else room.low[first], 0.0
        remove(upper, first)
    return False
