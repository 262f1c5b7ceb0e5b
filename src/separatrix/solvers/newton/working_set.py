"""L1 problems with many features, solved on the few that may be non-zero.

Each round solves on the features in use and those that pull hardest to join them, then looks at
the whole gradient. The answer stands once no feature left out pulls harder than the penalty holds.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.problem import Problem, Solution, Solver, Stopping


def working_sets(
    problem: Problem, coef: Floats, stopping: Stopping, solve: Solver, size: int
) -> Solution:
    n_features = problem.design.n_features
    chosen = np.zeros(n_features, bool)
    solution, iterations, was_final = None, 0, False
    while True:
        violation = problem.elastic_net.violation(problem.evaluate(coef).gradient)[:n_features]
        in_use = coef[:n_features].any(axis=1)
        knocking, used = int(((violation > 1) & ~chosen).sum()), int(in_use.sum())
        if solution is not None and was_final and not knocking:
            return solution
        if solution is not None and (
            iterations >= stopping.max_iterations or stopping.is_cancelled()
        ):
            return solution._replace(
                certificate=replace(solution.certificate, converged=False, gap=np.inf)
            )

        # Precision is wasted while the set still changes. From then on it only grows, so this ends.
        kept = chosen if was_final else in_use
        size = max(size, 2 * used, int(kept.sum()) + min(knocking, size))
        was_final = was_final or 20 * knocking <= used or iterations > 30
        violation[kept] = np.inf
        features = _largest(violation, size)
        chosen = np.zeros(n_features, bool)
        chosen[features] = True
        part, places = problem.on_features(features)
        if _seconds(part) > 0.75 * _seconds(problem):
            return solve(problem, coef, stopping.after(iterations)).after(iterations)
        goal = stopping.after(iterations)
        if not was_final:
            goal = goal._replace(tolerance=1e-2, max_iterations=min(2, goal.max_iterations))
        expand = partial(scatter, len(coef), places)
        solution = solve(part, coef[places], goal.through(expand)).through(expand).after(iterations)
        coef, iterations = solution.coef, solution.certificate.iterations


def _seconds(problem: Problem) -> float:
    return problem.design.pass_seconds(problem.loss.outputs) + problem.size * 1e-8


def _largest(values: Floats, count: int) -> Indices:
    candidates = np.flatnonzero(values > 0.3)  # far below 1, a feature is not worth a place
    if len(candidates) > count:
        candidates = candidates[np.argpartition(-values[candidates], count)[:count]]
    return np.sort(candidates) if len(candidates) else np.array([values.argmax()])


def scatter(width: int, kept: Indices, few: Floats) -> Floats:
    """Return coefficients for every column, given those of the kept ones."""
    whole = np.zeros((width, few.shape[1]))
    whole[kept] = few
    return whole
