"""Huber's regression estimates its scale s beside the coefficients, by minimising

    sum(weights * s * (1 / 2 + huber(residuals / s))) + penalty.

Newton's method usually solves this with the scale set to its best at every point. It is slow when
the scale is nearly free to vanish. Then each round fits at one scale, and takes a secant step
toward a scale that is the best for its own residuals. If enough rows can be fitted exactly, the
best scale is zero, where the loss is the absolute error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import kernel
from separatrix.solvers.problem import Point, Problem, Solution, Stopping

_LARGEST_FALL = 30  # A fit is a good start for a scale that is at most this many times smaller.
_LEAST_FREE_SCALE = 1 / 300  # as a share of the first
_ROUNDING = 1e-14  # Residuals below this share of a typical target mean an exact fit.
_MOST_ROUNDS = 100

# This solves a problem whose residuals have about a given scale, from any given coefficients. The
# flag lets the scale move, as in `FreeScale`.
Solve = Callable[[Problem, float, Floats | None, Stopping, bool], Solution]


class _Fit(NamedTuple):
    solution: Solution
    scale: float
    best_scale: float  # for its residuals
    value: float
    slope: float  # of the value, in the scale


@kernel
def _inlier_sums(residuals: Floats, weights: Floats, limit: float) -> tuple[float, float, float]:
    """Return the inliers' weighted squares, and the outliers' weight and weighted sizes."""
    squares = mass = sizes = 0.0
    for i in range(len(residuals)):
        size = abs(residuals[i])
        squares += weights[i] * size * size if size <= limit else 0.0
        mass += 0.0 if size <= limit else weights[i]
        sizes += 0.0 if size <= limit else weights[i] * size
    return squares, mass, sizes


def best_scale(residuals: Floats, weights: Floats, epsilon: float) -> float:
    """Return the s at which the residuals over s, clipped to epsilon, have a mean square of 1."""
    scale, total = math.inf, float(weights.sum())
    while True:  # This is Newton's method on the square, and falls to the root in a few steps.
        squares, mass, _ = _inlier_sums(residuals, weights, epsilon * scale)
        room = total - epsilon**2 * mass
        if not (room > 0 and (lower := math.sqrt(squares / room)) < scale):
            return scale
        scale = lower


@dataclass(frozen=True)
class FreeScale(Problem):
    """Huber's problem in units of a rough scale, where each point takes its own best scale."""

    def _at(self, scores: Floats) -> tuple[Slack, float]:
        """Return the loss at the best scale, and the scale's own cost."""
        assert isinstance(self.loss, Slack)
        scale = best_scale(self.y - scores[:, 0], self.weights, self.loss.cap)
        scale = max(scale, _LEAST_FREE_SCALE)
        return self.loss._replace(softness=scale), scale * float(self.weights.sum()) / 2

    def evaluate(self, coef: Floats) -> Point:
        loss, cost = self._at(self.design.multiply(coef))
        value, gradient, curvature = self.design.differentiate(loss, self.y, self.weights, coef)
        return self.penalise(coef, (value + cost, gradient, curvature))

    def loss_and_slopes(self, scores: Floats) -> tuple[float, Floats]:
        loss, cost = self._at(scores)
        value, slopes = self.design.loss_and_slopes(loss, self.y, self.weights, scores)
        return value + cost, slopes


