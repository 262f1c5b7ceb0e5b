"""Tweedie's distributions have a variance of `mean**power`: 1 is Poisson's, and 2 is the gamma.

With a = 2 - power, b = 1 - power and r = log(mean / y), half the deviance of a positive y is

    y**a * (expm1(a r) / a - expm1(b r) / b),

where a zero a or b leaves r itself. This form keeps its digits however large the counts, which the
likelihood's usual one does not.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.objective.family import GAUSSIAN, IDENTITY, Family, Link
from separatrix.objective.loss import Loss
from separatrix.runtime.arrays import Floats, Mask, Values
from separatrix.runtime.compile import record
from separatrix.runtime.intrinsics import exp, expm1, log, select

_LARGEST_EXPONENT = 300.0  # A trial step beyond it still has a finite loss, and is turned down.
_TINY = 1e-300


@record
class Tweedie(NamedTuple):
    """The loss is half the deviance, and the score is the logarithm of the mean."""

    power: float
    outputs: int = 1

    def growth(self, rate: float, r: Values) -> Values:
        """Return `expm1(rate * r) / rate`, or its limit. A branch would keep the loop scalar."""
        rate = rate + 1e-100 * (rate == 0)
        return expm1(rate * r) * (1 / rate)

    def factors(self, y: Values, score: Values) -> tuple[Values, Values, Values]:
        """Return `|y|**a` and the two growths from `|y|` to the mean, which stands for a zero y."""
        limit = _LARGEST_EXPONENT / (abs(self.power - 1.5) + 0.5)
        score = select(score > limit, limit, select(score < -limit, -limit, score))
        level = select(y == 0, score, log(select(y == 0, 1.0, abs(y))))
        a, b = 2 - self.power, 1 - self.power
        return exp(a * level), self.growth(a, score - level), self.growth(b, score - level)

    def value(self, y: Values, score: Values) -> Values:
        size, first, second = self.factors(y, score)
        # A power below 2 allows a y of zero, and one of 0 or less a negative y.
        a, b = 2 - self.power + (self.power == 2), 1 - self.power + (self.power == 1)
        others = first + 1 / a + select(y < 0, second + 1 / b + (self.power == 0) / 2, 0.0)
        return size * select(y > 0, first - second, others)

    def gradient(self, y: Values, score: Values) -> Values:
        size, first, second = self.factors(y, score)
        first, second = (2 - self.power) * first, (1 - self.power) * second
        return size * select(y > 0, first - second, first + select(y < 0, 2 + second, 1.0))

    def curvature(self, y: Values, score: Values) -> Values:
        """Outside powers 1 to 2 the loss is not convex, so this is the curvature's expectation."""
        size, first, second = self.factors(y, score)
        first, second = 1 + (2 - self.power) * first, 1 + (1 - self.power) * second
        share = (self.power - 1) * (abs(self.power - 1.5) <= 0.5)
        return size * abs((1 - share) * first + share * select(y > 0, second, 0.0))

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        mean = float(weights @ np.maximum(y, 0) / weights.sum())
        return np.array([math.log(mean) if mean else 0.0])

    def shifted(self, y: Floats, weights: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        return y * np.exp(-offsets), weights * np.exp((2 - self.power) * offsets)

    def margins(self, y: Floats, scores: Floats) -> Floats:
        """A zero gains for ever as its score falls. Any other row loses if its score moves far."""
        return np.column_stack([-scores, np.where(y[:, None] > 0, scores, -scores)])

    def outcomes(self, y: Floats) -> Mask:
        return y[:, None] > 0


class OnMean(NamedTuple):
    """This is Tweedie's loss where the score is the mean itself, which must stay positive."""

    power: float
    outputs: int = 1

    def value(self, y: Values, score: Values) -> Values:
        inside = Tweedie(self.power).value(y, np.log(np.maximum(score, _TINY)))
        return select(score > 0, inside, 1e200)

    def gradient(self, y: Values, score: Values) -> Values:
        return (score - y) * self.curvature(y, score)

    def curvature(self, y: Values, score: Values) -> Values:
        return select(score > 0, score, 1.0) ** -self.power

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.exp(Tweedie(self.power).best_constant(y, weights))


def _mean_of(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, 709.0))  # The largest finite mean stands for any above it.


LOG = Link("log", _mean_of)


def tweedie(power: float, link: str = "log") -> Family:
    """Return the family whose variance is `mean**power`, with a "log" or an "identity" link."""
    if link == "identity" and power == 0:
        return GAUSSIAN
    name = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
    loss: Loss = Tweedie(float(power)) if link == "log" else OnMean(float(power))
    return Family(name, loss, LOG if link == "log" else IDENTITY, 1.0 if power == 1 else None)


def unit_deviance(power: float, y: Floats, means: Floats) -> Floats:
    """Return each row's deviance. Unless the power is 0, a mean must not be negative."""
    if power == 0:
        return (y - means) ** 2
    return 2 * Tweedie(float(power)).value(y, np.log(np.maximum(means, _TINY)))


def is_outside(power: float, y: Floats | float) -> Mask:
    """Return which targets the family cannot have."""
    return np.less_equal(y, 0) if power >= 2 else np.less(y, 0 if power > 0 else -np.inf)
