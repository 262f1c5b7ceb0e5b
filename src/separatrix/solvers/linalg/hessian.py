"""The Hessian as a matrix, from all rows or a sample. Its rows go output by output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.objective.softmax import own_curvature, total_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import Deferred, each, total
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.sampling import draw


def curved_rows(curvature: Floats) -> Indices:
    """Those that add to the Hessian, and at least one."""
    is_curved = curvature[:, 0] > 0 if curvature.shape[1] == 1 else (curvature > 0).sum(axis=1) > 1
    return np.flatnonzero(is_curved) if is_curved.any() else np.zeros(1, np.intp)


def sample_curvature(
    problem: Problem, curvature: Floats, size: int, draw_number: int
) -> tuple[Indices, Floats]:
    """About `size` rows, and their curvature scaled up to stand for all rows."""
    design = problem.design
    if isinstance(curvature, Deferred):
        if size not in curvature.known:
            drawn = each(_sample_part, problem, curvature, size / design.n_rows, draw_number)
            curvature.known[size] = drawn[0], drawn[1]
        return curvature.known[size]
    if problem.is_piecewise and len(rows := curved_rows(curvature)) <= size:
        return rows, curvature[rows] if len(rows) < len(curvature) else curvature
    if size >= design.n_rows:
        return design.all_rows, curvature
    bend = total_curvature(curvature)
    # Flat rows keep some chance: a column may have no others.
    importance = bend + (0 if problem.is_piecewise else 0.03 * bend.mean())
    importance *= design.statistics.leverage
    rows, multiples = draw(importance, size, draw_number)
    return rows, curvature[rows] * multiples[:, None]


def _sample_part(problem: Problem, curvature: Any, share: float, draw_number: int) -> Any:
    if not isinstance(curvature, np.ndarray):  # on a device, drawing would cost more than it saves
        return None, curvature
    size = max(50, round(share * problem.design.n_rows))
    return sample_curvature(problem, curvature, size, draw_number)


def hessian(
    problem: Problem, rows: Indices, curvature: Floats, basis: Floats | None = None
) -> Floats:
    """Of these rows' loss and the L2 penalty, for coefficients written as `basis @ t`."""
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
    """Only some rows and columns of `hessian`, in increasing order, at a cost that follows them."""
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
    if rows is None or design.gram_seconds(len(rows), problem.loss.outputs) < 2 * outer_seconds(
        len(rows), len(among)
    ):
        features = np.unique(columns[columns < design.n_features])
        if 0 < len(features) < 0.7 * design.n_features:
            problem, kept = problem.on_features(features)
            among = outputs * len(kept) + np.searchsorted(kept, columns)
        return loss_hessian(problem, rows, curvature, None).take(among, 0).take(among, 1)

    def products(factors: Floats, own: slice) -> Floats:
        def gather(part: slice, room: Floats) -> Floats:
            tile = design.dense_rows(rows[part], np.ones(len(rows[part])))
            return np.multiply(
                tile.take(columns[own], 1), factors[part].take(outputs[own], 1), room
            )

        return outer_sum(gather, len(rows), len(columns[own]), design.width)

    roots = np.sqrt(own_curvature(curvature))
    if curvature.shape[1] == 1:
        matrix = products(roots, slice(None))
    else:
        matrix = -products(_coupling_factors(curvature), slice(None))
        for k in np.unique(outputs):
            own = slice(*np.searchsorted(outputs, [k, k + 1]))
            matrix[own, own] = products(roots, own)
    return matrix


def _coupling_factors(curvature: Floats) -> Floats:
    """v such that, off its diagonal, a row's Hessian is -v v'."""
    return curvature / np.sqrt(curvature @ np.ones((curvature.shape[1], 1)) + 1e-300)


def as_blocks(matrix: Floats, outputs: int) -> Floats:
    """A view indexed by output, column, output, column."""
    return matrix.reshape(outputs, len(matrix) // outputs, outputs, -1)


class GrowingSample:
    """Draws the rows for each Hessian of a fit, and more of them when convergence is slow."""

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem, self._size, self.drawn = problem, size, size
        self._draws, self._last_gap = 0, np.inf

    @property
    def is_whole(self) -> bool:
        """Whether the last draw took every row."""
        return self.drawn >= self._problem.design.n_rows

    def draw(self, point: Point) -> tuple[Indices, Any]:
        self._draws += 1
        size = self._size
        if self._problem.is_partitioned:
            self.drawn = size
            return sample_curvature(self._problem, point.curvature, size, self._draws)
        if (
            self._last_gap > 0.01 * point.magnitude
        ):  # far off, the model errs more than a sample does
            size = min(size, max(size // 3, 8 * self._problem.size, 1500))
        rows, curvature = sample_curvature(self._problem, point.curvature, size, self._draws)
        is_exact = self._problem.is_piecewise and (curvature == point.curvature[rows]).all()
        self.drawn = len(point.curvature) if is_exact else size
        return rows, curvature

    def grow(self) -> None:
        self._size, self._last_gap = 3 * self._size, 0.0

    def may_have_missed(self, point: Point, direction: Floats) -> bool:
        """Near the optimum, a long step means that some column's only rows were not drawn."""
        if self.is_whole or self._last_gap > 0.01 * point.magnitude:
            return False
        return bool(
            (np.abs(direction) * self._problem.design.statistics.max_abs[:, None]).max() > 30
        )

    def gap(self, point: Point, promised: float) -> float:
        """The gap, given the decrease that a model on this sample promises.

        A row that stands for many can overstate the curvature, and understate the gap, by as much.
        """
        damping = max(1.0, self._problem.design.n_rows / self.drawn)
        if 0.1 * self._last_gap < promised < 1e-3 * point.magnitude:
            self.grow()
        self._last_gap = promised
        return promised * damping


@dataclass(frozen=True)
class EagerProblem(Problem):
    """Where passes are dear, each one also sums the Hessian that the next step will ask for."""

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
