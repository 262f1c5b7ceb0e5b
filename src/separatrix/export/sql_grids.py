"""Curves and surfaces are written in SQL as tables of heights, which are read by interpolation.

The databases share no array, and are slow to plan a CASE with a branch for each height. So a row
of heights is one text, of whole numbers of equal width, from which SUBSTR takes one. A position
lies between an even place and an odd one. With a table for each, no height is written twice.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from separatrix.export.sql_syntax import number
from separatrix.runtime.arrays import Array, Floats

_DIGITS = 15  # The heights then err by no more than adding them up does.

Share = Callable[[str], str]  # It has some SQL computed once, and returns what stands for it.


class Neighbour(NamedTuple):
    """A position has this SQL for the rank of its neighbour among some places, and its weight."""

    places: slice
    rank: str
    weight: str | None = None


def neighbours(position: str) -> list[Neighbour]:
    """Return the nearest even place, and the nearest odd one."""
    from_odd = f"ABS({position} - 2 * FLOOR({position} / 2) - 1)"
    even, odd = (f"CAST(FLOOR({x} / 2) AS INTEGER)" for x in (f"({position} + 1)", position))
    return [
        Neighbour(slice(0, None, 2), even, from_odd),
        Neighbour(slice(1, None, 2), odd, f"(1 - {from_odd})"),
    ]


class Grids:
    """These searches and tables run in every database."""

    def position(self, knots: Floats, x: str, share: Share) -> str:
        """Return x's position among the knots, counted from 0, and held between the ends."""
        first, last = number(knots[0]), number(knots[-1])
        ends = f"WHEN {x} <= {first} THEN 0 WHEN {x} >= {last} THEN {len(knots) - 1}"
        return f"CASE {ends} ELSE {self._search(knots, x, share)} END"

    def interpolated(self, heights: Floats, *axes: list[Neighbour]) -> str:
        """Return the weighted sum of the heights at the neighbours on each axis."""
        unit = float(np.abs(heights).max()) / (10**_DIGITS - 1) or 1.0
        # A position at the last place has a neighbour beyond it, of no weight.
        spare = [(0, len(each) - 1) for each in axes]
        whole = np.pad(np.rint(heights / unit).astype(np.int64), spare)
        parts = []
        for corner in product(*axes):
            places, indices, weights = zip(*corner, strict=True)
            parts.append(" * ".join([*filter(None, weights), self._entry(whole[places], indices)]))
        return f"({number(unit)} * (" + "\n      + ".join(parts) + "))"

    def _search(self, knots: Floats, x: str, share: Share) -> str:
        def between(low: int, high: int) -> str:
            if high == low + 1:
                return f"{low} + ({x} - {number(knots[low])}) / {number(knots[high] - knots[low])}"
            middle = (low + high) // 2
            test = f"{x} < {number(knots[middle])}"
            return f"CASE WHEN {test} THEN {between(low, middle)} ELSE {between(middle, high)} END"

        return between(0, len(knots) - 1)

    def _entry(self, table: Array, indices: tuple[str, ...]) -> str:
        width = _DIGITS + 1
        rows = table.reshape(-1, table.shape[-1]).tolist()
        texts = ["'" + "".join(f"{each:+0{width}}" for each in row) + "'" for row in rows]
        cases = "".join(f"\n        WHEN {k} THEN {text}" for k, text in enumerate(texts))
        row = f"CASE {indices[0]}{cases} END" if table.ndim == 2 else texts[0]
        return f"CAST(SUBSTR({row}, {width} * {indices[-1]} + 1, {width}) AS DOUBLE PRECISION)"


class DuckDBGrids(Grids):
    """DuckDB takes time and memory to set up each branch of a CASE, but has lists."""

    def _search(self, knots: Floats, x: str, share: Share) -> str:
        k = share(f"LEN(LIST_FILTER({_list(knots[1:-1])}, lambda knot: knot <= {x}))")
        return f"{k} + ({x} - {_list(knots)}[{k} + 1]) / {_list(np.diff(knots))}[{k} + 1]"

    def _entry(self, table: Array, indices: tuple[str, ...]) -> str:
        start = f"{table.shape[1]} * {indices[0]} + " if table.ndim == 2 else ""
        return f"{_list(table)}[{start}{indices[-1]} + 1]"


def _list(values: Array) -> str:
    return f"CAST('[{','.join(map(repr, values.ravel().tolist()))}]' AS DOUBLE[])"
