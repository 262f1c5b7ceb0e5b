"""Holding BLAS to one thread while ours run: its idle threads spin, and its sums change order."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, so that `_libraries` finds it
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> tuple[list[tuple[Any, Any]], Any]:
    """The getter and setter of each BLAS with one pool for the process, and the other BLASes."""
    found = ThreadpoolController().select(user_api="blas")
    # threadpoolctl lets only one thread at a time change such a pool, and ignores the rest.
    pooled = found.select(internal_api="openblas").select(threading_layer="pthreads")
    controls = [
        (blas._get_symbol("openblas_get_num_threads"), blas._get_symbol("openblas_set_num_threads"))
        for blas in pooled.lib_controllers
    ]
    others = [blas.filepath for blas in found.lib_controllers if blas not in pooled.lib_controllers]
    return controls, found.select(filepath=others) if others else None


class _Pools:
    """The first caller in sets the pools to one thread, and the last one out restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._held: list[tuple[Any, int]] = []

    def hold(self) -> None:
        with self._lock:
            if not self._holders:
                self._held = [(setter, getter()) for getter, setter in _libraries()[0]]
                for setter, _ in self._held:
                    setter(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self.restore()

    def restore(self) -> None:
        for setter, threads in self._held:
            setter(threads)
        self._held = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Each thread that calls BLAS enters this, since some BLASes keep a limit for each."""
    pools, others = _pools, _libraries()[1]
    pools.hold()
    try:
        if others is None:
            yield
        else:
            with others.limit(limits=1):
                yield
    finally:
        pools.release()


def _start_afresh() -> None:
    """A forked child has none of the fits that its parent's other threads were running."""
    global _pools
    _pools.restore()
    _pools = _Pools()


_pools = _Pools()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
