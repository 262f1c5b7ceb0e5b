"""From rows of text cells to tables: finding the header, and passing over what is not data."""

import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.runtime.arrays import Array
from separatrix.tables.numerals import is_numeral
from separatrix.tables.spelling import MISSING, name_key
from separatrix.tables.table import TEXT, Column, Style, Table, TableError, check_width

HEAD_ROWS = 200
BATCH_CELLS = 300_000

Row = list[str]


class Hints(NamedTuple):
    names: tuple[str, ...] = ()  # of columns that the caller will ask for
    header: bool | None = None
    sheet: str | None = None
    widths: tuple[int, ...] = ()  # that a file with no header should have

    def matches(self, cells: Row) -> int:
        """How many of the names these cells hold. A number may just be a column's position."""
        cells = [name_key(cell) for cell in cells if len(cell) < 300]
        is_position = {str(k) for k in range(1, len(cells) + 1)}
        return len(set(cells) & {name_key(name) for name in self.names} - is_position)


def filled_rows(rows: Iterator[Row], seen: list[Row]) -> Iterator[tuple[int, Row]]:
    """Each with its position. All that are drawn, empty or not, are added to `seen`."""
    for position, row in enumerate(rows):
        seen.append(row)
        if any(map(str.strip, row)):
            yield position, [cell.strip() for cell in row]


