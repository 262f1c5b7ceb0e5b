"""A response says how the target is put to a loss: in units of about one, for its family."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from separatrix.objective.family import categorical
from separatrix.objective.loss import Loss
from separatrix.objective.losses import Squared
from separatrix.objective.pinball import Pinball
from separatrix.objective.tweedie import Tweedie
from separatrix.runtime.arrays import Floats

CLASSES = "classes"
_WILD = 3.5  # standard deviations
_MOST_WILD = 0.02  # of the rows
_HUBER_BAND = 2 * 1.35 * 1.48  # times the median absolute residual


def weighted_quantile(values: Floats, level: float, weights: Floats) -> float:
    # The nudge keeps rounding from deciding where a row's share ends exactly on the level.
    return float(np.quantile(values, level - 1e-9, weights=weights, method="inverted_cdf"))


class Response(NamedTuple):
    family: str
    loss: Loss
    centre: float = 0.0
    unit: float = 1.0
    shift: float = 0.0  # It makes up for the bias that rounding a quantile's corner brings.

    @classmethod
    def of_classes(cls, n_classes: int) -> Self:
        return cls(CLASSES, categorical(n_classes).loss)

    @classmethod
    def of_numbers(
        cls, family: str, power: float, quantile: float, y: Floats, weights: Floats
    ) -> Self:
        """`y` is the target for each unit of any exposure."""
        mean = float(np.average(y, weights=weights))
        if power:
            return cls(family, Tweedie(power), unit=mean)
        centre = mean if family == "gaussian" else weighted_quantile(y, 0.5, weights)
        unit = float(np.average(np.abs(y - centre), weights=weights))
        loss: Loss = Squared() if family == "gaussian" else Pinball(quantile, 1.0)
        return cls(family, loss, centre, unit if unit > 1e-14 * abs(centre) else 1.0)

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.loss, Tweedie)

    def coded(self, y: Floats, weights: Floats, offsets: Floats | None) -> tuple[Floats, Floats]:
        """Return the labels and weights that the loss takes, which absorb any offsets."""
        if self.family == CLASSES:
            return (2.0 * y - 1 if self.loss.outputs == 1 else 1.0 * y), weights
        y = (y - self.centre) / self.unit + self.shift
        if isinstance(self.loss, Tweedie) and offsets is not None:
            return self.loss.shifted(y, weights, offsets)
        return y, weights

    def to_scale(self) -> tuple[float, float]:
        """Return the factor and the shift that take scores to the link's scale in y's units."""
        return (1.0, np.log(self.unit)) if self.has_log_link else (self.unit, self.centre)

    def means(self, scores: Floats) -> Floats:
        """Return the predictions of the coded targets."""
        return np.exp(scores.clip(max=300)) if self.has_log_link else scores

    def rounded(self, y: Floats, weights: Floats, scores: Floats, share: float) -> Self:
        """Return the response with any corner of its loss rounded to suit these residuals.

        A quantile's corner takes in about this share of the rows.
        """
        if not isinstance(self.loss, Pinball):
            return self
        residuals, level = (y - self.centre) / self.unit - scores, self.loss.quantile
        residuals = residuals - weighted_quantile(residuals, level, weights)
        share, factor = (0.5, _HUBER_BAND) if self.family == "huber" else (share, 2.0)
        band = factor * weighted_quantile(np.abs(residuals), share, weights)
        loss = Pinball(level, max(band, 1e-3 * self.loss.softness, 1e-6))
        if self.family == "huber":
            return self._replace(loss=loss)
        reach = 2 * loss.softness + np.abs(residuals).max()
        shift = brentq(lambda by: weights @ loss.gradient(residuals + by, 0.0), -reach, reach)
        return self._replace(loss=loss, shift=shift)

    def tamed(
        self, y: Floats, weights: Floats, counts: Floats, scores: Floats, gain: float
    ) -> Floats:
        """Return coded labels with wild residuals drawn in, so that no term is chosen for them.

        Squared residuals are multiplied by `gain`, to make up for what the fit has absorbed.
        """
        if not isinstance(self.loss, Squared | Tweedie):
            return y
        means, power = self.means(scores), getattr(self.loss, "power", 0.0)
        sizes = np.abs(y - means) * np.sqrt(weights / counts / np.abs(means) ** power)
        usual = np.sqrt(gain * np.average(sizes**2, weights=counts))
        # Where nearly all are zero, the few that are not are all that there is to learn from.
        informative = counts * (y != 0) if power else counts
        if not (informative.any() and usual):
            return y
        limit = max(_WILD * usual, weighted_quantile(sizes, 1 - _MOST_WILD, informative))
        return means + (y - means) * limit / np.maximum(sizes, limit)
