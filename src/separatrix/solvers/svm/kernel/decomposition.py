"""A kernel machine's dual, a working set at a time, with no cache of kernel rows.

A round writes out the kernel among the free multipliers and the worst violators, solves on those,
and updates the other residuals by the multipliers that moved. Rows far from violating are set
aside, and brought up to date in one product once the rest are solved.
"""

import math

import numpy as np

from separatrix.design.base import LARGEST_VALUE
from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import checkpoint, slices
from separatrix.runtime.wide import WIDTH, whole_vectors
from separatrix.solvers.problem import Certificate, Stopping
from separatrix.solvers.svm.kernel.dual import (
    Dual,
    KKTState,
    Machine,
    assess,
    judge,
    next_goal,
    noise,
)
from separatrix.solvers.svm.kernel.free_set import factor_seconds, free_rows, step_on_face
from separatrix.solvers.svm.kernel.smo import smo

_SMALLEST_TILE = 256
_LARGEST_TILE = 4096
_LARGEST_FACE = 3000
_LONGEST_ROUND_SECONDS = 0.4
_PATIENCE = 15  # rounds with no progress
_NEWCOMERS = 256  # to a working set, on each side

_OVERFLOW = f"The kernel has values beyond {LARGEST_VALUE:g}. Scale X, or lower gamma or degree."


