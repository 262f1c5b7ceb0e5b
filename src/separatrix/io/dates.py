"""Dates are parsed, as people write them, into days since 1970 by the local clock."""

import re
import time
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.notation import has_match, in_ascii_digits, sample_of
from separatrix.io.numerals import Reading, is_missing, parse
from separatrix.io.table import ORDERS, TEXT, Column, Table, TableError, as_mask, cached_on_column
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.terms.calendar import MONTHS

# The names have no accents. One that is the start of another, such as januar, is not listed.
_MONTH_NAMES = (
    "january januari janvier janeiro janner enero gennaio styczen stycznia январь января",
    "february februari fevrier fevereiro febrero febbraio luty lutego февраль февраля",
    "march mrz mars marzo marco maart mrt marts marzec marca марта",
    "aprile avril abril kwiecien kwietnia апрель апреля",
    "mayo maio maggio mei maja маи мая",
    "june junio junho juin giugno czerwiec czerwca июнь июня",
    "july julio julho juillet luglio lipiec lipca июль июля",
    "augustus augusti aout agosto sierpien sierpnia августа",
    "september septembre septiembre settembre setembro wrzesien wrzesnia сентябрь сентября",
    "october oktober octobre octubre ottobre outubro pazdziernika октябрь октября",
    "november novembre noviembre novembro listopada ноябрь ноября",
    "december dezember desember decembre diciembre dicembre dezembro grudzien grudnia "
    "декабрь декабря",
)
_SERIAL_OF_1970 = 25_569
_SERIALS = 10_000, 80_000
_DAYS_IN_CENTURY = 36_525
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")
_WORD = r"[a-z\x{c0}-\x{17f}\x{430}-\x{44f}]{3,}"
_PART = rf"\d{{1,4}}|{_WORD}"
_ORDINAL = "(?:st|nd|rd|th|er)?"
_MARK = r"[-/. ]|[.,] |\.-| de | of "
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?(?P<a>{_PART}){_ORDINAL}(?P<mark>{_MARK})"
    rf"(?P<b>{_PART}){_ORDINAL}(?:(?:{_MARK})(?P<c>\d{{1,4}})(?:\.| ?[r\x{{433}}]\.)?)?"
    r"(?:(?:[t:]|,? +| at )(?P<hour>\d{1,2})[:.h](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|[a-z]{3,4}|[a-z]+/[a-z_/]+)? ?(?:[+-]\d\d:?(?:\d\d)?)?)?$"
)
_YEAR = r"((?:1[5-9]|2[01])\d\d)"
# These spellings are rewritten into ones that `_DATE` or `_PERIOD` matches.
_RESPELLINGS = {
    r"^(\d\d?)(\d\d)((?:19|20)\d\d)$": r"\1-\2-\3",
    rf"^{_YEAR}(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
    rf"^{_YEAR}(\d\d)(\d\d)($| )": r"\1-\2-\3\4",
    r"^[a-z]{3} ([a-z]{3}) +(\d\d?) (\d\d:.*) (\d{4})$": r"\2-\1-\4 \3",
    rf"^{_YEAR}(?:-?m(\d\d?)|(\d\d))$": r"\1-\2\3",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)($|[: ])": r"\1-\2-\3\4",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": r"\1-\2-\3",
    r"^(\d{4})[年년] ?(\d\d?)[月월]$": r"\1-\2",
    rf"^(?:([qhw])(\d\d?)[-/. ]*|(\d)([qh])[-/. ]*){_YEAR}$": r"\5\1\4\2\3",
}
_PERIOD = r"^(?P<year>(?:1[5-9]|2[01])\d\d)[-/.: ]?(?P<kind>[qhw])(?P<count>\d\d?)$"


def _period_starts(texts: pa.Array) -> Floats:
    """Return the first day of each quarter, half-year or ISO week, and NaN for any other text."""
    year, kind, count = pc.extract_regex(texts, _PERIOD).flatten()
    year, count = _integers(year), _integers(count)
    is_quarter, is_half, is_week = (as_mask(pc.equal(kind, each)) for each in "qhw")
    months = (count - 1) * np.where(is_half, 6, 3)
    fourth = _first_day(12 * (year - 1970)) + 3  # January 4 is always in week 1.
    return np.select(
        [is_week & (count <= 53), (is_quarter | is_half) & (months >= 0) & (months < 12)],
        [fourth - (fourth + 3) % 7 + 7 * (count - 1), _first_day(12 * (year - 1970) + months)],
        np.nan,
    )


