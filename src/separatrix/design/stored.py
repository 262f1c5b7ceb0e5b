"""A stored kernel matrix may keep its distances or dot products, to write the next kernel from."""

from typing import Any

import numpy as np

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.design.points import Points
from separatrix.objective.kernels import KernelFunction, Plain
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import in_parallel, split
from separatrix.runtime.vectors import WIDTH, read, whole_vectors, write


class StoredKernel(KernelMatrix):
    """Its columns lie in `order`, so that a class is one run. If it is square, so do its rows."""

    entry_seconds = 6e-10

    def __init__(self, left: Points, right: Points, order: Indices, keeps_sums: bool) -> None:
        self.right, self.order, self.places = right, order, np.argsort(order)
        rows = order if left is right else left.all
        self._row_positions = self.places if left is right else left.all
        self._compute = lambda function, out=None: left.block(function, rows, right, order, out)
        self.values = aligned_empty(len(rows), whole_vectors(len(order)))
        self.keeps_sums, self._sums = keeps_sums, self.values
        self.function: Any = None

    @staticmethod
    def bytes(n_rows: int, n_columns: int) -> int:
        """Return the size of the matrix. It takes twice as much if it keeps its sums."""
        return 8 * n_rows * whole_vectors(n_columns)

    def with_kernel(self, function: KernelFunction) -> StoredKernel:
        """Overwrite the values with this kernel's. Every function must be of one kind."""
        if function != self.function and not self.keeps_sums:
            self._compute(function, self.values)
        elif function != self.function:
            if self.function is None:
                self._sums = self._compute(Plain(function.term))
            parts = split(len(self.values), self.values.size * self.entry_seconds)
            in_parallel(lambda own: _transform(function, self._sums[own], self.values[own]), parts)
        self.function = function
        return self

    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        out = self._room(rows, columns, room)
        rows, columns = self._row_positions[rows], self.places[columns]
        parts = split(len(rows), out.size * self.entry_seconds)
        in_parallel(lambda own: _gather(self.values, rows[own], columns, out[own]), parts)
        return out

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        rows, columns, out = self._row_positions[rows], self.places[columns], np.empty(len(rows))
        parts = split(len(rows), len(rows) * len(columns) * self.entry_seconds)
        in_parallel(lambda own: _weigh(self.values, rows[own], columns, weights, out[own]), parts)
        return out


@kernel
def _transform(function: KernelFunction, sums: Floats, out: Floats) -> None:
    for at in range(0, out.size, WIDTH):
        write(out, at, function.transform(read(sums, at)))


@kernel
def _gather(values: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    for r in range(len(rows)):
        source, line = values[rows[r]], out[r]
        for j in range(len(columns)):
            line[j] = source[np.uintp(columns[j])]


@kernel
def _weigh(values: Floats, rows: Indices, columns: Indices, weights: Floats, out: Floats) -> None:
    for r in range(len(rows)):
        source, total = values[rows[r]], 0.0
        for j in range(len(columns)):
            total += source[np.uintp(columns[j])] * weights[j]
        out[r] = total
