"""A model that keeps X keeps a copy, safe from the caller's later changes."""

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Matrix
from separatrix.runtime.threads import in_parallel, split


def own_copy(X: Matrix) -> Matrix:
    """Return a copy in float64, and in C order if it is dense."""
    if sparse.issparse(X):
        return X.astype(np.float64)
    copy = np.empty(X.shape)
    in_parallel(lambda rows: np.copyto(copy[rows], X[rows]), split(len(X), X.size * 1e-9))
    return copy
