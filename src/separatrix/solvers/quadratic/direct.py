"""Least squares and ridge by factorising, for any number of targets.

Well-conditioned columns need one pass. Otherwise X is orthogonalised by the factor of its Gram
matrix and factorised again, which also decides its rank, and the answer is refined.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.design.moments import Moments, columns_of
from separatrix.runtime.arrays import Floats
from separatrix.solvers.linalg.factors import WELL_CONDITIONED, factorise_with_condition, solve
from separatrix.solvers.linalg.rank import find_rank, may_be_rounding, plain_rank
from separatrix.solvers.linalg.whitening import whiten
from separatrix.solvers.problem import Certificate, Problem
from separatrix.solvers.quadratic.refinement import refine

_PLAINLY_REFINABLE, _REFINABLE = 1e9, 1e11
_FEW_ENTRIES = 20_000  # refining these costs less than the call


class Fit(NamedTuple):
    coef: Floats  # for X as it came, with a column for each target
    certificate: Certificate
    redundant: int = 0  # directions that change no prediction
    spread: Floats | None = None  # its eigenvalues are the centred X's squared singular values


def by_columns(problem: Problem, sums: Moments) -> Fit:
    """`problem.y` has a column for each target."""
    design, l2, rank = problem.design, problem.elastic_net.l2, None
    factor, condition = factorise_with_condition(sums.gram + np.diag(l2[:, 0]))
    inverse, name = partial(solve, factor), "cholesky"
    if condition > _REFINABLE or (
        problem.has_free_features
        and may_be_rounding(design, problem.weights, sums.gram.diagonal(), condition)
    ):
        if not problem.has_free_features:
            basis = whiten(problem, problem.weights, whiten(problem, problem.weights, None))
        elif problem.elastic_net.is_absent and (
            found := plain_rank(problem, sums.gram, _PLAINLY_REFINABLE)
        ):
            (rank, condition), basis = found, found[0].basis
        else:
            basis = (rank := find_rank(problem)).basis
        inverse, name = partial(lambda right: basis @ (basis.T @ right)), "orthogonal"
    coef, redundant = inverse(sums.cross), 0
    if rank is not None:
        coef, redundant = rank.shortest(coef), rank.redundant.shape[1]
    is_dear = problem.is_partitioned or design.n_rows * coef.size > _FEW_ENTRIES
    if condition <= WELL_CONDITIONED and is_dear:
        return Fit(design.to_raw(coef), _rounding_only(condition, name), redundant)
    is_exact = condition > _PLAINLY_REFINABLE or not is_dear
    columns, gaps, steps = zip(
        *(
            refine(design, y, problem.weights, l2, coef[:, [k]], inverse, is_exact)
            for k, y in enumerate(columns_of(problem.y))
        ),
        strict=True,
    )
    raw = np.hstack(columns)
    if rank is not None and redundant:
        raw = design.to_raw(rank.shortest(design.from_raw(raw)))
    return Fit(
        raw, Certificate(max(gaps) <= 1e-6, max(gaps), False, name, 1 + max(steps)), redundant
    )


def by_rows(problem: Problem, products: Floats) -> Fit | None:
    """For wide X, from the rows' products. None if ill-conditioned."""
    design, roots = problem.design, np.sqrt(problem.weights)
    level, targets = weighted_spread(problem)
    matrix = products + problem.elastic_net.l2[0, 0] * np.eye(len(roots))
    if design.intercept:  # centring left one empty direction, along which the targets are zero too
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
    return Fit(design.to_raw(coef), certificate, design.width - design.n_rows)


def weighted_spread(problem: Problem) -> tuple[Floats, Floats]:
    """The targets' means, if there is an intercept; and what is left, times the weights' roots."""
    level = problem.weights @ problem.y / problem.weights.sum() * problem.design.intercept
    return level, (problem.y - level) * np.sqrt(problem.weights)[:, None]


def _rounding_only(condition: float, solver: str) -> Certificate:
    return Certificate(True, float(1e-16 * condition) ** 2, False, solver, 1)
