"""The one penalty: an elastic net with a strength and bounds for each coefficient's row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper
from separatrix.runtime.lazy import lazy


class Box(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def open(cls, size: int) -> "Box":
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    def subset(self, kept: Array) -> "Box":
        return Box(self.low[kept], self.high[kept])


@dataclass(frozen=True)
class Penalty:
    """sum(l1 * |coef| + l2 * coef**2 / 2). Both are columns; zeros leave a coefficient free."""

    l1: Floats
    l2: Floats
    box: Box | None = None

    @classmethod
    def uniform(cls, l1: float, l2: float, width: int, last: float = 1.0) -> "Penalty":
        """Equal strengths, except that the last coefficient is first multiplied by `last`."""
        columns = [np.full((width, 1), float(s)) if s else np.zeros((width, 1)) for s in (l1, l2)]
        columns[0][-1] *= last
        columns[1][-1] *= last**2
        return cls(columns[0], columns[1])

    @lazy
    def is_smooth(self) -> bool:
        return self.box is None and not self.l1.any()

    @lazy
    def is_absent(self) -> bool:
        return self.is_smooth and not self.l2.any()

    def is_round(self, n_features: int) -> bool:
        """Whether it treats every direction among the features alike."""
        return self.is_smooth and self.l2[:n_features].min() == self.l2[:n_features].max()

    def clip(self, coef: Floats) -> Floats:
        if self.box is None:
            return coef
        return coef.clip(self.box.low[:, None], self.box.high[:, None])

    def value(self, coef: Floats) -> float:
        squares = float(np.einsum("jk,jk,j->", coef, coef, self.l2[:, 0]))
        return squares / 2 + self.kinked_value(coef)

    def conjugate(self, gradient: Floats) -> tuple[float, float]:
        """The largest share of a loss's gradient that it can balance, and its conjugate there.

        Free coefficients are taken to be balanced already.
        """
        if self.is_smooth or (self.box is None and self.l2[self.l1 > 0].all()):
            left = gradient if self.is_smooth else gradient - gradient.clip(-self.l1, self.l1)
            return 1.0, float(np.einsum("jk,jk,j->", left, left, self._inverse_l2)) / 2
        if self.box is None and not self.l2.any():
            return 1 / float(self.violation(gradient * (self.l1 > 0)).max(initial=1.0)), 0.0
        low, high = (each[:, None] for each in self.box or Box.open(len(self.l1)))
        ends = np.where(gradient < 0, high, low)
        is_endless = np.isinf(ends) & (self.l2 == 0)
        excess = np.abs(gradient) / np.where(is_endless & (self.l1 > 0), self.l1, np.inf)
        share = 1 / float(excess.max(initial=1.0))
        pulls = -share * gradient
        left = (pulls - pulls.clip(-self.l1, self.l1)) * ~is_endless
        best = np.where(self.l2 > 0, left * self._inverse_l2[:, None], np.where(left, ends, 0))
        best = self.clip(best)
        return share, float(np.vdot(pulls, best)) - self.value(best)

    @lazy
    def _inverse_l2(self) -> Floats:
        return np.divide(1, self.l2[:, 0], out=np.zeros(len(self.l2)), where=self.l2[:, 0] > 0)

    def kinked_value(self, coef: Floats) -> float:
        """The L1 part."""
        return 0.0 if self.is_smooth else float((self.l1 * np.abs(coef)).sum())

    def kinked_change(self, before: Floats, after: Floats) -> float:
        """Term by term, since the difference of two sums would round a small change away."""
        return 0.0 if self.is_smooth else float((self.l1 * (np.abs(after) - np.abs(before))).sum())

    def violation(self, gradient: Floats) -> Floats:
        """For each feature held at zero, its pull as a multiple of what the L1 part can hold."""
        if self.box is not None:
            room = np.where(gradient < 0, self.box.high[:, None], self.box.low[:, None])
            gradient = gradient * (room != 0)
        pull = np.abs(gradient[:, 0]) if gradient.shape[1] == 1 else np.abs(gradient).max(axis=1)
        return pull / (self.l1[:, 0] + 1e-150)

    def subset(self, kept: Indices) -> "Penalty":
        return Penalty(self.l1[kept], self.l2[kept], self.box and self.box.subset(kept))

    def times(self, l1: float | Floats, l2: float | Floats) -> "Penalty":
        return Penalty(self.l1 * l1, self.l2 * l2, self.box)


@helper
def soft_threshold(value: float, threshold: float) -> float:
    """The proximal map of the L1 part."""
    return max(value - threshold, 0.0) + min(value + threshold, 0.0)
