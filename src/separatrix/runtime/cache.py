"""A disk cache of compiled kernels that cannot serve stale code.

Numba's own cache watches only the file that defines a kernel, not the files that it inlines;
raises when it finds nowhere to write; and shares one index between a kernel's signatures, which
processes that start together can cross. Here each signature has a file of its own, written
atomically, in a folder named after the hash of all our sources. A file begins with its checksum,
since damaged machine code would crash every process that loaded it.
"""

import hashlib
import os
import pickle
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

from separatrix.runtime.progress import announce_compilation
from separatrix.runtime.scratch import scratch_folder

_CHECKSUM_BYTES = 32
_KEEP_OTHER_VERSIONS_SECONDS = 30 * 86400


@cache
def cache_folder() -> Path:
    """Where this exact source, on these exact libraries, keeps its compiled code."""
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or AppDirs("numba", False).user_cache_dir
    return Path(root, "separatrix", digest.hexdigest()[:24])


class KernelCache(NullCache):
    """The cache of one kernel. Where the disk refuses, the kernel is simply compiled."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = repr(([_describe(argument) for argument in signature], codegen.magic_tuple()))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            content = self._file(sig, target_context.codegen()).read_bytes()
        except OSError:
            content = b""
        if content[:_CHECKSUM_BYTES] != hashlib.sha256(body := content[_CHECKSUM_BYTES:]).digest():
            announce_compilation()
            return None
        # Numba would load its whole compiler here, which code that never allocates does not need.
        return CompileResult._rebuild(target_context, *pickle.loads(body))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if _FOREIGN in repr([_describe(argument) for argument in sig]):
            return
        with suppress(OSError):
            if not cache_folder().exists():
                cache_folder().mkdir(parents=True, exist_ok=True)
                _drop_old_versions()
            body = serialize.dumps(cres._reduce())
            with scratch_folder(cache_folder()) as scratch:
                draft = scratch / "draft"
                draft.write_bytes(hashlib.sha256(body).digest() + body)
                draft.replace(self._file(sig, cres.codegen))


_FOREIGN = "a record whose source is not in the hash"


def _describe(argument: Any) -> Any:
    if not isinstance(argument, numba.types.BaseNamedTuple):
        return str(argument)
    owner = argument.instance_class
    ours = owner.__module__.startswith("separatrix.")
    return [owner.__qualname__ if ours else _FOREIGN, *map(_describe, argument.types)]


def _drop_old_versions() -> None:
    for folder in cache_folder().parent.iterdir():
        if time.time() - folder.stat().st_mtime > _KEEP_OTHER_VERSIONS_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
