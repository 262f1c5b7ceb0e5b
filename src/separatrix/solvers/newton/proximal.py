"""Newton steps under an L1 penalty: each is a lasso on the loss's quadratic model.

Flat vectors here go output by output.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from separatrix.design.columns import Columns, ColumnTracker
from separatrix.objective.elastic_net import Box
from separatrix.objective.softmax import own_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.solvers.linalg.hessian import GrowingSample, hessian_among
from separatrix.solvers.newton.conjugate_gradient import conjugate_gradients, hessian_product
from separatrix.solvers.newton.loop import Step
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.quadratic.coordinate_descent import Lasso, MatrixQuadratic

_MOST_ROUNDS = 20
_LONGEST_MOVEMENT = 10.0
_MOST_PARTITIONED = 5000


class ProductQuadratic:
    """With only products and columns of X, for when the Hessian is too dear to write out."""

    def __init__(self, problem: Problem, columns: Columns, point: Point, patience: int) -> None:
        self._columns, self._point, self._patience = columns, point, patience
        outputs, penalty = problem.loss.outputs, problem.elastic_net
        squares = problem.design.column_sums(own_curvature(point.curvature), squared=True)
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
        self.products += 8  # what the sweeps will cost
        return self._columns.tracker(self._point.curvature, self._l2, slopes)

    def proposals(
        self, free: Indices, values: Floats, room: Box, right: Floats
    ) -> Iterator[Floats]:
        """Parts of a rough step, with each value kept in its room. The shortest is sure to help."""
        whole, scale = np.zeros(len(self.diagonal)), 1 / (self.diagonal[free] + 1e-200)

        def multiply(part: Floats) -> Floats:
            whole[free] = part
            # The damping bounds the step along flat directions, such as two equal columns.
            return self.multiply(whole)[free] + 1e-6 * part / scale

        step = conjugate_gradients(
            multiply, lambda residual: scale * residual, right, 0.03, self._patience
        )[0]
        ends = np.where(step > 0, room.high, room.low)
        shares = np.divide(ends - values, step, out=np.full(len(step), np.inf), where=step != 0)
        first = min(1.0, shares.min())
        for length in [*(length for length in (1.0, 0.3, 0.05) if length > first), first]:
            yield np.where(shares <= length, ends, values + length * step)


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
        self._can_shift = (problem.elastic_net.l2 == 0) & (np.isinf(box.low) & np.isinf(box.high))[
            :, None
        ]

    @lazy
    def _columns(self) -> Columns:
        return Columns(self._problem.design)

    def __call__(self, point: Point) -> Step:
        problem, start, gradient = self._problem, point.coef.ravel("F"), point.gradient.ravel("F")
        candidates = np.flatnonzero((start != 0) | (np.abs(gradient) >= 0.8 * self._l1))
        if not len(candidates):
            return Step(np.zeros_like(point.coef), 0.0)
        if problem.is_partitioned:  # its columns are out of reach
            change, gap = self._by_matrix(point, start, gradient, self._fewer(candidates, point))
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

    def _fewer(self, candidates: Indices, point: Point) -> Indices:
        """Those in use, and as many as fit of those that pull hardest."""
        is_used = point.coef.ravel("F")[candidates] != 0
        if is_used.sum() >= _MOST_PARTITIONED:
            raise ValueError(
                f"On a cluster or a device, a fit with an L1 penalty or bounds is limited to "
                f"{_MOST_PARTITIONED:,} non-zero coefficients. Strengthen the penalty, or use L2."
            )
        pulls = np.abs(point.gradient.ravel("F")[candidates]) - self._l1[candidates]
        return np.sort(candidates[np.lexsort((-pulls, ~is_used))[: _MOST_PARTITIONED + 500]])

    def _by_matrix(self, point: Point, start: Floats, gradient: Floats, among: Indices) -> Step:
        matrix = hessian_among(self._problem, *self.sample.draw(point), among)
        lasso = Lasso(
            MatrixQuadratic(matrix),
            start[among],
            gradient[among],
            self._l1[among],
            self._box.subset(among),
        )
        # Far from the optimum, the model is not worth solving well.
        settled = any(
            lasso.improve()
            <= lasso.decrease * (0.1 if lasso.decrease > 1e-3 * point.magnitude else 1e-3)
            for _ in range(_MOST_ROUNDS)
        )
        change = np.zeros_like(start)
        change[among] = lasso.target - start[among]
        return Step(change, self.sample.gap(point, lasso.decrease) * (1 if settled else 100))

    def _by_products(self, point: Point, start: Floats, gradient: Floats) -> Step:
        patience = 5 + self._products // 60  # a fit that drags on needs better solves
        quadratic = ProductQuadratic(self._problem, self._columns, point, patience)
        lasso = Lasso(quadratic, start, gradient, self._l1, self._box)
        lasso.improve()
        self._products += quadratic.products
        return Step(lasso.target - start, 3 * lasso.decrease)
