"""The compiled passes over X, written once for every storage.

A storage is a record with `load`, `score`, `accumulate` and `measure`. A pass takes the rows a
tile at a time, so that whatever it does with a tile after loading it happens in cache. `tile`
and `scores` are scratch, with a multiple of four rows.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.objective.loss import differentiate
from separatrix.objective.softmax import apply_curvature
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.precision import add_product


@record
class Differentiate(NamedTuple):
    """Turns scores into slopes, so that the round trip is a gradient."""

    loss: Any
    y: Floats
    weights: Floats
    curvature: Floats

    def respond(self, first: int, last: int, scores: Floats) -> float:
        y, weights = self.y[first:last], self.weights[first:last]
        return differentiate(self.loss, y, weights, scores, self.curvature[first:last])


@record
class Curve(NamedTuple):
    """Scales scores by the curvature, so that the round trip is a product with the Hessian."""

    curvature: Floats

    def respond(self, first: int, last: int, scores: Floats) -> float:
        apply_curvature(self.curvature[first:last], scores)
        return 0.0


@kernel
def round_trip(
    storage: Any,
    rows: Indices,
    start: int,
    stop: int,
    tile: Floats,
    scores: Floats,
    total: Floats,
    coef: Floats,
    action: Any,
) -> float:
    """Add X' action(X coef) to `total`, reading X once."""
    value = 0.0
    for first in range(start, stop, len(tile)):
        last = min(first + len(tile), stop)
        batch = rows[first:last]
        storage.load(batch, tile)
        storage.score(batch, tile, coef, scores)
        value += action.respond(first, last, scores)
        storage.accumulate(batch, tile, scores, total, False)
    return value


@kernel
def multiply(
    storage: Any,
    rows: Indices,
    start: int,
    stop: int,
    tile: Floats,
    scores: Floats,
    coef: Floats,
    out: Floats,
) -> None:
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        storage.load(batch, tile)
        storage.score(batch, tile, coef, scores)
        _copy_rows(len(batch), scores, out[first:])


@kernel
def precise_scores(
    storage: Any, centre: Floats, coef: Floats, origin: Floats, out: Floats, start: int, stop: int
) -> None:
    """Sum in twice the precision. `centre` is added back to the entries; the intercept is last."""
    for k in range(coef.shape[1]):
        base, rest = coef[-1, k], 0.0
        for j in range(len(centre)):
            base, rest = add_product(base, rest, centre[j], coef[j, k])
        for row in range(start, stop):
            high, low = add_product(base, rest, origin[row], -1.0)
            first, last = storage.span(row)
            for position in range(first, last):
                column, value = storage.entry(row, position)
                high, low = add_product(high, low, np.float64(value), coef[column, k])
            out[row, k] = high + low


@kernel
def note_precision(storage: Any, centre: Floats, start: int, stop: int, found: Array) -> None:
    """Mark the columns with a value that needs all of float32's digits, more, or a fraction."""
    for row in range(start, stop):
        first, last = storage.span(row)
        for position in range(first, last):
            column, value = storage.entry(row, position)
            value = np.float64(value) + (centre[column] if len(centre) else 0.0)
            digits = np.float64(value).view(np.int64)
            found[0, column] |= digits & 2**29 != 0
            found[1, column] |= digits & (2**29 - 1) != 0
            found[2, column] |= value != np.floor(value)


@kernel
def column_sums(
    storage: Any,
    rows: Indices,
    start: int,
    stop: int,
    tile: Floats,
    scores: Floats,
    total: Floats,
    weights: Floats,
    squared: bool,
) -> float:
    """Add X' weights to `total`, or the same with each entry of X squared."""
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        storage.load(batch, tile)
        _copy_rows(len(batch), weights[first:], scores)
        storage.accumulate(batch, tile, scores, total, squared)
    return 0.0


@kernel
def statistics(
    storage: Any,
    rows: Indices,
    start: int,
    stop: int,
    tile: Floats,
    scores: Floats,
    inverse_scale: Floats,
    reach: Floats,
    sums: Floats,
    leverage: Floats,
) -> None:
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        storage.load(batch, tile)
        storage.measure(batch, tile, inverse_scale, reach, sums, leverage[first:])


@helper
def rows_ahead(entries: int) -> int:
    """How many rows of this length take as long to visit as memory takes to answer."""
    return 1 + 200 // (entries + 30)


@helper
def fetch_ahead(storage: Any, order: Indices, position: int, lead: int) -> int:
    """For a pass in random order. Return a row still further on, whose other numbers to fetch."""
    storage.fetch(order[min(position + lead, len(order) - 1)])
    later = order[min(position + lead + 4, len(order) - 1)]
    storage.fetch_place(later)
    return later


@helper
def leverage_of(scaled: float) -> float:
    """One entry's part in its row's leverage. A NaN stays a NaN.

    The cap is for outliers, and for columns too rare to show in the sample that set the scales.
    """
    square = scaled * scaled
    return 1e4 if square > 1e4 else square


@helper
def _copy_rows(count: int, source: Floats, target: Floats) -> None:
    for position in range(count * source.shape[1]):
        target.flat[position] = source.flat[position]
