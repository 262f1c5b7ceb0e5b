"""This decides which directions among the columns are redundant, at the precision that X came in.

A Gram matrix resolves directions down to 1e-8 of the largest. Whitening X by its factor and taking
the Gram matrix again resolves them down to the rounding of X itself. Every threshold is relative to
a column's own length, so units play no part.

A direction within float32's rounding is redundant too, unless it explains the targets: rounding is
unrelated to them, so a direction that passes an F test is a true difference between columns. The
test regresses the loss's slopes at the constant model, such as the centred targets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf, dtrtri
from scipy.sparse.linalg import LinearOperator, lsmr
from scipy.special import fdtrc

from separatrix.design import Design
from separatrix.runtime.arrays import Floats, Mask
from separatrix.runtime.deferred import each, sampled, total
from separatrix.runtime.device import to_host
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.factors import factorise_damped
from separatrix.solvers.linalg.hessian import hessian
from separatrix.solvers.problem import Problem

# On top of the first factor's damping of 1e-12, singular values below 3e-12 count as zero.
_RANK_THRESHOLD = 1e-11
# About five times the root mean square of one rounding, since a column may have had several.
_SINGLE_EPSILON = 2.0**-23
FACTOR_ROUNDING = 1e-13  # bounds an orthogonal factorisation's error, as a share of its input
_SIGNIFICANCE = 1e-6  # Pure rounding passes the F test with this probability.
_LEAST_GAIN = 1e-12  # of the targets' squares, which may hold float32's rounding themselves


class Rank(NamedTuple):
    """The coefficients of a problem with unpenalised features split into these directions."""

    basis: Floats
    redundant: Floats  # directions that change no score
    unmix: Floats  # from coefficients to their amounts of those directions

    def shortest(self, coef: Floats) -> Floats:
        """Return the coefficients of least norm, the intercept aside, with the same scores."""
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
    return _rank(problem, basis, redundant, np.sqrt(design.column_sums(weights, squared=True)))


def plain_rank(problem: Problem, gram: Floats, most: float) -> tuple[Rank, float] | None:
    """Return the rank and the condition, if exact redundancy aside it is at most `most`."""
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
    design, rounding = problem.design, 1e-10
    if np.linalg.norm(_single_rounding(design, lengths[:, 0])[:, None] * basis) >= 1:
        # The columns' errors are independent, so they add in squares.
        noise = input_rounding(design, problem.weights) * problem.penalty.is_free
        _, shares, rotation = np.linalg.svd(noise[:, None] * basis, full_matrices=False)
        rotated, is_noise = basis @ rotation.T, shares >= 1
        if is_noise.any():
            is_noise[shares >= 1] = ~_explains_targets(problem, rotated, shares >= 1)
        if is_noise.any():
            redundant = np.hstack([redundant, rotated[:, is_noise]])
            basis = 0 * basis[:, :1] if is_noise.all() else rotated[:, ~is_noise]
            rounding = min(1e-2, 10 / np.linalg.norm(rotated[:, is_noise] * lengths, axis=0).min())
    lengths[lengths == 0] = 1
    redundant = np.linalg.qr(redundant * lengths)[0]
    # Rounding noise on a column in tiny units would otherwise look like a large coefficient.
    redundant[np.linalg.norm(redundant, axis=1) < rounding] = 0
    redundant /= lengths
    return Rank(basis, redundant, np.asarray(np.linalg.pinv(redundant[: design.n_features]), float))


def may_be_rounding(design: Design, weights: Floats, squares: Floats, condition: float) -> bool:
    """Return whether a Gram matrix with this diagonal may owe its full rank to float32."""
    lengths = np.sqrt(squares)
    rounding = float(_single_rounding(design, lengths) @ (1 / (lengths + 1e-150)))
    return condition * rounding**2 > 0.1 and bool(input_rounding(design, weights).any())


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
    count, freedom = wide.shape[1] - narrow.shape[1], n_rows - wide.shape[1] - 1
    if count <= 0 or freedom <= 0:
        return False
    before, after = (((targets - Q @ (Q.T @ targets)) ** 2).sum(axis=0) for Q in (narrow, wide))
    is_large = before - after > _LEAST_GAIN * (targets**2).sum(axis=0)
    return bool((is_large & _is_significant(before - after, count, after / freedom, freedom)).any())


def whiten(problem: Problem, weights: Floats, basis: Floats | None, passes: int = 1) -> Floats:
    """Improve a basis, toward one whose Gram matrix under these weights is the identity."""
    gram = hessian(problem, problem.design.all_rows, weights[:, None], basis)
    floor = 1.0 * (gram.diagonal() <= 0)
    if basis is None and (centre := problem.design.centre) is not None:
        floor[:-1] += weights.sum() * (1e-9 * centre) ** 2  # Centring cannot undo X's rounding.
    gram[np.diag_indices_from(gram)] += floor
    basis = _divide(np.eye(len(gram)) if basis is None else basis, factorise_damped(gram))
    return whiten(problem, weights, basis, passes - 1) if passes > 1 else basis


def _divide(basis: Floats, factor: Floats) -> Floats:
    return solve_triangular(factor, basis.T, lower=True, check_finite=False).T


def _is_significant(gain: Floats, count: int, variance: Floats, freedom: int) -> Mask:
    """Return whether `count` directions lower the squared errors by more than noise could."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(fdtrc(count, freedom, np.divide(gain, count * variance)) < _SIGNIFICANCE)


