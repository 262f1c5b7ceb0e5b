"""The two-class losses are listed by name. Each gives a row's loss, for labels -1 and +1."""

from collections.abc import Callable

import numpy as np

from separatrix.objective.losses import Logistic, Mistake, Squared
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats

CLASSIFICATION_LOSSES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "log_loss": Logistic().value,
    "hinge": Slack.hinge().value,
    "squared_hinge": Slack.hinge(squared=True).value,
    "modified_huber": Slack.modified_huber().value,
    "perceptron": Mistake().value,
    "exponential": lambda y, score: np.exp(-y * score),
    "squared_error": Squared().value,
    "zero_one": lambda y, score: 1.0 * ((score > 0) != (y > 0)),
}
