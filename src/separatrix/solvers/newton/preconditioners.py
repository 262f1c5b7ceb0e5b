"""Cheap stand-ins for the inverse Hessian, for conjugate gradients."""

import numpy as np

from separatrix.objective.softmax import own_curvature
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import in_parallel
from separatrix.solvers.linalg.factors import factorise_damped, solve
from separatrix.solvers.linalg.hessian import hessian, sample_curvature
from separatrix.solvers.newton.cholesky import InverseHessian
from separatrix.solvers.newton.conjugate_gradient import Operator
from separatrix.solvers.problem import Point, Problem


def diagonal(problem: Problem, point: Point) -> Operator:
    """The Hessian's diagonal, after centring the columns, which frees them from the intercept."""
    design, own = problem.design, own_curvature(point.curvature)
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
    """Each class's own block of the Hessian, from the rows that are in doubt about that class."""
    own = own_curvature(point.curvature)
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
    return lambda residual: (
        np.array([solve(f, r) for f, r in zip(factors, residual.T, strict=True)]).T
    )


def whole(inverse: InverseHessian, point: Point) -> Operator:
    inverse.update(point)
    return inverse


def _reciprocal(values: Floats) -> Floats:
    """Zero for an empty column, whose coefficient then stays where it is."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 1e-300)
