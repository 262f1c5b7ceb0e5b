"""This disk cache of compiled kernels cannot serve stale code.

Numba's own cache watches only the file that defines a kernel, not the files that it inlines;
raises when it finds nowhere to write; and shares one index between a kernel's signatures, which
processes that start together can cross. Here each signature has a file of its own, written
atomically, in a folder named after the hash of all our sources. A file begins with its checksum,
since damaged machine code would crash every process that loaded it.
"""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np

from separatrix._compat.numba import Arguments, user_cache_root
from separatrix.runtime.progress import announce_compilation
from separatrix.runtime.scratch import scratch_folder

_CHECKSUM_BYTES = 32
_FOREIGN = "a record whose source is not in the hash"
_KEEP_OTHER_VERSIONS_SECONDS = 30 * 86400


@cache
def cache_folder() -> Path:
    """Return the folder for code compiled from this exact source, on these exact libraries."""
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_root()
    return Path(root, "separatrix", digest.hexdigest()[:24])


def load_code(name: str, arguments: Arguments, cpu: object) -> bytes | None:
    """Return a kernel's compiled code, or None if its file is missing or damaged."""
    with suppress(OSError):
        content = _file(name, arguments, cpu).read_bytes()
        if content[:_CHECKSUM_BYTES] == hashlib.sha256(code := content[_CHECKSUM_BYTES:]).digest():
            return code
    announce_compilation()
    return None


def save_code(name: str, arguments: Arguments, cpu: object, dump: Callable[[], bytes]) -> None:
    """Store a kernel's compiled code. If the disk refuses, the next process compiles it again."""
    if _FOREIGN in repr([_describe(argument) for argument in arguments]):
        return
    with suppress(OSError):
        if not cache_folder().exists():
            cache_folder().mkdir(parents=True, exist_ok=True)
            _drop_old_versions()
        code = dump()
        with scratch_folder(cache_folder()) as scratch:
            draft = scratch / "draft"
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(_file(name, arguments, cpu))


def _file(name: str, arguments: Arguments, cpu: object) -> Path:
    key = repr(([_describe(argument) for argument in arguments], cpu))
    return cache_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def _describe(argument: numba.types.Type) -> object:
    if not isinstance(argument, numba.types.BaseNamedTuple):
        return str(argument)
    owner = argument.instance_class
    ours = owner.__module__.startswith("separatrix.")
    return [owner.__qualname__ if ours else _FOREIGN, *map(_describe, argument.types)]


def _drop_old_versions() -> None:
    for folder in cache_folder().parent.iterdir():
        if time.time() - folder.stat().st_mtime > _KEEP_OTHER_VERSIONS_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
