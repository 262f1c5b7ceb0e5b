"""Arrays for vector code are aligned to cache lines and padded to the processor's registers."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from separatrix._compat.numba import CPU_FEATURES
from separatrix.runtime.arrays import Array

LANES = 8 if "+avx512f" in CPU_FEATURES else 4  # A register holds this many float64 values.


def padded(length: int) -> int:
    """Round a length up to whole registers."""
    return -(-length // LANES) * LANES


def _aligned(new: Callable, height: int, width: int, dtype: DTypeLike = np.float64) -> Array:
    # A vector that straddles two cache lines takes twice as long to load.
    buffer = new(height * width + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + height * width].reshape(height, width)


aligned_zeros = partial(_aligned, np.zeros)
aligned_empty = partial(_aligned, np.empty)
