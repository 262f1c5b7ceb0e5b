"""Names for the array types in signatures."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Array = NDArray[Any]
Mask = NDArray[np.bool_]
# X once it has been checked: a dense array or compressed rows, in float32 or float64.
Matrix: TypeAlias = Array | sparse.csr_array | sparse.csr_matrix
# X as a user gives it. Data frames, Dask collections and device arrays all count as array-like.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Seed: TypeAlias = int | np.random.RandomState | None


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also spares them a second, read-only signature."""
    view = array.view()
    view.setflags(write=False)
    return view


# An elementwise formula's operands: numbers in kernels, and arrays of any backend from Python.
Values = TypeVar("Values", float, Array)
