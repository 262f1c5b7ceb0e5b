"""These are the smooth losses of one score, and the perceptron's."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from separatrix.runtime.arrays import Floats, Mask, Values
from separatrix.runtime.compile import record
from separatrix.runtime.intrinsics import sigmoid, softplus


@record
class Logistic(NamedTuple):
    """The loss is `log(1 + exp(-y score))`, for labels -1 and +1."""

    outputs: int = 1
    softness: float = 4.0

    def value(self, y: Values, score: Values) -> Values:
        return softplus(-(y * score))

    def gradient(self, y: Values, score: Values) -> Values:
        return -y * sigmoid(-(y * score))

    def curvature(self, y: Values, score: Values) -> Values:
        return sigmoid(y * score) * sigmoid(-(y * score))

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        wrong = np.abs(slopes[:, 0])  # This is the probability given to the other class.
        return -entr(wrong) - entr(1 - wrong)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        negative, positive = weights @ (y < 0), weights @ (y > 0)
        return np.array([math.log(positive) - math.log(negative)])

    def margins(self, y: Floats, scores: Floats) -> Floats:
        return y[:, None] * scores

    def outcomes(self, y: Floats) -> Mask:
        return y[:, None] == np.array([-1.0, 1.0])


@record
class Squared(NamedTuple):
    """The loss is `(y - score)^2 / 2`."""

    outputs: int = 1
    softness: float = 1.0
    is_residual: bool = True

    def value(self, y: Values, score: Values) -> Values:
        return (score - y) * (score - y) / 2

    def gradient(self, y: Values, score: Values) -> Values:
        return score - y

    def curvature(self, y: Values, score: Values) -> float:
        return 1.0

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        return slopes[:, 0] * (y + slopes[:, 0] / 2)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ y / weights.sum()])

    def rescaled(self, unit: float) -> tuple[Self, int]:
        return self, 2


@record
class Mistake(NamedTuple):
    """The perceptron's loss is `max(0, -y score)`. A zero score is a mistake, so it can start."""

    outputs: int = 1

    def value(self, y: Values, score: Values) -> Values:
        return np.fmax(-(y * score), 0.0)

    def gradient(self, y: Values, score: Values) -> Values:
        return -y * (y * score <= 0)

    def curvature(self, y: Values, score: Values) -> Values:
        return 0 * score

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.zeros(1)
