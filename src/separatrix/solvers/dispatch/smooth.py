"""The route for a smooth loss, and the costs that steer it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.design.compress import MOSTLY_ZEROS, compress, density
from separatrix.design.outer import SECONDS_PER_FLOP, outer_seconds
from separatrix.objective.loss import has_conjugate, loss_and_slopes
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import sampled
from separatrix.solvers.dual_ascent import dual_ascent
from separatrix.solvers.linalg.hessian import EagerProblem, GrowingSample
from separatrix.solvers.linalg.row_space import RowSpace, in_row_space
from separatrix.solvers.newton import preconditioners
from separatrix.solvers.newton.cholesky import CholeskyStep, InverseHessian
from separatrix.solvers.newton.conjugate_gradient import ConjugateGradientStep, Preconditioner
from separatrix.solvers.newton.line_search import Damping
from separatrix.solvers.newton.loop import NewtonState, Stepper, newton
from separatrix.solvers.newton.proximal import ProximalStep
from separatrix.solvers.newton.proximal_gradient import ProximalGradientStep
from separatrix.solvers.newton.working_set import scatter, working_sets
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart
from separatrix.solvers.sampling import draw

# One factorisation of this size takes about as long as Ctrl-C may wait.
LARGEST_FACTOR = 3000
_LARGEST_BLOCKS_BYTES = 1e9
_LONGEST_QR_SECONDS = 0.5
_CHEAP_FACTOR = 15  # in products: about what one solve by conjugate gradients takes
_CALL_SECONDS = 4e-5  # Python's share of one product
_FIRST_WORKING_SET = 200
DUAL_PATIENCE = 80  # rounds: about what starting over with Newton's method costs


def solve_smooth(problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
    if start and (solution := solve_warm(problem, stopping, start)):
        return solution
    coef = problem.constant_model()
    if _suits_dual(problem):
        solution = dual_ascent(problem, compress(problem.design), stopping, DUAL_PATIENCE)
        if is_final(solution, stopping):
            return solution
        spent = solution.certificate.iterations
        coef = better_start(problem, solution.coef, coef)
        return solve_from(problem, coef, stopping.after(spent)).after(spent)
    return solve_cold(problem, coef, stopping)


def solve_warm(problem: Problem, stopping: Stopping, start: WarmStart) -> Solution | None:
    """Return the solution from a warm start, or None if the constant model is a better one."""
    if isinstance(last := start.state, NewtonState) and not problem.is_partitioned:
        # The last fit's loss and Hessian still hold, so the first step needs no pass over X.
        stepper = _stepper(problem)
        if isinstance(stepper, CholeskyStep) and isinstance(last.stepper, CholeskyStep):
            stepper.inherit(last.stepper)
        return newton(problem, stepper, problem.penalise(last.coef, last.loss), stopping)
    constant = problem.constant_model()
    coef = better_start(problem, start.extrapolated, constant)
    if coef is constant and not isinstance(start.state, RowSpace):
        return None
    return solve_from(problem, coef, stopping, start.state)


def is_final(solution: Solution, stopping: Stopping) -> bool:
    certificate = solution.certificate
    is_spent = certificate.iterations >= stopping.max_iterations
    return certificate.converged or is_spent or stopping.is_cancelled()


def solve_cold(problem: Problem, constant: Floats, stopping: Stopping) -> Solution:
    is_sampled = (problem.is_partitioned or _is_tall(problem)) and stopping.max_iterations > 0
    return solve_from(problem, _fit_sample(problem, constant) if is_sampled else constant, stopping)


def better_start(problem: Problem, start: Floats, constant: Floats) -> Floats:
    start = problem.penalty.clip(start)
    if problem.loss.outputs > 1 and problem.penalty.is_smooth:
        start = start - start.mean(axis=1, keepdims=True)  # steps leave this mean as it is
    return start if problem.evaluate(start).value < problem.evaluate(constant).value else constant


def solve_from(
    problem: Problem, coef: Floats, stopping: Stopping, state: object = None
) -> Solution:
    design = problem.design
    is_many = design.n_features > 2 * _FIRST_WORKING_SET and not _is_eager(problem)
    if is_many and problem.penalty.is_separable and not problem.penalty.is_smooth:
        most = LARGEST_FACTOR if problem.is_partitioned else design.n_rows
        size = max(_FIRST_WORKING_SET, min(most, design.n_features) // 4)
        return working_sets(
            problem, coef, stopping, partial(_newton, damping=Damping(problem)), size
        )
    if is_wide(problem):
        return in_row_space(problem, coef, stopping, _newton, state)
    return _newton(problem, coef, stopping)


def _newton(
    problem: Problem, coef: Floats, stopping: Stopping, damping: Damping | None = None
) -> Solution:
    stepper = _stepper(problem)
    if _is_eager(problem) and isinstance(stepper, CholeskyStep | ProximalStep):
        problem = EagerProblem(**vars(problem), sample=stepper.sample)
    return newton(problem, stepper, problem.evaluate(coef), stopping, damping)


def _is_eager(problem: Problem) -> bool:
    return problem.is_partitioned and _has_cheap_factor(problem)


def _stepper(problem: Problem) -> Stepper:
    design, outputs = problem.design, problem.loss.outputs
    rows = _hessian_rows(problem)
    price = factor_price(problem, rows, outputs)
    if not (problem.penalty.is_smooth or problem.penalty.is_separable):
        return ProximalGradientStep(problem)
    if not problem.penalty.is_smooth:
        return ProximalStep(problem, rows, partial(_lasso_matrix_price, problem, rows))
    if _is_cheap(problem, price):
        return CholeskyStep(problem, rows)
    kinds = [Preconditioner(partial(preconditioners.diagonal, problem), 2)]
    block_rows = min(design.n_rows, max(500, 3 * design.width // 2))
    calls = 3 * _CALL_SECONDS / _product_seconds(problem)
    blocks_price = outputs * (factor_price(problem, block_rows, 1) + calls)
    has_room = 8 * outputs * design.width**2 <= _LARGEST_BLOCKS_BYTES and not problem.is_partitioned
    if blocks_price < price / 3 and has_room:
        blocks = partial(preconditioners.class_blocks, problem, block_rows)
        kinds.append(Preconditioner(blocks, blocks_price))
    if price < np.inf:
        inverse = InverseHessian(problem, GrowingSample(problem, rows))
        kinds.append(Preconditioner(partial(preconditioners.whole, inverse), price))
    return ConjugateGradientStep(problem, kinds)


def _product_seconds(problem: Problem) -> float:
    return problem.design.pass_seconds(problem.loss.outputs) + _CALL_SECONDS + problem.size * 4e-9


def factor_price(problem: Problem, rows: int, outputs: int, largest: float = 0) -> float:
    """What it costs to form and factorise a Hessian, in products with it."""
    size = problem.design.width * outputs
    if size > (largest or LARGEST_FACTOR):
        return np.inf
    seconds = problem.design.gram_seconds(rows, outputs) + _factor_seconds(size)
    return seconds / _product_seconds(problem)


def _factor_seconds(size: int) -> float:
    return size**2 * (size + 500) * SECONDS_PER_FLOP / 2


def _lasso_matrix_price(problem: Problem, rows: int, size: int) -> float:
    """The products to spend before writing out the Hessian of `size` coefficients instead."""
    if size > LARGEST_FACTOR:
        return np.inf
    forming = outer_seconds(rows, size) + rows * problem.design.width * 2e-9
    forming = min(forming, problem.design.gram_seconds(rows, problem.loss.outputs))
    seconds = forming + 2 * _factor_seconds(size)
    price = seconds / _product_seconds(problem)
    # A step without the matrix costs some twenty products, and is rougher.
    return 0 if price <= 30 or seconds < 3e-3 else 1.5 * price


def _hessian_rows(problem: Problem) -> int:
    """Enough rows for a good step, and more while they cost little beside a pass."""
    design = problem.design
    affordable = max(5e-4, _product_seconds(problem)) / design.gram_seconds(1, problem.loss.outputs)
    rows = int(max(affordable, 15 * problem.size, 2000))
    if problem.is_partitioned:  # a better step saves a pass
        rows = int(max(affordable / 4, 200 * problem.size))
    return rows if 2 * rows < design.n_rows else design.n_rows


def _sample_rows(problem: Problem) -> int:
    return max(4000, 100 * problem.size, problem.design.n_rows // 30)


def _is_tall(problem: Problem) -> bool:
    return problem.design.n_rows >= 6 * _sample_rows(problem)


def _fit_sample(problem: Problem, constant: Floats) -> Floats:
    """A start near the optimum, from a sample that favours rare labels and unusual rows."""
    sample = sampled(problem) if problem.is_partitioned else _draw_sample(problem, constant)
    if sample is None or sample.design.n_rows < 5 * problem.size:
        return constant
    if problem.is_partitioned:  # a start that overfits costs more passes than a timid one
        share = sample.design.n_rows / problem.design.n_rows
        sample = replace(sample, weights=sample.weights * share)
    # Few iterations, because the sample may be separable where the whole is not.
    return solve_from(sample, constant, Stopping(1e-2, 8)).coef


def _draw_sample(problem: Problem, constant: Floats) -> Problem | None:
    design, outputs = problem.design, problem.loss.outputs
    slopes = np.tile(constant[-1], (design.n_rows, 1))
    loss_and_slopes(problem.loss, problem.y, problem.weights, slopes)
    importance = np.abs(slopes[:, 0]) if outputs == 1 else np.abs(slopes) @ np.ones(outputs)
    importance *= design.statistics.leverage
    rows, multiples = draw(importance, _sample_rows(problem))
    return problem.on_rows(rows, problem.weights[rows] * multiples) if len(rows) else None


def is_wide(problem: Problem) -> bool:
    n_rows, n_features = problem.design.n_rows, problem.design.n_features
    seconds = n_rows * (n_rows + 100) * n_features * 3 * SECONDS_PER_FLOP
    affordable = min(_LONGEST_QR_SECONDS, 300 * _product_seconds(problem))
    is_cheap = n_features >= 1.5 * n_rows and seconds <= affordable and not problem.is_partitioned
    return is_cheap and problem.l2_strength is not None


def _has_cheap_factor(problem: Problem) -> bool:
    return _is_cheap(problem, factor_price(problem, _hessian_rows(problem), problem.loss.outputs))


def _is_cheap(problem: Problem, price: float) -> bool:
    return price <= _CHEAP_FACTOR * (6 if problem.is_partitioned else 1)


def on_reduced_design(
    problem: Problem,
    stopping: Stopping,
    start: WarmStart | None,
    solve: Callable[[Problem, Problem, Stopping, WarmStart | None], Solution],
) -> Solution:
    """Set empty columns aside, and give `solve` the problem with its twin in the best storage."""
    design, penalty = problem.design, problem.penalty
    # An empty column's coefficient is zero, and would only push the others out of the cache.
    if penalty.is_separable and design.compact and problem.elastic_net.box is None:
        part, kept = problem.on_features(*design.compact)
        expand = partial(scatter, design.width, kept)
        solution = solve(part, part, stopping.through(expand), start and start.subset(kept))
        return solution.through(expand)._replace(state=solution.state)
    stored = replace(problem, design=compress(design)) if _suits_sparse_copy(problem) else problem
    return solve(problem, stored, stopping, start)


def _suits_sparse_copy(problem: Problem) -> bool:
    """Only a solver that makes many passes earns back a sparse copy."""
    design = problem.design
    if design.is_sparse or problem.is_partitioned or design.n_rows * design.width < 200_000:
        return False
    return not _has_cheap_factor(problem) and density(design) < MOSTLY_ZEROS


def has_dual_shape(problem: Problem) -> bool:
    design = problem.design
    if not design.is_sparse or design.n_rows > 3 * design.width:
        return False
    return compress(design).entries >= 20_000 and not _has_cheap_factor(problem)


def _suits_dual(problem: Problem) -> bool:
    if not (has_conjugate(problem.loss) and has_dual_shape(problem) and problem.l2_strength):
        return False
    # Rounds grow in number with the rows' stiffness, where the primal's grow with its root.
    stiffness = (problem.weights * compress(problem.design).squared_lengths).mean()
    return bool(0 < stiffness / problem.l2_strength <= 1000)
