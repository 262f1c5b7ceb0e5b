"""Blocks of rows of text cells become tables, less the rows that are not data."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.numerals import is_numeral
from separatrix.io.readers import header
from separatrix.io.readers.header import HEAD_ROWS, Row
from separatrix.io.readers.input_file import InputFile
from separatrix.io.readers.second_table import check_one_table
from separatrix.io.table import TEXT, Column, NoRows, Table, TableError, as_mask, check_width
from separatrix.runtime.arrays import Array, Indices, Mask

_MOST_FOOTERS = 20


def as_lists(rows: Iterable[Row]) -> pa.ListArray:
    """Convert rows to Arrow a few hundred at a time, while they are in the processor's cache."""
    remaining = iter(rows)
    parts = iter(lambda: list(islice(remaining, 500)), [])
    return pa.concat_arrays([pa.array(part, pa.list_(TEXT)) for part in parts])


def tables_of(blocks: Iterator[pa.ListArray], file: InputFile) -> Iterator[Table]:
    """Yield a table for each block of rows. Blocks hold the empty rows too, for counting lines."""
    opening = pa.array([], pa.list_(TEXT))
    filled: list[header.Line] = []
    while len(filled) < HEAD_ROWS // 10 and (block := next(blocks, None)) is not None:
        opening = pa.concat_arrays([opening, block])
        filled = header.filled_rows(row.as_py() for row in opening)
    if not filled:
        raise NoRows("The file is empty.")
    is_remark = header.remark_test([row for _, row in filled])
    filled = header.without_remarks(filled, is_remark)
    head = [row for _, row in filled]
    first = header.first_full_row(head, file.hints)
    names, body = head[first], head[first + 1 :]
    check_width(max(map(len, head[first:])))
    has_header = file.hints.header
    if has_header is None:
        has_header = header.is_header(names, body, file.hints)
    while not has_header and first and _is_sparse_data(head[first - 1], len(names)):
        first -= 1
    start = filled[first][0] + has_header
    if has_header and body and (note := header.note_on_subheading(body[0], body[1:])):
        start = filled[first + 1][0] + 1
        file.notes.append(note)
    titles = opening[: filled[first][0]].to_pylist()
    if any(cell.strip() for row in titles for cell in row):
        line = _line_after(titles, file)
        file.notes.append(f"The table starts on line {line}; what is above it was skipped.")
    if not has_header and file.hints.header is None:
        file.notes.append(f"The file has no header, so its columns are named 1 to {len(names)}.")
    reader = _BodyReader(file, names, has_header, is_remark)
    reader.line = _line_after(opening[:start].to_pylist(), file)
    for block, following in pairwise(chain([opening[start:]], blocks, [None])):
        if block and (table := reader.read(block, is_last=following is None)):
            yield table
    if not file.n_rows:
        raise NoRows("The file has a header but no rows.")
    file.notes += [f"Skipped {what}: {count:,}." for what, count in reader.skipped.items() if count]


def _is_sparse_data(row: Row, width: int) -> bool:
    """Return whether a row that looks like a title is numbers with missing values among them."""
    return len(row) == width and all(is_numeral(cell) for cell in row if cell)


def _line_after(rows: list[Row], file: InputFile) -> int:
    """Return the number of the line after a file's first rows. A workbook's rows are its lines."""
    breaks = sum(cell.count("\n") for row in rows for cell in row) if file.style.separator else 0
    return 1 + len(rows) + breaks


def _take(cells: pa.Array, places: Indices, is_absent: Mask) -> pa.Array:
    if not is_absent.any():
        return cells.take(places)
    return cells.take(pa.array(places, mask=is_absent)).fill_null("")


