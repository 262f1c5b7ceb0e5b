"""The ways to mark code for Numba.

`kernel` is called from Python and cached on disk. `helper` is called from kernels. `record`
exposes a NamedTuple's methods to kernels, which is how one kernel serves every loss and every
storage: unlike a jitclass or a function argument, a NamedTuple does not defeat the cache.

Compiled code cannot allocate: callers pass in its outputs and scratch. In return it counts no
references, so slices are free and compiling is quicker.

A kernel returns only numbers, or a plain tuple of them. To hand back a NamedTuple or an array,
Numba calls Python and does not check for failure, so a pending Ctrl-C would crash the process.
"""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from numba import njit, types
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload, register_jitable

from separatrix.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
Record = TypeVar("Record")
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

# These two flags let sums vectorise. The other fast-math flags would assume NaN away.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_exposed: set[str] = set()


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__name__}")
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Let kernels call this function. From Python it stays an ordinary one."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def strict_helper(function: Function) -> Function:
    """A helper whose arithmetic is rounded exactly as written, on every processor."""
    return cast(Function, register_jitable(**_OPTIONS | {"fastmath": False})(function))


def record(cls: Class) -> Class:
    """Let kernels call the public methods of this NamedTuple.

    It needs at least one field, and methods that share a name must share their parameters.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and name not in _exposed:
            _expose(name, inspect.signature(member))
    cls._is_record = True  # type: ignore[attr-defined]
    return cls


def overridable(
    function: Callable[Concatenate[Record, Parameters], Result],
) -> Callable[Concatenate[object, Parameters], Result]:
    """Let kernels call this function of a record, or the record's own method of the same name."""
    _overload_by_record(function, function.__name__, inspect.signature(function), function)
    return cast(Callable[Concatenate[object, Parameters], Result], function)


def _overload_by_record(
    target: object, name: str, signature: inspect.Signature, default: object = None
) -> Callable[..., object]:
    def find_method(owner: types.BaseNamedTuple, *_: types.Type) -> object:
        return getattr(owner.instance_class, name, default)

    find_method.__signature__ = signature  # type: ignore[attr-defined]
    # Inlining is forced, because a loop that keeps a call in it does not vectorise.
    options = {**_OPTIONS, "forceinline": True}
    return overload(target or find_method, jit_options=options, strict=False)(find_method)


def _expose(name: str, signature: inspect.Signature) -> None:
    find_method = _overload_by_record(None, name, signature)
    template = make_overload_method_template(types.BaseNamedTuple, name, find_method, "never")
    _exposed.add(name)

    # `overload_method` alone would hide any NamedTuple's field of this name, in users' code too.
    @infer_getattr
    class OnlyForRecords(template):  # type: ignore[misc, valid-type]
        def _resolve(self, owner: types.BaseNamedTuple, attribute: str) -> object:
            members = vars(owner.instance_class)
            is_method = "_is_record" in members and inspect.isfunction(members.get(name))
            return super()._resolve(owner, attribute) if is_method else None
