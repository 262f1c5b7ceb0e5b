"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Array = NDArray[Any]


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also spares them a second, read-only signature."""
    view = array.view()
    view.setflags(write=False)
    return view
