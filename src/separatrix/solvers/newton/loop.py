"""Newton's method asks a stepper for `d = -H^-1 gradient`, and searches along that direction.

A fit has converged when two things are small. The gap, which the stepper estimates from the
decrease that its quadratic model promises, says that the objective is right. The movement, the
most that any one coefficient's step would change any score, says that the coefficients are: a
rare flag can be far from its optimum and add almost nothing to the gap.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from separatrix.objective.loss import has_margins, is_residual, softness_of
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import sampled
from separatrix.solvers.newton import separation
from separatrix.solvers.newton.line_search import ROUNDING, Damping, search
from separatrix.solvers.problem import Certificate, Point, Problem, Solution, Stopping

_POLISHING_STEPS = 2
_RATE_WINDOW = 6


class Step(NamedTuple):
    direction: Floats
    gap: float  # an estimate of how far the objective is above its minimum


class Stepper(Protocol):
    name: str

    def __call__(self, point: Point) -> Step: ...


class _ConvergenceTest:
    """The convergence test weighs each step against the tolerance."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self._problem, self._tolerance = problem, max(tolerance, ROUNDING**2)
        self._estimates: list[float] = []
        self._polishing = 0.0
        self.gap = self.movement = math.inf

    def _least_value(self, point: Point) -> float:
        """Return what to measure the gap by if the fit is exact, and so leaves no objective."""
        problem = self._problem
        if is_residual(problem.loss):  # Its targets are in units of about one.
            return 1e-12 * problem.weights.sum() if problem.penalty.is_costless else 1e-300
        if softness_of(problem.loss) is not None or problem.loss.outputs > 1:
            return 1e-300
        size = problem.movement(point.coef)  # Rounding leaves errors in proportion to it.
        return 1e-18 * size**2 * float(sampled(point.curvature).sum()) + 1e-300

    def consider(self, point: Point, step: Step) -> None:
        self.gap = estimate = abs(step.gap) / max(point.magnitude, self._least_value(point))
        self.movement = self._problem.movement(step.direction)
        self._estimates.append(estimate)
        if len(self._estimates) > 2 * _RATE_WINDOW and estimate > ROUNDING:
            # If steps shrink slowly, this one is the first term of a long geometric series.
            rate = (estimate / (self._estimates[-1 - _RATE_WINDOW] + 1e-300)) ** (1 / _RATE_WINDOW)
            self.gap /= 1 - min(rate, 0.99)

    @property
    def is_close(self) -> bool:
        return self.gap <= max(self._tolerance, ROUNDING)

    def is_settled(self, point: Point, step: Step) -> bool:
        if self.movement <= 3 * math.sqrt(self._tolerance):
            return True
        # Along nearly flat directions coefficients can drift for long, and no score notices. But
        # while one does move, go on: a huge outlier's curvature can hide a large gap.
        changes, scores = (np.abs(self._scores(each)) for each in (step.direction, point.coef))
        self._polishing += 1 if (changes < 0.1 + 1e-4 * scores).all() else _POLISHING_STEPS / 300
        return self._polishing > _POLISHING_STEPS

    def _scores(self, coef: Floats) -> Floats:
        coef = coef - coef.mean(axis=1, keepdims=True) if coef.shape[1] > 1 else coef
        return self._problem.design.multiply(coef)


class NewtonState(NamedTuple):
    """A run under another penalty can go on from this end of a converged run."""

    loss: tuple[float, Floats, Floats]  # as in `Point`
    coef: Floats
    stepper: Stepper


def newton(
    problem: Problem, stepper: Stepper, point: Point, stop: Stopping, damping: Damping | None = None
) -> Solution:
    test, damping = _ConvergenceTest(problem, stop.tolerance), damping or Damping(problem)
    unbounded, iterations = problem.penalty.is_absent and has_margins(problem.loss), 0
    vanished = 1e-12 * point.value

    def finish(coef: Floats, converged: bool) -> Solution:
        state = NewtonState(point.loss, point.coef, stepper) if converged and point.loss else None
        certificate = Certificate(converged, test.gap, False, stepper.name, iterations)
        return Solution(coef, certificate, objective=point.value, state=state)

    while True:
        if unbounded and (found := separation.complete(problem, point, stop.tolerance)):
            test.gap = 1.0
            return finish(point.coef, False)._replace(separation=found)
        step = stepper(damping.apply(point))
        test.consider(point, step)
        is_trusted = test.is_close and not damping.is_active
        if iterations >= stop.max_iterations:
            return finish(point.coef, is_trusted and test.is_settled(point, step))
        iterations += 1
        if is_trusted and test.is_settled(point, step):
            coef = point.coef + step.direction if test.movement < 1 else point.coef
            if problem.is_piecewise:  # Even a short step can cross a kink that the model can't see.
                coef = search(problem, point, step.direction, test.movement)[0].coef
            stop.watch(coef.copy, test.gap)
            found = separation.overshot(problem, point) if unbounded else None
            return finish(coef, found is None)._replace(separation=found)
        better, length = search(problem, point, step.direction, test.movement)
        # If every other row is fitted exactly, the gap stays as large as the objective.
        may_separate = unbounded and (is_trusted or point.value < vanished)
        if may_separate and (found := separation.quasi_complete(problem, step.direction)):
            return finish(better.coef, False)._replace(separation=found)
        if length == 0 and not damping.is_active:
            return finish(point.coef, is_trusted)
        damping.learn(problem, point, better, length)
        if test.is_close:
            damping.relax()
        point = better
        if stop.watch(point.coef.copy, test.gap) or iterations == stop.max_iterations:
            return finish(point.coef, False)
