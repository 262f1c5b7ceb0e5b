"""Spreadsheets: which sheet holds the table, and what its merged cells stand for."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

from separatrix.io.frames import as_text
from separatrix.io.readers.layout import Hints, as_lists, tables_of
from separatrix.io.spelling import listed, name_key
from separatrix.io.table import Style, Table, TableError

_MOST_UNPACKED_BYTES = 2**31


def is_workbook(start: bytes) -> bool:
    return start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(file: IO[bytes], hints: Hints, style: Style, notes: list[str]) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(each.file_size for each in parts) > _MOST_UNPACKED_BYTES:
            raise TableError("The workbook unpacks to over 2 GiB, the limit. Save it as CSV.")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet = _sheet(book, hints)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise TableError(
            f"The file is not a workbook or an archive that can be read ({error})."
        ) from error
    if len(book.sheet_names) > 1 and hints.sheet is None:
        notes.append(
            f"Read sheet {sheet.name!r} of {len(book.sheet_names)}; --sheet picks another."
        )
    cells = _unmerged(sheet) if sheet.merged_cell_ranges and sheet.height else sheet.iter_rows()
    rows = ([as_text(cell) for cell in row] for row in cells)
    yield from tables_of(iter([as_lists(rows)] if sheet.height else []), hints, style, notes)


def _sheet(book: Any, hints: Hints) -> Any:
    """The one asked for; else the first that has the known names; else the first with a table."""
    from python_calamine import SheetVisibleEnum

    def get(name: str) -> Any:
        return book.get_sheet_by_name(name, load_merged_cells=True)

    tabs = sorted(book.sheets_metadata, key=lambda each: each.visible != SheetVisibleEnum.Visible)
    if not (names := [each.name for each in tabs]):
        raise TableError("The workbook has no sheets.")
    if hints.sheet is not None:
        by_key = {str(k): name for k, name in enumerate(names, 1)} | {name_key(n): n for n in names}
        if found := hints.sheet if hints.sheet in names else by_key.get(name_key(hints.sheet)):
            return get(found)
        raise TableError(
            f"There is no sheet {hints.sheet!r}. There are {listed([*map(repr, names)])}."
        )
    first = None
    for sheet in (get(each.name) for each in tabs if each.visible == tabs[0].visible):
        head = [[*map(as_text, row)] for row in sheet.to_python(nrows=50)]
        if sum(sum(map(bool, row)) > 1 for row in head) > 1:
            if not hints.names or any(map(hints.matches, head)):
                return sheet
            first = first or sheet
    return first or get(names[0])


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A merged value fills its range. A title stays one cell, and a heading joins the last row."""
    rows, margin = list(sheet.iter_rows()), sheet.start[1]
    counts = [sum(cell != "" for cell in row) for row in rows]
    has_numbers = (not all(isinstance(cell, str) for cell in row) for row in rows)
    body = next((k for k, has in enumerate(has_numbers) if has and counts[k] > 1), 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        left, right = left - margin, min(right - margin, sheet.width - 1)
        if top >= len(rows) or not 0 <= left <= right:
            continue
        value, bottom = rows[top][left], min(bottom, len(rows) - 1)
        if counts[top] < 2 and left < right and isinstance(value, str):
            continue
        if bottom < body and top == next(k for k, count in enumerate(counts) if count > 1):
            rows[top][left], rows[bottom][left] = "", value
            continue
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [value] * (right + 1 - left)
    return rows
