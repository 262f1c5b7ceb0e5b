"""A linear table model is written as one SELECT."""

from collections.abc import Iterator, Sequence

from separatrix.export import sql_expressions as sql
from separatrix.export.links import inverse_link
from separatrix.export.sql_expressions import identifier, number
from separatrix.runtime.arrays import Floats
from separatrix.tabular import effects
from separatrix.tabular.links import link_of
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
        kind = type(model).__name__
        raise TypeError(f"Cannot export {kind} to SQL: that takes a linear TableModel.")
    if not effects.is_linear(model):
        raise ValueError(f"Cannot export model {model.model_!r} to SQL: it is not linear.")
    if dialect not in sql.DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(sql.DIALECTS)}; got {dialect!r}.")
    keep = [keep] if isinstance(keep, str) else keep
    inner = [f"{sql.cell(column)} AS k{k}" for k, column in enumerate(keep)]
    for k, (coef, intercept) in enumerate(zip(*effects.on_features(model), strict=True)):
        base = f"CAST({number(intercept)} AS DOUBLE PRECISION)"
        inner.append(f"{sql.total([base, *_shares(model.encoders_, coef, dialect)])} AS s{k}")
    rows = ".".join(map(identifier, table.split(".")))
    scores = _select(inner, f"{rows} AS t CROSS JOIN {sql.CONSTANTS}")
    outer = [f"k{k} AS {identifier(column)}" for k, column in enumerate(keep)]
    inverse = inverse_link(model.estimator_, "SQL").sql
    if model.n_classes_:
        names = ["0", "s0"] if model.n_classes_ == 2 else [f"s{k}" for k in range(model.n_classes_)]
        outer += _class_columns(model, names, inverse(names))
    else:
        outer.append(f"{inverse(['s0'])[0]} AS prediction")
    if link_of(model.estimator_).name != "identity":
        # A limit keeps the planner from working out each score again at every mention.
        scores += "\nLIMIT 9223372036854775807 OFFSET 0"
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
            yield sql.translate(expression, dialect)


def _class_columns(model: TableModel, scores: list[str], probabilities: list[str]) -> list[str]:
    """Return the columns of the predicted class and of each class's probability."""
    names = class_names(model.classes_)
    is_text = model.classes_.dtype.kind not in "biuf"
    labels = [sql.string(name) if is_text else name.upper() for name in names]
    if model.threshold_ is None:
        rivals = ((own, scores[k + 1 :]) for k, own in enumerate(scores[:-1]))
        wins = [" AND ".join(f"{own} >= {other}" for other in rest) for own, rest in rivals]
    else:
        test = ">=" if model.positive_ == 0 else "<"
        wins = [f"{probabilities[model.positive_]} {test} {number(model.threshold_)}"]
    cases = " ".join(f"WHEN {win} THEN {label}" for win, label in zip(wins, labels, strict=False))
    headings = (identifier(f"probability_{name}") for name in names)
    columns = map(" AS ".join, zip(probabilities, headings, strict=True))
    return [f"CASE {cases} WHEN s0 IS NOT NULL THEN {labels[-1]} END AS prediction", *columns]
