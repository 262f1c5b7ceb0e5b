"""The elastic net has a strength and bounds for each row of coefficients.

It is separable, so the coordinate, active-set and interior-point methods can work on its arrays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.runtime.compile import helper, kernel


class Box(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def open(cls, size: int) -> Box:
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    def subset(self, kept: Array) -> Box:
        return Box(self.low[kept], self.high[kept])


@dataclass(frozen=True)
class ElasticNetPenalty(Penalty):
    """The penalty is `sum(l1 * |coef| + l2 * coef**2 / 2)`, where both strengths are columns."""

    l1: Floats
    l2: Floats
    box: Box | None = None

    @classmethod
    def uniform(cls, l1: float, l2: float, width: int, last: float = 1.0) -> ElasticNetPenalty:
        """Return equal strengths, with the last coefficient first multiplied by `last`."""
        columns = [np.full((width, 1), float(s)) if s else np.zeros((width, 1)) for s in (l1, l2)]
        columns[0][-1] *= last
        columns[1][-1] *= last**2
        return cls(columns[0], columns[1])

    is_separable = True

    @cached_property
    def is_smooth(self) -> bool:
        return self.box is None and not self.l1.any()

    @cached_property
    def is_costless(self) -> bool:
        return not (self.l2.any() or self.l1.any())

    @cached_property
    def penalised(self) -> Mask:
        return np.logical_or(self.l1[:, 0], self.l2[:, 0])

    @cached_property
    def is_free(self) -> Mask:
        if self.box is None:
            return ~self.penalised
        return ~self.penalised & np.isinf(self.box.high - self.box.low)

    @cached_property
    def bounds(self) -> Box:
        """This is the box, or an open one if there is none."""
        return self.box or Box.open(len(self.l1))

    @cached_property
    def hessian_diagonal(self) -> Floats:
        return self.l2

    def hessian_product(self, coef: Floats) -> Floats:
        return self.l2 * coef

    def add_hessian(self, block: Floats) -> None:
        block.flat[:: len(block) + 1] += self.l2[:, 0]

    def value(self, coef: Floats) -> float:
        squares = float(np.einsum("jk,jk,j->", coef, coef, self.l2[:, 0]))
        return squares / 2 + self.nonsmooth_value(coef)

    def nonsmooth_value(self, coef: Floats) -> float:
        return 0.0 if self.is_smooth else float((self.l1 * np.abs(coef)).sum())

    def nonsmooth_change(self, before: Floats, after: Floats) -> float:
        # The difference of two sums would round a small change away.
        return float((self.l1 * (np.abs(after) - np.abs(before))).sum())

    def prox(self, coef: Floats, step: float) -> Floats:
        if step:
            coef = coef - coef.clip(-step * self.l1, step * self.l1)
        if self.box is None:
            return coef
        return coef.clip(self.box.low[:, None], self.box.high[:, None])

    def conjugate(self, gradient: Floats) -> tuple[float, float]:
        if self.is_smooth:
            return 1.0, float(np.einsum("jk,jk,j->", gradient, gradient, self._inverse_l2)) / 2
        zeros = np.zeros(gradient.shape)
        return self.fenchel_gap(zeros, gradient, zeros)

    def scaled(self, factor: float | Floats, unit: float = 1.0) -> ElasticNetPenalty:
        box = self.box and Box(self.box.low / unit, self.box.high / unit)
        return ElasticNetPenalty(self.l1 * (factor / unit), self.l2 * factor, box)

    def isotropic_strength(self, n_features: int) -> float | None:
        strengths = self.l2[:n_features]
        return float(strengths[0, 0]) if self.is_smooth and not np.ptp(strengths) else None

    def subset(self, kept: Indices) -> ElasticNetPenalty:
        box = self.box and self.box.subset(kept)
        is_bounded = box is not None and np.isfinite(box).any()
        return ElasticNetPenalty(self.l1[kept], self.l2[kept], box if is_bounded else None)

    def fenchel_gap(self, coef: Floats, gradient: Floats, errors: Floats) -> tuple[float, float]:
        """Return the share of `conjugate`, and the penalty's part of the duality gap.

        The part is `value(coef) + conjugate + share * gradient . coef`, which is summed term by
        term so that nothing large cancels. Each entry of the gradient may be off by its error.
        """
        coef, gradient, errors = map(np.ascontiguousarray, (coef, gradient, errors))
        return _fenchel_gap(coef, gradient, errors, self.l1, self.l2, self.bounds)

    def balancing(self, coef: Floats, gradient: Floats) -> Floats:
        """Return the nearest gradient of a loss at which these coefficients would be optimal."""
        balanced = np.empty(coef.shape)
        coef, gradient = map(np.ascontiguousarray, (coef, gradient))
        _balance(coef, gradient, self.l1, self.l2, self.bounds, balanced)
        return balanced

    def violation(self, gradient: Floats) -> Floats:
        """Return each feature's gradient over its L1 strength. Above 1, it cannot stay at zero."""
        if self.box is not None:
            room = np.where(gradient < 0, self.box.high[:, None], self.box.low[:, None])
            gradient = gradient * (room != 0)
        size = np.abs(gradient[:, 0]) if gradient.shape[1] == 1 else np.abs(gradient).max(axis=1)
        return size / (self.l1[:, 0] + 1e-150)

    @cached_property
    def _inverse_l2(self) -> Floats:
        return np.divide(1, self.l2[:, 0], out=np.zeros(len(self.l2)), where=self.l2[:, 0] > 0)


@helper
def soft_threshold(value: float, threshold: float) -> float:
    """Return the proximal map of the L1 part."""
    return max(value - threshold, 0.0) + min(value + threshold, 0.0)


@kernel
def _fenchel_gap(
    coef: Floats, gradient: Floats, errors: Floats, l1: Floats, l2: Floats, box: Box
) -> tuple[float, float]:
    share, total = 1.0, 0.0
    for j in range(len(coef)):
        for k in range(coef.shape[1] if l2[j, 0] == 0 < l1[j, 0] else 0):
            up = errors[j, k] - gradient[j, k] if box.high[j] == np.inf else 0.0
            down = errors[j, k] + gradient[j, k] if box.low[j] == -np.inf else 0.0
            if share * max(up, down) > l1[j, 0]:
                share = l1[j, 0] / max(up, down)
    for j in range(len(coef)):
        for k in range(coef.shape[1]):
            value, worst = coef[j, k], -np.inf
            for error in (-errors[j, k], errors[j, k]):
                slope = share * (error - gradient[j, k])
                left = soft_threshold(slope, l1[j, 0])
                end = box.high[j] if left > 0 else box.low[j]
                best = left / l2[j, 0] if l2[j, 0] else end if left and abs(end) < np.inf else 0.0
                best = min(max(best, box.low[j]), box.high[j])
                gain = (slope - l2[j, 0] * (best + value) / 2) * (best - value)
                worst = max(worst, gain - l1[j, 0] * (abs(best) - abs(value)))
            total += worst
    return share, total


@kernel
def _balance(coef: Floats, gradient: Floats, l1: Floats, l2: Floats, box: Box, out: Floats) -> None:
    for j in range(len(coef)):
        for k in range(coef.shape[1]):
            value, ridge = coef[j, k], l2[j, 0] * coef[j, k]
            least = -ridge - (l1[j, 0] if value >= 0 else -l1[j, 0])
            most = -ridge + (l1[j, 0] if value <= 0 else -l1[j, 0])
            out[j, k] = max(gradient[j, k], least) if value < box.high[j] else gradient[j, k]
            out[j, k] = min(out[j, k], most) if value > box.low[j] else out[j, k]
