"""These decorators mark code for Numba.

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
from functools import partial
from typing import Any, Concatenate

from numba import njit, types
from numba.extending import overload, register_jitable

from separatrix._compat.numba import NO_REFERENCE_COUNTS, CodeCache, define_call, define_method
from separatrix.runtime.cache import load_code, save_code

# These two fast-math flags let sums vectorise. The others would assume NaN away.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_OPTIONS |= NO_REFERENCE_COUNTS
_exposed: set[str] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    name = f"{function.__module__}.{function.__name__}"
    CodeCache(partial(load_code, name), partial(save_code, name)).attach(dispatcher)
    return dispatcher


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call this function. From Python it stays an ordinary one."""
    return register_jitable(**_OPTIONS)(function)


def strict_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a helper whose arithmetic is rounded exactly as written, on every processor."""
    return register_jitable(**_OPTIONS | {"fastmath": False})(function)


def instruction[Function: Callable[..., Any]](
    infer: Callable[..., object],
) -> Callable[[Function], Callable[..., Any]]:
    """Let kernels call a function that emits LLVM code, leaving out its first argument, a builder.

    `infer` turns the Numba types of the arguments into a signature, to which they are cast. An
    array arrives as the pointer to its data.
    """

    def define(emit: Function) -> Function:
        define_call(emit, infer, emit, types.VarArg(types.Any))
        return emit

    return define


def record[Class: type](cls: Class) -> Class:
    """Let kernels call the public methods of this NamedTuple.

    It needs at least one field, and methods that share a name must share their parameters.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and name not in _exposed:
            define_method(name, _overload_by_record(name, member), partial(_has_method, name))
            _exposed.add(name)
    cls._is_record = True  # type: ignore[attr-defined]
    return cls


def is_record(cls: type) -> bool:
    return "_is_record" in vars(cls)


def _has_method(name: str, cls: type) -> bool:
    return is_record(cls) and inspect.isfunction(vars(cls).get(name))


def overridable[**Parameters, Result](
    function: Callable[Concatenate[Any, Parameters], Result],
) -> Callable[Concatenate[object, Parameters], Result]:
    """Let kernels call this function of a record, or the record's own method of the same name."""
    _overload_by_record(function.__name__, function, default=function)
    return function


def _overload_by_record(name: str, like: Callable[..., object], default: object = None) -> object:
    def find_method(owner: types.BaseNamedTuple, *_: types.Type) -> object:
        return getattr(owner.instance_class, name, default)

    find_method.__signature__ = inspect.signature(like)  # type: ignore[attr-defined]
    # Inlining is forced, because a loop that keeps a call in it does not vectorise.
    options = {**_OPTIONS, "forceinline": True}
    return overload(default or find_method, jit_options=options, strict=False)(find_method)
