"""Designs are the only code that knows how X is stored."""

import numpy as np

from separatrix.design.base import Design
from separatrix.design.dense import DenseDesign
from separatrix.design.sparse import SparseDesign
from separatrix.runtime.arrays import Matrix


def make_design(X: Matrix, intercept: bool, centred: bool = False) -> Design:
    """Wrap a float array or CSR matrix. Centre it only if a free intercept absorbs the shift."""
    if not isinstance(X, np.ndarray) and X.nnz > max(100_000, X.shape[0] * X.shape[1] * 2 / 3):
        X = X.toarray()  # This is no larger, and several times faster to pass over.
    storage = DenseDesign if isinstance(X, np.ndarray) else SparseDesign
    return storage(X, intercept, centred)
