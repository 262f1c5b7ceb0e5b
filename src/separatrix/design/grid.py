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
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.threads import in_parallel, split

# Every line and axis ends in a spare position, which a row at the last reads with no weight.
SIDE = 33
_TILE = 256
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


class _Tile(NamedTuple):
    """This holds some rows' positions on each line and then each axis, split into two parts."""

    wholes: Array  # They are unsigned, so that indexing needs no test.
    fractions: Floats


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

    def score(block: slice, tile: _Tile) -> None:
        _sweep(
            _Scoring(), grid, rows.positions, block.start, block.stop, lines, surfaces, tile, scores
        )

    _in_blocks(grid, scores.shape, score)
    return np.ascontiguousarray(scores.T + rows.plain @ plain.T if plain.size else scores.T)


def grid_sums(grid: Grid, rows: Rows, weights: Floats, squared: bool) -> tuple[Floats, ...]:
    """Return each height's sum of weight times share: for lines, surfaces and plain features.

    The square of `(1 - f) a + f b` is a sum over `a a`, `2 a b` and `b b`. So squared sums are
    twice as long each way, with those of neighbours' products after those of the heights' own.
    """
    by_output, copies = np.ascontiguousarray(weights.T), 1 + squared

    def add_up(block: slice, tile: _Tile) -> tuple[Floats, Floats]:
        lines = np.zeros((len(by_output), copies * grid.starts[-1]))
        surfaces = np.zeros((len(by_output), len(grid.pairs), copies * SIDE, copies * SIDE))
        visitor = _Squaring(int(grid.starts[-1])) if squared else _Summing()
        _sweep(
            visitor, grid, rows.positions, block.start, block.stop, lines, surfaces, tile, by_output
        )
        return lines, surfaces

    (lines, surfaces), *others = _in_blocks(grid, by_output.shape, add_up)
    for more_lines, more_surfaces in others:
        lines += more_lines
        surfaces += more_surfaces
    if not rows.plain.shape[1]:
        return lines, surfaces, np.empty((len(lines), 0))
    return lines, surfaces, by_output @ (rows.plain.power(2) if squared else rows.plain)


def _in_blocks[Result](
    grid: Grid, shape: tuple[int, ...], task: Callable[[slice, _Tile], Result]
) -> list[Result]:
    outputs, n_rows = shape
    merging = 6e-4 + outputs * (grid.starts[-1] + len(grid.pairs) * SIDE**2) * 4e-9
    blocks = split(n_rows, grid.pass_seconds(n_rows, outputs), merging)
    room = len(grid.starts) + len(grid.sources), _TILE
    return in_parallel(
        lambda block: task(block, _Tile(np.empty(room, np.uint32), np.empty(room))), blocks
    )


def locate(values: Floats, knots: Floats, missing: float) -> None:
    """Replace each value by its position among the knots, and NaN by `missing`."""
    _locate(values, knots, missing, np.empty(_TILE, np.uint32))


