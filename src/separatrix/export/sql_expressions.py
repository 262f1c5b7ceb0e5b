"""Expressions are translated to SQL that PostgreSQL, DuckDB and SQLite all read as we do.

The SQL takes a row's cells from the table `t`, and the characters to trim from `CONSTANTS`.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import product

import numpy as np

from separatrix.export.sql_dialects import Dialect
from separatrix.export.sql_grids import Neighbour, neighbours
from separatrix.export.sql_layers import Layers
from separatrix.export.sql_syntax import clipped, identifier, number, string, total
from separatrix.io.spelling import MISSING, NO, YES, level_key, loose_key, match_levels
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
_TO_SHAPE = [*((digit, "NM") for digit in "0123456789"), ("MN", ""), ("M", ""), ("+", "-")]
_NUMBER_SHAPES = [*map("".join, product(("", "-"), ("N", "N.", "N.N", ".N"), ("", "eN", "e-N")))]
_TRUTHS = ("true", "1"), ("false", "0"), ("true", "True"), ("false", "False")


class Translator:
    """A translator's SQL can stand as a factor in a product. A cell it cannot read gives NULL.

    Levels are matched as a table's are, unless they are to be exact, as an estimator's are.
    """

    def __init__(self, layers: Layers, dialect: Dialect, *, are_levels_exact: bool) -> None:
        self._layers, self._dialect, self._grids = layers, dialect, dialect.grids
        self._are_levels_exact = are_levels_exact

    def __call__(self, expression: Expression) -> str:
        match expression:
            case node.Imputed(Input(column, "stored"), default):
                return f"COALESCE({self.cell(column)}, {number(default)})"
            case node.Imputed(source, default):
                return self._if_missing(source.column, number(default), self._value(source))
            case node.IsMissing(source):
                flag = self._if_missing(source.column, "1", "0")
                return self._shared(flag, expression, "is missing", is_cheap=True)
            case node.Logarithm(source):
                value = self._value(source)
                return f"LN(CASE WHEN {value} > 0 THEN {value} END)"
            case node.LookUp(part=""):
                return (self._by_key if self._are_levels_exact else self._by_level)(expression)
            case node.LookUp():
                return self._by_calendar(expression)
            case node.Standardised(operand, centre, slope):
                return f"(({self(operand)} - {number(centre)}) * {number(slope)})"
            case node.Interpolation(operand, knots, values):
                share = partial(self._shared, of=operand)
                x = share(self._as_double(operand), role="value")
                position = self._grids.position(knots, x, partial(share, role="knot"))
                return self._grids.interpolated(
                    values, neighbours(share(position, role="position"))
                )
            case node.Surface(row, column, values):
                axes = map(self._on_axis, (row, column), values.shape, strict=True)
                return self._grids.interpolated(values, *axes)
            case node.Product(left, right):
                return f"({self(left)} * {self(right)})"
            case node.Sum(addends):
                parts = [f"{number(weight)} * {self(each)}" for weight, each in addends]
                return f"({total(parts or ['0'])})"

    def cell(self, column: str) -> str:
        return self._layers.share(_cell(column), column, is_cheap=True)

    def _shared(self, sql: str, of: Expression, role: str, *, is_cheap: bool = False) -> str:
        return self._layers.share(sql, f"{_first_column(of)} {role}", is_cheap=is_cheap)

    def _as_double(self, expression: Expression) -> str:
        return f"CAST({self(expression)} AS DOUBLE PRECISION)"

    def _on_axis(self, operand: Expression, size: int) -> list[Neighbour]:
        """Return the neighbours of a position on a surface's axis. A level has only one."""
        share = partial(self._shared, of=operand)
        if isinstance(operand, node.LookUp) and np.isin(operand.values, range(size)).all():
            return [
                Neighbour(slice(None), share(f"CAST({self(operand)} AS INTEGER)", role="place"))
            ]
        place = clipped(share(self._as_double(operand), role="place"), 0, size - 1)
        return [
            Neighbour(places, share(index, role="index"), weight and share(weight, role="weight"))
            for places, index, weight in neighbours(place)
        ]

    def _text(self, column: str) -> str:
        return self._layers.share(_trimmed(column), f"{column} text", is_cheap=True)

    def _lowered(self, column: str) -> str:
        return self._layers.share(f"LOWER({_trimmed(column)})", f"{column} text", is_cheap=True)

    def _if_missing(self, column: str, then: str, otherwise: str) -> str:
        is_missing = self._is_any_of(self._lowered(column), MISSING)
        return f"CASE WHEN {is_missing} THEN {then} ELSE {otherwise} END"

    def _value(self, source: Input) -> str:
        if source.reading == "date":
            return f"CAST({self._of_date(source.column, 'days')} AS DOUBLE PRECISION)"
        return self._as_number(self._lowered(source.column))

    def _as_number(self, text: str) -> str:
        # SQLite would read other text in part, and the others would abort on it. They share no
        # regular expressions, so the text's shape is found by making each run of digits an N.
        shape = text
        for old, new in _TO_SHAPE:
            shape = f"REPLACE({shape}, '{old}', '{new}')"
        exponent = f"'0' || LTRIM(LTRIM({text}, '+-.0123456789'), 'e+-')"
        # Most cells pass this far quicker test.
        is_plain = f"TRIM({text}, '0123456789') IN ('', '.') AND {text} NOT IN ('', '.')"
        return (
            f"CASE WHEN {is_plain} THEN CAST({text} AS DOUBLE PRECISION) "
            f"WHEN {self._is_any_of(shape, _NUMBER_SHAPES)} "
            f"THEN CASE WHEN CAST({exponent} AS DOUBLE PRECISION) < 290 "
            f"THEN CAST({text} AS DOUBLE PRECISION) END "
            f"ELSE CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END END"
        )

    def _is_any_of(self, text: str, choices: Iterable[str]) -> str:
        listed = ", ".join(map(string, sorted(choices)))
        return self._dialect.is_any_of.format(text=text, choices=listed)

    def _of_date(self, column: str, part: str) -> str:
        """Return a part of an ISO date. Other spellings give NULL, as databases differ on them."""
        text = self._text(column)
        iso = f"CASE WHEN {text} LIKE '____-__-__%' THEN {text} END"
        return self._dialect.dates[part].format(iso)

    def _by_calendar(self, look_up: node.LookUp) -> str:
        values = look_up.values[match_levels(calendar_names(look_up.part), look_up.keys)]
        cases = " ".join(f"WHEN {k} THEN {number(value)}" for k, value in enumerate(values))
        part = self._of_date(look_up.column, look_up.part)
        part = self._shared(part, look_up, look_up.part, is_cheap=True)
        return self._if_missing(look_up.column, "0", f"CASE {part} {cases} END")

    def _by_level(self, look_up: node.LookUp) -> str:
        """Return a CASE that ignores letter case, except among levels that differ only by it."""
        *values, other = look_up.values
        sizes = Counter(key.casefold() for key in look_up.keys)
        exact: list[tuple[str, float]] = []
        loose: list[tuple[str, float]] = []
        levels = zip(look_up.keys, look_up.spellings, _lowered_forms(look_up), values, strict=True)
        for key, seen, forms, value in levels:
            if sizes[key.casefold()] > 1:
                forms = {key, f"{key}.", *(each.strip(_BLANKS) for each in seen)}
                exact += [(form, value) for form in sorted(forms)]
            elif value != other:
                loose += [(form, value) for form in sorted(forms)]
        found = _by_text(self._lowered(look_up.column), loose, number(other))
        return _by_text(self._text(look_up.column), exact, found)

    def _by_key(self, look_up: node.LookUp) -> str:
        """Return a CASE on the very text of a level, or on what a database makes of a code."""
        values = dict(zip(look_up.keys, look_up.values, strict=False))
        codes = {f"{key}.0": values[key] for key in values if key.lstrip("-").isdecimal()}
        codes |= {word: values[key] for word, key in _TRUTHS if key in values}
        text = self._shared(_as_text(look_up.column), look_up, "text", is_cheap=True)
        return _by_text(text, [*(codes | values).items()], number(look_up.values[-1]))


def _first_column(expression: Expression) -> str:
    """Return a column that the expression reads, after which its values can be named."""
    match expression:
        case node.Imputed(source) | node.IsMissing(source) | node.Logarithm(source):
            return source.column
        case node.LookUp(column):
            return column
        case node.Sum(addends):
            return _first_column(addends[0][1]) if addends else ""
        case node.Standardised(x) | node.Interpolation(x) | node.Surface(x) | node.Product(x):
            return _first_column(x)


def _cell(column: str) -> str:
    return f"t.{identifier(column)}"


def _as_text(column: str) -> str:
    return f"COALESCE(CAST({_cell(column)} AS TEXT), '')"


def _trimmed(column: str) -> str:
    return f"TRIM({_as_text(column)}, c.blanks)"


def _by_text(text: str, values: list[tuple[str, float]], otherwise: str) -> str:
    cases = " ".join(f"WHEN {string(form)} THEN {number(value)}" for form, value in values)
    return f"CASE {text} {cases} ELSE {otherwise} END" if cases else otherwise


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
