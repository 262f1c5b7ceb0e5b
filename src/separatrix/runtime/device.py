"""The array API carries out NumPy's arithmetic on whichever device an array lives.

So a loss's one body serves CuPy and PyTorch too. All of it is in float64, which TF32 never touches.
"""

from collections.abc import Sequence
from functools import partialmethod
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_RENAMED = {"absolute": "abs", "fmax": "maximum", "fmin": "minimum", "power": "pow"}
_ON_BOOLEANS = ("bitwise", "logical", "invert")


def is_on_device(X: object) -> bool:
    """Return whether X is an array of another library than NumPy, such as CuPy or PyTorch."""
    return hasattr(X, "__dlpack__") and hasattr(X, "device") and not isinstance(X, np.ndarray)


def to_host(value: Any) -> Any:
    """Convert device arrays, alone or in a plain tuple, to NumPy's. Return all else as it is."""
    if type(value) is tuple:
        return tuple(map(to_host, value))
    value = value.array if isinstance(value, DeviceArray) else value
    if not is_on_device(value):
        return value
    import array_api_compat as compat

    if compat.is_torch_array(value):
        is_half = value.is_floating_point() and value.itemsize < 4  # NumPy has no bfloat16.
        return (value.float() if is_half else value).numpy(force=True)[()]
    return (value.get() if compat.is_cupy_array(value) else np.from_dlpack(value, device="cpu"))[()]


class DeviceArray(NDArrayOperatorsMixin):
    """This wraps an array of the namespace `xp`, so that NumPy's functions work on it."""

    def __init__(self, array: Any, xp: ModuleType) -> None:
        self.array, self.xp, self.shape = array, xp, tuple(array.shape)

    @classmethod
    def of(cls, array: Any) -> DeviceArray:
        import array_api_compat as compat

        array = array.detach() if compat.is_torch_array(array) else array
        return cls(array, compat.array_namespace(array))

    @property
    def has_doubles(self) -> bool:
        kinds = self.xp.__array_namespace_info__().dtypes(device=self.array.device)
        return "float64" in kinds

    def like(self, array: Any) -> DeviceArray:
        """Wrap another array of the same namespace."""
        return DeviceArray(array, self.xp)

    def beside(self, value: object) -> DeviceArray:
        """Return the value as an array on this one's device."""
        if isinstance(value, DeviceArray):
            return value
        return self.like(self.xp.asarray(np.array(value, order="C"), device=self.array.device))

    def _floats(self, value: object) -> Any:
        return self.xp.astype(self.beside(value).array, self.xp.float64, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **_: object) -> Any:
        name, xp = ufunc.__name__, self.xp
        if method != "__call__":
            return NotImplemented
        if name.startswith(_ON_BOOLEANS):
            return self.like(getattr(xp, name)(*(self.beside(each).array for each in inputs)))
        if name in ("expit", "log_expit"):
            logs = -np.logaddexp(0.0, -self)
            return np.exp(logs) if name == "expit" else logs
        return self.like(getattr(xp, _RENAMED.get(name, name))(*map(self._floats, inputs)))

    def __array_function__(
        self, function: object, _: object, inputs: Sequence, kwargs: dict
    ) -> Any:
        xp, first = self.xp, inputs[0]
        if function is np.where:
            return self.like(xp.where(self.beside(first).array, *map(self._floats, inputs[1:])))
        if function is np.take:
            source, indices = (self.beside(each).array for each in inputs[:2])
            # PyTorch cannot gather from most unsigned types.
            is_unsigned = xp.isdtype(source.dtype, "unsigned integer")
            signed = xp.astype(source, xp.int64) if is_unsigned else source
            taken = xp.take(signed, xp.astype(indices, xp.int64, copy=False), **kwargs)
            return self.like(xp.astype(taken, source.dtype, copy=False))
        if function is np.column_stack:
            columns = [self.beside(each).reshape(len(self), -1) for each in first]
            return self.like(xp.concat([*map(self._floats, columns)], axis=1))
        return float((first * inputs[1]).sum()) if function is np.vdot else NotImplemented

    def __array__(self, *_: object, **__: object) -> Any:
        raise TypeError("These rows are on a device.")

    def __getitem__(self, key: object) -> Any:
        if isinstance(key, DeviceArray):
            if key.shape == self.shape:
                return self.like(self.array[key.array])
            return np.take(self, key.like(self.xp.nonzero(key.array)[0]), axis=0)
        if isinstance(key, tuple) and isinstance(key[-1], np.ndarray):
            return np.take(self, np.arange(self.shape[1])[key[-1]], axis=1)
        return self.like(self.array[(*key, ...) if isinstance(key, tuple) else (key, ...)])

    def __len__(self) -> int:
        return self.shape[0]

    def __float__(self) -> float:
        return float(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    @property
    def T(self) -> DeviceArray:
        return self.like(self.xp.permute_dims(self.array, (1, 0)))  # CuPy 13 has no `mT`.

    def reshape(self, *shape: int) -> DeviceArray:
        return self.like(self.xp.reshape(self.array, shape))

    def _reduce(self, name: str, **options: object) -> DeviceArray:
        array = self.array if name in ("any", "all") else self._floats(self)
        return self.like(getattr(self.xp, name)(array, **options))

    sum = partialmethod(_reduce, "sum")
    min = partialmethod(_reduce, "min")
    max = partialmethod(_reduce, "max")
    any = partialmethod(_reduce, "any")
    all = partialmethod(_reduce, "all")
    argmax = partialmethod(_reduce, "argmax")
