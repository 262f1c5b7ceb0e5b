"""The Newton loop: ask a stepper for a direction, search along it, and judge the result.

A fit has converged when two things are small. The gap, which the stepper estimates from the
decrease that its quadratic model promises, says that the objective is right. The movement, the
most that any one coefficient's step would change any score, says that the coefficients are: a
rare flag can be far from its optimum and add almost nothing to the gap.
"""

import math
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from separatrix.objective.softmax import total_curvature
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Certificate, Point, Problem, Solution, Stopping
from separatrix.solvers.separation import complete_separation, quasi_separation

# Relative changes of the objective below this are lost in the rounding of its sum.
ROUNDING = 1e-14
_LONGEST_MOVEMENT = 1e3
_POLISHING_STEPS = 2


class Step(NamedTuple):
    direction: Floats
    gap: float  # an estimate of how far the objective is above its minimum


class Stepper(Protocol):
    name: str

    @property
    def is_dear(self) -> bool:
        """Whether a step costs many passes, so that one more to improve it pays."""

    def __call__(self, point: Point) -> Step: ...


def newton(problem: Problem, stepper: Stepper, point: Point, stopping: Stopping) -> Solution:
    reach = problem.design.survey.reach[:, None]
    tolerance, last_gap = max(stopping.tolerance, ROUNDING**2), math.inf
    unbounded, separation = problem.penalty.is_absent, None
    polishing = 0
    for iteration in count():
        if unbounded and (separation := complete_separation(problem, point, tolerance)):
            coef, gap, converged = separation.direction, math.inf, False
            break
        direction, gap = stepper(point)
        coef, gap = point.coef, max(gap, 0.0) / max(point.value, 1e-300)
        movement = float((np.abs(direction) * reach).max())
        converged = gap <= max(tolerance, ROUNDING)
        settled = movement <= 3 * math.sqrt(tolerance)
        if converged and not settled and np.abs(problem.design.multiply(direction)).max() < 0.1:
            # Along nearly flat directions coefficients can drift for long, and no score notices.
            polishing += 1
            settled = polishing > _POLISHING_STEPS
        if converged and settled:
            if iteration < stopping.max_iterations:
                coef, iteration = coef + direction, iteration + 1  # too short a step to go wrong
                stopping.watch(coef.copy, gap)
            break
        if converged and unbounded and (separation := quasi_separation(problem, direction)):
            coef, converged = coef + direction, False
            break
        if last_gap <= gap <= ROUNDING:
            break
        if iteration >= stopping.max_iterations:
            converged = False
            break
        better = _search(problem, point, direction, movement)
        if better is None:
            break
        if stepper.is_dear and movement > 2 and iteration > 0:
            better = _with_crossed_curvature(problem, point, better)
        point, last_gap = better, gap
        if stopping.watch(point.coef.copy, gap) or iteration + 1 >= stopping.max_iterations:
            coef, iteration, converged = point.coef, iteration + 1, False
            break
    return Solution(coef, Certificate(converged, gap, False, stepper.name, iteration), separation)


def _search(problem: Problem, start: Point, direction: Floats, movement: float) -> Point | None:
    """Backtrack until the objective falls enough, or go further while it keeps falling."""
    penalty = problem.penalty
    slope = float(np.vdot(start.gradient, direction))
    if not penalty.is_smooth:
        slope += penalty.kinked_change(start.coef, start.coef + direction)
    length = 1.0
    for _ in range(60):
        point = problem.evaluate(start.coef + length * direction)
        rise = point.value - start.value
        if rise <= 1e-4 * length * slope + ROUNDING * start.value:
            break
        parabola = -slope * length / (2 * (rise - slope * length))
        length *= min(0.5, parabola) if parabola > 0.1 else 0.1
        length = min(length, _LONGEST_MOVEMENT / movement)
    else:
        return None
    # Far from the optimum the loss flattens as it falls, and the model's step is much too short.
    if length == 1 and penalty.is_smooth and np.vdot(point.gradient, direction) < 0.2 * slope:
        further = problem.evaluate(start.coef + 2 * direction)
        if further.value < point.value:
            return further
    return point


def _with_crossed_curvature(problem: Problem, start: Point, end: Point) -> Point:
    """Lend each row the curvature that it has just stepped over.

    A row that jumps from one flat side of the loss to the other would jump straight back.
    """
    middle = problem.evaluate((start.coef + end.coef) / 2).curvature
    before, between, after = (total_curvature(c) for c in (start.curvature, middle, end.curvature))
    crossed = between > 1.2 * np.maximum(before, after)
    return end._replace(curvature=np.where(crossed[:, None], middle, end.curvature))
