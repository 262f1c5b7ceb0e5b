"""From a file to a model and an honest account of it: choose, test once, and refit."""

import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from separatrix.tables.examples import examples_of
from separatrix.tables.kinds import LEFT_OUT
from separatrix.tables.metrics import assess
from separatrix.tables.model import TableModel
from separatrix.tables.predictor import Predictor, labelled_rows
from separatrix.tables.reading.formats import LIBSVM_TARGET
from separatrix.tables.reading.layout import Hints
from separatrix.tables.reading.sources import DEMO, DEMO_TARGET, read_whole
from separatrix.tables.spelling import listed
from separatrix.tables.table import Style, Table, TableError


class Roles(NamedTuple):
    """Names of columns."""

    target: str | None
    weights: str | None = None
    group: str | None = None
    time: str | None = None


def study(
    model: TableModel,
    source: str,
    roles: Roles,
    hints: Hints,
    style: Style,
    test_source: str | None = None,
    announce: Callable[[str], None] = lambda stage: None,
) -> None:
    """Fit the model, and leave what was found in its `study_`."""
    model._validate_params()
    announce("Reading")
    given = style.decimal, style.date_order
    whole = read_whole(source, hints._replace(names=tuple(filter(None, roles))), style)
    target = roles.target or _own_target(source, whole)
    table = labelled_rows(whole, target)
    examples = examples_of(model, table, target, roles.weights, roles.group, roles.time)
    if test_source is None:
        train, test = examples.splitter.test_split(examples.rows)
    else:
        train = examples.rows
        other = read_whole(
            test_source, hints._replace(names=(target,)), Style.given(*given, asdict(style))
        )
        for name in (
            target,
            *(
                kind.name
                for kind in examples.kinds(model, train)
                if kind.kind not in (LEFT_OUT, "numbered")
            ),
        ):
            if other.get(name) is None:
                raise TableError(f"The test file lacks column {name!r}. {other.hint(name)}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        best = model.tune(examples, train)
        predictor = Predictor(model)
        if test_source is None:
            weights = np.ones(len(test)) if examples.weights is None else examples.weights[test]
            guesses = predictor.guesses(table, examples.target.values[test], weights, test)
            found = assess(guesses, predictor.constant(guesses), examples.splitter.units[test])
            announce("Refitting on all rows")
            model.refit(best, examples, examples.rows)
        else:
            try:
                found = predictor.evaluate(
                    other, target, roles.weights if other.get(roles.weights or "") else None
                )
            except TableError as error:
                raise TableError(f"In the test file: {error}") from error
            table.notes += [f"Test file: {note}" for note in other.notes if note not in table.notes]
    for warning in caught:
        table.note(str(warning.message))
    model.notes_ = list(table.notes)
    model.source_ = {"header": table.has_header, "width": len(table.columns)}
    model.source_ |= {name: getattr(style, name) for name in ("separator", "decimal", "date_order")}
    model.study_ = {"rows": len(whole), "training_rows": len(train), **found}
    model.study_["saved_rows"] = len(examples.rows)


def _own_target(source: str, table: Table) -> str:
    if source == DEMO or table.matrix is not None:
        return DEMO_TARGET if source == DEMO else LIBSVM_TARGET
    names = listed([repr(column.name[:60]) for column in table.columns], 40)
    raise TableError(f"Name the column to predict with --target. The columns are {names}.")
