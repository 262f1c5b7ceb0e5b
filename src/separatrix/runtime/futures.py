"""Spare threads that Ctrl-C cannot wedge.

The standard library's executor takes locks in Python code. An interrupt can leave one held, and
the next fit then waits for ever. The queue and the locks here are taken in a single step.
"""

import atexit
import os
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any


class Future:
    """A call that a spare thread makes, unless its owner comes for the result first."""

    def __init__(self, function: Callable[[], Any], spare_threads: int) -> None:
        self._waiting, self._lock = [function], Lock()
        self._result: Any = None
        self._error: BaseException | None = None
        _crew(os.getpid()).take(self, spare_threads)

    def run(self) -> None:
        with self._lock:
            try:
                if self._waiting:
                    self._result = self._waiting.pop()()
            except BaseException as error:
                self._error = error

    def result(self) -> Any:
        self.run()
        if self._error is not None:
            raise self._error
        return self._result


class _Crew:
    def __init__(self) -> None:
        self._futures: SimpleQueue[Future | None] = SimpleQueue()
        self._threads: list[Thread] = []
        atexit.register(self._dismiss)

    def take(self, future: Future, threads: int) -> None:
        while len(self._threads) < threads:
            thread = Thread(target=self._serve, name="separatrix", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._futures.put(future)

    def _serve(self) -> None:
        while future := self._futures.get():
            future.run()
            del future  # it may hold a large result
        self._futures.put(None)

    def _dismiss(self) -> None:
        """BLAS frees its buffers at exit, so no thread may still be in it."""
        self._futures.put(None)
        for thread in self._threads:
            thread.join()


@cache
def _crew(process: int) -> _Crew:
    """One for each process id, because a forked child has none of its parent's threads."""
    return _Crew()
