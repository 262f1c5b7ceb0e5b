"""A linear table model as one SELECT."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from separatrix.io.dates import calendar_names
from separatrix.io.spelling import MISSING, NO, YES, level_key, loose_key, match_levels
from separatrix.runtime.arrays import Floats
from separatrix.tabular import effects
from separatrix.tabular.encoders import Category, Number, Numbered, Text, width_of
from separatrix.tabular.model import TableModel
from separatrix.tabular.targets import class_names

MARK = rb"\A-- Made by separatrix"
# What Python trims from a cell's ends, or passes over there.
_BLANKS = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\u200b\ufeff"
# Editors change a bare carriage return, and the databases share no function that gives one. To
# SQLite this E is the column, and to the others it starts an escaped string.
_RETURN = r"(SELECT E'\r' FROM (SELECT CAST(X'0D' AS TEXT) AS e) AS r)"
_SHAPES = [
    f"{s}{m}{e}" for s in ("", "-") for m in ("N", "N.", "N.N", ".N") for e in ("", "eN", "e-N")
]
_STANDARD = {
    "days": "EXTRACT(EPOCH FROM CAST({} AS TIMESTAMP)) / 86400e0",
    "month": "EXTRACT(MONTH FROM CAST({} AS TIMESTAMP)) - 1",
    "weekday": "EXTRACT(ISODOW FROM CAST({} AS TIMESTAMP)) - 1",
    "hour": "EXTRACT(HOUR FROM CAST({} AS TIMESTAMP))",
}
DIALECTS = {
    "postgresql": _STANDARD,
    "duckdb": _STANDARD,
    "sqlite": {
        "days": "STRFTIME('%s', {}) / 86400e0",
        "month": "STRFTIME('%m', {}) - 1",
        "weekday": "(STRFTIME('%w', {}) + 6) % 7",
        "hour": "STRFTIME('%H', {}) + 0",
    },
}


def to_sql(
    model: Any, table: str = "data", *, dialect: str = "postgresql", keep: Sequence[str] = ()
) -> str:
    """One SELECT that gives a linear `TableModel`'s predictions for every row of a table.

    Parameters
    ----------
    model : TableModel
        With no column of free text.
    table : str, default="data"
        A table or view with the model's columns. A dot sets off its schema.
    dialect : {"postgresql", "duckdb", "sqlite"}, default="postgresql"
        They differ only for dates.
    keep : list of str, default=()
        Columns to pass through, such as an id.

    Returns
    -------
    str
        Its columns are those kept, ``prediction``, and for each class ``probability_CLASS``.

    Examples
    --------
    >>> import sqlite3
    >>> from separatrix import TableModel, to_sql
    >>> model = TableModel("ols").fit({"x": [1, 2, 3, 4, 5]}, [3.5, 5.5, 7.5, 9.5, 11.5])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE data AS SELECT 10 AS x")
    >>> round(database.execute(to_sql(model)).fetchone()[0], 9)
    21.5
    >>> database.close()
    """
    if not isinstance(model, TableModel):
        raise TypeError(
            f"Cannot export {type(model).__name__} to SQL: that takes a linear TableModel."
        )
    if not effects.is_linear(model):
        raise ValueError(f"Cannot export model {model.model_!r} to SQL: it is not linear.")
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}; got {dialect!r}.")
    keep, (coef, intercept) = [keep] if isinstance(keep, str) else keep, effects.plane(model)
    inner = [f"t.{_name(column)} AS k{k}" for k, column in enumerate(keep)]
    for k, (row, level) in enumerate(zip(coef, intercept, strict=True)):
        terms = [
            f"CAST({_number(level)} AS DOUBLE PRECISION)",
            *_terms(model, row, DIALECTS[dialect]),
        ]
        inner.append(f"{_sum(terms)} AS s{k}")
    blanks = _text(_BLANKS.replace("\r", ""))
    constants = f"(SELECT {blanks} || {_RETURN} AS blanks LIMIT 1) AS c"
    source = _select(inner, f"{'.'.join(map(_name, table.split('.')))} AS t CROSS JOIN {constants}")
    outer = [f"k{k} AS {_name(column)}" for k, column in enumerate(keep)]
    outer += _classes(model) if model.n_classes_ else ["s0 AS prediction"]
    # A limit keeps the planner from working out each score again at every mention.
    source += "\nLIMIT 9223372036854775807 OFFSET 0" * bool(model.n_classes_)
    return f"-- Made by separatrix\n{_select(outer, f'({source}) AS scores')}\n"


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def _name(name: str) -> str:
    return _quoted(name, '"')


def _text(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"Cannot export {text!r} to SQL, which has no way to write a NUL.")
    return mark + text.replace(mark, 2 * mark) + mark


def _number(value: float) -> str:
    """An exponent makes it a float, where DuckDB would take a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


