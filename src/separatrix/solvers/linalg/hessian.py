"""The Hessian `X' diag(curvature) X` is summed over all rows or a sample, output by output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.objective.softmax import hessian_diagonals, total_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import Deferred, each, total
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.sampling import draw


def curved_rows(curvature: Floats) -> Indices:
    """Return the rows that add to the Hessian, and at least one."""
    is_curved = curvature[:, 0] > 0 if curvature.shape[1] == 1 else (curvature > 0).sum(axis=1) > 1
    return np.flatnonzero(is_curved) if is_curved.any() else np.zeros(1, np.intp)


def sample_curvature(
    problem: Problem, curvature: Floats, size: int, draw_number: int
) -> tuple[Indices, Floats]:
    """Return about `size` rows, and their curvature scaled up to stand for all rows."""
    design = problem.design
    if isinstance(curvature, Deferred):
        if size not in curvature.known:
            drawn = each(_sample_partition, problem, curvature, size / design.n_rows, draw_number)
            curvature.known[size] = drawn[0], drawn[1]
        return curvature.known[size]
    if problem.is_piecewise and len(rows := curved_rows(curvature)) <= size:
        return rows, curvature[rows] if len(rows) < len(curvature) else curvature
    if size >= design.n_rows:
        return design.all_rows, curvature
    overall = total_curvature(curvature)
    # Flat rows keep some chance: a column may have no others.
    importance = overall + (0 if problem.is_piecewise else 0.03 * overall.mean())
    importance *= design.statistics.leverage
    rows, multiples = draw(importance, size, draw_number)
    return rows, curvature[rows] * multiples[:, None]


def _sample_partition(problem: Problem, curvature: Any, share: float, draw_number: int) -> Any:
    if not isinstance(curvature, np.ndarray):  # On a device, drawing would cost more than it saves.
        return None, curvature
    size = max(50, round(share * problem.design.n_rows))
    return sample_curvature(problem, curvature, size, draw_number)


def hessian(
    problem: Problem, rows: Indices, curvature: Floats, basis: Floats | None = None
) -> Floats:
    """Return the Hessian of these rows' loss and the penalty, for coefficients `basis @ t`."""
    matrix = loss_hessian(problem, rows, curvature, basis)
    add_penalty(problem, matrix, basis)
    return matrix


def add_penalty(problem: Problem, matrix: Floats, basis: Floats | None) -> None:
    block = None if basis is None else problem.penalty.hessian(basis)
    size = problem.design.width if block is None else len(block)
    for at in range(0, len(matrix), size):
        own = matrix[at : at + size, at : at + size]
        if block is None:
            problem.penalty.add_hessian(own)
        else:
            own += block


def loss_hessian(
    problem: Problem, rows: Indices, curvature: Floats, basis: Floats | None
) -> Floats:
    if isinstance(curvature, Deferred):
        if basis is None and loss_hessian in curvature.known:
            return curvature.known[loss_hessian].copy()
        return total(loss_hessian, problem, rows, curvature, basis)
    design, outputs = problem.design, curvature.shape[1]
    if outputs == 1:
        return design.gram(curvature[:, 0], rows, basis)
    matrix = design.spread_gram(_coupling_factors(curvature), rows, basis)
    matrix *= -1
    blocks = as_blocks(matrix, outputs)
    for k in range(outputs):
        # Each row of diag(p) - p p' sums to zero, which gives its diagonal with no cancellation.
        blocks[k, :, k] = 0
        blocks[k, :, k] = -blocks[k].sum(axis=1)
    return matrix


def hessian_among(problem: Problem, rows: Indices, curvature: Floats, among: Indices) -> Floats:
    """Return only these rows and columns of `hessian`, which must be in increasing order."""
    if isinstance(curvature, Deferred) and loss_hessian in curvature.known:
        matrix = curvature.known[loss_hessian].take(among, 0).take(among, 1)
    else:
        matrix = total(_loss_hessian_among, problem, rows, curvature, among)
    matrix.flat[:: len(matrix) + 1] += problem.elastic_net.l2[among % problem.design.width, 0]
    return matrix


