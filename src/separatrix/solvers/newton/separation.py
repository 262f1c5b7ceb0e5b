"""These tests recognise separation, where an unpenalised classifier or count model has no optimum.

If some direction moves no row toward a wrong class and some row toward its own, the loss falls
along it for ever. Newton's steps converge to such a direction, so they only need checking.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.design import Design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import has_margins
from separatrix.objective.softmax import hessian_diagonals
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.deferred import each, total
from separatrix.runtime.device import to_host
from separatrix.solvers.problem import Point, Problem, Separation, Solution, Stopping

_NOISE = 1e-4


def complete(problem: Problem, point: Point, tolerance: float) -> Separation | None:
    """Return the coefficients if they leave next to no loss, and put every row on its own side."""
    if point.value > max(tolerance, 1e-10) * problem.weights.sum():
        return None
    if (each(_margins, problem, problem.design.multiply(point.coef)) <= 0).any():
        return None
    return Separation(point.coef, complete=True)


def quasi_complete(problem: Problem, step: Floats) -> Separation | None:
    """Return the part of a Newton step that harms no row, if there is one."""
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
    """Return the most that a direction helps a row, the most that it harms one, and if it does."""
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


def overshot(problem: Problem, point: Point) -> Separation | None:
    """Return a separation that an early, long step followed so far that no later step shows it."""
    if not (hessian_diagonals(point.curvature) < 1e-9 * problem.weights[:, None]).any():
        return None
    if _lone_separators(problem):
        return Separation(point.coef, complete=False)
    return quasi_complete(problem, point.coef)


def free_separation(
    problem: Problem, solve: Callable[[Problem, Stopping], Solution]
) -> Separation | None:
    """Return a separation by the features that a partial penalty or one-sided bounds leave free."""
    penalty, n_features = problem.penalty, problem.design.n_features
    if penalty.is_absent or not (penalty.is_separable and has_margins(problem.loss)):
        return None
    free = np.flatnonzero(penalty.is_free[:n_features])
    while len(free) and (problem.has_free_intercept or not problem.design.intercept):
        part, kept = problem.on_features(free)
        low, high = (each[:, None] for each in part.elastic_net.bounds)
        part = replace(part, penalty=ElasticNetPenalty.uniform(0.0, 0.0, len(kept)))
        if (found := solve(part, Stopping(1e-6, 200)).separation) is None:
            return None
        effect = found.direction * part.design.statistics.max_abs[:, None]
        is_large = np.abs(effect) > 1e-3 * np.abs(effect).max()
        is_stopped = np.isfinite(np.where(effect > 0, high, low)) & is_large
        if not is_stopped.any():
            return found._replace(direction=problem.scatter(kept, found.direction))
        free = free[~is_stopped.any(axis=1)[: len(free)]]
    return None


def separating_features(problem: Problem, separation: Separation) -> list[int]:
    """Return the features to blame, weightiest first, and no more than separation needs."""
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
    """Return the columns that leave their usual value one way only, and never for some class.

    A direction may lack some of these, or spread one over the other levels of its category.
    """
    design = problem.design
    assert has_margins(problem.loss)
    members = each(problem.loss.outcomes, problem.y) * problem.weights[:, None]
    squares = design.column_sums(members, squared=True)[: design.n_features]
    suspects = np.flatnonzero((squares == 0).any(axis=1) & squares.any(axis=1))
    if not len(suspects):
        return []
    below, above = total(_signs, design.take_features(suspects))[:, : len(suspects)]
    return suspects[~(below & above)].tolist()


def _signs(design: Design) -> Array:
    """Return whether each column has a value below zero, and whether it has one above."""
    columns = design.by_column()
    low, high = (np.ravel(end(axis=0).toarray()) for end in (columns.min, columns.max))
    return np.array([low < 0, high > 0])


def _margins(problem: Problem, scores: Floats) -> Floats:
    assert has_margins(problem.loss)
    return problem.loss.margins(problem.y, scores)[problem.weights > 0]
