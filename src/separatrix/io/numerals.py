"""Numbers are parsed with either decimal mark, grouped digits, a currency, a unit or a %."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.design.base import LARGEST_VALUE
from separatrix.io import notation as written
from separatrix.io.notation import PLAIN, Notation, has_match, matches, notation_of, sample_of
from separatrix.io.spelling import MISSING
from separatrix.io.table import Column, Table, TableError, as_mask, cached_on_column
from separatrix.runtime.arrays import Floats, Indices, Mask

_SPACES = " \u00a0\u202f\u2009"
_PERCENT = "[%\uff05]"
# These need a space or a full stop after them, because rs123 and CAD-12 are codes.
_PREFIXES = "kr|rs|rp|aed|aud|brl|cad|cny|czk|dkk|hkd|huf|inr|jpy|mxn|nok|nzd|pln|sek|sgd|zar"
CURRENCY = (
    r"(?:r|us|[acs]|hk|nz)?\$|\p{Sc}|^(?:usd|eur|gbp|chf)|(?:usd|eur|gbp|chf)$"
    rf"|^(?:{_PREFIXES})[.{_SPACES}]"
)
_SYMBOL = rf"[{_SPACES}]?(?:{CURRENCY}|%)[{_SPACES}]?"
_THOUSANDS = {mark: f"[{other}'\u2019{_SPACES}]" for mark, other in (".,", ",.")}
_NUMERAL = {
    mark: rf"^[+-]?((\d+([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?"
    rf"|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}([{mark}]\d*)?)$"
    for mark, group in _THOUSANDS.items()
}


class Reading(NamedTuple):
    """A reading is the result of parsing cells as numbers or dates."""

    values: Floats  # A cell that is missing or unreadable gives NaN.
    is_invalid: Mask  # A stray cell is neither missing nor readable.

    def take(self, codes: Indices) -> Reading:
        return Reading(self.values[codes], self.is_invalid[codes])

    @property
    def share(self) -> float:
        """Return the share that was read, among the cells that are not missing."""
        read = int(np.count_nonzero(~np.isnan(self.values)))
        return read / max(1, read + int(np.count_nonzero(self.is_invalid)))


def is_missing(texts: pa.Array) -> Mask:
    return as_mask(pc.is_in(pc.utf8_lower(texts), pa.array(sorted(MISSING), texts.type)))


def parse(texts: pa.Array, mark: str, notation: Notation = PLAIN) -> Reading:
    """Parse texts as numbers with this decimal mark. A clock gives the unit of time, or hours."""
    texts = written.in_ascii_digits(texts)
    if notation.suffix:
        numbers, units = written.measures(texts)
        texts = pc.if_else(pc.equal(units, notation.unit).fill_null(False), numbers, texts)
    bare = pc.replace_substring_regex(pc.utf8_lower(texts), _SYMBOL, "")
    if has_match(bare, "[(\N{MINUS SIGN}\N{EN DASH}]|-$"):
        bare = pc.replace_substring_regex(bare, "[\N{MINUS SIGN}\N{EN DASH}]", "-")
        bare = pc.replace_substring_regex(bare, r"(\d[.,])--?$", r"\1")  # 120,- has no cents.
        bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    bare = pc.if_else(pc.match_substring_regex(bare, _NUMERAL[mark]), bare, None)
    bare = pc.replace_substring_regex(bare, _THOUSANDS[mark], "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    values = values / np.where(as_mask(pc.match_substring(texts, "%")), 100, 1)
    if pc.any(pc.match_substring(texts, ":")).as_py():
        first, second, third = written.clock_parts(texts)
        hours = first + second / 60 + np.nan_to_num(third) / 3600
        hours /= np.where(np.isnan(third) & notation.has_minutes, 60, 1)
        values = np.where(np.isnan(values), hours * _factor(written.HOURS, notation.unit), values)
    return Reading(values, np.isnan(values) & ~is_missing(texts))


def _factor(unit: str, wanted: str) -> float:
    """Return the factor that converts a duration to the wanted unit. It is 1 for anything else."""
    if unit in written.DURATIONS and wanted in written.SECONDS_IN:
        return written.SECONDS_IN[unit] / written.SECONDS_IN[wanted]
    return 1.0


@cached_on_column
def looks_numeric(column: Column) -> bool:
    """Test a sample for numbers, which spares parsing a million names."""
    if not column.is_text:
        return pa.types.is_integer(column.cells.type) or pa.types.is_floating(column.cells.type)
    sample = sample_of(column)
    if written.is_plain(sample) or is_missing(sample).all():
        return True
    shares = (parse(sample, mark, notation_of(column)).share for mark in ".,")
    return has_match(sample, r"\d|[^\x00-\x7f]") and any(share > 0.4 for share in shares)


@cached_on_column
def by_mark(column: Column, notation: Notation) -> dict[str, Reading]:
    """Return the column's reading under each decimal mark that reads the most cells."""
    if plain := _plain_readings(column):
        return plain
    values, codes = column.distinct
    both = {mark: parse(values, mark, notation).take(codes) for mark in ".,"}
    if both["."].share != both[","].share:
        return dict([max(both.items(), key=lambda each: each[1].share)])
    # Beside a bare 896, a value like 1.110 is neither a fixed format nor a trimmed one.
    for mark, other in (",.", ".,") if has_match(values, r"^-?[1-9]\d\d$") else ():
        if has_match(values, rf"^-?[1-9]\d?[{other}]\d\d0$"):
            return {mark: both[mark]}
    return both


