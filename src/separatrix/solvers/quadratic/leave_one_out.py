"""Ridge regression's exact error on each row when that row is left out, for many penalties.

It is the row's residual over one less its leverage. One eigendecomposition gives both, for every
penalty: of the columns' products if X is tall, and of the rows' if it is wide. Where X is too
large to write out, columns of outsize length stay out of those products, whose digits they would
take, and come back by Woodbury's identity.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.design.outer import SECONDS_PER_FLOP, add_up
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.precision import roundoff
from separatrix.runtime.threads import in_parallel, slices, split
from separatrix.solvers.linalg.factors import WELL_CONDITIONED, factorise_with_condition
from separatrix.solvers.linalg.whitening import whiten
from separatrix.solvers.problem import Problem
from separatrix.solvers.quadratic.direct import weighted_spread
from separatrix.solvers.quadratic.lone_rows import Refit, clear_noise, is_writable, lone_errors
from separatrix.solvers.quadratic.products import Products

_WIDEST_BAND = 1e7  # of penalties on one decomposition, whose rounding grows with their ratio
_WORST_CONDITION = 1e9
_LEAST_SPARE = 1e-6  # of a leverage below one, for the difference to have enough digits
_OUTSIZE, _MOST_OUTSIZE = 1e4, 1000  # a column's squares over the median's, and how many may be

Errors = Callable[[slice], Floats]  # some rows' errors times their roots, by row, target and alpha


class LeftOut(NamedTuple):
    squares: Floats  # the weighted sum of squared errors, by target and alpha
    errors: Floats | None  # target less prediction, by row, target and alpha
    is_blurred: bool  # whether rounding may have hidden the shorter columns


def leave_one_out(
    problem: Problem, products: Products, alphas: Floats, keeps_errors: bool, refit: Refit
) -> LeftOut:
    """The penalty is the problem's times each alpha. Raise FloatingPointError if X is unfit."""
    if not is_writable(problem.design) and problem.design.n_rows < problem.design.n_features:
        used = np.flatnonzero(_column_squares(problem) != 0)
        problem = problem.on_features(used if len(used) else np.zeros(1, np.intp))[0]
        products = Products(problem)
    design, n_targets, is_blurred = problem.design, problem.y.shape[1], False
    squares = np.empty((n_targets, len(alphas)))
    kept = np.empty((design.n_rows, *squares.shape)) if keeps_errors else None
    is_wide = design.n_rows < design.n_features
    bands = np.log(alphas / alphas.min()) // np.log(_WIDEST_BAND) * (not is_wide)
    for band in np.unique(bands):
        own = np.flatnonzero(bands == band)
        if is_wide:
            errors, is_blurred = _by_rows(problem, products, alphas[own])
        else:
            errors = _by_columns(problem, products, alphas[own])
        squares[:, own], lone = _sum_squares(problem, errors, kept, own)
        if len(lone):
            found = lone_errors(problem, lone, alphas[own], refit)
            squares[:, own] += np.einsum("ita,ita->ta", found, found)
            if kept is not None:
                kept[np.ix_(lone, np.arange(n_targets), own)] = found
    if kept is not None:
        kept /= np.sqrt(problem.weights)[:, None, None]
    return LeftOut(squares, kept, is_blurred)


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


def _by_columns(problem: Problem, products: Products, alphas: Floats) -> Errors:
    """In a basis where the least penalty's Hessian is the identity, and the penalty diagonal."""
    design, l2, least = problem.design, problem.elastic_net.l2, alphas.min()
    gram, cross, _ = products.of_columns
    (level, targets), roots = weighted_spread(problem), np.sqrt(problem.weights)
    if (np.abs(level * roots.max()) > 3 * np.abs(targets).max(axis=0)).any():
        cross = design.column_sums(targets * roots[:, None])  # a leverage near 1 magnifies rounding
    else:
        targets = problem.y * roots[:, None]
    factor, condition = factorise_with_condition(gram + np.diag(least * l2[:, 0]))
    if condition <= 100 * WELL_CONDITIONED:
        basis = solve_triangular(factor, np.eye(len(gram)), lower=True, check_finite=False).T
    else:
        weak = replace(problem, penalty=problem.elastic_net.scaled(least))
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


