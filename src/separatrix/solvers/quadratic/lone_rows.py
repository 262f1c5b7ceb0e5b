"""Leave-one-out errors of rows whose leverage rounds to one, as under a very slight penalty.

With `M = (X X' + alpha)^-1`, a row's error is its entry of `M y` over its entry of M's diagonal. A
full set of singular vectors gives both with no subtraction. If even that changes with X's last
digits, the ridge is fitted again without the row.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dgejsv

from separatrix.design import Design
from separatrix.design.moments import triangle
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.precision import EPSILON
from separatrix.solvers.linalg.rank import FACTOR_ROUNDING, column_space
from separatrix.solvers.linalg.row_space import graded_axes
from separatrix.solvers.problem import Problem
from separatrix.solvers.quadratic.direct import weighted_spread

Refit = Callable[[Problem], Floats]  # gives the coefficients for X as it came

_STEADY = 1e-5  # the most that an error may change with X's last digits
_MOST_ENTRIES = 3e7


def is_writable(design: Design) -> bool:
    """Return whether X is dense, or small enough to be made so."""
    return not design.is_sparse or design.n_rows * design.width < _MOST_ENTRIES


def lone_errors(problem: Problem, lone: Indices, alphas: Floats, refit: Refit) -> Floats:
    """Return the errors times their rows' roots, by row, target and alpha."""
    design, roots = problem.design, np.sqrt(problem.weights)
    if design.n_rows >= design.n_features or is_writable(design):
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


def _by_factors(problem: Problem, lone: Indices, alphas: Floats) -> tuple[Floats, Array]:
    """Return the errors, and whether each row's is unsure under each alpha."""
    design, roots = problem.design, np.sqrt(problem.weights)
    targets = problem.y - weighted_spread(problem)[0]
    rows = design.dense_rows(lone, roots[lone], targets[lone])
    rows[:, : design.width] = np.roll(rows[:, : design.width], design.intercept, axis=1)
    if len(others := np.setdiff1d(design.all_rows, lone)):  # a few rows can stand for these
        few = triangle(design.take_rows(others), targets[others], problem.weights[others])
        rows = np.vstack([rows, few[: design.width]])
    ones, X, targets = np.split(rows, [int(design.intercept), design.width], axis=1)
    jitter = np.random.default_rng(0).normal(0, 4 * EPSILON, X.shape) * np.abs(X).max(axis=0)
    errors, twin = (
        _by_vectors(ones, each, targets, alphas)[: len(lone)] for each in (X, X + jitter)
    )
    size = np.maximum(np.abs(errors), np.median(np.abs(errors), axis=0))
    is_unsure = ~(np.abs(errors - twin) <= _STEADY * size).all(axis=1)
    # Beside a fill value, the rest of its column passes for rounding error.
    runners_up = np.sort(np.abs(X), axis=0)[-2]
    is_unsure[((np.abs(X[: len(lone)]) > 1e9 * runners_up) & (runners_up > 0)).any(axis=1)] = True
    return errors, is_unsure


def _by_vectors(ones: Floats, X: Floats, targets: Floats, alphas: Floats) -> Floats:
    noise = FACTOR_ROUNDING * np.linalg.norm(X, axis=0)
    free = np.linalg.qr(ones, mode="complete")[0][:, ones.shape[1] :]  # what the intercept leaves
    basis, clearances = column_space(X := free.T @ X, noise)
    empty = free @ np.linalg.qr(basis, mode="complete")[0][:, len(clearances) :]
    clear_noise(empty, free @ basis / clearances)
    singular, turn = _graded_svd(graded_axes(basis.T @ X)[1])
    vectors = np.hstack([free @ basis @ turn, empty])
    inverses = 1 / (np.append(singular**2, np.zeros(empty.shape[1]))[:, None] + alphas)
    duals = np.tensordot(vectors, (vectors.T @ targets)[:, :, None] * inverses[:, None], 1)
    return duals / (vectors**2 @ inverses)[:, None]


def clear_noise(empty: Floats, tilts: Floats) -> None:
    """Zero the rows of the empty directions that rounding, by these tilts, can account for.

    The inverse penalty would magnify that rounding past all that the row truly has.
    """
    empty[np.linalg.norm(empty, axis=1) <= np.linalg.norm(tilts, axis=1)] = 0


def _graded_svd(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the singular values, each to its own precision, and the left vectors."""
    if not matrix.size:
        return np.empty(0), matrix
    singular, vectors, _, scale, _, _ = dgejsv(matrix, joba=2, jobu=0, jobv=3, jobr=0)
    return singular * (scale[0] / scale[1]), vectors
