"""Every reader takes an `InputFile`, and yields the file's rows as batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from separatrix.io.spelling import listed, name_key
from separatrix.io.table import Column, Style, Table, TableError
from separatrix.runtime.arrays import Indices

Opener = Callable[[], IO[bytes]]


class Hints(NamedTuple):
    """Hints are what the caller knows of a file before it is read."""

    names: tuple[str, ...] = ()  # The caller will ask for these columns.
    header: bool | None = None
    sheet: str | None = None
    table: str | None = None
    encoding: str | None = None
    widths: tuple[int, ...] = ()  # A file with no header should have one of these.
    separator: str | None = None  # The file probably has this one.

    def matches(self, cells: list[str]) -> int:
        """Count the names that these cells hold, except numbers that may be column positions."""
        keys = [name_key(cell) for cell in cells if len(cell) < 300]
        positions = {str(k) for k in range(1, len(keys) + 1)}
        return len(set(keys) & {name_key(name) for name in self.names} - positions)


@dataclass
class InputFile:
    """An input file can be opened any number of times. Its batches share its style and notes."""

    open: Opener
    hints: Hints
    style: Style
    n_rows: int = 0  # The next batch is numbered on from here.
    notes: list[str] = field(default_factory=list)

    def batch(self, columns: list[Column], lines: Indices | None = None) -> Table:
        """Return the table of the file's next rows, which start on these lines."""
        numbers = self.n_rows + np.arange(1, len(columns[0].cells if lines is None else lines) + 1)
        self.n_rows += len(numbers)
        return Table(columns, numbers, lines, self.style, self.notes)


@contextmanager
def reading_as(format_name: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's errors into a message that names the format."""
    try:
        yield
    except errors as error:
        raise TableError(f"The file is not {format_name} that can be read ({error}).") from error


def find_name(what: str, name: str, names: list[str], most: int = 10) -> str:
    """Return the sheet or table of this exact name or, failing that, in any case and spacing."""
    if found := name if name in names else {name_key(n): n for n in names}.get(name_key(name)):
        return found
    there_are = listed([*map(repr, names)], most) or "none"
    raise TableError(f"There is no {what} {name!r}. There are {there_are}.")
