"""From a file to a model and an honest account of it: choose, test once, and refit."""

import warnings
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from separatrix.estimators.base.monitor import SeparationWarning
from separatrix.io.readers.formats import LIBSVM_TARGET
from separatrix.io.readers.input_file import Hints
from separatrix.io.readers.partitions import Partition
from separatrix.io.readers.sources import DEMO, DEMO_TARGET, read_whole
from separatrix.io.spelling import listed
from separatrix.io.table import Style, Table, TableError
from separatrix.tabular.evaluation import FindDrift, HeldOutFile, Tested
from separatrix.tabular.examples import Examples, Roles, examples_of
from separatrix.tabular.metrics import Predictions, assess, mean_costs
from separatrix.tabular.model import TableModel
from separatrix.tabular.predictor import Predictor, labelled_rows
from separatrix.tabular.splitting import fingerprints
from separatrix.tabular.targets import unlabelled


def study(
    model: TableModel,
    source: str,
    roles: Roles,
    hints: Hints,
    style: Style,
    test_source: str | None,
    find_drift: FindDrift,
    announce: Callable[[str], None],
    pieces: list[Partition] | None = None,
) -> tuple[Examples, Predictions]:
    """Fit the model, and leave what was found in its `study_`. Return its rows, and its test.

    With the source's `pieces`, the work goes to the current cluster, and the rows are a sample.
    """
    model._validate_params()
    announce("Reading")
    given = (style.decimal, style.date_order)
    named = hints._replace(names=tuple(filter(None, roles)))
    table = read_whole(source, named, style) if pieces is None else next(pieces[0].tables(style))
    roles = roles._replace(target=roles.target or _own_target(source, table))
    n_rows = len(table) if pieces is None else sum(piece.n_rows for piece in pieces)

    def read_test() -> HeldOutFile | None:
        if test_source is None:
            return None
        usual, own = Style.given(*given, asdict(style)), hints._replace(names=(str(roles.target),))
        return HeldOutFile(read_whole(test_source, own, usual), find_drift)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if pieces is not None:
            from separatrix.tabular.at_scale import study_at_scale  # which needs Dask

            examples, (found, guesses) = study_at_scale(
                model, pieces, roles, style, read_test(), announce
            )
        else:
            examples = examples_of(model, labelled_rows(table, str(roles.target)), *roles)
            if (test := read_test()) is None:
                found, guesses = _test_on_a_fifth(model, examples, announce)
            else:
                found, guesses = _test_on(test, model, examples, roles)
    table = examples.table
    separations = [each for each in caught if each.category is SeparationWarning]
    for warning in caught:
        if warning not in separations[:-1]:  # the last is the saved model's
            table.note(str(warning.message))
    if model.cost is not None:
        found["cost"] = mean_costs(guesses, model.cost)
    model.source_ = {"header": table.has_header, "width": len(table.columns)}
    habits = "separator", "decimal", "date_order", "encoding"
    model.source_ |= {name: getattr(style, name) for name in habits}
    model.notes_ = list(table.notes)
    model.study_ = {"rows": n_rows, "saved_rows": len(examples.rows), **found}
    return examples, guesses


def _own_target(source: str, table: Table) -> str:
    if source == DEMO or table.matrix is not None:
        return DEMO_TARGET if source == DEMO else LIBSVM_TARGET
    names = listed([repr(column.name[:60]) for column in table.columns], 40)
    raise TableError(f"Name the column to predict with --target. The columns are {names}.")


def _test_on_a_fifth(
    model: TableModel, examples: Examples, announce: Callable[[str], None]
) -> Tested:
    train, test = examples.splitter.test_split(examples.rows)
    best, predictor = model.tune(examples, train), Predictor(model)
    weights = np.ones(len(test)) if examples.weights is None else examples.weights[test]
    guesses = predictor.guesses(examples.table, examples.target.values[test], weights, test)
    found = assess(guesses, predictor.constant(guesses), examples.splitter.units[test])
    announce("Refitting on all rows")
    model.refit(best, examples, examples.rows)
    return found | {"training_rows": len(train)}, guesses


def _test_on(test: HeldOutFile, model: TableModel, examples: Examples, roles: Roles) -> Tested:
    table, other = examples.table, test.table
    kinds = test.check(model, examples)
    model.tune(examples, examples.rows)
    found, guesses = test.score(model, examples, roles)
    labelled = other.take(np.flatnonzero(~unlabelled(other, other.find(examples.target.name))))
    is_seen = np.isin(fingerprints(labelled, kinds), fingerprints(table, kinds))
    if is_seen.any():
        table.note(f"{is_seen.sum():,} of {len(is_seen):,} test rows repeat a training row.")
    group = other.get(roles.group or "")
    if group and (
        shared := set(group.levels.keys) & set(table.find(group.name).levels.keys) - {""}
    ):
        table.note(f"{len(shared):,} of the test file's groups are in the training file too.")
    counts = {"training_rows": len(examples.rows), "repeated_rows": int(is_seen.sum())}
    return found | counts, guesses
