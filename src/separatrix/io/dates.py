"""Dates as people write them, read as days since 1970 by the local clock."""

import re
import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.notation import has_match, in_ascii_digits, sample_of
from separatrix.io.numerals import Reading, is_missing, parse
from separatrix.io.table import ORDERS, TEXT, Column, Table, TableError, as_mask
from separatrix.runtime.arrays import Array, Floats

MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"

_SERIAL_OF_1970, _CENTURY = 25_569, 36_525
_SERIALS = 10_000, 80_000
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")
_SHORT_MONTHS = [month[:3] for month in MONTHS.lower().split()]
_PART = rf"\d{{1,4}}|{'|'.join(_SHORT_MONTHS)}"
_END = r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember|st|nd|rd|th)?"
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?(?P<a>{_PART}){_END}(?P<mark>[-/. ]|[.,] )"
    rf"(?P<b>{_PART}){_END}(?:(?:[-/. ]|[.,] )(?P<c>\d{{1,4}}))?"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|[a-z]{3,4})? ?(?:[+-]\d\d:?(?:\d\d)?)?)?$"
)
_YEAR = r"((?:1[5-9]|2[01])\d\d)"
# Other spellings, and how to write them as `_DATE` does.
_RESPELLINGS = {
    r"^(\d\d?)(\d\d)((?:19|20)\d\d)$": r"\1-\2-\3",
    rf"^{_YEAR}(\d\d)(\d\d)$": r"\1-\2-\3",
    rf"^{_YEAR}(?:-?m(\d\d?)|(\d\d))$": r"\1-\2\3",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)$": r"\1-\2-\3",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": r"\1-\2-\3",
    r"^(\d{4})[年년] ?(\d\d?)[月월]$": r"\1-\2",
    rf"^(?:([qhw])(\d\d?)[-/. ]*|(\d)([qh])[-/. ]*){_YEAR}$": r"\5\1\4\2\3",
}
_PERIOD = r"^(?P<year>(?:1[5-9]|2[01])\d\d)[-/.: ]?(?P<kind>[qhw])(?P<count>\d\d?)$"


def _respelled(texts: Any) -> Any:
    texts = pc.utf8_lower(in_ascii_digits(texts))
    if has_match(texts, "|".join(_RESPELLINGS)):
        for pattern, spelling in _RESPELLINGS.items():
            texts = pc.replace_substring_regex(texts, pattern, spelling)
    return texts


def _period_starts(texts: Any) -> Floats:
    """The first day of each quarter, half-year or ISO week; NaN for any other text."""
    year, kind, count = pc.extract_regex(texts, _PERIOD).flatten()
    year, count = (each.cast(pa.int64()).fill_null(0).to_numpy() for each in (year, count))
    is_quarter, is_half, is_week = (as_mask(pc.equal(kind, each)) for each in "qhw")
    months = (count - 1) * np.where(is_half, 6, 3)
    fourth = _first_day(12 * (year - 1970)) + 3  # of January, which is always in week 1
    return np.select(
        [is_week & (count <= 53), (is_quarter | is_half) & (months >= 0) & (months < 12)],
        [fourth - (fourth + 3) % 7 + 7 * (count - 1), _first_day(12 * (year - 1970) + months)],
        np.nan,
    )


def _parse(texts: Any, orders: tuple[str, ...] = ORDERS) -> dict[str, Reading]:
    """Under each order. It matters only where no month's name or four-digit year settles it."""
    spaced = _respelled(texts)
    found, periods = pc.extract_regex(spaced, _DATE), _period_starts(spaced)

    def number(name: str) -> Array:
        part = pc.struct_field(found, name)
        digits = pc.if_else(pc.ascii_is_decimal(part), part, None).cast(pa.int64())
        return digits.fill_null(0).to_numpy()

    parts = [pc.struct_field(found, name).fill_null("") for name in "abc"]
    months = [
        pc.index_in(part, pa.array(_SHORT_MONTHS, texts.type)).fill_null(-1) for part in parts
    ]
    a, b, c = (number(name) + months[k].to_numpy() + 1 for k, name in enumerate("abc"))
    is_name_a, is_name_b = (each.to_numpy() >= 0 for each in months[:2])
    long_a, long_b, long_c = (pc.binary_length(part).to_numpy() for part in parts)
    mark, half = (pc.struct_field(found, name) for name in ("mark", "half"))
    is_dotted, has_day = as_mask(pc.equal(mark, ".")), long_c > 0
    hour = np.where(as_mask(pc.not_equal(half, "")), number("hour") % 12, number("hour"))
    minutes = 60 * (hour + 12 * as_mask(pc.equal(half, "pm"))) + number("minute")
    clock = (60 * minutes + number("second")) / 86400
    is_known, readings = ~is_missing(texts), {}
    for order in orders:
        year_first = (long_a == 4) | ((order == "ymd") & (long_c == 2) & ~is_name_a & ~is_name_b)
        month_first = is_name_a | (~is_name_b & (order == "mdy")) | ~has_day
        year = np.where(year_first, a, np.where(has_day, c, b))
        digits = np.where(year_first, long_a, np.where(has_day, long_c, long_b))
        month = np.where(year_first | ~month_first, b, a)
        day = np.where(has_day, np.where(year_first, c, np.where(month_first, b, a)), 1)
        year = year + (digits == 2) * np.where(year < 69, 2000, 1900)
        start, end = (_first_day(12 * (year - 1970) + month - k) for k in (1, 0))
        is_date = ((digits == 4) | (digits == 2)) & (month >= 1) & (month <= 12) & (hour <= 24)
        is_date &= (day >= 1) & (day <= end - start) & (has_day | ~is_dotted)
        is_date &= year_first | is_name_a | is_name_b | ~has_day | (order != "ymd")
        is_date &= has_day | is_name_a | ((digits == 4) & (year >= 1500) & (year < 2200))
        days = np.where(is_date, start + day - 1 + clock, periods)
        readings[order] = Reading(days, np.isnan(days) & is_known)
    return readings


