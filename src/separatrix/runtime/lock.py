"""A lock that Ctrl-C cannot leave held."""

from collections.abc import Callable
from threading import RLock


class Lock:
    """In Python 3.14, an interrupt can come between a `with` statement's acquiring and its body."""

    def __init__(self) -> None:
        self._lock = RLock()  # Unlike a plain lock, it knows whether this thread holds it.

    def call(self, function: Callable[[], None]) -> None:
        try:
            self._lock.acquire()
            function()
        finally:
            try:  # noqa: SIM105  # Entering `suppress` would give the interrupt another chance.
                self._lock.release()
            except RuntimeError:
                pass