def with_scale(
    problem: Problem, start: Floats | None, stopping: Stopping, solve: Solve
) -> Solution:
    """Minimise over the scale too. The problem's loss is `Slack.huber` at a scale of 1."""
    assert isinstance(problem.loss, Slack)
    epsilon, weights, total = problem.loss.cap, problem.weights, float(problem.weights.sum())
    tolerance, spent = max(stopping.tolerance, 1e-14), 0

    def solve_at(scale: float, coef: Floats | None, accuracy: float, is_free: bool) -> Solution:
        nonlocal spent
        loss = Slack.huber(epsilon * scale) if scale else Slack.tube(0.0)
        fixed = replace(problem, loss=loss, weights=weights * (1 / scale if scale else epsilon))
        goal = stopping.after(spent)._replace(tolerance=accuracy)
        solution = solve(fixed, scale, coef, goal, is_free)
        spent += solution.iterations
        return solution

    def residuals_of(coef: Floats) -> Floats:
        return problem.y - problem.design.multiply(coef)[:, 0]

    def fit_at(scale: float, coef: Floats | None, accuracy: float) -> _Fit:
        solution = solve_at(scale, coef, accuracy, False)
        residuals = residuals_of(solution.coef)
        squares, mass, sizes = _inlier_sums(residuals, weights, epsilon * scale)
        if scale:
            pulls = squares / scale**2 + epsilon**2 * mass
            value = (scale * (total - epsilon**2 * mass) + squares / scale) / 2 + epsilon * sizes
        else:  # The slopes of the rows that are fitted exactly are known only to the solver.
            assert solution.slopes is not None
            pulls = epsilon**2 * float(weights @ solution.slopes[:, 0] ** 2)
            value = epsilon * sizes
        slope, value = (total - pulls) / 2, value + problem.penalty.value(solution.coef)
        return _Fit(solution, scale, best_scale(residuals, weights, epsilon), value, slope)

    def finish(fit: _Fit, gap: float, converged: bool) -> Solution:
        own = fit.solution.certificate
        changes = {"converged": converged and own.converged, "gap": own.gap + gap, "proven": False}
        return fit.solution._replace(state=None).amend(iterations=spent, **changes)

    level = np.median(problem.y) * problem.design.intercept
    residuals = problem.y - level if start is None else residuals_of(start)
    scale = best_scale(residuals, weights, epsilon) or float(abs(residuals).mean())
    if not scale or epsilon == 1:
        return finish(fit_at(0.0, None, tolerance), 0.0, True)
    joint = solve_at(scale, start, tolerance, True)
    start, floor = joint.coef, scale * _LEAST_FREE_SCALE
    scale = max(best_scale(residuals_of(start), weights, epsilon), floor)
    if (joint.certificate.converged and scale > floor) or stopping.is_spent(spent):
        return joint._replace(state=None).amend(
            converged=joint.certificate.converged and scale > floor
        )
    low, high, accuracy, last, absolute = 0.0, math.inf, 1e-2, None, None
    for _ in range(_MOST_ROUNDS):
        fit = fit_at(scale, last.solution.coef if last else start, max(accuracy, tolerance))
        guess, is_accurate = _secant(last, fit), accuracy <= tolerance
        gap = abs(fit.slope * (guess - scale)) / fit.value
        if is_accurate:  # A rough fit may be wrong about the side.
            low, high = (low, scale) if fit.slope > 0 else (scale, high)
        is_settled = is_accurate and abs(guess - scale) <= 3 * math.sqrt(tolerance) * scale
        if is_settled or stopping.is_spent(spent):
            return finish(fit, gap, is_settled)
        if not low and guess < scale / (_LARGEST_FALL if last else 1e6):
            absolute = absolute or fit_at(0.0, None, tolerance)
            if absolute.slope >= 0 or absolute.best_scale <= _ROUNDING * np.median(abs(problem.y)):
                return finish(absolute, 0.0, True)
            # By convexity, no scale does better than the tangent does at zero.
            gap = 1 - (fit.value - scale * fit.slope) / absolute.value
            if is_accurate and gap <= tolerance:
                return finish(absolute, max(gap, 0.0), True)
            accuracy = 0.0
        guess = max(guess, scale / _LARGEST_FALL)
        guess = guess if low < guess < high else (low + min(high, 3 * scale)) / 2
        accuracy = min(accuracy, (guess / scale - 1) ** 4 / 100)
        scale, last = guess, fit
    return finish(fit, gap, False)


def _secant(last: _Fit | None, fit: _Fit) -> float:
    """Return the scale that would be its own best, if the best changes linearly."""
    if last is None or last.scale == fit.scale:
        return fit.best_scale
    rate = min(max((fit.best_scale - last.best_scale) / (fit.scale - last.scale), 0.0), 0.999)
    return fit.scale + (fit.best_scale - fit.scale) / (1 - rate)
