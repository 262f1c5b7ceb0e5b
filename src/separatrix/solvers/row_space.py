"""Far more columns than rows: solve in the space that the rows span.

With an L2 penalty, or none, the optimum lies in that space. If X' = Q R, then R' is a design with
one column a row, and since Q keeps lengths the penalty is the same there.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dgemqrt, dgeqrt

from separatrix.design import make_design
from separatrix.runtime.arrays import Floats
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping


def in_row_space(problem: Problem, coef: Floats, stopping: Stopping, solve: Solver) -> Solution:
    """The features must share one L2 strength."""
    design = problem.design
    n_rows, n_features = design.n_rows, design.n_features
    rows = design.dense_rows(design.all_rows, np.ones(n_rows))
    rows[:, n_features:] = 0
    mean = np.zeros(design.width)
    if problem.has_free_intercept:
        mean = rows.mean(axis=0)
        rows -= mean
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.linalg.norm(mean)
    reflectors, blocks, _ = dgeqrt(min(32, n_rows), rows.T, overwrite_a=1)
    kept = np.r_[:n_rows, n_features : design.width]

    def expand(small: Floats) -> Floats:
        whole = np.zeros(coef.shape, order="F")
        whole[:n_rows] = small[:n_rows]
        whole = dgemqrt(reflectors, blocks, whole)[0]
        whole[n_features:] = small[n_rows:] - mean @ whole
        return whole

    start = dgemqrt(reflectors, blocks, coef, trans="T")[0][kept]
    start[n_rows:] += mean @ coef
    rotated = np.ascontiguousarray(np.triu(reflectors[:n_rows]).T)
    # Dependent rows leave rounding noise, which an unpenalised fit would take for a feature.
    rotated[np.abs(rotated) < 1e-13 * lengths[:, None]] = 0
    small = replace(
        problem, design=make_design(rotated, design.intercept), penalty=problem.penalty.subset(kept)
    )
    return solve(small, start, stopping.through(expand)).through(expand)
