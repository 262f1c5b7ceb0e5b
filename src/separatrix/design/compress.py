"""Dense X that is mostly zeros, such as one-hot columns, is copied to sparse storage."""

import numpy as np
from scipy import sparse

from separatrix.design.base import Design
from separatrix.design.sparse import SparseDesign
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.compile import kernel
from separatrix.runtime.threads import in_parallel

MOSTLY_ZEROS = 0.12  # Below this density, passes are quicker on a sparse copy.
_TILE_ENTRIES = 2**16


def density(design: Design) -> float:
    """Return the share of entries that differ from the centre, judged by a few rows."""
    rows = design.all_rows[:: -(-design.n_rows // 32)].copy()
    sample = design.dense_rows(rows, np.ones(len(rows)))
    return np.count_nonzero(sample) / sample.size


def compress(design: Design) -> SparseDesign:
    """Return the design as compressed rows: itself, if it is stored so."""
    if isinstance(design, SparseDesign):
        return design
    if isinstance(design.sparse_copy, SparseDesign):
        return design.sparse_copy
    height, counts = 1 + _TILE_ENTRIES // design.width, np.zeros(design.n_rows + 1, np.intp)

    def pack(start: int) -> tuple[Array, Array]:
        rows = design.all_rows[start : start + height]
        tile = design.dense_rows(rows, np.ones(len(rows)))
        columns = np.empty(tile.size, np.int32)
        kept = _pack(tile, design.n_features, columns, counts[start + 1 :])
        return tile.ravel()[:kept].copy(), columns[:kept].copy()

    parts = in_parallel(pack, range(0, design.n_rows, height))
    values, columns = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    X = sparse.csr_array((values, columns, counts.cumsum()), (design.n_rows, design.n_features))
    design.sparse_copy = SparseDesign(X, design.intercept, centre=design.centre)
    return design.sparse_copy


@kernel
def _pack(tile: Floats, n_features: int, columns: Array, counts: Array) -> int:
    """Move the non-zeros to the front of the tile, without a branch to mispredict."""
    kept = np.uintp(0)
    for r in range(len(tile)):
        before = kept
        for j in range(n_features):
            value = tile[r, j]
            tile.flat[kept], columns[kept] = value, j
            kept += np.uintp(value != 0)
        counts[r] = kept - before
    return int(kept)
