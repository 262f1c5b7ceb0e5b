"""Curves and surfaces are written in SQL as tables of heights, which are read by interpolation.

The databases share no array, and are slow to plan a CASE with a branch for each height. So a row
of heights is one text, of whole numbers of equal width, from which SUBSTR takes one. A position
lies between an even place and an odd one. With a text for each, no height is written twice.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from separatrix.export.sql_syntax import number
from separatrix.runtime.arrays import Array, Floats

_DIGITS = 15  # The heights then err by no more than adding them up does.


class Neighbour(NamedTuple):
    """A position has this SQL for the index of its neighbour among some places, and its weight."""

    places: slice
    index: str
    weight: str | None = None


def position_among(knots: Floats, x: str) -> str:
    """Return a binary search for x's position, counted from 0, and held between the ends."""

    def between(low: int, high: int) -> str:
        if high > low + 1:
            middle = (low + high) // 2
            test = f"{x} < {number(knots[middle])}"
            return f"CASE WHEN {test} THEN {between(low, middle)} ELSE {between(middle, high)} END"
        return f"{low} + ({x} - {number(knots[low])}) / {number(knots[high] - knots[low])}"

    last = len(knots) - 1
    ends = f"WHEN {x} <= {number(knots[0])} THEN 0 WHEN {x} >= {number(knots[-1])} THEN {last}"
    return f"CASE {ends} ELSE {between(0, last)} END"


def neighbours(position: str) -> list[Neighbour]:
    """Return the nearest even place, and the nearest odd one."""
    from_odd = f"ABS({position} - 2 * FLOOR({position} / 2) - 1)"
    return [
        Neighbour(slice(0, None, 2), f"CAST(FLOOR(({position} + 1) / 2) AS INTEGER)", from_odd),
        Neighbour(
            slice(1, None, 2), f"CAST(FLOOR({position} / 2) AS INTEGER)", f"(1 - {from_odd})"
        ),
    ]


def interpolated(heights: Floats, *axes: list[Neighbour]) -> str:
    """Return the weighted sum of the heights at the neighbours on each axis."""
    unit = float(np.abs(heights).max()) / (10**_DIGITS - 1) or 1.0
    # A position at the last place has a neighbour beyond it, of no weight.
    spare = [(0, len(each) - 1) for each in axes]
    whole = np.pad(np.rint(heights / unit).astype(np.int64), spare)
    parts = []
    for corner in product(*axes):
        own = whole[tuple(each.places for each in corner)]
        start = f"{_DIGITS + 1} * {corner[-1].index} + 1"
        digits = f"SUBSTR({_row(own, corner[:-1])}, {start}, {_DIGITS + 1})"
        weights = [each.weight for each in corner if each.weight]
        parts.append(" * ".join([*weights, f"CAST({digits} AS DOUBLE PRECISION)"]))
    return f"({number(unit)} * (" + "\n      + ".join(parts) + "))"


def _row(whole: Array, corner: tuple[Neighbour, ...]) -> str:
    if not corner:
        return "'" + "".join(f"{each:+0{_DIGITS + 1}}" for each in whole.tolist()) + "'"
    cases = (f"\n        WHEN {k} THEN {_row(row, corner[1:])}" for k, row in enumerate(whole))
    return f"CASE {corner[0].index}{''.join(cases)} END"
