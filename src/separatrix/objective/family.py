"""A family is a loss with its link, deviance and dispersion.

Whatever turns scores into predictions, or judges a fit by its likelihood, asks the model's family.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.objective.loss import ElementwiseLoss, Loss, is_elementwise, loss_and_slopes
from separatrix.objective.losses import Logistic, Squared
from separatrix.objective.probabilities import probabilities
from separatrix.objective.softmax import Softmax
from separatrix.runtime.arrays import Floats


class Link(NamedTuple):
    """A link's inverse takes scores to means, or to the classes' probabilities."""

    name: str
    inverse: Callable[[Floats], Floats]


class Family(NamedTuple):
    """The loss is the negative log-likelihood at a dispersion of 1, up to a term in y alone.

    The dispersion is None if it must be estimated from the residuals. `saturated` gives each
    row's least loss, and is None if that is 0.
    """

    name: str
    loss: Loss
    link: Link
    dispersion: float | None
    saturated: Callable[[Floats], Floats] | None = None

    def deviance(self, y: Floats, weights: Floats, scores: Floats) -> float:
        """Return twice the loss above a perfect fit's. `y` is coded as the loss takes it."""
        least = 0.0 if self.saturated is None else float(weights @ self.saturated(y))
        return 2 * (loss_and_slopes(self.loss, y, weights, scores.copy()) - least)

    @property
    def power(self) -> float | None:
        """The power of the mean that the variance follows, if the family is one of Tweedie's."""
        return 0.0 if isinstance(self.loss, Squared) else getattr(self.loss, "power", None)

    @property
    def is_canonical(self) -> bool:
        """Whether the curvature is known not to depend on y, and so equals its expectation."""
        return self.link is LOGIT or (self.power, self.link.name) in ((0, "identity"), (1, "log"))

    # The rest are for a family of numbers, with one score for each row.

    @property
    def elementwise_loss(self) -> ElementwiseLoss:
        assert is_elementwise(self.loss)
        return self.loss

    def expected_curvature(self, score: Floats) -> Floats:
        """Return Fisher's information. Curvature is linear in y, so it is that at y's mean."""
        curvature = self.elementwise_loss.curvature(self.link.inverse(score), score)
        return np.maximum(np.broadcast_to(curvature, score.shape), 1e-300)

    def observed_curvature(self, y: Floats, score: Floats) -> Floats:
        """Return the true second derivative, which a loss that is not convex keeps from solvers."""
        if self.power is None or self.is_canonical:
            return np.broadcast_to(self.elementwise_loss.curvature(y, score), score.shape)
        # The gradient is (mean - y) times a factor, and this is the slope of that one's logarithm.
        rate = 1 - self.power if self.link.name == "log" else -self.power / score
        return self.expected_curvature(score) + rate * self.elementwise_loss.gradient(y, score)

    def pearson(self, y: Floats, weights: Floats, score: Floats) -> float:
        """Return the sum of the squared residuals, each over its variance at a dispersion of 1."""
        slopes = self.elementwise_loss.gradient(y, score)
        return float(weights @ (slopes**2 / self.expected_curvature(score)))


IDENTITY = Link("identity", lambda scores: scores)
LOGIT = Link("logit", partial(probabilities, one_vs_rest=False))
GAUSSIAN = Family("gaussian", Squared(), IDENTITY, None)


def categorical(n_classes: int) -> Family:
    """Return the family of labels coded as -1 and +1, or as 0, 1, 2... if there are more."""
    if n_classes == 2:
        return Family("binomial", Logistic(), LOGIT, 1.0)
    return Family("multinomial", Softmax(n_classes), LOGIT, 1.0)
