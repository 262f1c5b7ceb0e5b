"""Any saved model, facing a table: a `TableModel` by its own reading, another on plain numbers."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from separatrix.io.kinds import LEFT_OUT
from separatrix.io.notation import sample_of
from separatrix.io.numerals import only_numbers
from separatrix.io.readers.input_file import Hints
from separatrix.io.spelling import MISSING, level_key, match_levels
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.examples import read_weights
from separatrix.tabular.links import decide
from separatrix.tabular.metrics import Predictions, assess
from separatrix.tabular.model import TableModel
from separatrix.tabular.splitting import copies, units_of
from separatrix.tabular.targets import class_names, read_known_target, unlabelled


def labelled_rows(table: Table, target: str) -> Table:
    column = table.find(target)
    is_blank = unlabelled(table, column)
    if is_blank.all():
        raise TableError(f"Column {column.name!r} is empty.")
    if not is_blank.any():
        return table
    first = table.place(is_blank.argmax())
    table.note(
        f"Rows with no {column.name!r} were left out: {is_blank.sum():,}, the first in {first}."
    )
    return table.take(np.flatnonzero(~is_blank))


def constant_predictions(guesses: Predictions, level: Floats) -> Predictions:
    """`level` holds a mean, or the classes' shares."""
    n_rows, count = len(guesses.truth), guesses.n_classes
    if not count:
        return guesses._replace(predicted=np.full(n_rows, level[0]))
    chances = np.broadcast_to(level, (n_rows, count))
    return guesses._replace(predicted=np.full(n_rows, level.argmax()), chances=chances)


