"""A loss that the user writes in NumPy, made safe for the solvers, and checked.

Its three functions take vectors of labels and scores. Nothing else is known of it, so its scale and
its best constant are found by trying it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from separatrix.runtime.arrays import Floats

Function = Callable[[Floats, Floats], ArrayLike]

PARTS = "value", "gradient", "curvature"
_SAMPLE = 500
_LEAST_CURVATURE = 1e-9  # A model with no curvature at all has no minimum.
_STEP = 1e-4  # of a difference quotient, in units of the scores
_DISTANCES = 2.0 ** np.arange(-60, 61)


class OwnLoss(NamedTuple):
    """Labels and scores are in multiples of `unit`, and the loss is divided by `size`."""

    functions: Sequence[Function]
    unit: float = 1.0
    size: float = 1.0
    outputs: int = 1

    @classmethod
    def of(cls, given: object) -> Self:
        """Take an object with the three methods, or the three functions in order."""
        functions = given if isinstance(given, tuple | list) else ()
        if not (functions and all(map(callable, functions))):
            functions = [getattr(given, name, None) for name in PARTS]
        if len(functions) != len(PARTS) or not all(map(callable, functions)):
            raise ValueError(
                "loss must be three functions of (y, score), as in loss=(value, gradient, "
                f"curvature), or an object that has those three methods; got {given!r}."
            )
        return cls(tuple(functions))

    def rescaled(self, unit: float) -> tuple[Self, int]:
        return self._replace(unit=self.unit * unit), 2

    def derivative(self, order: int, y: Floats, score: Floats) -> Floats:
        """Return what the user's function gives, in the shape of the scores."""
        y, score = np.broadcast_arrays(y, score)
        with np.errstate(all="ignore"):  # A trial step may overflow, and is then turned down.
            found = self.functions[order](y.ravel() * self.unit, score.ravel() * self.unit)
        found = np.asarray(found, np.float64)
        if found.shape != (score.size,) and (found.ndim or PARTS[order] != "curvature"):
            raise ValueError(
                f"The loss's {PARTS[order]} must return one number for each row, with no sum or "
                f"mean; for {score.size} rows it returned shape {found.shape}."
            )
        found = found * (self.unit ** (order - 2) / self.size)
        return np.broadcast_to(found, score.size).reshape(score.shape)

    def value(self, y: Floats, score: Floats) -> Floats:
        return np.nan_to_num(self.derivative(0, y, score), nan=1e200).clip(-1e200, 1e200)

    def gradient(self, y: Floats, score: Floats) -> Floats:
        slopes = self.derivative(1, y, score)
        if np.isfinite(slopes).all():
            return slopes.clip(-1e100, 1e100)
        # A formula such as exp(s) / (1 + exp(s)) overflows where the loss itself is finite.
        quotients = (self.value(y, score + _STEP) - self.value(y, score - _STEP)) / (2 * _STEP)
        return np.where(np.isfinite(slopes), slopes, quotients).clip(-1e100, 1e100)

    def curvature(self, y: Floats, score: Floats) -> Floats:
        """Return a positive curvature, so that steps go downhill on a loss that is not convex."""
        return np.fmax(self.derivative(2, y, score), 0.0).clip(max=1e100) + _LEAST_CURVATURE

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        """Return the nearest score to zero at which the loss stops falling, or else zero."""
        slope = self._mean_slope(y, weights)
        downhill = -np.sign(slope(0.0))
        for end in downhill * _DISTANCES[::4]:
            if slope(end) * downhill >= 0:
                return np.array([brentq(slope, 0.0, end, xtol=1e-300, rtol=1e-9, disp=False)])
        return np.zeros(1)

    def natural_units(self, y: Floats, weights: Floats) -> tuple[float, float]:
        """Return a `unit` and a `size` in which scores and slopes are about one.

        The unit is how far scores must leave the best constant for the slope to change much.
        """
        centre, slope = self.best_constant(y, weights)[0], self._mean_slope(y, weights)
        typical = np.average(abs(self.gradient(y, np.full(len(y), centre))), weights=weights)

        def change(distance: float) -> float:
            return slope(centre + distance) - slope(centre - distance)

        much = typical / 2 + change(1e-8 * abs(centre) + 1e-30)  # The centre may be at a kink.
        unit = next((d for d in _DISTANCES[::2] if change(d) > much), 1.0) if typical else 1.0
        return float(unit), float(typical / unit or 1.0)

    def _mean_slope(self, y: Floats, weights: Floats) -> Callable[[float], float]:
        y, weights = _spread_sample(y, weights)
        return lambda score: float(weights @ self.gradient(y, np.full(len(y), score)))

    def coding(self) -> tuple[float, float] | None:
        """Return two labels that the loss draws to either side of a zero score, if it has any."""
        for labels in (0.0, 1.0), (-1.0, 1.0):
            below, above = self.gradient(np.array(labels), np.zeros(2))
            if below > 0 > above:
                return labels
        return None

    def is_of_margins(self) -> bool:
        """Return whether a label of 0 ignores its score, as under a loss of `y * score`."""
        return not self.gradient(np.zeros(4), np.array([-7.0, -0.3, 0.3, 7.0])).any()

    def check(self, y: Floats, weights: Floats) -> None:
        """Compare each derivative with difference quotients, at scores near and far."""
        centre, random = self.best_constant(y, weights)[0], np.random.default_rng(0)
        if not np.isfinite(at_centre := self.derivative(0, y, np.full(len(y), centre))).all():
            label = y[np.isfinite(at_centre).argmin()]
            raise ValueError(f"The loss's value is not finite at y={label:g}, score={centre:g}.")
        unit, y = self.natural_units(y, weights)[0], random.choice(y, _SAMPLE)
        distances = np.geomspace(0.05, 20, _SAMPLE) * random.choice([-1, 1], _SAMPLE)
        for order in 1, 2:
            self._check_derivative(order, y, centre + unit * distances, _STEP * unit)

    def _check_derivative(self, order: int, y: Floats, score: Floats, step: float) -> None:
        scores = score + step * np.array([[-1], [0], [1]])
        below, given = self.derivative(order - 1, y, scores), self.derivative(order, y, scores)
        with np.errstate(all="ignore"):
            quotients = np.diff(below, axis=0) / np.diff(scores, axis=0)
            noise = 1e-12 * (abs(below[1]) + np.nanmedian(abs(below))) / step
            slack = 1e-3 * abs(quotients) + noise + 1e-7 * np.nanmedian(abs(quotients))
            # A kink may spoil the quotient on one side, but not on both.
            is_wrong = (quotients < given.min(0) - slack) | (quotients > given.max(0) + slack)
        is_wrong = is_wrong.all(axis=0)
        # A formula that loses its digits far out is wrong at a few scores, and does no harm.
        if is_wrong.mean() > 0.02:
            at = is_wrong.argmax()
            raise ValueError(
                f"The loss's {PARTS[order]} is not the derivative of its {PARTS[order - 1]} with "
                f"respect to the score. At y={y[at]:g}, score={score[at]:.4g} it gives "
                f"{given[1, at]:.4g}, where the {PARTS[order - 1]}'s slope is "
                f"{quotients[:, at].mean():.4g}."
            )


def _spread_sample(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return some labels at even quantiles, with the extremes, and weights that sum to 1."""
    if len(y) <= _SAMPLE:
        return y, weights / weights.sum()
    order = np.argsort(y)
    firsts = np.unique(np.r_[np.linspace(0, len(y) - 1, _SAMPLE).astype(int)])
    return y[order[firsts]], np.add.reduceat(weights[order], firsts) / weights.sum()
