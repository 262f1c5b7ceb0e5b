"""The route for squared error."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from separatrix.design import Design, SparseDesign
from separatrix.design.moments import check_in_range, columns_of, moments, row_products
from separatrix.objective.penalty import Box, Penalty
from separatrix.runtime.arrays import Floats
from separatrix.runtime.memory import recall
from separatrix.solvers.certification import FINEST_TOLERANCE, certify
from separatrix.solvers.dispatch import smooth
from separatrix.solvers.duality import needs_proof, with_proof
from separatrix.solvers.linalg.row_space import RowSpace
from separatrix.solvers.newton.working_set import solve_on
from separatrix.solvers.problem import AMPLE_ITERATIONS, Problem, Solution, Stopping, worst
from separatrix.solvers.quadratic.continuation import Steps
from separatrix.solvers.quadratic.covariance import CovarianceLasso
from separatrix.solvers.quadratic.direct import Fit, by_columns, by_rows
from separatrix.solvers.quadratic.uneven import with_even_penalty

_LARGEST_DENSE_FACTOR = 6000  # iterating on dense X is slower than a factor even of this size
_MOST_DENSE_ENTRIES = 3e7  # for a sparse X to be written out


def least_squares(problem: Problem, stopping: Stopping) -> tuple[Fit, Floats | None]:
    """`problem.y` has a column for each target. X's values need not have been checked.

    Also return, if one was formed, a matrix whose eigenvalues are the centred X's squared singular
    values. Raise FloatingPointError if X is out of range.
    """
    design, penalty = problem.design, problem.penalty
    is_sparse = isinstance(design, SparseDesign)
    largest = (
        smooth.LARGEST_FACTOR if is_sparse or problem.is_partitioned else _LARGEST_DENSE_FACTOR
    )
    is_wide = design.n_rows < design.n_features and not problem.is_partitioned
    fits_dense = not is_sparse or design.n_rows * design.width <= _MOST_DENSE_ENTRIES
    is_factorable = is_wide and design.n_rows <= largest and fits_dense
    is_wide = is_wide and penalty.is_round(design.n_features)
    if is_factorable and penalty.is_smooth and not is_wide:
        return with_even_penalty(problem, lambda even: least_squares(even, stopping)[0]), None
    if penalty.is_smooth and not is_wide and design.width <= largest:
        sums = recall(moments, design, problem.y, problem.weights)
        check_in_range(design, sums.gram)
        gram, own = sums.gram, slice(design.n_features)
        spread = (
            gram[own, own] - np.outer(gram[own, -1], gram[own, -1] / gram[-1, -1])
            if design.intercept
            else gram
        )
        return by_columns(problem, sums), spread
    if is_wide and is_factorable:
        products = recall(row_products, design, problem.weights)
        check_in_range(design, products)
        if found := by_rows(problem, products):
            return found, products
        space, small = RowSpace.of(problem)
        fit, spread = least_squares(small, stopping)
        redundant = fit.redundant + design.n_features - design.n_rows
        return Fit(design.to_raw(space.expand(fit.coef)), fit.certificate, redundant), spread
    if not design.is_in_range():
        raise FloatingPointError
    each = (replace(problem, y=y) for y in columns_of(problem.y))
    solutions = [SquaresPath(one).solve(penalty, stopping) for one in each]
    coef = np.hstack([solution.coef for solution in solutions])
    if penalty.is_absent and not problem.is_partitioned:
        coef = np.column_stack([_shortened(design, column) for column in coef.T])
    return Fit(design.to_raw(coef), worst([each.certificate for each in solutions])), None


class SquaresPath:
    """One target's solutions under penalties of one shape, each starting from the last."""

    def __init__(self, problem: Problem, start: Floats | None = None, offset: float = 0.0) -> None:
        """`offset` has been taken from the targets, and will be added to the intercept."""
        design, self._lasso = problem.design, None
        is_narrow = design.width <= min(design.n_rows, 500) or design.width <= 50
        if problem.is_partitioned:
            is_narrow = design.width <= smooth.LARGEST_FACTOR
        if is_narrow or not (problem.penalty.is_smooth or problem.is_partitioned):
            self._lasso = CovarianceLasso(problem, is_narrow, offset)
        self._problem, self._coef = problem, problem.constant_model()
        if start is not None and not (
            problem.is_partitioned and is_narrow
        ):  # which would cost passes
            with np.errstate(over="ignore", invalid="ignore"):
                self._coef = smooth.better_start(problem, start, self._coef)

    def solve(self, penalty: Penalty, stopping: Stopping) -> Solution:
        solution = self._lasso.solve(penalty, self._coef, stopping) if self._lasso else None
        if solution is None:
            self._problem = smooth.in_best_storage(replace(self._problem, penalty=penalty))
            self._lasso, solution = None, _iterate(self._problem, self._coef, stopping)
        self._coef = solution.coef
        return solution

    def follow(self, penalty: Penalty, factors: Floats, stopping: Stopping) -> Steps | None:
        """The first few of these multiples of the penalty at once, if that comes easily."""
        if self._lasso is None or stopping.max_iterations < AMPLE_ITERATIONS:
            return None
        steps = self._lasso.follow(penalty, factors, self._coef)
        if steps is None:
            return None
        is_proven = np.append(steps.gaps <= max(stopping.tolerance, FINEST_TOLERANCE), False)
        if not len((steps := steps.first(int(is_proven.argmin()))).gaps):
            return None
        self._coef = steps.values[-1, :, None]
        return steps


def _iterate(problem: Problem, coef: Floats, stopping: Stopping) -> Solution:
    """By the solvers of any smooth loss, which expect targets of about one."""
    if few := smooth.without_empty_columns(problem):
        return solve_on(*few, coef, stopping, _iterate)
    level = float(problem.constant_model()[-1, 0]) * problem.design.intercept
    penalty = problem.penalty
    unit = float(np.sqrt(problem.weights @ (problem.y - level) ** 2 / problem.weights.sum())) or 1.0
    shift = np.zeros(coef.shape)
    shift[-1] = level
    box = penalty.box and Box(penalty.box.low / unit, penalty.box.high / unit)
    scaled = replace(
        problem, y=(problem.y - level) / unit, penalty=Penalty(penalty.l1 / unit, penalty.l2, box)
    )
    solution = smooth.solve_smooth(scaled, (coef - shift) / unit, stopping)
    if (penalty.l1 + penalty.l2)[: problem.design.n_features].all():
        solution = _prove(scaled, solution, stopping)
    solution = solution.through(lambda found: penalty.clip(shift + unit * found))
    slopes = None if solution.slopes is None else solution.slopes * unit
    objective = solution.objective and solution.objective * unit**2
    return certify(
        problem, solution._replace(slopes=slopes, objective=objective), stopping.tolerance
    )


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
