"""A workbook is read from the sheet that holds its table, with merged cells filled in."""

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING
from xml.parsers.expat import ExpatError

from separatrix.io.frames import as_text
from separatrix.io.readers.input_file import Hints, InputFile, find_name, reading_as
from separatrix.io.readers.layout import as_lists, tables_of
from separatrix.io.readers.opendocument import CONTENT, Range, cell_value, merged_ranges
from separatrix.io.table import Table, TableError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_MOST_UNPACKED_BYTES = 2**31


def read_workbook(file: InputFile) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    errors = CalamineError, zipfile.BadZipFile, NotImplementedError, ExpatError
    with file.open() as stream, reading_as("a workbook or an archive", *errors):
        parts = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
        if sum(each.file_size for each in parts) > _MOST_UNPACKED_BYTES:
            raise TableError("The workbook unpacks to over 2 GiB, the limit. Save it as CSV.")
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        is_ods = any(each.filename == CONTENT for each in parts)
        sheet = _choose_sheet(book, file.hints, has_ranges=not is_ods)
        if is_ods:
            with zipfile.ZipFile(stream).open(CONTENT) as content:
                ranges = merged_ranges(content, sheet.name, sheet.end or (0, 0))
        else:
            ranges = sheet.merged_cell_ranges
    if (count := len(book.sheet_names)) > 1 and file.hints.sheet is None:
        file.notes.append(f"Read sheet {sheet.name!r} of {count}; --sheet picks another.")
    cells = _unmerged(sheet, ranges) if ranges and sheet.height else sheet.iter_rows()
    rows = ([*map(as_text, map(cell_value, row) if is_ods else row)] for row in cells)
    yield from tables_of(iter([as_lists(rows)] if sheet.height else []), file)


def _choose_sheet(book: CalamineWorkbook, hints: Hints, has_ranges: bool) -> CalamineSheet:
    """Return the sheet asked for, or the first with a known name, or the first with a table."""
    from python_calamine import SheetVisibleEnum

    get = partial(book.get_sheet_by_name, load_merged_cells=has_ranges)
    tabs = sorted(book.sheets_metadata, key=lambda each: each.visible != SheetVisibleEnum.Visible)
    if not (names := [each.name for each in tabs]):
        raise TableError("The workbook has no sheets.")
    if hints.sheet is not None:
        by_number = {str(k): name for k, name in enumerate(names, 1) if str(k) not in names}
        return get(by_number.get(hints.sheet) or find_name("sheet", hints.sheet, names))
    first = None
    for sheet in (get(each.name) for each in tabs if each.visible == tabs[0].visible):
        head = [[*map(as_text, row)] for row in sheet.to_python(nrows=50)]
        if sum(sum(map(bool, row)) > 1 for row in head) > 1:
            if not hints.names or any(map(hints.matches, head)):
                return sheet
            first = first or sheet
    return first or get(names[0])


def _unmerged(sheet: CalamineSheet, ranges: list[Range]) -> Sequence[Sequence[object]]:
    """Fill each merged range with its value.

    A title stays one cell. A heading moves to its last row, and prefixes repeated names below it.
    """
    rows = list(sheet.iter_rows())
    margin = sheet.start[1] if sheet.start else 0
    counts = [sum(cell != "" for cell in row) for row in rows]
    has_numbers = (not all(isinstance(cell, str) for cell in row) for row in rows)
    body = next((k for k, has in enumerate(has_numbers) if has and counts[k] > 1), 0)
    names = list(rows[body - 1])
    for (top, left), (bottom, right) in ranges:
        left, right = left - margin, min(right - margin, sheet.width - 1)
        if top >= len(rows) or not 0 <= left <= right:
            continue
        value, bottom = rows[top][left], min(bottom, len(rows) - 1)
        if counts[top] < 2 and left < right and isinstance(value, str):
            continue
        if bottom < body and top == next(k for k, count in enumerate(counts) if count > 1):
            rows[top][left], rows[bottom][left] = "", value
            for k in range(left, right + 1) if bottom < body - 1 else ():
                if names[k] != "" and names.count(names[k]) > 1:
                    rows[body - 1][k] = f"{as_text(value)} {as_text(names[k])}"
            continue
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [value] * (right + 1 - left)
    return rows
