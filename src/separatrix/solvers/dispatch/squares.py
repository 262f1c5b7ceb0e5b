"""The route for squared error: one factorisation, an active set, or failing those, iteration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix.objective.losses import Squared
from separatrix.runtime.arrays import Floats
from separatrix.solvers.certification import certify
from separatrix.solvers.dispatch import rules, smooth
from separatrix.solvers.duality import iterate_to_proof
from separatrix.solvers.linalg.rank import least_norm
from separatrix.solvers.linalg.row_space import RowSpace
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart, worst
from separatrix.solvers.quadratic.covariance import covariance_lasso
from separatrix.solvers.quadratic.direct import Fit, by_columns, by_rows, with_even_penalty
from separatrix.solvers.quadratic.products import Products, WorkingGram
from separatrix.solvers.units import in_units


class Descent(NamedTuple):
    """A path that is not solved by one factorisation carries this state."""

    gram: WorkingGram | None  # None once the working set has outgrown it


def solve_squares(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    if problem.penalty.is_smooth and problem.penalty.is_separable:
        column, state = replace(problem, y=problem.y[:, None]), start.state if start else None
        products = state if isinstance(state, Products) else Products(column)
        if fit := _factorise(column, products, stopping):
            return Solution(problem.design.from_raw(fit.coef), fit.certificate, state=products)
    return _descend(problem, stopping, start)


def lasso_start(problem: Problem) -> WarmStart | None:
    """Return a start from which a lasso's path can be followed in bulk, or None for any other."""
    if not isinstance(problem.loss, Squared) or problem.penalty.is_smooth:
        return None
    return WarmStart(problem.constant_model(), Descent(_working_gram(problem)))


def least_squares(problem: Problem, stopping: Stopping, products: Products | None = None) -> Fit:
    """Fit every column of `problem.y`. Raise FloatingPointError if X is out of range."""
    if fit := _factorise(problem, products or Products(problem), stopping):
        return fit
    if not problem.design.is_in_range():
        raise FloatingPointError
    solutions = [_descend(one, stopping, None) for one in problem.by_target()]
    coef = problem.design.to_raw(np.hstack([each.coef for each in solutions]))
    return Fit(coef, worst([each.certificate for each in solutions]))


def _factorise(problem: Problem, products: Products, stopping: Stopping) -> Fit | None:
    """Return the fit by a direct method, or None if the penalty or the size rules that out."""
    design, side = problem.design, rules.side_to_factorise(problem)
    if side != "rows":
        return by_columns(problem, products.of_columns) if side else None
    if problem.l2_strength is None:
        return with_even_penalty(problem, lambda even: least_squares(even, stopping))
    if fit := by_rows(problem, products.of_rows):
        return fit
    space = RowSpace.of(problem)
    fit = least_squares(space.restate(problem), stopping)
    redundant = fit.redundant + design.n_features - design.n_rows
    return fit._replace(coef=design.to_raw(space.expand(fit.coef)), redundant=redundant)


def _descend(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    """Solve on the Gram matrix of a working set, or failing that by Newton's method."""
    coef = problem.constant_model()
    if start and isinstance(start.state, Descent):
        coef, gram = start.coef, start.state.gram
    else:
        gram = _working_gram(problem)
        if start and not (problem.is_partitioned and gram):  # The check would cost passes.
            with np.errstate(over="ignore", invalid="ignore"):
                coef = problem.better_start(start.coef, coef)
    if not (solution := gram and covariance_lasso(gram, problem.elastic_net, coef, stopping)):
        gram = None
        solution = smooth.on_reduced_design(problem, stopping, WarmStart(coef), _iterate)
    if problem.penalty.is_absent and not problem.is_partitioned:
        solution = solution._replace(coef=least_norm(problem.design, solution.coef[:, 0])[:, None])
    return solution._replace(state=Descent(gram))


def _working_gram(problem: Problem) -> WorkingGram | None:
    takes_all = rules.suits_whole_gram(problem)
    can_grow = not (problem.is_partitioned or problem.penalty.is_smooth)
    if problem.penalty.is_separable and (takes_all or can_grow):
        return WorkingGram(problem, takes_all, rules.gram_capacity(problem))
    return None


def _iterate(
    problem: Problem, stored: Problem, stopping: Stopping, start: WarmStart | None
) -> Solution:
    """Solve by the methods for any smooth loss, which expect targets of about one."""
    level = float(problem.constant_model()[-1, 0]) * problem.design.intercept
    unit = float(np.sqrt(problem.weights @ (problem.y - level) ** 2 / problem.weights.sum())) or 1.0
    coef = start.coef if start else None
    solution = in_units(stored, level, unit, coef, stopping, _solve_and_prove)
    return certify(problem, solution, stopping.tolerance)


def _solve_and_prove(problem: Problem, coef: Floats | None, stopping: Stopping) -> Solution:
    solution = smooth.minimise(problem, stopping, None if coef is None else WarmStart(coef))
    penalty = problem.penalty
    if penalty.is_separable and penalty.penalised[: problem.design.n_features].all():
        return iterate_to_proof(problem, solution, stopping, smooth.solve_from)
    return solution
