"""A design in memory runs compiled passes over X, which are written once for every storage.

A pass takes the rows a tile at a time, so that whatever it does with a tile after loading it
happens in cache.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix.design.base import ColumnStatistics, Design, Storage
from separatrix.objective.loss import Loss, differentiate
from separatrix.objective.softmax import apply_curvature
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.runtime.compile import helper, is_record, kernel, record
from separatrix.runtime.precision import EPSILON, add_product
from separatrix.runtime.threads import in_parallel, split

_SCALE_SAMPLE = 2048
_TILE_ROWS = 16

# One thread's share of a pass is `rows[start:stop]`. Its scratch is a tile and that tile's scores,
# which have a multiple of four rows. A plain tuple is the quickest to hand to a kernel.
Block = tuple[Indices, int, int, Floats, Floats]


@record
class Gradient(NamedTuple):
    """This action turns scores into slopes, so that the fused pass gives a gradient."""

    loss: Loss
    y: Floats
    weights: Floats
    curvature: Floats

    def map_scores(self, first: int, last: int, scores: Floats) -> float:
        y, weights = self.y[first:last], self.weights[first:last]
        return differentiate(self.loss, y, weights, scores, self.curvature[first:last])


@record
class HessianProduct(NamedTuple):
    """This action scales scores by the curvature, so the fused pass gives a Hessian product."""

    curvature: Floats

    def map_scores(self, first: int, last: int, scores: Floats) -> float:
        apply_curvature(self.curvature[first:last], scores)
        return 0.0


@kernel
def _fused_pass(
    X: Storage, block: Block, total: Floats, coef: Floats, action: Gradient | HessianProduct
) -> float:
    """Add X' action(X coef) to `total`, reading X once, and return the action's summed value."""
    rows, start, stop, tile, scores = block
    value = 0.0
    for first in range(start, stop, len(tile)):
        last = min(first + len(tile), stop)
        batch = rows[first:last]
        X.load(batch, tile)
        X.score(batch, tile, coef, scores)
        value += action.map_scores(first, last, scores)
        X.accumulate(batch, tile, scores, total, False)
    return value


@kernel
def _multiply(X: Storage, block: Block, coef: Floats, out: Floats) -> None:
    rows, start, stop, tile, scores = block
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        X.load(batch, tile)
        X.score(batch, tile, coef, scores)
        _copy_rows(len(batch), scores, out[first:])


@kernel
def _precise_scores(
    X: Storage, centre: Floats, coef: Floats, origin: Floats, out: Floats, start: int, stop: int
) -> None:
    """Sum in twice the precision. `centre` is added back to the entries; the intercept is last."""
    for k in range(coef.shape[1]):
        base, rest = coef[-1, k], 0.0
        for j in range(len(centre)):
            base, rest = add_product(base, rest, centre[j], coef[j, k])
        for row in range(start, stop):
            high, low = add_product(base, rest, origin[row], -1.0)
            first, last = X.span(row)
            for position in range(first, last):
                column, value = X.entry(row, position)
                high, low = add_product(high, low, np.float64(value), coef[column, k])
            out[row, k] = high + low


@kernel
def _note_precision(X: Storage, centre: Floats, start: int, stop: int, found: Array) -> None:
    """Mark the columns with a value that needs all of float32's digits, more, or a fraction."""
    for row in range(start, stop):
        first, last = X.span(row)
        for position in range(first, last):
            column, value = X.entry(row, position)
            value = np.float64(value) + (centre[column] if len(centre) else 0.0)
            digits = np.float64(value).view(np.int64)
            found[0, column] |= digits & 2**29 != 0
            found[1, column] |= digits & (2**29 - 1) != 0
            found[2, column] |= value != np.floor(value)


@kernel
def _column_sums(X: Storage, block: Block, total: Floats, weights: Floats, squared: bool) -> float:
    """Add X' weights to `total`, or the same with each entry of X squared."""
    rows, start, stop, tile, scores = block
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        X.load(batch, tile)
        _copy_rows(len(batch), weights[first:], scores)
        X.accumulate(batch, tile, scores, total, squared)
    return 0.0


@kernel
def _statistics(X: Storage, block: Block, scale: Floats, found: ColumnStatistics) -> None:
    rows, start, stop, tile, _ = block
    for first in range(start, stop, len(tile)):
        batch = rows[first : min(first + len(tile), stop)]
        X.load(batch, tile)
        X.measure(batch, tile, scale, found)


@helper
def rows_ahead(entries: int) -> int:
    """Return how many rows of this length take as long to visit as memory takes to answer."""
    return 1 + 200 // (entries + 30)


@helper
def fetch_ahead(X: Storage, order: Indices, position: int, lead: int) -> int:
    """Prefetch for a pass in random order, and return a later row whose labels to prefetch."""
    X.fetch(order[min(position + lead, len(order) - 1)])
    later = order[min(position + lead + 4, len(order) - 1)]
    X.fetch_start(later)
    return later


@helper
def leverage_of(scaled: float) -> float:
    """Return one entry's share of its row's leverage. A NaN stays a NaN.

    The cap is for outliers, and for columns too rare to show in the sample that set the scales.
    """
    square = scaled * scaled
    return 1e4 if square > 1e4 else square


@helper
def _copy_rows(count: int, source: Floats, target: Floats) -> None:
    for position in range(count * source.shape[1]):
        target.flat[position] = source.flat[position]


