"""A direct method solves `(X' W X + diag(l2)) coef = X' W y`, for any number of targets.

Well-conditioned columns need one pass and a Cholesky factor. Otherwise X is orthogonalised by that
factor and factorised again, which also decides its rank, and the answer is refined. A wide X is
solved in the dual, `coef = X' (X X' + l2)^-1 y`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.design import Design, make_design
from separatrix.design.moments import Moments
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.losses import Squared
from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import kernel
from separatrix.runtime.deferred import total
from separatrix.runtime.intrinsics import rounded
from separatrix.runtime.precision import add_product
from separatrix.runtime.threads import in_parallel, slices
from separatrix.solvers.linalg import rank
from separatrix.solvers.linalg.factors import WELL_CONDITIONED, factorise_with_condition, solve
from separatrix.solvers.problem import Certificate, Operator, Problem, worst

_PLAINLY_REFINABLE, _REFINABLE = 1e9, 1e11
_FEW_ENTRIES = 20_000  # Refining this many costs less than the call.
_MOST_REFINEMENTS = 12


class Fit(NamedTuple):
    """A least-squares fit has coefficients for each target."""

    coef: Floats  # for X as it came, with a column for each target
    certificate: Certificate
    redundant: int = 0  # directions that change no prediction
    spread: Floats | None = None  # its eigenvalues are the centred X's squared singular values


def by_columns(problem: Problem, sums: Moments) -> Fit:
    """Fit each column of `problem.y` from the columns' products."""
    design, weights, gram, split = problem.design, problem.weights, sums.gram, None
    factor, condition = factorise_with_condition(gram + np.diag(problem.elastic_net.l2[:, 0]))
    inverse, name, has_free = partial(solve, factor), "cholesky", problem.has_free_features
    if condition > _REFINABLE or (
        has_free and rank.may_be_rounding(design, weights, gram.diagonal(), condition)
    ):
        is_plain = has_free and problem.penalty.is_absent
        if is_plain and (found := rank.plain_rank(problem, gram, _PLAINLY_REFINABLE)):
            split, condition = found
        elif has_free:
            split = rank.find_rank(problem)
        basis = split.basis if split else rank.whiten(problem, weights, None, passes=2)
        inverse, name = partial(lambda right: basis @ (basis.T @ right)), "orthogonal"
    coef, redundant = inverse(sums.cross), 0
    if split:
        coef, redundant = split.shortest(coef), split.redundant.shape[1]
    if design.intercept:
        gram = gram[:-1, :-1] - np.outer(gram[:-1, -1], gram[:-1, -1] / gram[-1, -1])
    is_costly = problem.is_partitioned or design.n_rows * coef.size > _FEW_ENTRIES
    if condition <= WELL_CONDITIONED and is_costly:
        return Fit(design.to_raw(coef), _rounding_only(condition, name), redundant, gram)
    is_exact = condition > _PLAINLY_REFINABLE or not is_costly
    targets = enumerate(problem.by_target())
    refined = [_refine(one, coef[:, [k]], inverse, is_exact) for k, one in targets]
    columns, gaps, steps = zip(*refined, strict=True)
    raw = np.hstack(columns)
    if split and redundant:
        raw = design.to_raw(split.shortest(design.from_raw(raw)))
    certificate = Certificate(max(gaps) <= 1e-6, max(gaps), False, name, 1 + max(steps))
    return Fit(raw, certificate, redundant, gram)


