"""An active-set continuation takes many steps down a lasso path in one compiled call.

Between neighbouring penalties few coefficients enter or leave, so a Cholesky factor of the
non-zero ones is kept and amended. If the optimality conditions then hold to a share e of each L1
strength, the point is the exact optimum for strengths within e of these, so its gap is below 2e.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import FINEST_TOLERANCE
from separatrix.solvers.linalg.factors import solve_forward, solve_in_place, step_to_bound
from separatrix.solvers.problem import Certificate, Solution, Stretch, WarmStart
from separatrix.solvers.quadratic.products import WorkingGram, worst_violators

_MOST_NON_ZERO = 300
_SLACK = 1e-9
_STRIDE = 10  # The features outside the working set are checked after this many penalties.


class _Steps(NamedTuple):
    """Each array has an entry for each penalty."""

    values: Floats
    objectives: Floats  # less half of y's squares
    gaps: Floats
    rounds: Indices

    def first(self, count: int) -> _Steps:
        return _Steps._make(each[:count] for each in self)


class _Lasso(NamedTuple):
    gram: Floats
    cross: Floats
    l1: Floats
    l2: Floats


class _ActiveSet(NamedTuple):
    members: Indices  # the non-zero coefficients, in the factor's order
    upper: Floats
    signs: Floats  # of every coefficient
    scratch: Floats


def continue_path(
    gram: WorkingGram, penalty: ElasticNetPenalty, factors: Floats, start: WarmStart, tol: float
) -> Stretch | None:
    """Return the solutions under as many of these factors on the penalty as settle readily."""
    l1, factors = penalty.l1[: gram.design.n_features, 0], factors[factors > 0]
    if penalty.box or not l1.all() or not len(gram.features):
        return None
    factors = factors[: _STRIDE * (100 if gram.takes_all else 1)]
    for _ in range(3):
        values = start.coef[gram.features, 0]
        lasso = _Lasso(gram.matrix, gram.cross, l1[gram.features], penalty.l2[gram.features, 0])
        steps = _take_steps(lasso, factors, values)
        if gram.takes_all or not len(steps.values):
            break
        violations = np.abs(gram.gradients(steps.values)[:, : len(l1)])
        violations /= l1
        violations /= factors[: len(violations), None]
        violations[:, gram.features] = 0
        if not (is_wrong := violations.max(axis=1) > 1).any():
            break
        steps = steps.first(int(is_wrong.argmax()))
        if not gram.admit(worst_violators(violations.max(axis=0), values)):
            break
    # The gaps are widened for the rounding of each gradient and of the intercept.
    scales, factors = gram.own_scales(len(values)), factors[: len(steps.values)]
    objectives, floor = steps.objectives + gram.squares / 2, roundoff(scales.n_terms)
    errors, weakest = scales.of_sums(steps.values), (gram.scales.columns / l1).max()
    least = np.maximum(factors * (np.abs(steps.values) @ lasso.l1), objectives - errors**2 / floor)
    moved = scales.of_model(steps.values) ** 2 / (least + 1e-300)
    gaps = steps.gaps + 2 * weakest * errors / factors + moved + floor
    if not (count := int(np.append(gaps <= max(tol, FINEST_TOLERANCE), False).argmin())):
        return None
    coefs, rounds = gram.coefficients(steps.values[:count])[:, :, None], steps.rounds[:count]
    proof = Certificate(True, float(gaps[count - 1]), True, "active-set", int(rounds[-1]))
    last = Solution(coefs[-1], proof, state=start.state)
    return Stretch(coefs, (gaps * np.abs(objectives))[:count], rounds, last)


def _take_steps(lasso: _Lasso, factors: Floats, start: Floats) -> _Steps:
    size, count = len(start), len(factors)
    most, used = min(size, _MOST_NON_ZERO), np.flatnonzero(start)
    objectives, gaps = np.empty((2, count))
    steps = _Steps(np.empty((count, size)), objectives, gaps, np.zeros(count, np.intp))
    if len(used) > most:
        return steps.first(0)
    members = np.resize(used, most)
    active = _ActiveSet(members, np.empty((most, most)), np.sign(start), np.empty((5, size)))
    return steps.first(_follow(lasso, factors, start.copy(), active, len(used), steps))


@helper
def _append(gram: Floats, ridge: float, active: _ActiveSet, at: int) -> None:
    """Extend the factor. A dependent column's tiny pivot makes the step run until one leaves."""
    column, new = active.scratch[1, :at], active.members[at]
    for j in range(at):
        column[j] = gram[new, active.members[j]]
    solve_forward(active.upper, column)
    pivot = diagonal = gram[new, new] + ridge
    for j in range(at):
        active.upper[j, at] = column[j]
        pivot -= column[j] * column[j]
    active.upper[at, at] = math.sqrt(max(pivot, 1e-13 * diagonal, 1e-300))


