"""Newton steps under an L1 penalty: each is a lasso on the loss's quadratic model."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix.design.columns import Columns, ColumnTracker
from separatrix.objective.softmax import own_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import record
from separatrix.solvers.cholesky import factorise_damped, solve
from separatrix.solvers.conjugate_gradient import conjugate_gradients, hessian_product
from separatrix.solvers.hessian import GrowingSample, hessian
from separatrix.solvers.lasso import Quadratic, solve_lasso
from separatrix.solvers.newton import Step
from separatrix.solvers.problem import Point, Problem

_LONGEST_MOVEMENT = 10.0


@record
class MatrixTracker(NamedTuple):
    matrix: Floats
    slopes: Floats

    def slope_of(self, coefficient: int) -> float:
        return self.slopes[coefficient]

    def move(self, coefficient: int, change: float) -> None:
        for i in range(len(self.slopes)):
            self.slopes[i] += change * self.matrix[coefficient, i]


class MatrixQuadratic:
    """With the Hessian written out."""

    is_exact = True

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.diagonal = matrix, matrix.diagonal().copy()
        self.periods = np.ones(len(matrix), np.intp)

    def multiply(self, change: Floats) -> Floats:
        return self._matrix @ change

    def solve(self, free: Indices, right: Floats) -> Floats:
        return solve(factorise_damped(self._matrix[free][:, free]), right)

    def tracker(self, slopes: Floats) -> MatrixTracker:
        return MatrixTracker(self._matrix, slopes.copy())


class ProductQuadratic:
    """With only products and columns of X, for when the Hessian is too large to write out."""

    is_exact = False

    def __init__(self, problem: Problem, columns: Columns, point: Point) -> None:
        self._columns, self._point = columns, point
        squares = problem.design.column_sums(own_curvature(point.curvature), squared=True)
        # Where a column's rows are all flat the model would send it far off: hold it back.
        pull = np.abs(point.gradient) - problem.penalty.l1
        needed = pull * problem.design.survey.reach[:, None] / _LONGEST_MOVEMENT
        l2 = np.maximum(problem.penalty.l2, needed - squares)
        self._product = hessian_product(problem, point, l2)
        self._l2 = l2.ravel("F")
        self.diagonal = squares.ravel("F") + self._l2
        self.products = 0
        # Short columns are cheap to visit, and the likeliest to be nearly collinear.
        periods = 2 ** np.log2(np.clip(columns.lengths / 50, 1, 16)).astype(np.intp)
        self.periods = np.tile(periods, problem.loss.outputs)

    def multiply(self, change: Floats) -> Floats:
        self.products += 1
        return self._product(change.reshape(self._point.coef.shape, order="F")).ravel("F")

    def solve(self, free: Indices, right: Floats) -> Floats:
        whole, scale = np.zeros(len(self.diagonal)), 1 / (self.diagonal[free] + 1e-200)

        def multiply(part: Floats) -> Floats:
            whole[free] = part
            # The damping bounds the step along flat directions, such as two equal columns.
            return self.multiply(whole)[free] + 1e-6 * part / scale

        return conjugate_gradients(multiply, lambda residual: scale * residual, right, 0.03, 10)[0]

    def tracker(self, slopes: Floats) -> ColumnTracker:
        return self._columns.tracker(self._point.curvature, self._l2, slopes)


class ProximalStep:
    name = "proximal-newton"

    def __init__(self, problem: Problem, sample_size: int, matrix_price: float) -> None:
        """Write out the Hessian once the steps have cost `matrix_price` products without it."""
        self._problem, self._price = problem, matrix_price
        self._sample = GrowingSample(problem, sample_size)
        self._l1 = np.tile(problem.penalty.l1[:, 0], problem.loss.outputs)

    @property
    def is_dear(self) -> bool:
        return self._price > 0

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._problem.design)

    def __call__(self, point: Point) -> Step:
        if self._price <= 0:
            matrix = hessian(self._problem, *self._sample.draw(point))
            direction, promised = self._minimise(MatrixQuadratic(matrix), point, 1e-3, 30)
            return Step(direction, self._sample.gap(point, promised))
        quadratic = ProductQuadratic(self._problem, self._columns, point)
        direction, promised = self._minimise(quadratic, point, 0.5, 10)
        self._price -= quadratic.products
        return Step(direction, 3 * promised)

    def _minimise(
        self, quadratic: Quadratic, point: Point, accuracy: float, most_rounds: int
    ) -> Step:
        start, gradient = point.coef.ravel("F"), point.gradient.ravel("F")
        target, promised, settled = solve_lasso(
            quadratic, start, gradient, self._l1, accuracy, most_rounds, 1e-6 * point.value
        )
        direction = (target - start).reshape(point.coef.shape, order="F")
        if self._problem.loss.outputs > 1 and self._problem.has_free_intercept:
            direction[-1] -= direction[-1].mean()  # a shift of every class changes nothing
        return Step(direction, promised * (1 if settled else 100))
