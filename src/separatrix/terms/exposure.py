"""An exposure, such as the years that a policy ran, enters a score by its logarithm.

With that coefficient fixed at 1 and a log link, the rest of the score is the log of a rate.
"""

from dataclasses import dataclass
from typing import Self

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms import expression as node
from separatrix.terms.base import Features, Slot, Term, are_finite
from separatrix.terms.cells import Cells, Input, Notation
from separatrix.terms.expression import Expression, evaluate, weighted_sum
from separatrix.terms.names import spoken
from separatrix.terms.numbers import NumberTerm
from separatrix.terms.profiles import NumberProfile


@dataclass(frozen=True, eq=False)
class ExposureTerm(Term):
    """The logarithm of a column, unscaled, for the estimator to take as its offset."""

    notation: Notation
    quantiles: list[float]  # evenly spaced, from the least value to the greatest

    @classmethod
    def learn(cls, source: Input, values: Floats) -> Self:
        return cls(source.column, source.notation, NumberTerm.learn(source, values).quantiles)

    @property
    def source(self) -> Input:
        return Input(self.column, "exposure", self.notation)

    @property
    def width(self) -> int:
        return 1

    def features(self) -> Features:
        return Features([f"log({spoken(self.column)})"], "offset")

    def encode(self, cells: Cells, rows: Indices) -> list[Slot]:
        return [Slot(0, evaluate(node.Logarithm(self.source), cells, rows))]

    def expression(self, coef: Floats) -> Expression:
        return weighted_sum(coef, [node.Logarithm(self.source)])

    def details(self) -> list[str]:
        return ["predictions are in proportion to it"]

    def profile(self, means: Floats) -> NumberProfile:
        return NumberProfile(self.source, self.quantiles, None)

    def check_units(self, cells: Cells) -> None:
        cells.check_units(self.source, False, max(self.quantiles[:-1], default=0.0))

    def is_consistent(self) -> bool:
        is_notation = list(map(type, self.notation)) == [str, bool]
        return is_notation and are_finite(self.quantiles, len(self.quantiles))
