"""Arrays with a value for each row, where the rows are elsewhere: on a cluster or a device.

Such an array is only a recipe, which each part of the rows follows for itself. NumPy's arithmetic
makes longer recipes, at no cost. Whatever sums over the rows makes a pass. Parts keep nothing
between passes, so a lost one is simply read again.
"""

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import reduce, wraps
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from separatrix.runtime.device import DeviceArray, to_host

Function = TypeVar("Function", bound=Callable[..., Any])
Merge = Callable[[Any, Any], Any]

_ages = count()


class Parts(Protocol):
    sample: Any  # a part at hand, whose weighted rows stand for all

    def total(self, task: Callable[[Any], Any], merge: Merge) -> Any:
        """The task's results on the parts, merged in order. None is no result."""


class Deferred(NDArrayOperatorsMixin):
    """`function(*arguments)` on each part; with no function, the part itself."""

    def __init__(self, parts: Parts, function: Any = None, *arguments: Any) -> None:
        self.parts, self.function, self.arguments = parts, function, arguments
        self.age = next(_ages)
        self.known: dict[Hashable, Any] = {}  # totals that an earlier pass found

    @property
    def deferred(self) -> "Deferred":
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__":
            return NotImplemented
        is_summed = ufunc is np.matmul and isinstance(inputs[1], Deferred)
        return (total if is_summed else each)(ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function is np.column_stack:
            return each(_side_by_side, *inputs[0])
        return each(np.where, *inputs) if function is np.where else NotImplemented

    def __getitem__(self, key: Any) -> Any:
        return each(operator.getitem, self, key)

    def __bool__(self, *_: Any, **__: Any) -> bool:
        raise TypeError("These rows are elsewhere.")

    __array__ = __iter__ = __len__ = __bool__

    def _reduce(self, name: str, merge: Any, axis: int | None = None, **options: Any) -> Any:
        method = operator.methodcaller(name, axis=axis, **options)
        if axis == 1:
            return each(method, self)
        if (name, axis) not in self.known:
            self.known[name, axis] = total(method, self, merge=merge)
        return self.known[name, axis]

    def sum(self, **options: Any) -> Any:
        return self._reduce("sum", add, **options)

    def min(self, **options: Any) -> Any:
        return self._reduce("min", np.minimum, **options)

    def max(self, **options: Any) -> Any:
        return self._reduce("max", np.maximum, **options)

    def any(self, **options: Any) -> Any:
        return self._reduce("any", np.logical_or, **options)

    def all(self, **options: Any) -> Any:
        return self._reduce("all", np.logical_and, **options)


def _side_by_side(*columns: Any) -> Any:
    return np.column_stack(columns)


class _Earlier(NamedTuple):
    step: int


class _Recipe:
    """Flat, so that it travels and runs without recursion however long it is."""

    def __init__(self, last: Deferred) -> None:
        found, waiting = {}, [last]
        while waiting:
            if (node := waiting.pop()).age not in found:
                found[node.age] = node
                waiting += [each for each in node.arguments if isinstance(each, Deferred)]
        places = {age: _Earlier(step) for step, age in enumerate(sorted(found))}
        self._steps = [
            (
                node.function,
                [places[a.age] if isinstance(a, Deferred) else a for a in node.arguments],
            )
            for node in map(found.__getitem__, places)
        ]

    def __call__(self, part: Any) -> Any:
        if (part := part.with_weight()).X is None:
            return None
        values: list[Any] = []
        for function, arguments in self._steps:
            own = (values[a.step] if isinstance(a, _Earlier) else a for a in arguments)
            values.append(part if function is None else function(*own))
        return to_host(values[-1])


def add(a: Any, b: Any) -> Any:
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


def _defer(function: Any, arguments: tuple[Any, ...]) -> Deferred | None:
    """A design or a problem whose rows are elsewhere has a `deferred` too."""
    stand_ins = [getattr(argument, "deferred", None) for argument in arguments]
    for found in stand_ins:
        if found is not None:
            own = (a if s is None else s for a, s in zip(arguments, stand_ins, strict=True))
            return Deferred(found.parts, function, *own)
    return None


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, which treats each row alone, wherever the rows are."""
    deferred = _defer(function, arguments)
    return function(*arguments) if deferred is None else deferred


def total(function: Callable[..., Any], *arguments: Any, merge: Merge = add) -> Any:
    """`function(*arguments)`, which sums over the rows, wherever they are."""
    deferred = _defer(function, arguments)
    return (
        function(*arguments) if deferred is None else deferred.parts.total(_Recipe(deferred), merge)
    )


def sampled(value: Any) -> Any:
    """The value itself if its rows are at hand, or else that of a weighted sample."""
    deferred = getattr(value, "deferred", None)
    return value if deferred is None else _Recipe(deferred)(deferred.parts.sample)


def look_up(values: Any, places: Any) -> Any:
    """`values[places]`, wherever the places are."""
    if isinstance(places, Deferred):
        return each(look_up, values, places)
    return np.take(places.beside(values) if isinstance(places, DeviceArray) else values, places)


def row_by_row(function: Function) -> Function:
    """Let a function of one array take a deferred one."""

    @wraps(function)
    def anywhere(array: Any) -> Any:
        return each(anywhere, array) if isinstance(array, Deferred) else function(array)

    return cast(Function, anywhere)


def merged(merge: Merge, results: Iterable[Any]) -> Any:
    """A part with no rows gives None."""
    found = (result for result in results if result is not None)
    return reduce(merge, found, next(found, None))
