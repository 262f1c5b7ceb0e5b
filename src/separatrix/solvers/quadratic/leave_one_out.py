"""Ridge regression's exact leave-one-out error is `residual / (1 - leverage)`, for each row.

One eigendecomposition gives both, for every penalty: of the columns' products if X is tall, and of
the rows' if it is wide. Where X is too large to write out, columns of outsize length stay out of
those products, whose digits they would take, and come back by Woodbury's identity.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgejsv

from separatrix.design import Design
from separatrix.design.moments import triangle
from separatrix.design.outer import SECONDS_PER_FLOP, add_up
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.runtime.precision import EPSILON, roundoff
from separatrix.runtime.threads import in_parallel, slices, split
from separatrix.solvers.linalg.factors import WELL_CONDITIONED, factorise_with_condition
from separatrix.solvers.linalg.rank import FACTOR_ROUNDING, column_space, whiten
from separatrix.solvers.linalg.row_space import graded_axes
from separatrix.solvers.problem import Problem
from separatrix.solvers.quadratic.direct import weighted_spread
from separatrix.solvers.quadratic.products import Products

_WIDEST_BAND = 1e7  # of penalties on one decomposition, whose rounding grows with their ratio
_WORST_CONDITION = 1e9
_LEAST_SPARE = 1e-6  # of a leverage below one, for the difference to have enough digits
_OUTSIZE, _MOST_OUTSIZE = 1e4, 1000  # a column's squares over the median's, and how many may be

Errors = Callable[[slice], Floats]  # some rows' errors times their roots, by row, target and alpha
Refit = Callable[[Problem], Floats]  # gives the coefficients for X as it came

_STEADY = 1e-5  # the most that an error may change with X's last digits
_MOST_ENTRIES = 3e7


class LeftOut(NamedTuple):
    squares: Floats  # the weighted sum of squared errors, by target and alpha
    errors: Floats | None  # target less prediction, by row, target and alpha
    hides_columns: bool  # whether rounding may have hidden the shorter columns


def leave_one_out(
    problem: Problem, products: Products, alphas: Floats, keeps_errors: bool, refit: Refit
) -> LeftOut:
    """Return the errors under each alpha times the penalty, or raise FloatingPointError."""
    if not _is_writable(problem.design) and problem.design.n_rows < problem.design.n_features:
        used = np.flatnonzero(_column_squares(problem) != 0)
        problem = problem.on_features(used if len(used) else np.zeros(1, np.intp))[0]
        products = Products(problem)
    design, n_targets, hides_columns = problem.design, problem.y.shape[1], False
    squares = np.empty((n_targets, len(alphas)))
    kept = np.empty((design.n_rows, *squares.shape)) if keeps_errors else None
    is_wide = design.n_rows < design.n_features
    bands = np.log(alphas / alphas.min()) // np.log(_WIDEST_BAND) * (not is_wide)
    for band in np.unique(bands):
        own = np.flatnonzero(bands == band)
        if is_wide:
            errors, hides_columns = _by_rows(problem, products, alphas[own])
        else:
            errors = _by_columns(problem, products, alphas[own])
        squares[:, own], lone = _sum_squares(problem, errors, kept, own)
        if len(lone):
            found = _lone_errors(problem, lone, alphas[own], refit)
            squares[:, own] += np.einsum("ita,ita->ta", found, found)
            if kept is not None:
                kept[np.ix_(lone, np.arange(n_targets), own)] = found
    if kept is not None:
        kept /= np.sqrt(problem.weights)[:, None, None]
    return LeftOut(squares, kept, hides_columns)


def _sum_squares(
    problem: Problem, errors: Errors, kept: Floats | None, own: Indices
) -> tuple[Floats, Indices]:
    """Return the sums, and the rows that are not in them because their errors came as NaN."""
    n_rows, count = problem.design.n_rows, len(own) * problem.y.shape[1]
    rank, is_lone = min(n_rows, problem.design.width), np.zeros(n_rows, bool)

    def tile_sum(rows: slice) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):  # A single row has nothing to go on.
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
    """Use a basis where the least penalty's Hessian is the identity, and the penalty diagonal."""
    design, l2, least = problem.design, problem.elastic_net.l2, alphas.min()
    gram, cross, _ = products.of_columns
    (level, targets), roots = weighted_spread(problem), np.sqrt(problem.weights)
    if (np.abs(level * roots.max()) > 3 * np.abs(targets).max(axis=0)).any():
        cross = design.column_sums(targets * roots[:, None])  # High leverage magnifies rounding.
    else:
        targets = problem.y * roots[:, None]
    factor, condition = factorise_with_condition(gram + np.diag(least * l2[:, 0]))
    if condition <= 100 * WELL_CONDITIONED:
        basis = solve_triangular(factor, np.eye(len(gram)), lower=True, check_finite=False).T
    else:
        weak = replace(problem, penalty=problem.elastic_net.scaled(least))
        basis = whiten(weak, problem.weights, None, passes=3)
    eigenvalues, rotation = np.linalg.eigh(basis.T @ (l2 * basis))
    basis = basis @ rotation
    shrinkage = 1 / (1 + np.outer(eigenvalues.clip(0), alphas - least))
    coefs = ((basis.T @ cross)[:, :, None] * shrinkage[:, None]).reshape(len(basis), -1)

    def errors(rows: slice) -> Floats:
        rotated = design.dense_rows(design.all_rows[rows], roots[rows]) @ basis
        residuals = (rotated @ coefs).reshape(len(rotated), -1, len(alphas))
        residuals -= targets[rows, :, None]
        rotated *= rotated
        leverage = rotated @ shrinkage
        leverage -= 1
        residuals /= leverage[:, None]
        residuals[leverage[:, alphas.argmin()] > -_LEAST_SPARE] = np.nan
        return residuals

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
    """Return the errors, and whether rounding may have hidden the shorter columns."""
    can_write, apart = _is_writable(problem.design), np.empty((problem.design.n_rows, 0))
    if not can_write:
        problem, apart = _set_apart(problem, alphas.min())
        products = Products(problem)
    design, roots, hides_columns = problem.design, np.sqrt(problem.weights), False
    gram, targets = products.of_rows, weighted_spread(problem)[1]
    # Centring leaves one direction empty. It gets an ordinary length, and is taken out again below.
    mean = roots / np.linalg.norm(roots) * design.intercept
    length = gram.diagonal().mean()
    values, vectors = np.linalg.eigh(gram + length * np.outer(mean, mean))
    is_ill_conditioned = values[-1] > _WORST_CONDITION * (max(values[0], 0) + alphas.min())
    if is_ill_conditioned and can_write:
        shape = targets.shape[1], len(alphas)
        return lambda rows: np.full((len(roots[rows]), *shape), np.nan), False
    if is_ill_conditioned:
        rounding = roundoff(design.width) * values[-1]
        is_felt = rounding > 1e-4 * (max(values[0], 0) + alphas.min())
        hides_columns = bool(is_felt and _column_squares(problem).min() < 1e4 * rounding)
        is_empty, values = values <= rounding, values * (values > rounding)
        perturbations = vectors[:, ~is_empty] * rounding / values[~is_empty]
        _clear_noise(vectors[:, : is_empty.sum()], perturbations)
    inverses = 1 / (values.clip(0)[:, None] + alphas)
    duals, taken = (vectors.T @ targets)[:, :, None] * inverses[:, None], np.zeros(inverses.shape)
    rotated = vectors.T @ apart
    for k in range(len(alphas) * bool(apart.size)):
        # With D the inverses, Woodbury's term is D^1/2 Q Q' D^1/2, for Q R = [D^1/2 rotated; I].
        scales = np.sqrt(inverses[:, [k]])
        Q = np.linalg.qr(np.vstack([scales * rotated, np.eye(apart.shape[1])]))[0][: len(values)]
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


