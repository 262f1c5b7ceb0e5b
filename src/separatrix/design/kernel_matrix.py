"""A kernel matrix between two sets of rows is computed, looked up or asked for, in pieces."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from separatrix.design.points import Points
from separatrix.objective.kernels import KernelFunction, Polynomial
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.threads import slices
from separatrix.runtime.vectors import whole_vectors

_PIECE_ENTRIES = 2**18


class KernelMatrix(ABC):
    entry_seconds: float

    @abstractmethod
    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        """Return a block, in any `room`, with rows padded to whole vectors by finite values."""

    @abstractmethod
    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """Return `block @ weights`, in bounded memory."""

    def _room(self, rows: Indices, columns: Indices, room: Floats | None) -> Floats:
        shape = len(rows), whole_vectors(len(columns))
        out = np.empty(shape) if room is None else room[: shape[0] * shape[1]].reshape(shape)
        out[:, len(columns) :] = 0
        return out


class ComputedKernel(KernelMatrix):
    def __init__(self, function: KernelFunction, left: Points, right: Points) -> None:
        self._function, self._left, self._right = function, left, right
        self.entry_seconds = left.pair_seconds

    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        return self._left.block(self._function, rows, self._right, columns, room)

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        return self._left.product(self._function, rows, self._right, columns, weights)


class LinearKernel(ComputedKernel):
    """A product with this kernel is two with the rows, so it need not visit every pair."""

    def __init__(self, points: Points) -> None:
        super().__init__(Polynomial(1.0, 0.0, 1), points, points)

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        X, spread = self._left.X, np.bincount(columns, weights, len(self._left.all))
        return (X @ (spread @ X))[rows]


class GivenKernel(KernelMatrix):
    """The entries come from a function of the numbers of the rows and columns."""

    entry_seconds = 3e-9

    def __init__(self, entries: Callable[[Indices, Indices], Floats]) -> None:
        self._entries = entries

    @classmethod
    def stored(cls, matrix: Floats) -> GivenKernel:
        return cls(lambda rows, columns: matrix[rows[:, None], columns])

    def block(self, rows: Indices, columns: Indices, room: Floats | None = None) -> Floats:
        out = self._room(rows, columns, room)
        for part in _pieces(rows, columns):
            out[part, : len(columns)] = self._entries(rows[part], columns)
        return out

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        out = np.zeros(len(rows))
        for part in _pieces(rows, columns):
            out[part] = self._entries(rows[part], columns) @ weights
        return out


def _pieces(rows: Indices, columns: Indices) -> list[slice]:
    return slices(len(rows), _PIECE_ENTRIES // len(columns)) if len(columns) else []
