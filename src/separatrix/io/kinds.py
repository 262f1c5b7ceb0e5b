"""Each column is typed as a number, a date, a category, free text, or something to leave out."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from separatrix.io import dates
from separatrix.io.notation import is_plain, matches, measures, notation_of, sample_of, zero_padded
from separatrix.io.numerals import CURRENCY, Reading, looks_numeric, only_numbers, read_numbers
from separatrix.io.spelling import folded, listed
from separatrix.io.table import Column, Table, TableError, as_mask
from separatrix.io.words import count_words
from separatrix.runtime.arrays import Floats, Indices

KINDS = ("number", "category", "date", "text")
LEFT_OUT, EXPOSURE = "left out", "exposure"
FEW_VALUES = 12

_MOSTLY = 0.9  # A column with this share of numbers is meant to be numeric.
_CODE_NAME = re.compile(r"\bid$|^id\b|(zip|post(al)?) ?code$|\bzip$")
_COUNTER_NAME = re.compile(r"^(|column 1|unnamed: 0|#|index|row|order)$")
_KEY_NAME = re.compile(r"(?<!pa|.b|ac)id$|\b(no|nr|key)\.?$")
_DATE_NAME = re.compile(r"dat(e|um|a)|fecha|\b(day|time|dob|born|joined|start|end|at|on|dt)\b")
_MOST_UNITS = 4  # More endings than this show codes or addresses, not measurements.
_MEASURE_NAME = re.compile(
    r"\b(x|t|age|year|month|week|day|hour|minute|time|period|dose|temp(erature)?|size|count|level)s?\b"
)


class Kind(NamedTuple):
    """A kind gives a column's name and type, and the reason if the column is left out."""

    name: str
    kind: str
    reason: str = ""


def needed_columns(kinds: list[Kind]) -> list[str]:
    return [each.name for each in kinds if each.kind not in (LEFT_OUT, "numbered")]


def values_as(kind: str, table: Table, column: Column) -> Floats:
    """Return the values of a column of dates, or else of numbers, with NaN where missing."""
    return (dates.only_dates if kind == "date" else only_numbers)(table, column)


