"""Numbers as people write them: either decimal mark, grouped digits, a currency or a percentage."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.design.base import LARGEST_VALUE
from separatrix.io.notation import (
    PLAIN,
    Notation,
    clock_parts,
    has_match,
    in_ascii_digits,
    is_plain,
    measures,
    notation_of,
    sample_of,
)
from separatrix.io.spelling import MISSING
from separatrix.io.table import Column, Table, TableError, as_mask
from separatrix.runtime.arrays import Array, Floats

_SPACES = " \u00a0\u202f\u2009"
CURRENCY = r"(?:r|us|[acs]|hk|nz)?\$|\p{Sc}|^(?:usd|eur|gbp|chf)|(?:usd|eur|gbp|chf)$"
_ORNAMENT = rf"[{_SPACES}]?(?:{CURRENCY}|%)[{_SPACES}]?"
_GROUPS = {mark: f"[{other}'\u2019{_SPACES}]" for mark, other in (".,", ",.")}
_NUMERAL = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[+-]?\d+)?$|^[+-]?inf(inity)?$"
    for mark, group in _GROUPS.items()
}


class Reading(NamedTuple):
    values: Floats  # NaN where missing or unreadable
    is_stray: Array  # whether a cell is neither missing nor readable

    def take(self, codes: Array) -> "Reading":
        return Reading(self.values[codes], self.is_stray[codes])

    @property
    def share(self) -> float:
        """Of the cells that are not missing, the share that were read."""
        read = int(np.count_nonzero(self.values == self.values))
        return read / max(1, read + int(np.count_nonzero(self.is_stray)))


def is_missing(texts: Any) -> Array:
    return as_mask(pc.is_in(pc.utf8_lower(texts), pa.array(sorted(MISSING), texts.type)))


def parse(texts: Any, mark: str, notation: Notation = PLAIN) -> Reading:
    texts = in_ascii_digits(texts)
    if notation.unit:
        numbers, units = measures(texts)
        texts = pc.if_else(pc.equal(units, notation.unit).fill_null(False), numbers, texts)
    bare = pc.replace_substring_regex(pc.utf8_lower(texts), _ORNAMENT, "")
    bare = pc.replace_substring(bare, "\N{MINUS SIGN}", "-")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    is_numeral = pc.match_substring_regex(bare, _NUMERAL[mark])
    bare = pc.replace_substring_regex(pc.if_else(is_numeral, bare, None), _GROUPS[mark], "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    values = values / np.where(as_mask(pc.match_substring(texts, "%")), 100, 1)
    if pc.any(pc.match_substring(texts, ":")).as_py():
        first, second, third = clock_parts(texts)
        hours = first + second / 60 + np.nan_to_num(third) / 3600
        hours /= np.where(np.isnan(third) & notation.has_minutes, 60, 1)
        values = np.where(np.isnan(values), hours, values)
    return Reading(values, np.isnan(values) & ~is_missing(texts))


def looks_numeric(column: Column) -> bool:
    """A quick test, which spares reading a million names as numbers."""
    if not column.is_text:
        kind = column.cells.type
        return not (
            pa.types.is_boolean(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        )
    if "looks numeric" not in column.readings:
        sample = sample_of(column)
        found = is_plain(sample) or (
            has_match(sample, r"\d|[^\x00-\x7f]")
            and any(parse(sample, mark, notation_of(column)).share > 0.4 for mark in ".,")
        )
        found = found or bool(is_missing(sample).all())
        column.readings["looks numeric"] = found
    return column.readings["looks numeric"]


def by_mark(column: Column, notation: Notation | None = None) -> dict[str, Reading]:
    """Under each decimal mark that reads the most cells. The notation is by default its own."""
    notation = notation or notation_of(column)
    if (key := ("by mark", notation)) in column.readings:
        return column.readings[key]
    found = _plain(column)
    if found is None:
        values, codes = column.distinct
        both = {mark: parse(values, mark, notation).take(codes) for mark in ".,"}
        best = max(each.share for each in both.values())
        found = {mark: each for mark, each in both.items() if each.share == best}
        for mark, other in (".,", ",.") if len(found) == 2 else ():
            # Beside a bare 896, a value like 1.110 is neither a fixed format nor a trimmed one.
            if has_match(values, rf"^-?[1-9]\d?[{other}]\d\d0$") and has_match(
                values, r"^-?[1-9]\d\d$"
            ):
                found = {mark: both[mark]}
    column.readings[key] = found
    return found


def _plain(column: Column) -> dict[str, Reading] | None:
    """Most columns need only Arrow's own parser."""
    cells, marks = column.cells, ".,"
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if column.is_text:
            sample = sample_of(column)
            sample.cast(pa.float64())  # fails sooner
            if pc.any(pc.match_substring(cells, ".")).as_py():
                if not parse(sample, ",").is_stray.any():
                    return None
                marks = "."
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return dict.fromkeys(marks, Reading(values, np.zeros(len(values), bool)))
    return None


