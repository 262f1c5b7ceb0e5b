"""These tests tell where an input's rows live, without importing the library that holds them."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from separatrix.runtime.device import DeviceArray, is_on_device


def is_dask(X: object) -> bool:
    return type(X).__module__.startswith(("dask.array", "dask.dataframe"))


def has_backend(X: object) -> bool:
    """Return whether X is a Dask collection or a device array."""
    return type(X) is not np.ndarray and (is_dask(X) or is_on_device(X))


def current_client() -> Any:
    """Return the client of this process's Dask cluster, or None, as within a worker's task."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def is_partitioned_input(X: object) -> bool:
    """Return whether X is to be fitted a partition at a time, where it lies.

    A tensor in main memory is not, since the compiled passes read it in place and are faster.
    """
    if type(X) is np.ndarray or not is_on_device(X):
        # A frame shows its columns as attributes, so only its type says what it can do.
        return is_dask(X) or hasattr(type(X), "partitions")
    return not getattr(X, "is_cpu", False) and DeviceArray.of(X).has_doubles
