"""Columns of cells as they came, from a file or a data frame, and where each row stood."""

import difflib
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.spelling import cased_key, listed, name_key
from separatrix.runtime.arrays import Indices
from separatrix.runtime.lazy import lazy

TEXT = pa.large_string()
MOST_COLUMNS = 20_000
ORDERS = ("dmy", "mdy", "ymd")


class TableError(ValueError):
    """Something in the user's file or request, with a message that is meant for them."""


class NoRows(TableError):
    """Which is no fault in one of several files."""


class Coded(NamedTuple):
    values: Any  # an Arrow array of distinct texts
    codes: Indices  # each row's place among them


class Levels(NamedTuple):
    keys: list[str]
    codes: Indices  # each row's place among the keys
    spellings: list[list[str]]  # of each key, the commonest first


class Column:
    def __init__(self, name: str, cells: Any, stored: Any = None) -> None:
        """`cells` is an Arrow array. Text is trimmed, and never null. `stored` is as it came."""
        self.name, self.cells, self.stored = name, cells, stored
        self.readings: dict[Any, Any] = {}  # as numbers, dates and so on, once asked for

    def named(self, name: str) -> "Column":
        return Column(name, self.cells, self.stored)

    def take(self, rows: Indices) -> "Column":
        stored = None if self.stored is None else self.stored.take(rows)
        return Column(self.name, self.cells.take(rows), stored)

    @property
    def is_text(self) -> bool:
        return self.cells.type == TEXT

    @lazy
    def distinct(self) -> Coded:
        cells = self.cells
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        coded = cells.dictionary_encode(null_encoding="encode")
        return Coded(coded.dictionary.cast(TEXT).fill_null(""), coded.indices.to_numpy())

    @lazy
    def _cased_keys(self) -> list[str]:
        return [cased_key(text) for text in self.distinct.values.to_pylist()]

    @lazy
    def cased_levels(self) -> Levels:
        return self._grouped(self._cased_keys)

    @lazy
    def levels(self) -> Levels:
        """Whatever their letter case."""
        return self._grouped([key.casefold() for key in self._cased_keys])

    def levels_with(self, apart: frozenset[str]) -> Levels:
        """Letter case counts only for the levels with these keys."""
        if apart and apart not in self.readings:
            keys = [k if k.casefold() in apart else k.casefold() for k in self._cased_keys]
            self.readings[apart] = self._grouped(keys)
        return self.readings[apart] if apart else self.levels

    def _grouped(self, keys: list[str]) -> Levels:
        """By a key for each distinct text. They come in order, numbers first and by size."""
        (values, codes), spellings = self.distinct, dict[str, list[str]]()
        texts, counts = values.to_pylist(), np.bincount(codes).tolist()
        for code in sorted(range(len(texts)), key=lambda code: (-counts[code], texts[code])):
            spellings.setdefault(keys[code], []).append(texts[code])
        places = {key: place for place, key in enumerate(sorted(spellings, key=_by_size))}
        renamed = np.array([places[key] for key in keys], np.intp)
        return Levels(list(places), renamed[codes], [spellings[key] for key in places])

    def text_at(self, row: Any) -> str:
        return self.cells[int(row)].cast(TEXT).as_py() or ""


def _by_size(key: str) -> tuple[float, str]:
    is_number = key.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(key) if is_number else np.inf, key


@dataclass
class Style:
    """How a file writes its values. Its batches share this, and fill it in as they show it."""

    separator: str | None = None  # None where numbers are stored as numbers
    decimal: str | None = None
    date_order: str | None = None
    is_decimal_given: bool = False
    is_order_given: bool = False
    encoding: str | None = None  # if it is not Unicode
    # Of the file that the model was trained on, for values that leave it in doubt.
    usual: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def given(cls, decimal: str | None, date_order: str | None, usual: Any = ()) -> "Style":
        if decimal not in (None, ".", ",") or date_order not in (None, *ORDERS):
            raise ValueError(f"decimal must be '.' or ',', and date_order one of {ORDERS}.")
        return cls(None, decimal, date_order, bool(decimal), bool(date_order), usual=dict(usual))


@dataclass
class Table:
    columns: list[Column]
    numbers: Indices  # of the rows, counting data rows from 1
    lines: Indices | None = None  # where each row starts in its file
    style: Style = field(default_factory=Style)
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    matrix: Any = None  # a libsvm file's features, each in the column of its number
    files: list[tuple[int, str]] = field(default_factory=list)  # of several: rows before, and name

    def __len__(self) -> int:
        return len(self.numbers)

    @lazy
    def _by_name(self) -> tuple[dict[str, list[Column]], dict[str, list[Column]]]:
        exact, loose = dict[str, list[Column]](), dict[str, list[Column]]()
        for column in self.columns:
            exact.setdefault(column.name, []).append(column)
            loose.setdefault(name_key(column.name), []).append(column)
        return exact, loose

    def get(self, name: str) -> Column | None:
        """By its exact name or, failing that, whatever its letter case and spacing."""
        matches = self._by_name[0].get(name) or self._by_name[1].get(name_key(name), [])
        if len(matches) > 1:
            raise TableError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def find(self, name: str) -> Column:
        column = self.get(name)
        if column is None:
            raise TableError(f"There is no column {name!r}. {self.hint(name)}")
        return column

    def hint(self, name: str, besides: tuple[Column, ...] = ()) -> str:
        if not self.has_header:
            return f"The file seems to have no header, so its columns are 1 to {len(self.columns)}."
        names = {name_key(c.name): c.name for c in self.columns if c not in besides}
        if close := difflib.get_close_matches(name_key(name), names, n=1):
            return f"Did you mean {names[close[0]]!r}?"
        return f"The columns are {listed([repr(each.name[:60]) for each in self.columns], 40)}."

    def with_columns(self, columns: list[Column]) -> "Table":
        return replace(self, columns=columns)

    def take(self, rows: Indices) -> "Table":
        return replace(
            self,
            columns=[each.take(rows) for each in self.columns],
            numbers=self.numbers[rows],
            lines=None if self.lines is None else self.lines[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
        )

    def place(self, row: Any) -> str:
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        before, name = max((f for f in self.files if f[0] < self.numbers[row]), default=(0, ""))
        return f"row {self.numbers[row] - before}{line}" + f" of {name}" * bool(name)

    def cite(self, column: Column, row: Any) -> str:
        return f"Column {column.name!r} has {column.text_at(row)[:60]!r} in {self.place(row)}"

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise TableError(f"There are {count:,} columns; the limit is {MOST_COLUMNS:,}.")


def as_mask(array: Any) -> Any:
    """An Arrow array of booleans, with null as False."""
    return array.fill_null(False).to_numpy(zero_copy_only=False)
