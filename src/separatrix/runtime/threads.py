"""Threads that survive `fork` and concurrent callers, and never change an answer.

Work is cut into blocks by its size alone, never by the number of threads, and the blocks' results
come back in order. The calling thread works too, so a busy pool costs speed but cannot deadlock,
and Ctrl-C is seen between blocks.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib

from separatrix.runtime.blas import single_threaded_blas
from separatrix.runtime.futures import Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHORTEST_BLOCK_SECONDS = 1.5e-4  # waking a thread takes a third of this
_LONGEST_BLOCK_SECONDS = 0.05
_USUAL_BLOCKS = 16

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_has_failed: ContextVar[Sequence[bool]] = ContextVar("has_failed", default=())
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


def slices(length: int, most: int) -> list[slice]:
    """Cut `length` items into blocks of nearly equal size, none above `most`."""
    count = -(-length // max(1, most))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


class _Abandoned(BaseException):
    """Unwinds a thread's work after another's has failed."""


def checkpoint() -> None:
    """Only the main thread sees Ctrl-C. Long work calls this, to stop soon after it."""
    if _has_failed.get():
        raise _Abandoned


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], most_threads: float = math.inf
) -> list[Result]:
    """`[function(item) for item in items]`, on the threads that we may use."""
    helpers = int(min(len(items), thread_count(), most_threads)) - 1 if len(items) > 1 else 0
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        for index in waiting:
            checkpoint()
            results[index] = function(items[index])

    if helpers < 1:
        work()
        return results
    has_failed: list[bool] = []

    def work_until_failure() -> None:
        _has_failed.set(has_failed)
        try:
            with own_threads(1), suppress(_Abandoned):
                work()
        except BaseException:
            has_failed.append(True)
            raise

    def work_beside_others() -> None:
        copy_context().run(work_until_failure)  # Ctrl-C could come before a reset

    try:
        futures = [Future(work_beside_others, helpers + 1) for _ in range(helpers)]
        work_beside_others()
        for future in futures:
            future.result()
    finally:
        has_failed.append(True)  # Ctrl-C may come while this thread only waits
    return results


def meanwhile(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start it on a spare thread, if there is one. What is returned waits for its result."""
    if thread_count() < 2:
        return function

    def alone() -> Result:
        with own_threads(1):
            return function()

    return Future(alone, 2).result


@contextmanager
def own_threads(n_jobs: int | None, holds_blas: bool = True) -> Iterator[None]:
    """Apply `n_jobs`, or else the caller's, and keep BLAS from starting threads of its own."""
    token = _n_jobs.set(n_jobs or _n_jobs.get())
    try:
        with single_threaded_blas() if holds_blas else nullcontext():
            yield
    finally:
        _n_jobs.reset(token)
