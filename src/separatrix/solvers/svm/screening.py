"""Screening solves a kinked loss with many rows on the few that lie near a kink.

The others are merged, by the piece of the loss that they lie on, into their weighted means. By
Jensen's inequality that can only lower the objective, and it changes nothing while each row stays
on its piece (Portnoy and Koenker, 1997). Rows that leave theirs join the few, for another round.
"""

from dataclasses import replace

import numpy as np

from separatrix.design import make_design
from separatrix.design.compress import MOSTLY_ZEROS, compress, density
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.solvers.duality import primal, with_proof
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping
from separatrix.solvers.svm.interior_point import interior_point
from separatrix.solvers.svm.multipliers import soften


def rough_fit(problem: Problem, count: int, solve_cold: Solver, solve_warm: Solver) -> Floats:
    """Round the corners less and less, until about `count` rows lie on them."""
    coef, slopes = problem.constant_model(), np.zeros((len(problem.y), problem.loss.outputs))
    softness, tilts = 1.0, problem.piecewise_loss.pieces(problem.y[:1]).tilts
    ends = [0.0, 1.0] if tilts is None else np.unique(abs(tilts))  # the sizes of the pieces' slopes
    for stage in range(8):
        rounded = soften(problem, slopes, softness)
        coef = (solve_warm if stage else solve_cold)(rounded, coef, Stopping(1e-3, 12)).coef
        slopes = primal(rounded, coef)[1]
        largest = np.abs(slopes).max(axis=1)
        curved = np.count_nonzero(np.all([abs(largest - end) > 1e-9 for end in ends], axis=0))
        if curved <= count / 2:
            break
        softness *= max(0.2, 0.4 * count / curved)
    return coef


def near_kinks(problem: Problem, coef: Floats, stop: Stopping, count: int, most: int) -> Solution:
    """Start from the `count` rows nearest to a kink at `coef`. Past `most` rows, take them all."""
    pieces, spent = problem.piecewise_loss.pieces(problem.y), 0
    values = pieces.values(problem.design.multiply(coef))
    on, rows = values.argmax(axis=0), problem.design.all_rows
    runner_up = np.where(np.arange(len(values))[:, None] == on, -np.inf, values).max(axis=0)
    distances, is_near = values.max(axis=0) - runner_up, np.zeros(len(on), bool)
    groups = on + len(values) * pieces.kinds()
    while True:
        is_near[np.argpartition(distances, count)[:count]] = True
        if is_near.sum() > most:
            return interior_point(problem, stop.after(spent)).after(spent)
        small, place = _merged(problem, is_near, groups)
        solution = interior_point(small, stop.after(spent)).after(spent)
        spent = solution.iterations
        values = pieces.values(problem.design.multiply(solution.coef))
        has_left = (values[on, rows] < values.max(axis=0)) & ~is_near
        assert solution.slopes is not None
        solution = solution._replace(slopes=solution.slopes[place])
        if has_left.any():
            solution = with_proof(problem, solution, stop.tolerance)
        is_exact = not has_left.any() or solution.certificate.gap <= min(stop.tolerance, 1e-10)
        if is_exact or stop.is_spent(spent):
            return solution
        # Very many leave only if the means were far off, and then they tell little.
        if has_left.sum() <= count // 2:
            is_near |= has_left
        else:
            count = min(3 * count, most + 1)


def _merged(problem: Problem, is_near: Mask, groups: Indices) -> tuple[Problem, Indices]:
    """Return the small problem, and the row of it that stands for each row of the whole."""
    design, near, far = problem.design, np.flatnonzero(is_near), np.flatnonzero(~is_near)
    X, y = [design.dense_rows(near, np.ones(len(near)))], [problem.y[near]]
    weights, place = [problem.weights[near]], np.cumsum(is_near) - 1
    far = far[np.argsort(groups[far].astype(np.uint16), kind="stable")]
    for k, rows in enumerate(np.split(far, np.flatnonzero(np.diff(groups[far])) + 1)):
        total, first = problem.weights[rows].sum(), problem.y[rows[:1]]
        shares = problem.weights[rows] / total
        X.append(design.column_sums(shares[:, None], rows).T)
        y.append(first + shares @ (problem.y[rows] - first))  # Equal labels stay exact.
        weights.append(np.array([total]))
        place[rows] = len(near) + k
    small = make_design(np.vstack([each[:, : design.n_features] for each in X]), design.intercept)
    if density(small) < MOSTLY_ZEROS:
        small = compress(small)
    merged = replace(problem, design=small, y=np.concatenate(y), weights=np.concatenate(weights))
    return merged, place
