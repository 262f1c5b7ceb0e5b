"""These rules tell a table's header from the titles, units, remarks and footers around it."""

import re
import statistics
from collections.abc import Callable, Iterable
from itertools import islice, pairwise

from separatrix.io.numerals import is_numeral
from separatrix.io.readers.input_file import Hints
from separatrix.io.readers.totals import LABEL
from separatrix.io.spelling import MISSING

HEAD_ROWS = 200
_FOOTNOTE = re.compile(
    r"(?i)(sources?|notes?|n\.?b\.?|(generated|exported|printed)[\w ]*"
    r"|quellen?|stand|hinweis|fuente|fonte|nota|bron|källa|kilde|źródło|источник) ?: |[*©] "
)

Row = list[str]
Line = tuple[int, Row]  # A line is a row with its position.


def filled_rows(rows: Iterable[Row]) -> list[Line]:
    """Return the first rows that are not empty, trimmed, each with its position."""
    trimmed = ((position, [cell.strip() for cell in row]) for position, row in enumerate(rows))
    return list(islice((each for each in trimmed if any(each[1])), HEAD_ROWS))


def _usual_width(rows: list[Row]) -> int:
    return statistics.mode(map(len, rows[len(rows) // 3 :]))


def _column(rows: list[Row], position: int) -> list[str]:
    return [row[position].strip() for row in rows if position < len(row)]


def _are_numerals(cells: list[str]) -> bool:
    known = [cell for cell in cells if cell.casefold() not in MISSING]
    return sum(map(is_numeral, known)) > 0.9 * len(known)


def first_full_row(head: list[Row], hints: Hints) -> int:
    """Return the index of the row that starts the table. Titles above it have fewer cells."""
    filled = [sum(map(bool, row)) for row in head]
    usual = statistics.median(filled[len(filled) // 3 :])
    is_title = [count == 1 and bool(row[0]) for count, row in zip(filled, head, strict=True)]
    full = [
        k for k, n in enumerate(filled) if n > 0.7 * usual or (n >= usual - 1 and not is_title[k])
    ]
    named = [k for k, row in enumerate(head[:50]) if hints.matches(row)]
    named = [k for k in named if k in full or filled[k] > 1]
    if hints.header is False or not named:
        width = _usual_width(head)
        return next((k for k in full if len(head[k]) >= width - 1), full[0])
    return max(named, key=lambda k: (hints.matches(head[k]), k in full, -k))


def is_header(first: Row, body: list[Row], hints: Hints) -> bool:
    """Return whether a row has a known name, counts columns or years, or is unlike the body."""
    filled = [cell for cell in first if cell]
    counts = ([str(start + k) for k in range(len(filled))] for start in (0, 1))
    if hints.matches(first) or (len(filled) > 2 and filled in counts):
        return True
    years = [int(cell) for cell in first if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) > 2 and {abs(a - b) for a, b in pairwise(years)} == {1}:
        return not any(str(years[0]) in row for row in body)
    body, is_data = [row for row in body if row != first], False
    for position, cell in enumerate(first):
        below = _column(body, position)
        if cell.casefold() in MISSING:
            continue
        if not is_numeral(cell) and cell not in below and _are_numerals(below):
            return True
        is_data = is_data or is_numeral(cell) or cell in below
    return not (is_data or (bool(hints.names) and all(map(str.isdecimal, hints.names))))


def note_on_subheading(row: Row, body: list[Row]) -> str | None:
    """Return a note if the row below the header is not data. SQL shells draw a line there."""
    if all(re.fullmatch("[-=+:]*", cell) for cell in row) and any(len(cell) > 2 for cell in row):
        return "The line of dashes below the header was skipped."
    if len(body) > 3 and _is_units(row, body):
        return "The row below the header was taken for units, and skipped."
    if len(body) > 1 and _is_second_header(row, body):
        return "The row below the header was taken for a second header, and skipped."
    return None


def _is_units(row: Row, body: list[Row]) -> bool:
    """Return whether a row has short words above the numbers, and nothing above the text."""
    marks = []
    for position, cell in enumerate(row):
        below = _column(body, position)
        if cell.casefold() in MISSING - {"", "-"} or re.match(r"[<>≤≥~]=? ?[.,]?\d", cell):
            return False
        if _are_numerals(below) and not is_numeral(cell) and len(cell) < 20:
            marks.append(bool(cell) and cell not in below)
        elif cell not in ("", "-"):
            return False
    return 2 * sum(marks) >= len(marks) > 0 and bool(set(row) - {"", "-"})


def _is_second_header(row: Row, body: list[Row]) -> bool:
    """Return whether a row has different words above all the numbers, and no cell that recurs."""
    columns = [(cell, _column(body, position)) for position, cell in enumerate(row)]
    words = {cell.casefold() for cell, below in columns if _are_numerals(below)}
    are_words = all(re.match(r"\W*[^\W\d]", each) and each not in MISSING for each in words)
    return len(words) > 1 and are_words and not any(c and c in below for c, below in columns)


def is_footer(row: Row, above: list[Row], width: int) -> bool:
    """Return whether a closing row cannot be data like the rows above it."""
    (position, first), *others = [(k, cell.strip()) for k, cell in enumerate(row) if cell.strip()]
    if is_numeral(first) or first.casefold() in MISSING:
        return False
    is_footnote = bool(_FOOTNOTE.match(first) or re.fullmatch(r"\(\d+ rows?\b.*\)", first))
    if is_footnote and len(row) < width:
        return True
    is_misplaced = _are_numerals(_column(above, position))
    if others or position:
        return is_misplaced and bool(re.search(LABEL, first))
    return width > 2 and (len(row) == 1 or is_misplaced or is_footnote)


def remark_test(head: list[Row]) -> Callable[[Row], bool]:
    """Return a test for # remarks. An order's number, a colour or a hashtag may start so too."""
    plain = [row for row in head if not row[0].startswith("#")] or head
    width = _usual_width(plain)
    has_numbers_first = _are_numerals(_column(plain[1:], 0))
    has_tags = any(re.match(r"#[^\s#]", row[0]) and len(row) == width for row in head[1:])

    def is_remark(row: Row) -> bool:
        first = row[0].strip()
        if width == 1 or not first.startswith("#") or first.casefold() in MISSING:
            return False
        is_spaced = not first.lstrip("#")[:1].strip()
        if len(row) != width:
            return is_spaced or not has_tags
        if not any(map(str.strip, row[1:])):
            return has_numbers_first or is_spaced
        is_error = first.isupper() and " " not in first  # A spreadsheet writes #WERT! and the like.
        return has_numbers_first and not is_error

    return is_remark


def without_remarks(filled: list[Line], is_remark: Callable[[Row], bool]) -> list[Line]:
    """Return the rows that are not remarks, keeping a header that starts with #, as NumPy's do."""
    start = next((k for k, (_, row) in enumerate(filled) if not is_remark(row)), 0)
    kept = [filled[start], *(each for each in filled[start + 1 :] if not is_remark(each[1]))]
    if start and any(map(is_numeral, first := filled[start][1])):
        position, row = filled[start - 1]
        row = row[1:] if row[0] == "#" and len(row) > len(first) else row
        if len(row) == len(first) and all(row) and not any(map(is_numeral, row)):
            return [(position, row), *kept]
    return kept
