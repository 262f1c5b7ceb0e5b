"""The multiclass hinge is how far the best rival's score, plus its margin, exceeds the own.

It is `max(slopes . (scores + margins) - softness * |slopes|^2 / 2)`, where the slopes are any
probabilities less one at the own class. A row's label is its class, then its margin for each
class. Curvature is stored as for the softmax.
"""

from typing import NamedTuple, Self

import numpy as np

from separatrix.objective.loss import Pieces
from separatrix.objective.slack import CAPPED_CURVATURE
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, record


def with_margins(codes: Indices, n_classes: int) -> Floats:
    """Return each row's class, followed by its margin for each class."""
    return np.column_stack([codes, 1.0 * (codes[:, None] != np.arange(n_classes))])


@record
class CrammerSinger(NamedTuple):
    outputs: int
    softness: float = 0.0
    has_pieces: bool = True

    def differentiate(self, y: Floats, weights: Floats, scores: Floats, curvature: Floats) -> float:
        total, scale = 0.0, 1 / max(self.softness, 1e-150)
        for i in range(len(y)):
            own, gains, slopes = int(y[i, 0]), curvature[i], scores[i]
            for k in range(self.outputs):
                gains[k] = scores[i, k] + y[i, k + 1] - (scores[i, own] + y[i, own + 1])
            _best_slopes(gains, own, self.softness, slopes)
            for k in range(self.outputs):
                total += weights[i] * slopes[k] * (gains[k] - self.softness * slopes[k] / 2)
                is_curved = slopes[k] > -1 if k == own else slopes[k] > 0
                curvature[i, k] = weights[i] * scale * max(is_curved, (k == own) * CAPPED_CURVATURE)
                scores[i, k] = weights[i] * slopes[k]
        return total

    def dual_step(
        self, y: Floats, scores: Floats, step: float, prox: Floats, slopes: Floats, work: Floats
    ) -> None:
        gains = work[0]
        for k in range(self.outputs):
            gains[k] = scores[k] + y[k + 1] + step * slopes[k]
        _best_slopes(gains, int(y[0]), self.softness + step, slopes)
        for k in range(self.outputs):
            prox[k] = gains[k] - y[k + 1] - step * slopes[k]

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        return np.einsum("ik,ik->i", slopes, self.softness / 2 * slopes - y[:, 1:])

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.zeros(self.outputs)

    def softened(self, y: Floats, slopes: Floats, extra: float) -> tuple[Self, Floats]:
        shifted = np.column_stack([y[:, 0], y[:, 1:] + extra * slopes])
        return self._replace(softness=self.softness + extra), shifted

    def pieces(self, y: Floats) -> Pieces:
        return Pieces(None, np.ascontiguousarray(y[:, 1:].T), 0.0)


@helper
def _best_slopes(gains: Floats, own: int, softness: float, slopes: Floats) -> None:
    """Project the classes' gains on the simplex, by raising a level until it drops no more."""
    classes, best = len(gains), own
    for k in range(classes):
        best = k if gains[k] > gains[best] else best
        slopes[k] = 0.0
    if best == own:
        return
    if softness == 0:
        slopes[best], slopes[own] = 1.0, -1.0
        return
    level, count = max(gains[own] - gains[best], -softness), classes + 1
    while True:
        has_own = gains[own] - gains[best] + softness > level
        kept, total = int(has_own), gains[own] - gains[best] if has_own else -softness
        for k in range(classes):
            if k != own and gains[k] - gains[best] >= level:
                kept, total = kept + 1, total + (gains[k] - gains[best])
        if kept >= count:
            break
        level, count = total / kept, kept
    mass = 0.0
    for k in range(classes):
        slopes[k] = max(gains[k] - gains[best] - level, 0.0) / softness if k != own else 0.0
        mass += slopes[k]
    slopes[own] = -mass if has_own else -1.0
