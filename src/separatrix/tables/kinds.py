"""What each column is: a number, a date, a category, free text, or something to leave out."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from separatrix.runtime.arrays import Floats, Indices
from separatrix.tables.dates import looks_like_dates, only_dates, read_dates
from separatrix.tables.numerals import Reading, looks_numeric, only_numbers, read_numbers
from separatrix.tables.spelling import folded, visible
from separatrix.tables.table import Column, Table, TableError

KINDS = ("number", "category", "date", "text")
LEFT_OUT = "left out"
FEW_VALUES = 12

_MOSTLY = 0.9  # of cells that are numbers, in a column that is meant to be numeric
_CODE_NAME = re.compile(r"\bid$|^id\b|(zip|post(al)?) ?code$|\bzip$")
_COUNTER_NAME = re.compile(r"^(|column 1|unnamed: 0|#|index|row|order)$")
_KEY_NAME = re.compile(r"(?<!pa|.b|ac)id$|\b(no|nr|key)\.?$")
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
    reading = read_numbers(table, column) if looks_numeric(column) else None
    if reading and _is_meant_as_numbers(column, reading):
        values = only_numbers(table, column, remedy)
        is_compact = 1.9e7 < np.nanmin(values) < np.nanmax(values) < 2.1e7  # as in 20240131
        if is_compact and read_dates(table, column).share == 1:
            return Kind(name, "date")
        return _of_numbers(name, words, values[rows], is_alone=len(table.columns) <= 2)
    if looks_like_dates(column):
        return Kind(name, *_if_constant(only_dates(table, column, remedy)[rows]) or ["date"])
    if reading and reading.is_stray.any() and reading.share > 0.5:
        table.note(
            f"{table.cite(column, reading.is_stray.argmax())}, so it was not read as numbers."
        )
    return _of_texts(column, rows)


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
    if len(used) <= FEW_VALUES and np.ptp(column.levels.codes[rows]) == 0:
        return Kind(name, LEFT_OUT, "constant")
    if filled < 0.01 * len(rows) and len(used) > filled / 2:
        return Kind(name, LEFT_OUT, "nearly empty")
    words = _mean_words(values.take(used[:: 1 + len(used) // 300]))
    if len(used) > filled / 2:
        is_text = words >= (1.8 if len(used) > FEW_VALUES else 3) and len(used) > 3
    else:  # long labels, such as "Married, spouse absent", are categories
        is_text = len(used) > FEW_VALUES and words >= (3 if len(used) > max(50, filled / 20) else 8)
    if is_text:
        return Kind(name, "text")
    if len(used) > FEW_VALUES and np.count_nonzero(counts == 1) > len(rows) / 2:
        return Kind(name, LEFT_OUT, "an identifier" if is_key else "mostly unique codes")
    return Kind(name, "category")


def _mean_words(texts: Any) -> float:
    """Chinese and Japanese put no spaces between words."""
    word = r"(?<!\S)[\"'(]?[^\W\d_]{2,}[^\s\d@]*(?!\S)|[\u3040-\u30ff\u3400-\u9fff]{2}"
    return float(
        np.mean([len(re.findall(word, visible(text[:2000]))) for text in texts.to_pylist()])
    )
