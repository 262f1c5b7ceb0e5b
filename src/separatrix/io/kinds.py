"""What each column is: a number, a date, a category, free text, or something to leave out."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from separatrix.io.dates import (
    are_compact_dates,
    looks_like_dates,
    may_be_day_numbers,
    only_dates,
)
from separatrix.io.notation import (
    has_match,
    is_plain,
    measures,
    notation_of,
    sample_of,
    zero_padded,
)
from separatrix.io.numerals import CURRENCY, Reading, looks_numeric, only_numbers, read_numbers
from separatrix.io.spelling import folded, listed
from separatrix.io.table import Column, Table, TableError, as_mask
from separatrix.io.words import count_words
from separatrix.runtime.arrays import Floats, Indices

KINDS = ("number", "category", "date", "text")
LEFT_OUT = "left out"
FEW_VALUES = 12

_MOSTLY = 0.9  # of cells that are numbers, in a column that is meant to be numeric
_CODE_NAME = re.compile(r"\bid$|^id\b|(zip|post(al)?) ?code$|\bzip$")
_COUNTER_NAME = re.compile(r"^(|column 1|unnamed: 0|#|index|row|order)$")
_KEY_NAME = re.compile(r"(?<!pa|.b|ac)id$|\b(no|nr|key)\.?$")
_DATE_NAME = re.compile(r"dat(e|um|a)|fecha|\b(day|time|dob|born|joined|start|end|at|on|dt)\b")
_MOST_UNITS = 4  # in a column of measurements; more endings show codes or addresses
_MEASURE_NAME = re.compile(
    r"\b(x|t|age|year|month|week|day|hour|minute|time|period|dose|temp(erature)?|size|count|level)s?\b"
)


class Kind(NamedTuple):
    name: str  # of the column
    kind: str
    reason: str = ""  # for leaving it out


def kind_of(table: Table, column: Column, rows: Indices, asked: str | None) -> Kind:
    """How its cells are written is judged on the whole table, and all else on these rows."""
    name = column.name
    remedy = f", or use --category or --drop on {name!r}"
    if asked is not None:
        if asked not in KINDS:
            raise TableError(f"A column's type is one of {', '.join(KINDS)}; got {asked!r}.")
        if asked in ("number", "date"):
            (only_numbers if asked == "number" else only_dates)(table, column)
        return Kind(name, asked)
    words = re.sub(r"[_-]", " ", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    if _CODE_NAME.search(words):
        return _of_texts(column, rows, is_key=True)
    if looks_numeric(column) and are_compact_dates(column):
        return Kind(name, *_if_constant(only_dates(table, column)[rows]) or ["date"])
    if looks_numeric(column) and len(padded := zero_padded(column)):
        table.note(
            f"Column {name!r} was read as codes, since it has {padded[0].as_py()!r}; --number "
            "reads it as numbers."
        )
        return _of_texts(column, rows, is_key=True)
    if has_lettered_codes(column):
        return _of_texts(column, rows)
    check_one_unit(table, column, remedy)
    reading = read_numbers(table, column) if looks_numeric(column) else None
    if reading and _is_meant_as_numbers(column, reading):
        values = only_numbers(table, column, remedy)
        kind = _of_numbers(name, words, values[rows], is_alone=len(table.columns) <= 2)
        if may_be_day_numbers(values, is_named_so=bool(_DATE_NAME.search(words))):
            table.note(
                f"Column {name!r} may hold a spreadsheet's day numbers. If so, read it with "
                f"--date {shlex.quote(name)}."
            )
        return kind
    if looks_like_dates(column):
        return Kind(name, *_if_constant(only_dates(table, column, remedy)[rows]) or ["date"])
    if reading and reading.is_stray.any() and reading.share > 0.5 and not notation_of(column).unit:
        table.note(
            f"{table.cite(column, reading.is_stray.argmax())}, so it was not read as numbers."
        )
    return _of_texts(column, rows)


def has_lettered_codes(column: Column) -> bool:
    """What follows the number in 12A, 4WD or 3rd is no unit, as it is in 12 kg or 1.5M."""
    if not (column.is_text and notation_of(column).unit):
        return False
    sample, units = sample_of(column), measures(sample_of(column))[1].drop_null().unique()
    is_coded = as_mask(pc.match_substring_regex(sample, r"^\d+([A-Z]+|[a-z]|st|nd|rd|th)$"))
    is_varied = len(units) > 1 or len(sample.unique()) <= FEW_VALUES
    return len(units) > _MOST_UNITS or (is_varied and is_coded.mean() > 0.5)


def check_one_unit(table: Table, column: Column, remedy: str) -> None:
    """Among a few values, such as 1 month and 2 years, each is a category."""
    if not column.is_text or is_plain(sample_of(column)):
        return
    values = sample_of(column)
    signs = f"(?i)(?P<sign>{CURRENCY})"
    if not (notation_of(column).unit or (looks_numeric(column) and has_match(values, signs))):
        return
    values, codes = column.distinct
    if len(values) <= FEW_VALUES:
        return
    units = measures(values)[1]
    if not notation_of(column).unit:
        units = pc.utf8_lower(pc.extract_regex(values, signs).flatten()[0])
    found = pc.value_counts(units.drop_null())
    if len(found) > 1:
        usual = found.field("values")[int(found.field("counts").to_numpy().argmax())]
        row = as_mask(pc.not_equal(units, usual))[codes].argmax()
        raise TableError(
            f"{table.cite(column, row)}, so it mixes units: "
            f"{listed(found.field('values').to_pylist(), 5)}. Convert them to one{remedy}."
        )


def _is_meant_as_numbers(column: Column, reading: Reading) -> bool:
    """A few values, such as 1, 2 and 3+, are categories. Among many, a word is a fault."""
    if not reading.is_stray.any():
        return reading.share > 0
    words = len(np.unique(column.distinct.codes[reading.is_stray]))
    return len(column.distinct.values) - words > FEW_VALUES and (
        reading.share >= _MOSTLY or words <= 3
    )


def _if_constant(values: Floats) -> tuple[str, str] | None:
    is_missing = np.isnan(values)
    if is_missing.all():
        return LEFT_OUT, "empty"
    return (LEFT_OUT, "constant") if not is_missing.any() and np.ptp(values) == 0 else None


def _of_numbers(name: str, words: str, values: Floats, is_alone: bool) -> Kind:
    """A row number predicts perfectly in a file that is sorted by its target."""
    if verdict := _if_constant(values):
        return Kind(name, *verdict)
    count, is_named = len(values), bool(_COUNTER_NAME.search(words))
    is_dense = np.ptp(values) < 1.6 * count and not (is_alone or _MEASURE_NAME.search(words))
    if (is_named or is_dense or _KEY_NAME.search(words)) and count > 2 * FEW_VALUES:
        least = (0.5 if is_named else 0.98) * count
        if not (values % 1).any() and len(np.unique(values)) >= least:
            return Kind(name, LEFT_OUT, "an identifier")
    return Kind(name, "number")


def _of_texts(column: Column, rows: Indices, is_key: bool = False) -> Kind:
    name, (values, codes) = column.name, column.distinct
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
    else:  # long labels, such as "Married, spouse absent", are categories
        is_text = len(used) > FEW_VALUES and words >= (3 if len(used) > max(50, filled / 20) else 8)
    if is_text:
        return Kind(name, "text")
    if len(used) > FEW_VALUES and np.count_nonzero(counts == 1) > len(rows) / 2:
        return Kind(name, LEFT_OUT, "an identifier" if is_key else "mostly unique codes")
    return Kind(name, "category")
