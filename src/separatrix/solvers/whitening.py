"""A basis in which collinear columns are well conditioned, and redundant ones are gone.

A Gram matrix resolves directions down to 1e-8 of the largest. Whitening X by its factor and taking
the Gram matrix again resolves them down to the rounding of X itself. Every threshold is relative to
a column's own length, so units play no part in deciding the rank.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf, dtrtri

from separatrix.design import Design
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import slices
from separatrix.solvers.factors import factorise_damped
from separatrix.solvers.hessian import hessian
from separatrix.solvers.problem import Problem

# On top of the first factor's damping of 1e-12, singular values below 3e-12 count as zero.
_RANK_THRESHOLD = 1e-11


def whiten(problem: Problem, weights: Floats, basis: Floats | None) -> Floats:
    """Improve a basis, toward one whose Gram matrix under these weights is the identity."""
    gram = hessian(problem, problem.design.all_rows, weights[:, None], basis)
    floor = 1.0 * (gram.diagonal() <= 0)
    if basis is None and (centre := problem.design.centre) is not None:
        floor[:-1] += weights.sum() * (1e-9 * centre) ** 2  # centring cannot undo X's own rounding
    gram[np.diag_indices_from(gram)] += floor
    return _divide(np.eye(len(gram)) if basis is None else basis, factorise_damped(gram))


def _divide(basis: Floats, factor: Floats) -> Floats:
    return solve_triangular(factor, basis.T, lower=True, check_finite=False).T


class Rank(NamedTuple):
    """How an unpenalised problem's coefficients split."""

    basis: Floats
    redundant: Floats  # directions that change no score
    unmix: Floats  # from coefficients to their amounts of those directions

    def shortest(self, coef: Floats) -> Floats:
        """The coefficients of least norm, the intercept aside, that give the same scores."""
        return coef - self.redundant @ (self.unmix @ coef[: self.unmix.shape[1]])


def find_rank(problem: Problem) -> Rank:
    design, weights = problem.design, problem.weights[:, None]
    rough = whiten(problem, problem.weights, None)
    gram = hessian(problem, design.all_rows, weights, rough)
    factor, order, rank, _ = dpstrf(gram, tol=_RANK_THRESHOLD, lower=1)
    rough = rough[:, order - 1]
    # With nothing left, a direction of zero keeps the matrices from being empty.
    basis = _divide(rough[:, :rank], factor[:rank, :rank]) if rank else 0 * rough[:, :1]
    redundant = rough[:, rank:] - basis[:, :rank] @ factor[rank:, :rank].T

    return _rank(design, basis, redundant, np.sqrt(design.column_sums(weights, squared=True)))


def plain_rank(problem: Problem, gram: Floats, most: float) -> tuple[Rank, float] | None:
    """For columns that are exactly redundant, and otherwise within this condition; else None.

    Also return the condition.
    """
    lengths = np.sqrt(gram.diagonal())[:, None]
    scales = np.where(lengths > 0, lengths, 1)
    factor, order, rank, _ = dpstrf(gram / scales / scales.T, tol=1e-13, lower=1)
    if not 0 < rank < len(gram):
        return None
    kept, spare = order[:rank] - 1, order[rank:] - 1
    inverse, basis = dtrtri(np.tril(factor[:rank, :rank]), lower=1)[0], np.zeros((len(gram), rank))
    if not (condition := float(np.vdot(inverse, inverse))) <= most:
        return None
    basis[kept] = inverse.T
    redundant = -basis @ factor[rank:, :rank].T
    redundant[spare] = np.eye(len(spare))
    redundant /= np.linalg.norm(redundant, axis=0) * scales
    # The Gram matrix cannot tell a small singular value from none, but X itself can.
    for part in slices(len(spare), 8):
        if (problem.weights @ problem.design.multiply(redundant[:, part]) ** 2).max() > 1e-23:
            return None
    return _rank(problem.design, basis / scales, redundant, lengths), condition


def _rank(design: Design, basis: Floats, redundant: Floats, lengths: Floats) -> Rank:
    lengths[lengths == 0] = 1
    redundant = np.linalg.qr(redundant * lengths)[0]
    # Rounding noise on a column in tiny units would otherwise look like a large coefficient.
    redundant[np.linalg.norm(redundant, axis=1) < 1e-10] = 0
    redundant /= lengths
    return Rank(basis, redundant, np.asarray(np.linalg.pinv(redundant[: design.n_features]), float))