def _explains_targets(problem: Problem, basis: Floats, is_suspect: Mask) -> Mask:
    """Return which of the suspect directions of an orthonormal basis explain some target."""
    design, suspects = problem.design, basis[:, is_suspect]
    freedom, found = design.n_rows - basis.shape[1], np.zeros(suspects.shape[1], bool)
    if freedom <= 0:
        return found
    spare = each(_spare_leverage, problem, basis)
    for slopes in constant_slopes(problem):
        for k, gradient in enumerate((basis.T @ design.column_sums(slopes)).T):
            coef = basis @ gradient[:, None]
            squares, robust = total(_residual_squares, problem, slopes[:, k], spare, coef, suspects)
            gains = gradient[is_suspect] ** 2
            gains[gains < _LEAST_GAIN * (gradient @ gradient)] = 0
            variances = np.maximum(squares / freedom, robust)
            found |= _is_significant(gains, 1, variances, freedom)
            if not found.all():  # Many weak effects may count together.
                rest = gains[~found]
                found |= _is_significant(rest.sum(), len(rest), variances[~found].mean(), freedom)
    return found


def constant_slopes(problem: Problem) -> Iterator[Floats]:
    """Yield the rows' weighted slopes at the constant model, for each target."""
    for one in [problem] if sampled(problem.y).ndim == 1 else problem.by_target():
        yield each(_slopes, one, one.constant_model())


def _slopes(problem: Problem, coef: Floats) -> Floats:
    return problem.loss_and_slopes(problem.design.multiply(coef))[1]


def _spare_leverage(problem: Problem, basis: Floats) -> Floats:
    """Return the square of one less each row's leverage, which the fit leaves of its error."""
    parts = slices(basis.shape[1], 16)
    squares = sum((problem.design.multiply(basis[:, part]) ** 2).sum(axis=1) for part in parts)
    return (1 - problem.weights * squares) ** 2 + 1e-12


def _residual_squares(
    problem: Problem, slopes: Floats, spare: Floats, coef: Floats, suspects: Floats
) -> tuple[float, Floats]:
    """Return the residuals' weighted squares, and the HC3 variance of each suspect's gradient."""
    design, weights = problem.design, problem.weights
    squares = (slopes - weights * design.multiply(coef)[:, 0]) ** 2
    robust = design.gram(squares / spare, design.all_rows, suspects).diagonal()
    return float(to_host((squares / (weights + 1e-300)).sum())), robust


def least_norm(design: Design, coef: Floats) -> Floats:
    """Return the shortest coefficients with the same predictions if LSMR finds them, or these."""

    def predict(features: Floats) -> Floats:
        scores = design.multiply(np.r_[features.ravel(), np.zeros(int(design.intercept))][:, None])
        return scores[:, 0] - scores.mean() * design.intercept

    def transpose(scores: Floats) -> Floats:
        centred = scores.reshape(-1, 1) - scores.mean() * design.intercept
        return design.column_sums(centred)[: design.n_features, 0]

    operator = LinearOperator((design.n_rows, design.n_features), predict, transpose, dtype=float)
    wanted = predict(coef[: design.n_features])
    short = lsmr(operator, wanted, atol=1e-13, btol=1e-13, conlim=0, maxiter=3000)[0]
    if np.linalg.norm(predict(short) - wanted) > 1e-8 * np.linalg.norm(wanted):
        return coef
    short = np.r_[short, np.zeros(int(design.intercept))]
    short[design.n_features :] = design.multiply((coef - short)[:, None]).mean()
    return short