def _is_writable(design: Design) -> bool:
    """Return whether X is dense, or small enough to be made so."""
    return not design.is_sparse or design.n_rows * design.width < _MOST_ENTRIES


def _lone_errors(problem: Problem, lone: Indices, alphas: Floats, refit: Refit) -> Floats:
    """Return the errors, times their roots, of rows whose leverage rounds to one.

    With `M = (X X' + alpha)^-1`, a row's error is its entry of `M y` over that of M's diagonal.
    A full set of singular vectors gives both with no subtraction. If even that changes with X's
    last digits, the ridge is fitted again without the row.
    """
    design, roots = problem.design, np.sqrt(problem.weights)
    if design.n_rows >= design.n_features or _is_writable(design):
        errors, is_unsure = _by_factors(problem, lone, alphas)
    else:
        errors = np.empty((len(lone), problem.y.shape[1], len(alphas)))
        is_unsure = np.ones((len(lone), len(alphas)), bool)
    for i, k in np.argwhere(is_unsure):
        row, others = lone[i : i + 1], np.delete(design.all_rows, lone[i])
        without = problem.on_rows(others, problem.weights[others])
        coef = refit(replace(without, penalty=problem.elastic_net.scaled(alphas[k])))
        errors[i, :, k] = (problem.y[row] - design.raw_rows(row) @ coef)[0] * roots[row]
    return errors


