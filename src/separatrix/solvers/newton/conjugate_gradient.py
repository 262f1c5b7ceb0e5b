"""A Newton step solves `H d = -gradient` by conjugate gradients, from products with H alone.

The preconditioner starts as the diagonal. A costlier and better one is built once the products have
cost about as much as building it, so easy problems never pay for it and hard ones lose little.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.objective.softmax import hessian_diagonals
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import in_parallel
from separatrix.solvers.linalg.factors import factorise_damped, solve
from separatrix.solvers.linalg.hessian import curved_rows, hessian, sample_curvature
from separatrix.solvers.newton.loop import Step
from separatrix.solvers.problem import Operator, Point, Problem

_MOST_PRODUCTS = 1000


class Preconditioner(NamedTuple):
    build: Callable[[Point], Operator]
    price: float  # of building it, in products


def conjugate_gradients(
    multiply: Operator, precondition: Operator, right: Floats, accuracy: float, most_products: int
) -> tuple[Floats, int]:
    """Solve multiply(x) = right. Return x, and the products used: all of them if it fell short.

    `accuracy` bounds the share of the quadratic's decrease that is missed.
    """
    solution, residual = np.zeros_like(right), right.copy(order="K")
    direction = precondition(residual)
    energy = first_energy = float(np.vdot(residual, direction))
    decrease = 0.0
    for used in range(1, most_products + 1):
        product = multiply(direction)
        curvature = float(np.vdot(direction, product))
        if energy == 0:
            return solution, used - 1
        if not (energy > 0 and 0 < curvature < np.inf):
            # Rounding has taken over. A step of zero would pass for convergence, so give one.
            return (solution if used > 1 else direction), most_products
        length = energy / curvature
        solution += length * direction
        residual -= length * product
        gain = length * energy
        decrease += gain
        improved = precondition(residual)
        energy, last_energy = float(np.vdot(residual, improved)), energy
        if energy <= accuracy * first_energy and used * gain <= 3 * accuracy**0.5 * decrease:
            return solution, min(used, most_products - 1)
        direction = improved + energy / last_energy * direction
    return solution, most_products


def hessian_product(design: Design, curvature: Floats, penalty: Operator) -> Operator:
    rows = design.all_rows
    if design.deferred is None and not curvature.all():
        rows = curved_rows(curvature)
        curvature = curvature if len(rows) == len(curvature) else curvature[rows]
    return lambda v: design.curvature_product(curvature, rows, v) + penalty(v)


class ConjugateGradientStep:
    name = "newton-cg"

    def __init__(self, problem: Problem, preconditioners: Sequence[Preconditioner]) -> None:
        """The preconditioners come cheapest first."""
        self._problem, self._preconditioners = problem, list(preconditioners)
        self._precondition: Operator | None = None
        self._since_built = self._on_this_kind = self._last_used = 0
        self._last_gap = 1.0

    def __call__(self, point: Point) -> Step:
        kinds = self._preconditioners
        expected = self._on_this_kind + 2 * self._last_used
        if self._last_gap < 1e-5 and self._last_used < 30:
            expected //= 2  # The end is near.
        if len(kinds) > 1 and expected >= kinds[1].price:
            del kinds[0]
            self._precondition, self._on_this_kind = None, 0
        if self._precondition is None or self._since_built >= kinds[0].price:
            self._precondition, self._since_built = kinds[0].build(point), 0
        patience = int(min(_MOST_PRODUCTS, 20 + kinds[1].price if len(kinds) > 1 else np.inf))
        accuracy = 0.03 if self._last_gap > 1e-3 else 0.003
        design, penalty = self._problem.design, self._problem.penalty
        multiply = hessian_product(design, point.curvature, penalty.hessian_product)
        right = -point.gradient
        direction, used = conjugate_gradients(multiply, self._centred, right, accuracy, patience)
        self._last_used = used
        self._since_built += used
        self._on_this_kind += used
        promised = -float(np.vdot(point.gradient, direction)) / 2
        self._last_gap = promised / (point.magnitude + 1e-300)
        # The promise is a lower bound on the exact step's, and a weak one if the solve fell short.
        return Step(direction, promised * (3 if used < patience else 1e3))

    def _centred(self, residual: Floats) -> Floats:
        """Leave out the move that is the same for every class, which changes no probability."""
        assert self._precondition is not None
        result, outputs = self._precondition(residual), residual.shape[1]
        if outputs > 1:
            result -= result @ np.full((outputs, 1), 1 / outputs)
        return result


def diagonal(problem: Problem, point: Point) -> Operator:
    """Return the inverse of the Hessian's diagonal, with the columns centred off the intercept."""
    design, own = problem.design, hessian_diagonals(point.curvature)
    squares = design.column_sums(own, squared=True) + problem.penalty.hessian_diagonal
    if not design.intercept:
        scale = _reciprocal(squares)
        return lambda residual: scale * residual
    means = design.column_sums(own) * _reciprocal(squares[-1])
    means[-1] = 0
    scale = _reciprocal(np.maximum(squares - squares[-1] * means**2, 1e-10 * squares))

    def precondition(residual: Floats) -> Floats:
        result = scale * (residual - means * residual[-1])
        result[-1] -= np.einsum("jk,jk->k", means, result)
        return result

    return precondition


def class_blocks(problem: Problem, sample_size: int, point: Point) -> Operator:
    """Return the inverse of each class's own block of the Hessian, from a sample of its rows."""
    own = hessian_diagonals(point.curvature)
    squares = problem.design.column_sums(own, squared=True)

    def factor(k: int) -> Floats:
        block = hessian(problem, *sample_curvature(problem, own[:, [k]], sample_size, k))
        # The sample may miss a rare column altogether.
        diagonal = np.maximum(block.diagonal(), 0.3 * squares[:, k])
        np.fill_diagonal(block, np.where(diagonal > 0, diagonal, 1.0))
        return factorise_damped(block, least=1e-10)

    # Small blocks side by side would only queue for the interpreter.
    seconds = problem.design.gram_seconds(sample_size, 1) + len(own) * 5e-9
    factors = in_parallel(factor, range(own.shape[1]), np.inf if seconds > 3e-4 else 1)
    return lambda right: np.array([solve(f, r) for f, r in zip(factors, right.T, strict=True)]).T


def _reciprocal(values: Floats) -> Floats:
    """Return reciprocals, with zero for an empty column, whose coefficient then stays put."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 1e-300)
