"""Copies of a row, and a large weight on one, must not count as independent evidence."""

import numpy as np

from separatrix.design.grid import Rows
from separatrix.runtime.arrays import Floats

_FEWEST_KINDS = 100  # With fewer kinds of row, equal ones are only to be expected.


class Copies:
    """Rows that are alike in X are taken for one case if they all have one target too."""

    def __init__(self, rows: Rows, y: Floats) -> None:
        random = np.random.default_rng(0)
        digest = rows.plain @ random.random(rows.plain.shape[1])
        for own in (*rows.positions, 0.0 if rows.offsets is None else rows.offsets):
            digest += random.random() * own
        _, first, self._kinds = np.unique(digest, return_index=True, return_inverse=True)
        self._is_mixed = (np.bincount(self._kinds, y != y[first][self._kinds]) > 0)[self._kinds]
        self._is_telling = len(first) >= _FEWEST_KINDS

    def design_effect(self, slopes: Floats, counts: Floats) -> float:
        """Return how many times more the gradient varies than it would for independent rows."""
        own = (slopes**2).sum(axis=1) / counts
        if not (self._is_telling and own.any()):
            return 1.0
        pure = [np.bincount(self._kinds, each * ~self._is_mixed) for each in slopes.T]
        return max(1.0, float((np.square(pure).sum() + own @ self._is_mixed) / own.sum()))