def _by_factors(problem: Problem, lone: Indices, alphas: Floats) -> tuple[Floats, Mask]:
    """Return the errors, and whether each row's is unsure under each alpha."""
    design, roots = problem.design, np.sqrt(problem.weights)
    targets = problem.y - weighted_spread(problem)[0]
    rows = design.dense_rows(lone, roots[lone], targets[lone])
    rows[:, : design.width] = np.roll(rows[:, : design.width], design.intercept, axis=1)
    if len(others := np.setdiff1d(design.all_rows, lone)):  # A few rows can stand for these.
        few = triangle(design.take_rows(others), targets[others], problem.weights[others])
        rows = np.vstack([rows, few[: design.width]])
    ones, X, targets = np.split(rows, [int(design.intercept), design.width], axis=1)
    jitter = np.random.default_rng(0).normal(0, 4 * EPSILON, X.shape) * np.abs(X).max(axis=0)
    errors = _by_vectors(ones, X, targets, alphas)[: len(lone)]
    jittered = _by_vectors(ones, X + jitter, targets, alphas)[: len(lone)]
    size = np.maximum(np.abs(errors), np.median(np.abs(errors), axis=0))
    is_unsure = ~(np.abs(errors - jittered) <= _STEADY * size).all(axis=1)
    # Beside a fill value, the rest of its column passes for rounding error.
    runners_up = np.sort(np.abs(X), axis=0)[-2]
    is_unsure[((np.abs(X[: len(lone)]) > 1e9 * runners_up) & (runners_up > 0)).any(axis=1)] = True
    return errors, is_unsure


def _by_vectors(ones: Floats, X: Floats, targets: Floats, alphas: Floats) -> Floats:
    noise = FACTOR_ROUNDING * np.linalg.norm(X, axis=0)
    free = np.linalg.qr(ones, mode="complete")[0][:, ones.shape[1] :]  # what the intercept leaves
    basis, clearances = column_space(X := free.T @ X, noise)
    empty = free @ np.linalg.qr(basis, mode="complete")[0][:, len(clearances) :]
    _clear_noise(empty, free @ basis / clearances)
    singular, rotation = _graded_svd(graded_axes(basis.T @ X)[1])
    vectors = np.hstack([free @ basis @ rotation, empty])
    inverses = 1 / (np.append(singular**2, np.zeros(empty.shape[1]))[:, None] + alphas)
    duals = np.tensordot(vectors, (vectors.T @ targets)[:, :, None] * inverses[:, None], 1)
    return duals / (vectors**2 @ inverses)[:, None]


def _clear_noise(empty: Floats, perturbations: Floats) -> None:
    """Zero the rows of the empty directions that these perturbations can account for.

    The inverse penalty would magnify that rounding past all that the row truly has.
    """
    empty[np.linalg.norm(empty, axis=1) <= np.linalg.norm(perturbations, axis=1)] = 0


def _graded_svd(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the singular values, each to its own precision, and the left vectors."""
    if not matrix.size:
        return np.empty(0), matrix
    singular, vectors, _, scale, _, _ = dgejsv(matrix, joba=2, jobu=0, jobv=3, jobr=0)
    return singular * (scale[0] / scale[1]), vectors
