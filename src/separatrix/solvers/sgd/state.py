"""A model in training is stored so that a step costs only a row's entries.

The coefficients are `scale * vector`, so shrinking them all is one product. Their sum over the
steps, for averaging, is `mass * vector - debt`, which changes only where the vector does.
"""

from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper

# The places in `numbers`. FILLED over SAMPLED is the share of non-zeros in the rows so far.
SCALE, MASS, INTERCEPT, INTERCEPT_SUM, AVERAGED, STEPS, ROWS, L1_DUE = range(8)
PACE, INTERCEPT_PACE, FILLED, SAMPLED = range(8, 12)
_SMALLEST_SCALE = 1e-6


class State(NamedTuple):
    vector: Floats  # a column
    debt: Floats  # empty without averaging
    l1_paid: Floats  # empty without an L1 part
    moments: Floats  # a row for each column, then the intercept; empty for plain steps
    numbers: Floats

    @classmethod
    def start(
        cls, coef: Floats, intercept: float, averages: bool, has_l1: bool, is_adaptive: bool
    ) -> State:
        numbers, size = np.zeros(12), len(coef)
        numbers[[SCALE, INTERCEPT]] = 1, intercept
        moments = np.zeros(((size + 1) * is_adaptive, 6))
        debt, l1_paid = np.zeros((size * averages, 1)), np.zeros(size * has_l1)
        return cls(coef[:, None].copy(), debt, l1_paid, moments, numbers)

    def copy(self) -> State:
        return State(*(each.copy() for each in self))

    def latest(self) -> tuple[Floats, float]:
        return self.numbers[SCALE] * self.vector[:, 0], float(self.numbers[INTERCEPT])

    def result(self) -> tuple[Floats, float]:
        """Return the averaged coefficients and intercept once there are any, or else the latest."""
        count = self.numbers[AVERAGED]
        if not count:
            return self.latest()
        total = self.numbers[MASS] * self.vector - self.debt
        return total[:, 0] / count, float(self.numbers[INTERCEPT_SUM] / count)


@helper
def shrink(state: State, factor: float) -> None:
    numbers = state.numbers
    numbers[SCALE] *= factor
    if numbers[SCALE] < _SMALLEST_SCALE:
        for j in range(len(state.debt)):
            state.debt[j, 0] -= numbers[MASS] * state.vector[j, 0]
        for j in range(len(state.vector)):
            state.vector[j, 0] *= numbers[SCALE]
        numbers[SCALE], numbers[MASS] = 1.0, 0.0


@helper
def assign(state: State, column: int, value: float) -> None:
    """Set one coefficient."""
    value /= state.numbers[SCALE]
    if state.numbers[AVERAGED]:
        state.debt[column, 0] += state.numbers[MASS] * (value - state.vector[column, 0])
    state.vector[column, 0] = value
