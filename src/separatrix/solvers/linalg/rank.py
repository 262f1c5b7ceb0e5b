"""Which directions among the columns are redundant, at the precision that X came in.

Every threshold is relative to a column's own length, so units play no part in deciding the rank.
A direction within float32's rounding is redundant too, unless it explains the targets.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from separatrix.design import Design
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.hessian import hessian
from separatrix.solvers.linalg.significance import explains_targets, span_gains
from separatrix.solvers.linalg.whitening import divide, whiten
from separatrix.solvers.problem import Problem

# On top of the first factor's damping of 1e-12, singular values below 3e-12 count as zero.
_RANK_THRESHOLD = 1e-11
# About five times the root mean square of one rounding, since a column may have had several.
_SINGLE_EPSILON = 2.0**-23
FACTOR_ROUNDING = 1e-13  # bounds an orthogonal factorisation's error, as a share of its input


class Rank(NamedTuple):
    """How a problem's coefficients split, if some or all are unpenalised."""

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
    basis = divide(rough[:, :rank], factor[:rank, :rank]) if rank else 0 * rough[:, :1]
    redundant = rough[:, rank:] - basis[:, :rank] @ factor[rank:, :rank].T

    return _rank(problem, basis, redundant, np.sqrt(design.column_sums(weights, squared=True)))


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
    return _rank(problem, basis / scales, redundant, lengths), condition


def _rank(problem: Problem, basis: Floats, redundant: Floats, lengths: Floats) -> Rank:
    """Directions that are within float32's rounding, and explain nothing, are redundant."""
    design, blur = problem.design, 1e-10
    if np.linalg.norm(_single_rounding(design, lengths[:, 0])[:, None] * basis) >= 1:
        # The columns' errors are independent, so they add in squares.
        noise = input_rounding(design, problem.weights) * problem.penalty.is_free
        _, shares, turn = np.linalg.svd(noise[:, None] * basis, full_matrices=False)
        turned, is_noise = basis @ turn.T, shares >= 1
        if is_noise.any():
            is_noise[shares >= 1] = ~explains_targets(problem, turned, shares >= 1)
        if is_noise.any():
            redundant = np.hstack([redundant, turned[:, is_noise]])
            basis = 0 * basis[:, :1] if is_noise.all() else turned[:, ~is_noise]
            blur = min(1e-2, 10 / np.linalg.norm(turned[:, is_noise] * lengths, axis=0).min())
    lengths[lengths == 0] = 1
    redundant = np.linalg.qr(redundant * lengths)[0]
    # Rounding noise on a column in tiny units would otherwise look like a large coefficient.
    redundant[np.linalg.norm(redundant, axis=1) < blur] = 0
    redundant /= lengths
    return Rank(basis, redundant, np.asarray(np.linalg.pinv(redundant[: design.n_features]), float))


def may_be_rounding(design: Design, weights: Floats, squares: Floats, condition: float) -> bool:
    """Return whether a Gram matrix with this diagonal may owe its full rank to float32."""
    lengths = np.sqrt(squares)
    blur = float(_single_rounding(design, lengths) @ (1 / (lengths + 1e-150)))
    return condition * blur**2 > 0.1 and bool(input_rounding(design, weights).any())


def input_rounding(design: Design, weights: Floats) -> Floats:
    """Return how much of each weighted column's length may be float32's rounding.

    The values tell, not their type: a column keeps that rounding when it is widened to float64.
    """
    (is_full, is_longer, is_inexact), is_single = design.precision_marks(), np.zeros(design.width)
    is_single[: design.n_features] = is_full & ~is_longer & is_inexact
    if not is_single.any():
        return is_single
    squares = design.column_sums(weights[:, None], squared=True)[:, 0]
    return is_single * _single_rounding(design, np.sqrt(squares))


def _single_rounding(design: Design, lengths: Floats) -> Floats:
    """Return `input_rounding` as if every column were float32's."""
    if design.centre is not None:
        lengths = np.hypot(lengths, np.append(design.centre * lengths[-1], 0))
    return _SINGLE_EPSILON * lengths


def column_space(X: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of the columns' span, and how far above noise each direction is.

    `noise` is the length of each column's rounding error. Directions within that are left out.
    """
    scaled, (n_rows, n_columns) = X / (noise + 1e-300), X.shape
    if n_columns > n_rows:
        scaled = np.asarray(np.linalg.qr(scaled.T, mode="r")).T
    vectors, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
    lengths /= max(1.0, n_columns / n_rows) ** 0.5
    return vectors[:, lengths > 1], lengths[lengths > 1]


def rounding_explains(
    X: Floats, noise: Floats, rounding: Floats, targets: Floats, n_rows: int
) -> bool:
    """Return whether the directions that `rounding` adds to the noise explain the targets."""
    narrow, wide = (column_space(X, each)[0] for each in (noise + rounding, noise))
    return span_gains(narrow, wide, targets, n_rows)
