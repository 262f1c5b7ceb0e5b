"""The losses of support vector machines share one formula.

A row's excess is how far its score falls short of its label (one-sided, for labels -1 and +1) or
lies outside a tube around it. The loss is

    max(a * excess - softness * a**2 / 2)   over   0 <= a <= cap,

and the best a is the row's multiplier. No softness gives the hinge; no cap, its square; both
together round the hinge's corner.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from separatrix.objective.loss import Pieces
from separatrix.runtime.arrays import Floats, Values
from separatrix.runtime.compile import record

# A capped row has no curvature, but a model with none at all has no minimum.
CAPPED_CURVATURE = 1e-7
LEAST_SOFTNESS = 1e-150


@record
class Slack(NamedTuple):
    one_sided: bool
    epsilon: float
    softness: float
    cap: float
    outputs: int = 1

    @classmethod
    def hinge(cls, squared: bool = False) -> Slack:
        return cls(True, 0.0, 0.5, math.inf) if squared else cls(True, 0.0, 0.0, 1.0)

    @classmethod
    def modified_huber(cls) -> Slack:
        return cls.hinge(squared=True)._replace(cap=4.0)

    @classmethod
    def tube(cls, epsilon: float, squared: bool = False) -> Slack:
        return cls.hinge(squared)._replace(one_sided=False, epsilon=float(epsilon))

    @classmethod
    def huber(cls, epsilon: float) -> Slack:
        return cls(False, 0.0, 1.0, float(epsilon))

    @property
    def is_residual(self) -> bool:
        return not self.one_sided

    @property
    def has_pieces(self) -> bool:
        return self.cap == (math.inf if self.softness else 1)

    def rescaled(self, unit: float) -> tuple[Self, int]:
        narrower = self._replace(epsilon=self.epsilon / unit)
        return (narrower._replace(cap=self.cap / unit), 2) if self.softness else (narrower, 1)

    def side(self, y: Values, score: Values | float) -> Values:
        return np.copysign(1.0, y if self.one_sided else y - score)

    def excess(self, y: Values, score: Values | float) -> Values:
        return np.fmax(self.side(y, score) * (y - score) - self.epsilon, 0.0)

    def multiplier(self, excess: Values, softness: float) -> Values:
        softness = max(softness, LEAST_SOFTNESS)
        return np.fmin(excess / softness, self.cap)

    def value(self, y: Values, score: Values) -> Values:
        excess = self.excess(y, score)
        a = self.multiplier(excess, self.softness)
        return a * (excess - self.softness * a / 2)

    def gradient(self, y: Values, score: Values) -> Values:
        return -self.side(y, score) * self.multiplier(self.excess(y, score), self.softness)

    def curvature(self, y: Values, score: Values) -> Values:
        excess, softness = self.excess(y, score), max(self.softness, LEAST_SOFTNESS)
        is_capped = excess > self.cap * softness
        is_curved = (excess > 0) | (not self.one_sided and self.epsilon == 0)
        return ((is_curved ^ is_capped) + is_capped * CAPPED_CURVATURE) / softness

    def dual_step(
        self, y: float, scores: Floats, step: float, prox: Floats, slopes: Floats, work: Floats
    ) -> None:
        alone = scores[0] + step * slopes[0]  # This is the score without the row's own share.
        a = self.multiplier(self.excess(y, alone), self.softness + step)
        slopes[0] = -self.side(y, alone) * a
        prox[0] = self.score_at(y, slopes[0])

    def score_at(self, y: Values, slope: Values) -> Values:
        """Return the score nearest to the label at which the loss has this slope."""
        return y + self.softness * slope + self.epsilon * np.sign(slope)

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        s = slopes[:, 0]
        return s * (y + self.softness / 2 * s) + self.epsilon * np.abs(s)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        """Return a constant that is near enough to the best for a start."""
        return np.array([weights @ y / weights.sum() if self.softness else 0.0])

    def softened(self, y: Floats, slopes: Floats, extra: float) -> tuple[Self, Floats]:
        """Return the loss and labels whose multipliers are also drawn toward these slopes."""
        return self._replace(softness=self.softness + extra), y - extra * slopes[:, 0]

    def pieces(self, y: Floats) -> Pieces:
        sides = np.sign(y)[None] if self.one_sided else np.array([[1.0], [-1.0]])
        tilts, heights = -sides, sides * y - self.epsilon
        if not self.softness:
            tilts, heights = (np.vstack([each, 0 * each[:1]]) for each in (tilts, heights))
        return Pieces(tilts, heights, self.softness)
