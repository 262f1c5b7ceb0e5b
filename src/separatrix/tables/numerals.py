"""Numbers as people write them: either decimal mark, grouped digits, a currency or a percentage."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.design.base import LARGEST_VALUE
from separatrix.runtime.arrays import Array, Floats
from separatrix.tables.spelling import MISSING
from separatrix.tables.table import Column, Table, TableError, as_mask

_SPACES = " \u00a0\u202f\u2009"
_ORNAMENT = (
    rf"^(?:usd|eur|gbp|chf)[{_SPACES}]?|[{_SPACES}]?(?:[$€£¥₹%]|(?:usd|eur|gbp|chf)$)[{_SPACES}]?"
)
_GROUPS = {mark: f"[{other}'\u2019{_SPACES}]" for mark, other in (".,", ",.")}
_NUMERAL = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[+-]?\d+)?$|^[+-]?inf(inity)?$"
    for mark, group in _GROUPS.items()
}
_CLOCK = r"^(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?$"
_SAMPLE = 300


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


def sample_of(column: Column) -> Any:
    """Some of a text column's filled cells, from all along it."""
    rows = np.flatnonzero(pc.binary_length(column.cells).to_numpy())
    return column.cells.take(rows[:: 1 + len(rows) // _SAMPLE])


def parse(texts: Any, mark: str) -> Reading:
    bare = pc.replace_substring_regex(pc.utf8_lower(texts), _ORNAMENT, "")
    bare = pc.replace_substring(bare, "\N{MINUS SIGN}", "-")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    is_numeral = pc.match_substring_regex(bare, _NUMERAL[mark])
    bare = pc.replace_substring_regex(pc.if_else(is_numeral, bare, None), _GROUPS[mark], "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    values = values / np.where(as_mask(pc.match_substring(texts, "%")), 100, 1)
    clock = pc.extract_regex(texts, _CLOCK)
    if clock.null_count < len(clock):
        parts = [
            pc.utf8_lpad(pc.struct_field(clock, k), 1, "0").cast(pa.float64()) for k in range(3)
        ]
        hours = sum(part.to_numpy(zero_copy_only=False) / 60**k for k, part in enumerate(parts))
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
        is_known = ~is_missing(sample)
        found = not is_known.any() or any(parse(sample, mark).share > 0.4 for mark in ".,")
        column.readings["looks numeric"] = found
    return column.readings["looks numeric"]


def _by_mark(column: Column) -> dict[str, Reading]:
    """Under each decimal mark that reads the most cells."""
    if "by mark" in column.readings:
        return column.readings["by mark"]
    found = _plain(column)
    if found is None:
        values, codes = column.distinct
        both = {mark: parse(values, mark).take(codes) for mark in ".,"}
        best = max(each.share for each in both.values())
        found = {mark: each for mark, each in both.items() if each.share == best}
        for mark, other in (".,", ",.") if len(found) == 2 else ():
            # Beside a bare 896, a value like 1.110 is neither a fixed format nor a trimmed one.
            if _has(values, rf"^-?[1-9]\d?[{other}]\d\d0$") and _has(values, r"^-?[1-9]\d\d$"):
                found = {mark: both[mark]}
    column.readings["by mark"] = found
    return found


def _has(texts: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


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


def read_numbers(table: Table, column: Column) -> Reading:
    """A value like 1,234 follows the mark that the file's other numbers show."""
    style, options = table.style, _by_mark(column)
    if style.is_decimal_given and style.decimal not in options and style.decimal:
        return parse(column.distinct.values, style.decimal).take(column.distinct.codes)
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
    has_comma = _has(column.distinct.values, ",")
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
    options = [_by_mark(each) for each in table.columns if each.is_text and looks_numeric(each)]
    shown = {mark for each in options if len(each) == 1 for mark in each if each[mark].share > 0.9}
    return "" if len(shown) > 1 else shown.pop() if shown else table.style.decimal or ""


def has_percentages(column: Column) -> bool:
    return column.is_text and _has(sample_of(column), "%")


def only_numbers(table: Table, column: Column, remedy: str = "") -> Floats:
    """NaN where missing. Anything else is an error that names its row."""
    if "numbers" in column.readings:
        return column.readings["numbers"]
    values, is_stray = read_numbers(table, column)
    if is_stray.any():
        count = np.count_nonzero(is_stray)
        others = f" ({count - 1:,} more such cells follow)" if count > 1 else ""
        raise TableError(
            f"{table.cite(column, is_stray.argmax())}, where a number belongs{others}. "
            f"Correct or empty it{remedy}."
        )
    if (is_huge := np.abs(values) > LARGEST_VALUE).any():
        raise TableError(f"{table.cite(column, is_huge.argmax())}, which is too large.")
    if has_percentages(column):
        is_bare = ~as_mask(pc.match_substring(column.cells, "%")) & (np.abs(values) > 1)
        if is_bare.any():
            raise TableError(f"{table.cite(column, is_bare.argmax())}, among percentages with a %.")
    column.readings["numbers"] = values
    return values


def is_numeral(text: str) -> bool:
    """Roughly, for telling a header from data."""
    return bool(re.fullmatch(r"[-+(]?[$€£¥]? ?[.,]?\d[\d.,:/ T-]*([eE][+-]?\d+)? ?[%€)Z]?", text))
