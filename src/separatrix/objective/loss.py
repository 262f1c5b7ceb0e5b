"""A loss is a function of a label and a raw score, and of nothing else.

A loss is a NamedTuple marked `@record` that satisfies `ElementwiseLoss`. Its `value`, `gradient`
and `curvature` are written once, and run on single numbers in kernels and on whole arrays from
Python. That is all that Newton's method needs. A loss that is not a record runs on arrays alone.
The other protocols here are optional: a loss declares one by having its members, and no solver is
chosen that needs one which the loss lacks.

A loss of several scores overrides `differentiate` and `dual_step` with methods of its own.
The gradient of a row's loss with respect to its scores is called that row's *slopes*.
"""

from typing import NamedTuple, Protocol, Self, TypeGuard

import numpy as np

from separatrix.runtime.arrays import Floats, Indices, Mask, Values
from separatrix.runtime.compile import is_record, kernel, overridable


class Loss(Protocol):
    """Every loss has these members."""

    @property
    def outputs(self) -> int:
        """Each row has this number of scores."""

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        """Return the scores of the best model that has only an intercept."""


class ElementwiseLoss(Loss, Protocol):
    """Such a loss is written on numbers and arrays alike, and so runs on a device too."""

    def value(self, y: Values, score: Values) -> Values: ...

    def gradient(self, y: Values, score: Values) -> Values: ...

    def curvature(self, y: Values, score: Values) -> Values | float: ...


class DualLoss(Loss, Protocol):
    """Such a loss has a convex conjugate, which duality gaps and dual coordinate ascent need."""

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        """Return `max(slopes * scores - value)` for each row."""


class Pieces(NamedTuple):
    """A loss is the largest of `tilts * score + heights`, or with softness a sum of squares.

    The arrays have a row for each piece. With no tilts, piece k is class k's score less the own.
    """

    tilts: Floats | None
    heights: Floats
    softness: float

    def values(self, scores: Floats) -> Floats:
        """Return each piece's value, up to a constant for each row."""
        return self.heights + (scores.T if self.tilts is None else self.tilts * scores.T)

    def kinds(self) -> Indices:
        """Return a number for each row, shared by the rows whose pieces have the same tilts."""
        return self.heights.argmin(axis=0) if self.tilts is None else 1 * (self.tilts[0] > 0)


class PiecewiseLoss(DualLoss, Protocol):
    """Such a loss has flat, linear and quadratic pieces, whose corners stall Newton's method."""

    @property
    def softness(self) -> float:
        """This is the reciprocal of the quadratic pieces' curvature, or 0 if there are kinks."""

    @property
    def has_pieces(self) -> bool:
        """This says whether `pieces` can describe the loss."""

    def pieces(self, y: Floats) -> Pieces: ...

    def softened(self, y: Floats, slopes: Floats, extra: float) -> tuple[Self, Floats]:
        """Return the loss and labels whose multipliers are also drawn toward these slopes."""


class ResidualLoss(DualLoss, Protocol):
    """Such a loss depends on `y - score` alone, so targets may be shifted and rescaled."""

    def rescaled(self, unit: float) -> tuple[Self, int]:
        """Return a loss and a degree such that `value(unit * r) = unit**degree * loss.value(r)`."""


class MarginLoss(Loss, Protocol):
    """Such a loss falls for ever as margins grow, so a fit may have no optimum."""

    def margins(self, y: Floats, scores: Floats) -> Floats:
        """Return how far each row's own class is ahead of each rival."""

    def outcomes(self, y: Floats) -> Mask:
        """Return sets of rows, in columns. A feature that one of them lacks separates."""


