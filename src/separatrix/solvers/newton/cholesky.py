"""A Newton step solves `H d = -gradient` by Cholesky's method, for up to some thousand unknowns.

The factor is indifferent to the columns' units. It is not indifferent to collinear columns, whose
condition the Hessian squares: if a pivot collapses, the Hessian is formed anew in a whitened basis.
"""

import sys
from typing import Self

import numpy as np

from separatrix.objective.softmax import hessian_diagonals, total_curvature
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import sampled
from separatrix.solvers.linalg.factors import factorise, factorise_damped, solve
from separatrix.solvers.linalg.hessian import GrowingSample, add_penalty, as_blocks, loss_hessian
from separatrix.solvers.linalg.rank import Rank, find_rank, may_be_rounding, whiten
from separatrix.solvers.newton.loop import Step
from separatrix.solvers.problem import Point, Problem


class InverseHessian:
    """Calling this multiplies by the inverse of the Hessian, as it was at the last `update`.

    Adding one vector to every class's coefficients changes no probability. So with several
    classes, the system is solved for their differences from one reference class.
    """

    def __init__(self, problem: Problem, sample_size: int = sys.maxsize) -> None:
        self._problem, self.sample = problem, GrowingSample(problem, sample_size)
        self._basis: Floats | None = None
        self.rank: Rank | None = None
        self._loss_part: tuple[Floats, Floats] | None = None  # with its curvature
        self._is_inherited, self._may_take_noise = False, problem.has_free_features
        self._may_lack_rank = problem.has_free_features

    def inherit(self, other: InverseHessian) -> None:
        """Let the next `update` take the loss's part from a fit under another penalty."""
        self._loss_part, self._is_inherited = other._loss_part, other._loss_part is not None
        self.sample.drawn = other.sample.drawn

    def update(self, point: Point) -> Self:
        problem, whitened = self._problem, False
        while (factor := self._factorise(matrix := self._matrix(point))) is None:
            if self._may_lack_rank:
                rank, self._may_lack_rank = find_rank(problem), False
                if problem.penalty.is_absent or rank.redundant.size:
                    self.rank, self._basis = rank, rank.basis
            elif not whitened and self.rank is None:
                self._basis = whiten(problem, total_curvature(point.curvature), self._basis)
                whitened = True
            elif not self.sample.is_whole:
                self.sample.grow()
            else:
                factor = factorise_damped(matrix, least=1e-14)
                break
        self._factor = factor
        return self

    def _factorise(self, matrix: Floats) -> Floats | None:
        """With free features, refuse the first factor if it may rest on the input's rounding."""
        design, weights = self._problem.design, self._problem.weights
        factor, own = factorise(matrix), slice(design.width)
        is_first, self._may_take_noise = self._may_take_noise, False
        if factor is None or not is_first:
            return factor
        squares = matrix.diagonal()[own]
        condition = 10 * (squares / factor.diagonal()[own] ** 2).max()
        return None if may_be_rounding(design, weights, squares, condition) else factor

    def _matrix(self, point: Point) -> Floats:
        problem, outputs = self._problem, self._problem.loss.outputs
        if self._is_inherited and self._loss_part is not None:
            (matrix, curvature), self._is_inherited = self._loss_part, False
        else:
            rows, curvature = self.sample.draw(point)
            matrix = loss_hessian(problem, rows, curvature, self._basis)
        self._loss_part = (matrix.copy(), curvature) if self._basis is None else None
        add_penalty(problem, matrix, self._basis)
        if self.rank is not None:
            # Along a separating direction only rounding noise is left, which must not be followed.
            matrix.flat[:: len(matrix) + 1] += 1e-13 * matrix.diagonal().mean()
        if outputs == 1:
            return matrix
        own = hessian_diagonals(sampled(point.curvature) if problem.is_partitioned else curvature)
        reference = (np.ones(len(own)) @ own).argmax()
        self._others = np.flatnonzero(np.arange(outputs) != reference)
        blocks = as_blocks(matrix, outputs).take(self._others, 0).take(self._others, 2)
        blocks -= problem.penalty.hessian(self._basis)[:, None, :] / outputs
        return blocks.reshape(len(blocks) * blocks.shape[1], -1)

    def __call__(self, right: Floats) -> Floats:
        right = right if self._basis is None else self._basis.T @ right
        if right.shape[1] == 1:
            result = solve(self._factor, right)
        else:
            result, differences = np.zeros_like(right), right.T[self._others]
            solved = solve(self._factor, differences.ravel())
            result.T[self._others] = solved.reshape(differences.shape)
            result -= result.mean(axis=1, keepdims=True)
        return result if self._basis is None else self._basis @ result


class CholeskyStep:
    name = "newton-cholesky"

    def __init__(self, problem: Problem, sample_size: int) -> None:
        self._problem, self.inverse = problem, InverseHessian(problem, sample_size)
        self.sample = self.inverse.sample
        self._reusable_near: Floats | None = None

    def __call__(self, point: Point) -> Step:
        # A factor serves a second time if little has moved; a sample's is rough anyway.
        stale = 0.02 if self.sample.is_whole else 0.25
        anchor, self._reusable_near = self._reusable_near, None
        if anchor is None or self._problem.movement(point.coef - anchor) > stale:
            self.inverse.update(point)
            self._reusable_near = point.coef
        direction = -self.inverse(point.gradient)
        while self.sample.may_have_missed(point, direction):
            self.sample.grow()
            direction = -self.inverse.update(point)(point.gradient)
        gap = self.sample.gap(point, -float(np.vdot(point.gradient, direction)) / 2)
        if self.inverse.rank is not None:
            direction = self.inverse.rank.shortest(point.coef + direction) - point.coef
        return Step(direction, gap)
