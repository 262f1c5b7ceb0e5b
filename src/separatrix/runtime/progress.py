"""Progress is shown to a waiting user on stderr."""

import math
import sys
import time
import warnings
from functools import cache, partial
from pathlib import Path

from separatrix.runtime.lock import Lock

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1


@cache
def announce_compilation() -> None:
    """Tell a terminal, once, why this run is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("separatrix: compiling for this machine; later runs reuse it.", file=sys.stderr)


class _Bar:
    def __init__(self, title: str) -> None:
        self._title = title
        self._started = time.monotonic()
        self._drawn = -math.inf

    def _draw(self, share: float, status: str, is_last: bool) -> None:
        if is_last or time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            seconds = self._drawn - self._started
            line = f"\r{self._title} [{bar}] {share:4.0%} {status}, {seconds:.1f} s"
            print(line, end="\n" if is_last else "", file=sys.stderr, flush=True)


class ProgressBar(_Bar):
    """This bar shows the gap closing on its tolerance, on a log scale."""

    parts, parts_done = 1, 0  # These count the models of a fit that has several.

    def __init__(self, title: str, tolerance: float) -> None:
        super().__init__(title)
        self._digits = -math.log10(min(max(tolerance, 1e-16), 0.1))

    def update(self, iteration: int, gap: float, is_last: bool = False) -> None:
        share = min(1.0, -math.log10(min(max(gap, 1e-300), 1.0)) / self._digits)
        share = share if is_last else min(1.0, (self.parts_done + share) / self.parts)
        self._draw(share, f"iteration {iteration}, gap {gap:.0e}", is_last)

    def finish(self, iteration: int, gap: float) -> None:
        self.update(iteration, gap, is_last=True)


class FitCounter(_Bar):
    """This bar counts fits as they finish, on any thread. It is silent unless `verbose`."""

    def __init__(self, title: str = "", total: int = 0, verbose: bool | int = False) -> None:
        super().__init__(title)
        self._total, self._is_shown = total, bool(verbose)
        self._done, self._lock = 0, Lock()

    def advance(self, count: int = 1) -> None:
        if self._is_shown and count:
            self._lock.call(partial(self._add, count))

    def _add(self, count: int) -> None:
        self._done += count
        status = f"{self._done} of {self._total} fits"
        self._draw(self._done / self._total, status, self._done == self._total)


def warn(warning: Warning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(warning, skip_file_prefixes=(str(Path(__file__).parents[1]),))
