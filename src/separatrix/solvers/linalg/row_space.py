"""With far more columns than rows, a problem is solved in the space that its rows span.

With an L2 penalty, or none, the optimum lies in that space. If X' = Q R, then R' is a design with
one column a row, and since Q keeps lengths the penalty is the same there. R comes soonest from
the rows' products, but those square the condition, so nearly dependent rows take reflections.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dgemqrt, dgeqrt, dtrtrs

from separatrix.design import Design, make_design
from separatrix.design.moments import plain_row_products
from separatrix.runtime.arrays import Floats
from separatrix.solvers.duality import with_proof
from separatrix.solvers.linalg import rank
from separatrix.solvers.linalg.factors import WELL_CONDITIONED, factorise_with_condition
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping

_MOST_UNEVEN = 1e6  # of the columns' lengths, for reflections to keep the shortest's digits


class RowSpace(ABC):
    def __init__(self, design: Design, rotated: Floats) -> None:
        self._n_rows, self._n_features = design.n_rows, design.n_features
        self._kept = np.r_[: design.n_rows, design.n_features : design.width]
        self._design = make_design(rotated, design.intercept)

    @staticmethod
    def of(problem: Problem) -> RowSpace:
        """Return the space of a problem's rows, by the quickest factorisation that is accurate."""
        design, is_penalised = problem.design, bool(problem.l2_strength)
        if is_penalised:
            factor, condition = factorise_with_condition(plain_row_products(design))
            if condition <= WELL_CONDITIONED:
                return _Factored(design, factor, condition)
        rows = design.dense_rows(design.all_rows, ones := np.ones(design.n_rows))
        rows[:, design.n_features :] = 0
        lengths = np.sqrt(np.einsum("ij,ij->j", rows, rows))
        mean = rows.mean(axis=0) * problem.has_free_intercept
        rows -= mean
        shortest = lengths.min(where=lengths > 0, initial=np.inf)
        if is_penalised and lengths.max() <= _MOST_UNEVEN * shortest:
            return _Reflected(design, rows, mean)
        noise = rank.FACTOR_ROUNDING * lengths
        if not is_penalised and (rounding := 2 * rank.input_rounding(design, ones)).any():
            targets = np.hstack(list(rank.constant_slopes(problem))) / problem.weights[:, None]
            targets -= targets.mean(axis=0) * problem.has_free_intercept
            if not rank.rounding_explains(rows, noise, rounding, targets, len(rows)):
                noise += rounding
        return _Pivoted(design, rows, mean, noise)

    def restate(self, problem: Problem) -> Problem:
        return replace(problem, design=self._design, penalty=problem.elastic_net.subset(self._kept))

    @abstractmethod
    def reduce(self, coef: Floats) -> Floats:
        """Return the restated problem's coefficients that give the same scores."""

    @abstractmethod
    def expand(self, small: Floats) -> Floats:
        """Return the original problem's coefficients that give the same scores."""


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


class _Reflected(RowSpace):
    """Q is a product of Householder reflections. The `rows` have had `mean` taken from them."""

    def __init__(self, design: Design, rows: Floats, mean: Floats) -> None:
        n_rows, self._mean = design.n_rows, mean
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.linalg.norm(self._mean)
        self._reflectors, self._blocks, _ = dgeqrt(min(32, n_rows), rows.T, overwrite_a=1)
        rotated = np.ascontiguousarray(np.triu(self._reflectors[:n_rows]).T)
        # Dependent rows leave rounding noise, which a slight penalty would take for a feature.
        rotated[np.abs(rotated) < rank.FACTOR_ROUNDING * lengths[:, None]] = 0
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


class _Pivoted(RowSpace):
    """Q comes from a pivoted QR factorisation, so columns in any units keep their digits."""

    def __init__(self, design: Design, rows: Floats, mean: Floats, noise: Floats) -> None:
        basis, rotated = rank.column_space(rows, noise)[0], np.zeros((design.n_rows, design.n_rows))
        self._mean, (self._axes, coordinates) = mean, graded_axes(basis.T @ rows)
        rotated[:, : basis.shape[1]] = basis @ coordinates
        super().__init__(design, rotated)

    def reduce(self, coef: Floats) -> Floats:
        small = np.zeros((len(self._kept), coef.shape[1]))
        small[: self._axes.shape[1]] = self._axes.T @ coef
        small[self._n_rows :] = coef[self._n_features :] + self._mean @ coef
        return small

    def expand(self, small: Floats) -> Floats:
        whole = self._axes @ small[: self._axes.shape[1]]
        whole[self._n_features :] = small[self._n_rows :] - self._mean @ whole
        return whole


def graded_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return orthonormal axes for independent rows, and the rows' coordinates along them.

    With the longest columns first and the rows pivoted, each column's error follows its own length
    (Cox and Higham, 1998).
    """
    order = np.argsort(-np.abs(rows).max(axis=0, initial=0), kind="stable")
    axes, R, pivots = qr(rows[:, order].T, mode="economic", pivoting=True, check_finite=False)
    return axes[np.argsort(order)], R.T[np.argsort(pivots)]


def in_row_space(
    problem: Problem, coef: Floats, stopping: Stopping, solve: Solver, state: object = None
) -> Solution:
    """Solve in the rows' space, which becomes the solution's state."""
    space = state if isinstance(state, RowSpace) and problem.l2_strength else RowSpace.of(problem)
    solution = solve(space.restate(problem), space.reduce(coef), stopping.through(space.expand))
    solution = solution.through(space.expand)._replace(state=space)
    if not solution.certificate.proven:
        return solution
    # The rotation has its own rounding, so the bound is taken again on X itself.
    restated = with_proof(problem, solution, stopping.tolerance)
    gap = max(restated.certificate.gap, solution.certificate.gap)
    return restated.amend(converged=solution.certificate.converged, gap=gap)