def _month_number(word: str) -> int:
    """Return the one month that has a name which starts with this word, or else 0."""
    start = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    found = [month for month, names in enumerate(_MONTH_NAMES, 1) if f" {start}" in f" {names}"]
    return found[0] if len(found) == 1 else 0


def _integers(texts: pa.Array) -> Indices:
    """Return the numbers that digits or months' names stand for, and 0 for any other text."""
    values, codes = Column("", texts).distinct
    numbers = [int(each) if each.isdecimal() else _month_number(each) for each in values.tolist()]
    return np.array(numbers, np.intp)[codes]


def _parse(texts: pa.Array, orders: tuple[str, ...] = ORDERS) -> dict[str, Reading]:
    """Parse texts as dates under each order. A month's name or a four-digit year overrides it."""
    respelled = pc.utf8_lower(in_ascii_digits(texts))
    if has_match(respelled, "|".join(_RESPELLINGS)):
        for pattern, spelling in _RESPELLINGS.items():
            respelled = pc.replace_substring_regex(respelled, pattern, spelling)
    *parts, half = pc.extract_regex(respelled, _DATE).flatten()
    is_dotted = as_mask(pc.equal(parts.pop(1), "."))
    a, b, c, hour, minute, second = map(_integers, parts)
    digits_a, digits_b, digits_c = (
        pc.binary_length(part).fill_null(0).to_numpy() * as_mask(pc.ascii_is_decimal(part))
        for part in parts[:3]
    )
    is_name_a, is_name_b, has_day = digits_a == 0, digits_b == 0, digits_c > 0
    hour = np.where(as_mask(pc.not_equal(half, "")), hour % 12, hour)
    hour += 12 * as_mask(pc.equal(half, "p"))
    clock = (3600 * hour + 60 * minute + second) / 86400
    periods, is_known = _period_starts(respelled), ~is_missing(texts)
    readings = {}
    for order in orders:
        is_ymd = (order == "ymd") & ~is_name_a & ~is_name_b
        year_first = (digits_a == 4) | (is_ymd & (digits_c == 2))
        month_first = is_name_a | (~is_name_b & (order == "mdy")) | ~has_day
        year = np.where(year_first, a, np.where(has_day, c, b))
        digits = np.where(year_first, digits_a, np.where(has_day, digits_c, digits_b))
        month = np.where(year_first | ~month_first, b, a)
        day = np.where(has_day, np.where(year_first, c, np.where(month_first, b, a)), 1)
        year = year + (digits == 2) * np.where(year < 69, 2000, 1900)
        start, end = (_first_day(12 * (year - 1970) + month - k) for k in (1, 0))
        is_date = ((digits == 4) | (digits == 2)) & (month >= 1) & (month <= 12) & (hour <= 24)
        is_date &= (day >= 1) & (day <= end - start) & (has_day | ~is_dotted)
        is_date &= year_first | ~has_day | ~is_ymd
        is_date &= has_day | is_name_a | ((digits == 4) & (year >= 1500) & (year < 2200))
        days = np.where(is_date, start + day - 1 + clock, periods)
        readings[order] = Reading(days, np.isnan(days) & is_known)
    return readings


def _first_day(months: Indices) -> Indices:
    """Convert months since 1970 to days since 1970."""
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.intp)


@cached_on_column
def looks_like_dates(column: Column) -> bool:
    """Test a sample for dates. Labels such as "Set 12" and "Set 13" are not foreign months."""
    if not column.is_text:
        return pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type)
    sample = sample_of(column)
    labels = pc.replace_substring_regex(pc.utf8_lower(sample), r"[-. ]+\d+$", "").unique().tolist()
    if len(labels) == 1 and labels[0].isalpha() and labels[0][:3] not in MONTHS.lower():
        return False
    return any(each.share > 0.8 for each in _parse(sample).values())


