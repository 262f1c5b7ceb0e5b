"""A proximal Newton step, for a penalty with kinks, minimises the loss's quadratic model:

    gradient . d + d' H d / 2 + nonsmooth(coef + d).

Under an L1 penalty or bounds, that is a lasso. Flat vectors here go output by output.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from separatrix.design.columns import Columns, ColumnTracker
from separatrix.objective.elastic_net import Box
from separatrix.objective.softmax import hessian_diagonals
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.threads import checkpoint
from separatrix.solvers.linalg.factors import step_to_bound
from separatrix.solvers.linalg.hessian import GrowingSample, hessian_among
from separatrix.solvers.newton.conjugate_gradient import conjugate_gradients, hessian_product
from separatrix.solvers.newton.loop import Step
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.quadratic.coordinate_descent import Lasso, MatrixQuadratic

_MOST_ROUNDS = 20
_LONGEST_MOVEMENT = 10.0
_MOST_PARTITIONED = 5000
_MOST_PRODUCTS = 5000
_REDUCTION = 1e-5  # of the first move's length, at which the model counts as solved


class ProductQuadratic:
    """This model needs only products and columns of X, where the Hessian is too costly to form."""

    def __init__(self, problem: Problem, columns: Columns, point: Point, patience: int) -> None:
        self._columns, self._point, self._patience = columns, point, patience
        outputs, penalty = problem.loss.outputs, problem.elastic_net
        squares = problem.design.column_sums(hessian_diagonals(point.curvature), squared=True)
        # Where a column's rows are all flat, the model would send it far off: hold it back.
        needed = (np.abs(point.gradient) - penalty.l1) * problem.design.statistics.max_abs[:, None]
        l2 = np.maximum(penalty.l2, needed / _LONGEST_MOVEMENT - squares)
        self._product = hessian_product(problem.design, point.curvature, partial(np.multiply, l2))
        self._l2 = l2.ravel("F")
        self.diagonal = squares.ravel("F") + self._l2
        # Short columns are cheap to visit, and the likeliest to be nearly collinear.
        periods = 2 ** np.log2(np.clip(columns.lengths / 150, 1, 16)).astype(np.intp)
        self.periods = np.tile(periods, outputs)
        self.products = 0

    def multiply(self, change: Floats) -> Floats:
        self.products += 1
        return self._product(change.reshape(self._point.coef.shape, order="F")).ravel("F")

    def tracker(self, slopes: Floats) -> ColumnTracker:
        self.products += 8  # The sweeps will cost about this.
        return self._columns.tracker(self._point.curvature, self._l2, slopes)

    def proposals(
        self, free: Indices, values: Floats, bounds: Box, right: Floats
    ) -> Iterator[Floats]:
        """Yield ever shorter parts of a rough step, within bounds. The shortest is sure to help."""
        whole, scale = np.zeros(len(self.diagonal)), 1 / (self.diagonal[free] + 1e-200)

        def multiply(part: Floats) -> Floats:
            whole[free] = part
            # The damping bounds the step along flat directions, such as two equal columns.
            return self.multiply(whole)[free] + 1e-6 * part / scale

        precondition = partial(np.multiply, scale)
        step = conjugate_gradients(multiply, precondition, right, 0.03, self._patience)[0]
        shortest = values.copy()
        share = step_to_bound(shortest, step, *bounds)[0]
        for length in (1.0, 0.3, 0.05):
            if length > share:
                yield (values + length * step).clip(*bounds)
        yield shortest


class ProximalStep:
    name = "proximal-newton"

    def __init__(
        self, problem: Problem, sample_size: int, matrix_price: Callable[[int], float]
    ) -> None:
        """The Hessian of so many coefficients is written out once products have cost its price."""
        self._problem, self._matrix_price, self._products = problem, matrix_price, 0
        self.sample = GrowingSample(problem, sample_size)
        self._l1 = np.tile(problem.elastic_net.l1[:, 0], problem.loss.outputs)
        box = problem.elastic_net.bounds
        self._box = Box(*(np.tile(each, problem.loss.outputs) for each in box))
        is_unbounded = np.isinf(box.low) & np.isinf(box.high)
        self._can_shift = (problem.elastic_net.l2 == 0) & is_unbounded[:, None]

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._problem.design)

    def __call__(self, point: Point) -> Step:
        problem, start, gradient = self._problem, point.coef.ravel("F"), point.gradient.ravel("F")
        candidates = np.flatnonzero((start != 0) | (np.abs(gradient) >= 0.8 * self._l1))
        if not len(candidates):
            return Step(np.zeros_like(point.coef), 0.0)
        if problem.is_partitioned:  # Its columns are not at hand.
            change, gap = self._by_matrix(
                point, start, gradient, self._strongest(candidates, point)
            )
        elif self._matrix_price(len(candidates)) <= self._products:
            change, gap = self._by_matrix(point, start, gradient, candidates)
        else:
            change, gap = self._by_products(point, start, gradient)
        direction = change.reshape(point.coef.shape, order="F")
        if problem.loss.outputs > 1:
            # Shifting a feature's coefficients together changes no probability, and under pure L1
            # any median is a best shift. Always taking the lower makes the answer unique.
            target = point.coef + direction
            lower_median = np.sort(target, axis=1)[:, [(problem.loss.outputs - 1) // 2]]
            direction = target - lower_median * self._can_shift - point.coef
        return Step(direction, gap)

    def _strongest(self, candidates: Indices, point: Point) -> Indices:
        """Return the non-zero coefficients, and as many as fit of the worst KKT violators."""
        is_used = point.coef.ravel("F")[candidates] != 0
        if is_used.sum() >= _MOST_PARTITIONED:
            raise ValueError(
                f"On a cluster or a device, a fit with an L1 penalty or bounds is limited to "
                f"{_MOST_PARTITIONED:,} non-zero coefficients. Strengthen the penalty, or use L2."
            )
        excess = np.abs(point.gradient.ravel("F")[candidates]) - self._l1[candidates]
        return np.sort(candidates[np.lexsort((-excess, ~is_used))[: _MOST_PARTITIONED + 500]])

    def _by_matrix(self, point: Point, start: Floats, gradient: Floats, among: Indices) -> Step:
        matrix = hessian_among(self._problem, *self.sample.draw(point), among)
        l1, box = self._l1[among], self._box.subset(among)
        lasso = Lasso(MatrixQuadratic(matrix), start[among], gradient[among], l1, box)
        for _ in range(_MOST_ROUNDS):
            gain = lasso.improve()
            # Far from the optimum, the model is not worth solving well.
            is_far = lasso.decrease > 1e-3 * point.magnitude
            if settled := gain <= lasso.decrease * (0.1 if is_far else 1e-3):
                break
        change = np.zeros_like(start)
        change[among] = lasso.target - start[among]
        return Step(change, self.sample.gap(point, lasso.decrease) * (1 if settled else 100))

    def _by_products(self, point: Point, start: Floats, gradient: Floats) -> Step:
        patience = 5 + self._products // 60  # A fit that drags on needs better solves.
        quadratic = ProductQuadratic(self._problem, self._columns, point, patience)
        lasso = Lasso(quadratic, start, gradient, self._l1, self._box)
        lasso.improve()
        self._products += quadratic.products
        return Step(lasso.target - start, 3 * lasso.decrease)


@dataclass(eq=False)
class ProximalGradientStep:
    """This step needs only the proximal map, and is found by FISTA (Beck and Teboulle, 2009).

    The step length backtracks, and the momentum is dropped whenever it points uphill.
    """

    _problem: Problem
    name = "proximal-gradient"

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
