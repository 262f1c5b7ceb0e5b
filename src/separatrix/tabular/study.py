"""A study takes a file to a model and an honest account of it: choose, test once, and refit."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from separatrix.estimators.base.monitor import SeparationWarning
from separatrix.estimators.base.validation import check_parameters
from separatrix.io.kinds import Kind, needed_columns
from separatrix.io.readers.formats import LIBSVM_TARGET
from separatrix.io.readers.input_file import Hints
from separatrix.io.readers.sources import DEMO, DEMO_TARGET, read_whole
from separatrix.io.spelling import listed
from separatrix.io.table import Style, Table, TableError
from separatrix.tabular.account import Account
from separatrix.tabular.examples import Examples, Roles, examples_of
from separatrix.tabular.metrics import Predictions, mean_costs
from separatrix.tabular.model import TableModel
from separatrix.tabular.predictor import Predictor, labelled_rows
from separatrix.tabular.request import request_of
from separatrix.tabular.splitting import fingerprints
from separatrix.tabular.targets import unlabelled
from separatrix.tabular.tuning import weights_at

Tested = tuple[Account, Predictions]  # A test gives scores, and the predictions behind them.


@dataclass
class Study:
    """A study fits a model to a file that is read into memory, and tests it."""

    model: TableModel
    source: str
    test_source: str | None  # If there is none, a fifth of the rows are held out.
    roles: Roles
    hints: Hints
    style: Style
    find_drift: Callable[[TableModel, Table], list[str]]
    announce: Callable[[str], None]

    def run(self) -> tuple[Examples, Predictions]:
        """Fit the model, and leave the findings in its `study_`. Return its rows and its test."""
        model, asked = self.model, replace(self.style)
        check_parameters(model)
        request_of(model)  # It raises at a contradiction, before a large file is read.
        self.announce("Reading")
        table, n_rows = self._read()
        self.roles = self.roles._replace(target=self.roles.target or self._own_target(table))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            examples = self._examples(table)
            if self.test_source is None:
                found, predictions = self._test_on_a_fifth(examples)
            else:
                hints = self.hints._replace(names=(str(self.roles.target),))
                test = read_whole(self.test_source, hints, replace(asked, usual=asdict(self.style)))
                found, predictions = self._test_on(test, examples)
        table = examples.table
        separations = [each for each in caught if each.category is SeparationWarning]
        for warning in caught:
            if warning not in separations[:-1]:  # The last is the saved model's.
                table.note(str(warning.message))
        if model.cost is not None:
            found["cost"] = mean_costs(predictions, model.cost)
        model.source_ = {"header": table.has_header, "width": len(table.columns)}
        habits = "separator", "decimal", "date_order", "encoding"
        model.source_ |= {name: getattr(self.style, name) for name in habits}
        model.notes_ = list(table.notes)
        model.study_ = {"rows": n_rows, "saved_rows": len(examples.rows), **found}
        return examples, predictions

    def _read(self) -> tuple[Table, int]:
        """Return the source's rows, or the first of them, and how many it has in all."""
        hints = self.hints._replace(names=tuple(filter(None, (*self.roles, self.model.exposure))))
        table = read_whole(self.source, hints, self.style)
        return table, len(table)

    def _own_target(self, table: Table) -> str:
        if self.source == DEMO or table.matrix is not None:
            return DEMO_TARGET if self.source == DEMO else LIBSVM_TARGET
        names = listed([repr(column.name[:60]) for column in table.columns], 40)
        raise TableError(f"Name the column to predict with --target. The columns are {names}.")

    def _examples(self, table: Table) -> Examples:
        return examples_of(self.model, labelled_rows(table, str(self.roles.target)), *self.roles)

    def _test_on_a_fifth(self, examples: Examples) -> Tested:
        train, test = examples.splitter.test_split(examples.rows)
        best, predictor = self.model.tune(examples, train), Predictor(self.model)
        weights = weights_at(examples.weights, np.arange(len(examples.table)))
        held_out = predictor.predictions(examples.table, examples.target.values, weights).take(test)
        found = predictor.scores(held_out, examples.splitter.units[test])
        self.announce("Refitting on all rows")
        self.model.refit(best, examples, examples.rows)
        return found | {"training_rows": len(train)}, held_out

    def _test_on(self, test: Table, examples: Examples) -> Tested:
        """Fit to all the examples and test on another file, which is checked first."""
        kinds = examples.kinds(self.model, examples.rows)
        for name in (examples.target.name, *needed_columns(kinds)):
            if test.get(name) is None:
                raise TableError(f"The test file lacks column {name!r}. {test.hint(name)}")
        self._fit_to_all(examples)
        target = self.roles.target
        try:
            weights = self.roles.weights if test.get(self.roles.weights or "") else None
            found, predictions, rows = Predictor(self.model).evaluate(test, target, weights)
        except TableError as error:
            raise TableError(f"In the test file: {error}") from error
        notes, own = examples.table.notes, test.notes + self.find_drift(self.model, rows)
        notes += [f"Test file: {note}" for note in own if note not in notes]
        return found | self._counts(test, examples, kinds), predictions

    def _fit_to_all(self, examples: Examples) -> None:
        self.model.tune(examples, examples.rows)

    def _counts(self, test: Table, examples: Examples, kinds: list[Kind]) -> dict[str, int]:
        """Count the training rows and the test rows that repeat them, and note any overlap."""
        table = examples.table
        labelled = test.take(np.flatnonzero(~unlabelled(test, test.find(examples.target.name))))
        is_seen = np.isin(fingerprints(labelled, kinds), fingerprints(table, kinds))
        if is_seen.any():
            table.note(f"{is_seen.sum():,} of {len(is_seen):,} test rows repeat a training row.")
        group = test.get(self.roles.group or "")
        shared = group and set(group.levels.keys) & set(table.find(group.name).levels.keys) - {""}
        if shared:
            table.note(f"{len(shared):,} of the test file's groups are in the training file too.")
        return {"training_rows": len(examples.rows), "repeated_rows": int(is_seen.sum())}
