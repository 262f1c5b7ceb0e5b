"""Tables hold columns of cells as a file or a data frame gave them, and where each row stood."""

import difflib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.spelling import cased_key, listed, name_key
from separatrix.runtime.arrays import Indices, Mask

TEXT = pa.large_string()
MOST_COLUMNS = 20_000
ORDERS = ("dmy", "mdy", "ymd")


class TableError(ValueError):
    """The user's file or request has a fault, and the message is meant for them."""


class NoRows(TableError):
    """A file has no rows, which is no fault if it is one of several."""


class Coded(NamedTuple):
    """A column is dictionary-encoded as its distinct texts and each row's index among them."""

    values: pa.Array
    codes: Indices


class Levels(NamedTuple):
    """A column's texts are grouped into levels, each with a key that its spellings share."""

    keys: list[str]
    codes: Indices  # Each row has the index of its key.
    spellings: list[list[str]]  # Each key's commonest spelling comes first.


@dataclass(eq=False)
class Column:
    """A column holds named cells, and caches what has been parsed from them."""

    name: str
    cells: pa.Array  # Text is trimmed, and never null.
    stored: pa.Array | None = None  # A typed file or a frame held the cells in this form.
    unit: str = ""  # `read_table` took this unit off the numbers, or they were stored as durations.
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def named(self, name: str) -> Column:
        return replace(self, name=name)

    def take(self, rows: Indices) -> Column:
        stored = None if self.stored is None else self.stored.take(rows)
        return replace(self, cells=self.cells.take(rows), stored=stored)

    @property
    def is_text(self) -> bool:
        return self.cells.type == TEXT

    @cached_property
    def distinct(self) -> Coded:
        cells = self.cells
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        coded = cells.dictionary_encode(null_encoding="encode")
        return Coded(coded.dictionary.cast(TEXT).fill_null(""), coded.indices.to_numpy())

    @cached_property
    def _cased_keys(self) -> list[str]:
        return [cased_key(text) for text in self.distinct.values.to_pylist()]

    @cached_property
    def cased_levels(self) -> Levels:
        return self._grouped(self._cased_keys)

    @cached_property
    def levels(self) -> Levels:
        """Return the levels, with spellings that differ only in letter case merged."""
        return self._grouped([key.casefold() for key in self._cased_keys])

    def levels_with(self, apart: frozenset[str]) -> Levels:
        """Return the levels, with letter case counting only for the keys in `apart`."""
        if apart and apart not in self.cache:
            keys = [k if k.casefold() in apart else k.casefold() for k in self._cased_keys]
            self.cache[apart] = self._grouped(keys)
        return self.cache[apart] if apart else self.levels

    def _grouped(self, keys: list[str]) -> Levels:
        """Group the distinct texts by their keys, which are sorted with numbers first."""
        values, codes = self.distinct
        spellings: dict[str, list[str]] = {}
        texts, counts = values.to_pylist(), np.bincount(codes).tolist()
        for code in sorted(range(len(texts)), key=lambda code: (-counts[code], texts[code])):
            spellings.setdefault(keys[code], []).append(texts[code])
        places = {key: place for place, key in enumerate(sorted(spellings, key=_numbers_first))}
        renamed = np.array([places[key] for key in keys], np.intp)
        return Levels(list(places), renamed[codes], [spellings[key] for key in places])

    def text_at(self, row: SupportsInt) -> str:
        return self.cells[int(row)].cast(TEXT).as_py() or ""


def _numbers_first(key: str) -> tuple[float, str]:
    is_number = key.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(key) if is_number else np.inf, key