class CompiledDesign(Design):
    """A storage whose kernels need their own layout overrides the three methods that make it."""

    X: Matrix
    _stored_centre = np.empty(0)  # If not empty, this has been subtracted from the stored entries.

    def __init__(self, shape: tuple[int, int], intercept: bool) -> None:
        super().__init__(shape, intercept)
        self._spare_tiles: list[Floats] = []
        self._splits: dict[tuple[int, int], list[slice]] = {}

    def _new_tile(self) -> Floats:
        return np.empty((_TILE_ROWS, 0))

    def _new_coef(self, outputs: int) -> tuple[Floats, Floats]:
        """Return zeros in the kernels' layout of coefficients, and the usual view of them."""
        zeros = np.zeros((self.width, outputs))
        return zeros, zeros

    def _arrange(self, coef: Floats) -> Floats:
        """Return the coefficients as this storage's kernels lay them out."""
        return np.ascontiguousarray(coef)

    @cached_property
    def statistics(self) -> ColumnStatistics:
        inverse_scale, leverage = np.zeros(self.width), np.empty(self.n_rows)
        if self.n_rows > _SCALE_SAMPLE:
            sample = self.all_rows[:: self.n_rows // _SCALE_SAMPLE].copy()
            squares = self.column_sums(np.full((len(sample), 1), 1 / len(sample)), sample, True)
            inverse_scale = 1 / np.sqrt(squares[:, 0] + 1e-100)

        def measure(block: slice) -> ColumnStatistics:
            own = ColumnStatistics(np.zeros(self.width), leverage, np.zeros(self.width))
            self._run(_statistics, self.all_rows, block, 1, inverse_scale, own)
            return own

        found, *others = in_parallel(measure, self._blocks(1, self.n_rows))
        for other in others:
            np.maximum(found.max_abs, other.max_abs, out=found.max_abs)
            np.add(found.sums, other.sums, out=found.sums)
        return found

    def multiply(self, coef: Floats) -> Floats:
        outputs = coef.shape[1]
        scores = np.empty((self.n_rows, outputs))
        fixed = outputs, self._arrange(coef), scores
        blocks = split(self.n_rows, self.pass_seconds(outputs) / 2)
        in_parallel(lambda block: self._run(_multiply, self.all_rows, block, *fixed), blocks)
        return scores

    def precise_scores(self, raw: Floats, origin: Floats) -> tuple[Floats, Floats]:
        scores = np.empty((self.n_rows, raw.shape[1]))
        coef = np.zeros((self.width + 1, raw.shape[1]))
        coef[: self.width] = raw
        fixed = self.storage, self._stored_centre, coef[: self.n_features + 1], origin, scores
        blocks = split(self.n_rows, 5 * raw.shape[1] * self.pass_seconds(1))
        in_parallel(lambda block: _precise_scores(*fixed, block.start, block.stop), blocks)
        return scores, EPSILON * np.abs(scores)

    def precision_marks(self) -> Array:
        found = np.zeros((3, self.n_features), bool)
        for part in split(self.n_rows, 5 * self.pass_seconds(1)):
            _note_precision(self.storage, self._stored_centre, part.start, part.stop, found)
        found[2] |= self.X.dtype == np.float32
        return found

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        weights, rows = np.ascontiguousarray(weights), self.all_rows if rows is None else rows
        return self._sum(_column_sums, rows, weights.shape[1], weights, squared)[1]

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        if not is_record(type(loss)):
            return super().differentiate(loss, y, weights, coef)
        outputs, arranged = coef.shape[1], self._arrange(coef)
        curvature = np.empty((self.n_rows, outputs))
        action = Gradient(loss, y, weights, curvature)
        value, gradient = self._sum(_fused_pass, self.all_rows, outputs, arranged, action)
        return value, gradient, curvature

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        outputs, action = vector.shape[1], HessianProduct(curvature)
        return self._sum(_fused_pass, rows, outputs, self._arrange(vector), action)[1]

    def _blocks(self, outputs: int, n_rows: int) -> list[slice]:
        if (outputs, n_rows) not in self._splits:
            seconds = self.pass_seconds(outputs) * n_rows / self.n_rows
            self._splits[outputs, n_rows] = split(n_rows, seconds, self.width * outputs * 1e-9)
        return self._splits[outputs, n_rows]

    def _run[Result](
        self, run: Callable[..., Result], rows: Indices, block: slice, outputs: int, *rest: object
    ) -> Result:
        """Run a pass on one block of the rows, with a tile that no other thread is using."""
        try:
            tile = self._spare_tiles.pop()
        except IndexError:
            tile = self._new_tile()
        scores = np.empty((len(tile), outputs))
        result = run(self.storage, (rows, block.start, block.stop, tile, scores), *rest)
        self._spare_tiles.append(tile)
        return result

    def _sum(
        self, run: Callable[..., float], rows: Indices, outputs: int, *rest: object
    ) -> tuple[float, Floats]:
        """Run a pass that sums a value and an array of coefficients over the rows."""

        def block_sum(block: slice) -> tuple[float, Floats, Floats]:
            total, view = self._new_coef(outputs)
            return self._run(run, rows, block, outputs, total, *rest), total, view

        (value, total, view), *others = in_parallel(block_sum, self._blocks(outputs, len(rows)))
        for other_value, other_total, _ in others:
            value += other_value
            total += other_total
        return value, view
