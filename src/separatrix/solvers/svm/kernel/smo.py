"""Sequential minimal optimisation (SMO) solves a working set whose kernel tile is written out.

Each step moves two multipliers by equal and opposite amounts: the one that gains most by rising,
and the partner with which the step gains most (Fan, Chen and Lin, 2005). Within their bounds,

    amount = (gain[i] - loss[j]) / (K[i, i] + K[j, j] - 2 K[i, j]).
"""

from typing import Any

import numpy as np

from separatrix.runtime import vectors
from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.simd import aligned_zeros
from separatrix.runtime.vectors import WIDTH, filled, read, write
from separatrix.solvers.svm.kernel.dual import BLOCKED, Dual, fall_offset, rise_offset


def smo(
    dual: Dual, tile: Floats, multipliers: Floats, residuals: Floats, tolerance: float, most: int
) -> int:
    """Improve `multipliers` and `residuals` in place. Return the steps: `most` if unfinished."""
    state = aligned_zeros(1, 5 * tile.shape[1])[0]
    return smo_steps(dual, tile.reshape(-1), multipliers, residuals, tolerance, most, state)


@helper
def _argmax(values: Any, starts: Any, scratch: Floats) -> tuple[float, int]:
    """Return the largest of the lanes' maxima, and its row."""
    top = vectors.max_of(values)
    lane = vectors.first_lane(vectors.lanes_at_most(filled(values, top), values)) % WIDTH
    write(scratch, 0, starts)
    return top, int(scratch[lane]) + lane


@kernel
def smo_steps(
    dual: Dual,
    tile: Floats,
    multipliers: Floats,
    given: Floats,
    tolerance: float,
    most: int,
    state: Floats,
) -> int:
    """Run `smo` on a flat `tile`, with room for five of its rows in `state`."""
    size, stride = len(given), len(state) // 5
    residuals, rises, falls = state[:stride], state[stride:], state[2 * stride :]
    diagonal, scratch = state[3 * stride :], state[4 * stride :]
    flattest = 1e-290
    for row in range(stride):
        residuals[row], rises[row], falls[row], diagonal[row] = 0.0, -BLOCKED, BLOCKED, 0.0
    for row in range(size):
        residuals[row], diagonal[row] = given[row], tile[row * stride + row]
        rises[row] = rise_offset(dual, row, multipliers[row])
        falls[row] = fall_offset(dual, row, multipliers[row])
        flattest = max(flattest, 1e-15 * abs(diagonal[row]))
    i = j = steps = 0
    amount, zeros = 0.0, filled(state, 0.0)
    while True:
        tops, starts = filled(state, -np.inf), zeros
        for at in range(0, stride, WIDTH):
            change = read(tile, i * stride + at) - read(tile, j * stride + at)
            updated = read(residuals, at) - amount * change
            write(residuals, at, updated)
            gains = updated + read(rises, at)
            starts, tops = (
                vectors.if_greater(gains, tops, filled(state, at), starts),
                max(gains, tops),
            )
        best, i = _argmax(tops, starts, scratch)
        if steps == most or i >= size:
            break
        tops, starts, widest = zeros, zeros, zeros
        for at in range(0, stride, WIDTH):
            # Summed as the gains were, so that rounding cannot make a row its own partner.
            slopes = max(best - (read(residuals, at) + read(falls, at)), 0.0)
            curvatures = diagonal[i] + read(diagonal, at) - 2 * read(tile, i * stride + at)
            gains = slopes * slopes / max(curvatures, flattest)
            starts, tops = (
                vectors.if_greater(gains, tops, filled(state, at), starts),
                max(gains, tops),
            )
            widest = max(slopes, widest)
        gain, j = _argmax(tops, starts, scratch)
        if not (vectors.max_of(widest) > tolerance and gain > 0):
            break
        curvature = max(diagonal[i] + diagonal[j] - 2 * tile[i * stride + j], flattest)
        # A multiplier stops at zero, where the objective has a kink.
        ceiling = dual.high[i] if multipliers[i] >= 0 else 0.0
        floor = dual.low[j] if multipliers[j] <= 0 else 0.0
        up, down = ceiling - multipliers[i], multipliers[j] - floor
        amount = min((best - residuals[j] - falls[j]) / curvature, up, down)
        # Rounding must not leave one just short of its bound, where it would pass for free.
        nearly = amount + 1e-12 * max(amount, abs(multipliers[i]), abs(multipliers[j]))
        multipliers[i] = ceiling if nearly >= up else multipliers[i] + amount
        multipliers[j] = floor if nearly >= down else multipliers[j] - amount
        for row in (i, j):
            rises[row] = rise_offset(dual, row, multipliers[row])
            falls[row] = fall_offset(dual, row, multipliers[row])
        steps += 1
    for row in range(size):
        given[row] = residuals[row]
    return steps