def read_numbers(table: Table, column: Column, notation: Notation | None = None) -> Reading:
    """A value like 1,234 follows the mark that the file's other numbers show."""
    style, options = table.style, by_mark(column, notation)
    if style.is_decimal_given and style.decimal not in options and style.decimal:
        values, codes = column.distinct
        return parse(values, style.decimal, notation or notation_of(column)).take(codes)
    if len(options) == 1:
        ((mark, reading),) = options.items()
        style.decimal = style.decimal or (mark if reading.share == 1 else None)
        return reading
    point, comma = options["."], options[","]
    if point is comma or np.array_equal(point.values, comma.values, equal_nan=True):
        return point
    row = np.argmax(
        (point.values != comma.values) & ~(np.isnan(point.values) & np.isnan(comma.values))
    )
    has_comma = has_match(column.distinct.values, ",")
    if not style.is_decimal_given and style.separator is None and not has_comma:
        return point
    if mark := _shown_mark(table):
        return options[mark]
    if not has_comma and style.separator == ",":
        return point
    if style.usual.get("decimal") and style.usual.get("separator") == style.separator:
        table.note(f"The decimal mark was taken to be {style.usual['decimal']!r}, as in training.")
        return options[style.usual["decimal"]]
    raise TableError(
        f"{table.cite(column, row)}, whose mark may set off thousands or decimals. Say which is "
        "the decimal mark with --decimal . or --decimal ,"
    )


def _shown_mark(table: Table) -> str:
    """The one mark that some columns need; else what an earlier batch showed; else nothing."""
    if table.style.is_decimal_given:
        return table.style.decimal or ""
    options = [by_mark(each) for each in table.columns if each.is_text and looks_numeric(each)]
    shown = {mark for each in options if len(each) == 1 for mark in each if each[mark].share > 0.9}
    return "" if len(shown) > 1 else shown.pop() if shown else table.style.decimal or ""


def has_percentages(column: Column) -> bool:
    return column.is_text and has_match(sample_of(column), "[%\uff05]")


def only_numbers(
    table: Table, column: Column, remedy: str = "", notation: Notation | None = None
) -> Floats:
    """NaN where missing. Anything else is an error that names its row."""
    notation = notation or notation_of(column)
    if (key := ("numbers", notation)) in column.readings:
        return column.readings[key]
    values, is_stray = read_numbers(table, column, notation)
    if is_stray.any():
        count = np.count_nonzero(is_stray)
        others = f" ({count - 1:,} more such cells follow)" if count > 1 else ""
        unit = f" in {notation.unit}" * bool(notation.unit)
        raise TableError(
            f"{table.cite(column, is_stray.argmax())}, where a number{unit} belongs{others}. "
            f"Correct or empty it{remedy}."
        )
    if (is_huge := np.abs(values) > LARGEST_VALUE).any():
        raise TableError(f"{table.cite(column, is_huge.argmax())}, which is too large.")
    if has_percentages(column):
        is_bare = ~as_mask(pc.match_substring_regex(column.cells, "[%\uff05]")) & (
            np.abs(values) > 1
        )
        if is_bare.any():
            raise TableError(f"{table.cite(column, is_bare.argmax())}, among percentages with a %.")
    column.readings[key] = values
    return values


def is_numeral(text: str) -> bool:
    """Roughly, for telling a header from data."""
    return bool(re.fullmatch(r"[-+(]?[$€£¥]? ?[.,]?\d[\d.,:/ T-]*([eE][+-]?\d+)? ?[%€)Z]?", text))
