"""Expressions: a term's share of the score, as a formula in its columns.

An exporter translates these few nodes, and so needs to know no kind of term. `evaluate` defines
what each of them means.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.cells import Cells, Input


class NoExpression(ValueError):
    """A term cannot be written with these nodes. The message says why, as in "it is free text"."""


@dataclass(frozen=True)
class Imputed:
    """A column's value, or the default where it is missing."""

    source: Input
    default: float


@dataclass(frozen=True)
class IsMissing:
    """One where a column's value is missing, and zero elsewhere."""

    source: Input


@dataclass(frozen=True)
class Logarithm:
    """The natural logarithm of a column's value. It has none unless that is above zero."""

    source: Input


@dataclass(frozen=True, eq=False)
class LookUp:
    """A value for each level of a column, or of a part of the calendar. A missing date gives 0."""

    column: str
    part: str  # "month", "weekday" or "hour"; or empty, for the column's own levels
    keys: list[str]
    spellings: list[list[str]]  # of each key in training
    values: Floats  # for each key, and last for any other level


@dataclass(frozen=True)
class Standardised:
    """The operand less the centre, times the slope."""

    operand: Expression
    centre: float
    slope: float


@dataclass(frozen=True, eq=False)
class Interpolation:
    """Straight lines between the values at two or more rising knots, and flat beyond the ends."""

    operand: Expression
    knots: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class Surface:
    """Bilinear interpolation in a table of two or more rows and columns, flat beyond its edges.

    The operands give the row and the column, counted from 0, and may lie between two.
    """

    row: Expression
    column: Expression
    values: Floats


@dataclass(frozen=True)
class Product:
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Sum:
    """A weighted sum. An operand that holds no coefficient is computed once for all classes."""

    addends: tuple[tuple[float, Expression], ...]


Leaf = Imputed | IsMissing | Logarithm | LookUp
Expression = Leaf | Standardised | Interpolation | Surface | Product | Sum


def weighted_sum(weights: Iterable[float], operands: Iterable[Expression]) -> Sum:
    """Return the weighted sum of the operands, with any sums among them opened out."""
    addends = []
    for weight, operand in zip(weights, operands, strict=True):
        inner = operand.addends if isinstance(operand, Sum) else ((1.0, operand),)
        addends += [(float(weight * factor), each) for factor, each in inner]
    return Sum(tuple(addends))


def evaluate(expression: Expression, cells: Cells, rows: Indices) -> Floats:
    """Return the expression's value in each of the rows."""
    match expression:
        case Imputed(source, default):
            values = cells.numbers(source, rows)
            values[np.isnan(values)] = default
            return values
        case IsMissing(source):
            return np.isnan(cells.numbers(source, rows)).astype(np.float64)
        case Logarithm(source):
            return np.log(cells.numbers(source, rows))
        case LookUp(column, part, keys, _, values):
            return np.append(values, 0.0)[cells.level_codes(column, part, keys, rows)]
        case Standardised(operand, centre, slope):
            return (evaluate(operand, cells, rows) - centre) * slope
        case Interpolation(operand, knots, values):
            return np.interp(evaluate(operand, cells, rows), knots, values)
        case Surface(row, column, values):
            positions = [evaluate(each, cells, rows) for each in (row, column)]
            return map_coordinates(values, positions, order=1, mode="nearest")
        case Product(left, right):
            return evaluate(left, cells, rows) * evaluate(right, cells, rows)
        case Sum(addends):
            parts = (weight * evaluate(operand, cells, rows) for weight, operand in addends)
            return sum(parts, np.zeros(len(rows)))
