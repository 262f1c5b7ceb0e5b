"""From rows of text cells to tables: finding the header, and passing over what is not data."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.numerals import is_numeral
from separatrix.io.readers.totals import LABEL
from separatrix.io.spelling import MISSING, name_key
from separatrix.io.table import TEXT, Column, Style, Table, TableError, as_mask, check_width
from separatrix.runtime.arrays import Array

HEAD_ROWS = 200
_REMARK = re.compile(r"(?i)(sources?|notes?|n\.?b\.?|(generated|exported|printed)[\w ]*): |[*©] ")

Row = list[str]
Line = tuple[int, Row]  # with its position


class Hints(NamedTuple):
    names: tuple[str, ...] = ()  # of columns that the caller will ask for
    header: bool | None = None
    sheet: str | None = None
    table: str | None = None  # of a database
    encoding: str | None = None
    widths: tuple[int, ...] = ()  # that a file with no header should have
    separator: str | None = None  # that it probably has

    def matches(self, cells: Row) -> int:
        """How many of the names these cells hold. A number may just be a column's position."""
        cells = [name_key(cell) for cell in cells if len(cell) < 300]
        is_position = {str(k) for k in range(1, len(cells) + 1)}
        return len(set(cells) & {name_key(name) for name in self.names} - is_position)


def filled_rows(rows: Iterable[Row]) -> list[Line]:
    """The first few, each with its position."""
    trimmed = ((position, [cell.strip() for cell in row]) for position, row in enumerate(rows))
    return list(islice((each for each in trimmed if any(each[1])), HEAD_ROWS))


def as_lists(rows: Iterator[Row]) -> Any:
    """A few hundred at a time, while they are in the processor's cache."""
    parts = iter(lambda: list(islice(rows, 500)), [])
    return pa.concat_arrays([pa.array(part, pa.list_(TEXT)) for part in parts])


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


def _below(body: list[Row], position: int) -> list[str]:
    return [row[position] for row in body if position < len(row)]


def _are_numerals(cells: list[str]) -> bool:
    known = [cell for cell in cells if cell.casefold() not in MISSING]
    return sum(map(is_numeral, known)) > 0.9 * len(known)


def _is_header(first: Row, body: list[Row], hints: Hints) -> bool:
    numbered = [cell for cell in first if cell]
    counts = ([str(start + k) for k in range(len(numbered))] for start in (0, 1))
    if hints.matches(first) or (len(numbered) > 2 and numbered in counts):
        return True
    body, is_data = [row for row in body if row != first], False
    for position, cell in enumerate(first):
        below = _below(body, position)
        if cell.casefold() in MISSING:
            continue
        if not is_numeral(cell) and cell not in below and _are_numerals(below):
            return True
        is_data = is_data or is_numeral(cell) or cell in below
    return not (is_data or (bool(hints.names) and all(map(str.isdecimal, hints.names))))


def _is_units(row: Row, body: list[Row]) -> bool:
    """Short words above the numbers, and nothing above the text."""
    marks = []
    for position, cell in enumerate(row):
        below = _below(body, position)
        if cell.casefold() in MISSING - {"", "-"}:
            return False
        if _are_numerals(below) and not is_numeral(cell) and len(cell) < 20:
            marks.append(bool(cell) and cell not in below)
        elif cell not in ("", "-"):
            return False
    return 2 * sum(marks) >= len(marks) > 0 and bool(set(row) - {"", "-"})


def _is_footer(row: Row, above: Any, width: int) -> bool:
    """Whether a closing row cannot be data. `above` gives the earlier cells of a column."""
    (position, first), *others = [(k, cell.strip()) for k, cell in enumerate(row) if cell.strip()]
    if is_numeral(first) or first.casefold() in MISSING:
        return False
    is_misplaced = _are_numerals([cell.strip() for cell in above(position)])
    if others or position:
        return is_misplaced and bool(re.search(LABEL, first))
    return width > 2 and (len(row) == 1 or is_misplaced or bool(_REMARK.match(first)))


