"""A table of text cells, each column stored as its distinct values and a code for each row."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Indices

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")


class TableError(ValueError):
    """Something in the user's file or request, with a message that is meant for them."""


def tidy(text: str) -> str:
    """Without the differences that no reader sees: spacing, control codes, Unicode forms."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def name_key(name: str) -> str:
    return re.sub(r"[ _-]", "", tidy(name).casefold())


class Column(NamedTuple):
    name: str
    values: list[str]
    codes: Indices

    @classmethod
    def of(cls, name: str, cells: Iterable[str]) -> "Column":
        seen: dict[str, int] = {}
        codes = np.fromiter((seen.setdefault(cell, len(seen)) for cell in cells), np.intp)
        return cls(name, [tidy(cell) for cell in seen], codes)

    def take(self, rows: Indices) -> "Column":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column(self.name, [self.values[code] for code in used], codes)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    lines: Indices  # where each row starts in the file, for messages
    notes: Sequence[str] = ()
    separator: str = ","

    def find(self, name: str) -> Column:
        """By its exact name or, failing that, whatever its letter case and spacing."""
        matches = [column for column in self.columns if column.name == tidy(name)]
        matches = matches or [c for c in self.columns if name_key(c.name) == name_key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise TableError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        names = {name_key(column.name): column.name for column in self.columns}
        close = difflib.get_close_matches(name_key(name), names, n=1)
        listed = ", ".join(map(repr, list(names.values())[:40]))
        hint = f"Did you mean {names[close[0]]!r}?" if close else f"The header names {listed}."
        raise TableError(f"There is no column {name!r}. {hint}")

    def take(self, rows: Indices) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return Table(columns, self.lines[rows], self.notes, self.separator)

    def cite(self, column: Column, code: int) -> str:
        """Where a value first stands."""
        line = self.lines[np.argmax(column.codes == code)]
        return f"Line {line}, column {column.name!r}, has {column.values[code][:60]!r}"
