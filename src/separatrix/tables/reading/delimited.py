"""CSV and its kin: the encoding, the separator, and whether quotation marks mean anything."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from separatrix.tables.reading.layout import Hints, Row, as_lists, filled_rows, tables_of
from separatrix.tables.table import TEXT, Style, Table, TableError

Opener = Callable[[], IO[bytes]]

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**20
BLOCK = 2**21  # characters
_LONGEST_LINE = 2**25


def encoding_of(open_bytes: Opener) -> str:
    """From the first block that is not plain ASCII, however late it comes."""
    with open_bytes() as file:
        block = next(
            (b for b in iter(lambda: file.read(_SAMPLE_BYTES), b"") if not b.isascii()), b""
        )
    if len(block) == _SAMPLE_BYTES:
        end = max(block.rfind(b"\n"), block.rfind(b" "))
        block = block[: end + end % 2]  # not within a character
    match = from_bytes(
        block, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise TableError("The file is not text that can be read. Save it as CSV, in UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


@contextmanager
def open_text(open_bytes: Opener, encoding: str) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(open_bytes(), encoding) as file:
            yield file
    except UnicodeError as error:
        raise TableError("The file mixes encodings. Save it again, in UTF-8.") from error


def lines_of(file: IO[str]) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise TableError(f"A line has over {_LONGEST_LINE:,} characters, the limit.")
        yield line


def next_block(file: IO[str]) -> str:
    """Some whole lines."""
    return file.read(BLOCK) + next(lines_of(file), "")


def read_delimited(
    open_bytes: Opener, encoding: str, head: str, hints: Hints, style: Style, notes: list[str]
) -> Iterator[Table]:
    if head.count("\0") > len(head) / 500:
        raise TableError("The file is not text that can be read. Save it as CSV, in UTF-8.")
    csv.field_size_limit(_LONGEST_LINE)
    stated = re.match(r'"?sep=(.)"?\n', head)  # as Excel allows
    style.separator = (
        stated[1] if stated else max(_SEPARATORS, key=lambda s: _merit(head, s, hints))
    )
    is_quoted = style.separator != "\t" or _has_sound_quotes(open_bytes, encoding)
    if not is_quoted:
        notes.append("Quotation marks do not pair up in this file, so they were read as text.")
    with open_text(open_bytes, encoding) as file:
        file.read(len(stated[0]) - 1 if stated else 0)
        yield from tables_of(_blocks(file, style.separator, is_quoted), hints, style, notes)


def _blocks(file: IO[str], separator: str, is_quoted: bool) -> Iterator[Any]:
    """Of rows, as Arrow lists. Where nothing is quoted, every separator ends a cell."""
    done = 0
    while text := next_block(file):
        if is_quoted and '"' in text:
            reader = _reader(chain(io.StringIO(text), lines_of(file)), separator, strict=True)
            yield as_lists(_rows(reader, text.removesuffix("\n").count("\n") + 1, done))
            done += reader.line_num
        else:
            lines = pc.split_pattern(pa.array([text.removesuffix("\n")], TEXT), "\n").values
            yield pc.split_pattern(lines, separator)
            done += len(lines)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(reader: Any, count: int, done: int) -> Iterator[Row]:
    """Those that start in the next `count` lines."""
    line = 0
    try:
        for row in reader:
            if reader.line_num > line + 1:
                _check_nothing_swallowed(row, reader.dialect.delimiter, done + reader.line_num)
            yield row
            if (line := reader.line_num) >= count:
                return
    except csv.Error as error:
        raise TableError(
            f"Line {done + line + 1} has a quotation mark that does not enclose a whole cell "
            f"({error})."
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


def _has_sound_quotes(open_bytes: Opener, encoding: str) -> bool:
    """Tab-separated files are often written with no quoting at all."""
    with open_text(open_bytes, encoding) as file, suppress(TableError):
        return all(True for _ in _blocks(file, "\t", is_quoted=True))
    return False


def _merit(head: str, separator: str, hints: Hints) -> tuple[Any, ...]:
    """A good separator sets the known names apart, and gives rows of one width."""
    reader = _reader(io.StringIO(head), separator, strict=False)
    rows = [row for _, row in filled_rows(reader)] or [[]]
    least = 1 if 1 in hints.widths else 2
    widths = Counter(len(row) for row in rows if len(row) >= least)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    named = max((hints.matches(row) for row in rows[:50] if len(row) >= least), default=0)
    is_plain = width > 1 and separator != ","  # a comma may be a decimal mark, or punctuation
    is_expected = width in hints.widths
    regularity, is_usual = round(count / len(rows), 1), separator == hints.separator
    return named, regularity, is_expected and is_plain, is_usual, is_expected, is_plain, width
