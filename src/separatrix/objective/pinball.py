"""The pinball loss, whose best constant is a quantile.

For a residual r = y - score it is `max(a * r - softness * a**2 / 2)` over `q - 1 <= a <= q`, where
q is the quantile. With no softness that is `max(q * r, (q - 1) * r)`.
"""

from typing import NamedTuple, Self

import numpy as np

from separatrix.objective.loss import Pieces
from separatrix.objective.slack import CAPPED_CURVATURE, LEAST_SOFTNESS
from separatrix.runtime.arrays import Floats, Values
from separatrix.runtime.compile import record


@record
class Pinball(NamedTuple):
    quantile: float
    softness: float = 0.0
    outputs: int = 1
    is_residual: bool = True

    @property
    def has_pieces(self) -> bool:
        return not self.softness

    def rescaled(self, unit: float) -> tuple[Self, int]:
        return self._replace(softness=self.softness / unit), 1

    def value(self, y: Values, score: Values) -> Values:
        slope = self.gradient(y, score)
        return slope * (score - y - self.softness * slope / 2)

    def gradient(self, y: Values, score: Values) -> Values:
        slope = (score - y) / max(self.softness, LEAST_SOFTNESS)
        return np.fmin(np.fmax(slope, -self.quantile), 1 - self.quantile)

    def curvature(self, y: Values, score: Values) -> Values:
        slope = self.gradient(y, score)
        is_curved = (slope > -self.quantile) & (slope < 1 - self.quantile)
        return (is_curved + CAPPED_CURVATURE) / max(self.softness, LEAST_SOFTNESS)

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        return slopes[:, 0] * (y + self.softness / 2 * slopes[:, 0])

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        """Return a constant that is near enough to the best for a start."""
        return np.quantile(y[:: 1 + len(y) // 1000], [self.quantile])

    def softened(self, y: Floats, slopes: Floats, extra: float) -> tuple[Self, Floats]:
        return self._replace(softness=self.softness + extra), y - extra * slopes[:, 0]

    def pieces(self, y: Floats) -> Pieces:
        tilts = np.array([[-self.quantile], [1 - self.quantile]])
        return Pieces(tilts, -tilts * y, 0.0)
