"""Numbers as people write them: either decimal mark, grouped digits, a currency or a percentage."""

import math
import re

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.tables.table import Column, Table, TableError

# In a column of numbers these mean "not known". Among categories they are levels like any other.
MISSING = {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing"}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")
_ORNAMENT = re.compile(r" ?[$€£¥₹%] ?")
_NUMERAL = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{2,3}})*[{group} ']\d{{3}})"
        rf"([{mark}]\d*)?(e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
# A column with this share of numbers is meant to be numeric, unless it has only a few values.
_MOSTLY = 0.9
FEW_VALUES = 12


def parse(text: str, mark: str) -> float | None:
    """NaN if the value is missing, and None if it is no number."""
    text = text.casefold()
    if text in MISSING or _SPREADSHEET_ERROR.fullmatch(text):
        return math.nan
    text = _ORNAMENT.sub("", text).replace("\N{MINUS SIGN}", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    return float(text.translate(_TO_PYTHON[mark])) if _NUMERAL[mark].fullmatch(text) else None


def read_numbers(table: Table, columns: list[Column], decimal: str | None) -> list[Floats | None]:
    """Each column as numbers, or None if it holds something else."""
    readings = [_readings(table, column, decimal or ".,") for column in columns]
    # A column that only one mark can read speaks for those, like 1,234, that both can.
    shown = {mark for options in readings if len(options) == 1 for mark in options}
    usual = shown.pop() if len(shown) == 1 else None
    return [
        _settle(table, column, options, usual)[column.codes] if options else None
        for column, options in zip(columns, readings, strict=True)
    ]


def _readings(table: Table, column: Column, marks: str) -> dict[str, Floats]:
    """The column's distinct values under each decimal mark that can read them all."""
    counts = np.bincount(column.codes)
    readings, nearest = {}, None
    for mark in marks:
        parsed = [parse(value, mark) for value in column.values]
        words = np.array([value is None for value in parsed])
        values = np.array(parsed, dtype=np.float64)
        if np.isnan(values).all():
            continue
        if not words.any():
            readings[mark] = values
        elif counts[words].sum() <= (1 - _MOSTLY) * counts[~np.isnan(values) | words].sum():
            nearest = words if nearest is None or words.sum() < nearest.sum() else nearest
    if not readings and nearest is not None and len(column.values) > FEW_VALUES:
        raise TableError(
            f"{table.cite(column, int(nearest.argmax()))} among numbers. Correct or empty that "
            "cell, or leave the column out with --drop."
        )
    for values in readings.values():
        if (too_large := np.abs(values) > 1e100).any():
            raise TableError(f"{table.cite(column, int(too_large.argmax()))}, which is too large.")
    return readings


def _settle(table: Table, column: Column, readings: dict[str, Floats], usual: str | None) -> Floats:
    if len(readings) == 1:
        return next(iter(readings.values()))
    differing = np.flatnonzero(np.abs(readings["."] - readings[","]) > 0)
    if usual or not len(differing):
        return readings[usual or "."]
    if table.separator != ";" and not any("," in value for value in column.values):
        return readings["."]
    raise TableError(
        f"{table.cite(column, int(differing[0]))}, whose mark may set off thousands or decimals. "
        "Say which is the decimal mark with --decimal . or --decimal ,"
    )
