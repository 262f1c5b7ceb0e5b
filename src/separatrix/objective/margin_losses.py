"""The two-class losses by name, for labels -1 and +1. Each gives a row's loss."""

from collections.abc import Callable

import numpy as np

from separatrix.objective.losses import Logistic
from separatrix.runtime.arrays import Floats


def _hinge(y: Floats, score: Floats) -> Floats:
    return np.maximum(0.0, 1 - y * score)


def _modified_huber(y: Floats, score: Floats) -> Floats:
    return np.where(y * score >= -1, _hinge(y, score) ** 2, -4 * y * score)


CLASSIFICATION_LOSSES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "log_loss": Logistic().value,
    "hinge": _hinge,
    "squared_hinge": lambda y, score: _hinge(y, score) ** 2,
    "modified_huber": _modified_huber,
    "perceptron": lambda y, score: np.maximum(0.0, -y * score),
    "exponential": lambda y, score: np.exp(-y * score),
    "squared_error": lambda y, score: (y - score) ** 2 / 2,
    "zero_one": lambda y, score: 1.0 * ((score > 0) != (y > 0)),
}
