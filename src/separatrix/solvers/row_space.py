"""Far more columns than rows: solve in the space that the rows span.

With an L2 penalty, or none, the optimum lies in that space. If X' = Q R, then R' is a design with
one column a row, and since Q keeps lengths the penalty is the same there.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dgemqrt, dgeqrt

from separatrix.design import Design, make_design
from separatrix.runtime.arrays import Floats
from separatrix.runtime.memory import recall
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping


class RowSpace:
    def __init__(self, design: Design, has_free_intercept: bool) -> None:
        n_rows, n_features = self._n_rows, self._n_features = design.n_rows, design.n_features
        rows = design.dense_rows(design.all_rows, np.ones(n_rows))
        rows[:, n_features:] = 0
        self._mean = np.zeros(design.width)
        if has_free_intercept:
            self._mean = rows.mean(axis=0)
            rows -= self._mean
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.linalg.norm(self._mean)
        self._reflectors, self._blocks, _ = dgeqrt(min(32, n_rows), rows.T, overwrite_a=1)
        self._kept = np.r_[:n_rows, n_features : design.width]
        rotated = np.ascontiguousarray(np.triu(self._reflectors[:n_rows]).T)
        # Dependent rows leave rounding noise, which an unpenalised fit would take for a feature.
        rotated[np.abs(rotated) < 1e-13 * lengths[:, None]] = 0
        self._design = make_design(rotated, design.intercept)

    @classmethod
    def of(cls, problem: Problem) -> tuple["RowSpace", Problem]:
        """The space, and the problem in it. The features must share one L2 strength."""
        space = recall(cls, problem.design, problem.has_free_intercept)
        penalty = problem.penalty.subset(space._kept)
        return space, replace(problem, design=space._design, penalty=penalty)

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
