"""Ridge regression's exact error on each row when that row is left out, for many penalties.

It is the row's residual over one less its leverage. One eigendecomposition gives both, for every
penalty: of the columns' products if X is tall, and of the rows' if it is wide.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.design import DenseDesign
from separatrix.design.moments import check_in_range, moments, row_products
from separatrix.design.outer import SECONDS_PER_FLOP, add_up
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.memory import recall
from separatrix.runtime.precision import roundoff
from separatrix.runtime.threads import in_parallel, slices, split
from separatrix.solvers.factors import WELL_CONDITIONED, factorise_with_condition
from separatrix.solvers.problem import Problem
from separatrix.solvers.squares.direct import weighted_spread
from separatrix.solvers.squares.lone_rows import Refit, clear_noise, lone_errors
from separatrix.solvers.whitening import whiten

_WIDEST_BAND = 1e7  # of penalties on one decomposition, whose rounding grows with their ratio
_WORST_CONDITION = 1e9
_LEAST_SPARE = 1e-6  # of a leverage below one, for the difference to have enough digits

Errors = Callable[[slice], Floats]  # some rows' errors times their roots, by row, target and alpha


class LeftOut(NamedTuple):
    squares: Floats  # the weighted sum of squared errors, by target and alpha
    errors: Floats | None  # target less prediction, by row, target and alpha


def leave_one_out(problem: Problem, alphas: Floats, keeps_errors: bool, refit: Refit) -> LeftOut:
    """The penalty is the problem's times each alpha. Raise FloatingPointError if X is unfit."""
    design, n_targets = problem.design, problem.y.shape[1]
    squares = np.empty((n_targets, len(alphas)))
    kept = np.empty((design.n_rows, *squares.shape)) if keeps_errors else None
    is_wide = design.n_rows < design.n_features
    bands = np.log(alphas / alphas.min()) // np.log(_WIDEST_BAND) * (not is_wide)
    for band in np.unique(bands):
        own = np.flatnonzero(bands == band)
        errors = (_by_rows if is_wide else _by_columns)(problem, alphas[own])
        squares[:, own], lone = _sum_squares(problem, errors, kept, own)
        if len(lone):
            found = lone_errors(problem, lone, alphas[own], refit)
            squares[:, own] += np.einsum("ita,ita->ta", found, found)
            if kept is not None:
                kept[np.ix_(lone, np.arange(n_targets), own)] = found
    if kept is not None:
        kept /= np.sqrt(problem.weights)[:, None, None]
    return LeftOut(squares, kept)


def _sum_squares(
    problem: Problem, errors: Errors, kept: Floats | None, own: Indices
) -> tuple[Floats, Indices]:
    """Return the sums, and the rows that are not in them because their errors came as NaN."""
    n_rows, count = problem.design.n_rows, len(own) * problem.y.shape[1]
    rank, is_lone = min(n_rows, problem.design.width), np.zeros(n_rows, bool)

    def tile_sum(rows: slice) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):  # a single row has nothing to go on
            tile = errors(rows)
        is_lone[rows] = np.isnan(tile[:, 0, 0]) & (n_rows > 1)
        tile[is_lone[rows]] = 0
        if kept is not None:
            kept[rows][:, :, own] = tile
        return np.einsum("ita,ita->ta", tile, tile)

    def block_sum(block: slice) -> Floats:
        tiles = slices(block.stop - block.start, max(256, 2**16 // (rank + count)))
        return add_up(tile_sum(slice(block.start + t.start, block.start + t.stop)) for t in tiles)

    seconds = 2 * n_rows * (rank + 30) * (rank + 2 * count) * SECONDS_PER_FLOP
    return add_up(in_parallel(block_sum, split(n_rows, seconds))), np.flatnonzero(is_lone)


def _by_columns(problem: Problem, alphas: Floats) -> Errors:
    """In a basis where the least penalty's Hessian is the identity, and the penalty diagonal."""
    design, l2, least = problem.design, problem.penalty.l2, alphas.min()
    gram, cross, _ = recall(moments, design, problem.y, problem.weights)
    check_in_range(design, gram)
    (level, targets), roots = weighted_spread(problem), np.sqrt(problem.weights)
    if (np.abs(level * roots.max()) > 3 * np.abs(targets).max(axis=0)).any():
        cross = design.column_sums(targets * roots[:, None])  # a leverage near 1 magnifies rounding
    else:
        targets = problem.y * roots[:, None]
    factor, condition = factorise_with_condition(gram + np.diag(least * l2[:, 0]))
    if condition <= 100 * WELL_CONDITIONED:
        basis = solve_triangular(factor, np.eye(len(gram)), lower=True, check_finite=False).T
    else:
        weak = replace(problem, penalty=problem.penalty.times(least, least))
        basis = None
        for _ in range(3):
            basis = whiten(weak, problem.weights, basis)
    stiffness, rotation = np.linalg.eigh(basis.T @ (l2 * basis))
    basis = basis @ rotation
    shrinkage = 1 / (1 + np.outer(stiffness.clip(0), alphas - least))
    coefs = ((basis.T @ cross)[:, :, None] * shrinkage[:, None]).reshape(len(basis), -1)

    def errors(rows: slice) -> Floats:
        rotated = design.dense_rows(design.all_rows[rows], roots[rows]) @ basis
        misses = (rotated @ coefs).reshape(len(rotated), -1, len(alphas))
        misses -= targets[rows, :, None]
        rotated *= rotated
        leverage = rotated @ shrinkage
        leverage -= 1
        misses /= leverage[:, None]
        misses[leverage[:, alphas.argmin()] > -_LEAST_SPARE] = np.nan
        return misses

    return errors


def _by_rows(problem: Problem, alphas: Floats) -> Errors:
    design, roots = problem.design, np.sqrt(problem.weights)
    products, targets = recall(row_products, design, problem.weights), weighted_spread(problem)[1]
    check_in_range(design, products)
    # Centring leaves one direction empty. It gets an ordinary length, and is taken out again below.
    mean = roots / np.linalg.norm(roots) * design.intercept
    length = products.diagonal().mean()
    values, vectors = np.linalg.eigh(products + length * np.outer(mean, mean))
    is_blurred = values[-1] > _WORST_CONDITION * (max(values[0], 0) + alphas.min())
    if is_blurred and (isinstance(design, DenseDesign) or design.n_rows * design.width < 3e7):
        return lambda rows: np.full((len(roots[rows]), targets.shape[1], len(alphas)), np.nan)
    if is_blurred:
        blur = roundoff(design.width) * values[-1]
        is_empty, values = values <= blur, values * (values > blur)
        clear_noise(vectors[:, : is_empty.sum()], vectors[:, ~is_empty] * blur / values[~is_empty])
    inverses = 1 / (values.clip(0)[:, None] + alphas)
    duals = ((vectors.T @ targets)[:, :, None] * inverses[:, None]).reshape(len(values), -1)

    def errors(rows: slice) -> Floats:
        diagonal = vectors[rows] ** 2 @ inverses - mean[rows, None] ** 2 / (length + alphas)
        return (vectors[rows] @ duals).reshape(len(diagonal), -1, len(alphas)) / diagonal[:, None]

    return errors
