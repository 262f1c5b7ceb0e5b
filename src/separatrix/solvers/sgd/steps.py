"""Stochastic gradient descent repeats `coef -= rate * (slope * row + penalty's gradient)`.

The compiled run over some rows is written once, for every loss, storage and rule.
"""

import math
from typing import NamedTuple

from separatrix.design.base import Storage
from separatrix.design.compiled import fetch_ahead
from separatrix.objective.loss import ElementwiseLoss
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.intrinsics import prefetch
from separatrix.solvers.sgd import state as slots
from separatrix.solvers.sgd.rules import Rule
from separatrix.solvers.sgd.state import State

_STEEPEST = 1e12


class Schedule(NamedTuple):
    """The rate at step t, from 1, is `rate / (delay + t)**power`."""

    rate: float
    delay: float = 0.0
    power: float = 0.0
    # 1 or 2: the passive-aggressive step, which just undoes the row's loss, with `rate` as its C.
    aggression: int = 0
    slows_when_stuck: bool = False
    suits_rows: bool = False  # whether to lower the rate for long rows


@kernel
def run(
    storage: Storage,
    loss: ElementwiseLoss,
    rule: Rule,
    y: Floats,
    weights: Floats,
    order: Indices,
    schedule: Schedule,
    average_from: float,
    state: State,
    slopes: Floats,
) -> float:
    """Step on batches as long as `slopes`. Return the weighted loss, each row's before its step."""
    numbers, total, lead = state.numbers, 0.0, storage.lead()
    for first in range(0, len(order), len(slopes)):
        rows = order[first : first + len(slopes)]
        for r in range(len(rows)):
            row, later = rows[r], fetch_ahead(storage, order, first + r, lead)
            prefetch(y, later)
            prefetch(weights, later)
            storage.dot(row, state.vector, slopes[r : r + 1])
            score = slopes[r] * numbers[slots.SCALE] + numbers[slots.INTERCEPT]
            value, slope = loss.value(y[row], score), loss.gradient(y[row], score)
            total += weights[row] * value
            if schedule.aggression:
                slope *= _aggressive_rate(storage, row, value, schedule) / schedule.rate
            slopes[r] = weights[row] * min(max(slope, -_STEEPEST), _STEEPEST) / len(rows)
        age, rate = schedule.delay + numbers[slots.STEPS] + 1, schedule.rate * numbers[slots.PACE]
        if schedule.power == 0.25:  # A general power would cost more than a row.
            rate /= math.sqrt(math.sqrt(age))
        elif schedule.power:
            rate /= age if schedule.power == 1 else age**schedule.power
        next_row = order[min(first + len(rows), len(order) - 1)]
        rule.take_step(storage, rows, slopes, rate, state, next_row)
        numbers[slots.STEPS] += 1
        numbers[slots.ROWS] += len(rows)
        if numbers[slots.ROWS] >= average_from:
            numbers[slots.MASS] += numbers[slots.SCALE]
            numbers[slots.INTERCEPT_SUM] += numbers[slots.INTERCEPT]
            numbers[slots.AVERAGED] += 1
    return total


@helper
def _aggressive_rate(storage: Storage, row: int, value: float, schedule: Schedule) -> float:
    length = 0.0
    for position in range(*storage.span(row)):
        length += storage.entry(row, position)[1] ** 2
    if schedule.aggression == 2:
        return value / (length + 0.5 / schedule.rate)
    return min(schedule.rate, value / length) if length > 0 else 0.0
