"""Reading a CSV or its kin, as people save them."""

import csv
import gzip
import io
import statistics
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from separatrix.tables.table import Column, Table, TableError, name_key, tidy

MOST_BYTES = 2**30
_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_RECORDS = 200
_Record = tuple[int, list[str]]  # the line that it starts on, and its cells


def read_delimited(path: Path, known_name: str) -> Table:
    """`known_name` is a column's, which tells the header from any titles above it."""
    text = _read_text(path)
    csv.field_size_limit(MOST_BYTES)
    separator = max(_SEPARATORS, key=lambda each: _regularity(text, each, known_name))
    records = list(_records(text, separator, strict=True))
    if not records:
        raise TableError(f"{path.name} is empty.")
    start = _find_header(records[:_HEAD_RECORDS], known_name)
    (header_line, header), body = records[start], records[start + 1 :]
    if not body:
        raise TableError(f"{path.name} has a header but no rows.")
    rows = [_fit_to_header(record, header) for record in body]
    columns = [
        Column.of(name or f"column {position}", cells)
        for position, (name, cells) in enumerate(
            zip(map(tidy, header), zip(*rows, strict=True), strict=True), 1
        )
        if name or any(cell.strip() for cell in cells)
    ]
    _check_header(columns, header_line)
    notes = [f"The header is on line {header_line}; what is above it was skipped."] * bool(start)
    return Table(columns, np.array([line for line, _ in body]), notes, separator)


def _read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if len(content) > MOST_BYTES:
        raise TableError(f"{path.name} holds more than {MOST_BYTES // 2**30} GiB, the limit.")
    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise TableError(f"{path.name} is not text that can be read. Save it as CSV, in UTF-8.")
    return str(match)


def _records(text: str, separator: str, strict: bool) -> Iterator[_Record]:
    """All but the empty ones."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            # Tab-separated files are often written unquoted, and then two stray marks pair up.
            if strict and separator == "\t" and reader.line_num > line and "\t" in "".join(cells):
                raise csv.Error(f"it would swallow the rows down to line {reader.line_num}")
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"Line {line} has a quotation mark that does not enclose a whole cell ({error})."
        ) from error


def _regularity(text: str, separator: str, known_name: str) -> tuple[bool, float, int]:
    """How well a separator does: it sets the known name apart, and gives rows of one width."""
    head = list(islice(_records(text[: 2**22], separator, strict=False), _HEAD_RECORDS))
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (
        any(_names_column(cells, known_name) for _, cells in head),
        count / (len(head) or 1),
        width,
    )


def _names_column(cells: list[str], name: str) -> bool:
    return len(cells) > 1 and name_key(name) in map(name_key, cells)


def _find_header(head: list[_Record], known_name: str) -> int:
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = statistics.median(filled)
    candidates = [
        index
        for index, count in enumerate(filled)
        if count > 0.7 * usual or (count > 1 and count >= usual - 1)
    ]
    return next((i for i in candidates if _names_column(head[i][1], known_name)), candidates[0])


def _fit_to_header(record: _Record, header: list[str]) -> list[str]:
    """Only empty cells at the end of a line may be missing from it, or from the header."""
    (line, cells), width = record, len(header)
    if len(cells) == width:
        return cells
    if any(map(str.strip, cells[width:] + header[len(cells) :])):
        raise TableError(
            f"Line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header has "
            f"{width}. It starts with {cells[0][:40]!r}."
        )
    return (cells + [""] * width)[:width]


def _check_header(columns: list[Column], line: int) -> None:
    names = [column.name for column in columns]
    is_numbered = names in ([str(first + i) for i in range(len(names))] for first in (0, 1))
    if not is_numbered and 2 * sum(c.name in c.values for c in columns) >= max(2, len(columns)):
        raise TableError(
            f"The names on line {line} are also values in their columns. The file needs one "
            "header line, and only one."
        )