def cached_on_column[**Arguments, Result](
    compute: Callable[Concatenate[Column, Arguments], Result],
) -> Callable[Concatenate[Column, Arguments], Result]:
    """Make a function of a column run once for each value of its other, positional, arguments."""

    @wraps(compute)
    def cached(column: Column, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if (key := (compute.__name__, *args)) not in column.cache:
            column.cache[key] = compute(column, *args, **kwargs)
        return column.cache[key]

    return cached


@dataclass
class Style:
    """A style says how a file writes its values. The file's batches share it and fill it in."""

    separator: str | None = None  # A file that stores numbers as numbers has none.
    decimal: str | None = None
    date_order: str | None = None
    is_decimal_given: bool = False
    is_order_given: bool = False
    encoding: str | None = None  # It is recorded only if it is not Unicode.
    # The training file's style settles values that are ambiguous in this one.
    usual: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def given(cls, decimal: str | None, date_order: str | None) -> Style:
        """Return the style that the user's options fix."""
        if decimal not in (None, ".", ",") or date_order not in (None, *ORDERS):
            raise ValueError(f"decimal must be '.' or ',', and date_order one of {ORDERS}.")
        return cls(None, decimal, date_order, bool(decimal), bool(date_order))


@dataclass
class Table:
    """A table holds some or all of the rows of a file or a frame."""

    columns: list[Column]
    numbers: Indices  # Data rows are numbered from 1.
    lines: Indices | None = None  # Each row starts on this line of its file.
    style: Style = field(default_factory=Style)
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    matrix: Any = None  # A libsvm file has a sparse matrix, with feature k in column k.
    # Each of several files is listed with the number of rows before it.
    files: list[tuple[int, str]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(name_key(column.name), []).append(column)
        return found

    def get(self, name: str) -> Column | None:
        """Return the column of this exact name or, failing that, in any case and spacing."""
        similar = self._by_key.get(name_key(name), [])
        matches = [column for column in similar if column.name == name] or similar
        if len(matches) > 1:
            raise TableError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def find(self, name: str) -> Column:
        """Return the column as `get` does, or raise an error that suggests another name."""
        if (column := self.get(name)) is None:
            raise TableError(f"There is no column {name!r}. {self.hint(name)}")
        return column

    def hint(self, name: str, besides: tuple[Column, ...] = ()) -> str:
        """Return a sentence on what an unknown name may mean, suggesting none of `besides`."""
        if not self.has_header:
            return f"The file seems to have no header, so its columns are 1 to {len(self.columns)}."
        names = {name_key(c.name): c.name for c in self.columns if c not in besides}
        if close := difflib.get_close_matches(name_key(name), names, n=1):
            return f"Did you mean {names[close[0]]!r}?"
        return f"The columns are {listed([repr(each.name[:60]) for each in self.columns], 40)}."

    def with_columns(self, columns: list[Column]) -> Table:
        return replace(self, columns=columns)

    def take(self, rows: Indices) -> Table:
        return replace(
            self,
            columns=[each.take(rows) for each in self.columns],
            numbers=self.numbers[rows],
            lines=None if self.lines is None else self.lines[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
        )

    def place(self, row: SupportsInt) -> str:
        """Return where a row stood, as in "row 3 (line 5) of a.csv"."""
        number = self.numbers[int(row)]
        line = "" if self.lines is None else f" (line {self.lines[int(row)]})"
        before, name = max((file for file in self.files if file[0] < number), default=(0, ""))
        return f"row {number - before}{line}" + (f" of {name}" if name else "")

    def cite(self, column: Column, row: SupportsInt) -> str:
        """Return the start of a message that quotes one cell and says where it stood."""
        return f"Column {column.name!r} has {column.text_at(row)[:60]!r} in {self.place(row)}"

    def cite_first(self, column: Column, is_wrong: Mask) -> str:
        """Return the start of a message that cites the first wrong cell, and counts any others."""
        others = int(is_wrong.sum()) - 1
        more = f" ({others:,} more such cell{'s follow' if others > 1 else ' follows'})"
        return self.cite(column, is_wrong.argmax()) + more * (others > 0)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise TableError(f"There are {count:,} columns; the limit is {MOST_COLUMNS:,}.")


def as_mask(array: pa.Array) -> Mask:
    """Convert an Arrow array of booleans to NumPy, with null as False."""
    return array.fill_null(False).to_numpy(zero_copy_only=False)
