"""What kernel machines keep for one another in a search: kernel values, and multipliers."""

from typing import Any

import numpy as np

from separatrix.design.points import Points
from separatrix.design.stored import StoredKernel
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.memory import is_remembering, notes
from separatrix.solvers.svm.kernel.small_pairs import has_small_pairs

# Shares of `cache_size`. The rest is for the solver's tile.
_TRAINING_SHARE, _HELD_OUT_SHARE = 0.6, 0.2
_DEAR = 25  # look-ups that one value must cost, for a lone machine to gain by storing them all


def stored_kernel(
    function: Any, points: Points, codes: Indices | None, cache_bytes: float, is_convex: bool
) -> StoredKernel | None:
    """Among the training rows, if it fits the cache and will be read often enough to pay.

    Rounding picks among an indefinite kernel's optima, so a search treats it as a lone fit does.
    """
    size, room = StoredKernel.bytes(len(points.all), len(points.all)), _TRAINING_SHARE * cache_bytes
    is_shared = (
        is_convex and is_remembering() and points.pair_seconds > 1.2 * StoredKernel.entry_seconds
    )
    readers = 3 if codes is not None and codes.max() > 1 else 1  # pairs of classes share rows
    is_dear = readers * points.pair_seconds > _DEAR * StoredKernel.entry_seconds
    has_pairs = is_convex and codes is not None and has_small_pairs(np.bincount(codes))
    if size > room or not (is_shared or is_dear or has_pairs):
        return None
    kept = notes(stored_kernel, points)
    if not kept:
        order = points.all if codes is None else np.argsort(codes, kind="stable")
        kept["matrix"] = StoredKernel(points, points, order, is_shared and 2 * size <= room)
    return kept["matrix"].under(function)


def held_out_kernel(X: Any, training: StoredKernel, cache_bytes: float) -> StoredKernel | None:
    """Between the training rows and the first X that the search scores."""
    kept, points = notes(held_out_kernel, training), training.right
    size = StoredKernel.bytes(X.shape[0], len(points.all)) * (1 + training.keeps_sums)
    if not kept and size <= _HELD_OUT_SHARE * cache_bytes:
        matrix = StoredKernel(points.alike(X), points, training.order, training.keeps_sums)
        kept.update(X=X, matrix=matrix)
    return kept["matrix"].under(training.function) if kept.get("X") is X else None


class MultiplierPath:
    """Hands the multipliers at one C to the fit at the next."""

    def __init__(self, C: float, bounds: Floats, *about: Any) -> None:
        """With nothing to be `about`, every fit starts cold."""
        self._C, self._bounds = C, bounds
        self._is_on = bool(about) and is_remembering() and np.inf > C
        self._last = notes(MultiplierPath, *about) if self._is_on else {}

    def start(self) -> Floats | None:
        if not self._last:
            return None
        shares, growth = self._last["shares"], self._C / self._last["C"]
        # Multipliers at their bounds grow with C. Where few are, the rest stay as they were.
        is_soft = 2 * np.count_nonzero(np.abs(shares) == 1) > np.count_nonzero(shares)
        return shares * self._bounds / (1 if is_soft else max(1, growth))

    def leave(self, multipliers: Floats) -> None:
        if self._is_on:
            self._last.update(shares=multipliers / self._bounds, C=self._C)
