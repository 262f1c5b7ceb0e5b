"""A kernel machine's gap where rounding may matter: under a large C, or beside an offset in y.

The residuals are computed afresh, and each row's part of the gap is taken at the worse end of its
rounding error. If that is too much, the machine is solved again with a little margin to spare.
"""

from dataclasses import replace

import numpy as np

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import share_of
from separatrix.solvers.problem import Stopping
from separatrix.solvers.svm.kernel.decomposition import decompose
from separatrix.solvers.svm.kernel.dual import Dual, Machine, gap_goal

_FINEST_GAP = 1e-9  # any lower goal counts as this


def solve_certified(
    matrix: KernelMatrix,
    rows: Indices,
    dual: Dual,
    is_regression: bool,
    stopping: Stopping,
    side: int,
    start: Floats | None,
) -> Machine:
    """`decompose`, with a gap that holds for the multipliers and the intercept as returned."""
    level = float(np.median(dual.targets)) if is_regression else 0.0

    def solve(dual: Dual, stopping: Stopping, start: Floats | None) -> Machine:
        centred = dual._replace(targets=dual.targets - level)
        machine = decompose(matrix, rows, centred, stopping, side, start)
        return machine._replace(intercept=machine.intercept + level)

    machine, goal = solve(dual, stopping, start), max(gap_goal(stopping.tolerance), _FINEST_GAP)
    certificate, multipliers = machine.certificate, machine.multipliers
    if (
        certificate.proven
        and abs(level) <= 100 * dual.epsilon + 100 * np.abs(dual.targets - level).mean()
    ):
        return machine
    machine, value = _audit(matrix, rows, dual, machine, goal)
    if machine.certificate.converged or not certificate.converged or not multipliers.any():
        return machine
    # The multipliers are the objective's rates of change with each row's margin.
    spare = 0.7 * goal * value / float(np.abs(multipliers).sum())
    if is_regression:
        easier = dual._replace(epsilon=max(dual.epsilon - spare, 0.0))
        spare *= (dual.epsilon > 0) / np.abs(dual.targets - level).max()
    else:
        easier = dual._replace(targets=dual.targets * (1 + spare))
    closer = stopping.after(certificate.iterations)._replace(
        tolerance=min(stopping.tolerance, 1e4 * spare)
    )
    again = solve(easier, closer, multipliers)
    steps = certificate.iterations + again.certificate.iterations
    again = again._replace(certificate=replace(certificate, iterations=steps))
    again = _audit(matrix, rows, dual, again, goal)[0]
    return min(machine, again, key=lambda each: each.certificate.gap)


def _audit(
    matrix: KernelMatrix, rows: Indices, dual: Dual, machine: Machine, goal: float
) -> tuple[Machine, float]:
    """Return the machine with a proven gap, and a lower bound on the optimum."""
    # In a random order the signs alternate, so the sums stay near the multipliers' length.
    multipliers = machine.multipliers
    used = np.random.default_rng(0).permutation(np.flatnonzero(multipliers))
    targets, sizes = dual.targets - machine.intercept, np.abs(multipliers)
    residuals = targets - matrix.product(rows, rows[used], multipliers[used])
    errors = roundoff(len(used)) * (
        np.abs(targets) + 2 * machine.largest_entry * np.linalg.norm(sizes)
    )

    def excess(ends: Floats) -> Floats:
        over, under = (np.maximum(sign * ends - dual.epsilon, 0) for sign in (1, -1))
        inside = dual.epsilon - np.sign(multipliers) * ends.clip(-dual.epsilon, dual.epsilon)
        return (dual.high - multipliers) * over + (multipliers - dual.low) * under + sizes * inside

    gap = float(np.maximum(excess(residuals - errors), excess(residuals + errors)).sum())
    value = float(multipliers @ (targets + residuals) / 2 - sizes @ (dual.epsilon + errors))
    gap = share_of(gap, max(value, 0.0) + gap, len(rows))
    converged = gap <= goal and machine.certificate.converged
    certificate = replace(machine.certificate, converged=converged, gap=gap, proven=True)
    return machine._replace(certificate=certificate), max(value, 0.0)
