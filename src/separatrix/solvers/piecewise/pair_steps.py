"""Steps in pairs on a few rows of a linear machine, for where single-row steps crawl.

Two near-duplicate rows undo each other's steps, for as many rounds as C is large. Moved together,
as the kernel solver moves them, they settle at once.
"""

import numpy as np

from separatrix.design.points import as_points
from separatrix.design.sparse import SparseDesign
from separatrix.objective.kernels import Plain
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.kernel.dual import Dual, assess
from separatrix.solvers.kernel.smo import smo
from separatrix.solvers.problem import Problem

_STEPS_PER_ROW = 10


def step_in_pairs(
    problem: Problem, design: SparseDesign, loss: Slack, rows: Indices, coef: Floats, slopes: Floats
) -> None:
    """Improve `coef` and these rows' `slopes` in place. The intercept stays as it is."""
    X, l2, y = design.X[rows], problem.penalty.l2[0, 0], problem.y[rows]
    reach, points = problem.weights[rows] / l2, as_points(X)
    tile = points.block(Plain(), points.all, points, points.all)
    tile[points.all, points.all] += loss.softness / reach
    high = reach * min(loss.cap, 1e50)
    low = -high * (y < 0) if loss.one_sided else -high
    dual = Dual(y, low, high + low if loss.one_sided else high, loss.epsilon)
    before = -reach * slopes[rows, 0]
    residuals = y - X @ coef[: design.n_features, 0] + loss.softness * slopes[rows, 0]
    multipliers = before.copy()
    violation = assess(dual, multipliers, residuals, *np.empty((2, len(rows)))).violation
    smo(dual, tile, multipliers, residuals, 0.02 * violation, _STEPS_PER_ROW * len(rows))
    slopes[rows, 0] = -multipliers / reach
    coef[: design.n_features, 0] += (multipliers - before) @ X