def by_rows(problem: Problem, products: Floats) -> Fit | None:
    """Fit a wide X from the rows' products, or return None if those are ill-conditioned."""
    design, roots = problem.design, np.sqrt(problem.weights)
    level, targets = weighted_spread(problem)
    matrix = products + problem.elastic_net.l2[0, 0] * np.eye(len(roots))
    if design.intercept:  # Centring left one empty direction, where the targets are zero too.
        matrix += np.outer(roots, roots * (matrix.diagonal().mean() / problem.weights.sum()))
    factor, condition = factorise_with_condition(matrix)
    if condition > WELL_CONDITIONED:
        return None
    shares, alpha = problem.weights / problem.weights.sum(), problem.elastic_net.l2[0, 0]

    def fit(level: Floats, targets: Floats) -> tuple[Floats, Floats]:
        duals = solve(factor, targets) * roots[:, None]
        duals -= shares[:, None] * duals.sum(axis=0) * design.intercept
        sums = design.column_sums(np.column_stack([duals, shares]))
        coef, means = sums[:, :-1].copy(), sums[:, -1]
        design.known_means = problem.weights, means
        if design.intercept:
            coef[-1] = level - means[:-1] @ coef[:-1]
        return coef, duals

    coef, duals = fit(level, targets)
    # Under a slight penalty the optimum is so near zero that the errors' last digits show in it.
    if condition > 30 and (1e-16 * condition) ** 2 * products.diagonal().max() > 1e-10 * alpha:
        missed = problem.y - design.multiply(coef) - alpha * duals / problem.weights[:, None]
        coef += fit(*weighted_spread(replace(problem, y=missed)))[0]
    certificate = _rounding_only(condition, "cholesky")
    return Fit(design.to_raw(coef), certificate, design.width - design.n_rows, products)


def weighted_spread(problem: Problem) -> tuple[Floats, Floats]:
    """Return the targets' means if there is an intercept, and the rest times the weights' roots."""
    level = problem.weights @ problem.y / problem.weights.sum() * problem.design.intercept
    return level, (problem.y - level) * np.sqrt(problem.weights)[:, None]


def _rounding_only(condition: float, solver: str) -> Certificate:
    return Certificate(True, float(1e-16 * condition) ** 2, False, solver, 1)


def with_even_penalty(problem: Problem, solve: Callable[[Problem], Fit]) -> Fit:
    """Fit a wide ridge with unequal strengths, given a solver for equal ones.

    Dividing a column by the root of its strength makes that strength one. Free columns, and any
    intercept, are projected out, and afterwards fit what is left (Frisch and Waugh, 1933).
    """
    design, l2, roots = problem.design, problem.elastic_net.l2[:, 0], np.sqrt(problem.weights)
    if not design.is_in_range():
        raise FloatingPointError
    rows, is_free = design.dense_rows(design.all_rows, roots), l2 == 0
    free, targets = rows[:, is_free], weighted_spread(problem)[1]
    noise = rank.FACTOR_ROUNDING * np.linalg.norm(free, axis=0)
    rounding = rank.input_rounding(design, problem.weights)[is_free]
    if rounding.any() and not rank.rounding_explains(free, noise, rounding, targets, len(rows)):
        noise += rounding
    span = rank.column_space(free, noise)[0] if free.size else free
    rest = np.linalg.qr(span, mode="complete")[0][:, span.shape[1] :].T
    coef, fits = np.zeros((design.width, targets.shape[1])), []
    if len(rest):
        scales = np.divide(1, np.sqrt(l2), out=np.zeros(len(l2)), where=~is_free)
        even = rows[: len(rest)]
        for part in slices(design.width, 1024):  # It works in place, so X is copied once.
            block = rest @ rows[:, part] if span.size else rows[:, part]
            # A column within the free ones' span leaves rounding, which is no feature.
            lengths = np.linalg.norm(rows[:, part], axis=0)
            is_new = np.linalg.norm(block, axis=0) > rank.FACTOR_ROUNDING * lengths
            even[:, part] = block * (scales[part] * is_new)
        ones, penalty = np.ones(len(rest)), ElasticNetPenalty.uniform(0, 1, design.width)
        reduced = Problem(make_design(even, False), problem.loss, rest @ targets, ones, penalty)
        fits.append(solve(reduced))
        coef = fits[0].coef * scales[:, None]
    left, coef = problem.y - design.multiply(coef), design.to_raw(coef)
    if len(features := np.flatnonzero(is_free[: design.n_features])):
        unpenalised, kept = replace(problem, y=left).on_features(features)
        fits.append(solve(unpenalised))
        coef[kept] += fits[-1].coef
    else:
        coef[-1] += weighted_spread(replace(problem, y=left))[0]
    return Fit(coef, worst([each.certificate for each in fits]))


