"""Whether a direction among the columns explains the targets better than chance would.

Rounding error is unrelated to the targets. So a direction that is as short as rounding, yet passes
an F test, is a true difference between columns. The test regresses the loss's slopes at the
constant model, which for squared error are the centred targets.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from separatrix.design.moments import columns_of
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.deferred import each, sampled, total
from separatrix.runtime.device import to_host
from separatrix.runtime.threads import slices
from separatrix.solvers.problem import Problem

_CHANCE = 1e-6  # that pure rounding passes
_LEAST_GAIN = 1e-12  # of the targets' squares, which may hold float32's rounding themselves


def beats_chance(gain: Any, count: int, variance: Any, freedom: int) -> Array:
    """Return whether `count` directions lower the squared errors by more than noise could."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(fdtrc(count, freedom, np.divide(gain, count * variance)) < _CHANCE)


def explains_targets(problem: Problem, basis: Floats, is_suspect: Array) -> Array:
    """Return which of the suspect directions of an orthonormal basis explain some target."""
    design, suspects = problem.design, basis[:, is_suspect]
    freedom, found = design.n_rows - basis.shape[1], np.zeros(suspects.shape[1], bool)
    if freedom <= 0:
        return found
    spare = each(_spare_leverage, problem, basis)
    for one in _by_target(problem):
        slopes = each(_slopes, one, one.constant_model())
        pulls = basis.T @ design.column_sums(slopes)
        for k, pull in enumerate(pulls.T):
            squares, robust = total(
                _misses, one, slopes[:, k], spare, basis @ pull[:, None], suspects
            )
            gains = pull[is_suspect] ** 2
            gains[gains < _LEAST_GAIN * (pull @ pull)] = 0
            variances = np.maximum(squares / freedom, robust)
            found |= beats_chance(gains, 1, variances, freedom)
            if not found.all():  # many weak effects may count together
                rest = gains[~found]
                found |= beats_chance(rest.sum(), len(rest), variances[~found].mean(), freedom)
    return found


def span_gains(narrow: Floats, wide: Floats, targets: Floats, n_rows: int) -> bool:
    """Return whether the wider of two orthonormal spans fits some target better than by chance."""
    count, freedom = wide.shape[1] - narrow.shape[1], n_rows - wide.shape[1] - 1
    if count <= 0 or freedom <= 0:
        return False
    before, after = (((targets - Q @ (Q.T @ targets)) ** 2).sum(axis=0) for Q in (narrow, wide))
    is_large = before - after > _LEAST_GAIN * (targets**2).sum(axis=0)
    return bool((is_large & beats_chance(before - after, count, after / freedom, freedom)).any())


def constant_slopes(problem: Problem) -> Floats:
    """Return each row's slopes at the constant model, unweighted, for all targets side by side."""
    found = [_slopes(one, one.constant_model()) for one in _by_target(problem)]
    return np.hstack(found) / problem.weights[:, None]


def _by_target(problem: Problem) -> list[Problem]:
    if sampled(problem.y).ndim == 1:
        return [problem]
    return [replace(problem, y=y) for y in columns_of(problem.y)]


def _slopes(problem: Problem, coef: Floats) -> Floats:
    design = problem.design
    return design.respond(problem.loss, problem.y, problem.weights, design.multiply(coef))[1]


def _spare_leverage(problem: Problem, basis: Floats) -> Floats:
    """Return the square of one less each row's leverage, which the fit leaves of its error."""
    parts = slices(basis.shape[1], 16)
    squares = sum((problem.design.multiply(basis[:, part]) ** 2).sum(axis=1) for part in parts)
    return (1 - problem.weights * squares) ** 2 + 1e-12


def _misses(
    problem: Problem, slopes: Floats, spare: Floats, coef: Floats, suspects: Floats
) -> tuple[float, Floats]:
    """Return the residuals' weighted squares, and the HC3 variance of each suspect's pull."""
    design, weights = problem.design, problem.weights
    squares = (slopes - weights * design.multiply(coef)[:, 0]) ** 2
    robust = design.gram(squares / spare, design.all_rows, suspects).diagonal()
    return float(to_host((squares / (weights + 1e-300)).sum())), robust
