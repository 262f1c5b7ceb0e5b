"""The one-class dual has no targets, and multipliers with a given sum:

    minimise  m' K m / 2,   0 <= m <= weights,   sum(m) = nu sum(weights).

Steps in pairs keep the sum that they start from. The rows that end at their bounds are those that
score lowest, so the start fills the rows that score lowest under a machine of fewer rows.
"""

import numpy as np

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.problem import Stopping
from separatrix.solvers.svm.kernel.decomposition import Decomposition, tile_side
from separatrix.solvers.svm.kernel.dual import Dual, Machine
from separatrix.solvers.svm.kernel.trainers import KernelTrainer

_FEWEST_SAMPLED = 1000  # With fewer rows, a sample costs more than it saves.
_THINNING = 6
_SAMPLE_STEPS = 2  # for each row


def train_one_class(
    trainer: KernelTrainer, weights: Floats, nu: float, stopping: Stopping
) -> Machine:
    rows = np.arange(len(weights))
    dual, start = _start(trainer, rows, weights, nu)
    return trainer.train(rows, dual, stopping, start)


def _start(
    trainer: KernelTrainer, rows: Indices, weights: Floats, nu: float
) -> tuple[Dual, Floats]:
    """Return the dual on these rows, and multipliers that meet its constraints."""
    order, total = np.arange(len(rows)), nu * weights.sum()
    if len(rows) >= _FEWEST_SAMPLED and nu < 1:
        some = np.sort(np.random.default_rng(0).permutation(len(rows))[::_THINNING])
        dual, start = _start(trainer, sample := rows[some], weights[some], nu)
        rough = Stopping(0.1, _SAMPLE_STEPS * len(some))
        side = tile_side(trainer.cache_bytes)
        machine = Decomposition(trainer.matrix, sample, dual, rough, side).solve(start)
        order = np.argsort(trainer.score(machine, sample, rows), kind="stable")
    start, bounds = np.empty(len(rows)), weights[order]
    left = total - np.append(0, bounds[:-1].cumsum())
    # Rounding must not leave a multiplier just off a bound, where it would pass for free.
    sliver = 1e-13 * total
    start[order] = np.where(left >= bounds - sliver, bounds, left) * (left > sliver)
    start = weights.copy() if nu == 1 else start
    zeros = np.zeros(len(rows))
    return Dual(zeros, zeros, weights, 0.0, float(start.sum())), start


def is_degenerate(matrix: KernelMatrix, multipliers: Floats) -> bool:
    """Return whether the support vectors cancel, so that `w` is zero but for rounding."""
    used = np.flatnonzero(multipliers)
    shares, some = multipliers[used] / multipliers.sum(), used[:: -(-len(used) // 256)].copy()
    largest = np.abs(matrix.block(some, some)[:, : len(some)]).max()
    return bool(abs(shares @ matrix.product(used, used, shares)) <= 1e-13 * largest)