def are_compact_dates(column: Column, fewest_digits: int = 7) -> bool:
    """Return whether numbers such as 20240131 are all dates. Six digits may be a month."""
    cells = sample_of(column) if column.is_text else column.cells.drop_null()[:300].cast(TEXT)
    lengths = pc.utf8_length(cells).to_numpy()
    is_compact = as_mask(pc.utf8_is_decimal(cells)) & (lengths >= fewest_digits) & (lengths <= 8)
    if not is_compact.any() or not (is_compact | is_missing(cells)).all():
        return False
    is_sample_read = any(each.share == 1 for each in _parse(cells).values())
    return is_sample_read and any(each.share == 1 for each in _by_order(column).values())


def may_be_day_numbers(values: Floats, is_named_so: bool) -> bool:
    """Return whether values may be the day numbers that a spreadsheet's unformatted dates show."""
    known = values[~np.isnan(values)]
    least, most = _SERIALS if is_named_so else (_SERIAL_OF_1970, 55_000)
    return bool(least < known.min() < known.max() < most) and (is_named_so or not (known % 1).any())


@cached_on_column
def _by_order(column: Column) -> dict[str, Reading]:
    """Return the reading of the distinct values under each order that reads the most of them."""
    readings = _parse(column.distinct.values)
    fewest = min(each.is_invalid.sum() for each in readings.values())
    return {order: each for order, each in readings.items() if each.is_invalid.sum() == fewest}


def _is_ambiguous(options: dict[str, Reading]) -> Mask:
    """Return which values are different dates under different orders."""
    return np.ptp([np.nan_to_num(each.values) for each in options.values()], axis=0) > 0


def read_dates(table: Table, column: Column) -> Reading:
    """Parse a column. A value like 01/02/2024 follows the order of the file's other dates."""
    if not column.is_text and looks_like_dates(column):
        seconds = column.cells.cast(pa.timestamp("s")).cast(pa.int64())
        days = seconds.to_numpy(zero_copy_only=False) / 86400
        return Reading(days, np.zeros(len(days), bool))
    style, codes = table.style, column.distinct.codes
    if style.is_order_given and style.date_order:
        return _parse(column.distinct.values, (style.date_order,))[style.date_order].take(codes)
    options = _by_order(column)
    order = next(iter(options))
    if _is_ambiguous(options).any():
        order = style.date_order = _settle_order(table, column, options)
    elif len(options) == 1:
        style.date_order = order
    return options[order].take(codes)


def _settle_order(table: Table, column: Column, options: dict[str, Reading]) -> str:
    """Choose the order of an ambiguous column by other columns, by training or by its spelling."""
    others = (_by_order(each) for each in table.columns if each.is_text and looks_like_dates(each))
    style, shown = table.style, set(options).intersection(*others)
    if len(shown) == 1:
        return shown.pop()
    if style.date_order in options:
        return style.date_order
    row = _is_ambiguous(options)[column.distinct.codes].argmax()
    # With 25/02/24, days taken for years scatter the dates over three decades.
    spans = {order: np.nanmax(days) - np.nanmin(days) for order, (days, _) in options.items()}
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
    """Return a column's dates as days, with NaN where missing. Any other cell is an error."""
    if "dates" in column.cache:
        return column.cache["dates"]
    days, is_invalid = read_dates(table, column)
    if is_invalid.any():
        serials = parse(column.distinct.values, ".").take(column.distinct.codes).values
        days = np.where(is_invalid, serials - _SERIAL_OF_1970, days)
        if (is_wrong := is_invalid & ~((serials > _SERIALS[0]) & (serials < _SERIALS[1]))).any():
            cell = table.cite(column, is_wrong.argmax())
            raise TableError(f"{cell}, where a date belongs. Correct or empty it{remedy}.")
    if _BIRTH.search(column.name):  # A year of two digits may have been put in the future.
        days = np.where(days > time.time() / 86400, days - _DAYS_IN_CENTURY, days)
    column.cache["dates"] = days
    return days
