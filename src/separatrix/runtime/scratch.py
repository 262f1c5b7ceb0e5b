"""Scratch folders are removed even if the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the clean-ups within this block, and then end the process.

    A program that has its own handlers keeps them. Only the main thread can set one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    caught: list[int] = []
    taken = [each for each in _SIGNALS if is_main and signal.getsignal(each) is signal.SIG_DFL]

    def unwind(number: int, _: object) -> NoReturn:
        caught.append(number)
        raise SystemExit(128 + number)

    try:
        for each in taken:
            signal.signal(each, unwind)
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder: within `parent`, or else the system's temporary one."""
    with unwinding_on_termination(), TemporaryDirectory(prefix=".separatrix-", dir=parent) as name:
        yield Path(name)