def _plain_readings(column: Column) -> dict[str, Reading] | None:
    """Return the readings by decimal mark if Arrow's own, much faster, parser is enough."""
    cells, marks = column.cells, ".,"
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if column.is_text:
            sample = sample_of(column)
            sample.cast(pa.float64())  # The sample fails sooner than the whole column.
            if pc.any(pc.match_substring(cells, ".")).as_py():
                if not parse(sample, ",").is_invalid.any():
                    return None
                marks = "."
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return dict.fromkeys(marks, Reading(values, np.zeros(len(values), bool)))
    return None


def read_numbers(table: Table, column: Column, notation: Notation | None = None) -> Reading:
    """Parse a column. A value like 1,234 follows the mark that the file's other numbers show."""
    notation = notation or notation_of(column)
    style, options = table.style, by_mark(column, notation)
    if style.is_decimal_given and style.decimal and style.decimal not in options:
        return parse(column.distinct.values, style.decimal, notation).take(column.distinct.codes)
    if len(options) == 1:
        ((mark, reading),) = options.items()
        style.decimal = style.decimal or (mark if reading.share == 1 else None)
        return reading
    point, comma = options["."], options[","]
    if point is comma or np.array_equal(point.values, comma.values, equal_nan=True):
        return point
    has_comma = has_match(column.distinct.values, ",")
    if not style.is_decimal_given and style.separator is None and not has_comma:
        return point
    if shown := _shown_mark(table):
        return options[shown]
    if not has_comma and style.separator == ",":
        return point
    if style.usual.get("decimal") and style.usual.get("separator") == style.separator:
        table.note(f"The decimal mark was taken to be {style.usual['decimal']!r}, as in training.")
        return options[style.usual["decimal"]]
    row = np.isclose(point.values, comma.values, 0, 0, equal_nan=True).argmin()
    raise TableError(
        f"{table.cite(column, row)}, whose mark may set off thousands or decimals. Say which is "
        "the decimal mark with --decimal . or --decimal ,"
    )


def _shown_mark(table: Table) -> str | None:
    """Return the one decimal mark that some columns need, or else that of an earlier batch."""
    if table.style.is_decimal_given:
        return table.style.decimal
    options = [by_mark(c, notation_of(c)) for c in table.columns if c.is_text and looks_numeric(c)]
    shown = {mark for each in options if len(each) == 1 for mark in each if each[mark].share > 0.9}
    if len(shown) > 1:
        return None
    return shown.pop() if shown else table.style.decimal


def has_percentages(column: Column) -> bool:
    return column.is_text and has_match(sample_of(column), _PERCENT)


def only_numbers(
    table: Table, column: Column, remedy: str = "", notation: Notation | None = None
) -> Floats:
    """Return a column's numbers, with NaN where missing. Any other cell is an error."""
    notation = notation or notation_of(column)
    if (key := ("numbers", notation)) in column.cache:
        return column.cache[key]
    values, is_invalid = read_numbers(table, column, notation)
    if (factor := _factor(column.unit, notation.unit)) != 1:
        values = values * factor
    if count := np.count_nonzero(is_invalid):
        others = f" ({count - 1:,} more such cells follow)" if count > 1 else ""
        unit = f" in {notation.unit}" if notation.unit else ""
        raise TableError(
            f"{table.cite(column, is_invalid.argmax())}, where a number{unit} belongs{others}. "
            f"Correct or empty it{remedy}."
        )
    if (is_huge := np.abs(values) > LARGEST_VALUE).any():
        raise TableError(f"{table.cite(column, is_huge.argmax())}, which is too large.")
    if has_percentages(column):
        is_bare = ~matches(column.cells, _PERCENT) & (np.abs(values) > 1)
        if is_bare.any():
            raise TableError(f"{table.cite(column, is_bare.argmax())}, among percentages with a %.")
    column.cache[key] = values
    return values


def is_numeral(text: str) -> bool:
    """Test roughly for a number or a date, which is enough to tell a header from data."""
    return bool(re.fullmatch(r"[-+(]?[$€£¥]? ?[.,]?\d[\d.,:/ T-]*([eE][+-]?\d+)? ?[%€)Z]?", text))
