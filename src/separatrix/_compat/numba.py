"""Numba's private interfaces: its cache, its typing templates and its view of the processor."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import config, serialize
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.typing import Signature, templates
from numba.extending import lower_builtin
from numba.misc.appdirs import AppDirs

Arguments = Sequence[types.Type]
NO_REFERENCE_COUNTS = {"_nrt": False}
CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def user_cache_root() -> str:
    return AppDirs("numba", False).user_cache_dir


@dataclass
class CodeCache(NullCache):
    """A cache that leaves the storage of compiled code to two functions.

    Both take the types of the arguments and a description of the processor. `load` returns the
    code or None, and `save` also takes a function that makes the code.
    """

    load: Callable[[Arguments, object], bytes | None]
    save: Callable[[Arguments, object, Callable[[], bytes]], None]

    def attach(self, dispatcher: Any) -> None:
        dispatcher._cache = self

    def load_overload(self, sig: Arguments, target_context: BaseContext) -> CompileResult | None:
        code = self.load(sig, target_context.codegen().magic_tuple())
        # Numba would load its whole compiler here, which code that never allocates does not need.
        return None if code is None else CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: Arguments, cres: CompileResult) -> None:
        self.save(sig, cres.codegen.magic_tuple(), lambda: serialize.dumps(cres._reduce()))


def define_method(name: str, overload: object, has_method: Callable[[type], bool]) -> None:
    """Give a compiled method to the NamedTuple classes that pass a test.

    `overload_method` would hide every NamedTuple's field of this name, in users' code too.
    """
    base = templates.make_overload_method_template(types.BaseNamedTuple, name, overload, "never")

    @templates.infer_getattr
    class Method(base):  # type: ignore[misc, valid-type]
        def _resolve(self, owner: types.BaseNamedTuple, attribute: str) -> object:
            return super()._resolve(owner, attribute) if has_method(owner.instance_class) else None


def define_call(
    function: object, infer: Callable[..., Signature], emit: Callable[..., object], *pattern: object
) -> None:
    """Compile calls of a function, on arguments that match the pattern, to inline LLVM code.

    `infer` takes the arguments' types and returns a signature, to which they are cast, or None.
    `emit` takes a builder and the arguments, with each array as the pointer to its data.
    """

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Arguments, _: object) -> Signature | None:
            return infer(*map(types.unliteral, arguments))

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, *pattern)
    def lower(context: BaseContext, builder: ir.IRBuilder, sig: Signature, values: list) -> object:
        def unpack(kind: types.Type, value: ir.Value) -> ir.Value:
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value).data if is_array else value

        return emit(builder, *map(unpack, sig.args, values, strict=False))
