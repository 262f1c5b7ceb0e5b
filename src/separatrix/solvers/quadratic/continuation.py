"""Many steps down a lasso path in one compiled call.

Between neighbouring penalties few coefficients enter or leave, so a Cholesky factor of the
non-zero ones is kept and amended. If the optimality conditions then hold to a share e of each L1
strength, the point is the exact optimum for strengths within e of these, so its gap is below 2e.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel

MOST_NON_ZERO = 300
_SLACK = 1e-9


class Steps(NamedTuple):
    """For each penalty."""

    values: Floats
    objectives: Floats  # less half of y's squares
    gaps: Floats
    rounds: Indices

    def first(self, count: int) -> "Steps":
        return Steps._make(each[:count] for each in self)


class _Face(NamedTuple):
    members: Indices  # the non-zero coefficients, in the factor's order
    lower: Floats
    signs: Floats  # of every coefficient
    slopes: Floats
    step: Floats


def follow(
    gram: Floats, cross: Floats, l1: Floats, l2: Floats, factors: Floats, start: Floats
) -> Steps:
    """For as many of these multiples of the strengths as settle readily. Each `l1` is positive."""
    size, count = len(cross), len(factors)
    most = min(size, MOST_NON_ZERO)
    steps = Steps(
        np.empty((count, size)), np.empty(count), np.empty(count), np.zeros(count, np.intp)
    )
    members, used = np.empty(most, np.intp), np.flatnonzero(start)
    if len(used) > most:
        return steps.first(0)
    members[: len(used)] = used
    face = _Face(members, np.empty((most, most)), np.sign(start), np.empty(size), np.empty(most))
    return steps.first(_follow(gram, cross, l1, l2, factors, start.copy(), face, len(used), steps))


@helper
def _forward(lower: Floats, right: Floats, count: int) -> None:
    for i in range(count):
        row, total = lower[i], right[i]
        for j in range(i):
            total -= row[j] * right[j]
        right[i] = total / row[i]


@helper
def _append(gram: Floats, ridge: float, face: _Face, at: int) -> None:
    """A dependent column gets a tiny pivot, so the next step runs until some other leaves."""
    row, column = face.lower[at], face.members[at]
    for j in range(at):
        row[j] = gram[column, face.members[j]]
    _forward(face.lower, row, at)
    pivot = diagonal = gram[column, column] + ridge
    for j in range(at):
        pivot -= row[j] * row[j]
    row[at] = math.sqrt(max(pivot, 1e-13 * diagonal, 1e-300))


@helper
def _move(face: _Face, values: Floats, count: int) -> int:
    """Toward the face's optimum, given its pulls. Return the member that reached zero, or -1."""
    step, share, first = face.step, 1.0, -1
    _forward(face.lower, step, count)
    for i in range(count - 1, -1, -1):
        row = face.lower[i]
        change = step[i] = step[i] / row[i]
        for j in range(i):
            step[j] -= change * row[j]
    for i in range(count):
        j = face.members[i]
        if step[i] * face.signs[j] < 0 and abs(values[j]) < share * abs(step[i]):
            share, first = abs(values[j] / step[i]), i
    for i in range(count):
        j = face.members[i]
        moved = values[j] + share * step[i]
        values[j] = moved if i != first and moved * face.signs[j] > 0 else 0.0
    return first


@kernel
def _follow(
    gram: Floats,
    cross: Floats,
    l1: Floats,
    l2: Floats,
    factors: Floats,
    values: Floats,
    face: _Face,
    count: int,
    steps: Steps,
) -> int:
    members, signs, slopes, factored = face.members, face.signs, face.slopes, 0
    for k in range(len(factors)):
        factor, polishes = factors[k], 0
        for i in range(factored):
            factored = min(factored, i) if l2[members[i]] > 0 else factored
        while True:
            for j in range(len(values)):
                slopes[j] = factor * l2[j] * values[j] - cross[j]
            for i in range(count):
                line, value = gram[members[i]], values[members[i]]
                for j in range(len(values)):
                    slopes[j] += value * line[j]
            inside, outside, newcomer, objective = 0.0, 0.0, -1, 0.0
            for j in range(len(values)):
                held = factor * l1[j]
                objective += values[j] * (slopes[j] - cross[j]) / 2 + held * abs(values[j])
                if signs[j] != 0:
                    inside = max(inside, abs(slopes[j] / held + signs[j]))
                elif abs(slopes[j]) > held * (1 + outside):
                    outside, newcomer = abs(slopes[j]) / held - 1, j
            if max(inside, outside) <= _SLACK and math.isfinite(objective):
                break
            steps.rounds[k] += 1
            polishes = polishes + 1 if inside > _SLACK else 0
            if polishes > 3 or steps.rounds[k] > 50 + 3 * len(members):
                return k
            if inside <= _SLACK:
                if count == len(members) or newcomer < 0:
                    return k
                members[count], signs[newcomer] = newcomer, -np.sign(slopes[newcomer])
                count += 1
            for i in range(count):
                j = members[i]
                if i >= factored:
                    _append(gram, factor * l2[j], face, i)
                face.step[i] = -slopes[j] - factor * l1[j] * signs[j]
            factored, leaver = count, _move(face, values, count)
            if leaver >= 0:
                signs[members[leaver]], factored, polishes = 0.0, leaver, 0
                count -= 1
                for i in range(leaver, count):
                    members[i] = members[i + 1]
        for j in range(len(values)):
            steps.values[k, j] = values[j]
        steps.objectives[k], steps.gaps[k] = objective, 2 * max(inside, outside)
    return len(factors)
