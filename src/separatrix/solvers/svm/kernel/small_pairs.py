"""SMO solves every pair of classes in one compiled call, where each pair fits in one tile.

Such a machine takes less time than Python needs to set it up. One that does not settle quickly is
left, with its progress, for the general method.
"""

from typing import NamedTuple

import numpy as np

from separatrix.design.stored import StoredKernel
from separatrix.objective.one_vs_one import class_pairs
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.intrinsics import prefetch
from separatrix.runtime.simd import aligned_empty, aligned_zeros
from separatrix.runtime.threads import in_parallel, split
from separatrix.runtime.vectors import WIDTH, whole_vectors
from separatrix.solvers.dispatch.rules import has_small_pairs as has_small_pairs
from separatrix.solvers.svm.kernel.dual import Dual, assess, check_convergence, next_goal
from separatrix.solvers.svm.kernel.smo import smo_steps

_STEPS_PER_ROW = 30
_ROUNDS = 8


class Outcomes(NamedTuple):
    """Each array has an entry for each pair."""

    intercepts: Floats
    gaps: Floats  # proven, or infinite where the pair is unsolved
    steps: Indices

    @classmethod
    def none(cls, count: int) -> Outcomes:
        return cls(np.zeros(count), np.full(count, np.inf), np.zeros(count, np.intp))


class _Classes(NamedTuple):
    """The rows are in the order of the stored kernel."""

    starts: Indices
    bounds: Floats
    multipliers: Floats  # against each rival, laid out as in `dual_coef_`


def solve_small_pairs(
    matrix: StoredKernel, sizes: Indices, bounds: Floats, table: Floats, tolerance: float
) -> Outcomes:
    """Improve `table` in place. The matrix must hold its rows class by class."""
    (first, second), order = class_pairs(len(sizes)), matrix.order
    outcomes = Outcomes.none(len(first))
    classes = _Classes(np.r_[0, sizes.cumsum()], bounds[order], table.take(order, 1))
    stride = whole_vectors(int(np.sort(sizes)[-2:].sum()))

    def run(part: slice) -> None:
        room, scratch = aligned_empty(stride, stride), aligned_zeros(7, stride)
        own = Outcomes._make(each[part] for each in outcomes)
        pairs = first[part], second[part]
        state = aligned_zeros(1, 5 * stride)[0]
        _solve_each(matrix.values, classes, *pairs, tolerance, room.ravel(), scratch, state, own)

    in_parallel(run, split(len(first), len(first) * stride**2 * 1e-9, 1e-4))
    table[:] = classes.multipliers.take(matrix.places, 1)
    return outcomes


@kernel
def _solve_each(
    values: Floats,
    classes: _Classes,
    firsts: Indices,
    seconds: Indices,
    tolerance: float,
    room: Floats,
    scratch: Floats,
    state: Floats,
    outcomes: Outcomes,
) -> None:
    starts, table = classes.starts, classes.multipliers
    for pair in range(len(firsts)):
        a, b = firsts[pair], seconds[pair]
        middle = starts[a + 1] - starts[a]
        size = middle + starts[b + 1] - starts[b]
        stride, largest = -(-size // WIDTH) * WIDTH, 0.0
        dual = Dual(scratch[0, :size], scratch[1, :size], scratch[2, :size], 0.0, 0.0)
        multipliers, residuals = scratch[3, :size], scratch[4, :size]
        for i in range(size):
            row = starts[a] + i if i < middle else starts[b] + i - middle
            dual.targets[i] = residuals[i] = 1.0 if i < middle else -1.0
            dual.high[i] = classes.bounds[row] if i < middle else 0.0
            dual.low[i] = dual.high[i] - classes.bounds[row]
            multipliers[i] = table[b - 1 if i < middle else a, row]
        for i in range(size):
            row = starts[a] + i if i < middle else starts[b] + i - middle
            source, ahead = values[row], (row + 3) * values.shape[1]
            for j in range(0, size, 8):
                prefetch(values, ahead + (starts[a] + j if j < middle else starts[b] + j - middle))
            line, multiplier = room[i * stride : (i + 1) * stride], multipliers[i]
            own, rivals, rest = source[starts[a] :], source[starts[b] :], line[middle:]
            for j in range(middle):
                line[j] = own[j]
            for j in range(size - middle):
                rest[j] = rivals[j]
            for j in range(size, stride):
                line[j] = 0.0
            largest = max(largest, abs(line[i]))
            for j in range(size if multiplier != 0 else 0):
                residuals[j] -= multiplier * line[j]
        tile, steps = room[: size * stride], 0
        for _ in range(_ROUNDS):
            kkt = assess(dual, multipliers, residuals, scratch[5], scratch[6])
            is_done, gap, is_proven = check_convergence(kkt, largest, tolerance)
            if is_proven:
                outcomes.intercepts[pair], outcomes.gaps[pair] = kkt.intercept, gap
            if is_done or steps >= _STEPS_PER_ROW * size or not largest < 1e100:
                break
            goal, most = next_goal(kkt, tolerance), _STEPS_PER_ROW * size - steps
            steps += smo_steps(dual, tile, multipliers, residuals, goal, most, state[: 5 * stride])
        outcomes.steps[pair] = steps
        for i in range(size):
            row = starts[a] + i if i < middle else starts[b] + i - middle
            table[b - 1 if i < middle else a, row] = multipliers[i]
