"""The term of all the numbered features of a libsvm file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.base import Features, Term, are_finite
from separatrix.terms.cells import Cells, Input
from separatrix.terms.expression import Expression, Imputed, weighted_sum


@dataclass(frozen=True, eq=False)
class NumberedTerm(Term):
    """Each feature over its largest absolute value, so that zeros stay zeros."""

    indices: Indices
    slopes: Floats
    is_sparse = True

    @classmethod
    def learn(cls, column: str, matrix: sparse.csr_array, dropped: list[int]) -> Self:
        """Return the term for the training matrix's nonzero columns, less those dropped."""
        max_abs = np.zeros(matrix.shape[1])
        np.maximum.at(max_abs, matrix.indices, np.abs(matrix.data))
        indices = np.setdiff1d(np.flatnonzero(max_abs), dropped)
        return cls(column, indices, 1 / max_abs[indices])

    @property
    def width(self) -> int:
        return len(self.slopes)

    def features(self) -> Features:
        names = list(map(str, self.indices.tolist()))
        return Features(names, "number", self.slopes, are_columns=True)

    def encode(self, cells: Cells, rows: Indices) -> sparse.csr_array:
        matrix = cells.numbered(self.indices, rows)
        matrix.data = matrix.data * self.slopes[matrix.indices]
        return matrix

    def expression(self, coef: Floats) -> Expression:
        used = np.flatnonzero(coef)
        values = (Imputed(Input(str(index), "stored"), 0.0) for index in self.indices[used])
        return weighted_sum(coef[used] * self.slopes[used], values)

    def is_consistent(self) -> bool:
        indices = self.indices
        is_whole = indices.ndim == 1 and (indices.dtype.kind in "iu" or not indices.size)
        is_in_range = ((indices >= 0) & (indices < 2**31)).all()
        return bool(is_whole and is_in_range and are_finite(self.slopes, len(indices)))
