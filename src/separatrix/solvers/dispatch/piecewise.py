"""The route for a piecewise loss: cheap methods first, each handing over if it stalls."""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.design.compress import compress
from separatrix.objective.loss import is_residual
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.solvers.certification import accept_exact, certify, past_rounding
from separatrix.solvers.concomitant import FreeScale
from separatrix.solvers.dispatch import costs, rules, smooth
from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.duality import needs_proof, primal, with_proof
from separatrix.solvers.linalg.row_space import in_row_space
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart
from separatrix.solvers.svm.as_kernel import kernel_rows, solve_as_kernel
from separatrix.solvers.svm.interior_point import interior_point
from separatrix.solvers.svm.multipliers import method_of_multipliers
from separatrix.solvers.svm.screening import near_kinks, rough_fit
from separatrix.solvers.units import in_units, tube_in_units


def solve_piecewise(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    """Return the certified solution, with its slopes."""
    solution = _minimise(stored, stopping, start)
    if problem.has_free_features:  # No slopes balance on those exactly, as a proof would need.
        solution = solution.amend(proven=False)
    solution = certify(problem, solution, stopping.tolerance)
    is_final = solution.certificate.converged or stopping.is_spent(solution.iterations)
    if is_final or problem.has_free_features or not problem.penalty.is_separable:
        return solution
    again = partial(_minimise, stopping=stopping, start=None)
    return past_rounding(problem, solution, stopping.tolerance, again)


def _minimise(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    if is_residual(problem.loss) and not problem.is_partitioned:
        return tube_in_units(problem, stopping, _in_turn)
    return _in_turn(problem, None, stopping, start)


def _in_turn(
    problem: Problem, _: Floats | None, stopping: Stopping, start: WarmStart | None = None
) -> Solution:
    """Try each method that suits, until one converges. Only Newton's method can use a start."""
    loss, last = problem.loss, None
    if isinstance(loss, Slack) and rules.suits_kernel_solver(problem, loss, stopping):
        X = kernel_rows(problem)
        goal = Stopping(stopping.tolerance, rules.KERNEL_STEPS + rules.KERNEL_STEPS_EACH * len(X))
        if not rules.is_too_stiff(problem, X) and (last := solve_as_kernel(problem, loss, X, goal)):
            return last
    if rules.suits_row_space(problem):
        state = start.state if start else None
        return in_row_space(problem, problem.constant_model(), stopping, _in_turn, state)
    for method in (_by_dual_ascent, partial(_by_newton, start=start), _by_last_resort):
        spent = last.iterations if last else 0
        if solution := method(problem, last, stopping.after(spent)):
            found = solution.certificate
            if not last or found.converged or found.gap <= last.certificate.gap:
                last = solution
            last = last.amend(iterations=spent + found.iterations)
            if last.certificate.converged or stopping.is_spent(last.iterations):
                break
    assert last is not None
    return last


def _by_dual_ascent(problem: Problem, last: Solution | None, stopping: Stopping) -> Solution | None:
    patience = rules.dual_patience(problem)
    if not (patience and (design := compress(problem.design)).squared_lengths.any()):
        return None
    stopping = stopping.at_most(stopping.max_iterations // 2)
    return dual_ascent(replace(problem, design=design), stopping, patience)


def _by_newton(
    problem: Problem, last: Solution | None, stopping: Stopping, start: WarmStart | None
) -> Solution | None:
    """Seek a proof, since Newton's estimate can miss a row that is about to leave the margin."""
    if not problem.piecewise_loss.softness:
        return None
    can_factorise = rules.suits_interior_point(problem)
    if can_factorise or problem.penalty.is_smooth:
        stopping = stopping.at_most(rules.MOST_NEWTON_STEPS)
    start = start if last is None else WarmStart(last.coef)
    solution = start and smooth.solve_warm(problem, stopping, start)
    solution = solution or smooth.solve_cold(problem, problem.constant_model(), stopping)
    if not problem.penalty.is_separable:  # There is no conjugate to prove a gap with.
        return solution._replace(slopes=primal(problem, solution.coef)[1])
    proof, spent = with_proof(problem, solution, stopping.tolerance), solution.iterations
    if proof.certificate.converged or not solution.certificate.converged:
        return proof
    solution = smooth.solve_from(problem, solution.coef, stopping.after(spent)).after(spent)
    proof = with_proof(problem, solution, stopping.tolerance)
    assert proof.slopes is not None
    few = rules.FEW_SUPPORT_VECTORS * problem.size
    is_delicate = can_factorise and np.count_nonzero(proof.slopes) < few
    if proof.certificate.converged or is_delicate or needs_proof(problem, proof):
        return proof
    return solution._replace(slopes=proof.slopes)


def _by_last_resort(problem: Problem, last: Solution | None, stopping: Stopping) -> Solution:
    """Use the interior-point method if its Hessian can be factorised, or else multipliers."""
    if not rules.suits_interior_point(problem):
        return method_of_multipliers(problem, last, stopping, smooth.solve_from)
    if not (count := costs.band_rows(problem)):
        return interior_point(problem, stopping)
    most = int(min(problem.design.n_rows / 2, 4 * costs.MOST_ENTRIES / problem.design.width))
    coef = rough_fit(problem, count, smooth.solve_cold, smooth.solve_from)
    return near_kinks(problem, coef, stopping, count, most)


def solve_absolute(problem: Problem, stopping: Stopping) -> Solution:
    """Solve for a loss that grows as the errors' sizes, and which an exact fit takes to zero."""
    solution = smooth.on_reduced_design(problem, stopping, None, solve_piecewise)
    return accept_exact(problem, solution, stopping.tolerance)


def solve_at_scale(
    problem: Problem, scale: float, coef: Floats | None, stopping: Stopping, is_free: bool
) -> Solution:
    """Solve for residuals of a known scale: by Newton's method from `coef`, unless that stalls."""
    if not scale:
        return solve_absolute(problem, stopping)

    def by_newton(scaled: Problem, start: Floats | None, stop: Stopping) -> Solution:
        scaled = FreeScale(**vars(scaled)) if is_free else scaled
        if start is None:
            return smooth.solve_cold(scaled, scaled.constant_model(), stop)
        return smooth.solve_from(scaled, start, stop)

    level = float(np.median(problem.y[:: 1 + len(problem.y) // 1000])) * problem.design.intercept
    patience = stopping.at_most(rules.MOST_NEWTON_STEPS + problem.size)
    solution = in_units(problem, level, scale, coef, patience, by_newton)
    spent = solution.iterations
    if is_free or solution.certificate.converged or stopping.is_spent(spent):
        return solution
    left = stopping.after(spent).at_most(stopping.max_iterations // 4)
    other = smooth.on_reduced_design(problem, left, None, solve_piecewise)
    best = min(solution, other, key=lambda each: problem.evaluate(each.coef).value)
    return best.amend(iterations=spent + other.iterations)
