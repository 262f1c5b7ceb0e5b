"""The route for squared error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from separatrix.design import Design
from separatrix.design.moments import columns_of
from separatrix.runtime.arrays import Floats
from separatrix.solvers.certification import FINEST_TOLERANCE, certify
from separatrix.solvers.dispatch import smooth
from separatrix.solvers.duality import needs_proof, with_proof
from separatrix.solvers.linalg.row_space import RowSpace
from separatrix.solvers.problem import (
    AMPLE_ITERATIONS,
    Certificate,
    Problem,
    Solution,
    Stopping,
    WarmStart,
    worst,
)
from separatrix.solvers.quadratic.covariance import CovarianceLasso
from separatrix.solvers.quadratic.direct import Fit, by_columns, by_rows
from separatrix.solvers.quadratic.products import Products
from separatrix.solvers.quadratic.uneven import with_even_penalty
from separatrix.solvers.units import in_units

_LARGEST_DENSE_FACTOR = 6000  # iterating on dense X is slower than a factor even of this size
_MOST_DENSE_ENTRIES = 3e7  # for a sparse X to be written out


class _Descent(NamedTuple):
    """The state of a path that is not solved by one factorisation."""

    lasso: CovarianceLasso | None  # None once too many columns are in play for it


def solve_squares(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    state = start.state if start else None
    if not (problem.penalty.is_smooth and problem.penalty.is_separable):
        return _descend(problem, stopping, start)
    column = replace(problem, y=problem.y[:, None])
    products = state if isinstance(state, Products) else Products(column)
    if fit := _factorise(column, products, stopping):
        return Solution(problem.design.from_raw(fit.coef), fit.certificate, state=products)
    return _descend(problem, stopping, start)


def least_squares(problem: Problem, stopping: Stopping, products: Products | None = None) -> Fit:
    """Fit every column of `problem.y`. Raise FloatingPointError if X is out of range."""
    if fit := _factorise(problem, products or Products(problem), stopping):
        return fit
    if not problem.design.is_in_range():
        raise FloatingPointError
    solutions = [_descend(replace(problem, y=y), stopping, None) for y in columns_of(problem.y)]
    coef = problem.design.to_raw(np.hstack([each.coef for each in solutions]))
    return Fit(coef, worst([each.certificate for each in solutions]))


def _factorise(problem: Problem, products: Products, stopping: Stopping) -> Fit | None:
    """Return the fit by a direct method, or None if the penalty or the size rules that out."""
    design = problem.design
    if not problem.penalty.is_smooth:
        return None
    is_dense = not (design.is_sparse or problem.is_partitioned)
    largest = _LARGEST_DENSE_FACTOR if is_dense else smooth.LARGEST_FACTOR
    is_wide = design.n_rows < design.n_features and not problem.is_partitioned
    fits_dense = is_dense or design.n_rows * design.width <= _MOST_DENSE_ENTRIES
    is_even = problem.l2_strength is not None
    if is_wide and design.n_rows <= largest and fits_dense:
        if not is_even:
            return with_even_penalty(problem, lambda even: least_squares(even, stopping))
        if fit := by_rows(problem, products.of_rows):
            return fit._replace(spread=products.of_rows)
        space = RowSpace.of(problem)
        fit = least_squares(space.restate(problem), stopping)
        redundant = fit.redundant + design.n_features - design.n_rows
        return fit._replace(coef=design.to_raw(space.expand(fit.coef)), redundant=redundant)
    if (is_wide and is_even) or design.width > largest:
        return None
    gram, own = products.of_columns.gram, slice(design.n_features)
    if design.intercept:
        gram = gram[own, own] - np.outer(gram[own, -1], gram[own, -1] / gram[-1, -1])
    return by_columns(problem, products.of_columns)._replace(spread=gram)


def _descend(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    """Solve on the Gram matrix of the columns in play, or failing that by Newton's method."""
    coef = problem.constant_model()
    if start and isinstance(start.state, _Descent):
        coef, lasso = start.coef, start.state.lasso
    else:
        lasso = _covariance_lasso(problem)
        if start and not (problem.is_partitioned and lasso):  # The check would cost passes.
            with np.errstate(over="ignore", invalid="ignore"):
                coef = smooth.better_start(problem, start.coef, coef)
    if not (solution := lasso and lasso.solve(problem.elastic_net, coef, stopping)):
        lasso = None
        solution = smooth.on_reduced_design(problem, stopping, WarmStart(coef), _iterate)
    if problem.penalty.is_absent and not problem.is_partitioned:
        solution = solution._replace(coef=_shortened(problem.design, solution.coef[:, 0])[:, None])
    return solution._replace(state=_Descent(lasso))


