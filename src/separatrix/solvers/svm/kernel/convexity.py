"""A kernel that is not positive semidefinite may give its dual several local optima."""

import numpy as np

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.runtime.arrays import Indices
from separatrix.solvers.linalg.factors import factorise

_SAMPLE = 400


def is_indefinite(matrix: KernelMatrix, rows: Indices) -> bool:
    """Judge by a sample, along steps that sum to zero, allowing for float32's rounding."""
    rows = rows[:: -(-len(rows) // _SAMPLE)].copy()
    tile = matrix.block(rows, rows)[:, : len(rows)]
    noise = 1e-6 * len(rows) ** 0.5 * np.abs(tile).max() + 1e-100
    if np.abs(tile - tile.T).max() > 100 * noise:
        return True
    tile = tile - tile.mean(axis=0)
    tile -= tile.mean(axis=1, keepdims=True)
    return factorise(tile + noise * np.eye(len(rows))) is None
