"""Two ways to solve a dual on some of the training rows: by its kernel, or as a linear model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from separatrix.design import Design
from separatrix.design.kernel_matrix import GivenKernel, KernelMatrix
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.dispatch import solve
from separatrix.solvers.problem import Problem, Stopping
from separatrix.solvers.svm.kernel.certification import solve_certified
from separatrix.solvers.svm.kernel.decomposition import tile_side
from separatrix.solvers.svm.kernel.dual import GAP_PER_VIOLATION, Dual, Machine

_MOST_LINEAR_ITERATIONS = 5000


class Trainer(Protocol):
    def train(
        self, rows: Indices, dual: Dual, stopping: Stopping, start: Floats | None = None
    ) -> Machine: ...

    def score(self, machine: Machine, trained: Indices, rows: Indices) -> Floats: ...

    def most_threads(self, n_rows: int) -> float:
        """How many machines of this size are best trained side by side."""


@dataclass(frozen=True)
class KernelTrainer:
    matrix: KernelMatrix
    cache_bytes: float
    is_regression: bool

    def train(
        self, rows: Indices, dual: Dual, stopping: Stopping, start: Floats | None = None
    ) -> Machine:
        side = tile_side(self.cache_bytes)
        return solve_certified(self.matrix, rows, dual, self.is_regression, stopping, side, start)

    def score(self, machine: Machine, trained: Indices, rows: Indices) -> Floats:
        used = np.flatnonzero(machine.multipliers)
        sums = self.matrix.product(rows, trained[used], machine.multipliers[used])
        return sums + machine.intercept

    def most_threads(self, n_rows: int) -> float:
        if isinstance(self.matrix, GivenKernel) or n_rows**2 * self.matrix.entry_seconds < 1e-4:
            return 1  # a user's function may not be safe in threads, and Python's share rules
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
        stopping = stopping._replace(
            tolerance=stopping.tolerance * GAP_PER_VIOLATION,
            max_iterations=min(stopping.max_iterations, _MOST_LINEAR_ITERATIONS),
        )
        problem = Problem(design, loss, dual.targets, weights, penalty)
        solution = solve(problem, stopping)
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
