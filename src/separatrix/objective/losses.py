"""Losses: functions of a label and a raw score, and of nothing else.

A loss of one score is a NamedTuple with `value`, `slope` and `curvature` (and `conjugate`, for
the dual solver), marked `@scalar_loss`. The same bodies run on whole arrays from Python and on
single numbers in kernels. The decorator adds the two forms that solvers call.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import entr

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import Class, kernel, record
from separatrix.runtime.intrinsics import sigmoid, softplus


class Loss(Protocol):
    """What solvers ask of a loss. Scores and slopes have a column for each output."""

    @property
    def outputs(self) -> int: ...

    def differentiate(self, y: Floats, weights: Floats, scores: Floats, curvature: Floats) -> float:
        """Return the weighted loss, turn `scores` into weighted slopes, and fill `curvature`."""

    def dual_step(
        self,
        y: float,
        scores: Floats,
        stiffness: float,
        anchor: Floats,
        slopes: Floats,
        scratch: Floats,
    ) -> None:
        """Solve `anchor = scores - stiffness * (slope(anchor) - slopes)` for one row.

        This maximises the dual over that row. `anchor` holds a first guess; it and `slopes` are
        overwritten. Whatever the accuracy, the new slopes are feasible.
        """

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        """The convex conjugate, `max(slopes * scores - value)`, of each row."""

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        """The scores of the best model that has only an intercept."""

    def margins(self, y: Floats, scores: Floats) -> Floats:
        """How far each row's own class is ahead of each rival."""


def differentiate_rows(loss: Loss, y: Floats, weights: Floats, scores: Floats) -> float:
    """`loss.differentiate` from Python: return the weighted loss, and turn scores into slopes."""
    return _differentiate_tiles(loss, y, weights, scores, np.empty((128, loss.outputs)))


@kernel
def _differentiate_tiles(
    loss: Loss, y: Floats, weights: Floats, scores: Floats, scratch: Floats
) -> float:
    total = 0.0
    for first in range(0, len(y), len(scratch)):
        last = first + len(scratch)
        total += loss.differentiate(y[first:last], weights[first:last], scores[first:last], scratch)
    return total


def _differentiate(
    loss: Any, y: Floats, weights: Floats, scores: Floats, curvature: Floats
) -> float:
    total = 0.0
    flat_scores, flat_curvature = scores.flat, curvature.flat
    for i in range(len(y)):
        label, weight, score = y[i], weights[i], flat_scores[i]
        total += weight * loss.value(label, score)
        flat_scores[i] = weight * loss.slope(label, score)
        flat_curvature[i] = weight * loss.curvature(label, score)
    return total


def _dual_step(
    loss: Any,
    y: float,
    scores: Floats,
    stiffness: float,
    anchor: Floats,
    slopes: Floats,
    scratch: Floats,
) -> None:
    # Newton's method in a bracket. The residual rises at least as fast as the guess, so the root
    # lies between the guess and the guess less its residual.
    guess, target = anchor[0], scores[0] + stiffness * slopes[0]
    low, high, enough, slope = -np.inf, np.inf, 0.0, 0.0
    for attempt in range(60):
        slope = loss.slope(y, guess)
        residual = guess + stiffness * slope - target
        if attempt == 0:
            enough = 0.1 * abs(residual) + 1e-12
        if abs(residual) <= enough:
            break
        low = max(low, guess - max(residual, 0.0))
        high = min(high, guess - min(residual, 0.0))
        guess -= residual / (1.0 + stiffness * loss.curvature(y, guess))
        if attempt % 4 == 3 or not low <= guess <= high:
            guess = (low + high) / 2
    anchor[0], slopes[0] = guess, slope


def scalar_loss(cls: Class) -> Class:
    """Complete a loss of one score, and let kernels call it."""
    cls.differentiate = _differentiate  # type: ignore[attr-defined]
    cls.dual_step = getattr(cls, "dual_step", _dual_step)  # type: ignore[attr-defined]
    return record(cls)


@scalar_loss
class Logistic(NamedTuple):
    """log(1 + exp(-y score)), for labels -1 and +1."""

    outputs: int = 1

    def value(self, y: Any, score: Any) -> Any:
        return softplus(-(y * score))

    def slope(self, y: Any, score: Any) -> Any:
        return -y * sigmoid(-(y * score))

    def curvature(self, y: Any, score: Any) -> Any:
        return sigmoid(y * score) * sigmoid(-(y * score))

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        wrong = np.abs(slopes[:, 0])  # the probability given to the other class
        return -entr(wrong) - entr(1 - wrong)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        negative, positive = weights @ (y < 0), weights @ (y > 0)
        return np.array([math.log(positive) - math.log(negative)])

    def margins(self, y: Floats, scores: Floats) -> Floats:
        return y[:, None] * scores


@scalar_loss
class Squared(NamedTuple):
    """(y - score)^2 / 2."""

    outputs: int = 1

    def value(self, y: Any, score: Any) -> Any:
        return (score - y) * (score - y) / 2

    def slope(self, y: Any, score: Any) -> Any:
        return score - y

    def curvature(self, y: Any, score: Any) -> Any:
        return 1.0

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        return slopes[:, 0] * (y + slopes[:, 0] / 2)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ y / weights.sum()])


@record
class Mistake(NamedTuple):
    """The perceptron's max(0, -y score). A score of zero is a mistake, or it would never start."""

    outputs: int = 1

    def value(self, y: Any, score: Any) -> Any:
        return np.fmax(-(y * score), 0.0)

    def slope(self, y: Any, score: Any) -> Any:
        return -y * (y * score <= 0)