class _BodyReader:
    """A body reader turns the blocks below the header into tables, and counts what it skips."""

    def __init__(
        self, file: InputFile, first: Row, has_header: bool, is_remark: Callable[[Row], bool]
    ) -> None:
        self._file, self._is_remark = file, is_remark
        self._min_width = max(k for k, cell in enumerate(first, 1) if cell)
        self._header = first[: self._min_width] if has_header else []
        numbered = enumerate(first, 1)
        self._names = [(name or f"column {k}") if has_header else str(k) for k, name in numbered]
        self.line = 1
        self.skipped: Counter[str] = Counter()

    def read(self, rows: pa.ListArray, is_last: bool) -> Table | None:
        """Return the table of a block's data rows, if it has any."""
        raw, bounds = rows.flatten(), rows.offsets.to_numpy() - rows.offsets[0].as_py()
        starts, lengths = bounds[:-1], np.diff(bounds)
        cells = pc.utf8_trim_whitespace(raw)

        def row_sums(counts: Array) -> Indices:
            return np.diff(np.r_[0, counts.cumsum()][bounds])

        content = raw.buffers()[2].to_pybytes()
        heights = np.ones(len(rows), np.intp)
        if self._file.style.separator and len(raw) and b"\n" in content:
            heights += row_sums(pc.count_substring(raw, "\n").to_numpy())
        lines = self.line + heights.cumsum() - heights
        self.line += int(heights.sum())
        is_filled = pc.binary_length(cells).to_numpy() > 0
        n_filled = row_sums(is_filled)
        is_data = n_filled > 0
        if len(self._names) == 1:  # An empty line is a missing value, except at the end.
            is_data = np.logical_or.accumulate(is_data[::-1])[::-1] | (not is_last)
        self.skipped["empty rows"] += int(np.count_nonzero(~is_data & (lengths > 1)))
        filled = np.flatnonzero(is_data & (lengths > 0))
        firsts = pc.utf8_ltrim(cells.take(starts[filled]), "\ufeff")

        def skip(what: str, is_suspect: pa.Array, test: Callable[[Row], bool]) -> None:
            suspects = filled[as_mask(is_suspect)]
            found = suspects[[*map(test, rows.take(suspects).to_pylist())]]
            is_data[found] = False
            self.skipped[what] += len(found)

        if len(self._header) > 1 and any(cell and not is_numeral(cell) for cell in self._header):
            skip("repeats of the header", pc.equal(firsts, self._header[0]), self._is_header_again)
        if b"#" in content:
            skip("remarks that start with #", pc.starts_with(firsts, "#"), self._is_remark)
        if is_last and len(self._names) > 1:
            self._skip_footers(rows, is_data, lines)
        is_wrong = is_data & (lengths.clip(1) < self._min_width)
        if lengths.max() > len(self._names):
            positions = np.arange(len(cells)) - np.repeat(starts, lengths)
            is_wrong |= row_sums(is_filled & (positions >= len(self._names))) > 0
        if is_wrong.any():
            raise self._wrong_width(rows[int(is_wrong.argmax())].as_py(), lines[is_wrong.argmax()])
        if not is_data.any():
            return None
        starts, lengths = starts[is_data], lengths[is_data]
        taken = (_take(cells, starts + k, lengths <= k) for k in range(len(self._names)))
        columns = list(map(Column, self._names, taken, strict=False))
        table = replace(self._file.batch(columns, lines[is_data]), has_header=bool(self._header))
        check_one_table(table, np.flatnonzero(is_data), n_filled[is_data])
        return table

    def _is_header_again(self, row: Row) -> bool:
        """Return whether a row repeats the header, as where two exports were joined."""
        return [cell.strip() for cell in row[1 : len(self._header)]] == self._header[1:]

    def _skip_footers(self, rows: pa.ListArray, is_data: Mask, lines: Indices) -> None:
        """Clear `is_data` for the closing rows that cannot be data. The first row is never one."""
        candidates = np.flatnonzero(is_data)[0 if self._file.n_rows else 1 :]
        for row in candidates[::-1][:_MOST_FOOTERS].tolist():
            above = rows[max(0, row - HEAD_ROWS) : row].to_pylist()
            if not header.is_footer(rows[row].as_py(), above, self._min_width):
                break
            is_data[row] = False
            note = f"Line {lines[row]} was taken for a total or a remark, and skipped."
            self._file.notes.append(note)

    def _wrong_width(self, row: Row, line: int) -> TableError:
        first = "the header" if self._header else "the first row"
        remedy = "Complete or remove it"
        if len(row) > len(self._names):
            remedy = f"A cell that holds a {self._file.style.separator!r} needs quotation marks"
        return TableError(
            f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)}, but {first} has "
            f"{len(self._names)}. It starts with {row[0][:40]!r}. {remedy}."
        )
