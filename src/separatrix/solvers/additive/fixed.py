"""An additive model is fitted at a fixed smoothness by Newton's method, with conjugate gradients.

Monotone terms add the constraints `A coef >= 0`. A primal-dual interior-point method then keeps the
slacks `s = A coef` and their multipliers z above zero, and each step solves

    (H + A' diag(z / s) A) d = A' (mu / s) - gradient,

for a `mu` that falls to zero. Every iterate is feasible, so even a fit cut short is monotone.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.additive.posterior import Posterior
from separatrix.solvers.newton import conjugate_gradient as cg
from separatrix.solvers.newton.line_search import ROUNDING
from separatrix.solvers.newton.loop import newton
from separatrix.solvers.problem import Certificate, Point, Problem, Solution, Stopping

_MOST_PRODUCTS = 200
_POSTERIOR_PRICE = 50  # in products
_TO_BOUNDARY = 0.99


class Constraints(NamedTuple):
    """These require `matrix @ coef[atoms] >= 0`, which `inside` meets strictly."""

    atoms: Indices
    matrix: sparse.csr_array
    inside: Floats


def solve_fixed(
    problem: Problem,
    coef: Floats,
    constraints: Constraints | None,
    stopping: Stopping,
    known: Posterior | None = None,
) -> tuple[Solution, Posterior]:
    """Return the solution from this start, and the posterior near it, without the constraints.

    A posterior that is `known` for these rows at the start saves forming the first.
    """
    built: list[Posterior] = []

    def build(point: Point) -> Posterior:
        precisions, always = problem.elastic_net.l2, constraints and constraints.atoms
        if known and not (built or constraints):
            known.update(precisions)
            built.append(known)
        else:
            built[:] = [Posterior(problem.design, point.curvature, precisions, always)]
        return built[0]

    if constraints:
        point = problem.evaluate(coef)
        solution = _interior_point(problem, point, constraints, build(point), stopping)
        return solution, build(problem.evaluate(solution.coef))
    stepper = cg.ConjugateGradientStep(problem, [cg.Preconditioner(build, _POSTERIOR_PRICE)])

    def is_done(latest: Callable[[], Floats], gap: float) -> bool:
        # The prior holds every coefficient, so a small gap leaves none far off, and polishing
        # would only spend the dearest steps on a fraction of a standard error.
        return stopping.watch(latest, gap) or gap <= stopping.tolerance

    solution = newton(problem, stepper, problem.evaluate(coef), stopping._replace(watch=is_done))
    is_close = solution.certificate.gap <= stopping.tolerance
    return solution.amend(converged=is_close or solution.certificate.converged), built[0]


def _interior_point(
    problem: Problem, free: Point, constraints: Constraints, posterior: Posterior, stop: Stopping
) -> Solution:
    atoms, matrix, inside = constraints
    precisions, starts = problem.elastic_net.l2, (free.coef.copy(), problem.constant_model())
    for coef in starts:  # Other terms may have leaned on the free shapes, and be far off without.
        coef[atoms, 0] = inside
    point, slacks = min(map(problem.evaluate, starts), key=lambda each: each.value), matrix @ inside
    excess = abs(point.value - free.value) + 1e-6 * point.magnitude + 1e-300
    mu, gap, iterations = excess / len(slacks), np.inf, 0
    multipliers = mu / slacks
    unconstrained = copy.copy(posterior)
    places, extra = np.searchsorted(posterior.joint, atoms), np.zeros((len(posterior.joint),) * 2)

    def with_barrier(weights: Floats, vector: Floats) -> Floats:
        product = precisions * vector
        product[atoms, 0] += (weights * (matrix @ vector[atoms, 0])) @ matrix
        return product

    while not stop.is_spent(iterations):
        weights = multipliers / slacks
        extra[np.ix_(places, places)] = _weighted_gram(matrix, weights)
        posterior.update(precisions, extra)
        multiply = cg.hessian_product(
            problem.design, point.curvature, partial(with_barrier, weights)
        )
        right = -point.gradient
        right[atoms, 0] += (mu / slacks) @ matrix
        step, _ = cg.conjugate_gradients(multiply, posterior, right, 1e-6, _MOST_PRODUCTS)
        promise, moves = float(np.vdot(right, step)), matrix @ step[atoms, 0]
        # Any multipliers that are not negative bound the optimum. The step's own promise does not,
        # since a tiny slack's barrier hides how far the step should go.
        change = mu / slacks - multipliers - weights * moves
        feasible, residual = (multipliers + change).clip(0), point.gradient.copy()
        residual[atoms, 0] -= feasible @ matrix
        imbalance = float(np.vdot(residual, unconstrained(residual)))
        gap = (float(slacks @ feasible) + imbalance) / (point.magnitude + 1e-300)
        if gap <= max(stop.tolerance, 100 * ROUNDING):
            return Solution(point.coef, Certificate(True, gap, False, "interior-point", iterations))
        length, iterations = _longest(slacks, moves), iterations + 1
        for _ in range(40):
            trial = problem.evaluate(point.coef + length * step)
            rise = trial.value - point.value - mu * np.log1p(length * moves / slacks).sum()
            if rise <= -1e-4 * length * promise + 10 * ROUNDING * point.magnitude:
                break
            length /= 2
        else:
            break
        multipliers = multipliers + (dual_length := _longest(multipliers, change)) * change
        point, slacks, length = trial, slacks + length * moves, min(length, dual_length)
        # Far from the central path, a falling mu would jam the iterates against the boundary.
        if max(promise * (1 - length) ** 2, imbalance / 20) <= mu * len(slacks):
            mu *= 0.15
        stop.watch(point.coef.copy, gap)
    return Solution(point.coef, Certificate(False, gap, False, "interior-point", iterations))


def _longest(values: Floats, change: Floats) -> float:
    """Return the length, up to 1, of a step that keeps positive values so."""
    return _TO_BOUNDARY / max(_TO_BOUNDARY, float((-change / values).max()))


def _weighted_gram(matrix: sparse.csr_array, weights: Floats) -> Floats:
    """Return `A' diag(weights) A`, by dense blocks of rows, as each term's rows are dense."""
    gram = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(weights), 1024):
        block = matrix[start : start + 1024]
        used = np.flatnonzero(np.bincount(block.indices))
        tile = block[:, used].toarray() * np.sqrt(weights[start : start + 1024, None])
        gram[np.ix_(used, used)] += tile.T @ tile
    return gram
