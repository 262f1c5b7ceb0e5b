"""Expressions are translated to SQL that PostgreSQL, DuckDB and SQLite all read as we do.

The SQL takes a row's cells from the table `t`, and the characters to trim from `CONSTANTS`.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import product

import numpy as np

from separatrix.io.spelling import MISSING, NO, YES, level_key, loose_key, match_levels
from separatrix.runtime.arrays import Floats
from separatrix.terms import expression as node
from separatrix.terms.calendar import calendar_names
from separatrix.terms.cells import Input
from separatrix.terms.expression import Expression

# Python trims these from a cell's ends, or passes over them there.
_BLANKS = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\u200b\ufeff"
# Editors change a bare carriage return, and the databases share no function that gives one. To
# SQLite this E is the column, and to the others it starts an escaped string.
_RETURN = r"(SELECT E'\r' FROM (SELECT CAST(X'0D' AS TEXT) AS e) AS r)"
CONSTANTS = "(SELECT '{}' || {} AS blanks LIMIT 1) AS c".format(_BLANKS.replace("\r", ""), _RETURN)
_NUMBER_SHAPES = [*map("".join, product(("", "-"), ("N", "N.", "N.N", ".N"), ("", "eN", "e-N")))]
_STANDARD_DATES = {
    "days": "EXTRACT(EPOCH FROM CAST({} AS TIMESTAMP)) / 86400e0",
    "month": "EXTRACT(MONTH FROM CAST({} AS TIMESTAMP)) - 1",
    "weekday": "EXTRACT(ISODOW FROM CAST({} AS TIMESTAMP)) - 1",
    "hour": "EXTRACT(HOUR FROM CAST({} AS TIMESTAMP))",
}
_SQLITE_DATES = {
    "days": "STRFTIME('%s', {}) / 86400e0",
    "month": "STRFTIME('%m', {}) - 1",
    "weekday": "(STRFTIME('%w', {}) + 6) % 7",
    "hour": "STRFTIME('%H', {}) + 0",
}
DIALECTS = {"postgresql": _STANDARD_DATES, "duckdb": _STANDARD_DATES, "sqlite": _SQLITE_DATES}


def translate(expression: Expression, dialect: str) -> str:
    """Return SQL that can stand as a factor in a product. A cell that it cannot read gives NULL."""
    match expression:
        case node.Imputed(Input(column, "stored"), default):
            return f"COALESCE({cell(column)}, {number(default)})"
        case node.Imputed(source, default):
            return _if_missing(source.column, number(default), _value(source, dialect))
        case node.IsMissing(source):
            return _if_missing(source.column, "1", "0")
        case node.Logarithm(source):
            value = _value(source, dialect)
            return f"LN(CASE WHEN {value} > 0 THEN {value} END)"
        case node.LookUp():
            return _by_calendar(expression, dialect) if expression.part else _by_level(expression)
        case node.Standardised(operand, centre, slope):
            return f"(({translate(operand, dialect)} - {number(centre)}) * {number(slope)})"
        case node.Interpolation(operand, knots, values):
            slopes = np.r_[0, np.diff(values) / np.diff(knots), 0]
            pieces = np.column_stack([np.r_[knots[0], knots], np.r_[values[0], values], slopes])
            return _piecewise_linear(translate(operand, dialect), pieces)
        case node.Product(left, right):
            return f"({translate(left, dialect)} * {translate(right, dialect)})"
        case node.Sum(addends):
            parts = [f"{number(weight)} * {translate(each, dialect)}" for weight, each in addends]
            return f"({total(parts or ['0'])})"


def _quoted(mark: str, text: str) -> str:
    if "\0" in text:
        raise ValueError(f"Cannot export {text!r} to SQL, which has no way to write a NUL.")
    return mark + text.replace(mark, 2 * mark) + mark


identifier = partial(_quoted, '"')
string = partial(_quoted, "'")


def cell(column: str) -> str:
    return f"t.{identifier(column)}"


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


def _is_any_of(text: str, choices: Iterable[str]) -> str:
    return f"{text} IN ({', '.join(map(string, sorted(choices)))})"


def _trimmed(column: str) -> str:
    return f"TRIM(COALESCE(CAST({cell(column)} AS TEXT), ''), c.blanks)"


def _if_missing(column: str, then: str, otherwise: str) -> str:
    is_missing = _is_any_of(f"LOWER({_trimmed(column)})", MISSING)
    return f"CASE WHEN {is_missing} THEN {then} ELSE {otherwise} END"


def _value(source: Input, dialect: str) -> str:
    if source.reading == "date":
        return f"CAST({_of_date(source.column, 'days', dialect)} AS DOUBLE PRECISION)"
    # SQLite would read other text in part, and the others would abort on it. They share no regular
    # expressions, so the text's shape is found by replacing each run of digits with an N.
    text = shape = f"LOWER({_trimmed(source.column)})"
    for old, new in [*((digit, "NM") for digit in "0123456789"), ("MN", ""), ("M", ""), ("+", "-")]:
        shape = f"REPLACE({shape}, '{old}', '{new}')"
    exponent = f"CAST('0' || LTRIM(LTRIM({text}, '+-.0123456789'), 'e+-') AS DOUBLE PRECISION)"
    return (
        f"CASE WHEN {_is_any_of(shape, _NUMBER_SHAPES)} "
        f"THEN CASE WHEN {exponent} < 290 THEN CAST({text} AS DOUBLE PRECISION) END "
        f"ELSE CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END END"
    )


def _of_date(column: str, part: str, dialect: str) -> str:
    """Return a part of an ISO date. Other spellings give NULL, as the databases differ on them."""
    text = _trimmed(column)
    return DIALECTS[dialect][part].format(f"CASE WHEN {text} LIKE '____-__-__%' THEN {text} END")


def _piecewise_linear(x: str, pieces: Floats) -> str:
    """Return a binary search for the piece that holds x. A piece is a start, value and slope."""
    if len(pieces) == 1:
        start, value, slope = map(number, pieces[0])
        return f"({value} + {slope} * ({x} - {start}))"
    middle = len(pieces) // 2
    below = _piecewise_linear(x, pieces[:middle])
    above = _piecewise_linear(x, pieces[middle:])
    return f"CASE WHEN {x} < {number(pieces[middle, 0])} THEN {below} ELSE {above} END"


def _by_calendar(look_up: node.LookUp, dialect: str) -> str:
    values = look_up.values[match_levels(calendar_names(look_up.part), look_up.keys)]
    cases = " ".join(f"WHEN {k} THEN {number(value)}" for k, value in enumerate(values))
    part = _of_date(look_up.column, look_up.part, dialect)
    return _if_missing(look_up.column, "0", f"CASE {part} {cases} END")


def _by_level(look_up: node.LookUp) -> str:
    """Return a CASE that ignores letter case, except among levels that differ only by it."""
    *values, other = look_up.values
    sizes = Counter(key.casefold() for key in look_up.keys)
    exact: list[str] = []
    loose: list[str] = []
    levels = zip(look_up.keys, look_up.spellings, _lowered_forms(look_up), values, strict=True)
    for key, seen, forms, value in levels:
        if sizes[key.casefold()] > 1:
            forms = {key, f"{key}.", *(each.strip(_BLANKS) for each in seen)}
            exact += [f"WHEN {string(form)} THEN {number(value)}" for form in sorted(forms)]
        elif value != other:
            loose += [f"WHEN {string(form)} THEN {number(value)}" for form in sorted(forms)]
    found = number(other)
    trimmed = _trimmed(look_up.column)
    for text, cases in ((f"LOWER({trimmed})", loose), (trimmed, exact)):
        found = f"CASE {text} {' '.join(cases)} ELSE {found} END" if cases else found
    return found


def _lowered_forms(look_up: node.LookUp) -> list[set[str]]:
    """Return what LOWER may give for a cell of each level. SQLite lowers ASCII letters alone."""
    found = [set[str]() for _ in look_up.keys]
    candidates = MISSING | YES | NO
    for forms, key, seen in zip(found, look_up.keys, look_up.spellings, strict=True):
        for form in (*(each.strip(_BLANKS) for each in seen), key, key.upper(), key.capitalize()):
            forms |= {form.lower(), "".join(c.lower()[0] for c in form)}
            forms.add("".join(c.lower() if c.isascii() else c for c in form))
        loose = loose_key(key.casefold())
        candidates |= {f"{key.casefold()}.", loose, f"{loose}.0"}
    texts = sorted(candidates)
    matches = match_levels([level_key(text) for text in texts], look_up.keys)
    for text, index in zip(texts, matches, strict=True):
        if index >= 0:
            found[index].add(text)
    return found
