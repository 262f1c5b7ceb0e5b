"""Spellings: which differences between two matter, and how to write things for a reader."""

import re
import unicodedata

_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]"
)
_PLAIN_NUMBER = re.compile(r"\+?(-?(?:0|[1-9][0-9]*))(?:\.0*|(\.[0-9]+))?")
_PADDED_NUMBER = re.compile(r"\+?(-?)0*([0-9]+(?:[.,][0-9]+)?)")
_LONG_FLOAT = re.compile(r"[1-9](\.[0-9]+)?e\+1[0-4]")

# Among numbers and dates these mean "not known". Among categories they are levels like any other.
MISSING = {"", "?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "\\n", "na", "n/a", "n.a.", "nan"}
MISSING |= {"<na>", "nat", "null", "(null)", "none", "nil", "missing", "unknown", "#n/a", "#div/0!"}
MISSING |= {"#value!", "#ref!", "#name?", "#num!", "#null!"}
YES, NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}


def visible(text: str) -> str:
    """On one line, and without the codes that would steer a terminal."""
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split())


def spoken(name: str) -> str:
    """A column's name within a sentence."""
    return f"column {name}" if name.isdecimal() and len(name) < 4 else visible(name)


def _normalised(text: str) -> str:
    return visible(text if text.isascii() else unicodedata.normalize("NFKC", text))


def folded(text: str) -> str:
    """Without the differences that a reader passes over: spacing, case, Unicode forms."""
    return _normalised(text).casefold()


def name_key(name: str) -> str:
    return re.sub(r"[ _-]", "", folded(name)) or name


def level_key(value: str) -> str:
    """Equal for spellings of one level: "Yes" and "yes.", or "+1" and "1.0"; not "01" or "1.10"."""
    return cased_key(value).casefold()


def cased_key(value: str) -> str:
    value = _normalised(value)
    if number := _PLAIN_NUMBER.fullmatch(value):
        return number[1] + (number[2] or "")
    return value.removesuffix(".") or value


def loose_key(key: str) -> str:
    """Equal for what one program may write for another's level: TRUE for yes, or 20 for 020."""
    if _LONG_FLOAT.fullmatch(key):
        return f"{float(key):.0f}"
    if number := _PADDED_NUMBER.fullmatch(key):
        key = level_key(number[1] + re.sub(r"([.,]\d*?)0+$", r"\1", number[2]).replace(",", "."))
    return "" if key in MISSING else "1" if key in YES else "0" if key in NO else key


def match_levels(keys: list[str], known: list[str]) -> list[int]:
    """Each key's place among the known, or -1. A looser match counts if there is only one."""
    places = [-1] * len(keys)
    for loosened in (str, str.casefold, lambda key: loose_key(key.casefold())):
        if -1 not in places:
            break
        found: dict[str, int] = {}
        for place, key in enumerate(map(loosened, known)):
            found[key] = -1 if key in found else place
        pairs = zip(keys, places, strict=True)
        places = [place if place >= 0 else found.get(loosened(key), -1) for key, place in pairs]
    return places


def listed(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def figure(value: float | None, digits: int = 3) -> str:
    """A number for a reader, whatever its size."""
    if value is None:
        return "-"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if 10 <= abs(value) < 1000:
        return f"{value:.{1 if abs(value) >= 100 else 2}f}"
    return f"{value:.{digits}{'f' if 0.01 <= abs(value) < 10 or not value else 'g'}}"


def amount(value: float, sign: str = "") -> str:
    """A number within a sentence. A `sign` of "+" marks those above zero too."""
    return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e12 else f"{value:{sign}.3g}"


def assignments(settings: dict[str, object]) -> str:
    return ", ".join(f"{k}={v:g}" if type(v) is float else f"{k}={v}" for k, v in settings.items())
