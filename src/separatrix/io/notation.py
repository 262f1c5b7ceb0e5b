"""A whole column shows how its numbers are written: with a unit, as a clock, or zero-padded."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.spelling import MISSING, normalised
from separatrix.io.table import TEXT, Column, as_mask, cached_on_column
from separatrix.runtime.arrays import Floats, Mask

_SAMPLE = 300
_FOREIGN_DIGIT = r"[^\x00-\x7f\P{Nd}]|[\x{ff01}-\x{ff5e}]"
_CLOCK = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? \+?)?"  # Python and pandas write durations so.
    r"(?P<a>\d{1,4}):(?P<b>[0-5]\d(?:\.\d+)?)(?::(?P<c>[0-5]\d(?:\.\d+)?))?$"
)
_MEASURE = (
    r"^(?P<number>[-+\x{2212}]?[.,]?\d(?:[\d.,'\x{2019}\pZ]*\d)?(?:[eE][-+]?\d+)?)\pZ*"
    r"(?P<unit>[\pL°‰℃℉\x{3380}-\x{33df}/][\pL\pM°²³/. ]*[23]?)$"
)
# In another case these are other units: mW is not MW, and Mb is not MB.
_CASED_UNIT = re.compile(r"m(W|Wh|V|J|N|Hz|Pa|Ω)|[KMGT]b(/s)?|[kKMGT]Bps")

# These are the units of durations, which no `unit_key` equals. A stored duration gives seconds.
# Clocks give hours, and their unit tells whether they all had two parts, all three, or neither.
SECONDS, SHORT_CLOCK, LONG_CLOCK, HOURS = DURATIONS = "seconds", "h:mm", "h:mm:ss", "hours"
SECONDS_IN = {
    **dict.fromkeys((SECONDS, "s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys((SHORT_CLOCK, LONG_CLOCK, HOURS, "h", "hr", "hour"), 3600),
    "day": 86_400,
}
_MANY_HOURS = 6  # Among times this long, a clock of two parts more likely lacks its seconds.


class Notation(NamedTuple):
    """A notation holds what must be known of a column to parse one of its numbers."""

    unit: str = ""  # It is spelled as by `unit_key`, or is one of `DURATIONS`.
    has_minutes: bool = False  # If so, 57:55 is minutes and seconds, not hours and minutes.

    @property
    def is_duration(self) -> bool:
        return self.unit in DURATIONS

    @property
    def suffix(self) -> str:
        """Return the unit, if it is one that is written after a number."""
        return "" if self.is_duration else self.unit


PLAIN = Notation()


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Return which texts contain a match of the regular expression."""
    return as_mask(pc.match_substring_regex(texts, pattern))


def has_match(texts: pa.Array, pattern: str) -> bool:
    return bool(matches(texts, pattern).any())


def is_plain(texts: pa.Array) -> bool:
    """Return whether Arrow's own parser reads all the texts as numbers."""
    with suppress(pa.ArrowInvalid):
        texts.cast(pa.float64())
        return True
    return False


