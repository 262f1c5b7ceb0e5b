"""Names, literals and arithmetic are written so that PostgreSQL, DuckDB and SQLite agree."""

import math
from functools import partial


def _quoted(mark: str, text: str) -> str:
    if "\0" in text:
        raise ValueError(f"Cannot export {text!r} to SQL, which has no way to write a NUL.")
    return mark + text.replace(mark, 2 * mark) + mark


identifier = partial(_quoted, '"')
string = partial(_quoted, "'")


def number(value: float) -> str:
    """Return a literal with an exponent, without which DuckDB would take it for a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


def total(addends: list[str]) -> str:
    """Return their sum in brackets of fifty, since SQLite limits an expression's depth."""
    if len(addends) > 50:
        return total([f"({total(addends[k : k + 50])})" for k in range(0, len(addends), 50)])
    return "\n    + ".join(addends)


def clipped(x: str, low: float, high: float) -> str:
    """Return x held between the limits. NULL stays NULL, as it would not with GREATEST."""
    limits = [(test, number(at)) for test, at in (("<", low), (">", high)) if math.isfinite(at)]
    cases = " ".join(f"WHEN {x} {test} {at} THEN {at}" for test, at in limits)
    return f"CASE {cases} ELSE {x} END" if cases else x
