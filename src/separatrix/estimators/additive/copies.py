"""Copies of a row, and a large weight on one, must not count as independent evidence."""

import numpy as np
from scipy.special import entr

from separatrix.design.grid import Rows
from separatrix.runtime.arrays import Floats, Indices

_MOST_MERGED = 50_000  # rows
# Among few kinds of row, equal ones are only to be expected. Between these counts, they are so
# unless the columns' values could have been combined in many more ways than they were.
_FEW_KINDS, _MANY_KINDS, _SPARE_ENTROPY = 20, 100, 2.0


def merged(
    rows: Rows, numbers: Indices, y: Floats, weights: Floats
) -> tuple[Rows, Indices, Floats, Floats]:
    """Return each distinct row once, with its total weight, in an order that its values decide.

    Among few rows, rounding can tip a choice of smoothness. This way, neither the rows' order nor
    whether they are weighted or repeated changes even the rounding.
    """
    if len(y) > _MOST_MERGED:
        return rows, numbers, y, weights
    _, first, kinds = np.unique(_digest(rows) + 1j * y, return_index=True, return_inverse=True)
    return rows.take(first), numbers[first], y[first], np.bincount(kinds, weights)


class Copies:
    """Rows that are alike in X are taken for one case if they all have one target too."""

    def __init__(self, rows: Rows, y: Floats) -> None:
        _, first, self._kinds = np.unique(_digest(rows), return_index=True, return_inverse=True)
        self._is_mixed = (np.bincount(self._kinds, y != y[first][self._kinds]) > 0)[self._kinds]
        self._is_telling = len(first) >= _MANY_KINDS or (
            len(first) >= _FEW_KINDS
            and sum(map(_entropy, rows.positions[:, first])) > np.log(len(first)) + _SPARE_ENTROPY
        )

    def design_effect(self, slopes: Floats, counts: Floats) -> float:
        """Return how many times more the gradient varies than it would for independent rows."""
        own = (slopes**2).sum(axis=1) / counts
        if not (self._is_telling and own.any()):
            return 1.0
        pure = [np.bincount(self._kinds, each * ~self._is_mixed) for each in slopes.T]
        return max(1.0, float((np.square(pure).sum() + own @ self._is_mixed) / own.sum()))


def _digest(rows: Rows) -> Floats:
    """Return a number for each row, which only rows that are alike in X share."""
    random = np.random.default_rng(0)
    digest = rows.plain @ random.random(rows.plain.shape[1])
    for own in (*rows.positions, 0.0 if rows.offsets is None else rows.offsets):
        digest += random.random() * own
    return digest


def _entropy(values: Floats) -> float:
    return float(entr(np.unique_counts(values).counts / len(values)).sum())
