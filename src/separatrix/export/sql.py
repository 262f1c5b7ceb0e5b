"""A linear or additive model of named columns is written as one SELECT."""

from collections.abc import Sequence

from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.export.formula import formulas_of, limits_of
from separatrix.export.links import inverse_link
from separatrix.export.sql_dialects import ALL_ROWS, DIALECTS
from separatrix.export.sql_expressions import CONSTANTS, Translator
from separatrix.export.sql_layers import Layers, fenced, select
from separatrix.export.sql_syntax import clipped, identifier, number, string, total
from separatrix.tabular import effects
from separatrix.tabular.model import TableModel
from separatrix.tabular.targets import class_names

MARK = rb"\A-- Made by separatrix"


def to_sql(
    model: TableModel | AdditiveModel,
    table: str = "data",
    *,
    dialect: str = "postgresql",
    keep: Sequence[str] = (),
) -> str:
    """Return one SELECT that gives a linear or additive model's predictions for a table's rows.

    Parameters
    ----------
    model : TableModel, AdditiveClassifier or AdditiveRegressor
        It must have no column of free text.
    table : str, default="data"
        A table or view with the model's columns. A dot sets off its schema.
    dialect : {"postgresql", "duckdb", "sqlite"}, default="postgresql"
        Without dates, "postgresql" runs on all three. "duckdb" makes curves quicker there.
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
    if not isinstance(model, TableModel | AdditiveModel):
        kind = type(model).__name__
        raise TypeError(f"Cannot export {kind} to SQL: only a TableModel or an additive model.")
    check_is_fitted(model)
    if isinstance(model, TableModel) and not effects.is_linear(model):
        raise ValueError(f"Cannot export model {model.model_!r} to SQL: it is not linear.")
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}; got {dialect!r}.")
    keep, own = [keep] if isinstance(keep, str) else keep, DIALECTS[dialect]
    layers = Layers(own.layer_limit)
    translate = Translator(layers, own, are_levels_exact=isinstance(model, AdditiveModel))
    inner = [f"{translate.cell(column)} AS k{k}" for k, column in enumerate(keep)]
    for k, (intercept, shares) in enumerate(formulas_of(model, "SQL")):
        base = f"CAST({number(intercept)} AS DOUBLE PRECISION)"
        inner.append(f"{total([base, *map(translate, shares)])} AS s{k}")
    rows = ".".join(map(identifier, table.split(".")))
    start, scores = layers.around(inner, f"{rows} AS t CROSS JOIN {CONSTANTS}")
    outputs = _outputs(model)
    if outputs != ["s0 AS prediction"]:
        scores = fenced(scores, ALL_ROWS)
    kept = [f"k{k} AS {identifier(column)}" for k, column in enumerate(keep)]
    return f"-- Made by separatrix\n{start}{select(kept + outputs, f'({scores}) AS scores')}\n"


def _outputs(model: TableModel | AdditiveModel) -> list[str]:
    """Return the columns that follow from the scores, which are named s0, s1 and so on."""
    inverse = inverse_link(model.estimator_, "SQL").sql
    if not (count := len(getattr(model, "classes_", ()))):
        return [f"{inverse([clipped('s0', *limits_of(model))])[0]} AS prediction"]
    scores = ["0", "s0"] if count == 2 else [f"s{k}" for k in range(count)]
    return _class_columns(model, scores, inverse(scores))


def _class_columns(
    model: TableModel | AdditiveModel, scores: list[str], probabilities: list[str]
) -> list[str]:
    """Return the columns of the predicted class and of each class's probability."""
    names = class_names(model.classes_)
    is_text = model.classes_.dtype.kind not in "biuf"
    labels = [string(name) if is_text else name.upper() for name in names]
    if (threshold := getattr(model, "threshold_", None)) is None:
        rivals = ((own, scores[k + 1 :]) for k, own in enumerate(scores[:-1]))
        wins = [" AND ".join(f"{own} >= {other}" for other in rest) for own, rest in rivals]
    else:
        test = ">=" if model.positive_ == 0 else "<"
        wins = [f"{probabilities[model.positive_]} {test} {number(threshold)}"]
    cases = " ".join(f"WHEN {win} THEN {label}" for win, label in zip(wins, labels, strict=False))
    headings = (identifier(f"probability_{name}") for name in names)
    columns = map(" AS ".join, zip(probabilities, headings, strict=True))
    return [f"CASE {cases} WHEN s0 IS NOT NULL THEN {labels[-1]} END AS prediction", *columns]
