"""The working-set method solves an L1 problem on the few features that may be non-zero.

A feature may stay at zero while `|gradient| <= l1`, which is its KKT condition. Each round solves
on the working set, checks that condition on all other features, and admits the worst violators.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping


class WorkingSet(ABC):
    """A subclass says how the set is stored, and how the problem on it is solved."""

    is_precise = False  # whether the last solve was as precise as any will be
    iterations = 0

    @abstractmethod
    def solve(self, stopping: Stopping) -> Solution:
        """Return the solution with all features outside the set held at zero."""

    @abstractmethod
    def violators(self) -> Indices:
        """Return features to admit, or none if all outside the set meet their KKT conditions."""

    @abstractmethod
    def admit(self, violators: Indices) -> bool:
        """Prepare the next round, and return False if the set would be too large."""

    def run(self, stopping: Stopping) -> Solution | None:
        """Return the solution on all features, or None if the set grows too large."""
        while True:
            solution = self.solve(stopping.after(self.iterations)).after(self.iterations)
            self.iterations, violators = solution.iterations, self.violators()
            is_spent = stopping.is_spent(self.iterations)
            if not len(violators) and (self.is_precise or is_spent):
                return solution
            if is_spent:
                return solution.amend(converged=False, gap=np.inf, proven=False)
            if not self.admit(violators):
                return None


@dataclass(eq=False)
class FeatureSet(WorkingSet):
    """Each round gives another solver a problem on a copy of the set's columns."""

    problem: Problem
    coef: Floats
    size: int
    solver: Solver
    is_worth_it: Callable[[Problem, Problem], bool]  # of a set's problem, beside the whole

    def minimise(self, stopping: Stopping) -> Solution:
        """Return the solution, which is finished on all features if the set grows too large."""
        self._is_member = np.zeros(self.problem.design.n_features, bool)
        if self.admit(self.violators()) and (solution := self.run(stopping)):
            return solution
        left = stopping.after(self.iterations)
        return self.solver(self.problem, self.coef, left).after(self.iterations)

    def solve(self, stopping: Stopping) -> Solution:
        goal = stopping if self.is_precise else stopping.at_most(2)._replace(tolerance=1e-2)
        expand = partial(self.problem.scatter, self._kept)
        solution = self.solver(self._part, self.coef[self._kept], goal.through(expand))
        solution = solution.through(expand)
        self.coef = solution.coef
        return solution if self.is_precise else solution.amend(converged=False, gap=np.inf)

    def violators(self) -> Indices:
        gradient = self.problem.evaluate(self.coef).gradient
        self._violation = self.problem.elastic_net.violation(gradient)[: len(self._is_member)]
        return np.flatnonzero((self._violation > 1) & ~self._is_member)

    def admit(self, violators: Indices) -> bool:
        is_used = self.coef[: len(self._is_member)].any(axis=1)
        used, count = int(is_used.sum()), len(violators)
        # Precision is wasted while the set still changes. From then on it only grows, so this ends.
        stays = self._is_member if self.is_precise else is_used
        self.size = max(self.size, 2 * used, int(stays.sum()) + min(count, self.size))
        self.is_precise = self.is_precise or 20 * count <= used or self.iterations > 30
        self._violation[stays] = np.inf
        features = largest(self._violation, 0.3, self.size)
        features = features if len(features) else np.array([self._violation.argmax()])
        self._is_member[:] = False
        self._is_member[features] = True
        self._part, self._kept = self.problem.on_features(features)
        return self.is_worth_it(self._part, self.problem)


def largest(violation: Floats, floor: float, count: int) -> Indices:
    """Return, in order, up to `count` features whose violations are largest and above the floor."""
    found = np.flatnonzero(violation > floor)
    if len(found) > count:
        found = np.sort(found[np.argpartition(-violation[found], count)[:count]])
    return found