@cached_on_column
def sample_of(column: Column) -> pa.Array:
    """Return some of a text column's filled cells, evenly spaced along it."""
    rows = np.flatnonzero(pc.binary_length(column.cells).to_numpy())
    return column.cells.take(rows[:: 1 + len(rows) // _SAMPLE])


@cache
def _ascii_forms() -> dict[int, str]:
    """Return a translation table to ASCII. Unicode's normal forms would turn 10² into 102."""
    digits = {k: str(unicodedata.decimal(chr(k))) for k in range(128, 2**16) if chr(k).isdecimal()}
    wide = {k: chr(k - 0xFEE0) for k in range(0xFF01, 0xFF5F)}
    return digits | wide | {0x66A: "%", 0x66B: ".", 0x66C: ",", 0x3000: " "}


def in_ascii_digits(texts: pa.Array) -> pa.Array:
    """Replace the digits of other scripts, and full-width characters, by ASCII ones."""
    if pc.all(pc.string_is_ascii(texts)).as_py() or not has_match(texts, _FOREIGN_DIGIT):
        return texts
    return pa.array([text.translate(_ascii_forms()) for text in texts.to_pylist()], texts.type)


def unit_key(unit: str) -> str:
    """Return a key that "Kg." and "kgs" share, as do "m²" and "m2"."""
    key = re.sub("[. ]", "", normalised(unit))
    if _CASED_UNIT.fullmatch(key):
        return key
    key = key.casefold()
    return key.removesuffix("s") if len(key) > 2 and "/" not in key else key


def measures(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the number and the unit's key of each text that has both. Others get null."""
    number, unit = pc.extract_regex(in_ascii_digits(texts), _MEASURE).flatten()
    coded = unit.dictionary_encode()
    keys = [unit_key(each) if len(each) < 16 else None for each in coded.dictionary.to_pylist()]
    return number, pa.array(keys, texts.type).take(coded.indices)


def clock_parts(texts: pa.Array) -> Floats:
    """Return the parts of texts such as 1:09:51 and 57:55 as three rows, with NaN for none."""
    parts = pc.extract_regex(texts, _CLOCK).flatten()
    parts = [pc.if_else(pc.equal(each, ""), None, each).cast(pa.float64()) for each in parts]
    days, first, second, third = (each.to_numpy(zero_copy_only=False) for each in parts)
    has_days = ~np.isnan(days)
    third = np.where(has_days, np.nan_to_num(third), third)
    return np.array([first + 24 * np.nan_to_num(days), second, third])


@cached_on_column
def notation_of(column: Column) -> Notation:
    """Infer the notation from a sample. A unit counts if most of the known cells have one."""
    if column.unit in DURATIONS and column.unit != SHORT_CLOCK and not column.is_text:
        longest = (pc.max(column.cells).as_py() or 0) * SECONDS_IN[column.unit] / 3600
        return Notation(column.unit, longest < _MANY_HOURS)
    if column.unit or not column.is_text:
        return Notation(column.unit)
    sample = in_ascii_digits(sample_of(column))
    if is_plain(sample) or not has_match(sample, r"^[-+\x{2212}.,]*\d.*([^\d%]\d?$|:)"):
        return PLAIN
    if has_match(sample, _CLOCK):
        return _clock_notation(in_ascii_digits(column.distinct.values))
    units = Counter(filter(None, measures(sample)[1].to_pylist()))
    known = sum(text.casefold() not in MISSING for text in sample.to_pylist())
    return Notation(units.most_common(1)[0][0] if 2 * units.total() > known else "")


def _clock_notation(texts: pa.Array) -> Notation:
    """Return which forms the clocks take, and whether two parts are minutes and seconds.

    Times of day and timesheets may leave out their seconds, and short durations their hours.
    """
    first, second, third = clock_parts(texts)
    hours, short = first[~np.isnan(third)], first[~np.isnan(first) & np.isnan(third)]
    if not len(hours):
        return Notation(HOURS, True) if (second % 1 > 0).any() else Notation(SHORT_CLOCK)
    if not len(short):
        return Notation(LONG_CLOCK, bool(hours.max() < _MANY_HOURS))
    if hours.max() >= _MANY_HOURS and (short <= 24).all():
        return Notation(HOURS)
    return Notation(HOURS, bool(np.median(short) > hours.max() + 1))


def zero_padded(column: Column) -> pa.Array:
    """Return the cells, such as 00501, that show a column of digits to hold codes of one width."""
    cells = column.cells if column.is_text else pa.array([], TEXT)
    padded = cells.filter(pc.starts_with(cells, "0"))
    padded = padded.filter(pc.ascii_is_decimal(padded))
    padded = padded.filter(pc.greater(pc.binary_length(padded), 1))
    if not len(padded) or has_match(cells, r"^[-+]\d|\d[.,]\d"):
        return padded[:0]
    widths = pc.binary_length(cells).to_numpy()[as_mask(pc.ascii_is_decimal(cells))]
    is_shorter = widths < pc.min(pc.binary_length(padded)).as_py()
    return padded if len(padded) > is_shorter.sum() else padded[:0]
