"""A deferred array stands for one whose rows are partitioned over a cluster or a device.

It is a lazy expression, which each partition evaluates for itself. NumPy's arithmetic makes longer
expressions, at no cost. Whatever sums over the rows makes a pass. Partitions keep nothing between
passes, so a lost one is simply read again.
"""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partialmethod, reduce
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from separatrix.runtime.arrays import Array
from separatrix.runtime.device import DeviceArray, to_host

Merge = Callable[[Any, Any], Any]

_serials = count()


class PartitionedRows(Protocol):
    sample: Any  # This partition is in memory, and its weighted rows stand for all.

    def total(self, task: Callable[[Any], Any], merge: Merge) -> Any:
        """Return the task's results on the partitions, merged in order. None is no result."""


def add(a: Any, b: Any) -> Any:
    """Add two results, or two tuples of results item by item."""
    return tuple(map(add, a, b, strict=False)) if isinstance(a, tuple) else a + b


class Deferred(NDArrayOperatorsMixin):
    """This is `function(*arguments)` on each partition, or with no function, the partition."""

    def __init__(
        self, rows: PartitionedRows, function: Callable | None = None, *arguments: object
    ) -> None:
        self.rows, self.function, self.arguments = rows, function, arguments
        self.serial = next(_serials)  # An expression's serial is above those of its arguments.
        self.known: dict[Hashable, Any] = {}  # An earlier pass found these totals.

    @property
    def deferred(self) -> Deferred:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **_: object) -> Any:
        if method != "__call__":
            return NotImplemented
        is_summed = ufunc is np.matmul and isinstance(inputs[1], Deferred)
        return total(ufunc, *inputs) if is_summed else each(ufunc, *inputs)

    def __array_function__(self, function: object, _: object, inputs: Sequence, __: object) -> Any:
        if function is np.column_stack:
            return each(lambda *columns: np.column_stack(columns), *inputs[0])
        return each(np.where, *inputs) if function is np.where else NotImplemented

    def __getitem__(self, key: object) -> Any:
        return each(operator.getitem, self, key)

    def __bool__(self, *_: object, **__: object) -> bool:
        raise TypeError("These rows are elsewhere.")

    __array__ = __iter__ = __len__ = __bool__

    def _reduce(self, name: str, merge: Merge, axis: int | None = None, **options: object) -> Any:
        method = operator.methodcaller(name, axis=axis, **options)
        if axis == 1:
            return each(method, self)
        if (name, axis) not in self.known:
            self.known[name, axis] = total(method, self, merge=merge)
        return self.known[name, axis]

    sum = partialmethod(_reduce, "sum", add)
    min = partialmethod(_reduce, "min", np.minimum)
    max = partialmethod(_reduce, "max", np.maximum)
    any = partialmethod(_reduce, "any", np.logical_or)
    all = partialmethod(_reduce, "all", np.logical_and)


class _Result(NamedTuple):
    serial: int


class _Program:
    """This lists an expression's steps, so that it travels and runs without recursion."""

    def __init__(self, last: Deferred) -> None:
        self._steps: dict[int, tuple[Callable | None, list[object]]] = {}
        waiting = [last]
        while waiting:
            if (node := waiting.pop()).serial not in self._steps:
                own = [_Result(a.serial) if isinstance(a, Deferred) else a for a in node.arguments]
                self._steps[node.serial] = node.function, own
                waiting += [a for a in node.arguments if isinstance(a, Deferred)]

    def __call__(self, partition: Any) -> Any:
        if (partition := partition.weighted_rows()).X is None:
            return None
        values: dict[int, object] = {}
        for serial, (function, arguments) in sorted(self._steps.items()):
            own = (values[a.serial] if isinstance(a, _Result) else a for a in arguments)
            values[serial] = partition if function is None else function(*own)
        return to_host(values[serial])


def _defer(function: Callable[..., object], arguments: Sequence[object]) -> Deferred | None:
    """Return the call as an expression if an array, design or problem in it is partitioned."""
    stand_ins = [getattr(argument, "deferred", None) for argument in arguments]
    for found in stand_ins:
        if found is not None:
            own = (a if s is None else s for a, s in zip(arguments, stand_ins, strict=True))
            return Deferred(found.rows, function, *own)
    return None


def each(function: Callable[..., object], *arguments: object) -> Any:
    """Apply a function that treats each row alone. The result is deferred if an argument is."""
    deferred = _defer(function, arguments)
    return function(*arguments) if deferred is None else deferred


def total[Result](
    function: Callable[..., Result], *arguments: object, merge: Merge = add
) -> Result:
    """Apply a function that sums over the rows, and merge its results if they are partitioned."""
    call = _defer(function, arguments)
    return function(*arguments) if call is None else call.rows.total(_Program(call), merge)


def sampled(value: object) -> Any:
    """Return the value itself if its rows are in memory, or else its value on a weighted sample."""
    deferred = getattr(value, "deferred", None)
    return value if deferred is None else _Program(deferred)(deferred.rows.sample)


def look_up(values: Array, indices: Any) -> Any:
    """Return `values[indices]`, on the backend that holds the indices."""
    if isinstance(indices, Deferred):
        return each(look_up, values, indices)
    table: Any = indices.beside(values) if isinstance(indices, DeviceArray) else values
    return np.take(table, indices)


def merged(merge: Merge, results: Iterable[object]) -> Any:
    """Merge the results in order, skipping the None of each partition that has no rows."""
    found = (result for result in results if result is not None)
    return reduce(merge, found, next(found, None))
