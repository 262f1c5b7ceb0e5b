"""A linear machine's dual is that of a kernel machine with `K = X X'`, which SMO can solve.

SMO moves two rows at a time. That keeps a free intercept's constraint, and it settles at once two
near-duplicate rows, which would undo each other's single steps for as many rounds as C is large.
"""

import numpy as np

from separatrix.design.compress import compress
from separatrix.design.kernel_matrix import ComputedKernel
from separatrix.design.points import DensePoints, Points, as_points
from separatrix.objective.kernels import Plain
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.duality import primal, relative_gap
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.svm.kernel.decomposition import Decomposition
from separatrix.solvers.svm.kernel.dual import Dual, assess
from separatrix.solvers.svm.kernel.smo import smo

_STEPS_PER_ROW = 10
_EXACT = 1e-9  # a violation at which the support vectors are beyond doubt


class _SoftKernel(ComputedKernel):
    """A squared loss adds to the diagonal, which solvers meet only in their square blocks."""

    def __init__(self, points: Points, diagonal: Floats) -> None:
        super().__init__(Plain(), points, points)
        self._diagonal = diagonal

    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        block = super().block(rows, columns, room)
        block.reshape(-1)[:: block.shape[1] + 1] += self._diagonal[rows]
        return block


def _dual(loss: Slack, y: Floats, C: Floats, cap: float) -> Dual:
    """Return the dual, in which a row's multiplier is its slope times minus its own C."""
    high = C * cap
    low = -high * (y < 0) if loss.one_sided else -high
    return Dual(y, low, high + low if loss.one_sided else high, loss.epsilon)


def kernel_rows(problem: Problem) -> Floats:
    """Return the dense rows, with an intercept's column scaled to have the features' penalty."""
    X = problem.design.dense_rows(problem.design.all_rows, np.ones(problem.design.n_rows))
    X[:, -1] *= _last_scale(problem)
    return X


def _last_scale(problem: Problem) -> float:
    l2 = problem.elastic_net.l2
    return 0.0 if problem.has_free_intercept else np.sqrt(l2[0, 0] / l2[-1, 0])


def solve_as_kernel(problem: Problem, loss: Slack, X: Floats, stop: Stopping) -> Solution | None:
    """Solve on the `kernel_rows`, or return None if the steps, or float64, are not enough.

    With no free intercept the multipliers need not sum to zero, so an empty row with no bounds
    takes up their sum. That needs an epsilon of zero.
    """
    y, l2, is_free = problem.y, problem.elastic_net.l2[0, 0], problem.has_free_intercept
    C = problem.weights / l2
    # No row of the optimum has more loss than the model of zeros has in all.
    cap = min(loss.cap, 4 * np.sqrt(C @ y**2 / C.min()))
    dual, diagonal = _dual(loss, y, C, cap), loss.softness / C
    if not is_free:
        limit = 2 * cap * C.sum()
        dual = Dual(np.append(y, 0), np.append(dual.low, -limit), np.append(dual.high, limit), 0.0)
        X, diagonal = np.vstack([X, 0 * X[0]]), np.append(diagonal, 0)
    try:
        matrix = _SoftKernel(DensePoints(X), diagonal)
        goal = Stopping(min(_EXACT, stop.tolerance), stop.max_iterations)
        machine = Decomposition(matrix, np.arange(len(X)), dual, goal, 2048).solve()
    except ValueError:  # The kernel overflows.
        return None
    coef = (machine.multipliers @ X)[:, None]
    slopes = -(machine.multipliers[: len(y)] / C)[:, None]
    lower = -problem.weights @ loss.conjugate(y, slopes) - l2 * np.vdot(coef, coef) / 2
    coef[-1] = machine.intercept if is_free else coef[-1] * _last_scale(problem)
    gap = relative_gap(upper := primal(problem, coef)[0], float(lower))
    if not (gap <= stop.tolerance and machine.certificate.iterations < stop.max_iterations):
        return None
    certificate = Certificate(True, gap, True, "smo", 1)
    return Solution(coef, certificate, slopes=slopes, objective=upper)


def step_in_pairs(
    problem: Problem, loss: Slack, rows: Indices, coef: Floats, slopes: Floats
) -> None:
    """Improve `coef` and these rows' `slopes` in place. The intercept stays as it is."""
    design, y = compress(problem.design), problem.y[rows]
    X, C = design.X[rows], problem.weights[rows] / problem.elastic_net.l2[0, 0]
    points, dual = as_points(X), _dual(loss, y, C, min(loss.cap, 1e50))
    tile = _SoftKernel(points, loss.softness / C).block(points.all, points.all)
    before = -C * slopes[rows, 0]
    residuals = y - X @ coef[: design.n_features, 0] + loss.softness * slopes[rows, 0]
    multipliers = before.copy()
    violation = assess(dual, multipliers, residuals, *np.empty((2, len(rows)))).violation
    smo(dual, tile, multipliers, residuals, violation / 50, _STEPS_PER_ROW * len(rows))
    slopes[rows, 0] = -multipliers / C
    coef[: design.n_features, 0] += (multipliers - before) @ X
