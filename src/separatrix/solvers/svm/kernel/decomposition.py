"""Decomposition solves a kernel machine's dual a working set at a time, with no cache of rows.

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
from separatrix.runtime.vectors import WIDTH, whole_vectors
from separatrix.solvers.problem import Certificate, Stopping
from separatrix.solvers.svm.kernel import dual as duals
from separatrix.solvers.svm.kernel.dual import Dual, Iterate, KKTState, Machine, assess
from separatrix.solvers.svm.kernel.free_set import factor_seconds, step_on_free_set
from separatrix.solvers.svm.kernel.smo import smo

_SMALLEST_TILE = 256
_LARGEST_TILE = 4096
_LARGEST_FREE_SET = 3000
_LONGEST_ROUND_SECONDS = 0.4
_CHEAP_TILE_SECONDS = 3.5e-4  # Python takes longer than this over a few rounds.
_PATIENCE = 15  # rounds with no progress
_ENTERING, _FEWEST_ENTERING = 256, 64  # to a working set, on each side

_OVERFLOW = f"The kernel has values beyond {LARGEST_VALUE:g}. Scale X, or lower gamma or degree."


def tile_side(cache_bytes: float) -> int:
    """Return the side of a tile that takes half of the cache. The rest is for factorising."""
    side = math.isqrt(int(cache_bytes) // 16) // WIDTH * WIDTH
    return max(_SMALLEST_TILE, min(_LARGEST_TILE, side))


def most_steps(n_rows: int) -> int:
    """Return some forty times what hard problems take. Past it, waiting will not help."""
    return 10**6 + 5000 * n_rows


class Decomposition:
    """A decomposition solves among some rows of a kernel, to a tolerance on the KKT violation.

    Unless the certificate is proven, `converged` says only that more steps would be of no use.
    """

    def __init__(
        self, matrix: KernelMatrix, rows: Indices, dual: Dual, stopping: Stopping, side: int
    ) -> None:
        stopping = stopping.at_most(most_steps(len(rows)))
        self._matrix, self._stopping, self._side = matrix, stopping, min(side, len(rows))
        self._cache_entries = 2 * side**2
        self._rows, self._dual, self._entering = rows, dual, _ENTERING
        if dual.total:  # It tells about how many support vectors there will be.
            count = int(dual.total * len(rows) / dual.high.sum())
            self._entering = min(max(count, _FEWEST_ENTERING), _ENTERING)
            if len(rows) ** 2 * matrix.entry_seconds < _CHEAP_TILE_SECONDS:
                self._entering = len(rows)
        self._room = aligned_empty(self._side, whole_vectors(self._side)).ravel()
        self._tile, self._tiled = self._room, rows[:0]
        self._steps = self._idle_rounds = 0
        self._largest_entry = 0.0
        self._best_value, self._least_violation = -math.inf, math.inf
        self._must_stop, self._credit = stopping.max_iterations == 0, 0.0

    def solve(self, start: Floats | None = None) -> Machine:
        multipliers, residuals = np.zeros(len(self._rows)), self._dual.targets.copy()
        if start is not None and self._is_one_tile(self._rows):
            multipliers = start.copy()
            residuals -= self._tile_of(self._rows)[:, : len(start)] @ start
        elif start is not None:
            multipliers, used = start.copy(), np.flatnonzero(start)
            residuals -= self._matrix.product(self._rows, self._rows[used], start[used])
            for part in slices(len(used), _ENTERING):
                self._note_largest(self._matrix.block(own := self._rows[used[part]], own))
        (gains, losses), tolerance = np.empty((2, len(residuals))), self._stopping.tolerance
        if self._dual.total:
            # With no targets to set their scale, scores may all lie within the tolerance.
            tolerance *= min(1.0, float(np.ptp(residuals)))
        while True:
            kkt = assess(self._dual, multipliers, residuals, gains, losses)
            if not math.isfinite(kkt.value):
                raise ValueError(_OVERFLOW)
            is_done, gap, is_proven = duals.check_convergence(kkt, self._largest_entry, tolerance)
            if is_done or self._is_over(kkt):
                certificate = Certificate(is_done, gap, is_proven, "smo", self._steps)
                return Machine(multipliers, kkt.intercept, certificate, None, self._largest_entry)
            iterate = Iterate(self._rows, self._dual.subset(slice(None)), multipliers, residuals)
            self._advance(iterate, duals.next_goal(kkt, tolerance))

    def _is_one_tile(self, rows: Indices) -> bool:
        return len(rows) <= min(self._side, 2 * self._entering)

    def _tile_of(self, rows: Indices) -> Floats:
        if rows is not self._tiled and not np.array_equal(rows, self._tiled):
            self._tile, self._tiled = self._matrix.block(rows, rows, self._room), rows
            self._note_largest(self._tile)
        return self._tile

    def _note_largest(self, tile: Floats) -> None:
        self._largest_entry = max(np.abs(tile.diagonal()).max(), self._largest_entry)
        if not self._largest_entry <= LARGEST_VALUE:
            raise ValueError(_OVERFLOW)

    def _is_over(self, kkt: KKTState) -> bool:
        is_rounding = not kkt.violation > duals.residual_error(kkt, self._largest_entry)
        return self._must_stop or is_rounding or self._idle_rounds > _PATIENCE

    def _advance(self, iterate: Iterate, goal: float) -> None:
        """Reduce the iterate's violation to the goal, in place."""
        rows, dual, multipliers, residuals = iterate
        gains, losses = np.empty((2, len(rows)))
        while True:
            kkt = assess(dual, multipliers, residuals, gains, losses)
            if kkt.violation <= goal or self._is_over(kkt):
                return
            if self._is_one_tile(rows):
                self._solve_tile(iterate, goal, kkt)
                continue
            # A free row's violation is at or above zero, and a settled row's is far below.
            violations = np.maximum(gains - kkt.intercept, kkt.intercept - losses)
            kept = np.flatnonzero(violations > -kkt.violation / 4)
            if len(kept) < 0.5 * len(rows):
                self._advance(part := iterate.subset(kept), max(goal, 0.03 * kkt.violation))
            else:
                part = iterate.subset(kept := self._working_set(iterate, gains, losses))
                self._solve_tile(part, max(0.8 * goal, 0.1 * kkt.violation), kkt)
            change = part.multipliers - multipliers[kept]
            moved, others = np.flatnonzero(change), np.ones(len(rows), bool)
            others[kept] = False
            residuals[others] -= self._matrix.product(rows[others], part.rows[moved], change[moved])
            multipliers[kept], residuals[kept] = part.multipliers, part.residuals

    def _working_set(self, iterate: Iterate, gains: Floats, losses: Floats) -> Indices:
        chosen, free = np.zeros(len(gains), bool), iterate.free_set()
        count = min(self._entering, self._side // 2)
        if len(free) + 2 * count <= self._side:
            chosen[free] = True
            gains[free], losses[free] = -np.inf, np.inf
        else:
            count = self._side // 2
        count = min(count, len(gains) - 1)
        chosen[np.argpartition(-gains, count)[:count]] = True
        chosen[np.argpartition(losses, count)[:count]] = True
        return np.flatnonzero(chosen)

    def _solve_tile(self, iterate: Iterate, goal: float, kkt: KKTState) -> None:
        rows, dual, multipliers, residuals = iterate
        tile, before, first = self._tile_of(rows), multipliers.copy(), residuals.copy()
        step_seconds = 5e-8 + 4e-10 * len(rows)
        goal = max(goal, duals.residual_error(kkt, self._largest_entry))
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
            self._try_newton_step(iterate)
        gain = (multipliers - before) @ (first + residuals) / 2
        gain -= dual.epsilon * (np.abs(multipliers) - np.abs(before)).sum()
        self._best_value = max(self._best_value, kkt.value)
        is_idle = gain <= 1e-13 * self._best_value and kkt.violation > self._least_violation
        self._least_violation = min(self._least_violation, 0.9 * kkt.violation)
        self._idle_rounds = self._idle_rounds + 1 if is_idle else 0
        is_cancelled = self._stopping.watch(multipliers.copy, kkt.violation)
        self._must_stop = is_cancelled or self._steps >= self._stopping.max_iterations

    def _try_newton_step(self, iterate: Iterate) -> None:
        """Take a Newton step once the steps in pairs have cost as much as one."""
        free = iterate.free_set()
        most = min(_LARGEST_FREE_SET, math.isqrt((self._cache_entries - self._tile.size) // 3))
        price = factor_seconds(len(free)) if len(free) <= most else 10 * factor_seconds(most)
        if len(free) > 2 and self._credit >= price:
            seconds = min(4 * self._credit, _LONGEST_ROUND_SECONDS)
            step_on_free_set(iterate, self._tile, free[:most], seconds)
            self._credit = 0.0
