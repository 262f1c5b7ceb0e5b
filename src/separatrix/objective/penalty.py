"""The one penalty: an elastic net with a strength for each coefficient's row."""

from dataclasses import dataclass

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper
from separatrix.runtime.lazy import lazy


@dataclass(frozen=True)
class Penalty:
    """sum(l1 * |coef| + l2 * coef**2 / 2). Both are columns; zeros leave a coefficient free."""

    l1: Floats
    l2: Floats

    @classmethod
    def uniform(cls, l1: float, l2: float, width: int, last: float = 1.0) -> "Penalty":
        """Equal strengths, except that the last coefficient is first multiplied by `last`."""
        columns = [np.full((width, 1), float(s)) if s else np.zeros((width, 1)) for s in (l1, l2)]
        columns[0][-1] *= last
        columns[1][-1] *= last**2
        return cls(*columns)

    @lazy
    def is_smooth(self) -> bool:
        return not self.l1.any()

    @lazy
    def is_absent(self) -> bool:
        return self.is_smooth and not self.l2.any()

    def value(self, coef: Floats) -> float:
        return float(np.einsum("jk,jk,j->", coef, coef, self.l2[:, 0])) / 2 + self.kinked_value(
            coef
        )

    def conjugate(self, pulls: Floats) -> tuple[float, float]:
        """The largest share of the pulls that the penalty can hold, and its conjugate there.

        The pulls on free coefficients must be zero already.
        """
        share = 1.0
        if not self.is_smooth:
            only_l1 = ((self.l2 == 0) & (self.l1 > 0))[:, 0]
            share = 1 / float(self.violation(pulls)[only_l1].max(initial=1.0))
            pulls = np.maximum(share * np.abs(pulls) - self.l1, 0)
        return share, float(np.einsum("jk,jk,j->", pulls, pulls, self._inverse_l2)) / 2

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
        pull = np.abs(gradient[:, 0]) if gradient.shape[1] == 1 else np.abs(gradient).max(axis=1)
        return (pull + 1e-100) / (self.l1[:, 0] + 1e-150)

    def subset(self, kept: Indices) -> "Penalty":
        return Penalty(self.l1[kept], self.l2[kept])


@helper
def soft_threshold(value: float, threshold: float) -> float:
    """The proximal map of the L1 part."""
    return max(value - threshold, 0.0) + min(value + threshold, 0.0)
