"""The inner solver for L1 penalties: a quadratic plus sum(l1 * |target|).

Coordinate descent finds which coefficients are zero, but crawls where columns are correlated. So it
alternates with linear algebra on the others, whose signs make the penalty linear.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix.objective.penalty import soft_threshold
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel, record
from separatrix.solvers.factors import factorise_damped, remove, solve

_SWEEPS = 16


class Quadratic(Protocol):
    """A Hessian H, in whichever form is affordable."""

    diagonal: Floats
    periods: Indices  # powers of two: each coordinate is visited in one of so many sweeps

    def multiply(self, change: Floats) -> Floats: ...

    def tracker(self, slopes: Floats) -> Any:
        """A record with `slope_of` and `move`, which updates these slopes as coordinates move."""

    def proposals(
        self, free: Indices, values: Floats, signs: Floats, right: Floats
    ) -> Iterator[Floats]:
        """New values for the free coordinates, toward solving H step = right, best first.

        None may cross zero against its sign.
        """


@kernel
def _sweep(tracker: Any, diagonal: Floats, l1: Floats, target: Floats, periods: Indices) -> None:
    for sweep in range(_SWEEPS):
        for i in range(len(target)):
            is_due = (sweep + i) & (periods[i] - 1) == 0 and (target[i] != 0 or sweep % 4 == 0)
            if diagonal[i] <= 0:
                target[i] = 0.0 if l1[i] > 0 else target[i]
            elif sweep == 0 or is_due:
                pull = target[i] * diagonal[i] - tracker.slope_of(i)
                best = soft_threshold(pull, l1[i]) / diagonal[i]
                if best != target[i]:
                    tracker.move(i, best - target[i])
                    target[i] = best


class Lasso:
    """Holds the best target so far, and how much lower it is than the start."""

    def __init__(self, quadratic: Quadratic, start: Floats, gradient: Floats, l1: Floats) -> None:
        self._quadratic, self._start, self._gradient, self._l1 = quadratic, start, gradient, l1
        self.target, self._slopes, self.decrease = start, gradient, 0.0

    def improve(self) -> float:
        """Run one round, and return its gain."""
        quadratic, l1, before = self._quadratic, self._l1, self.decrease
        target = self.target.copy()
        _sweep(quadratic.tracker(self._slopes), quadratic.diagonal, l1, target, quadratic.periods)
        self._offer(target)
        free = np.flatnonzero((self.target != 0) | (l1 == 0))
        if len(free):
            values = self.target[free]
            signs = np.sign(values) * (l1[free] > 0)
            right = -(self._slopes[free] + l1[free] * signs)
            for proposal in quadratic.proposals(free, values, signs, right):
                target = self.target.copy()
                target[free] = proposal
                if self._offer(target):
                    break
        return self.decrease - before

    def _offer(self, target: Floats) -> bool:
        change = target - self._start
        slopes = self._gradient + self._quadratic.multiply(change)
        rise = (self._gradient + slopes) @ change / 2 + self._l1 @ (abs(target) - abs(self._start))
        if -rise >= self.decrease:
            self.target, self._slopes, self.decrease = target, slopes, -float(rise)
        return self.target is target


def arrivals(values: Floats, signs: Floats, step: Floats) -> Floats:
    """The share of the step after which each value reaches zero; infinity if it never does."""
    return np.divide(-values, step, out=np.full(len(step), np.inf), where=step * signs < 0)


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
        self, free: Indices, values: Floats, signs: Floats, right: Floats
    ) -> Iterator[Floats]:
        """Head for the exact optimum. Whatever reaches zero on the way stays there."""
        factor = factorise_damped(self._matrix.take(free, 0).take(free, 1), least=1e-13)
        for _ in range(len(free) + 1):
            step = solve(factor, right)
            shares = arrivals(values, signs, step)
            first = int(shares.argmin())
            if shares[first] >= 1:
                yield values + step
                return
            share = max(shares[first], 0.0)
            values, right = values + share * step, (1 - share) * right
            values[first] = right[first] = 0.0
            remove(factor.T, first)
