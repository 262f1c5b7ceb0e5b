"""CSV and its kin: the encoding, the separator, and whether quotation marks mean anything."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any

from charset_normalizer import from_bytes

from separatrix.tables.reading.layout import HEAD_ROWS, Hints, Row, filled_rows, tables_of
from separatrix.tables.table import Style, Table, TableError

Opener = Callable[[], IO[bytes]]

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 2**20
_LONGEST_LINE = 2**25


def encoding_of(open_bytes: Opener) -> str:
    """From the first block that is not plain ASCII, however late it comes."""
    with open_bytes() as file:
        block = next((b for b in iter(lambda: file.read(_BLOCK), b"") if not b.isascii()), b"")
    if len(block) == _BLOCK:
        end = max(block.rfind(b"\n"), block.rfind(b" "))
        block = block[: end + end % 2]  # not within a character
    match = from_bytes(
        block, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise TableError("The file is not text that can be read. Save it as CSV, in UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


@contextmanager
def open_lines(open_bytes: Opener, encoding: str) -> Iterator[Iterator[str]]:
    def lines(file: IO[str]) -> Iterator[str]:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise TableError(f"A line has over {_LONGEST_LINE:,} characters, the limit.")
            yield line

    try:
        with io.TextIOWrapper(open_bytes(), encoding) as file:
            yield lines(file)
    except UnicodeError as error:
        raise TableError("The file mixes encodings. Save it again, in UTF-8.") from error


def read_delimited(
    open_bytes: Opener, encoding: str, head: str, hints: Hints, style: Style, notes: list[str]
) -> Iterator[Table]:
    if "\0" in head[:2000]:
        raise TableError("The file is not text that can be read. Save it as CSV, in UTF-8.")
    csv.field_size_limit(_LONGEST_LINE)
    stated = re.match(r'"?sep=(.)"?\n', head)  # as Excel allows
    style.separator = (
        stated[1] if stated else max(_SEPARATORS, key=lambda s: _merit(head, s, hints))
    )
    dialect: dict[str, Any] = {
        "delimiter": style.separator,
        "skipinitialspace": True,
        "strict": True,
    }
    if style.separator == "\t" and not _has_sound_quotes(open_bytes, encoding, dialect):
        dialect["quoting"] = csv.QUOTE_NONE
        notes.append("Quotation marks do not pair up in this file, so they were read as text.")
    with open_lines(open_bytes, encoding) as lines:
        yield from tables_of(_rows(lines, dialect, bool(stated)), hints, style, notes)


def _rows(lines: Iterator[str], dialect: dict[str, Any], skips_first: bool) -> Iterator[Row]:
    reader, line = csv.reader(lines, **dialect), 0
    try:
        if skips_first:
            yield next(reader)[:0]
        for row in reader:
            if reader.line_num > line + 1:
                _check_nothing_swallowed(row, dialect["delimiter"], reader.line_num)
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise TableError(
            f"Line {line + 1} has a quotation mark that does not enclose a whole cell ({error})."
        ) from error


def _check_nothing_swallowed(row: Row, separator: str, last_line: int) -> None:
    """Two stray marks in one column pair up, and the rows between them pass for one cell."""
    for position, cell in enumerate(row):
        counts = [line.count(separator) for line in cell.split("\n")]
        between, after = set(counts[1:-1]), len(row) - 1 - position
        is_table = (counts[0], counts[-1]) == (after, position) and between <= {len(row) - 1}
        if (
            len(counts) > 1
            and len(row) > 1
            and is_table
            and (separator == "\t" or (len(row) > 3 and sum(counts) > 5))
        ):
            raise csv.Error(f"it would swallow the rows down to line {last_line}")


def _has_sound_quotes(open_bytes: Opener, encoding: str, dialect: dict[str, Any]) -> bool:
    """Tab-separated files are often written with no quoting at all."""
    with open_lines(open_bytes, encoding) as lines:
        if not any('"' in line for line in lines):
            return True
    with open_lines(open_bytes, encoding) as lines, suppress(TableError):
        return all(True for _ in _rows(lines, dialect, False))
    return False


def _merit(head: str, separator: str, hints: Hints) -> tuple[Any, ...]:
    """A good separator sets the known names apart, and gives rows of one width."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = [row for _, row in islice(filled_rows(reader, []), HEAD_ROWS)] or [[]]
    least = 1 if 1 in hints.widths else 2
    widths = Counter(len(row) for row in rows if len(row) >= least)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    named = max((hints.matches(row) for row in rows[:50] if len(row) >= least), default=0)
    is_mark = separator == ","  # which may be a decimal comma, or punctuation
    return (
        named,
        round(count / len(rows), 1),
        width in hints.widths,
        width > 1 and not is_mark,
        width,
    )
