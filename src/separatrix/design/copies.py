"""X for a model to keep, safe from the caller's later changes."""

from typing import Any

import numpy as np
from scipy import sparse

from separatrix.runtime.threads import in_parallel, split


def own_copy(X: Any) -> Any:
    """In float64, and in C order if dense."""
    if sparse.issparse(X):
        return X.astype(np.float64)
    copy = np.empty(X.shape)
    in_parallel(lambda rows: np.copyto(copy[rows], X[rows]), split(len(X), X.size * 1e-9))
    return copy
