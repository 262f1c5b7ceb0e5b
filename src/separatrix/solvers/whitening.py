"""A basis in which collinear columns are well conditioned, and redundant ones are gone.

A Gram matrix resolves directions down to 1e-8 of the largest. Whitening X by it and taking the
Gram matrix again resolves them down to the rounding of X itself. Columns are first scaled to equal
length, so that their units play no part in deciding the rank.
"""

from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.solvers.hessian import hessian
from separatrix.solvers.problem import Problem

_FIRST_FLOOR = 1e-12
_SECOND_FLOOR = 1e-11  # with the first, singular values below 3e-12 count as zero


class Whitening(NamedTuple):
    basis: Floats
    redundant: Floats  # directions that change no score
    n_features: int

    def shortest(self, coef: Floats) -> Floats:
        """The coefficients of least norm, the intercept aside, that give the same scores."""
        if not self.redundant.size:
            return coef
        features = slice(self.n_features)
        amounts = np.linalg.lstsq(self.redundant[features], coef[features])[0]
        return coef - self.redundant @ amounts


def whiten(problem: Problem) -> Whitening:
    rows, weights = problem.design.all_rows, problem.weights[:, None]
    gram = hessian(problem, rows, weights)
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))[:, None]
    values, vectors = np.linalg.eigh(scale * gram * scale.T)
    rough = scale * vectors / np.sqrt(np.maximum(values, _FIRST_FLOOR))
    values, vectors = np.linalg.eigh(hessian(problem, rows, weights, rough))
    kept = values > _SECOND_FLOOR
    redundant = np.linalg.qr(rough @ vectors[:, ~kept] / scale)[0]
    # Rounding noise on a column in tiny units would otherwise look like a large coefficient.
    redundant[np.linalg.norm(redundant, axis=1) < 1e-10] = 0
    # With nothing left, a direction of zero keeps the matrices from being empty.
    basis = rough @ vectors[:, kept] / np.sqrt(values[kept]) if kept.any() else 0 * scale
    return Whitening(basis, scale * redundant, problem.design.n_features)
