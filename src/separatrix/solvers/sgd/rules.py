"""A rule turns a batch's slopes into a step: plainly, or scaled by each column's past gradients."""

import math
from typing import NamedTuple

from separatrix.design.base import Storage
from separatrix.objective.elastic_net import soft_threshold
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, record
from separatrix.solvers.sgd import state as slots
from separatrix.solvers.sgd.state import State, assign, shrink

_GRADIENT, _MEAN, _SQUARE, _MEAN_WEIGHT, _SQUARE_WEIGHT, _LAST_STEP = range(6)


@record
class PlainStep(NamedTuple):
    l1: float
    l2: float
    has_intercept: bool

    def take_step(
        self, storage: Storage, rows: Indices, slopes: Floats, rate: float, state: State, ahead: int
    ) -> None:
        numbers = state.numbers
        shrink(state, max(0.0, 1 - rate * self.l2))
        for r in range(len(rows)):
            if slopes[r] != 0:
                pace = numbers[slots.INTERCEPT_PACE]
                numbers[slots.INTERCEPT] -= rate * slopes[r] * pace * self.has_intercept
                slopes[r] *= -rate / numbers[slots.SCALE]
                storage.add_scaled(rows[r], slopes[r : r + 1], state.vector, False, ahead)
                if numbers[slots.AVERAGED]:
                    slopes[r] *= numbers[slots.MASS]
                    storage.add_scaled(rows[r], slopes[r : r + 1], state.debt, False, ahead)
        if self.l1 > 0:
            numbers[slots.L1_DUE] += rate * self.l1
            for row in rows:
                for position in range(*storage.span(row)):
                    column, value = storage.entry(row, position)
                    if value != 0:
                        _pay_l1(state, column)


@helper
def _pay_l1(state: State, column: int) -> None:
    """Apply the cumulative L1 penalty that a column has yet to pay (Tsuruoka and others, 2009)."""
    before, paid = state.vector[column, 0] * state.numbers[slots.SCALE], state.l1_paid[column]
    if before != 0:
        due = state.numbers[slots.L1_DUE] + (paid if before > 0 else -paid)
        after = soft_threshold(before, max(0.0, due))
        assign(state, column, after)
        state.l1_paid[column] += after - before


@record
class AdaptiveStep(NamedTuple):
    """AdaGrad, RMSProp and Adam differ only in how their two running moments forget."""

    l1: float
    l2: float
    has_intercept: bool
    mean_memory: float
    square_memory: float
    square_gain: float
    corrects_start: bool

    def take_step(
        self, storage: Storage, rows: Indices, slopes: Floats, rate: float, state: State, ahead: int
    ) -> None:
        moments, now = state.moments, state.numbers[slots.STEPS] + 1
        for r in range(len(rows)):
            for position in range(*storage.span(rows[r])):
                column, value = storage.entry(rows[r], position)
                moments[column, _GRADIENT] += slopes[r] * value
            moments[-1, _GRADIENT] += slopes[r]
        for row in rows:
            for position in range(*storage.span(row)):
                column, value = storage.entry(row, position)
                own = moments[column]
                if value != 0 and own[_LAST_STEP] < now:
                    # A column pays the penalty of all the steps that it sat out.
                    waited = now - own[_LAST_STEP]
                    own[_LAST_STEP] = now
                    coef = state.vector[column, 0]
                    own[_GRADIENT] += waited * self.l2 * coef
                    pace = rate * self.absorb(own)
                    moved = coef - pace * own[_MEAN] / own[_MEAN_WEIGHT]
                    assign(state, column, soft_threshold(moved, pace * waited * self.l1))
        own = moments[-1]
        pace = rate * self.absorb(own)
        state.numbers[slots.INTERCEPT] -= pace * own[_MEAN] / own[_MEAN_WEIGHT] * self.has_intercept

    def absorb(self, own: Floats) -> float:
        """Take a column's gradient into its moments. Return one over its typical size."""
        gradient, own[_GRADIENT] = own[_GRADIENT], 0.0
        own[_MEAN] = self.mean_memory * own[_MEAN] + (1 - self.mean_memory) * gradient
        own[_MEAN_WEIGHT] = self.mean_memory * own[_MEAN_WEIGHT] + (1 - self.mean_memory)
        own[_SQUARE] = self.square_memory * own[_SQUARE] + self.square_gain * gradient * gradient
        own[_SQUARE_WEIGHT] = self.square_memory * own[_SQUARE_WEIGHT] + self.square_gain
        square = own[_SQUARE] / own[_SQUARE_WEIGHT] if self.corrects_start else own[_SQUARE]
        return 1 / (math.sqrt(square) + 1e-8)


Rule = PlainStep | AdaptiveStep
_ADAPTIVE = {
    "adagrad": (0.0, 1.0, 1.0, False),
    "rmsprop": (0.0, 0.99, 0.01, False),
    "adam": (0.9, 0.999, 0.001, True),
}


def make_rule(optimizer: str, l1: float, l2: float, has_intercept: bool) -> Rule:
    if optimizer == "sgd":
        return PlainStep(l1, l2, has_intercept)
    return AdaptiveStep(l1, l2, has_intercept, *_ADAPTIVE[optimizer])
