"""Training runs epochs of stochastic steps, and decides when to stop them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.design.base import Storage
from separatrix.objective.loss import ElementwiseLoss
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.threads import checkpoint
from separatrix.solvers.sampling import shuffle
from separatrix.solvers.sgd import state as slots
from separatrix.solvers.sgd.rules import Rule
from separatrix.solvers.sgd.state import State
from separatrix.solvers.sgd.steps import Schedule, run

_SLOWEST_RATE = 1e-6


class Plan(NamedTuple):
    loss: ElementwiseLoss
    rule: Rule
    schedule: Schedule
    batch_size: int
    average_from: float  # in rows seen; infinity for no averaging
    epochs: int
    tolerance: float | None
    patience: int
    seed: int | None  # None keeps the rows in order


class Outcome(NamedTuple):
    curve: list[float]  # each epoch's objective
    has_settled: bool


def train(
    design: Design,
    y: Floats,
    weights: Floats,
    rows: Indices,
    plan: Plan,
    state: State,
    validate: Callable[[Floats, float], float] | None,
    watch: Callable[[float], object],
) -> Outcome:
    """Train `state` in place, on these rows. Raise FloatingPointError if it diverges."""
    order, curve, slopes = rows.copy(), [], np.empty(min(plan.batch_size, len(rows)))
    seed = (plan.seed or 0) + int(state.numbers[slots.ROWS])
    best, stuck = math.inf, 0
    _set_paces(design, plan, len(slopes), state.numbers)
    mean_weight = float(weights.mean()) or 1.0
    # An epoch goes in pieces, so that Ctrl-C can stop it.
    piece = len(slopes) * (1 + int(0.03 * design.n_rows / design.pass_seconds(1)) // len(slopes))
    fixed = design.storage, plan.loss, plan.rule, y, weights
    for _ in range(plan.epochs):
        if plan.seed is not None:
            seed = shuffle(order, seed)
        total = 0.0
        for at in range(0, len(order), piece):
            checkpoint()
            part = order[at : at + piece]
            total += run(*fixed, part, plan.schedule, plan.average_from, state, slopes)
        curve.append(total / len(order) + _penalty(plan.rule, state))
        if not math.isfinite(curve[-1] + state.numbers.sum()):
            raise FloatingPointError
        cost = curve[-1] / mean_weight if validate is None else -validate(*state.latest())
        watch(abs(best - cost))
        stuck = stuck + 1 if plan.tolerance is not None and cost > best - plan.tolerance else 0
        best = min(best, cost)
        if stuck >= plan.patience:
            rate = plan.schedule.rate * state.numbers[slots.PACE]
            if not (plan.schedule.slows_when_stuck and rate > _SLOWEST_RATE):
                return Outcome(curve, True)
            state.numbers[slots.PACE] /= 5
            stuck = 0
    return Outcome(curve, False)


def _set_paces(design: Design, plan: Plan, batch_size: int, numbers: Floats) -> None:
    sample = design.all_rows[:: -(-design.n_rows // 64)].copy()
    filled, length = (each / len(sample) for each in _measure(design.storage, sample))
    numbers[slots.PACE] = 1 / (1 + length / (5 * batch_size)) if plan.schedule.suits_rows else 1.0
    # The "optimal" schedule starts with long steps. The intercept is in every row, so where the
    # columns are in few, it would jitter far more than they do.
    numbers[slots.FILLED] += design.n_rows * filled / design.n_features
    numbers[slots.SAMPLED] += design.n_rows
    share = numbers[slots.FILLED] / numbers[slots.SAMPLED] if plan.schedule.power == 1 else 1.0
    numbers[slots.INTERCEPT_PACE] = min(1.0, max(0.01, 10 * share))


@kernel
def _measure(storage: Storage, rows: Indices) -> tuple[int, float]:
    """Return these rows' count of non-zeros and sum of squares, however they are stored."""
    count, squares = 0, 0.0
    for row in rows:
        for position in range(*storage.span(row)):
            value = storage.entry(row, position)[1]
            count, squares = count + (value != 0), squares + value * value
    return count, squares


def _penalty(rule: Rule, state: State) -> float:
    """Return the penalty, which is not finite if any coefficient is not."""
    scale = float(state.numbers[slots.SCALE])
    squares = float(np.vdot(state.vector, state.vector)) * scale**2
    sizes = float(np.abs(state.vector).sum()) * scale if rule.l1 and math.isfinite(squares) else 0.0
    return rule.l2 * squares / 2 + rule.l1 * sizes
