"""Numbers get straight lines: a column, a date's trend, or all the features of a libsvm file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms import expression as node
from separatrix.terms.base import Features, Slot, Term, are_finite
from separatrix.terms.calendar import DAYS_IN_YEAR
from separatrix.terms.cells import Cells, Input, Notation
from separatrix.terms.expression import Expression, evaluate, weighted_sum
from separatrix.terms.names import spoken
from separatrix.terms.profiles import NumberProfile


@dataclass(frozen=True, eq=False)
class NumberTerm(Term):
    """A value in standard deviations. A missing one becomes the median, and raises a flag."""

    is_date: bool
    notation: Notation
    median: float
    mean: float
    scale: float
    has_flag: bool
    is_percentage: bool
    quantiles: list[float]  # evenly spaced, from the least value to the greatest

    @classmethod
    def learn(cls, source: Input, values: Floats, is_percentage: bool = False) -> Self:
        """Return the term for these training values, in which NaN is missing."""
        reading = source.column, source.reading == "date", source.notation
        known = np.sort(values[~np.isnan(values)])
        if not len(known):
            return cls(*reading, 0.0, 0.0, 1.0, False, False, [])
        median = float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2
        is_constant = known[0] == known[-1]
        return cls(
            *reading,
            median=median,
            mean=median if is_constant else float(known.mean()),
            scale=0.0 if is_constant else float(known.std()),
            has_flag=len(known) < len(values),
            is_percentage=is_percentage,
            quantiles=known[np.arange(11) * (len(known) - 1) // 10].tolist(),
        )

    @property
    def source(self) -> Input:
        return Input(self.column, "date" if self.is_date else "number", self.notation)

    @property
    def slope(self) -> float:
        return 1 / self.scale if self.scale else 0.0

    @property
    def width(self) -> int:
        return 1 + self.has_flag

    def features(self) -> Features:
        name = spoken(self.column)
        names = [f"{name} (a year later)" if self.is_date else name, f"{name} is missing"]
        kinds = [self.source.reading, "missing"]
        slopes = [self.slope * (DAYS_IN_YEAR if self.is_date else 1), 1.0]
        shifts = [-self.slope * self.mean, 0.0]
        own = slice(self.width)
        return Features(names[own], kinds[own], slopes[own], shifts[own])

    def _basis(self) -> list[Expression]:
        """Return an expression for each feature, which serves encoding and export alike."""
        value = node.Standardised(node.Imputed(self.source, self.median), self.mean, self.slope)
        return [value, node.IsMissing(self.source)] if self.has_flag else [value]

    def encode(self, cells: Cells, rows: Indices) -> list[Slot]:
        return [Slot(k, evaluate(each, cells, rows)) for k, each in enumerate(self._basis())]

    def expression(self, coef: Floats) -> Expression:
        return weighted_sum(coef, self._basis())

    def details(self) -> list[str]:
        unit, has_minutes = self.notation
        applies = {
            f"in {unit}": unit,
            "1:30 is minutes": has_minutes,
            "trend": self.is_date,
            "missing values flagged": self.has_flag,
        }
        return [phrase for phrase in applies if applies[phrase]]

    def profile(self, means: Floats) -> NumberProfile:
        missing_share = means[1].clip(0, 1) if self.has_flag else None
        return NumberProfile(self.source, self.quantiles, missing_share)

    def check_units(self, cells: Cells) -> None:
        if not self.is_date:
            cells.check_units(self.source, self.is_percentage, abs(self.mean) + self.scale)

    def is_consistent(self) -> bool:
        return (
            are_finite([self.median, self.mean, self.scale], 3)
            and are_finite(self.quantiles, len(self.quantiles))
            and list(map(type, self.notation)) == [str, bool]
        )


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
        values = (node.Imputed(Input(str(index), "stored"), 0.0) for index in self.indices[used])
        return weighted_sum(coef[used] * self.slopes[used], values)

    def is_consistent(self) -> bool:
        indices = self.indices
        is_whole = indices.ndim == 1 and (indices.dtype.kind in "iu" or not indices.size)
        is_in_range = ((indices >= 0) & (indices < 2**31)).all()
        return bool(is_whole and is_in_range and are_finite(self.slopes, len(indices)))
