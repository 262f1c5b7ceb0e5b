"""X @ coef.T + intercept, for prediction: quick for one row, and for millions."""

import math
from typing import Any

import numpy as np

from separatrix.design import DenseDesign, SparseDesign
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import own_threads, slices

_FEW_ENTRIES = 20_000


def raw_scores(X: Any, coef: Floats, intercept: Floats, n_jobs: int | None) -> Floats | None:
    """A C-ordered float64 array, or None if X or the scores are not finite."""
    if isinstance(X, np.ndarray):
        if X.size <= _FEW_ENTRIES:
            # Unlike a product or a sum, vdot takes NaN and infinity without a warning.
            if not math.isfinite(np.vdot(X, X)) and not np.isfinite(X).all():
                return None
            scores = np.dot(X, coef.T).astype(np.float64, copy=False)
            scores += intercept
            return scores if math.isfinite(np.vdot(scores, scores)) else _finish(scores, 0.0)
    elif X.nnz <= max(_FEW_ENTRIES, coef.size):
        return _finish(np.column_stack([X @ row for row in coef]).astype(np.float64), intercept)
    storage = DenseDesign if isinstance(X, np.ndarray) else SparseDesign
    with own_threads(n_jobs):
        # Any NaN or infinity in X reaches the scores, even through a coefficient of zero.
        return _finish(
            storage(X, intercept=False).multiply(coef.T.astype(np.float64, copy=False)),
            intercept,
        )


def _finish(scores: Floats, intercept: Floats | float) -> Floats | None:
    scores += intercept
    return scores if np.isfinite(scores).all() else None


def squared_errors(X: Any, y: Floats, weights: Floats, coefs: Floats) -> Floats:
    """The weighted mean for each column of `coefs`, which ends with any intercept."""
    n_features, totals = X.shape[1], np.zeros(coefs.shape[1])
    for rows in slices(len(y), max(256, 2**16 // coefs.shape[1])):
        errors = X[rows] @ coefs[:n_features]
        errors += coefs[n_features:].sum(axis=0) - y[rows, None]
        errors *= errors
        totals += weights[rows] @ errors
    if not weights.any():
        raise ValueError("A fold's held-out rows all have a weight of zero, so it has no score.")
    return totals / weights.sum()
