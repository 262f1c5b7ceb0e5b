"""A loss with kinks that it does not declare is solved through its Moreau envelope,

    rounded(score) = min(loss(p) + (score - p)**2 / (2 * softness))   over p,

which is smooth and lies below it. Each stage lessens the softness. With the slopes s at a stage's
optimum, `rounded + softness * s**2 / 2` is the dual objective, which bounds the true minimum.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from separatrix.objective.loss import ElementwiseLoss
from separatrix.runtime.arrays import Floats
from separatrix.solvers.duality import primal
from separatrix.solvers.problem import Certificate, Problem, Solution, Solver, Stopping

_HALVINGS = 50
_STAGES = 14
_STAGE_STEPS = 60
_SHARPENING = 5


class Envelope:
    outputs = 1

    def __init__(self, loss: ElementwiseLoss, softness: float) -> None:
        self._loss, self._softness = loss, softness
        self._last: tuple[Floats, Floats, Floats, Floats] | None = None

    def _nearest(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """Return the ends of a tiny interval that holds each row's best p, by bisection."""
        if self._last and self._last[0] is score and (self._last[1] == y).all():
            return self._last[2:]
        slopes = self._loss.gradient(y, score)
        other = score - self._softness * slopes
        low, high = np.minimum(score, other), np.maximum(score, other)
        is_straight = self._loss.gradient(y, other) == slopes
        low[is_straight] = high[is_straight] = other[is_straight]
        rows = ~is_straight
        labels, own, below, above = (
            np.broadcast_to(a, rows.shape)[rows] for a in (y, score, low, high)
        )
        for _ in range(_HALVINGS if rows.any() else 0):
            middle = (below + above) / 2
            is_past = middle + self._softness * self._loss.gradient(labels, middle) > own
            below, above = np.where(is_past, below, middle), np.where(is_past, middle, above)
        low[rows], high[rows] = below, above
        self._last = score, y, low, high
        return low, high

    def value(self, y: Floats, score: Floats) -> Floats:
        nearest = self._nearest(y, score)[0]
        return self._loss.value(y, nearest) + (score - nearest) ** 2 / (2 * self._softness)

    def gradient(self, y: Floats, score: Floats) -> Floats:
        return (score - self._nearest(y, score)[0]) / self._softness

    def curvature(self, y: Floats, score: Floats) -> Floats:
        low, high = self._nearest(y, score)
        reach = 1e-9 * self._softness
        jump = self._loss.gradient(y, high + reach) - self._loss.gradient(y, low - reach)
        own = np.where(
            jump > 1e-3 * abs(self.gradient(y, score)) + 1e-6, np.inf, self._loss.curvature(y, low)
        )
        return 1 / (1 / own + self._softness)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return self._loss.best_constant(y, weights)


def by_envelopes(problem: Problem, coef: Floats, stopping: Stopping, solve: Solver) -> Solution:
    """Solve each stage by `solve`. Scores must be in units of about one."""
    loss, weights = cast(ElementwiseLoss, problem.loss), problem.weights
    upper, slopes = primal(problem, coef)
    softness = 1 / (np.average(abs(slopes[:, 0]), weights=weights) or 1.0)
    best, lower, gap, steps = coef, -np.inf, 1.0, 0
    for _ in range(_STAGES):
        rounded = replace(problem, loss=Envelope(loss, softness))
        goal = stopping.after(steps).at_most(_STAGE_STEPS)._replace(tolerance=1e-13)
        stage = solve(rounded, coef, goal)
        coef, steps = stage.coef, steps + stage.iterations
        if (value := primal(problem, coef)[0]) < upper:
            best, upper = coef, value
        if stage.certificate.gap <= 1e-10:
            value, slopes = primal(rounded, coef)
            lower = max(lower, value + softness / 2 * float(weights @ slopes[:, 0] ** 2))
        gap = min(float(abs(upper - lower) / (abs(upper) + 1e-300)), 1.0)
        if gap <= stopping.tolerance or stopping.is_spent(steps):
            break
        softness /= _SHARPENING
    certificate = Certificate(gap <= stopping.tolerance, gap, False, "envelopes", steps)
    return Solution(best, certificate, objective=upper)
