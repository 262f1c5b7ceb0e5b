"""Systematic importance sampling draws the rows that matter.

A uniform sample misses outliers, rare flags and rare classes, on which some coefficients wholly
depend. So rows are drawn in proportion to an importance, and weighted back to stay unbiased. There
is no random state: the same input gives the same sample.
"""

from dataclasses import replace

import numpy as np

from separatrix.objective.loss import loss_and_slopes
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.deferred import sampled
from separatrix.solvers.problem import Problem, Solver, Stopping


def draw(importance: Floats, size: int, draw_number: int = 0) -> tuple[Indices, Floats]:
    """Return at most about `size` rows, and for each the number of rows that it stands for."""
    quota = float(importance.sum()) / size
    for _ in range(2):  # A row fills one place however important it is, so share out the rest.
        quota = np.minimum(importance, quota).sum() / size
    quota = max(quota, 1e-300)
    rows = np.empty(size + 2, np.intp)
    phase = (0.5 + 0.618034 * draw_number) % 1
    rows = rows[: _systematic(importance, quota, phase * quota, rows)]
    return rows, np.maximum(quota / importance[rows], 1.0)


@kernel
def _systematic(importance: Floats, quota: float, credit: float, rows: Indices) -> int:
    taken, due = 0, quota
    for row in range(len(importance)):
        credit += min(importance[row], quota)
        if credit >= due and importance[row] > 0 and taken < len(rows):
            rows[taken] = row
            taken += 1
            due += quota
    return taken


@kernel
def shuffle(rows: Indices, seed: int) -> int:
    """Shuffle by Fisher and Yates's method, with a generator that is quicker than NumPy's."""
    for i in range(1, len(rows)):
        seed = seed * 6364136223846793005 + 1442695040888963407
        j = (((seed >> 33) & 0x7FFFFFFF) * (i + 1)) >> 31
        rows[i], rows[j] = rows[j], rows[i]
    return seed


def draw_by_class(
    codes: Indices, weights: Floats, leverage: Floats, size: int
) -> tuple[Indices, Floats]:
    """Return about `size` rows with some of each class, and weights that keep each one's total."""
    totals = np.bincount(codes, weights)
    rows, multiples = draw(weights * leverage / np.sqrt(totals)[codes], size)
    missed = np.flatnonzero((totals > 0) & (np.bincount(codes[rows], minlength=len(totals)) == 0))
    rows = np.r_[rows, np.array([np.argmax(codes == code) for code in missed], np.intp)]
    shares = weights[rows] * np.r_[multiples, np.ones(len(missed))]
    return rows, shares * totals[codes[rows]] / np.bincount(codes[rows], shares)[codes[rows]]


def sampled_start(problem: Problem, constant: Floats, size: int, solve: Solver) -> Floats:
    """Return a start near the optimum, from a sample that favours rare labels and unusual rows."""
    design, outputs = problem.design, problem.loss.outputs
    if problem.is_partitioned:  # A start that overfits costs more passes than a timid one.
        sample = sampled(problem)
        sample = replace(sample, weights=sample.weights * (sample.design.n_rows / design.n_rows))
    else:
        slopes = np.tile(constant[-1], (design.n_rows, 1))
        loss_and_slopes(problem.loss, problem.y, problem.weights, slopes)
        importance = np.abs(slopes[:, 0]) if outputs == 1 else np.abs(slopes) @ np.ones(outputs)
        importance *= design.statistics.leverage
        rows, multiples = draw(importance, size)
        sample = problem.on_rows(rows, problem.weights[rows] * multiples) if len(rows) else None
    if sample is None or sample.design.n_rows < 5 * problem.size:
        return constant
    # It takes few iterations, because the sample may be separable where the whole is not.
    return solve(sample, constant, Stopping(1e-2, 8)).coef
