"""Far more columns than rows: solve in the space that the rows span.

With an L2 penalty, or none, the optimum lies in that space. If X' = Q R, then R' is a design with
one column a row, and since Q keeps lengths the penalty is the same there. R comes soonest from
the rows' products, but those square the condition, so nearly dependent rows take reflections.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dgemqrt, dgeqrt, dtrtrs

from separatrix.design import Design, make_design
from separatrix.design.moments import plain_row_products
from separatrix.runtime.arrays import Floats
from separatrix.runtime.memory import recall
from separatrix.solvers.factors import WELL_CONDITIONED, factorise_with_condition
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping


class RowSpace(ABC):
    def __init__(self, design: Design, rotated: Floats) -> None:
        self._n_rows, self._n_features = design.n_rows, design.n_features
        self._kept = np.r_[: design.n_rows, design.n_features : design.width]
        self._design = make_design(rotated, design.intercept)

    @staticmethod
    def of(problem: Problem) -> tuple["RowSpace", Problem]:
        """The space, and the problem in it. The features must share one L2 strength."""
        space = recall(_by_products, problem.design) if problem.penalty.l2[0, 0] > 0 else None
        space = space or recall(_Reflected, problem.design, problem.has_free_intercept)
        penalty = problem.penalty.subset(space._kept)
        return space, replace(problem, design=space._design, penalty=penalty)

    @abstractmethod
    def reduce(self, coef: Floats) -> Floats: ...

    @abstractmethod
    def expand(self, small: Floats) -> Floats: ...


class _Factored(RowSpace):
    """Q is X' R^-1, and is never written out."""

    def __init__(self, design: Design, factor: Floats, condition: float) -> None:
        super().__init__(design, np.ascontiguousarray(np.tril(factor)))
        self._whole, self._factor = design, factor
        # Under a hinge and a huge C, the last digits of a margin show in the objective.
        self._refines = condition > 100

    def reduce(self, coef: Floats) -> Floats:
        intercept = coef[self._n_features :]
        scores = self._whole.multiply(np.vstack([coef[: self._n_features], 0 * intercept]))
        return np.vstack([dtrtrs(self._factor, scores, lower=1)[0], intercept])

    def expand(self, small: Floats) -> Floats:
        whole = self._times_q(small)
        return whole + self._times_q(small - self.reduce(whole)) if self._refines else whole

    def _times_q(self, small: Floats) -> Floats:
        duals = dtrtrs(self._factor, small[: self._n_rows], lower=1, trans=1)[0]
        whole = self._whole.column_sums(duals)
        whole[self._n_features :] = small[self._n_rows :]
        return whole


def _by_products(design: Design) -> RowSpace | None:
    factor, condition = factorise_with_condition(plain_row_products(design))
    return _Factored(design, factor, condition) if condition <= WELL_CONDITIONED else None


class _Reflected(RowSpace):
    def __init__(self, design: Design, has_free_intercept: bool) -> None:
        n_rows, n_features = design.n_rows, design.n_features
        rows = design.dense_rows(design.all_rows, np.ones(n_rows))
        rows[:, n_features:] = 0
        self._mean = np.zeros(design.width)
        if has_free_intercept:
            self._mean = rows.mean(axis=0)
            rows -= self._mean
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.linalg.norm(self._mean)
        self._reflectors, self._blocks, _ = dgeqrt(min(32, n_rows), rows.T, overwrite_a=1)
        rotated = np.ascontiguousarray(np.triu(self._reflectors[:n_rows]).T)
        # Dependent rows leave rounding noise, which an unpenalised fit would take for a feature.
        rotated[np.abs(rotated) < 1e-13 * lengths[:, None]] = 0
        super().__init__(design, rotated)

    def reduce(self, coef: Floats) -> Floats:
        small = dgemqrt(self._reflectors, self._blocks, coef, trans="T")[0][self._kept]
        small[self._n_rows :] += self._mean @ coef
        return small

    def expand(self, small: Floats) -> Floats:
        whole = np.zeros((len(self._mean), small.shape[1]), order="F")
        whole[: self._n_rows] = small[: self._n_rows]
        whole = dgemqrt(self._reflectors, self._blocks, whole)[0]
        whole[self._n_features :] = small[self._n_rows :] - self._mean @ whole
        return whole


def in_row_space(problem: Problem, coef: Floats, stopping: Stopping, solve: Solver) -> Solution:
    space, small = RowSpace.of(problem)
    solution = solve(small, space.reduce(coef), stopping.through(space.expand))
    return solution.through(space.expand)
