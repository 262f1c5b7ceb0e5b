"""A basis in which collinear columns are well conditioned.

A Gram matrix resolves directions down to 1e-8 of the largest. Whitening X by its factor and taking
the Gram matrix again resolves them down to the rounding of X itself.
"""

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.runtime.arrays import Floats
from separatrix.solvers.linalg.factors import factorise_damped
from separatrix.solvers.linalg.hessian import hessian
from separatrix.solvers.problem import Problem


def whiten(problem: Problem, weights: Floats, basis: Floats | None) -> Floats:
    """Improve a basis, toward one whose Gram matrix under these weights is the identity."""
    gram = hessian(problem, problem.design.all_rows, weights[:, None], basis)
    floor = 1.0 * (gram.diagonal() <= 0)
    if basis is None and (centre := problem.design.centre) is not None:
        floor[:-1] += weights.sum() * (1e-9 * centre) ** 2  # centring cannot undo X's own rounding
    gram[np.diag_indices_from(gram)] += floor
    return divide(np.eye(len(gram)) if basis is None else basis, factorise_damped(gram))


def divide(basis: Floats, factor: Floats) -> Floats:
    return solve_triangular(factor, basis.T, lower=True, check_finite=False).T
