"""Every Gram matrix is a sum of outer products of rows, which is taken a tile at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.simd import LANES
from separatrix.runtime.threads import in_parallel, split
from separatrix.runtime.vectors import load, splat, write

# Costs here and in the designs are rough, for one core. Only their ratios steer anything.
SECONDS_PER_FLOP = 2e-11
# BLAS spends most of its time on a tile narrower than this in repacking it.
_NARROW = 320
_STRIP_ROWS = 128  # The strips of this many rows stay in the nearest cache.


def outer_seconds(n_rows: int, width: int) -> float:
    """Estimate how long one core takes over `outer_sum`."""
    return n_rows * (width + 30) ** 2 * SECONDS_PER_FLOP


def outer_sum(
    tile: Callable[[slice, Floats], Floats], n_rows: int, width: int, source_width: int = 0
) -> Floats:
    """Return A' A, where `tile` makes some rows of A in C order, from rows of `source_width`.

    It is offered room for them, since fresh memory can cost more than the products.
    """
    height = max(16, min(max(256, 65536 // width, min(width, 1024)), 2**21 // (source_width + 1)))

    def block_sum(block: slice) -> Floats:
        room = np.empty((min(height, block.stop - block.start), width))
        starts = range(block.start, block.stop, height)
        parts = (slice(start, min(start + height, block.stop)) for start in starts)
        return add_up(_products(tile(part, room[: part.stop - part.start])) for part in parts)

    if n_rows <= height:
        return _products(tile(slice(None), np.empty((n_rows, width))))
    seconds = outer_seconds(n_rows, width) + n_rows * source_width * 5e-10
    return add_up(in_parallel(block_sum, split(n_rows, seconds, width**2 * 4e-9)))


@np.errstate(over="ignore", invalid="ignore")  # Callers look for these in the sum.
def add_up(terms: Iterable[Floats]) -> Floats:
    """Sum arrays in order, into the first."""
    terms = iter(terms)
    total = next(terms)
    for term in terms:
        total += term
    return total


def _products(tile: Floats) -> Floats:
    width = tile.shape[1]
    if width < LANES and len(tile) > 1024:  # Several rows side by side fill the vectors.
        count = 2 * LANES // width + 1
        whole = len(tile) // count * count
        blocks = _products(tile[:whole].reshape(-1, count * width)).reshape(count, width, count, -1)
        return blocks.trace(axis1=0, axis2=2) + _products(tile[whole:])
    if not 2 * LANES <= width <= _NARROW or width == 256:  # Rows of 256 evict one another.
        return np.dot(tile.T, tile)
    out = np.zeros((width, width))
    _narrow_products(np.ascontiguousarray(tile), out, np.empty((width, width)))
    return out


@kernel
def _narrow_products(tile: Floats, out: Floats, part: Floats) -> None:
    height = max(_STRIP_ROWS, 2**14 // len(out))
    for first in range(0, len(tile), height):
        _lower_products(tile[first : first + height], part)
        for i in range(len(out)):
            for j in range(i + 1):
                out[i, j] += part[i, j]
    for i in range(len(out)):
        for j in range(i):
            out[j, i] = out[i, j]


@helper
def _lower_products(tile: Floats, out: Floats) -> None:
    # Blocks of four rows by two vectors cover the lower triangle. The last ones overlap.
    width, flat = len(out), tile.flat
    for block in range(0, width, 2 * LANES):
        j = min(block, width - 2 * LANES)
        for first in range(block, width, 4):
            i = min(first, width - 4)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for r in range(len(tile)):
                u, v = load(tile, r * width + j), load(tile, r * width + j + LANES)
                at = r * width + i
                x0, x1 = splat(flat[at]), splat(flat[at + 1])
                x2, x3 = splat(flat[at + 2]), splat(flat[at + 3])
                a0, a1, a2, a3 = a0 + x0 * u, a1 + x1 * u, a2 + x2 * u, a3 + x3 * u
                b0, b1, b2, b3 = b0 + x0 * v, b1 + x1 * v, b2 + x2 * v, b3 + x3 * v
            at = i * width + j
            for left, right in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
                write(out, at, left)
                write(out, at + LANES, right)
                at += width
