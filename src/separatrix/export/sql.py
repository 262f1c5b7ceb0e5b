"""A linear table model as one SELECT."""

from collections.abc import Iterator, Sequence

from separatrix.export.sql_expressions import (
    CONSTANTS,
    DIALECTS,
    cell,
    identifier,
    number,
    string,
    total,
    translate,
)
from separatrix.runtime.arrays import Floats
from separatrix.tabular import effects
from separatrix.tabular.model import TableModel
from separatrix.tabular.targets import class_names
from separatrix.terms.base import Term, by_term
from separatrix.terms.expression import NoExpression

MARK = rb"\A-- Made by separatrix"


def to_sql(
    model: TableModel, table: str = "data", *, dialect: str = "postgresql", keep: Sequence[str] = ()
) -> str:
    """Return one SELECT that gives a linear `TableModel`'s predictions for each row of a table.

    Parameters
    ----------
    model : TableModel
        It must have no column of free text.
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
    keep = [keep] if isinstance(keep, str) else keep
    inner = [f"{cell(column)} AS k{k}" for k, column in enumerate(keep)]
    for k, (coef, intercept) in enumerate(zip(*effects.on_features(model), strict=True)):
        base = f"CAST({number(intercept)} AS DOUBLE PRECISION)"
        inner.append(f"{total([base, *_shares(model.encoders_, coef, dialect)])} AS s{k}")
    rows = ".".join(map(identifier, table.split(".")))
    scores = _select(inner, f"{rows} AS t CROSS JOIN {CONSTANTS}")
    outer = [f"k{k} AS {identifier(column)}" for k, column in enumerate(keep)]
    if model.n_classes_:
        outer += _class_columns(model)
        # A limit keeps the planner from working out each score again at every mention.
        scores += "\nLIMIT 9223372036854775807 OFFSET 0"
    else:
        outer.append("s0 AS prediction")
    return f"-- Made by separatrix\n{_select(outer, f'({scores}) AS scores')}\n"


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def _shares(terms: list[Term], coef: Floats, dialect: str) -> Iterator[str]:
    """Yield the share of the score of each term that has any."""
    for term, own in by_term(terms, coef):
        try:
            expression = term.expression(own)
        except NoExpression as reason:
            raise ValueError(f"Cannot export column {term.name!r} to SQL: {reason}.") from None
        if own.any():
            yield translate(expression, dialect)


def _exp(power: str) -> str:
    """Return a bounded exponential, since PostgreSQL makes an error of overflow and underflow."""
    return f"EXP(CASE WHEN {power} > 600 THEN 600 WHEN {power} < -600 THEN -600 ELSE {power} END)"


def _class_columns(model: TableModel) -> list[str]:
    """Return the prediction and each class's probability, from the scores s0, s1 and so on."""
    names = class_names(model.classes_)
    is_text = model.classes_.dtype.kind not in "biuf"
    labels = [string(name) if is_text else name.upper() for name in names]
    scores = ["0", "s0"] if len(names) == 2 else [f"s{k}" for k in range(len(names))]
    probabilities = [
        f"1 / ({total(['1', *(_exp(f'{other} - {own}') for other in scores if other != own)])})"
        for own in scores
    ]
    if model.threshold_ is None:
        wins = [
            " AND ".join(f"{own} >= {other}" for other in scores[k + 1 :])
            for k, own in enumerate(scores[:-1])
        ]
    else:
        test = ">=" if model.positive_ == 0 else "<"
        wins = [f"{probabilities[model.positive_]} {test} {number(model.threshold_)}"]
    cases = " ".join(f"WHEN {win} THEN {label}" for win, label in zip(wins, labels, strict=False))
    columns = [
        f"{probability} AS {identifier(f'probability_{name}')}"
        for probability, name in zip(probabilities, names, strict=True)
    ]
    return [f"CASE {cases} WHEN s0 IS NOT NULL THEN {labels[-1]} END AS prediction", *columns]
