"""Prediction's `X @ coef.T + intercept` is quick for one row, and for millions."""

import math
from functools import partial

import numpy as np

from separatrix.design import DenseDesign, SparseDesign
from separatrix.design.base import Storage
from separatrix.runtime.arrays import Array, Floats, Matrix
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.threads import in_parallel, own_threads, slices, split

_FEW_ENTRIES = 20_000
_RUN = 2048  # This many scores stay in the nearest cache.


def raw_scores(X: Matrix, coef: Floats, intercept: Floats, n_jobs: int | None) -> Floats | None:
    """Return the scores in C order and float64, or None if X or they are not finite."""
    is_dense, outputs = isinstance(X, np.ndarray), len(coef)
    entries = X.size  # Of a sparse matrix, this counts only the stored entries.
    if is_dense and entries <= _FEW_ENTRIES:
        if _if_finite(X) is None:
            return None
        scores = np.dot(X, coef.T).astype(np.float64, copy=False)
        scores += intercept
        return _if_finite(scores)
    if not is_dense and (entries <= _FEW_ENTRIES or (outputs > 1 and entries <= coef.size)):
        return _if_finite(np.column_stack([X @ row for row in coef]).astype(np.float64) + intercept)
    # Any NaN or infinity in X reaches the scores, even through a coefficient of zero.
    design = (DenseDesign if is_dense else SparseDesign)(X, outputs > 1)
    with own_threads(n_jobs, holds_blas=False):
        if outputs > 1:
            stacked = np.empty((design.width, outputs))
            stacked[:-1], stacked[-1] = coef.T, intercept
            return _if_finite(design.multiply(stacked))
        scores = np.empty((X.shape[0], 1))
        column = np.require(coef, np.float64, ["C", "W"]).reshape(-1, 1)
        by_column = is_dense and not design.X.flags.c_contiguous
        run = partial(_by_column, design.X) if by_column else partial(_by_row, design.storage)
        seconds = entries * (1.5e-10 if is_dense else 6e-10) + len(scores) * 1e-9
        fixed = column, float(np.ravel(intercept)[0]), scores
        blocks = split(len(scores), seconds)
        zeros = in_parallel(lambda rows: run(*fixed, rows.start, rows.stop), blocks)
    return scores if sum(zeros) == 0 else None


@kernel
def _by_row(X: Storage, coef: Floats, bias: float, out: Floats, start: int, stop: int) -> float:
    """Score these rows, and return zero if the scores are finite."""
    for row in range(np.uintp(start), np.uintp(stop)):
        X.dot(row, coef, out[row][:1])
    return _shift(out[start:stop], bias)


@kernel
def _by_column(X: Array, coef: Floats, bias: float, out: Floats, start: int, stop: int) -> float:
    """Score these rows of an array in Fortran order, and return zero if the scores are finite."""
    for first in range(start, stop, _RUN):
        scores = out[first : min(first + _RUN, stop)].flat
        for i in range(len(scores)):
            scores[i] = 0.0
        for j in range(len(coef)):
            cells, factor = X.T[j][first:], coef[j, 0]
            for i in range(len(scores)):
                scores[i] += factor * cells[i]
    return _shift(out[start:stop], bias)


@helper
def _shift(scores: Floats, bias: float) -> float:
    zero, flat = 0.0, scores.flat
    for i in range(len(scores)):
        flat[i] += bias
        zero += 0.0 * flat[i]
    return zero


def _if_finite(values: Floats) -> Floats | None:
    # Unlike a product or a sum, vdot takes NaN and infinity without a warning.
    return values if math.isfinite(np.vdot(values, values)) or np.isfinite(values).all() else None


def squared_errors(X: Matrix, y: Floats, weights: Floats, coefs: Floats) -> Floats:
    """Return the weighted mean for each column of `coefs`, which ends with any intercept."""
    n_features, totals = X.shape[1], np.zeros(coefs.shape[1])
    for rows in slices(len(y), max(256, 2**16 // coefs.shape[1])):
        errors = X[rows] @ coefs[:n_features]
        errors += coefs[n_features:].sum(axis=0) - y[rows, None]
        errors *= errors
        totals += weights[rows] @ errors
    if not weights.any():
        raise ValueError("A fold's held-out rows all have a weight of zero, so it has no score.")
    return totals / weights.sum()
