"""R² is computed from rows, or from the sums of squares that partitions add up."""

import numpy as np

from separatrix.runtime.arrays import Floats


def r_squared(errors: Floats | float, spread: Floats | float) -> Floats:
    """Return `1 - errors / spread`. A constant target scores 1 if it is met exactly, or else 0."""
    is_wrong = np.array(np.greater(errors, 0), float)
    return 1 - np.divide(errors, spread, out=is_wrong, where=np.greater(spread, 0))


def sums_of_squares(y: Floats, predicted: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted squares of the errors, and of y around its mean."""
    return weights @ (y - predicted) ** 2, weights @ (y - weights @ y / weights.sum()) ** 2