def _sum(terms: list[str]) -> str:
    """In brackets of fifty, since SQLite limits an expression's depth."""
    if len(terms) > 50:
        return _sum([f"({_sum(terms[k : k + 50])})" for k in range(0, len(terms), 50)])
    return "\n    + ".join(terms)


def _any_of(cell: str, texts: Iterable[str]) -> str:
    return f"{cell} IN ({', '.join(map(_text, sorted(texts)))})"


def _terms(model: TableModel, coef: Floats, dates: dict[str, str]) -> Iterable[str]:
    start = 0
    for encoder in model.encoders_:
        own, start = coef[start : start + width_of(encoder)], start + width_of(encoder)
        if isinstance(encoder, Text):
            raise ValueError(f"Cannot export column {encoder.column!r} to SQL: it is free text.")
        if isinstance(encoder, Numbered):
            for name, value in zip(encoder.terms(), own * encoder.slopes, strict=True):
                yield from [f"{_number(value)} * COALESCE(t.{_name(name)}, 0)"] * bool(value)
        elif own.any():
            cell = f"t.{_name(encoder.column)}"
            yield (_of_number if isinstance(encoder, Number) else _of_level)(
                encoder, own, cell, dates
            )


def _trimmed(cell: str) -> str:
    return f"TRIM(COALESCE(CAST({cell} AS TEXT), ''), c.blanks)"


def _unless_missing(cell: str, instead: str, value: str) -> str:
    is_missing = _any_of(f"LOWER({_trimmed(cell)})", MISSING)
    return f"CASE WHEN {is_missing} THEN {instead} ELSE {value} END"


def _as_number(cell: str) -> str:
    """NULL for other text, which SQLite would read in part, and the others would abort on.

    They share no regular expressions, so each run of digits is replaced by an N.
    """
    text = shape = f"LOWER({_trimmed(cell)})"
    for old, new in [*((digit, "NM") for digit in "0123456789"), ("MN", ""), ("M", ""), ("+", "-")]:
        shape = f"REPLACE({shape}, '{old}', '{new}')"
    exponent = f"CAST('0' || LTRIM(LTRIM({text}, '+-.0123456789'), 'e+-') AS DOUBLE PRECISION)"
    return (
        f"CASE WHEN {_any_of(shape, _SHAPES)} "
        f"THEN CASE WHEN {exponent} < 290 THEN CAST({text} AS DOUBLE PRECISION) END "
        f"ELSE CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END END"
    )


def _as_date(cell: str) -> str:
    """NULL for another spelling, which each database would read in its own way."""
    return f"CASE WHEN {_trimmed(cell)} LIKE '____-__-__%' THEN {_trimmed(cell)} END"


def _of_number(encoder: Any, coef: Floats, cell: str, dates: dict[str, str]) -> str:
    slope, days = coef[0] * encoder.slope, dates["days"].format(_as_date(cell))
    value = f"CAST({days} AS DOUBLE PRECISION)" if encoder.is_date else _as_number(cell)
    instead = slope * (encoder.median - encoder.mean) + coef[1:].sum()
    return _unless_missing(
        cell, _number(instead), f"{_number(slope)} * ({value} - {_number(encoder.mean)})"
    )