def tile_side(cache_bytes: float) -> int:
    """Half of the cache is for the tile, and half for factorising a part of it."""
    return max(
        _SMALLEST_TILE, min(_LARGEST_TILE, math.isqrt(int(cache_bytes) // 16) // WIDTH * WIDTH)
    )


def most_steps(n_rows: int) -> int:
    """Some forty times what hard problems take. Past it, waiting will not help."""
    return 10**6 + 5000 * n_rows


def decompose(
    matrix: KernelMatrix,
    rows: Indices,
    dual: Dual,
    stopping: Stopping,
    side: int,
    start: Floats | None = None,
) -> Machine:
    """Solve among these rows of the matrix. The tolerance is on the violation.

    Unless the certificate is proven, `converged` says only that more steps would be of no use.
    """
    return _Decomposition(matrix, rows, dual, stopping, side).solve(start)


class _Decomposition:
    def __init__(
        self, matrix: KernelMatrix, rows: Indices, dual: Dual, stopping: Stopping, side: int
    ) -> None:
        most = min(stopping.max_iterations, most_steps(len(rows)))
        stopping = stopping._replace(max_iterations=most)
        self._matrix, self._stopping, self._side = matrix, stopping, min(side, len(rows))
        self._cache_entries = 2 * side**2
        self._rows, self._dual = rows, dual
        self._room = aligned_empty(self._side, whole_vectors(self._side)).ravel()
        self._tile, self._tiled = self._room, rows[:0]
        self._steps = self._idle_rounds = 0
        self._largest_entry = 0.0
        self._best_value, self._least_violation = -math.inf, math.inf
        self._must_stop, self._credit = stopping.max_iterations == 0, 0.0

    def solve(self, start: Floats | None) -> Machine:
        multipliers, residuals = np.zeros(len(self._rows)), self._dual.targets.copy()
        if start is not None:
            multipliers, used = start.copy(), np.flatnonzero(start)
            residuals -= self._matrix.product(self._rows, self._rows[used], start[used])
            for part in slices(len(used), _NEWCOMERS):
                self._note_largest(self._matrix.block(own := self._rows[used[part]], own))
        (gains, losses), tolerance = np.empty((2, len(residuals))), self._stopping.tolerance
        while True:
            kkt = assess(self._dual, multipliers, residuals, gains, losses)
            if not math.isfinite(kkt.value):
                raise ValueError(_OVERFLOW)
            is_done, gap, is_proven = judge(kkt, self._largest_entry, tolerance)
            if is_done or self._is_over(kkt):
                certificate = Certificate(is_done, gap, is_proven, "smo", self._steps)
                return Machine(multipliers, kkt.intercept, certificate, None, self._largest_entry)
            goal = next_goal(kkt, tolerance)
            self._advance(self._rows, self._dual, multipliers, residuals, goal)

    def _note_largest(self, tile: Floats) -> None:
        self._largest_entry = max(np.abs(tile.diagonal()).max(), self._largest_entry)
        if not self._largest_entry <= LARGEST_VALUE:
            raise ValueError(_OVERFLOW)

    def _is_over(self, kkt: KKTState) -> bool:
        is_spent = (
            not kkt.violation > noise(kkt, self._largest_entry) or self._idle_rounds > _PATIENCE
        )
        return self._must_stop or is_spent

    def _advance(
        self, rows: Indices, dual: Dual, multipliers: Floats, residuals: Floats, goal: float
    ) -> None:
        """Reduce the violation among these rows to the goal, in place."""
        gains, losses = np.empty((2, len(rows)))
        while True:
            kkt = assess(dual, multipliers, residuals, gains, losses)
            if kkt.violation <= goal or self._is_over(kkt):
                return
            if len(rows) <= min(self._side, 2 * _NEWCOMERS):
                self._solve_tile(rows, dual, multipliers, residuals, goal, kkt)
                continue
            # How far each row is from wanting to move. Free rows are at or above zero.
            urges = np.maximum(gains - kkt.intercept, kkt.intercept - losses)
            kept = np.flatnonzero(urges > -kkt.violation / 4)
            nested = len(kept) < 0.5 * len(rows)
            if not nested:
                kept = self._working_set(dual, multipliers, gains, losses, kkt)
            part, moved, updated = dual.subset(kept), multipliers[kept], residuals[kept]
            if nested:
                self._advance(rows[kept], part, moved, updated, max(goal, 0.03 * kkt.violation))
            else:
                aim = max(0.8 * goal, 0.1 * kkt.violation)
                self._solve_tile(rows[kept], part, moved, updated, aim, kkt)
            change = moved - multipliers[kept]
            changed, others = np.flatnonzero(change), np.ones(len(rows), bool)
            others[kept] = False
            residuals[others] -= self._matrix.product(
                rows[others], rows[kept[changed]], change[changed]
            )
            multipliers[kept], residuals[kept] = moved, updated

    def _working_set(
        self, dual: Dual, multipliers: Floats, gains: Floats, losses: Floats, kkt: KKTState
    ) -> Indices:
        chosen, free = np.zeros(len(gains), bool), free_rows(dual, multipliers)
        count = min(_NEWCOMERS, self._side // 2)
        if len(free) + 2 * count <= self._side:
            chosen[free] = True
            gains[free], losses[free] = -np.inf, np.inf
        else:
            count = self._side // 2
        count = min(count, len(gains) - 1)
        chosen[np.argpartition(-gains, count)[:count]] = True
        chosen[np.argpartition(losses, count)[:count]] = True
        return np.flatnonzero(chosen)

    def _solve_tile(
        self,
        rows: Indices,
        dual: Dual,
        multipliers: Floats,
        residuals: Floats,
        goal: float,
        kkt: KKTState,
    ) -> None:
        if not np.array_equal(rows, self._tiled):
            self._tile, self._tiled = self._matrix.block(rows, rows, self._room), rows
            self._note_largest(self._tile)
        tile, before, first = self._tile, multipliers.copy(), residuals.copy()
        step_seconds = 5e-8 + 4e-10 * len(rows)
        goal = max(goal, noise(kkt, self._largest_entry))
        spent, slice_seconds = 0.0, 2 * factor_seconds(len(rows) // 2)
        while spent < _LONGEST_ROUND_SECONDS:
            checkpoint()
            most = int(min(slice_seconds, 0.1) / step_seconds)
            most = min(most, self._stopping.max_iterations - self._steps)
            steps = smo(dual, tile, multipliers, residuals, goal, most)
            self._steps += steps
            if steps < most or self._steps >= self._stopping.max_iterations:
                break
            spent += steps * step_seconds
            self._credit += steps * step_seconds
            self._try_face(dual, multipliers, residuals)
        gain = (multipliers - before) @ (first + residuals) / 2
        gain -= dual.epsilon * (np.abs(multipliers) - np.abs(before)).sum()
        self._best_value = max(self._best_value, kkt.value)
        is_idle = gain <= 1e-13 * self._best_value and kkt.violation > self._least_violation
        self._least_violation = min(self._least_violation, 0.9 * kkt.violation)
        self._idle_rounds = self._idle_rounds + 1 if is_idle else 0
        self._must_stop = (
            self._stopping.watch(multipliers.copy, kkt.violation)
            or self._steps >= self._stopping.max_iterations
        )

    def _try_face(self, dual: Dual, multipliers: Floats, residuals: Floats) -> None:
        """Take a Newton step once the steps in pairs have cost as much as one."""
        free = free_rows(dual, multipliers)
        most = min(_LARGEST_FACE, math.isqrt((self._cache_entries - self._tile.size) // 3))
        price = factor_seconds(len(free)) if len(free) <= most else 10 * factor_seconds(most)
        if len(free) > 2 and self._credit >= price:
            seconds = min(4 * self._credit, _LONGEST_ROUND_SECONDS)
            step_on_face(dual, self._tile, multipliers, residuals, free[:most], seconds)
            self._credit = 0.0
