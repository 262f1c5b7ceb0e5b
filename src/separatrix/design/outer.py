"""tile' @ tile. BLAS spends most of its time on a narrow tile repacking it, so those come here."""

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import kernel
from separatrix.runtime.simd import LANES, fma, load, splat, store

_WIDEST = 128


def outer_products(tile: Floats) -> Floats:
    """`tile` is C-ordered."""
    width = tile.shape[1]
    if not 2 * LANES <= width <= _WIDEST:
        return np.dot(tile.T, tile)
    out = np.empty((width, width))
    _outer_products(tile, out)
    return out


@kernel
def _outer_products(tile: Floats, out: Floats) -> None:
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
    for i in range(width):
        for j in range(i):
            out[j, i] = out[i, j]
