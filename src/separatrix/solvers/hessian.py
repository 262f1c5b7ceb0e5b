"""The Hessian as a matrix, from all rows or a sample. Its rows go output by output."""

import numpy as np

from separatrix.objective.softmax import total_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.sampling import draw


def sample_curvature(
    problem: Problem, curvature: Floats, size: int, draw_number: int
) -> tuple[Indices, Floats]:
    """About `size` rows, and their curvature scaled up to stand for all rows."""
    design = problem.design
    if size >= design.n_rows:
        return design.all_rows, curvature
    bend = total_curvature(curvature)
    # Flat rows keep some chance: a column may have no others.
    importance = bend + 0.03 * bend.mean()
    importance *= design.survey.leverage
    rows, multiples = draw(importance, size, draw_number)
    return rows, curvature[rows] * multiples[:, None]


def hessian(
    problem: Problem, rows: Indices, curvature: Floats, basis: Floats | None = None
) -> Floats:
    """Of these rows' loss and the L2 penalty, for coefficients written as `basis @ t`."""
    design, l2, outputs = problem.design, problem.penalty.l2, curvature.shape[1]

    def penalise(block: Floats) -> Floats:
        if basis is None:
            block.flat[:: len(block) + 1] += l2[:, 0]
        else:
            block += basis.T @ (l2 * basis)
        return block

    if outputs == 1:
        return penalise(design.gram(curvature[:, 0], rows, basis))
    factors = curvature / np.sqrt(curvature @ np.ones((outputs, 1)) + 1e-300)
    matrix = design.outer_sum(factors, rows, basis)
    matrix *= -1
    blocks = as_blocks(matrix, outputs)
    for k in range(outputs):
        # Each row of diag(p) - p p' sums to zero, which gives its diagonal with no cancellation.
        blocks[k, :, k] = 0
        blocks[k, :, k] = penalise(-blocks[k].sum(axis=1))
    return matrix


def as_blocks(matrix: Floats, outputs: int) -> Floats:
    """A view indexed by output, column, output, column."""
    return matrix.reshape(outputs, len(matrix) // outputs, outputs, -1)


class GrowingSample:
    """Draws the rows for each Hessian of a fit, and more of them when convergence is slow."""

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem, self._size = problem, size
        self._draws, self._last_gap = 0, np.inf

    @property
    def is_whole(self) -> bool:
        return self._size >= self._problem.design.n_rows

    def draw(self, point: Point) -> tuple[Indices, Floats]:
        self._draws += 1
        return sample_curvature(self._problem, point.curvature, self._size, self._draws)

    def grow(self) -> None:
        self._size *= 3

    def gap(self, point: Point, promised: float) -> float:
        """The gap, given the decrease that a model on this sample promises.

        A row that stands for many can overstate the curvature, and understate the gap, by as much.
        """
        caution = max(1.0, self._problem.design.n_rows / self._size)
        if 0.1 * self._last_gap < promised < 1e-3 * point.value:
            self.grow()
        self._last_gap = promised
        return promised * caution
