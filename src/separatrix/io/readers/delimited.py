"""CSV and its kin: the separator, and whether quotation marks mean anything."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.numerals import is_numeral
from separatrix.io.readers.decoding import (
    LONGEST_LINE,
    NOT_TEXT,
    lines_of,
    next_block,
    open_text,
)
from separatrix.io.readers.layout import Hints, Row, as_lists, filled_rows, tables_of
from separatrix.io.readers.packing import Opener
from separatrix.io.table import TEXT, Style, Table, TableError

_SEPARATORS = ",;\t|"


def read_delimited(
    open_bytes: Opener, encoding: str, head: str, hints: Hints, style: Style, notes: list[str]
) -> Iterator[Table]:
    if head.count("\0") > len(head) / 500:
        raise TableError(NOT_TEXT)
    csv.field_size_limit(LONGEST_LINE)
    stated = re.match(r'"?sep=(.)"?\n', head)  # as Excel allows
    choices = _SEPARATORS + " " * _may_be_spaced(head, hints)
    style.separator = stated[1] if stated else max(choices, key=lambda s: _merit(head, s, hints))
    is_quoted = style.separator != "\t" or _has_sound_quotes(open_bytes, encoding)
    if not is_quoted:
        notes.append("Quotation marks do not pair up in this file, so they were read as text.")
    with open_text(open_bytes, encoding) as file:
        file.read(len(stated[0]) - 1 if stated else 0)
        blocks = _blocks(file, style.separator, is_quoted)
        if _has_row_names(head, style.separator):
            first = next(blocks)
            header = as_lists(iter([["", *first[0].as_py()]]))
            blocks = chain([header, first[1:]], blocks)
        yield from tables_of(blocks, hints, style, notes)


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
            if separator == " ":
                yield pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
            else:
                yield pc.split_pattern(lines, separator)
            done += len(lines)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":  # R, which writes such files, escapes a mark with a backslash
        lines = (line.replace('\\"', '""').replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(head: str, separator: str) -> list[Row]:
    rows = [row for _, row in filled_rows(_reader(io.StringIO(head), separator, strict=False))]
    if separator == " ":
        rows = [row if row[-1] else row[:-1] for row in rows]
    return [row for row in rows if not re.match("#( |$)", row[0])] or rows or [[]]


def _may_be_spaced(head: str, hints: Hints) -> bool:
    """A column of names or sentences has spaces too, but no even rows with numbers or quotes."""
    rows = _first_rows(head, " ")
    body = rows[1 + len(rows) // 3 :] or rows
    if 1 in hints.widths and not any(map(hints.matches, (r for r in rows[:1] if len(r) > 1))):
        return False
    is_even = len(set(map(len, body))) == 1 and len(body[0]) > 1 and len(rows[0]) > 1
    return is_even and (head.startswith('"') or any(is_numeral(c) for row in body for c in row))


def _has_row_names(head: str, separator: str) -> bool:
    """R gives them no heading. Elsewhere, a short header more likely shows a stray separator."""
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
    rows = _first_rows(head, separator)
    least = 1 if 1 in hints.widths else 2
    widths = Counter(len(row) for row in rows if len(row) >= least)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    named = max((hints.matches(row) for row in rows[:50] if len(row) >= least), default=0)
    is_plain = width > 1 and separator != ","  # a comma may be a decimal mark, or punctuation
    is_expected = width in hints.widths
    regularity, is_usual = round(count / len(rows), 1), separator == hints.separator
    preference = is_expected and is_plain, is_usual, is_expected, is_plain, width
    return named, regularity, separator != " ", *preference
