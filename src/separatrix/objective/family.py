"""A family is a loss with its link, deviance and dispersion.

Whatever turns scores into predictions, or judges a fit by its likelihood, asks the model's family.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from separatrix.objective.loss import Loss, loss_and_slopes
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


IDENTITY = Link("identity", lambda scores: scores)
LOGIT = Link("logit", partial(probabilities, one_vs_rest=False))
GAUSSIAN = Family("gaussian", Squared(), IDENTITY, None)


def categorical(n_classes: int) -> Family:
    """Return the family of labels coded as -1 and +1, or as 0, 1, 2... if there are more."""
    if n_classes == 2:
        return Family("binomial", Logistic(), LOGIT, 1.0)
    return Family("multinomial", Softmax(n_classes), LOGIT, 1.0)
