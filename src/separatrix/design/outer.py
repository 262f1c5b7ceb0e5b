"""Sums of outer products of rows, a tile at a time: the work of every Gram matrix."""

from collections.abc import Callable, Iterable

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.simd import LANES, fma, load, splat, store
from separatrix.runtime.threads import in_parallel, split

# Costs here and in the designs are rough, for one core. Only their ratios steer anything.
SECONDS_PER_FLOP = 2e-11
# BLAS spends most of its time on a tile narrower than this in repacking it.
_NARROW = 320
_STRIP_ROWS = 128  # whose strips of columns stay in the nearest cache


def outer_seconds(n_rows: int, width: int) -> float:
    return n_rows * (width + 30) ** 2 * SECONDS_PER_FLOP


def outer_sum(
    tile: Callable[[slice, Floats], Floats], n_rows: int, width: int, source_width: int = 0
) -> Floats:
    """A' A, where `tile` makes some rows of A in C order, from rows of `source_width`.

    It is offered room for them, since fresh memory can cost more than the products.
    """
    height = max(16, min(max(256, 65536 // width, min(width, 1024)), 2**21 // (source_width + 1)))

    def block_sum(block: slice) -> Floats:
        room = np.empty((min(height, block.stop - block.start), width))
        parts = (
            slice(at, min(at + height, block.stop)) for at in range(block.start, block.stop, height)
        )
        return add_up(_products(tile(part, room[: part.stop - part.start])) for part in parts)

    if n_rows <= height:
        return _products(tile(slice(None), np.empty((n_rows, width))))
    seconds = outer_seconds(n_rows, width) + n_rows * source_width * 5e-10
    return add_up(in_parallel(block_sum, split(n_rows, seconds, width**2 * 4e-9)))


@np.errstate(over="ignore", invalid="ignore")  # callers look for these in the sum
def add_up(terms: Iterable[Floats]) -> Floats:
    """Sum arrays in order, into the first."""
    terms = iter(terms)
    total = next(terms)
    for term in terms:
        total += term
    return total


def _products(tile: Floats) -> Floats:
    width = tile.shape[1]
    if width < LANES and len(tile) > 1024:  # several rows side by side fill the vectors
        count = 2 * LANES // width + 1
        whole = len(tile) // count * count
        blocks = _products(tile[:whole].reshape(-1, count * width)).reshape(count, width, count, -1)
        return blocks.trace(axis1=0, axis2=2) + _products(tile[whole:])
    if not 2 * LANES <= width <= _NARROW or width == 256:  # such rows evict one another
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
                a0, a1, a2, a3 = fma(x0, u, a0), fma(x1, u, a1), fma(x2, u, a2), fma(x3, u, a3)
                b0, b1, b2, b3 = fma(x0, v, b0), fma(x1, v, b1), fma(x2, v, b2), fma(x3, v, b3)
            at = i * width + j
            for left, right in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
                store(out, at, left)
                store(out, at + LANES, right)
                at += width
