"""The kernel values and the multipliers that the kernel machines of one path hand on."""

from typing import NamedTuple

import numpy as np

from separatrix.design.points import Points
from separatrix.design.stored import StoredKernel
from separatrix.estimators.base.path import Given
from separatrix.objective.kernels import KernelFunction
from separatrix.runtime.arrays import Floats, Indices, Matrix
from separatrix.solvers.svm.kernel.small_pairs import has_small_pairs

# These are shares of `cache_size`. The rest is for the solver's tile.
_TRAINING_SHARE, _HELD_OUT_SHARE = 0.6, 0.2
_COSTLY = 25  # look-ups that one value must cost, for a lone machine to gain by storing them all


class KernelStore:
    """The distances or products of the training rows, from which each kernel is written out."""

    def __init__(self, given: Given, points: Points, codes: Indices | None, size: float) -> None:
        self.points, self._codes, self._is_shared = points, codes, given.is_shared
        self._cache_bytes = size
        self._training: StoredKernel | None = None
        self._held_out: StoredKernel | None = None

    def training(self, function: KernelFunction, is_convex: bool) -> StoredKernel | None:
        """Return the kernel among the rows, if it fits and will be read often enough to pay.

        Rounding picks among an indefinite kernel's optima, so a path treats it as a lone fit does.
        """
        points, codes = self.points, self._codes
        size = StoredKernel.bytes(len(points.all), len(points.all))
        room = _TRAINING_SHARE * self._cache_bytes
        cost = points.pair_seconds / StoredKernel.entry_seconds
        is_shared = is_convex and self._is_shared and cost > 1.2
        readers = 3 if codes is not None and codes.max() > 1 else 1  # Pairs of classes share rows.
        has_pairs = is_convex and codes is not None and has_small_pairs(np.bincount(codes))
        if size > room or not (is_shared or readers * cost > _COSTLY or has_pairs):
            return None
        if self._training is None:
            order = points.all if codes is None else np.argsort(codes, kind="stable")
            self._training = StoredKernel(points, points, order, is_shared and 2 * size <= room)
        return self._training.with_kernel(function)

    def held_out(self, X: Matrix) -> StoredKernel | None:
        """Return the last kernel again, between the held-out rows and the training rows."""
        training = self._training
        assert training
        size = StoredKernel.bytes(X.shape[0], len(self.points.all)) * (1 + training.keeps_sums)
        if self._held_out is None and size <= _HELD_OUT_SHARE * self._cache_bytes:
            queries = self.points.alike(X)
            self._held_out = StoredKernel(queries, self.points, training.order, training.keeps_sums)
        return self._held_out and self._held_out.with_kernel(training.function)


class Multipliers(NamedTuple):
    """A solved dual, as the start of the next one."""

    shares: Floats  # of their bounds
    C: float
    kernel: tuple[float, ...]  # the kernel's parameters

    def start(self, C: float, bounds: Floats) -> Floats:
        # Multipliers at their bounds grow with C. Where few are, the rest stay as they were.
        is_soft = 2 * np.count_nonzero(np.abs(self.shares) == 1) > np.count_nonzero(self.shares)
        return self.shares * bounds / (1 if is_soft else max(1, C / self.C))
