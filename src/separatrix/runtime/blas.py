"""BLAS is held to one thread while ours run: its idle threads spin, and its sums change order."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import scipy.linalg  # noqa: F401  # This loads SciPy's BLAS, so that `_libraries` finds it.
from threadpoolctl import ThreadpoolController

from separatrix._compat.threadpoolctl import openblas_controls
from separatrix.runtime.lock import Lock


@cache
def _libraries() -> tuple[list[tuple[Callable, Callable]], ThreadpoolController | None]:
    """Return the getter and setter of each BLAS with a process-wide pool, and the other BLASes."""
    found = ThreadpoolController().select(user_api="blas")
    # threadpoolctl lets only one thread at a time change such a pool, and ignores the rest.
    pooled = found.select(internal_api="openblas").select(threading_layer="pthreads")
    controls = [openblas_controls(blas) for blas in pooled.lib_controllers]
    others = [blas.filepath for blas in found.lib_controllers if blas not in pooled.lib_controllers]
    return controls, found.select(filepath=others) if others else None


class _Pools:
    """The first caller in sets the pools to one thread, and the last one out restores them."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holders = 0
        self._held: list[tuple[Callable[[int], None], int]] = []

    def __enter__(self) -> None:
        self._lock.call(self._hold)

    def __exit__(self, *_: object) -> None:
        self._lock.call(self._release)

    def _hold(self) -> None:
        if not self._holders:
            self._held = [(setter, getter()) for getter, setter in _libraries()[0]]
            for setter, _ in self._held:
                setter(1)
        self._holders += 1

    def _release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self.restore()

    def restore(self) -> None:
        for setter, threads in self._held:
            setter(threads)
        self._held = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread. Each thread enters this, as some BLASes keep a limit for each."""
    others = _libraries()[1]
    with _pools, nullcontext() if others is None else others.limit(limits=1):
        yield


def _reset_after_fork() -> None:
    """A forked child has none of the fits that its parent's other threads were running."""
    global _pools
    _pools.restore()
    _pools = _Pools()


_pools = _Pools()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