class Predictor:
    def __init__(self, model: Any, threshold: float | None = None) -> None:
        self._model, self._is_table = model, isinstance(model, TableModel)
        self.classes: Any = model.classes_ if is_classifier(model) else None
        self.has_chances = self.classes is not None and hasattr(model, "predict_proba")
        self.positive, self.source = getattr(model, "positive_", 1), getattr(model, "source_", {})
        self.threshold = getattr(model, "threshold_", None) if threshold is None else threshold
        if isinstance(self.classes, list):
            raise TableError("This model predicts several targets. Load it in Python instead.")
        if threshold is not None and not (self.has_chances and len(model.classes_) == 2):
            raise TableError("--threshold needs a model that gives probabilities of two classes.")

    @property
    def names(self) -> list[str]:
        """Of the columns that it needs."""
        if self._is_table:
            return [
                each.name
                for each in self._model.columns_
                if each.kind not in (LEFT_OUT, "numbered")
            ]
        numbered = map(str, range(1, self._model.n_features_in_ + 1))
        return list(getattr(self._model, "feature_names_in_", numbered))

    def hints(self, given: Hints) -> Hints:
        width = self.source.get("width", 0) * (not self.source.get("header", True))
        widths = (width, width - 1) if width else (1,) * (len(self.names) == 1)
        return given._replace(
            names=(*self.names, *given.names),
            widths=widths,
            separator=self.source.get("separator") if width else None,
        )

    def aligned(self, table: Table) -> Table:
        """Columns with no names go by position, and the target's may have been taken out."""
        if (
            not table.has_header
            and table.matrix is None
            and len(table.columns) == len(self.names) == 1
        ):
            return table.with_columns([table.columns[0].named(self.names[0])])
        if table.has_header or self.source.get("header", True):
            return table
        width, columns, target = self.source["width"], list(table.columns), self._model.target_
        names = [str(k) for k in range(1, width + 1)]
        # An empty last column may be only a separator at the end of each line.
        while len(columns) > width and not len(sample_of(columns[-1])):
            columns.pop()
        if len(columns) == width - 1:
            names.remove(target)
        elif len(columns) != width or not self._has_target_in_place(columns):
            raise TableError(
                f"The file has no header, so it needs the model's {width} columns in their order, "
                f"with or without the target (column {target}), and no separator to spare. It has "
                f"{len(columns)}, and they do not fit."
            )
        return table.with_columns(
            [each.named(name) for name, each in zip(names, columns, strict=True)]
        )

    def _has_target_in_place(self, columns: list[Column]) -> bool:
        column = columns[int(self._model.target_) - 1]
        known = [] if self.classes is None else list(map(level_key, class_names(self.classes)))
        keys = [key for key in column.levels.keys if key not in MISSING]
        places = match_levels(keys, known)
        if column is not columns[-1] and not len(sample_of(columns[-1])):
            return -1 not in places
        return not known or len(keys) < 2 or max(places) >= 0

    def ready(self, table: Table) -> Any:
        """As the model takes it."""
        table = self.aligned(table)
        return table if self._is_table else self._plain_numbers(table)

    def outputs(self, table: Table, rows: Indices | None = None) -> tuple[Array, Floats | None]:
        """Numbers, or places among the classes; and any probabilities."""
        model, X = self._model, self.ready(table)
        if self.has_chances:
            chances = model.predict_proba(X)[slice(None) if rows is None else rows]
            predicted = decide(chances, self.positive, self.threshold)
        else:
            predicted, chances = model.predict(X)[slice(None) if rows is None else rows], None
            if predicted.size > len(predicted):
                raise TableError("This model predicts several targets. Load it in Python instead.")
            if self.classes is not None:
                predicted = (predicted[:, None] == self.classes).argmax(axis=1)
        return predicted.ravel(), chances

    def _plain_numbers(self, table: Table) -> Any:
        import pandas as pd

        names, is_named = self.names, hasattr(self._model, "feature_names_in_")
        if table.matrix is not None and not is_named:
            matrix = table.matrix[:, 1:]
            matrix.resize(len(table), len(names))
            return matrix
        if not is_named and len(table.columns) != len(names):
            raise TableError(
                f"The model has no names for its {len(names)} columns, so the file must have just "
                f"those, in order; it has {len(table.columns)}."
            )
        columns = [table.find(name) for name in names] if is_named else table.columns
        cells = np.column_stack([only_numbers(table, column) for column in columns])
        for row, position in np.argwhere(np.isnan(cells))[:1]:
            raise TableError(f"{table.cite(columns[position], row)}. This model needs every value.")
        return pd.DataFrame(cells, columns=names) if is_named else cells

    def guesses(
        self, table: Table, truth: Array, weights: Floats, rows: Indices | None = None
    ) -> Predictions:
        predicted, chances = self.outputs(table, rows)
        count = 0 if self.classes is None else len(self.classes)
        return Predictions(truth, predicted, weights, chances, count, self.positive)

    def constant(self, guesses: Predictions) -> Predictions:
        """The training rows' mean or shares. If the model lacks them, these rows'."""
        truth, weights, count = guesses.truth, guesses.weights, guesses.n_classes
        own = np.bincount(truth, weights, count) if count else np.array([weights @ truth])
        level = getattr(self._model, "constant_", own / weights.sum())
        return constant_predictions(guesses, level)

    def evaluate(
        self, whole: Table, target: str | None, weights: str | None
    ) -> tuple[dict[str, Any], Predictions, Table]:
        """Return the scores, the predictions, and the rows that had a true value."""
        target = target or getattr(self._model, "target_", None)
        if target is None:
            raise TableError("Name the column that holds the true values with --target.")
        table = labelled_rows(self.aligned(whole), target)
        truth = read_known_target(table, table.find(target), self._model)
        given = np.ones(len(table)) if weights is None else read_weights(table, table.find(weights))
        if not self._is_table:
            table = table.with_columns(
                [
                    c
                    for c in table.columns
                    if c not in (table.find(target), table.get(weights or ""))
                ]
            )
        guesses, units = self.guesses(table, truth, given), np.arange(len(table))
        if self._is_table:
            units = units_of(table, copies(table, self._model.columns_), None)
        found = assess(guesses, self.constant(guesses), units)
        if self.classes is not None:
            found["classes"] = class_names(self.classes)
        return found, guesses, table
