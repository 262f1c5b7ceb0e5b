"""The multiclass hinge: how far the worst rival's score, plus a margin of one, exceeds the own.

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
    return np.column_stack([codes, 1.0 * (codes[:, None] != np.arange(n_classes))])


@record
class CrammerSinger(NamedTuple):
    outputs: int
    softness: float = 0.0
    has_pieces: bool = True

    def differentiate(self, y: Floats, weights: Floats, scores: Floats, curvature: Floats) -> float:
        total, bend = 0.0, 1 / max(self.softness, 1e-150)
        for i in range(len(y)):
            own, pulls, slopes = int(y[i, 0]), curvature[i], scores[i]
            for k in range(self.outputs):
                pulls[k] = scores[i, k] + y[i, k + 1] - (scores[i, own] + y[i, own + 1])
            _best_slopes(pulls, own, self.softness, slopes)
            for k in range(self.outputs):
                total += weights[i] * slopes[k] * (pulls[k] - self.softness * slopes[k] / 2)
                is_curved = slopes[k] > -1 if k == own else slopes[k] > 0
                curvature[i, k] = weights[i] * bend * max(is_curved, (k == own) * CAPPED_CURVATURE)
                scores[i, k] = weights[i] * slopes[k]
        return total

    def dual_step(
        self,
        y: Floats,
        scores: Floats,
        stiffness: float,
        anchor: Floats,
        slopes: Floats,
        scratch: Floats,
    ) -> None:
        pulls = scratch[0]
        for k in range(self.outputs):
            pulls[k] = scores[k] + y[k + 1] + stiffness * slopes[k]
        _best_slopes(pulls, int(y[0]), self.softness + stiffness, slopes)
        for k in range(self.outputs):
            anchor[k] = pulls[k] - y[k + 1] - stiffness * slopes[k]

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
def _best_slopes(pulls: Floats, own: int, softness: float, slopes: Floats) -> None:
    """A projection on the simplex, by raising a level until it drops no more classes."""
    classes, best = len(pulls), own
    for k in range(classes):
        best = k if pulls[k] > pulls[best] else best
        slopes[k] = 0.0
    if best == own:
        return
    if softness == 0:
        slopes[best], slopes[own] = 1.0, -1.0
        return
    level, count = max(pulls[own] - pulls[best], -softness), classes + 1
    while True:
        has_own = pulls[own] - pulls[best] + softness > level
        kept, total = int(has_own), pulls[own] - pulls[best] if has_own else -softness
        for k in range(classes):
            if k != own and pulls[k] - pulls[best] >= level:
                kept, total = kept + 1, total + (pulls[k] - pulls[best])
        if kept >= count:
            break
        level, count = total / kept, kept
    mass = 0.0
    for k in range(classes):
        slopes[k] = max(pulls[k] - pulls[best] - level, 0.0) / softness if k != own else 0.0
        mass += slopes[k]
    slopes[own] = -mass if has_own else -1.0
