"""Recognising that an unpenalised classifier has no optimum.

If some direction moves no row toward a wrong class and some row toward its own, the loss falls
along it for ever. Newton's steps converge to such a direction, so they only need checking.
"""

import numpy as np

from separatrix.design import Design
from separatrix.objective.loss import has_margins
from separatrix.objective.softmax import own_curvature
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.deferred import each, sampled, total
from separatrix.runtime.device import to_host
from separatrix.solvers.problem import Point, Problem, Separation

_NOISE = 1e-4


def complete_separation(problem: Problem, point: Point, tolerance: float) -> Separation | None:
    """Coefficients that leave next to no loss, and put every row on its own side."""
    if point.value > max(tolerance, 1e-10) * problem.weights.sum():
        return None
    if (each(_margins, problem, problem.design.multiply(point.coef)) <= 0).any():
        return None
    return Separation(point.coef, complete=True)


def quasi_separation(problem: Problem, step: Floats) -> Separation | None:
    """The part of a Newton step that harms no row, if there is one."""
    design = problem.design
    if step.shape[1] > 1:
        step = step - np.median(step, axis=1, keepdims=True)
    effect = np.abs(step) * design.statistics.max_abs[:, None]
    if effect.max() < 0.1:
        return None
    for floor in (1e-3, 0.1, 1.0):
        direction = np.where(effect >= floor * effect.max(), step, 0.0)
        best, worst, is_harmful = total(_extremes, problem, direction, merge=np.maximum)
        if best > 0 and worst <= _NOISE * best and not is_harmful:
            return Separation(direction, complete=False)
    return None


def _extremes(problem: Problem, direction: Floats) -> Floats:
    """The most that it helps a row, the most that it harms one, and whether that is no noise."""
    margins = _margins(problem, problem.design.multiply(direction))
    harmed = to_host(margins.min(axis=1))
    if not len(harmed):
        return np.array([-np.inf, -np.inf, 0])
    # Beside one huge outlier every other row's margin looks like zero. A true zero is small beside
    # the row's own terms too.
    worst = np.argsort(harmed)[:16]
    rows = np.flatnonzero(to_host(problem.weights))[worst]
    cells = problem.design.dense_rows(rows, np.ones(len(rows)))
    terms = np.abs(cells) @ np.abs(direction).max(axis=1)
    is_harmful = (harmed[worst] < -10 * _NOISE * terms).any()
    return np.array([float(margins.max()), -harmed.min(), is_harmful])


def spent_separation(problem: Problem, point: Point) -> Separation | None:
    """One that an early, long step followed so far that no later step shows it."""
    if not (own_curvature(point.curvature) < 1e-9 * problem.weights[:, None]).any():
        return None
    if _lone_separators(problem):
        return Separation(point.coef, complete=False)
    return quasi_separation(problem, point.coef)


def separating_features(problem: Problem, separation: Separation) -> list[int]:
    """The features to blame, weightiest first, and only as many as complete separation needs."""
    design, direction = problem.design, separation.direction
    if not separation.complete and (lone := _lone_separators(problem)):
        return lone
    effect = np.ptp(np.c_[direction, 0 * direction[:, :1]], axis=1) * design.statistics.max_abs
    effect = effect[: design.n_features]
    order = np.argsort(-effect, kind="stable")[: np.count_nonzero(effect > _NOISE * effect.max())]
    if separation.complete and direction.shape[1] == 1:
        weighted = problem.weights > 0
        for count in (1, 2, 3, 4):
            few = np.zeros_like(direction)
            few[order[:count]] = direction[order[:count]]
            scores = design.multiply(few)[:, 0]
            low = np.where(weighted & (problem.y > 0), scores, np.inf).min()
            high = np.where(weighted & (problem.y < 0), scores, -np.inf).max()
            if low > high and (design.intercept or low > 0 > high):
                return order[:count].tolist()
    return order.tolist()


def _lone_separators(problem: Problem) -> list[int]:
    """Columns that leave their usual value in one direction only, and never for some class.

    A direction may lack some of these, or spread one over the other levels of its category.
    """
    design = problem.design
    members = (problem.y[:, None] == np.unique(sampled(problem.y))) * problem.weights[:, None]
    squares = design.column_sums(members, squared=True)[: design.n_features]
    suspects = np.flatnonzero((squares == 0).any(axis=1) & squares.any(axis=1))
    if not len(suspects):
        return []
    below, above = total(_signs, design.take_features(suspects))[:, : len(suspects)]
    return suspects[~(below & above)].tolist()


def _signs(design: Design) -> Array:
    """Whether each column has a value below zero, and one above."""
    columns = design.by_column()
    low, high = (np.ravel(end(axis=0).toarray()) for end in (columns.min, columns.max))
    return np.array([low < 0, high > 0])


def _margins(problem: Problem, scores: Floats) -> Floats:
    assert has_margins(problem.loss)
    return problem.loss.margins(problem.y, scores)[problem.weights > 0]
