"""Telling where an input's rows live, without importing the library that holds them."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from separatrix.runtime.device import DeviceArray, is_on_device


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith(("dask.array", "dask.dataframe"))


def has_backend(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_dask(X) or is_on_device(X))


def current_client() -> Any:
    """Of the Dask cluster that this process has joined, if any. A worker's task has none."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def is_partitioned_input(X: Any) -> bool:
    """A tensor in main memory is fitted in place by the compiled passes, which are faster."""
    if type(X) is np.ndarray or not is_on_device(X):
        # A frame shows its columns as attributes, so only its type says what it can do.
        return is_dask(X) or hasattr(type(X), "in_parts")
    return not getattr(X, "is_cpu", False) and DeviceArray.of(X).has_doubles