def kind_of(table: Table, column: Column, rows: Indices, asked: str | None) -> Kind:
    """Infer a column's type, or check the one that is `asked` for.

    How its cells are written is judged on the whole table, and all else on these rows.
    """
    name = column.name
    remedy = f", or use --category or --drop on {name!r}"
    if asked is not None:
        if asked not in KINDS:
            raise TableError(f"A column's type is one of {', '.join(KINDS)}; got {asked!r}.")
        if asked in ("number", "date"):
            values_as(asked, table, column)
        return Kind(name, asked)
    words = re.sub(r"[_-]", " ", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    if _CODE_NAME.search(words):
        return _text_kind(column, rows, is_key=True)
    if looks_numeric(column) and dates.are_compact_dates(column):
        return _unless_constant(name, "date", dates.only_dates(table, column)[rows])
    if notation_of(column).suffix and dates.looks_like_dates(column):  # "2021 Jan" has no unit.
        return _unless_constant(name, "date", dates.only_dates(table, column, remedy)[rows])
    if looks_numeric(column) and len(padded := zero_padded(column)):
        table.note(
            f"Column {name!r} was read as codes, since it has {padded[0].as_py()!r}; --number "
            "reads it as numbers."
        )
        return _text_kind(column, rows, is_key=True)
    if has_lettered_codes(column):
        return _text_kind(column, rows)
    check_one_unit(table, column, remedy)
    reading = read_numbers(table, column) if looks_numeric(column) else None
    if reading and _is_meant_as_numbers(column, reading):
        values = only_numbers(table, column, remedy)
        kind = _numeric_kind(name, words, values[rows], is_alone=len(table.columns) <= 2)
        if dates.may_be_day_numbers(values, is_named_so=bool(_DATE_NAME.search(words))):
            table.note(
                f"Column {name!r} may hold a spreadsheet's day numbers. If so, read it with "
                f"--date {shlex.quote(name)}."
            )
        return kind
    if dates.looks_like_dates(column):
        return _unless_constant(name, "date", dates.only_dates(table, column, remedy)[rows])
    if reading and 0.5 < reading.share < 1 and not notation_of(column).suffix:
        cell = table.cite(column, reading.is_invalid.argmax())
        table.note(f"{cell}, so it was not read as numbers.")
    return _text_kind(column, rows)


def has_lettered_codes(column: Column) -> bool:
    """Return whether the cells are codes like 12A, 4WD or 3rd, not amounts like 12 kg or 1.5M."""
    if not (column.is_text and notation_of(column).suffix):
        return False
    sample = sample_of(column)
    units = measures(sample)[1].drop_null().unique()
    is_coded = matches(sample, r"^\d+([A-Z]+|[a-z]|st|nd|rd|th)$")
    is_varied = len(units) > 1 or len(sample.unique()) <= FEW_VALUES
    return len(units) > _MOST_UNITS or (is_varied and float(is_coded.mean()) > 0.5)


def check_one_unit(table: Table, column: Column, remedy: str) -> None:
    """Refuse mixed units or currencies. A few values, like 1 month and 2 years, are categories."""
    if not column.is_text or is_plain(sample_of(column)):
        return
    signs = f"(?i)(?P<sign>{CURRENCY})"
    if notation_of(column).suffix:
        units = measures(column.distinct.values)[1]
    elif looks_numeric(column) and matches(sample_of(column), signs).any():
        units = pc.extract_regex(column.distinct.values, signs).flatten()[0]
        units = pc.utf8_rtrim(pc.utf8_lower(units), ". \N{NO-BREAK SPACE}")
    else:
        return
    found = pc.value_counts(units.drop_null())
    if len(found) > 1 and len(units) > FEW_VALUES:
        usual = found.field("values")[int(found.field("counts").to_numpy().argmax())]
        row = as_mask(pc.not_equal(units, usual))[column.distinct.codes].argmax()
        raise TableError(
            f"{table.cite(column, row)}, so it mixes units: "
            f"{listed(found.field('values').to_pylist(), 5)}. Convert them to one{remedy}."
        )


def _is_meant_as_numbers(column: Column, reading: Reading) -> bool:
    """Return whether any words are faults among many numbers, not levels as in 1, 2 and 3+."""
    if not reading.is_invalid.any():
        return reading.share > 0
    words = len(np.unique(column.distinct.codes[reading.is_invalid]))
    numbers = len(column.distinct.values) - words
    return numbers > FEW_VALUES and (reading.share >= _MOSTLY or words <= 3)


def _unless_constant(name: str, kind: str, values: Floats) -> Kind:
    if np.isnan(values).all():
        return Kind(name, LEFT_OUT, "empty")
    return Kind(name, LEFT_OUT, "constant") if np.ptp(values) == 0 else Kind(name, kind)


def _numeric_kind(name: str, words: str, values: Floats, is_alone: bool) -> Kind:
    """Type a numeric column. A row number is left out: in a sorted file it predicts perfectly."""
    count = len(values)
    if count <= 2 * FEW_VALUES:
        return _unless_constant(name, "number", values)
    is_named = bool(_COUNTER_NAME.search(words))
    is_dense = np.ptp(values) < 1.6 * count and not (is_alone or _MEASURE_NAME.search(words))
    is_suspect = is_named or is_dense or _KEY_NAME.search(words)
    least = (0.5 if is_named else 0.98) * count
    if is_suspect and not (values % 1).any() and len(np.unique(values)) >= least:
        return Kind(name, LEFT_OUT, "an identifier")
    return _unless_constant(name, "number", values)


def _text_kind(column: Column, rows: Indices, is_key: bool = False) -> Kind:
    """Type a column as text or a category, by how many words and distinct values it has."""
    name = column.name
    values, codes = column.distinct
    counts = np.bincount(codes[rows], minlength=len(values))
    counts[pc.binary_length(values).to_numpy() == 0] = 0
    used, filled = np.flatnonzero(counts), counts.sum()
    if not filled:
        return Kind(name, LEFT_OUT, "empty")
    if len(used) <= FEW_VALUES and np.ptp(column.cased_levels.codes[rows]) == 0:
        return Kind(name, LEFT_OUT, "constant")
    if filled < 0.01 * len(rows) and len(used) > filled / 2:
        return Kind(name, LEFT_OUT, "nearly empty")
    words = np.mean([*map(count_words, values.take(used[:: 1 + len(used) // 300]).to_pylist())])
    if len(used) > filled / 2:
        is_text = words >= (1.8 if len(used) > FEW_VALUES else 3) and len(used) > 3
    else:  # Long labels, such as "Married, spouse absent", are categories.
        is_text = len(used) > FEW_VALUES and words >= (3 if len(used) > max(50, filled / 20) else 8)
    if is_text:
        return Kind(name, "text")
    if len(used) > FEW_VALUES and np.count_nonzero(counts == 1) > len(rows) / 2:
        return Kind(name, LEFT_OUT, "an identifier" if is_key else "mostly unique codes")
    return Kind(name, "category")
