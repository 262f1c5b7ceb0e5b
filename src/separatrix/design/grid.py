"""A grid holds an additive model's heights, and a row reads each part by interpolation.

Each column is a *line*, on which a row has a position: between two knots, or at a level. A pair of
columns is a *surface* over two *axes*, each of which is a coarser version of a line. So a row
touches two heights of each line and four of each surface, and a pass needs only its positions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.threads import in_parallel, split

# Every line and axis ends in a spare position, which a row at the last reads with no weight.
SIDE = 33
_TILE = 512
_SECONDS_PER_HEIGHT = 7e-10


class Grid(NamedTuple):
    starts: Indices  # of each line among the heights, and then their end
    sources: Indices  # Each axis has this line.
    offsets: Indices  # Each axis's part of `places` starts here.
    places: Floats  # on each axis, of each of its line's positions
    pairs: Indices  # Each surface has these two axes.

    @classmethod
    def of(
        cls, sizes: Sequence[int], sources: Sequence[int], places: list[Floats], ends: Sequence[int]
    ) -> Self:
        if [sizes[line] for line in sources] != [len(each) for each in places]:
            raise ValueError("A pair does not fit its columns' own terms.")
        return cls(
            np.cumsum([0, *(size + 1 for size in sizes)]),
            np.array(sources, np.intp),
            np.cumsum([0, *(len(each) + 1 for each in places)]),
            np.concatenate([np.empty(0), *(np.append(each, 0.0) for each in places)]),
            np.array(ends, np.intp).reshape(-1, 2),
        )

    def pass_seconds(self, n_rows: int, outputs: int) -> float:
        heights = 2 * len(self.starts) + 4 * len(self.pairs)
        return n_rows * (heights * outputs + 2 * len(self.sources)) * _SECONDS_PER_HEIGHT


class Rows(NamedTuple):
    positions: Floats  # by line and row
    plain: sparse.csr_array  # These are any features that are not on the grid.
    offsets: Floats | None = None

    def take(self, rows: Indices) -> Rows:
        offsets = None if self.offsets is None else self.offsets[rows]
        return Rows(self.positions.take(rows, axis=1), self.plain[rows], offsets)


def grid_scores(grid: Grid, rows: Rows, lines: Floats, surfaces: Floats, plain: Floats) -> Floats:
    """Return a column for each output, given heights that have a row for each."""
    scores = np.zeros((len(lines), rows.positions.shape[1]))

    def score(block: slice, room: Floats) -> None:
        _scores(grid, rows.positions, block.start, block.stop, lines, surfaces, room, scores)

    _in_blocks(grid, scores.shape, score)
    return np.ascontiguousarray(scores.T + rows.plain @ plain.T if plain.size else scores.T)


def grid_sums(grid: Grid, rows: Rows, weights: Floats, squared: bool) -> tuple[Floats, ...]:
    """Return each height's sum of weight times share: for lines, surfaces and plain features.

    The square of `(1 - f) a + f b` is a sum over `a a`, `2 a b` and `b b`. So squared sums are
    twice as long each way, with those of neighbours' products after those of the heights' own.
    """
    by_output, copies = np.ascontiguousarray(weights.T), 1 + squared

    def add_up(block: slice, room: Floats) -> tuple[Floats, Floats]:
        lines = np.zeros((len(by_output), copies * grid.starts[-1]))
        surfaces = np.zeros((len(by_output), len(grid.pairs), copies * SIDE, copies * SIDE))
        add = _add_squares if squared else _add_sums
        add(grid, rows.positions, block.start, block.stop, lines, surfaces, room, by_output)
        return lines, surfaces

    (lines, surfaces), *others = _in_blocks(grid, by_output.shape, add_up)
    for more_lines, more_surfaces in others:
        lines += more_lines
        surfaces += more_surfaces
    if not rows.plain.shape[1]:
        return lines, surfaces, np.empty((len(lines), 0))
    return lines, surfaces, by_output @ (rows.plain.power(2) if squared else rows.plain)


def _in_blocks[Result](
    grid: Grid, shape: tuple[int, ...], task: Callable[[slice, Floats], Result]
) -> list[Result]:
    outputs, n_rows = shape
    merging = 2e-4 + outputs * (grid.starts[-1] + len(grid.pairs) * SIDE**2) * 4e-9
    blocks = split(n_rows, grid.pass_seconds(n_rows, outputs), merging)
    return in_parallel(lambda block: task(block, np.empty((len(grid.sources), _TILE))), blocks)


@kernel
def locate(values: Floats, knots: Floats, missing: float) -> None:
    """Replace each value by its position among the knots, and NaN by `missing`."""
    last = len(knots) - 1
    for i in range(len(values)):
        value, below, length = values[i], np.uint64(0), np.uint64(last)
        while length > 1:  # This search has no branch that depends on the value.
            half = length >> np.uint64(1)
            below += half * np.uint64(knots[below + half] <= value)
            length -= half
        low, high = knots[below], knots[below + np.uint64(1)]
        share = min(max((value - low) / (high - low), 0.0), 1.0)
        values[i] = below + share if value == value else missing


@helper
def _split(position: float) -> tuple[int, float]:
    """Return the whole part, unsigned so that indexing needs no test, and the fraction."""
    whole = np.int32(position)
    return np.uint32(whole), position - whole  # type: ignore[return-value]


@helper
def _between(heights: Floats, position: float) -> float:
    k, share = _split(position)
    return heights[k] + share * (heights[k + 1] - heights[k])


@helper
def _place(grid: Grid, positions: Floats, first: int, last: int, room: Floats) -> None:
    """Write these rows' places on each axis."""
    for axis in range(len(grid.sources)):
        own, places = positions[grid.sources[axis], first:last], grid.places[grid.offsets[axis] :]
        for i in range(len(own)):
            room[axis, i] = _between(places, own[i])