def _covariance_lasso(problem: Problem) -> CovarianceLasso | None:
    design = problem.design
    if not problem.penalty.is_separable:
        return None
    if problem.is_partitioned:
        return CovarianceLasso(problem, True) if design.width <= smooth.LARGEST_FACTOR else None
    is_narrow = design.width <= min(design.n_rows, 500) or design.width <= 50
    return (
        CovarianceLasso(problem, is_narrow) if is_narrow or not problem.penalty.is_smooth else None
    )


def continue_path(
    problem: Problem, factors: Floats, stopping: Stopping, start: WarmStart | None
) -> list[Solution]:
    """Return the solutions under the first few factors on the penalty that come in one call."""
    if not (start and isinstance(start.state, _Descent) and start.state.lasso):
        return []
    if stopping.max_iterations < AMPLE_ITERATIONS:
        return []
    steps = start.state.lasso.follow(problem.elastic_net, factors, start.coef)
    tolerance, solutions = max(stopping.tolerance, FINEST_TOLERANCE), []
    for coef, objective, gap, rounds in zip(*steps or (), strict=True):
        if not gap <= tolerance:
            break
        certificate = Certificate(True, float(gap), True, "active-set", int(rounds))
        solutions.append(
            Solution(coef[:, None], certificate, objective=abs(objective), state=start.state)
        )
    return solutions


def _iterate(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    """Solve by the methods for any smooth loss, which expect targets of about one."""
    level = float(problem.constant_model()[-1, 0]) * problem.design.intercept
    unit = float(np.sqrt(problem.weights @ (problem.y - level) ** 2 / problem.weights.sum())) or 1.0
    solution = in_units(
        stored, level, unit, start.coef if start else None, stopping, _solve_and_prove
    )
    return certify(problem, solution, stopping.tolerance)


def _solve_and_prove(problem: Problem, coef: Floats | None, stopping: Stopping) -> Solution:
    solution = smooth.solve_smooth(problem, stopping, None if coef is None else WarmStart(coef))
    penalty = problem.penalty
    can_prove = penalty.is_separable and penalty.penalised[: problem.design.n_features].all()
    return _prove(problem, solution, stopping) if can_prove else solution


def _prove(problem: Problem, solution: Solution, stopping: Stopping) -> Solution:
    """A duality gap falls only as the root of Newton's estimate, so a proof takes further runs.

    The estimate stands if a run gains nothing to speak of.
    """
    last, tolerance = np.inf, stopping.tolerance
    while (certificate := solution.certificate).converged and not certificate.proven:
        proof = with_proof(problem, solution._replace(slopes=None), tolerance)
        upper, left = proof.objective or 0.0, stopping.after(certificate.iterations)
        if not proof.certificate.converged and last - upper <= tolerance / 30 * upper:
            return proof if needs_proof(problem, proof) else solution
        if proof.certificate.converged or left.max_iterations <= 0:
            return proof
        closer = Stopping(max(tolerance**2, 1e-15), min(30, left.max_iterations))
        again, last = smooth.solve_from(problem, solution.coef, closer), upper
        solution = again._replace(certificate=certificate).after(again.certificate.iterations)
    return solution


def _shortened(design: Design, coef: Floats) -> Floats:
    """The least coefficients with the same predictions, if LSMR finds them; else these."""

    def predict(features: Floats) -> Floats:
        scores = design.multiply(np.r_[features.ravel(), np.zeros(int(design.intercept))][:, None])
        return scores[:, 0] - scores.mean() * design.intercept

    def pull(scores: Floats) -> Floats:
        centred = scores.reshape(-1, 1) - scores.mean() * design.intercept
        return design.column_sums(centred)[: design.n_features, 0]

    operator = LinearOperator((design.n_rows, design.n_features), predict, pull, dtype=np.float64)
    wanted = predict(coef[: design.n_features])
    short = lsmr(operator, wanted, atol=1e-13, btol=1e-13, conlim=0, maxiter=3000)[0]
    if np.linalg.norm(predict(short) - wanted) > 1e-8 * np.linalg.norm(wanted):
        return coef
    short = np.r_[short, np.zeros(int(design.intercept))]
    short[design.n_features :] = design.multiply((coef - short)[:, None]).mean()
    return short