def _remark_test(head: list[Row]) -> Callable[[Row], bool]:
    """For rows that start with #, which an order's number, a colour or a hashtag may do too."""
    plain = [row for row in head if not row[0].startswith("#")] or head
    width = Counter(map(len, plain[len(plain) // 3 :])).most_common(1)[0][0]
    has_numbers_first = _are_numerals(_below(plain[1:], 0))
    has_tags = any(re.match(r"#[^\s#]", row[0]) and len(row) == width for row in head[1:])

    def is_remark(row: Row) -> bool:
        first = row[0].strip()
        if width == 1 or not first.startswith("#") or first.casefold() in MISSING:
            return False
        is_spaced = not first.lstrip("#")[:1].strip()
        if len(row) != width:
            return is_spaced or not has_tags
        return has_numbers_first or (is_spaced and not any(map(str.strip, row[1:])))

    return is_remark


def _without_remarks(filled: list[Line], is_remark: Callable[[Row], bool]) -> list[Line]:
    """A header may start with # too: a column may be named so, and NumPy writes it."""
    start = next((k for k, (_, row) in enumerate(filled) if not is_remark(row)), 0)
    kept = [filled[start], *(each for each in filled[start + 1 :] if not is_remark(each[1]))]
    if start and any(map(is_numeral, first := filled[start][1])):
        position, row = filled[start - 1]
        row = row[1:] if row[0] == "#" and len(row) > len(first) else row
        if len(row) == len(first) and all(row) and not any(map(is_numeral, row)):
            return [(position, row), *kept]
    return kept


def tables_of(
    blocks: Iterator[Any], hints: Hints, style: Style, notes: list[str]
) -> Iterator[Table]:
    """A table for each block of rows. Those hold the empty rows too, for counting lines."""
    opening, filled = pa.array([], pa.list_(TEXT)), list[Line]()
    block: Any
    while len(filled) < HEAD_ROWS // 10 and (block := next(blocks, None)) is not None:
        opening = pa.concat_arrays([opening, block])
        filled = filled_rows(row.as_py() for row in opening)
    if not filled:
        raise TableError("The file is empty.")
    is_remark = _remark_test([row for _, row in filled])
    filled = _without_remarks(filled, is_remark)
    head = [row for _, row in filled]
    first = _first_full_row(head, hints)
    has_header = hints.header
    if has_header is None:
        has_header = _is_header(head[first], head[first + 1 :], hints)
    width, start = max(map(len, head[first:])), filled[first][0] + has_header
    check_width(width)
    if has_header and len(head) > first + 5 and _is_units(head[first + 1], head[first + 2 :]):
        start = filled[first + 1][0] + 1
        notes.append("The row below the header was taken for units, and skipped.")
    batches = _Batches(head[first], is_remark, has_header, style, notes)
    batches.line += batches.lines_in(opening[:start].to_pylist())
    if any(any(map(str.strip, row)) for row in opening[: filled[first][0]].to_pylist()):
        line = 1 + batches.lines_in(opening[: filled[first][0]].to_pylist())
        notes.append(f"The table starts on line {line}; what is above it was skipped.")
    if not has_header and hints.header is None:
        notes.append(f"The file has no header, so its columns are named 1 to {len(head[first])}.")
    for block, following in pairwise(chain([opening[start:]], blocks, [None])):
        if len(block) and (table := batches.read(block, is_last=following is None)):
            yield table
    batches.finish()


def _take(cells: Any, places: Array, is_absent: Array) -> Any:
    if not is_absent.any():
        return cells.take(places)
    return cells.take(pa.array(places, mask=is_absent)).fill_null("")


class _Batches:
    def __init__(
        self,
        first: Row,
        is_remark: Callable[[Row], bool],
        has_header: bool,
        style: Style,
        notes: list[str],
    ) -> None:
        self._is_remark = is_remark
        self._style, self._notes, self._header = style, notes, first if has_header else None
        self._least = max(k for k, cell in enumerate(first, 1) if cell)
        names = first if has_header else [""] * len(first)
        self._names = [name or "column " * has_header + str(k) for k, name in enumerate(names, 1)]
        self.line, self._rows = 1, 0
        self._skipped: Counter[str] = Counter()

    def lines_in(self, rows: list[Row]) -> int:
        breaks = sum(cell.count("\n") for row in rows for cell in row)
        return len(rows) + breaks * (self._style.separator is not None)

    def read(self, rows: Any, is_last: bool) -> Table | None:
        raw, bounds = rows.flatten(), rows.offsets.to_numpy() - rows.offsets[0].as_py()
        cells, starts, lengths = pc.utf8_trim_whitespace(raw), bounds[:-1], np.diff(bounds)

        def by_row(counts: Array) -> Array:
            return np.diff(np.r_[0, counts.cumsum()][bounds])

        heights, content = np.ones(len(rows), np.intp), raw.buffers()[2].to_pybytes()
        if self._style.separator and len(raw) and b"\n" in content:
            heights += by_row(pc.count_substring(raw, "\n").to_numpy())
        lines, self.line = self.line + heights.cumsum() - heights, self.line + int(heights.sum())
        is_filled = pc.binary_length(cells).to_numpy() > 0
        is_data = by_row(is_filled) > 0
        if len(self._names) == 1:  # an empty line is a missing value, except at the end
            is_data = np.logical_or.accumulate(is_data[::-1])[::-1] | (not is_last)
        self._skipped["empty rows"] += int(np.count_nonzero(~is_data & (lengths > 1)))
        for row in self._repeated_headers(rows, cells, starts, is_data):
            is_data[row] = False
            self._skipped["repeats of the header"] += 1
        if b"#" in content:
            filled = np.flatnonzero(is_data)
            marked = filled[as_mask(pc.starts_with(cells.take(starts[filled]), "#"))]
            remarks = marked[[*map(self._is_remark, rows.take(marked).to_pylist())]]
            is_data[remarks] = False
            self._skipped["remarks that start with #"] += len(remarks)
        for row in np.flatnonzero(is_data)[:-6:-1].tolist() if is_last else ():
            above = partial(_below, rows[max(0, row - HEAD_ROWS) : row].to_pylist())
            is_first = not self._rows and not is_data[:row].any()
            if (
                is_first
                or len(self._names) < 2
                or not _is_footer(rows[row].as_py(), above, self._least)
            ):
                break
            is_data[row] = False
            self._notes.append(f"Line {lines[row]} was taken for a total or a remark, and skipped.")
        is_wrong = is_data & (lengths.clip(1) < self._least)
        if lengths.max() > len(self._names):
            positions = np.arange(len(cells)) - np.repeat(starts, lengths)
            is_wrong |= by_row(is_filled & (positions >= len(self._names))) > 0
        if is_wrong.any():
            self._refuse(rows[int(is_wrong.argmax())].as_py(), lines[is_wrong.argmax()])
        if not is_data.any():
            return None
        starts, lengths = starts[is_data], lengths[is_data]
        columns = [
            Column(name, _take(cells, starts + k, lengths <= k))
            for k, name in enumerate(self._names)
        ]
        numbers, self._rows = self._rows + np.arange(1, len(starts) + 1), self._rows + len(starts)
        return Table(
            columns, numbers, lines[is_data], self._style, self._notes, self._header is not None
        )

    def _repeated_headers(self, rows: Any, cells: Any, starts: Array, is_data: Array) -> list[int]:
        """Joining two exports leaves one."""
        header = (self._header or [])[: self._least]
        if len(header) < 2 or all(not cell or is_numeral(cell) for cell in header):
            return []
        filled = np.flatnonzero(is_data)
        is_alike = pc.equal(pc.utf8_ltrim(cells.take(starts[filled]), "\ufeff"), header[0])
        suspects = filled[is_alike.to_numpy(zero_copy_only=False)].tolist()
        return [
            k
            for k in suspects
            if [c.strip() for c in rows[k].as_py()[1 : len(header)]] == header[1:]
        ]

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
