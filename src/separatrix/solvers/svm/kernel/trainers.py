"""A trainer solves a dual on some of the training rows: by its kernel, or as a linear model."""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.design import Design
from separatrix.design.kernel_matrix import GivenKernel, KernelMatrix
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import share_of
from separatrix.solvers.dispatch import solve
from separatrix.solvers.problem import Problem, Stopping
from separatrix.solvers.svm.kernel.decomposition import Decomposition, tile_side
from separatrix.solvers.svm.kernel.dual import GAP_PER_VIOLATION, Dual, Machine, gap_goal

_MOST_LINEAR_ITERATIONS = 5000
_FINEST_GAP = 1e-9  # Any lower goal counts as this.


@dataclass(frozen=True)
class KernelTrainer:
    matrix: KernelMatrix
    cache_bytes: float
    is_regression: bool

    def train(
        self, rows: Indices, dual: Dual, stopping: Stopping, start: Floats | None = None
    ) -> Machine:
        """Return the machine, with a gap that holds for it as returned.

        Under a large C, or beside an offset in y, rounding may matter. The gap is then audited,
        and if it is too wide, the machine is solved again with a little margin to spare.
        """
        level = float(np.median(dual.targets)) if self.is_regression else 0.0
        side, distances = tile_side(self.cache_bytes), np.abs(dual.targets - level)

        def run(dual: Dual, stopping: Stopping, start: Floats | None) -> Machine:
            centred = dual._replace(targets=dual.targets - level)
            machine = Decomposition(self.matrix, rows, centred, stopping, side).solve(start)
            return machine._replace(intercept=machine.intercept + level)

        machine, goal = run(dual, stopping, start), max(gap_goal(stopping.tolerance), _FINEST_GAP)
        certificate, multipliers = machine.certificate, machine.multipliers
        if certificate.proven and abs(level) <= 100 * dual.epsilon + 100 * distances.mean():
            return machine
        machine, value = _audit(self.matrix, rows, dual, machine, goal)
        if machine.certificate.converged or not certificate.converged or not multipliers.any():
            return machine
        # The multipliers are the objective's rates of change with each row's margin.
        spare = 0.7 * goal * value / float(np.abs(multipliers).sum())
        if self.is_regression:
            easier = dual._replace(epsilon=max(dual.epsilon - spare, 0.0))
            spare *= (dual.epsilon > 0) / distances.max()
        else:
            easier = dual._replace(targets=dual.targets * (1 + spare))
        closer = stopping._replace(tolerance=min(stopping.tolerance, 1e4 * spare))
        again = run(easier, closer.after(certificate.iterations), multipliers)
        steps = certificate.iterations + again.certificate.iterations
        again = again._replace(certificate=replace(certificate, iterations=steps))
        again = _audit(self.matrix, rows, dual, again, goal)[0]
        return min(machine, again, key=lambda each: each.certificate.gap)

    def score(self, machine: Machine, trained: Indices, rows: Indices) -> Floats:
        used = np.flatnonzero(machine.multipliers)
        sums = self.matrix.product(rows, trained[used], machine.multipliers[used])
        return sums + machine.intercept

    def most_threads(self, n_rows: int) -> float:
        """Return how many machines of this size are best trained side by side."""
        if isinstance(self.matrix, GivenKernel) or n_rows**2 * self.matrix.entry_seconds < 1e-4:
            return 1  # A user's function may not be safe in threads, and Python's share rules.
        return self.cache_bytes / (16 * min(n_rows, tile_side(self.cache_bytes)) ** 2)


@dataclass(frozen=True)
class LinearTrainer:
    design: Design  # with an intercept
    is_regression: bool

    def train(
        self, rows: Indices, dual: Dual, stopping: Stopping, start: Floats | None = None
    ) -> Machine:
        design, weights = self._design_of(rows), np.maximum(dual.high, -dual.low)
        loss = Slack.tube(dual.epsilon) if self.is_regression else Slack.hinge()
        penalty = ElasticNetPenalty.uniform(0.0, 1.0, design.width, last=0.0)
        stopping = stopping._replace(tolerance=stopping.tolerance * GAP_PER_VIOLATION)
        problem = Problem(design, loss, dual.targets, weights, penalty)
        solution = solve(problem, stopping.at_most(_MOST_LINEAR_ITERATIONS))
        assert solution.slopes is not None
        raw, multipliers = design.to_raw(solution.coef)[:, 0], -weights * solution.slopes[:, 0]
        return Machine(multipliers, raw[-1], solution.certificate, raw[:-1])

    def score(self, machine: Machine, trained: Indices, rows: Indices) -> Floats:
        assert machine.coef is not None
        coef = self.design.from_raw(np.append(machine.coef, machine.intercept)[:, None])
        return self._design_of(rows).multiply(coef)[:, 0]

    def most_threads(self, n_rows: int) -> float:
        return np.inf if self.design.pass_seconds(1) * n_rows / self.design.n_rows > 2e-4 else 1

    def _design_of(self, rows: Indices) -> Design:
        return self.design if len(rows) == self.design.n_rows else self.design.take_rows(rows)


Trainer = KernelTrainer | LinearTrainer


def _audit(
    matrix: KernelMatrix, rows: Indices, dual: Dual, machine: Machine, goal: float
) -> tuple[Machine, float]:
    """Return the machine with a proven gap, and a lower bound on the optimum's size.

    Each row's part of the gap is taken at the worse end of its fresh residual's rounding error.
    """
    # In a random order the signs alternate, so the sums stay near the multipliers' length.
    multipliers = machine.multipliers
    used = np.random.default_rng(0).permutation(np.flatnonzero(multipliers))
    targets, sizes = dual.targets - machine.intercept, np.abs(multipliers)
    residuals = targets - matrix.product(rows, rows[used], multipliers[used])
    terms = np.abs(targets) + 2 * machine.largest_entry * np.linalg.norm(sizes)
    errors = roundoff(len(used)) * terms

    def excess(ends: Floats) -> Floats:
        over, under = (np.maximum(sign * ends - dual.epsilon, 0) for sign in (1, -1))
        inside = dual.epsilon - np.sign(multipliers) * ends.clip(-dual.epsilon, dual.epsilon)
        return (dual.high - multipliers) * over + (multipliers - dual.low) * under + sizes * inside

    gap = float(np.maximum(excess(residuals - errors), excess(residuals + errors)).sum())
    value = float(multipliers @ (targets + residuals) / 2 - sizes @ (dual.epsilon + errors))
    value += machine.intercept * dual.total
    size = max(value, -value - gap, 0.0)  # The optimum of one class is below zero.
    gap = share_of(gap, size + gap, len(rows))
    converged = gap <= goal and machine.certificate.converged
    certificate = replace(machine.certificate, converged=converged, gap=gap, proven=True)
    return machine._replace(certificate=certificate), size
