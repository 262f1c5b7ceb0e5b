"""Testing a model on a second file, whether it was fitted in memory or on a cluster."""

from collections.abc import Callable
from typing import Any, NamedTuple

from separatrix.io.kinds import LEFT_OUT, Kind
from separatrix.io.table import Table, TableError
from separatrix.tabular.examples import Examples, Roles
from separatrix.tabular.metrics import Predictions
from separatrix.tabular.model import TableModel
from separatrix.tabular.predictor import Predictor

Tested = tuple[dict[str, Any], Predictions]  # the scores, as JSON would hold them, and their rows
FindDrift = Callable[[TableModel, Table], list[str]]


class HeldOutFile(NamedTuple):
    """A file of test rows, and a function that names its columns that are unlike training."""

    table: Table
    find_drift: FindDrift

    def check(self, model: TableModel, examples: Examples) -> list[Kind]:
        """Raise if the file lacks a column that the model will need. Return the columns' kinds."""
        kinds = examples.kinds(model, examples.rows)
        needed = [each.name for each in kinds if each.kind not in (LEFT_OUT, "numbered")]
        for name in (examples.target.name, *needed):
            if self.table.get(name) is None:
                raise TableError(f"The test file lacks column {name!r}. {self.table.hint(name)}")
        return kinds

    def score(self, model: TableModel, examples: Examples, roles: Roles) -> Tested:
        """Test the fitted model, and add the file's notes to those of the training table."""
        try:
            weights = roles.weights if self.table.get(roles.weights or "") else None
            scores, predictions, rows = Predictor(model).evaluate(self.table, roles.target, weights)
        except TableError as error:
            raise TableError(f"In the test file: {error}") from error
        found = self.table.notes + self.find_drift(model, rows)
        notes = examples.table.notes
        notes += [f"Test file: {note}" for note in found if note not in notes]
        return scores, predictions
