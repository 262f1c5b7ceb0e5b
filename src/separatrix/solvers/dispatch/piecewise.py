"""The route for a support vector machine: cheap methods first, each handing over if it stalls."""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.design.compress import compress
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.solvers.dispatch import smooth
from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.duality import needs_proof, primal, with_proof
from separatrix.solvers.linalg.row_space import in_row_space
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart
from separatrix.solvers.svm.as_kernel import solve_as_kernel
from separatrix.solvers.svm.interior_point import interior_point
from separatrix.solvers.svm.multipliers import method_of_multipliers, soften
from separatrix.solvers.svm.screening import near_kinks
from separatrix.solvers.svm.targets import solve_in_units

_INTERIOR_STEPS = 30  # a typical count
_MULTIPLIER_PRODUCTS = 3000  # likewise, for the method of multipliers
_FEWEST_DUAL_ROUNDS = 500  # worth trying on a hinge
_NEWTON_STEPS = 40  # beyond these it is finding the kinks one by one
_LARGEST_BAND_ENTRIES = 3e7


def solve_piecewise(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    """Return the solution with its slopes."""
    if isinstance(loss := problem.loss, Slack) and loss.is_residual and not problem.is_partitioned:
        return solve_in_units(problem, loss, stopping, _route_cold)
    return _route(problem, stopping, start)


def _route_cold(problem: Problem, _: Floats | None, stopping: Stopping) -> Solution:
    return _route(problem, stopping, None)


def _route(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    if not problem.is_partitioned and (solution := _by_kernel(problem, stopping)):
        return solution
    if smooth.is_wide(problem):
        state = start.state if start else None
        return in_row_space(problem, problem.constant_model(), stopping, _route_cold, state)
    last: Solution | None = None
    methods = _by_dual_ascent, partial(_by_newton, start=start), _by_interior_point, _by_multipliers
    for method in methods:
        spent = last.certificate.iterations if last else 0
        if solution := method(problem, last, stopping.after(spent)):
            is_better = not last or solution.certificate.gap <= last.certificate.gap
            solution = solution.after(spent)
            if last and not is_better and not solution.certificate.converged:
                solution = last.after(solution.certificate.iterations - spent)
            if smooth.is_final(last := solution, stopping):
                break
    assert last is not None
    return last


def _interior_price(problem: Problem) -> float:
    """In products with the Hessian."""
    is_expressible = problem.penalty.is_separable and problem.piecewise_loss.has_pieces
    if problem.is_partitioned or not is_expressible:  # It keeps several numbers for each row.
        return np.inf
    n_rows, outputs = problem.design.n_rows, problem.loss.outputs
    rows = _band(problem) or n_rows
    # On dense X and a kinked loss, iterating is slower than even a larger factor.
    is_dear = not (problem.design.is_sparse or problem.piecewise_loss.softness)
    largest = smooth.LARGEST_FACTOR * (5 / 3 if is_dear and outputs == 1 else 1)
    return _INTERIOR_STEPS * (3 + smooth.factor_price(problem, rows, outputs, largest))


def _by_kernel(problem: Problem, stopping: Stopping) -> Solution | None:
    """With few rows, Python's share of each step outweighs the arithmetic of other methods."""
    design, loss = problem.design, problem.loss
    if not (isinstance(loss, Slack) and problem.l2_strength):
        return None
    if not problem.has_free_intercept and (loss.epsilon or loss.softness or design.n_rows > 300):
        return None
    n_rows, is_text = design.n_rows, design.is_sparse and design.width > 1000
    if n_rows > (250 if loss.softness else 1000) or is_text or n_rows**2 * design.width > 2e9:
        return None
    if stopping.max_iterations < _INTERIOR_STEPS:
        return None  # it counts as one iteration, which would defeat so low a limit
    return solve_as_kernel(problem, loss, stopping.tolerance, 2000 + 20 * n_rows)


def _by_dual_ascent(problem: Problem, last: Solution | None, stopping: Stopping) -> Solution | None:
    if not problem.l2_strength or problem.is_partitioned:
        return None
    patience = min(_interior_price(problem), _MULTIPLIER_PRODUCTS)
    if problem.piecewise_loss.softness:
        if not smooth.has_dual_shape(problem):
            return None
        patience = min(patience, 4 * smooth.DUAL_PATIENCE)
    elif patience < _FEWEST_DUAL_ROUNDS:
        return None
    design = compress(problem.design)
    if not design.squared_lengths.any():
        return None
    stopping = stopping._replace(max_iterations=stopping.max_iterations // 2)
    return dual_ascent(replace(problem, design=design), design, stopping, patience)


def _by_newton(
    problem: Problem, last: Solution | None, stopping: Stopping, start: WarmStart | None
) -> Solution | None:
    """Its own estimate can miss a row that is about to leave the margin, so a proof is sought."""
    if not problem.piecewise_loss.softness:
        return None
    can_factorise = _interior_price(problem) < np.inf
    if can_factorise or problem.penalty.is_smooth:
        stopping = stopping._replace(max_iterations=min(stopping.max_iterations, _NEWTON_STEPS))
    start = start if last is None else WarmStart(last.coef)
    solution = start and smooth.solve_warm(problem, stopping, start)
    solution = solution or smooth.solve_cold(problem, problem.constant_model(), stopping)
    if not problem.penalty.is_separable:  # There is no conjugate to prove a gap with.
        return solution._replace(slopes=primal(problem, solution.coef)[1])
    solution, estimate = with_proof(problem, solution, stopping.tolerance), solution.certificate
    if solution.certificate.converged or not estimate.converged:
        return solution
    spent = estimate.iterations
    again = smooth.solve_from(problem, solution.coef, stopping.after(spent)).after(spent)
    solution = with_proof(problem, again, stopping.tolerance)
    assert solution.slopes is not None
    # Where a few rows hold the plane, any one of them matters.
    is_delicate = can_factorise and np.count_nonzero(solution.slopes) < 3 * problem.size
    if solution.certificate.converged or is_delicate or needs_proof(problem, solution):
        return solution
    return again._replace(slopes=solution.slopes)


def _band(problem: Problem) -> int:
    """How many rows near the kinks to solve on, or 0 if all rows would cost little more."""
    design = problem.design
    count = max(4 * problem.size, design.n_rows // 30, 500)
    is_worth_it = 3 * count <= design.n_rows and count * design.width <= _LARGEST_BAND_ENTRIES
    return count if is_worth_it and not problem.piecewise_loss.softness else 0


def _by_interior_point(
    problem: Problem, last: Solution | None, stopping: Stopping
) -> Solution | None:
    if _interior_price(problem) == np.inf:
        return None
    if not (count := _band(problem)):
        return interior_point(problem, stopping)
    most = int(min(problem.design.n_rows / 2, 4 * _LARGEST_BAND_ENTRIES / problem.design.width))
    return near_kinks(problem, _rough_fit(problem, count), stopping, interior_point, count, most)


def _rough_fit(problem: Problem, count: int) -> Floats:
    """Round the corners less and less, until about `count` rows lie on them."""
    coef, slopes = problem.constant_model(), np.zeros((len(problem.y), problem.loss.outputs))
    softness = 1.0
    for stage in range(8):
        rounded = soften(problem, slopes, softness)
        solve = smooth.solve_from if stage else smooth.solve_cold
        solution = solve(rounded, coef, Stopping(1e-3, 12))
        coef = solution.coef
        slopes = primal(rounded, coef)[1]
        largest = np.abs(slopes).max(axis=1)
        curved = np.count_nonzero((largest > 0) & (largest < 1 - 1e-9))
        if curved <= count / 2:
            break
        softness *= max(0.2, 0.4 * count / curved)
    return coef


def _by_multipliers(problem: Problem, last: Solution | None, stopping: Stopping) -> Solution | None:
    if _interior_price(problem) < np.inf:
        return None
    coef, n_rows = problem.constant_model(), problem.design.n_rows
    slopes = problem.weights[:, None] * np.zeros(problem.loss.outputs)
    # The first stage is well conditioned if it is about as soft as the rows are stiff.
    squares = problem.design.column_sums(problem.weights[:, None], squared=True)
    squares = np.minimum(
        squares, 100 * np.quantile(squares, 0.99)
    )  # a few large columns do no harm
    if problem.penalty.is_smooth:
        stiffness = squares.sum() / (n_rows * problem.penalty.hessian_diagonal[0, 0])
    else:
        l1 = problem.penalty.nonsmooth_value(np.eye(len(coef), 1))
        stiffness = np.sqrt(squares.mean() * problem.weights.sum() / n_rows) / l1
    softness = max(1.0, stiffness / 10)
    if last is not None and last.slopes is not None and last.certificate.gap < 0.9:
        coef, slopes = last.coef, last.slopes
    return method_of_multipliers(problem, coef, slopes, softness, stopping, smooth.solve_from)
