"""Newton steps under a penalty with kinks that is known only by its proximal map.

Each step minimises `gradient . d + d' H d / 2 + nonsmooth(coef + d)` by FISTA (Beck and Teboulle,
2009), with a backtracking step length and with the momentum dropped whenever it points uphill.
"""

import numpy as np

from separatrix.runtime.threads import checkpoint
from separatrix.solvers.newton.conjugate_gradient import hessian_product
from separatrix.solvers.newton.loop import Step
from separatrix.solvers.problem import Point, Problem

_MOST_PRODUCTS = 5000
_REDUCTION = 1e-5  # of the first move's length, at which the model counts as solved


class ProximalGradientStep:
    name = "proximal-gradient"

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def __call__(self, point: Point) -> Step:
        penalty = self._problem.penalty
        multiply = hessian_product(self._problem.design, point.curvature, penalty.hessian_product)
        step = product = ahead = ahead_product = np.zeros(point.coef.shape)
        lipschitz, momentum, first_move = 1e-12, 0, 0.0
        for _ in range(_MOST_PRODUCTS):
            checkpoint()
            descended = point.coef + ahead - (point.gradient + ahead_product) / lipschitz
            trial = penalty.prox(descended, 1 / lipschitz) - point.coef
            trial_product, move = multiply(trial), trial - ahead
            length = float(np.linalg.norm(move))
            curvature = float(np.vdot(move, trial_product - ahead_product)) / (length**2 + 1e-300)
            if is_short := curvature <= lipschitz:
                first_move = first_move or length * lipschitz
                momentum = 0 if np.vdot(move, trial - step) < 0 else momentum + 1
                share = momentum / (momentum + 3)
                ahead = trial + share * (trial - step)
                ahead_product = trial_product + share * (trial_product - product)
                step, product = trial, trial_product
            else:
                lipschitz = 2 * curvature
            rounding = 1e-14 * float(np.linalg.norm(point.coef))
            if is_solved := is_short and length <= _REDUCTION * first_move / lipschitz + rounding:
                break
        change = penalty.nonsmooth_change(point.coef, point.coef + step)
        decrease = -float(np.vdot(point.gradient + product / 2, step)) - change
        # An unfinished solve may have left most of the model's decrease unseen.
        return Step(step, decrease if is_solved else max(decrease, point.magnitude))
