"""Signatures use these names for the types of arrays."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Array = NDArray[Any]
Mask = NDArray[np.bool_]
# Once checked, X is a dense array or compressed rows, in float32 or float64.
type Matrix = Array | sparse.csr_array | sparse.csr_matrix
# A user's X may also be a data frame, a Dask collection or a device array, which are array-like.
type MatrixLike = ArrayLike | sparse.sparray | sparse.spmatrix
type Seed = int | np.random.RandomState | None


def read_only(array: Array) -> Array:
    """Return a view that kernels cannot write to, which also spares them a second signature."""
    view = array.view()
    view.setflags(write=False)
    return view


# An elementwise formula takes numbers or vectors in kernels, and any backend's arrays from Python.
Values = TypeVar("Values", float, Array)
