"""Coordinate descent steps on a quadratic model by walking down one column of the design."""

from typing import NamedTuple

import numpy as np

from separatrix.design.base import Design
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.compile import record


@record
class ColumnTracker(NamedTuple):
    """This follows the slopes of a model with Hessian X' H X + diag(l2) as coefficients move.

    Row i's part of H is diag(h) - h h' * coupling[i], where h is its curvature. The coupling is
    absent for one output. Arrays over rows are (outputs, rows); those over coefficients are flat.
    `slopes` are those at the start, plus the penalty's change. `weighted` is the curvature times
    the change of scores, and `mean` is the coupling times its sum over the outputs.
    """

    values: Floats
    rows: Array
    starts: Array
    curvature: Floats
    coupling: Floats
    l2: Floats
    slopes: Floats
    weighted: Floats
    mean: Floats

    def locate(self, coefficient: int) -> tuple[int, int]:
        width = len(self.starts) - 1
        output = 0 if coefficient < width else coefficient // width  # Division is slow.
        return output, coefficient - output * width

    def slope_of(self, coefficient: int) -> float:
        output, column = self.locate(coefficient)
        weighted, curvature, total = self.weighted[output], self.curvature[output], 0.0
        for at in range(self.starts[column], self.starts[column + 1]):
            row = self.rows[at]
            shared = curvature[row] * self.mean[row] if len(self.weighted) > 1 else 0.0
            total += self.values[at] * (weighted[row] - shared)
        return self.slopes[coefficient] + total

    def move(self, coefficient: int, change: float) -> None:
        output, column = self.locate(coefficient)
        weighted, curvature = self.weighted[output], self.curvature[output]
        self.slopes[coefficient] += self.l2[coefficient] * change
        for at in range(self.starts[column], self.starts[column + 1]):
            row = self.rows[at]
            amount = change * self.values[at] * curvature[row]
            weighted[row] += amount
            if len(self.weighted) > 1:
                self.mean[row] += amount * self.coupling[row]


class Columns:
    """This is a copy of a design, stored by column."""

    def __init__(self, design: Design) -> None:
        X = design.by_column()
        self.lengths = np.diff(X.indptr)
        self._arrays = X.data, X.indices.astype(np.uint32), X.indptr.astype(np.uintp)

    def tracker(self, curvature: Floats, l2: Floats, slopes: Floats) -> ColumnTracker:
        by_output = np.ascontiguousarray(curvature.T)
        coupling = 1 / (by_output.sum(axis=0) + 1e-300)
        fresh = slopes.copy(), np.zeros(by_output.shape), np.zeros(len(curvature))
        return ColumnTracker(*self._arrays, by_output, coupling, l2, *fresh)
