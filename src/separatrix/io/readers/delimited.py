"""CSV and its kin are split into rows, once their separator and quoting have been detected."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.numerals import is_numeral
from separatrix.io.readers import decoding
from separatrix.io.readers.header import Row, filled_rows
from separatrix.io.readers.input_file import Hints, InputFile
from separatrix.io.readers.layout import as_lists, tables_of
from separatrix.io.table import TEXT, Table, TableError

if TYPE_CHECKING:
    from _csv import Reader

_UNPAIRED = "Quotation marks do not pair up in this file, so they were read as text."


def read_delimited(file: InputFile, encoding: str, head: str) -> Iterator[Table]:
    """Yield the batches of a text file whose first block is `head`."""
    if head.count("\0") > len(head) / 500:
        raise TableError(decoding.NOT_TEXT)
    csv.field_size_limit(decoding.LONGEST_LINE)
    stated = re.match(r'"?sep=(.)"?\n', head)  # Excel allows this line.
    choices = ",;\t| " if _may_be_spaced(head, file.hints) else ",;\t|"
    separator = stated[1] if stated else max(choices, key=lambda s: _score(head, s, file.hints))
    file.style.separator = separator
    is_quoted = True
    if separator == "\t":  # Such files are often written with no quoting at all.
        try:
            deque(_blocks(file, encoding, separator, is_quoted), maxlen=0)
        except TableError:
            is_quoted = False
            file.notes.append(_UNPAIRED)
    blocks = _blocks(file, encoding, separator, is_quoted, len(stated[0]) - 1 if stated else 0)
    if _has_row_names(head, separator):
        first = next(blocks)
        blocks = chain([as_lists([["", *first[0].as_py()]]), first[1:]], blocks)
    yield from tables_of(blocks, file)


def _blocks(
    file: InputFile, encoding: str, separator: str, is_quoted: bool, skip: int = 0
) -> Iterator[pa.ListArray]:
    """Yield blocks of rows, after `skip` characters. Arrow splits those with no quotation mark."""
    done = 0
    with decoding.open_text(file.open, encoding) as text:
        text.read(skip)
        while block := decoding.next_block(text):
            if is_quoted and '"' in block:
                lines = chain(io.StringIO(block), decoding.lines_of(text))
                reader = _reader(lines, separator, strict=True)
                yield as_lists(_rows(reader, block.removesuffix("\n").count("\n") + 1, done))
                done += reader.line_num
            else:
                split = pc.split_pattern(pa.array([block.removesuffix("\n")], TEXT), "\n").values
                if separator == " ":
                    yield pc.ascii_split_whitespace(pc.ascii_trim_whitespace(split))
                else:
                    yield pc.split_pattern(split, separator)
                done += len(split)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Reader:
    if separator == " ":  # R, which writes such files, escapes a mark with a backslash.
        lines = (line.replace('\\"', '""').replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(head: str, separator: str) -> list[Row]:
    """Return the first rows that this separator gives, without remarks."""
    rows = [row for _, row in filled_rows(_reader(io.StringIO(head), separator, strict=False))]
    if separator == " ":
        rows = [row if row[-1] else row[:-1] for row in rows]
    return [row for row in rows if not re.match("#( |$)", row[0])] or rows or [[]]


def _may_be_spaced(head: str, hints: Hints) -> bool:
    """Return whether spaces give even rows with numbers or quotes, as mere sentences would not."""
    rows = _first_rows(head, " ")
    body = rows[1 + len(rows) // 3 :] or rows
    if 1 in hints.widths and not any(map(hints.matches, (r for r in rows[:1] if len(r) > 1))):
        return False
    is_even = len(set(map(len, body))) == 1 and len(body[0]) > 1 and len(rows[0]) > 1
    return is_even and (head.startswith('"') or any(is_numeral(c) for row in body for c in row))


def _has_row_names(head: str, separator: str) -> bool:
    """Return whether the rows start with R's row names, which have no heading.

    In a file that is unlike R's, a short header more likely shows a stray separator.
    """
    if separator not in " \t" and not re.match(r'".*\n"', head):
        return False
    header, *body = _first_rows(head, separator)
    return (
        not head.startswith(("#", "\n"))
        and len(header) > 1
        and not any(map(is_numeral, header))
        and set(map(len, body)) == {len(header) + 1}
        and len({row[0] for row in body}) == len(body)
        and any(row[-1] for row in body)
    )


def _rows(reader: Reader, count: int, done: int) -> Iterator[Row]:
    """Yield the rows that start in the next `count` lines, which follow `done` others."""
    line = 0
    try:
        for row in reader:
            if reader.line_num > line + 1:
                _check_nothing_swallowed(row, reader.dialect.delimiter, done + reader.line_num)
            yield row
            if (line := reader.line_num) >= count:
                return
    except csv.Error as error:
        fault = "has a quotation mark that does not enclose a whole cell"
        raise TableError(f"Line {done + line + 1} {fault} ({error}).") from error


def _check_nothing_swallowed(row: Row, separator: str, last_line: int) -> None:
    """Refuse a cell that is really the rows between two stray quotation marks in one column."""
    for position, cell in enumerate(row):
        counts = [line.count(separator) for line in cell.split("\n")]
        between, after = set(counts[1:-1]), len(row) - 1 - position
        is_table = (counts[0], counts[-1]) == (after, position) and between <= {len(row) - 1}
        is_beyond_chance = separator == "\t" or (len(row) > 3 and sum(counts) > 5)
        if len(counts) > 1 and len(row) > 1 and is_table and is_beyond_chance:
            raise csv.Error(f"it would swallow the rows down to line {last_line}")


def _score(head: str, separator: str, hints: Hints) -> tuple[float, ...]:
    """Rank a separator by the known names that it sets apart, then by how even its rows are."""
    rows = _first_rows(head, separator)
    least = 1 if 1 in hints.widths else 2
    widths = Counter(len(row) for row in rows if len(row) >= least)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    named = max((hints.matches(row) for row in rows[:50] if len(row) >= least), default=0)
    is_plain = width > 1 and separator != ","  # A comma may be a decimal mark, or punctuation.
    is_expected = width in hints.widths
    is_usual = separator == hints.separator
    preference = is_expected and is_plain, is_usual, is_expected, is_plain, width
    return named, round(count / len(rows), 1), separator != " ", *preference