def _first_full_row(head: list[Row], hints: Hints) -> int:
    """Titles have fewer cells than the table below them."""
    filled = [sum(map(bool, row)) for row in head]
    usual = statistics.median(filled[len(filled) // 3 :])
    is_titled = [count == 1 and bool(row[0]) for count, row in zip(filled, head, strict=True)]
    full = [
        k for k, n in enumerate(filled) if n > 0.7 * usual or (n >= usual - 1 and not is_titled[k])
    ]
    named = [
        k
        for k in range(min(len(head), 50))
        if hints.matches(head[k]) and (k in full or filled[k] > 1)
    ]
    if hints.header is False or not named:
        width = Counter(map(len, head[len(head) // 3 :])).most_common(1)[0][0]
        return next((k for k in full if len(head[k]) >= width - 1), full[0])
    return max(named, key=lambda k: (hints.matches(head[k]), k in full, -k))


def _is_header(first: Row, body: list[Row], hints: Hints) -> bool:
    numbered = [cell for cell in first if cell]
    counts = ([str(start + k) for k in range(len(numbered))] for start in (0, 1))
    if hints.matches(first) or (len(numbered) > 2 and numbered in counts):
        return True
    body, is_data = [row for row in body if row != first], False
    for position, cell in enumerate(first):
        below = [row[position] for row in body if position < len(row)]
        known = [each for each in below if each.casefold() not in MISSING]
        if cell.casefold() in MISSING:
            continue
        if (
            not is_numeral(cell)
            and cell not in below
            and sum(map(is_numeral, known)) > 0.9 * len(known)
        ):
            return True
        is_data = is_data or is_numeral(cell) or cell in below
    return not (is_data or (bool(hints.names) and all(map(str.isdecimal, hints.names))))


def tables_of(rows: Iterator[Row], hints: Hints, style: Style, notes: list[str]) -> Iterator[Table]:
    """In batches. `rows` must hold the empty ones too, so that lines can be counted."""
    seen: list[Row] = []
    filled = list(islice(filled_rows(rows, seen), HEAD_ROWS))
    if not filled:
        raise TableError("The file is empty.")
    head = [row for _, row in filled]
    first = _first_full_row(head, hints)
    has_header = hints.header
    if has_header is None:
        has_header = _is_header(head[first], head[first + 1 :], hints)
    width, start = max(map(len, head[first:])), filled[first][0] + has_header
    check_width(width)
    batches = _Batches(head[first], width, has_header, style, notes)
    batches.line += batches.lines_in(seen[:start])
    if first:
        line = 1 + batches.lines_in(seen[: filled[first][0]])
        notes.append(f"The table starts on line {line}; what is above it was skipped.")
    if not has_header and hints.header is None:
        notes.append(f"The file has no header, so its columns are named 1 to {len(head[first])}.")
    rows = chain(seen[start:], rows)
    while batch := list(islice(rows, max(50, min(50_000, BATCH_CELLS // width)))):
        if table := batches.read(batch):
            yield table
    batches.finish()


class _Batches:
    def __init__(
        self, first: Row, width: int, has_header: bool, style: Style, notes: list[str]
    ) -> None:
        self._style, self._notes, self._header = style, notes, first if has_header else None
        self._least = max(k for k, cell in enumerate(first, 1) if cell)
        names = first if has_header else [""] * len(first)
        self._names = [name or "column " * has_header + str(k) for k, name in enumerate(names, 1)]
        self.line, self._rows = 1, 0
        self._skipped: Counter[str] = Counter()

    def lines_in(self, rows: list[Row]) -> int:
        breaks = sum(cell.count("\n") for row in rows for cell in row)
        return len(rows) + breaks * (self._style.separator is not None)

    def read(self, rows: list[Row]) -> Table | None:
        nested = pa.array(rows, pa.large_list(TEXT))
        raw, bounds = nested.values, nested.offsets.to_numpy()
        cells, starts, lengths = pc.utf8_trim_whitespace(raw), bounds[:-1], np.diff(bounds)

        def by_row(counts: Array) -> Array:
            return np.diff(np.r_[0, counts.cumsum()][bounds])

        heights = np.ones(len(rows), np.intp)
        if self._style.separator and len(raw) and b"\n" in raw.buffers()[2].to_pybytes():
            heights += by_row(pc.count_substring(raw, "\n").to_numpy())
        lines, self.line = self.line + heights.cumsum() - heights, self.line + int(heights.sum())
        is_filled = pc.binary_length(cells).to_numpy() > 0
        is_data = by_row(is_filled) > 0
        self._skipped["empty rows"] += int(np.count_nonzero(~is_data & (lengths > 0)))
        for row in self._repeated_headers(rows, cells, starts, is_data):
            is_data[row] = False
            self._skipped["repeats of the header"] += 1
        is_wrong = is_data & (lengths < self._least)
        if lengths.max() > len(self._names):
            positions = np.arange(len(cells)) - np.repeat(starts, lengths)
            is_wrong |= by_row(is_filled & (positions >= len(self._names))) > 0
        if is_wrong.any():
            self._refuse(rows[is_wrong.argmax()], lines[is_wrong.argmax()])
        if not is_data.any():
            return None
        starts, lengths = starts[is_data], lengths[is_data]
        columns = [
            Column(name, cells.take(pa.array(starts + k, mask=lengths <= k)).fill_null(""))
            for k, name in enumerate(self._names)
        ]
        numbers, self._rows = self._rows + np.arange(1, len(starts) + 1), self._rows + len(starts)
        return Table(
            columns, numbers, lines[is_data], self._style, self._notes, self._header is not None
        )

    def _repeated_headers(
        self, rows: list[Row], cells: Any, starts: Array, is_data: Array
    ) -> list[int]:
        """Joining two exports leaves one."""
        header = (self._header or [])[: self._least]
        if len(header) < 2 or all(not cell or is_numeral(cell) for cell in header):
            return []
        filled = np.flatnonzero(is_data)
        is_alike = pc.equal(pc.utf8_ltrim(cells.take(starts[filled]), "\ufeff"), header[0])
        suspects = filled[is_alike.to_numpy(zero_copy_only=False)].tolist()
        return [k for k in suspects if [c.strip() for c in rows[k][1 : len(header)]] == header[1:]]

    def _refuse(self, row: Row, line: int) -> None:
        first = "the first row" if self._header is None else "the header"
        remedy = "Complete or remove it"
        if len(row) > len(self._names):
            remedy = f"A cell that holds a {self._style.separator!r} needs quotation marks"
        raise TableError(
            f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)}, but {first} has "
            f"{len(self._names)}. It starts with {row[0][:40]!r}. {remedy}."
        )

    def finish(self) -> None:
        if not self._rows:
            raise TableError("The file has a header but no rows.")
        self._notes += [
            f"Skipped {what}: {count:,}." for what, count in self._skipped.items() if count
        ]
