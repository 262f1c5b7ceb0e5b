"""X @ coef.T + intercept, for prediction: quick for one row, and for millions."""

import math
from typing import Any

import numpy as np

from separatrix.design import DenseDesign, SparseDesign
from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.threads import in_parallel, own_threads, slices, split

_FEW_ENTRIES = 20_000
_RUN = 2048  # scores that stay in the nearest cache


def raw_scores(X: Any, coef: Floats, intercept: Floats, n_jobs: int | None) -> Floats | None:
    """A C-ordered float64 array, or None if X or the scores are not finite."""
    is_dense, outputs = isinstance(X, np.ndarray), len(coef)
    if is_dense and X.size <= _FEW_ENTRIES:
        if _if_finite(X) is None:
            return None
        scores = np.dot(X, coef.T).astype(np.float64, copy=False)
        scores += intercept
        return _if_finite(scores)
    if not is_dense and X.nnz <= (_FEW_ENTRIES if outputs == 1 else max(_FEW_ENTRIES, coef.size)):
        return _if_finite(np.column_stack([X @ row for row in coef]).astype(np.float64) + intercept)
    # Any NaN or infinity in X reaches the scores, even through a coefficient of zero.
    design = (DenseDesign if is_dense else SparseDesign)(X, outputs > 1)
    with own_threads(n_jobs, holds_blas=False):
        if outputs > 1:
            plane = np.empty((design.width, outputs))
            plane[:-1], plane[-1] = coef.T, intercept
            return _if_finite(design.multiply(plane))
        scores = np.empty((X.shape[0], 1))
        column = np.require(coef, np.float64, ["C", "W"]).reshape(-1, 1)
        run = (
            _score_columns if is_dense and not design.storage.X.flags.c_contiguous else _score_rows
        )
        seconds = (X.size * 1.5e-10 if is_dense else X.nnz * 6e-10) + len(scores) * 1e-9
        fixed = design.storage, column, float(np.ravel(intercept)[0]), scores
        zeros = in_parallel(
            lambda rows: run(*fixed, rows.start, rows.stop), split(len(scores), seconds)
        )
    return scores if sum(zeros) == 0 else None


@kernel
def _score_rows(
    storage: Any, coef: Floats, intercept: float, out: Floats, start: int, stop: int
) -> float:
    """Return zero if the scores are finite."""
    for row in range(np.uintp(start), np.uintp(stop)):
        storage.dot(row, coef, out[row][:1])
    return _shift(out[start:stop], intercept)


@kernel
def _score_columns(
    storage: Any, coef: Floats, intercept: float, out: Floats, start: int, stop: int
) -> float:
    for first in range(start, stop, _RUN):
        scores = out[first : min(first + _RUN, stop)].flat
        for i in range(len(scores)):
            scores[i] = 0.0
        for j in range(len(coef)):
            cells, factor = storage.X.T[j][first:], coef[j, 0]
            for i in range(len(scores)):
                scores[i] += factor * cells[i]
    return _shift(out[start:stop], intercept)


@helper
def _shift(scores: Floats, intercept: float) -> float:
    zero, flat = 0.0, scores.flat
    for i in range(len(scores)):
        flat[i] += intercept
        zero += 0.0 * flat[i]
    return zero


def _if_finite(values: Floats) -> Floats | None:
    # Unlike a product or a sum, vdot takes NaN and infinity without a warning.
    return values if math.isfinite(np.vdot(values, values)) or np.isfinite(values).all() else None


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