def _first_day(months: Array) -> Array:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def looks_like_dates(column: Column) -> bool:
    if not column.is_text:
        return pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type)
    return any(each.share > 0.8 for each in _parse(sample_of(column)).values())


def are_compact_dates(column: Column, fewest_digits: int = 7) -> bool:
    """Whether numbers such as 20240131 or 05112025 are all dates. Six digits may be a month."""
    cells = sample_of(column) if column.is_text else column.cells.drop_null()[:300].cast(TEXT)
    lengths = pc.utf8_length(cells).to_numpy()
    is_compact = as_mask(pc.utf8_is_decimal(cells)) & (lengths >= fewest_digits) & (lengths <= 8)
    if not is_compact.any() or not (is_compact | is_missing(cells)).all():
        return False
    return any(each.share == 1 for each in _parse(cells).values()) and any(
        each.share == 1 for each in _by_order(column).values()
    )


def may_be_day_numbers(values: Floats, is_named_so: bool) -> bool:
    """A spreadsheet shows a date that has lost its format as a count of days."""
    known = values[values == values]
    least, most = _SERIALS if is_named_so else (_SERIAL_OF_1970, 55_000)
    return least < known.min() < known.max() < most and (is_named_so or not (known % 1).any())


def _by_order(column: Column) -> dict[str, Reading]:
    """Under each order that reads the most of its distinct values."""
    if "by order" not in column.readings:
        readings = _parse(column.distinct.values)
        fewest = min(each.is_stray.sum() for each in readings.values())
        readings = {
            order: each for order, each in readings.items() if each.is_stray.sum() == fewest
        }
        column.readings["by order"] = readings
    return column.readings["by order"]


def _in_doubt(options: dict[str, Reading]) -> Array:
    first, *others = (np.nan_to_num(each.values) for each in options.values())
    return np.any([first != each for each in others] or [first != first], axis=0)


def read_dates(table: Table, column: Column) -> Reading:
    if not column.is_text and looks_like_dates(column):
        seconds = column.cells.cast(pa.timestamp("s")).cast(pa.int64())
        days = seconds.to_numpy(zero_copy_only=False) / 86400
        return Reading(days, np.zeros(len(days), bool))
    style, (values, codes) = table.style, column.distinct
    if style.is_order_given and style.date_order:
        return _parse(values, (style.date_order,))[style.date_order].take(codes)
    options = _by_order(column)
    if not _in_doubt(options).any():
        style.date_order = next(iter(options)) if len(options) == 1 else style.date_order
        return next(iter(options.values())).take(codes)
    order = _settle_order(table, column, options)
    style.date_order = order
    return options[order].take(codes)


def _settle_order(table: Table, column: Column, options: dict[str, Reading]) -> str:
    others = (_by_order(each) for each in table.columns if each.is_text and looks_like_dates(each))
    style, shown = table.style, set(options).intersection(*others)
    if len(shown) == 1 or style.date_order in options:
        return shown.pop() if len(shown) == 1 else str(style.date_order)
    row = _in_doubt(options)[column.distinct.codes].argmax()
    # With 25/02/24, days taken for years scatter the dates over three decades.
    spans = {
        order: np.nanmax(each.values) - np.nanmin(each.values) for order, each in options.items()
    }
    least, second = sorted(spans, key=spans.__getitem__)[:2]
    if style.usual.get("date_order") in options:
        order = style.usual["date_order"]
    elif "dmy" in options and column.text_at(row).count(".") == 2:
        order = "dmy"
    elif spans[second] > max(2 * spans[least], 20 * 365) and len(options[least].values) > 10:
        order = least
    else:
        raise TableError(
            f"{table.cite(column, row)}, which could be read in more than one order. Say which "
            f"with --date-order {' or '.join(options)}."
        )
    table.note(f"The dates in {column.name!r} were read in the order {order}.")
    return order


def only_dates(table: Table, column: Column, remedy: str = "") -> Floats:
    """NaN where missing. Anything else is an error that names its row."""
    if "dates" not in column.readings:
        days, is_stray = read_dates(table, column)
        if is_stray.any():
            serials = parse(column.distinct.values, ".").take(column.distinct.codes).values
            is_serial = is_stray & (serials > _SERIALS[0]) & (serials < _SERIALS[1])
            days = np.where(is_serial, serials - _SERIAL_OF_1970, days)
            is_stray = is_stray & ~is_serial
        if is_stray.any():
            raise TableError(
                f"{table.cite(column, is_stray.argmax())}, where a date belongs. Correct or empty "
                f"it{remedy}."
            )
        if _BIRTH.search(column.name):  # a year of two digits may have been put in the future
            days = np.where(days > time.time() / 86400, days - _CENTURY, days)
        column.readings["dates"] = days
    return column.readings["dates"]


def calendar_names(part: str) -> list[str]:
    hours = [f"{hour:02}:00" for hour in range(24)]
    return {"month": MONTHS.split(), "weekday": WEEKDAYS.split(), "hour": hours}[part]


def calendar_part(days: Floats, part: str) -> Array:
    """Each row's place among the months, weekdays or hours; -1 if it is missing."""
    seconds = np.round(np.nan_to_num(days) * 86400).astype(np.int64)
    if part == "month":
        codes = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        codes = (seconds // 86400 + 3) % 7 if part == "weekday" else seconds // 3600 % 24
    return np.where(np.isnan(days), -1, codes)