@kernel
def _locate(values: Floats, knots: Floats, missing: float, below: Array) -> None:
    for first in range(0, len(values), _TILE):
        own, length = values[first : first + _TILE], len(knots) - 1
        below[:] = 0
        # The binary searches go in step and have no branches, so none waits for another.
        while length > 1:
            half = np.uint32(length // 2)
            for i in range(len(own)):
                below[i] += half * np.uint32(knots[below[i] + half] <= own[i])
            length -= length // 2
        for i in range(len(own)):
            low, high = knots[below[i]], knots[below[i] + 1]
            share = min(max((own[i] - low) / (high - low), 0.0), 1.0)
            own[i] = below[i] + share if own[i] == own[i] else missing


@helper
def _between(heights: Floats, whole: np.uint32, fraction: float) -> float:
    low = heights[whole]
    return low + fraction * (heights[whole + 1] - low)


@helper
def _spread(sums: Floats, whole: np.uint32, fraction: float, weight: float) -> None:
    upper = weight * fraction
    sums[whole] += weight - upper
    sums[whole + 1] += upper


@helper
def _spread_square(
    sums: Floats, second: int, whole: np.uint32, fraction: float, weight: float
) -> None:
    sums[whole] += weight * (1 - fraction) * (1 - fraction)
    sums[whole + 1] += weight * fraction * fraction
    sums[whole + np.uint32(second)] += 2 * weight * fraction * (1 - fraction)


@helper
def _parts(tile: _Tile, number: int) -> tuple[Array, Floats]:
    return tile.wholes[number], tile.fractions[number]


@helper
def _split(positions: Floats, wholes: Array, fractions: Floats) -> None:
    """This loop is apart from those that index, so that it is vectorised."""
    for i in range(len(positions)):
        whole = np.int32(positions[i])
        wholes[i], fractions[i] = whole, positions[i] - whole


@helper
def _fill(grid: Grid, positions: Floats, first: int, last: int, tile: _Tile) -> None:
    for line in range(len(positions)):
        _split(positions[line, first:last], *_parts(tile, line))
    spare = tile.fractions[-1, : last - first]
    for axis in range(len(grid.sources)):
        places, (k, f) = grid.places[grid.offsets[axis] :], _parts(tile, grid.sources[axis])
        for i in range(len(spare)):
            spare[i] = _between(places, k[i], f[i])
        _split(spare, *_parts(tile, len(positions) + axis))


@record
class _Scoring(NamedTuple):
    """This pass adds the heights to the rows' scores."""

    unused: int = 0  # A record needs a field.

    def visit_line(self, row: Floats, own: Floats, i: int, k: np.uint32, f: float) -> None:
        own[i] += _between(row, k, f)

    def visit_surface(
        self, table: Floats, own: Floats, i: int, k: np.uint32, f: float, m: np.uint32, g: float
    ) -> None:
        near = _between(table[k], m, g)
        own[i] += near + f * (_between(table[k + 1], m, g) - near)


@record
class _Summing(NamedTuple):
    """This pass shares the rows' weights out among the heights."""

    unused: int = 0

    def visit_line(self, row: Floats, own: Floats, i: int, k: np.uint32, f: float) -> None:
        _spread(row, k, f, own[i])

    def visit_surface(
        self, table: Floats, own: Floats, i: int, k: np.uint32, f: float, m: np.uint32, g: float
    ) -> None:
        far = own[i] * f
        _spread(table[k], m, g, own[i] - far)
        _spread(table[k + 1], m, g, far)


@record
class _Squaring(NamedTuple):
    """This pass does so by the squares of the shares."""

    n_heights: int  # of all the lines

    def visit_line(self, row: Floats, own: Floats, i: int, k: np.uint32, f: float) -> None:
        _spread_square(row, self.n_heights, k, f, own[i])

    def visit_surface(
        self, table: Floats, own: Floats, i: int, k: np.uint32, f: float, m: np.uint32, g: float
    ) -> None:
        near, far = own[i] * (1 - f), own[i] * f
        _spread_square(table[k], SIDE, m, g, near * (1 - f))
        _spread_square(table[k + 1], SIDE, m, g, far * f)
        _spread_square(table[k + SIDE], SIDE, m, g, 2 * near * f)


@kernel
def _sweep(
    visitor: _Scoring | _Summing | _Squaring,
    grid: Grid,
    positions: Floats,
    start: int,
    stop: int,
    lines: Floats,
    surfaces: Floats,
    tile: _Tile,
    by_row: Floats,
) -> None:
    """Visit each row on each term, at the position k + f, and on a surface across at m + g."""
    for first in range(start, stop, _TILE):
        last = min(first + _TILE, stop)
        _fill(grid, positions, first, last, tile)
        for output in range(len(by_row)):
            own = by_row[output, first:last]
            for line in range(len(positions)):
                row, (k, f) = lines[output, grid.starts[line] :], _parts(tile, line)
                for i in range(len(own)):
                    visitor.visit_line(row, own, i, k[i], f[i])
            for pair in range(len(grid.pairs)):
                k, f = _parts(tile, len(positions) + grid.pairs[pair, 0])
                m, g = _parts(tile, len(positions) + grid.pairs[pair, 1])
                table = surfaces[output, pair]
                for i in range(len(own)):
                    visitor.visit_surface(table, own, i, k[i], f[i], m[i], g[i])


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
            whole = np.int32(own[i])
            out[k, i] = _between(heights, np.uint32(whole), own[i] - whole)
