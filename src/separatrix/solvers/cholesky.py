"""Newton steps from the Cholesky factor of the Hessian, for up to a few thousand coefficients.

The factor is indifferent to the columns' units. It is not indifferent to collinear columns, whose
condition the Hessian squares: if a pivot collapses, the Hessian is formed anew in a whitened basis.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from separatrix.runtime.arrays import Floats
from separatrix.solvers.hessian import GrowingSample, as_blocks, hessian
from separatrix.solvers.newton import Step
from separatrix.solvers.problem import Point, Problem
from separatrix.solvers.whitening import Whitening, whiten

_SMALLEST_PIVOT = 1e-10  # as a fraction of its diagonal entry
_STALE_MOVEMENT = 0.25


def factorise(matrix: Floats) -> Floats | None:
    """The Cholesky factor, or None if the matrix is too near to singular to trust it."""
    factor, failed = dpotrf(matrix.T, lower=1, clean=0)
    if failed or (factor.diagonal() ** 2 < _SMALLEST_PIVOT * matrix.diagonal()).any():
        return None
    return factor


def factorise_damped(matrix: Floats) -> Floats:
    """The factor, once the diagonal is raised, in place, by as little as makes it definite."""
    diagonal = matrix.diagonal() + 1e-200
    for damping in 10.0 ** np.arange(-12, 1, 2):
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + damping)
        with suppress(np.linalg.LinAlgError):  # NumPy's, unlike SciPy's, lets other threads run
            return np.asarray(np.linalg.cholesky(matrix, upper=True).T, np.float64)
    raise np.linalg.LinAlgError("The Hessian is not finite.")


def solve(factor: Floats, right: Floats) -> Floats:
    return dpotrs(factor, right, lower=1)[0]


class InverseHessian:
    """Multiplies by the inverse of a problem's Hessian, as it was at the last `update`."""

    def __init__(self, problem: Problem, sample: GrowingSample) -> None:
        self._problem, self._sample = problem, sample
        self.whitening: Whitening | None = None

    def update(self, point: Point) -> None:
        outputs = self._problem.loss.outputs
        while True:
            basis = None if self.whitening is None else self.whitening.basis
            matrix = hessian(self._problem, *self._sample.draw(point), basis)
            if outputs > 1:
                # Adding one vector to every class's coefficients changes no probability. The
                # gradient has no part along that move, so any curvature may be put there.
                blocks = as_blocks(matrix, outputs)
                blocks += np.einsum("kikj->ij", blocks)[:, None, :] / outputs**2
            factor = factorise(matrix)
            if factor is not None:
                break
            if self.whitening is None:
                self.whitening = whiten(self._problem)
            elif not self._sample.is_whole:
                self._sample.grow()
            else:
                factor = factorise_damped(matrix)
                break
        self._factor, self._basis = factor, basis

    def __call__(self, right: Floats) -> Floats:
        right = right if self._basis is None else self._basis.T @ right
        result = solve(self._factor, right.ravel("F")).reshape(right.shape, order="F")
        return result if self._basis is None else self._basis @ result


class CholeskyStep:
    name = "newton-cholesky"
    is_dear = False

    def __init__(self, problem: Problem, sample_size: int) -> None:
        self._reach = problem.design.survey.reach[:, None]
        self._sample = GrowingSample(problem, sample_size)
        self._inverse = InverseHessian(problem, self._sample)
        self._reusable_near: Floats | None = None

    def __call__(self, point: Point) -> Step:
        # A sample's factor is rough anyway, and serves a second time if little has moved.
        anchor, self._reusable_near = self._reusable_near, None
        if anchor is None or (np.abs(point.coef - anchor) * self._reach).max() > _STALE_MOVEMENT:
            self._inverse.update(point)
            self._reusable_near = None if self._sample.is_whole else point.coef
        direction = -self._inverse(point.gradient)
        gap = self._sample.gap(point, -float(np.vdot(point.gradient, direction)) / 2)
        if self._inverse.whitening is not None:
            direction = self._inverse.whitening.shortest(point.coef + direction) - point.coef
        return Step(direction, gap)
