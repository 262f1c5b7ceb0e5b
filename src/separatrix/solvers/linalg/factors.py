"""Cholesky factors: lower triangles in Fortran order, with anything above the diagonal ignored."""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel

WELL_CONDITIONED = 1e6  # of a Gram matrix: ten digits are left
_SMALLEST_PIVOT = 1e-10  # as a fraction of its diagonal entry


def factorise(matrix: Floats) -> Floats | None:
    """The factor, or None if the matrix is too near to singular to trust it."""
    factor, failed = dpotrf(matrix.T, lower=1, clean=0)
    if failed or (factor.diagonal() ** 2 < _SMALLEST_PIVOT * matrix.diagonal()).any():
        return None
    return factor


def factorise_damped(matrix: Floats, least: float = 1e-12) -> Floats:
    """The factor, once the diagonal is raised, in place, by as little as makes it definite."""
    diagonal, damping = matrix.diagonal() + 1e-200, least
    while damping < 100:
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + damping)
        with suppress(np.linalg.LinAlgError):  # NumPy's, unlike SciPy's, lets other threads run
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
def substitute(upper: Floats, right: Floats, out: Floats) -> None:
    """`solve`, for kernels."""
    for i in range(len(out)):
        out[i] = right[i]
    for i in range(len(out)):
        value = out[i] = out[i] / upper[i, i]
        row, rest = upper[i, i + 1 :], out[i + 1 :]
        for j in range(len(rest)):
            rest[j] -= value * row[j]
    for i in range(len(out) - 1, -1, -1):
        row, rest, total = upper[i, i + 1 :], out[i + 1 :], out[i]
        for j in range(len(rest)):
            total -= row[j] * rest[j]
        out[i] = total / upper[i, i]


def factorise_with_condition(matrix: Floats) -> tuple[Floats, float]:
    """The factor, and about the matrix's condition number once its diagonal is all ones."""
    factor, failed = dpotrf(matrix.T, lower=1, clean=0)
    if failed:
        return factor, math.inf
    scales = np.sqrt(matrix.diagonal())
    norm = (np.abs(matrix) @ (1 / scales) / scales).max()
    return factor, 1 / (dpocon(factor / scales[:, None], norm, uplo="L")[0] + 1e-300)