@kernel
def _scores(
    grid: Grid,
    positions: Floats,
    start: int,
    stop: int,
    lines: Floats,
    surfaces: Floats,
    room: Floats,
    scores: Floats,
) -> None:
    for first in range(start, stop, _TILE):
        last = min(first + _TILE, stop)
        _place(grid, positions, first, last, room)
        for output in range(len(scores)):
            out = scores[output, first:last]
            for line in range(len(positions)):
                own, heights = positions[line, first:last], lines[output, grid.starts[line] :]
                for i in range(len(out)):
                    out[i] += _between(heights, own[i])
            for pair in range(len(grid.pairs)):
                down, across = room[grid.pairs[pair, 0]], room[grid.pairs[pair, 1]]
                table = surfaces[output, pair]
                for i in range(len(out)):
                    k, share = _split(down[i])
                    near, far = _between(table[k], across[i]), _between(table[k + 1], across[i])
                    out[i] += near + share * (far - near)


@helper
def _spread(sums: Floats, position: float, weight: float) -> None:
    k, share = _split(position)
    sums[k] += weight - weight * share
    sums[k + 1] += weight * share


@kernel
def _add_sums(
    grid: Grid,
    positions: Floats,
    start: int,
    stop: int,
    lines: Floats,
    surfaces: Floats,
    room: Floats,
    weights: Floats,
) -> None:
    for first in range(start, stop, _TILE):
        last = min(first + _TILE, stop)
        _place(grid, positions, first, last, room)
        for output in range(len(weights)):
            weight = weights[output, first:last]
            for line in range(len(positions)):
                own, sums = positions[line, first:last], lines[output, grid.starts[line] :]
                for i in range(len(weight)):
                    _spread(sums, own[i], weight[i])
            for pair in range(len(grid.pairs)):
                down, across = room[grid.pairs[pair, 0]], room[grid.pairs[pair, 1]]
                table = surfaces[output, pair]
                for i in range(len(weight)):
                    (k, share), place, whole = _split(down[i]), across[i], weight[i]
                    _spread(table[k], place, whole - whole * share)
                    _spread(table[k + 1], place, whole * share)


@helper
def _spread_square(sums: Floats, second: int, position: float, weight: float) -> None:
    k, share = _split(position)
    sums[k] += weight * (1 - share) * (1 - share)
    sums[k + 1] += weight * share * share
    sums[k + np.uint32(second)] += 2 * weight * share * (1 - share)


@kernel
def _add_squares(
    grid: Grid,
    positions: Floats,
    start: int,
    stop: int,
    lines: Floats,
    surfaces: Floats,
    room: Floats,
    weights: Floats,
) -> None:
    for first in range(start, stop, _TILE):
        last = min(first + _TILE, stop)
        _place(grid, positions, first, last, room)
        for output in range(len(weights)):
            weight = weights[output, first:last]
            for line in range(len(positions)):
                own, sums = positions[line, first:last], lines[output, grid.starts[line] :]
                for i in range(len(weight)):
                    _spread_square(sums, grid.starts[-1], own[i], weight[i])
            for pair in range(len(grid.pairs)):
                down, across = room[grid.pairs[pair, 0]], room[grid.pairs[pair, 1]]
                table = surfaces[output, pair]
                for i in range(len(weight)):
                    (k, share), place, whole = _split(down[i]), across[i], weight[i]
                    _spread_square(table[k], SIDE, place, whole * (1 - share) * (1 - share))
                    _spread_square(table[k + 1], SIDE, place, whole * share * share)
                    _spread_square(table[k + SIDE], SIDE, place, 2 * whole * share * (1 - share))


class Factors(NamedTuple):
    """These are functions of one line each, given by their heights at its positions."""

    sources: Indices
    offsets: Indices
    heights: Floats

    @classmethod
    def of(cls, sources: Sequence[int], heights: Sequence[Floats]) -> Self:
        """Each array of heights includes the spare position."""
        offsets = np.cumsum([0, *map(len, heights)])
        return cls(np.array(sources, np.intp), offsets, np.concatenate([np.empty(0), *heights]))


@kernel
def tabulate(factors: Factors, positions: Floats, out: Array) -> None:
    """Write each factor's values at these rows' positions."""
    for k in range(len(factors.sources)):
        own, heights = positions[factors.sources[k]], factors.heights[factors.offsets[k] :]
        for i in range(len(own)):
            out[k, i] = _between(heights, own[i])