@helper
def _move(active: _ActiveSet, l1: Floats, factor: float, values: Floats, count: int) -> int:
    """Step toward the members' optimum, and return the member that reached zero, or else -1."""
    members, _, signs, scratch = active
    step, moved = scratch[1, :count], scratch[2, :count]
    low, high = scratch[3, :count], scratch[4, :count]
    for i, j in enumerate(members[:count]):
        step[i], moved[i] = -scratch[0, j] - factor * l1[j] * signs[j], values[j]
        low[i], high[i] = (0.0, np.inf) if signs[j] > 0 else (-np.inf, 0.0)
    solve_in_place(active.upper, step)
    leaving = step_to_bound(moved, step, low, high)[1]
    for i in range(count):
        values[members[i]] = moved[i]
    return leaving


@kernel
def _follow(
    lasso: _Lasso, factors: Floats, values: Floats, active: _ActiveSet, count: int, steps: _Steps
) -> int:
    gram, cross, l1, l2 = lasso
    members, signs, gradient, factored = active.members, active.signs, active.scratch[0], 0
    for k in range(len(factors)):
        factor, polishes = factors[k], 0
        for i in range(factored):
            factored = min(factored, i) if l2[members[i]] > 0 else factored
        while True:
            for j in range(len(values)):
                gradient[j] = factor * l2[j] * values[j] - cross[j]
            for i in range(count):
                line, value = gram[members[i]], values[members[i]]
                for j in range(len(values)):
                    gradient[j] += value * line[j]
            inside, outside, entering, objective = 0.0, 0.0, -1, 0.0
            for j in range(len(values)):
                strength = factor * l1[j]
                objective += values[j] * (gradient[j] - cross[j]) / 2 + strength * abs(values[j])
                if signs[j] != 0:
                    inside = max(inside, abs(gradient[j] / strength + signs[j]))
                elif abs(gradient[j]) > strength * (1 + outside):
                    outside, entering = abs(gradient[j]) / strength - 1, j
            if max(inside, outside) <= _SLACK and math.isfinite(objective):
                break
            steps.rounds[k] += 1
            polishes = polishes + 1 if inside > _SLACK else 0
            if polishes > 3 or steps.rounds[k] > 50 + 3 * len(members):
                return k
            if inside <= _SLACK:
                if count == len(members) or entering < 0:
                    return k
                members[count], signs[entering] = entering, -np.sign(gradient[entering])
                count += 1
            for i in range(factored, count):
                _append(gram, factor * l2[members[i]], active, i)
            factored, leaving = count, _move(active, l1, factor, values, count)
            if leaving >= 0:
                signs[members[leaving]], factored, polishes = 0.0, leaving, 0
                count -= 1
                for i in range(leaving, count):
                    members[i] = members[i + 1]
        for j in range(len(values)):
            steps.values[k, j] = values[j]
        steps.objectives[k], steps.gaps[k] = objective, 2 * max(inside, outside)
    return len(factors)
