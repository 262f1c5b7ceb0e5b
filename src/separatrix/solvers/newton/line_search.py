"""A backtracking line search, and damping, keep Newton's method safe far from the optimum.

A step of length t must meet Armijo's condition, `f(coef + t d) <= f(coef) + 1e-4 t gradient . d`.
"""

import numpy as np
from scipy.optimize import brentq

from separatrix.objective.softmax import total_curvature
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import each, total
from separatrix.solvers.problem import Point, Problem

# Relative changes of the objective below this are lost in the rounding of its sum.
ROUNDING = 1e-14
_LONGEST_MOVEMENT = 1e3
_FIRST_DAMPING = 100.0


def search(
    problem: Problem, start: Point, direction: Floats, movement: float
) -> tuple[Point, float]:
    """Return a lower point along the direction, and the step's length, which is 0 if none is."""
    penalty = problem.penalty
    slope = float(np.vdot(start.gradient, direction))
    if not penalty.is_smooth:
        slope += penalty.nonsmooth_change(start.coef, start.coef + direction)
    length = 1.0
    for attempt in range(60):
        point = problem.evaluate(start.coef + length * direction)
        rise = point.value - start.value
        if rise <= 1e-4 * length * slope + ROUNDING * start.magnitude:
            break
        # Huge terms that cancel in the scores spoil the objective's digits sooner than its slope's.
        is_rounding = penalty.is_smooth and abs(rise) <= 1e-7 * start.magnitude
        if is_rounding and abs(np.vdot(point.gradient, direction)) <= -0.3 * slope:
            break
        if attempt == 0 and problem.is_piecewise and penalty.is_smooth:
            length = _lowest_along(problem, start.coef, direction)
            continue
        parabola = -slope * length / (2 * (rise - slope * length) + 1e-300)
        length *= min(0.5, parabola) if parabola > 0.1 else 0.1
        length = min(length, _LONGEST_MOVEMENT / (movement + 1e-300))
    else:
        return start, 0.0
    # Far from the optimum the loss flattens as it falls, and the model's step is much too short.
    still_steep = 0.2 * slope
    while length >= 1 and penalty.is_smooth and np.vdot(point.gradient, direction) < still_steep:
        further = problem.evaluate(start.coef + 2 * length * direction)
        if not further.value < point.value or length > 32:
            break
        point, length, still_steep = further, 2 * length, 0.05 * slope
    return point, length


def _lowest_along(problem: Problem, coef: Floats, direction: Floats) -> float:
    """Return the length at which the slope is zero, since no parabola fits a line across kinks."""
    scores, changes = problem.design.multiply(coef), problem.design.multiply(direction)
    product = problem.penalty.hessian_product(direction)
    first, second = np.vdot(product, coef), np.vdot(product, direction)

    def loss_slope(own: Problem, scores: Floats, changes: Floats, length: float) -> float:
        return float(np.vdot(own.loss_and_slopes(scores + length * changes)[1], changes))

    def slope(length: float) -> float:
        return float(total(loss_slope, problem, scores, changes, length) + first + length * second)

    try:
        return brentq(slope, 0, 1, xtol=1e-300, rtol=0.02, disp=False)
    except ValueError:  # Rounding has hidden the change of sign.
        return 0.5


class Damping:
    """Damping gives flat rows extra curvature, once a step has overshot.

    A row far from the boundary has curvature near exp(-distance), so the quadratic model sees no
    harm in throwing it across. Every row gets a barrier's curvature, 1 / distance**2, as in an
    interior-point method, in proportion to the last decrease, so that it fades at the end. And a
    row that did jump across keeps the curvature that it passed, lest it jump straight back.
    """

    def __init__(self, problem: Problem) -> None:
        self._weights = problem.weights[:, None]
        self._factor = self._strength = 0.0
        self._curvature = np.empty(0)

    @property
    def is_active(self) -> bool:
        return self._strength > 0

    def relax(self) -> None:
        self._strength = 0.0

    def learn(self, problem: Problem, start: Point, end: Point, length: float) -> None:
        if problem.is_piecewise and problem.penalty.is_smooth:
            return  # Its line search stops at the first rows that matter.
        raised = min(max(_FIRST_DAMPING, 4 * self._factor), 1e6)
        self._factor = raised if length < 1 else self._factor / 3
        self._strength = self._factor * (start.value - end.value)
        if self.is_active:
            middle = (start.coef + end.coef) / 2
            midway = each(lambda own: own.evaluate(middle).curvature, problem)
            before, between, after = map(total_curvature, (start.curvature, midway, end.curvature))
            crossed = between > 1.2 * np.maximum(before, after)
            self._curvature = np.where(crossed[:, None], midway, end.curvature)

    def apply(self, point: Point) -> Point:
        if not self.is_active:
            return point
        weights = self._weights
        distance = np.log(point.curvature / (weights + 1e-300) + 1e-300)
        barrier = self._strength / weights.sum() * weights / (1 + distance**2)
        return point._replace(curvature=self._curvature + barrier)
