"""The route for a smooth loss: Newton's method with some step, or dual coordinate ascent."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.design.compress import compress
from separatrix.objective.loss import can_shift
from separatrix.runtime.arrays import Floats
from separatrix.solvers.certification import certify
from separatrix.solvers.dispatch import costs, rules
from separatrix.solvers.dispatch.costs import LARGEST_FACTOR as LARGEST_FACTOR
from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.envelope import by_envelopes
from separatrix.solvers.linalg.hessian import FusedProblem
from separatrix.solvers.linalg.row_space import RowSpace, in_row_space
from separatrix.solvers.newton import conjugate_gradient as cg
from separatrix.solvers.newton.cholesky import CholeskyStep, InverseHessian
from separatrix.solvers.newton.line_search import Damping
from separatrix.solvers.newton.loop import NewtonState, Stepper, newton
from separatrix.solvers.newton.proximal import ProximalGradientStep, ProximalStep
from separatrix.solvers.newton.separation import free_separation
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart
from separatrix.solvers.sampling import sampled_start
from separatrix.solvers.working_set import FeatureSet

# A route takes the problem, and its twin whose design has the best storage.
Route = Callable[[Problem, Problem, Stopping, WarmStart | None], Solution]


def on_reduced_design(
    problem: Problem, stopping: Stopping, start: WarmStart | None, route: Route
) -> Solution:
    """Follow a route with fixed and empty columns set aside, or on a sparse copy if that pays."""
    design = problem.design
    if rules.suits_shift(problem):
        return _without_fixed(problem, stopping, start, route)
    # An empty column's coefficient is zero, and would only push the others out of the cache.
    if problem.penalty.is_separable and design.compact and problem.elastic_net.box is None:
        part, kept = problem.on_features(*design.compact)
        expand = partial(problem.scatter, kept)
        solution = route(part, part, stopping.through(expand), start and start.subset(kept))
        return solution.through(expand)._replace(state=solution.state)
    if rules.suits_sparse_copy(problem):
        return route(problem, replace(problem, design=compress(design)), stopping, start)
    return route(problem, problem, stopping, start)


def _without_fixed(
    problem: Problem, stopping: Stopping, start: WarmStart | None, route: Route
) -> Solution:
    """Take an offset into the labels and weights, so that it needs no solver for bounds."""
    assert can_shift(problem.loss)
    low, high = problem.elastic_net.bounds
    held = np.where(low == high, low, 0.0)[:, None]
    part, kept = problem.on_features(np.flatnonzero((low < high)[: problem.design.n_features]))
    y, weights = problem.loss.shifted(
        problem.y, problem.weights, problem.design.multiply(held)[:, 0]
    )
    part, scatter = replace(part, y=y, weights=weights), partial(problem.scatter, kept)
    stopping = stopping.through(lambda coef: scatter(coef) + held)
    solution = on_reduced_design(part, stopping, start and start.subset(kept), route)
    return solution.through(scatter)._replace(
        coef=scatter(solution.coef) + held, state=solution.state
    )


def solve_smooth(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    """Return the certified solution, or one that names the direction in which there is none."""
    solution = minimise(stored, stopping, start)
    if separation := free_separation(stored, minimise):
        solution = solution.amend(converged=False)._replace(separation=separation)
    solution = solution._replace(coef=problem.penalty.clip(solution.coef))
    return solution if solution.separation else certify(problem, solution, stopping.tolerance)


def minimise(problem: Problem, stopping: Stopping, start: WarmStart | None = None) -> Solution:
    if start and (solution := solve_warm(problem, stopping, start)):
        return solution
    coef = problem.constant_model()
    if not rules.suits_dual_ascent(problem):
        return solve_cold(problem, coef, stopping)
    solution = dual_ascent(problem, stopping, costs.DUAL_PATIENCE)
    if solution.certificate.converged or stopping.is_spent(solution.iterations):
        return solution
    coef = problem.better_start(solution.coef, coef)
    return solve_from(problem, coef, stopping.after(solution.iterations)).after(solution.iterations)


def solve_warm(problem: Problem, stopping: Stopping, start: WarmStart) -> Solution | None:
    """Return the solution from a warm start, or None if the constant model is a better one."""
    if isinstance(last := start.state, NewtonState) and not problem.is_partitioned:
        # The last fit's loss and Hessian still hold, so the first step needs no pass over X.
        stepper = _stepper(problem)
        if isinstance(stepper, CholeskyStep) and isinstance(last.stepper, CholeskyStep):
            stepper.inverse.inherit(last.stepper.inverse)
        return newton(problem, stepper, problem.penalise(last.coef, last.loss), stopping)
    constant = problem.constant_model()
    coef = problem.better_start(start.extrapolated, constant)
    if coef is constant and not isinstance(start.state, RowSpace):
        return None
    return solve_from(problem, coef, stopping, start.state)


def solve_cold(problem: Problem, coef: Floats, stopping: Stopping) -> Solution:
    """Solve from the constant model `coef`, by way of a sample if the rows are many."""
    if rules.suits_sampled_start(problem) and stopping.max_iterations > 0:
        coef = sampled_start(problem, coef, costs.start_rows(problem), solve_from)
    return solve_from(problem, coef, stopping)


def solve_from(
    problem: Problem, coef: Floats, stopping: Stopping, state: object = None
) -> Solution:
    """Run Newton's method from `coef`: on working sets, in the row space, or on all of X."""
    if size := rules.first_working_set(problem):
        solve = partial(_newton, damping=Damping(problem))
        return FeatureSet(problem, coef, size, solve, rules.is_much_cheaper).minimise(stopping)
    if rules.suits_row_space(problem):
        return in_row_space(problem, coef, stopping, _newton, state)
    return _newton(problem, coef, stopping)


