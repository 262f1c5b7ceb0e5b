"""The compiled passes over X, written once for every storage.

A storage is a record with `load`, `score`, `accumulate` and `measure`. A pass takes the rows a
tile at a time, so that whatever it does with a tile after loading it happens in cache. `tile`
and `scores` are scratch, with a multiple of four rows.
"""

from typing import Any, NamedTuple

from separatrix.objective.softmax import apply_curvature
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import helper, kernel, record


@record
class Differentiate(NamedTuple):
    """Turns scores into slopes, so that the round trip is a gradient."""

    loss: Any
    y: Floats
    weights: Floats
    curvature: Floats

    def respond(self, first: int, last: int, scores: Floats) -> float:
        y, weights = self.y[first:last], self.weights[first:last]
        return self.loss.differentiate(y, weights, scores, self.curvature[first:last])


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
def survey(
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
