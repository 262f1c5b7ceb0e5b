"""Our threads survive `fork` and concurrent callers, and never change an answer.

Work is cut into blocks by its size alone, never by the number of threads, and the blocks' results
come back in order. The calling thread works too, so a busy pool costs speed but cannot deadlock,
and Ctrl-C is seen between blocks.
"""

import atexit
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

import joblib

from separatrix.runtime.blas import single_threaded_blas
from separatrix.runtime.lock import Lock

_SHORTEST_BLOCK_SECONDS = 1.5e-4  # Waking a thread takes a third of this.
_LONGEST_BLOCK_SECONDS = 0.05
_USUAL_BLOCKS = 16

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_has_failed: ContextVar[Sequence[bool]] = ContextVar("has_failed", default=())
_machine_cores = cache(joblib.cpu_count)  # Reading the container's quota is slow.


def thread_count() -> int:
    """Return the least of `n_jobs`, the affinity mask, the CPU quota and OMP_NUM_THREADS."""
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
    """This unwinds a thread's work after another's has failed."""


def checkpoint() -> None:
    """Stop if another thread has failed. Long work calls this, as only one thread sees Ctrl-C."""
    if _has_failed.get():
        raise _Abandoned


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], most_threads: float = math.inf
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the threads that we may use."""
    helpers = int(min(len(items), thread_count(), most_threads)) - 1 if len(items) > 1 else 0

    def call(item: Item) -> Result:
        checkpoint()
        return function(item)

    if helpers < 1:
        return [call(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    has_failed: list[bool] = []

    def work() -> None:
        _has_failed.set(has_failed)
        try:
            with own_threads(1), suppress(_Abandoned):
                for index in waiting:
                    results[index] = call(items[index])
        except BaseException:
            has_failed.append(True)
            raise

    def work_beside_others() -> None:
        copy_context().run(work)  # Ctrl-C could come before a reset.

    try:
        futures = [_Future(work_beside_others, helpers + 1) for _ in range(helpers)]
        work_beside_others()
        for future in futures:
            future.result()
    finally:
        has_failed.append(True)  # Ctrl-C may come while this thread only waits.
    return results


def meanwhile[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Start a function on a spare thread, if any, and return a call that waits for its result."""
    return function if thread_count() < 2 else _Future(own_threads(1)(function), 2).result


@contextmanager
def own_threads(n_jobs: int | None, holds_blas: bool = True) -> Iterator[None]:
    """Apply `n_jobs`, or else the caller's, and keep BLAS from starting threads of its own."""
    token = _n_jobs.set(n_jobs or _n_jobs.get())
    try:
        with single_threaded_blas() if holds_blas else nullcontext():
            yield
    finally:
        _n_jobs.reset(token)


class _Future:
    """A spare thread makes this call, unless its owner comes for the result first.

    The standard library's executor takes locks in Python code. An interrupt can leave one held,
    and the next fit then waits for ever. The queue and the lock here are safe from that.
    """

    def __init__(self, function: Callable[[], Any], spare_threads: int) -> None:
        self._pending, self._lock = [function], Lock()
        self._result: Any = None
        self._error: BaseException | None = None
        _pool(os.getpid()).submit(self, spare_threads)

    def run(self) -> None:
        self._lock.call(self._call_once)

    def _call_once(self) -> None:
        try:
            if self._pending:
                self._result = self._pending.pop()()
        except BaseException as error:
            self._error = error

    def result(self) -> Any:
        self.run()
        if self._error is not None:
            raise self._error
        return self._result


class _ThreadPool:
    def __init__(self) -> None:
        self._futures: SimpleQueue[_Future | None] = SimpleQueue()
        self._threads: list[Thread] = []
        atexit.register(self._shut_down)

    def submit(self, future: _Future, threads: int) -> None:
        while len(self._threads) < threads:
            thread = Thread(target=self._serve, name="separatrix", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._futures.put(future)

    def _serve(self) -> None:
        while future := self._futures.get():
            future.run()
            del future  # It may hold a large result.
        self._futures.put(None)

    def _shut_down(self) -> None:
        """Join the threads, because BLAS frees its buffers at exit."""
        self._futures.put(None)
        for thread in self._threads:
            thread.join()


# Each process has its own, since a forked child has none of its parent's threads.
_pool = cache(lambda process: _ThreadPool())