def _newton(
    problem: Problem, coef: Floats, stopping: Stopping, damping: Damping | None = None
) -> Solution:
    stepper = _stepper(problem)
    if rules.suits_fused_hessian(problem) and isinstance(stepper, CholeskyStep | ProximalStep):
        problem = FusedProblem(**vars(problem), sample=stepper.sample)
    return newton(problem, stepper, problem.evaluate(coef), stopping, damping)


def _stepper(problem: Problem) -> Stepper:
    rows = costs.hessian_rows(problem)
    if not (problem.penalty.is_smooth or problem.penalty.is_separable):
        return ProximalGradientStep(problem)
    if not problem.penalty.is_smooth:
        return ProximalStep(problem, rows, partial(costs.lasso_matrix_price, problem, rows))
    if rules.has_cheap_factor(problem, rows):
        return CholeskyStep(problem, rows)
    kinds = [cg.Preconditioner(partial(cg.diagonal, problem), costs.DIAGONAL_PRICE)]
    block_rows, blocks_price = costs.class_blocks(problem)
    price = costs.factor_price(problem, rows, problem.loss.outputs)
    if rules.suits_class_blocks(problem, blocks_price, price):
        kinds.append(cg.Preconditioner(partial(cg.class_blocks, problem, block_rows), blocks_price))
    if price < np.inf:
        kinds.append(cg.Preconditioner(InverseHessian(problem, rows).update, price))
    return cg.ConjugateGradientStep(problem, kinds)


def solve_undeclared(problem: Problem, coef: Floats | None, stopping: Stopping) -> Solution:
    """Solve for a loss that may have kinks: by Newton's method, or if that stalls, by envelopes."""
    start, patience = None if coef is None else WarmStart(coef), rules.MOST_NEWTON_STEPS
    solution = on_reduced_design(problem, stopping.at_most(patience), start, solve_smooth)
    if solution.certificate.converged or stopping.is_spent(spent := solution.iterations):
        return solution._replace(state=None)
    left = stopping.after(spent)._replace(tolerance=max(stopping.tolerance, rules.KINK_TOLERANCE))
    return by_envelopes(problem, solution.coef, left, solve_from).after(spent)