def _column_squares(problem: Problem) -> Floats:
    design = problem.design
    with np.errstate(over="ignore", invalid="ignore"):
        return design.column_sums(problem.weights[:, None], squared=True)[: design.n_features, 0]


def _set_apart(problem: Problem, least: float) -> tuple[Problem, Floats]:
    """Return the problem without its outsize columns; and those, centred and times the roots."""
    design, weights = problem.design, problem.weights
    if not design.is_in_range():
        raise FloatingPointError
    squares = _column_squares(problem)
    longest = np.argsort(-squares, kind="stable")[:_MOST_OUTSIZE]
    outsize = np.sort(longest[squares[longest] > _OUTSIZE * max(np.median(squares), least)])
    if not len(outsize):
        return problem, np.empty((design.n_rows, 0))
    columns = design.take_features(outsize).dense_rows(design.all_rows, np.ones(design.n_rows))
    columns = columns[:, : len(outsize)]
    columns -= weights @ columns / weights.sum() * design.intercept
    others = np.delete(np.arange(design.n_features), outsize)
    return problem.on_features(others)[0], columns * np.sqrt(weights)[:, None]


def _by_rows(problem: Problem, products: Products, alphas: Floats) -> tuple[Errors, bool]:
    """Also return whether rounding may have hidden the shorter columns."""
    can_write, apart = is_writable(problem.design), np.empty((problem.design.n_rows, 0))
    if not can_write:
        problem, apart = _set_apart(problem, alphas.min())
        products = Products(problem)
    design, roots, hides_columns = problem.design, np.sqrt(problem.weights), False
    gram, targets = products.of_rows, weighted_spread(problem)[1]
    # Centring leaves one direction empty. It gets an ordinary length, and is taken out again below.
    mean = roots / np.linalg.norm(roots) * design.intercept
    length = gram.diagonal().mean()
    values, vectors = np.linalg.eigh(gram + length * np.outer(mean, mean))
    is_blurred = values[-1] > _WORST_CONDITION * (max(values[0], 0) + alphas.min())
    if is_blurred and can_write:
        shape = targets.shape[1], len(alphas)
        return lambda rows: np.full((len(roots[rows]), *shape), np.nan), False
    if is_blurred:
        blur = roundoff(design.width) * values[-1]
        is_felt = blur > 1e-4 * (max(values[0], 0) + alphas.min())
        hides_columns = bool(is_felt and _column_squares(problem).min() < 1e4 * blur)
        is_empty, values = values <= blur, values * (values > blur)
        clear_noise(vectors[:, : is_empty.sum()], vectors[:, ~is_empty] * blur / values[~is_empty])
    inverses = 1 / (values.clip(0)[:, None] + alphas)
    duals, taken = (vectors.T @ targets)[:, :, None] * inverses[:, None], np.zeros(inverses.shape)
    turned = vectors.T @ apart
    for k in range(len(alphas) * bool(apart.size)):
        # With D the inverses, Woodbury's term is D^1/2 Q Q' D^1/2, for Q R = [D^1/2 turned; I].
        scales = np.sqrt(inverses[:, [k]])
        Q = np.linalg.qr(np.vstack([scales * turned, np.eye(apart.shape[1])]))[0][: len(values)]
        duals[:, :, k] -= scales * (Q @ (Q.T @ (duals[:, :, k] / scales)))
        taken[:, k] = ((vectors @ (scales * Q)) ** 2).sum(axis=1)
    duals = duals.reshape(len(values), -1)

    def errors(rows: slice) -> Floats:
        diagonal = vectors[rows] ** 2 @ inverses - mean[rows, None] ** 2 / (length + alphas)
        spare = diagonal - taken[rows]
        found = (vectors[rows] @ duals).reshape(len(spare), -1, len(alphas)) / spare[:, None]
        found[(spare < _LEAST_SPARE * taken[rows]).any(axis=1) & bool(apart.size)] = np.nan
        return found

    return errors, hides_columns
