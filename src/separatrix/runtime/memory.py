"""What successive fits on the same rows keep for one another.

A search opens a memory for each run of fits that differ only in a strength, a width or a count of
neighbours. It owns their X, y and weights and never changes them, so arrays are told apart by
identity. Outside a search nothing is kept.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")

_BY_VALUE = (bool, int, float, str, dict, tuple)  # a class_weight, and a loss or a kernel's term
_memory: ContextVar[dict[Hashable, Any] | None] = ContextVar("memory", default=None)


@contextmanager
def remembering(is_on: bool = True) -> Iterator[None]:
    token = _memory.set({} if is_on else None)
    try:
        yield
    finally:
        _memory.reset(token)


def is_remembering() -> bool:
    return _memory.get() is not None


def notes(topic: Hashable, *about: Any) -> dict[Any, Any]:
    """A dict that keeps its contents for as long as the topic is about the same things."""
    memory = _memory.get()
    if memory is None:
        return {}
    if topic not in memory or not all(map(_is_same, memory[topic][0], about)):
        memory[topic] = about, {}
    return memory[topic][1]


def recall(function: Callable[..., Result], *arguments: Any, slot: Hashable = None) -> Result:
    """`function(*arguments)`, unless its last call for this slot had them. Do not change it."""
    kept = notes((function, slot), *arguments)
    if not kept:
        kept["result"] = function(*arguments)
    return kept["result"]


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _BY_VALUE) and a == b)
