"""The only code that knows how X is stored."""

from typing import Any

import numpy as np

from separatrix.design.base import Design
from separatrix.design.dense import DenseDesign
from separatrix.design.sparse import SparseDesign


def make_design(X: Any, intercept: bool, centred: bool = False) -> Design:
    """Wrap a float array or CSR matrix. Centre it only if a free intercept absorbs the shift."""
    storage = DenseDesign if isinstance(X, np.ndarray) else SparseDesign
    return storage(X, intercept, centred)
