"""Cholesky factors, and the steps that active-set methods take with them.

A factor is a lower triangle in Fortran order, and anything above its diagonal is ignored.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel

WELL_CONDITIONED = 1e6  # of a Gram matrix: ten digits are left
_SMALLEST_PIVOT = 1e-10  # as a fraction of its diagonal entry


def factorise(matrix: Floats) -> Floats | None:
    """Return the factor, or None if the matrix is too near to singular to trust it."""
    factor, failed = dpotrf(matrix.T, lower=1, clean=0)
    if failed or (factor.diagonal() ** 2 < _SMALLEST_PIVOT * matrix.diagonal()).any():
        return None
    return factor


def factorise_damped(matrix: Floats, least: float = 1e-12) -> Floats:
    """Return the factor, with the diagonal raised in place by the least that makes it definite."""
    diagonal, damping = matrix.diagonal() + 1e-200, least
    while damping < 100:
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + damping)
        with suppress(np.linalg.LinAlgError):  # NumPy's, unlike SciPy's, lets other threads run.
            return np.asarray(np.linalg.cholesky(matrix, upper=True).T, np.float64, order="F")
        damping *= 30
    raise np.linalg.LinAlgError("The Hessian is not finite.")


def solve(factor: Floats, right: Floats) -> Floats:
    return dpotrs(factor, right, lower=1)[0]


@kernel
def remove(upper: Floats, position: int) -> None:
    """Give one variable the identity's row and column, in O(size**2). `upper` is `factor.T`.

    Its part of the later variables is rotated into their own rows.
    """
    spare = upper[position]
    for i in range(position):
        upper[i, position] = 0.0
    for i in range(position + 1, len(upper)):
        length = math.sqrt(upper[i, i] ** 2 + spare[i] ** 2)
        cosine, sine = upper[i, i] / length, spare[i] / length
        row, rest = upper[i, i:], spare[i:]
        for j in range(len(row)):
            row[j], rest[j] = cosine * row[j] + sine * rest[j], cosine * rest[j] - sine * row[j]
        spare[i] = 0.0
    spare[position] = 1.0


@helper
def solve_forward(upper: Floats, right: Floats) -> None:
    """Solve `upper' x = right` in place, with the leading block of `upper` that fits `right`."""
    for i in range(len(right)):
        value = right[i] = right[i] / upper[i, i]
        row, rest = upper[i, i + 1 :], right[i + 1 :]
        for j in range(len(rest)):
            rest[j] -= value * row[j]


@helper
def solve_in_place(upper: Floats, right: Floats) -> None:
    """Solve `upper' upper x = right` in place, as `solve` does outside kernels."""
    solve_forward(upper, right)
    for i in range(len(right) - 1, -1, -1):
        row, rest, total = upper[i, i + 1 :], right[i + 1 :], right[i]
        for j in range(len(rest)):
            total -= row[j] * rest[j]
        right[i] = total / upper[i, i]


@kernel
def step_to_bound(values: Floats, step: Floats, low: Floats, high: Floats) -> tuple[float, int]:
    """Move `values` along `step` as far as their bounds allow: the active-set ratio test.

    Return the share of the step that was taken, and the variable that blocked it, or else -1.
    """
    share, blocker = 1.0, -1
    for i in range(len(step)):
        distance = (high[i] if step[i] > 0 else low[i]) - values[i]
        if abs(distance) < share * abs(step[i]):
            share, blocker = abs(distance / step[i]), i
    for i in range(len(step)):
        values[i] = min(max(values[i] + share * step[i], low[i]), high[i])
    if blocker >= 0:
        values[blocker] = high[blocker] if step[blocker] > 0 else low[blocker]
    return share, blocker


def factorise_with_condition(matrix: Floats) -> tuple[Floats, float]:
    """Return the factor, and about the condition number of the matrix scaled to a unit diagonal."""
    factor, failed = dpotrf(matrix.T, lower=1, clean=0)
    if failed:
        return factor, math.inf
    scales = np.sqrt(matrix.diagonal())
    norm = (np.abs(matrix) @ (1 / scales) / scales).max()
    return factor, 1 / (dpocon(factor / scales[:, None], norm, uplo="L")[0] + 1e-300)
