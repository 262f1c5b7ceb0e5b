"""What a waiting user is told, on stderr."""

import math
import sys
import threading
import time
from functools import cache

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1


@cache
def announce_compilation() -> None:
    """Tell a terminal, once, why this run is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("separatrix: compiling for this machine; later runs reuse it.", file=sys.stderr)


class ProgressBar:
    """Shows the gap closing on its tolerance, on a log scale, where solvers move evenly."""

    def __init__(self, title: str, tolerance: float) -> None:
        self._title = title
        self.parts, self.parts_done = 1, 0  # for a fit of several models
        self._digits = -math.log10(min(max(tolerance, 1e-16), 0.1))
        self._started = time.monotonic()
        self._drawn = -math.inf

    def update(self, iteration: int, gap: float) -> None:
        if time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            self._draw(iteration, gap, end="")

    def finish(self, iteration: int, gap: float) -> None:
        self._draw(iteration, gap, end="\n")

    def _draw(self, iteration: int, gap: float, end: str) -> None:
        self._drawn = time.monotonic()
        share = min(1.0, -math.log10(min(max(gap, 1e-300), 1.0)) / self._digits)
        share = share if end else min(1.0, (self.parts_done + share) / self.parts)
        _draw(self._title, share, f"iteration {iteration}, gap {gap:.0e}", self._started, end)


class Tally:
    """Counts fits as they finish, on any thread. Silent unless `verbose`."""

    def __init__(self, title: str = "", total: int = 0, verbose: bool | int = False) -> None:
        self._title, self._total, self._is_shown = title, total, bool(verbose)
        self._done, self._lock = 0, threading.Lock()
        self._started, self._drawn = time.monotonic(), -math.inf

    def advance(self, count: int = 1) -> None:
        if not (self._is_shown and count):
            return
        with self._lock:
            self._done += count
            end = "\n" * (self._done == self._total)
            if end or time.monotonic() - self._drawn >= _REDRAW_SECONDS:
                self._drawn, status = time.monotonic(), f"{self._done} of {self._total} fits"
                _draw(self._title, self._done / self._total, status, self._started, end)


def _draw(title: str, share: float, status: str, started: float, end: str) -> None:
    bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
    line = f"\r{title} [{bar}] {share:4.0%} {status}, {time.monotonic() - started:.1f} s"
    print(line, end=end, file=sys.stderr, flush=True)
