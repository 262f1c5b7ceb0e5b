"""A linear machine's dual, in the form that the kernel solvers take.

They move two rows at a time. That keeps a free intercept's constraint, and it settles at once two
near-duplicate rows, which would undo each other's single steps for as many rounds as C is large.
"""

from dataclasses import replace

import numpy as np

from separatrix.design.kernel_matrix import ComputedKernel
from separatrix.design.points import DensePoints, Points, as_points
from separatrix.design.sparse import SparseDesign
from separatrix.objective.kernels import Plain
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.duality import primal, relative_gap
from separatrix.solvers.problem import Problem, Solution, Stopping
from separatrix.solvers.svm.kernel.decomposition import decompose
from separatrix.solvers.svm.kernel.dual import Dual, assess
from separatrix.solvers.svm.kernel.smo import smo

_STEPS_PER_ROW = 10
_STIFFEST = 1000
_EXACT = 1e-9  # a violation at which the support vectors are beyond doubt


class _SoftKernel(ComputedKernel):
    """A squared loss adds to the diagonal. Solvers meet that only in their square blocks."""

    def __init__(self, points: Points, diagonal: Floats) -> None:
        super().__init__(Plain(), points, points)
        self._diagonal = diagonal

    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        block = super().block(rows, columns, room)
        block.reshape(-1)[:: block.shape[1] + 1] += self._diagonal[rows]
        return block


def _dual(loss: Slack, y: Floats, reach: Floats, cap: float) -> Dual:
    """A row's multiplier is its slope times minus its `reach`: its weight over the penalty."""
    high = reach * cap
    low = -high * (y < 0) if loss.one_sided else -high
    return Dual(y, low, high + low if loss.one_sided else high, loss.epsilon)


def solve_as_kernel(problem: Problem, loss: Slack, tolerance: float, steps: int) -> Solution | None:
    """For few rows. None if these steps, or float64, are not enough.

    With no free intercept the multipliers need not sum to zero, so an empty row with no bounds
    takes up their sum. That needs an epsilon of zero.
    """
    design, y, l2 = problem.design, problem.y, problem.elastic_net.l2[0, 0]
    X = design.dense_rows(design.all_rows, np.ones(design.n_rows))
    is_free = problem.has_free_intercept
    last = 0.0 if is_free else np.sqrt(l2 / problem.elastic_net.l2[-1, 0])
    X[:, -1] *= last
    reach = problem.weights / l2
    if reach.max() * np.einsum("ij,ij->j", X, X).max() > _STIFFEST * len(X) and len(X) > X.shape[1]:
        return None  # raw units, or a large C
    # No row of the optimum has more loss than the model of zeros has in all.
    cap = min(loss.cap, 4 * np.sqrt(reach @ y**2 / reach.min()))
    dual, diagonal = _dual(loss, y, reach, cap), loss.softness / reach
    if not is_free:
        room = 2 * cap * reach.sum()
        dual = Dual(np.append(y, 0), np.append(dual.low, -room), np.append(dual.high, room), 0.0)
        X, diagonal = np.vstack([X, 0 * X[0]]), np.append(diagonal, 0)
    try:
        matrix = _SoftKernel(DensePoints(X), diagonal)
        goal = Stopping(min(_EXACT, tolerance), steps)
        machine = decompose(matrix, np.arange(len(X)), dual, goal, 2048)
    except ValueError:  # the kernel overflows
        return None
    coef = (machine.multipliers @ X)[:, None]
    slopes = -(machine.multipliers[: len(y)] / reach)[:, None]
    lower = -problem.weights @ loss.conjugate(y, slopes) - l2 * np.vdot(coef, coef) / 2
    coef[-1] = machine.intercept if is_free else coef[-1] * last
    gap = relative_gap(upper := primal(problem, coef)[0], float(lower))
    if not (gap <= tolerance and machine.certificate.iterations < steps):
        return None
    certificate = replace(machine.certificate, converged=True, gap=gap, proven=True, iterations=1)
    return Solution(coef, certificate, slopes=slopes, objective=upper)


def step_in_pairs(
    problem: Problem, design: SparseDesign, loss: Slack, rows: Indices, coef: Floats, slopes: Floats
) -> None:
    """Improve `coef` and these rows' `slopes` in place. The intercept stays as it is."""
    X, y, reach = (
        design.X[rows],
        problem.y[rows],
        problem.weights[rows] / problem.elastic_net.l2[0, 0],
    )
    points, dual = as_points(X), _dual(loss, y, reach, min(loss.cap, 1e50))
    tile = _SoftKernel(points, loss.softness / reach).block(points.all, points.all)
    before = -reach * slopes[rows, 0]
    residuals = y - X @ coef[: design.n_features, 0] + loss.softness * slopes[rows, 0]
    multipliers = before.copy()
    violation = assess(dual, multipliers, residuals, *np.empty((2, len(rows)))).violation
    smo(dual, tile, multipliers, residuals, violation / 50, _STEPS_PER_ROW * len(rows))
    slopes[rows, 0] = -multipliers / reach
    coef[: design.n_features, 0] += (multipliers - before) @ X
