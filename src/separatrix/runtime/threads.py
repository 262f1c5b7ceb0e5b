"""Threads that survive `fork` and concurrent callers, and never change an answer.

Work is cut into blocks by its size alone, never by the number of threads, and the blocks' results
come back in order. The calling thread works too, so a busy pool costs speed but cannot deadlock,
and Ctrl-C is seen between blocks.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, so that `_blas_libraries` finds it
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHORTEST_BLOCK_SECONDS = 1.5e-4  # waking a thread takes a third of this
_LONGEST_BLOCK_SECONDS = 0.05
_USUAL_BLOCKS = 16

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_machine_cores = cache(joblib.cpu_count)  # reads the container's quota, which is slow


def thread_count() -> int:
    """The least of `n_jobs`, the affinity mask, the container's quota and OMP_NUM_THREADS."""
    count = _machine_cores()
    if hasattr(os, "sched_getaffinity"):
        count = min(count, len(os.sched_getaffinity(0)))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdigit() and int(asked) > 0:
        count = min(count, int(asked))
    n_jobs = _n_jobs.get() or -1
    return min(count, n_jobs) if n_jobs > 0 else max(1, count + 1 + n_jobs)


def split(length: int, seconds: float, seconds_to_merge: float = 0.0) -> list[slice]:
    """Cut `length` items, which take about `seconds` in all, into blocks worth a thread."""
    worth = seconds / max(_SHORTEST_BLOCK_SECONDS, 5 * seconds_to_merge)
    if worth < 2:
        return [slice(0, length)]
    count = min(_USUAL_BLOCKS, 2 ** int(math.log2(worth)))
    count = min(length, max(count, int(min(worth, seconds / _LONGEST_BLOCK_SECONDS))))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on the threads that we may use."""
    helpers = min(len(items), thread_count()) - 1 if len(items) > 1 else 0
    if not helpers:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        token = _n_jobs.set(1)
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            _n_jobs.reset(token)
            for _ in waiting:  # after an error or Ctrl-C, leave the others nothing to start
                pass

    futures = [_shared.pool.submit(work) for _ in range(helpers)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


@contextmanager
def own_threads(n_jobs: int | None) -> Iterator[None]:
    """Apply `n_jobs`, and hold BLAS to one thread: its threads spin, and reorder its sums."""
    shared, token = _shared, _n_jobs.set(n_jobs)
    shared.hold_blas()
    try:
        yield
    finally:
        shared.release_blas()
        _n_jobs.reset(token)


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Shared:
    """What the callers in one process share: the pool, and BLAS's process-wide thread count."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="separatrix")
        self._lock = threading.Lock()
        self._holders = 0
        self._held: list[tuple[Any, int]] = []

    def hold_blas(self) -> None:
        with self._lock:
            if not self._holders:
                self._held = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
                for blas, _ in self._held:
                    blas.set_num_threads(1)
            self._holders += 1

    def release_blas(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self.restore_blas()

    def restore_blas(self) -> None:
        for blas, threads in self._held:
            blas.set_num_threads(threads)
        self._held = []


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, nor the fits that they were running."""
    global _shared
    _shared.restore_blas()
    _shared = _Shared()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
