"""These functions decide which spellings are the same, and format values for a reader."""

import math
import re
import unicodedata

from separatrix.terms.names import visible

_PLAIN_NUMBER = re.compile(r"\+?(-?(?:0|[1-9][0-9]*))(?:\.0*|(\.[0-9]+))?")
_PADDED_NUMBER = re.compile(r"\+?(-?)0*([0-9]+(?:[.,][0-9]+)?)")
_LONG_FLOAT = re.compile(r"[1-9](\.[0-9]+)?e\+1[0-4]")

# Among numbers and dates these mean "not known". Among categories they are levels like any other.
MISSING = {"", "?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "\\n", "na", "n/a", "n.a.", "nan"}
MISSING |= {"<na>", "nat", "null", "(null)", "none", "nil", "missing", "unknown", "#n/a", "#div/0!"}
MISSING |= {"#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
# German, French, Spanish, Portuguese, Italian and Dutch spreadsheets translate their errors.
MISSING |= {"#nv", "#wert!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!", "#valor!", "#valore!"}
MISSING |= {"#n/b", "#deel/0!", "#waarde!"}
YES, NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}


def normalised(text: str) -> str:
    return visible(text if text.isascii() else unicodedata.normalize("NFKC", text))


def folded(text: str) -> str:
    """Return the text with its spacing, letter case and Unicode form normalised."""
    return normalised(text).casefold()


def name_key(name: str) -> str:
    """Return a key that ignores a name's letter case, spaces, hyphens and underscores."""
    return re.sub(r"[ _-]", "", folded(name)) or name


def level_key(value: str) -> str:
    """Return a key that "Yes" and "yes." share, as do "+1" and "1.0", but not "1" and "01"."""
    return cased_key(value).casefold()


def cased_key(value: str) -> str:
    """Return a level's key with its letter case kept."""
    value = normalised(value)
    if number := _PLAIN_NUMBER.fullmatch(value):
        return number[1] + (number[2] or "")
    return value.removesuffix(".") or value


def loose_key(key: str) -> str:
    """Return a key that survives another program's rewriting, as of yes to TRUE or 020 to 20."""
    if _LONG_FLOAT.fullmatch(key):
        return f"{float(key):.0f}"
    if number := _PADDED_NUMBER.fullmatch(key):
        key = level_key(number[1] + re.sub(r"([.,]\d*?)0+$", r"\1", number[2]).replace(",", "."))
    return "" if key in MISSING else "1" if key in YES else "0" if key in NO else key


def match_levels(keys: list[str], known: list[str]) -> list[int]:
    """Return each key's index among the known, or -1. A looser match counts if it is unique."""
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
    """Join the first `most` names with commas, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def figure(value: float | None, digits: int = 3) -> str:
    """Format a number of any size for a table."""
    if value is None:
        return "-"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if 10 <= abs(value) < 1000:
        return f"{value:.{1 if abs(value) >= 100 else 2}f}"
    return f"{value:.{digits}{'f' if 0.01 <= abs(value) < 10 or not value else 'g'}}"


def ratio(value: float) -> str:
    """Format a factor, with enough digits to show how it differs from 1."""
    if not 0 < (change := abs(value - 1)) < 0.01:
        return figure(value)
    return f"{value:.{min(9, 1 - math.floor(math.log10(change)))}f}"


def amount(value: float, sign: str = "") -> str:
    """Format a number for a sentence. A `sign` of "+" marks those above zero too."""
    return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e12 else f"{value:{sign}.3g}"


def factor(logarithm: float) -> str:
    """Format the factor that has this logarithm, with a digit more if it is close to one."""
    value = math.exp(min(logarithm, 700))
    return f"{value:.4g}" if abs(value - 1) < 0.01 else amount(value)


def assignments(settings: dict[str, object]) -> str:
    """Format settings as in "C=10, penalty=l1"."""
    return ", ".join(f"{k}={v:g}" if type(v) is float else f"{k}={v}" for k, v in settings.items())
