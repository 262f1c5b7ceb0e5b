"""The term of a numeric column, or of a date's trend: a straight line."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.base import Features, Slot, Term, are_finite
from separatrix.terms.cells import Cells, Input, Notation
from separatrix.terms.expression import (
    Expression,
    Imputed,
    IsMissing,
    Standardised,
    evaluate,
    weighted_sum,
)
from separatrix.terms.names import spoken
from separatrix.terms.profiles import NumberProfile

DAYS_IN_YEAR = 365.25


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
        value = Standardised(Imputed(self.source, self.median), self.mean, self.slope)
        return [value, IsMissing(self.source)] if self.has_flag else [value]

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
