"""Calamine leaves out an ods workbook's merged cells and long durations, so they are read here."""

import re
from datetime import timedelta
from itertools import product
from typing import IO
from xml.parsers import expat

CONTENT = "content.xml"
_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_SHEET, _ROW = f"{_TABLE}table", f"{_TABLE}table-row"
_CELLS = f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"
_DURATION = re.compile(r"(-?)PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")

Position = tuple[int, int]  # A position is a row and a column, counted from 0.
Range = tuple[Position, Position]  # A range has its first cell and its last.


def cell_value(cell: object) -> object:
    """Parse a duration that is no time of day, which calamine gives as text like PT26H30M00S."""
    if not (isinstance(cell, str) and (found := _DURATION.fullmatch(cell))):
        return cell
    length = timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
    return -length if found[1] else length


def merged_ranges(content: IO[bytes], sheet: str, last: Position) -> list[Range]:
    """Return a sheet's merged ranges. Repeats past its `last` filled cell are left out."""
    ranges: list[Range] = []
    is_wanted, rows, columns = False, range(0), range(0)

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_wanted, rows, columns

        def count(what: str) -> int:
            return max(1, int(attributes.get(f"{_TABLE}number-{what}", 1)))

        if tag == _SHEET:
            is_wanted = attributes.get(f"{_TABLE}name") == sheet
        elif is_wanted and tag == _ROW:
            rows, columns = range(rows.stop, rows.stop + count("rows-repeated")), range(0)
        elif is_wanted and tag in _CELLS:
            columns = range(columns.stop, columns.stop + count("columns-repeated"))
            down, across = count("rows-spanned") - 1, count("columns-spanned") - 1
            if down or across:
                tops = range(rows.start, min(rows.stop, last[0] + 1))
                lefts = range(columns.start, min(columns.stop, last[1] + 1))
                ranges.extend(((r, c), (r + down, c + across)) for r, c in product(tops, lefts))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = start
    parser.ParseFile(content)
    return ranges