def _of_level(encoder: Any, coef: Floats, cell: str, dates: dict[str, str]) -> str:
    values = np.append(coef, 0.0)[encoder.features]
    if encoder.part:
        places = match_levels(calendar_names(encoder.part), encoder.keys)
        whens = " ".join(
            f"WHEN {k} THEN {_number(values[place])}" for k, place in enumerate(places)
        )
        part = dates[encoder.part].format(_as_date(cell))
        return _unless_missing(cell, "0", f"CASE {part} {whens} END")
    sizes = Counter(key.casefold() for key in encoder.keys)
    exact, loose = list[str](), list[str]()
    for key, seen, forms, value in zip(
        encoder.keys, encoder.spellings, _spellings(encoder), values, strict=False
    ):
        if sizes[key.casefold()] > 1:
            forms = {key, f"{key}.", *(each.strip(_BLANKS) for each in seen)}
            exact += [f"WHEN {_text(form)} THEN {_number(value)}" for form in sorted(forms)]
        elif value != values[-1]:
            loose += [f"WHEN {_text(form)} THEN {_number(value)}" for form in sorted(forms)]
    found = _number(values[-1])
    for text, cases in ((f"LOWER({_trimmed(cell)})", loose), (_trimmed(cell), exact)):
        found = f"CASE {text} {' '.join(cases)} ELSE {found} END" if cases else found
    return found


def _spellings(encoder: Category) -> list[set[str]]:
    """For each level, what a database may make of it. SQLite lowers ASCII letters alone."""
    found, guesses = [set[str]() for _ in encoder.keys], MISSING | YES | NO
    for own, key, seen in zip(found, encoder.keys, encoder.spellings, strict=True):
        for form in (*(each.strip(_BLANKS) for each in seen), key, key.upper(), key.capitalize()):
            own |= {form.lower(), "".join(c.lower()[0] for c in form)}
            own.add("".join(c.lower() if c.isascii() else c for c in form))
        loose = loose_key(key.casefold())
        guesses |= {f"{key.casefold()}.", loose, f"{loose}.0"}
    texts = sorted(guesses)
    for text, place in zip(
        texts, match_levels([*map(level_key, texts)], encoder.keys), strict=True
    ):
        if place >= 0:
            found[place].add(text)
    return found


def _exp(power: str) -> str:
    """PostgreSQL makes an error of overflow and underflow."""
    return f"EXP(CASE WHEN {power} > 600 THEN 600 WHEN {power} < -600 THEN -600 ELSE {power} END)"


def _classes(model: TableModel) -> list[str]:
    names, kind = class_names(model.classes_), model.classes_.dtype.kind
    spell: Callable[[str], str] = str.upper if kind in "biuf" else _text
    labels, scores = [*map(spell, names)], [f"s{k}" for k in range(len(names))]
    scores = ["0", "s0"] if len(names) == 2 else scores
    chances = [
        f"1 / ({_sum(['1', *(_exp(f'{other} - {own}') for other in scores if other != own)])})"
        for own in scores
    ]
    if model.threshold_ is None:
        wins = [
            " AND ".join(f"{own} >= {other}" for other in scores[k + 1 :])
            for k, own in enumerate(scores[:-1])
        ]
    else:
        test = ">=" if model.positive_ == 0 else "<"
        wins = [f"{chances[model.positive_]} {test} {_number(model.threshold_)}"]
    cases = " ".join(f"WHEN {win} THEN {label}" for win, label in zip(wins, labels, strict=False))
    columns = [
        f"{chance} AS {_name(f'probability_{name}')}"
        for chance, name in zip(chances, names, strict=True)
    ]
    return [f"CASE {cases} WHEN s0 IS NOT NULL THEN {labels[-1]} END AS prediction", *columns]
