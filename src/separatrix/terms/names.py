"""These functions write the names of columns and levels within the names of features."""

import re

_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]"
)


def visible(text: str) -> str:
    """Return the text on one line, and without the codes that would steer a terminal."""
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split())


def spoken(name: str) -> str:
    """Return a column's name as it reads within a sentence."""
    return f"column {name}" if name.isdecimal() and len(name) < 4 else visible(name)