def _loss_hessian_among(
    problem: Problem, rows: Indices, curvature: Floats, among: Indices
) -> Floats:
    design = problem.design
    outputs, columns = np.divmod(among, design.width)
    count = 0 if rows is None else len(rows)  # A device takes all rows, and gathers none.
    whole_seconds = design.gram_seconds(count, problem.loss.outputs)
    if rows is None or whole_seconds < 2 * outer_seconds(count, len(among)):
        features = np.unique(columns[columns < design.n_features])
        if 0 < len(features) < 0.7 * design.n_features:
            problem, kept = problem.on_features(features)
            among = outputs * len(kept) + np.searchsorted(kept, columns)
        return loss_hessian(problem, rows, curvature, None).take(among, 0).take(among, 1)

    def products(factors: Floats, own: slice) -> Floats:
        def gather(part: slice, room: Floats) -> Floats:
            tile = design.dense_rows(rows[part], np.ones(len(rows[part]))).take(columns[own], 1)
            return np.multiply(tile, factors[part].take(outputs[own], 1), room)

        return outer_sum(gather, len(rows), len(columns[own]), design.width)

    roots = np.sqrt(hessian_diagonals(curvature))
    if curvature.shape[1] == 1:
        return products(roots, slice(None))
    matrix = -products(_coupling_factors(curvature), slice(None))
    for k in np.unique(outputs):
        own = slice(*np.searchsorted(outputs, [k, k + 1]))
        matrix[own, own] = products(roots, own)
    return matrix


def _coupling_factors(curvature: Floats) -> Floats:
    """Return v such that, off its diagonal, a row's Hessian is -v v'."""
    return curvature / np.sqrt(curvature @ np.ones((curvature.shape[1], 1)) + 1e-300)


def as_blocks(matrix: Floats, outputs: int) -> Floats:
    """Return a view that is indexed by output, column, output and column."""
    return matrix.reshape(outputs, len(matrix) // outputs, outputs, -1)


class GrowingSample:
    """A growing sample draws each Hessian's rows, and more of them when convergence is slow."""

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem, self._size, self.drawn = problem, size, size
        self._draws, self._last_gap = 0, np.inf

    @property
    def is_whole(self) -> bool:
        """Return whether the last draw took every row."""
        return self.drawn >= self._problem.design.n_rows

    def draw(self, point: Point) -> tuple[Indices, Any]:
        problem, size = self._problem, self._size
        self._draws += 1
        # Far from the optimum, the model errs more than a small sample does.
        if self._last_gap > 0.01 * point.magnitude and not problem.is_partitioned:
            size = min(size, max(size // 3, 8 * problem.size, 1500))
        rows, curvature = sample_curvature(problem, point.curvature, size, self._draws)
        may_be_exact = problem.is_piecewise and not problem.is_partitioned
        is_exact = may_be_exact and (curvature == point.curvature[rows]).all()
        self.drawn = len(point.curvature) if is_exact else size
        return rows, curvature

    def grow(self) -> None:
        self._size, self._last_gap = 3 * self._size, 0.0

    def may_have_missed(self, point: Point, direction: Floats) -> bool:
        """Return whether a long step near the optimum shows that a column's rows were missed."""
        is_exempt = self.is_whole or self._last_gap > 0.01 * point.magnitude
        return not is_exempt and self._problem.movement(direction) > 30

    def gap(self, point: Point, promised: float) -> float:
        """Return the gap, given the decrease that a model on this sample promises.

        A row that stands for many can overstate the curvature, and understate the gap, by as much.
        """
        damping = max(1.0, self._problem.design.n_rows / self.drawn)
        if 0.1 * self._last_gap < promised < 1e-3 * point.magnitude:
            self.grow()
        self._last_gap = promised
        return promised * damping


@dataclass(frozen=True)
class FusedProblem(Problem):
    """Where passes are costly, each one also sums the Hessian that the next step will ask for."""

    sample: GrowingSample

    def evaluate(self, coef: Floats) -> Point:
        def differentiate(own: Problem) -> tuple[float, Floats, Floats]:
            return own.design.differentiate(own.loss, own.y, own.weights, coef)

        def sums(own: Problem, found: Any, rows: Indices, drawn: Floats) -> tuple[Any, ...]:
            return *found[:2], loss_hessian(own, rows, drawn, None)

        found = each(differentiate, self)
        point = Point(coef, 0.0, coef, found[2])
        rows, drawn = self.sample.draw(point)
        value, gradient, drawn.known[loss_hessian] = total(sums, self, found, rows, drawn)
        return self.penalise(coef, (value, gradient, point.curvature))
