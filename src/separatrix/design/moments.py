"""Everything that least squares needs of the rows, in one pass."""

from typing import NamedTuple

import numpy as np

from separatrix.design.base import Design
from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.runtime.arrays import Floats


class Moments(NamedTuple):
    gram: Floats  # X' W X
    cross: Floats  # X' W Y


def moments(design: Design, targets: Floats, weights: Floats) -> Moments:
    """NaN, infinity or overflow in X shows on the Gram matrix's diagonal."""
    n_rows, width, count = design.n_rows, design.width, targets.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if count > 8 or design.gram_seconds(n_rows, 1) < outer_seconds(n_rows, width):
            gram = design.gram(weights, design.all_rows)
            return Moments(gram, design.column_sums(targets * weights[:, None]))
        roots = np.sqrt(weights)
        both = outer_sum(
            lambda part: design.dense_rows(design.all_rows[part], roots[part], targets[part]),
            n_rows,
            width + count,
        )
    return Moments(both[:width, :width].copy(), both[:width, width:])