def _refine(
    problem: Problem, coef: Floats, inverse: Operator, is_exact: bool
) -> tuple[Floats, float, int]:
    """Return one target's coefficients after iterative refinement, their gap, and the steps.

    Where columns are nearly collinear, the gradient at a good fit is all cancellation. So if
    `is_exact`, it is summed in twice the precision, from X as given, in ten times the time.
    """
    design, y, weights, l2 = problem.design, problem.y, problem.weights, problem.elastic_net.l2
    raw, last, steps = design.to_raw(coef), np.inf, 0
    # Coefficients in float64 cannot place the predictions closer than this.
    noise = 1e-15 * (design.raw_max_abs @ np.abs(raw[:, 0]))
    floor = float(noise**2 * weights.sum() + 1e-30 * (weights @ y**2)) + 1e-300
    while (steps := steps + 1) < _MOST_REFINEMENTS:
        loss, gradient = total(_gradient, design, y, weights, raw[:, 0], is_exact)
        gradient = gradient[:, None] + l2 * raw
        step = design.to_raw(change := -inverse(gradient))
        decrease = -float(np.vdot(gradient, change)) / 2
        gap = max(abs(decrease) - floor, 0.0) / (loss + float(np.vdot(l2 * raw, raw)) / 2 + floor)
        if not decrease < last / 2:
            break
        raw, last = raw + step, decrease
        if gap <= 1e-10 and (np.abs(step) <= 1e-9 * np.abs(raw)).all():
            break
    return raw, float(gap), steps


def _gradient(
    design: Design, y: Floats, weights: Floats, raw: Floats, is_exact: bool
) -> tuple[float, Floats]:
    """Return the loss, and its gradient in the centred coefficients."""
    if not (is_exact and isinstance(y, np.ndarray)):  # A device has only float64.
        found = design.differentiate(Squared(), y, weights, design.from_raw(raw[:, None]))
        return found[0], found[1][:, 0]
    centre = np.zeros(design.width)
    if design.centre is not None:
        centre[:-1] = design.centre

    def block_sums(part: slice) -> Floats:
        sums = np.zeros((2, design.width + 1))
        _accumulate(design.raw_rows(design.all_rows[part]), y[part], weights[part], raw, sums)
        return sums

    parts = np.array(in_parallel(block_sums, slices(design.n_rows, 2**19 // design.width)))
    whole = np.empty(design.width + 1)
    _combine(parts, centre, whole)
    return float(whole[-1]), whole[:-1]


@kernel
def _accumulate(X: Floats, y: Floats, weights: Floats, coef: Floats, sums: Floats) -> None:
    for i in range(len(X)):
        high, low = -y[i], 0.0
        for j in range(len(coef)):
            high, low = add_product(high, low, X[i, j], coef[j])
        sums[0, -1] += weights[i] * rounded(high + low) ** 2 / 2
        high, low = add_product(0.0, weights[i] * low, weights[i], high)
        for j in range(len(coef)):
            error = sums[1, j] + X[i, j] * low
            sums[0, j], sums[1, j] = add_product(sums[0, j], error, X[i, j], high)


@kernel
def _combine(parts: Floats, centre: Floats, out: Floats) -> None:
    last = len(centre) - 1
    for j in range(len(out)):
        high = low = 0.0
        for part in parts:
            high, low = add_product(high, low + part[1, j], part[0, j], 1.0)
            if j < last:
                low = low - centre[j] * part[1, last]
                high, low = add_product(high, low, -centre[j], part[0, last])
        out[j] = rounded(high) + rounded(low)