class ShiftableLoss(Loss, Protocol):
    """Such a loss can take a known part of each score into its labels and weights."""

    def shifted(self, y: Floats, weights: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the labels and weights whose loss at a score is the loss at `score + offsets`."""


def can_shift(loss: Loss) -> TypeGuard[ShiftableLoss]:
    return hasattr(loss, "shifted")


def is_elementwise(loss: Loss) -> TypeGuard[ElementwiseLoss]:
    return hasattr(loss, "curvature")


def has_conjugate(loss: Loss) -> TypeGuard[DualLoss]:
    return hasattr(loss, "conjugate")


def is_piecewise(loss: Loss) -> TypeGuard[PiecewiseLoss]:
    return hasattr(loss, "pieces")


def is_residual(loss: Loss) -> TypeGuard[ResidualLoss]:
    return getattr(loss, "is_residual", False)


def can_rescale(loss: Loss) -> TypeGuard[ResidualLoss]:
    return hasattr(loss, "rescaled")


def has_margins(loss: Loss) -> TypeGuard[MarginLoss]:
    return hasattr(loss, "margins")


def softness_of(loss: Loss) -> float | None:
    """Return the `softness` by which a loss bounds its slopes, or None if it declares none.

    A loss that declares it is never negative. Its curvature is at most `1 / softness`, or with a
    softness of 0, its slopes are at most 1 in size.
    """
    return getattr(loss, "softness", None)


@overridable
def differentiate(
    loss: ElementwiseLoss, y: Floats, weights: Floats, scores: Floats, curvature: Floats
) -> float:
    """Return the weighted loss, turn `scores` into weighted slopes, and fill `curvature`."""
    total = 0.0
    flat_scores, flat_curvature = scores.flat, curvature.flat
    for i in range(len(y)):
        label, weight, score = y[i], weights[i], flat_scores[i]
        total += weight * loss.value(label, score)
        flat_scores[i] = weight * loss.gradient(label, score)
        flat_curvature[i] = weight * loss.curvature(label, score)
    return total


@overridable
def dual_step(
    loss: ElementwiseLoss,
    y: float,
    scores: Floats,
    step: float,
    prox: Floats,
    slopes: Floats,
    work: Floats,
) -> None:
    """Maximise the dual over one row: solve `prox = scores - step * (new - slopes)`.

    So `prox` is the loss's proximal point for this step size. The new slopes are the loss's there,
    and are feasible whatever the accuracy. `prox` holds a first guess; it and `slopes` are
    overwritten. `work` has three rows of scratch.
    """
    # Newton's method runs in a bracket. The residual rises at least as fast as the guess, so the
    # root lies between the guess and the guess less its residual.
    guess, target = prox[0], scores[0] + step * slopes[0]
    low, high, enough, slope = -np.inf, np.inf, 0.0, 0.0
    for attempt in range(60):
        slope = loss.gradient(y, guess)
        residual = guess + step * slope - target
        if attempt == 0:
            enough = 0.1 * abs(residual) + 1e-12
        if abs(residual) <= enough:
            break
        low = max(low, guess - max(residual, 0.0))
        high = min(high, guess - min(residual, 0.0))
        guess -= residual / (1.0 + step * loss.curvature(y, guess))
        if attempt % 4 == 3 or not low <= guess <= high:
            guess = (low + high) / 2
    prox[0], slopes[0] = guess, slope


def loss_and_slopes(
    loss: Loss, y: Floats, weights: Floats, scores: Floats, curvature: Floats | None = None
) -> float:
    """Return the weighted loss, and overwrite `scores` with the weighted slopes.

    A record's curvature is written to any array that is given for it.
    """
    if is_record(type(loss)):
        room = np.empty((128, loss.outputs)) if curvature is None else curvature
        return _differentiate_tiles(loss, y, weights, scores, room)
    value, scores[:] = on_arrays(loss, y, weights, scores)
    return value


def on_arrays(loss: Loss, y: Floats, weights: Floats, scores: Floats) -> tuple[float, Floats]:
    """Return the weighted loss and slopes, by arithmetic on whole arrays of any library."""
    assert is_elementwise(loss)
    y, weights = y[:, None], weights[:, None]
    return float((weights * loss.value(y, scores)).sum()), weights * loss.gradient(y, scores)


@kernel
def _differentiate_tiles(
    loss: Loss, y: Floats, weights: Floats, scores: Floats, scratch: Floats
) -> float:
    total = 0.0
    for first in range(0, len(y), len(scratch)):
        rows = slice(first, first + len(scratch))
        total += differentiate(loss, y[rows], weights[rows], scores[rows], scratch)
    return total
