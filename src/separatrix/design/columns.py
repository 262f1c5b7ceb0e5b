"""Single-coefficient steps on a quadratic model, walking down one column of the design."""

from typing import NamedTuple

import numpy as np

from separatrix.design.base import Design
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.compile import record


@record
class ColumnTracker(NamedTuple):
    """Follows the slopes of a model with Hessian X' H X + diag(l2) as coefficients move.

    Row i's part of H is diag(h) - h h' * coupling[i], where h is its curvature. The coupling is
    absent for one output. Arrays over rows are (outputs, rows); those over coefficients are flat.
    """

    values: Floats
    rows: Array
    starts: Array
    curvature: Floats
    coupling: Floats
    l2: Floats
    slopes: Floats  # as they were at the start, plus the penalty's change
    bent: Floats  # curvature times the change of scores
    mean: Floats  # coupling times the sum of `bent` over outputs

    def locate(self, coefficient: int) -> tuple[int, int]:
        width = len(self.starts) - 1
        output = 0 if coefficient < width else coefficient // width  # division is slow
        return output, coefficient - output * width

    def slope_of(self, coefficient: int) -> float:
        output, column = self.locate(coefficient)
        bent, curvature, total = self.bent[output], self.curvature[output], 0.0
        for at in range(self.starts[column], self.starts[column + 1]):
            row = self.rows[at]
            shared = curvature[row] * self.mean[row] if len(self.bent) > 1 else 0.0
            total += self.values[at] * (bent[row] - shared)
        return self.slopes[coefficient] + total

    def move(self, coefficient: int, change: float) -> None:
        output, column = self.locate(coefficient)
        bent, curvature = self.bent[output], self.curvature[output]
        self.slopes[coefficient] += self.l2[coefficient] * change
        for at in range(self.starts[column], self.starts[column + 1]):
            row = self.rows[at]
            amount = change * self.values[at] * curvature[row]
            bent[row] += amount
            if len(self.bent) > 1:
                self.mean[row] += amount * self.coupling[row]


class Columns:
    """A copy of a design, by column."""

    def __init__(self, design: Design) -> None:
        X = design.by_column()
        self.lengths = np.diff(X.indptr)
        self._arrays = X.data, X.indices.astype(np.uint32), X.indptr.astype(np.uintp)

    def tracker(self, curvature: Floats, l2: Floats, slopes: Floats) -> ColumnTracker:
        by_output = np.ascontiguousarray(curvature.T)
        coupling = 1 / (by_output.sum(axis=0) + 1e-300)
        fresh = slopes.copy(), np.zeros(by_output.shape), np.zeros(len(curvature))
        return ColumnTracker(*self._arrays, by_output, coupling, l2, *fresh)
