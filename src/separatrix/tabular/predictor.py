"""Any saved model can predict a table, whose columns are given to it as they were in training."""

from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.cells import column_names
from separatrix.io.dates import only_dates
from separatrix.io.kinds import needed_columns
from separatrix.io.notation import sample_of
from separatrix.io.numerals import only_numbers
from separatrix.io.readers.input_file import Hints
from separatrix.io.spelling import MISSING, NO, YES, cased_key, level_key, match_levels
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.account import Account, exposure_of
from separatrix.tabular.encoding import EXPOSURE_FEATURE, encode
from separatrix.tabular.examples import note_left_out, read_weights
from separatrix.tabular.links import decide, with_estimand
from separatrix.tabular.metrics import Predictions, assess, best_constant, constant_predictions
from separatrix.tabular.model import Frame, TableModel
from separatrix.tabular.splitting import copies, units_of
from separatrix.tabular.targets import class_names, read_known_target, unlabelled
from separatrix.terms.base import Term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.numbers import NumberTerm

_SEVERAL_TARGETS = "This model predicts several targets. Load it in Python instead."


def labelled_rows(table: Table, target: str) -> Table:
    """Return the rows that have a target, and note how many were left out."""
    column = table.find(target)
    is_blank = unlabelled(table, column)
    if is_blank.all():
        raise TableError(f"Column {column.name!r} is empty.")
    note_left_out(table, column, is_blank)
    return table.take(np.flatnonzero(~is_blank)) if is_blank.any() else table


def _as_read_by(table: Table, term: Term | None, column: Column) -> Array:
    """Return a column as an additive estimator's term took it in training, with any gaps."""
    if isinstance(term, LevelTerm):
        texts = [text or "" for text in column.distinct.values.to_pylist()]
        loose = match_levels([*map(cased_key, texts)], [*map(cased_key, term.keys)])
        exact = set(term.keys)
        keys = [
            t if t in exact or k < 0 else term.keys[k] for t, k in zip(texts, loose, strict=True)
        ]
        return np.array(keys, object)[column.distinct.codes]
    if isinstance(term, CurveTerm) and term.line.is_date:
        return np.round(only_dates(table, column) * 86400).astype("datetime64[s]")
    if column.stored is not None and pa.types.is_duration(column.stored.type):
        return column.stored.to_numpy(zero_copy_only=False)
    if term is None:  # No value of this column was common enough to learn from.
        return np.zeros(len(table))
    if isinstance(term, CurveTerm) and term.knots.tolist() == [0, 1]:
        keys, codes, _ = column.levels
        if set(keys) <= YES | NO | MISSING:  # True and False were taken for numbers.
            return np.array([np.nan if key in MISSING else 1.0 * (key in YES) for key in keys])[
                codes
            ]
    return only_numbers(table, column)


class Predictor:
    def __init__(self, model: BaseEstimator, threshold: float | None = None) -> None:
        self.model, self._is_table = model, isinstance(model, TableModel)
        inner = getattr(model, "best_estimator_", model)
        self._additive = inner if isinstance(inner, AdditiveModel) else None
        self.classes = model.classes_ if is_classifier(model) else None
        self.has_probabilities = self.classes is not None and hasattr(model, "predict_proba")
        self.positive, self.source = getattr(model, "positive_", 1), getattr(model, "source_", {})
        self.threshold = getattr(model, "threshold_", None) if threshold is None else threshold
        if isinstance(self.classes, list):
            raise TableError(_SEVERAL_TARGETS)
        if threshold is not None and not (self.has_probabilities and len(model.classes_) == 2):
            raise TableError("--threshold needs a model that gives probabilities of two classes.")

    @property
    def names(self) -> list[str]:
        """Return the names of the columns that the model needs."""
        if self._is_table:
            return needed_columns(self.model.columns_)
        numbered = map(str, range(1, self.model.n_features_in_ + 1))
        return list(getattr(self.model, "feature_names_in_", numbered))

    def hints(self, given: Hints) -> Hints:
        """Add what the model knows of its training file to the hints for reading another."""
        width = self.source.get("width", 0) * (not self.source.get("header", True))
        widths = (width, width - 1) if width else (1,) * (len(self.names) == 1)
        separator = self.source.get("separator") if width else None
        return given._replace(names=(*self.names, *given.names), widths=widths, separator=separator)

    def aligned(self, table: Table) -> Table:
        """Name the columns of a file with no header by position. The target's may be absent."""
        is_lone = len(table.columns) == len(self.names) == 1
        if is_lone and not table.has_header and table.matrix is None:
            return table.with_columns([table.columns[0].named(self.names[0])])
        if table.has_header or self.source.get("header", True):
            return table
        width, columns, target = self.source["width"], list(table.columns), self.model.target_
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
        return table.with_columns(list(map(Column.named, columns, names, strict=False)))

    def _has_target_in_place(self, columns: list[Column]) -> bool:
        column = columns[int(self.model.target_) - 1]
        known = [] if self.classes is None else list(map(level_key, class_names(self.classes)))
        keys = [key for key in column.levels.keys if key not in MISSING]
        places = match_levels(keys, known)
        if column is not columns[-1] and not len(sample_of(columns[-1])):
            return -1 not in places
        return not known or len(keys) < 2 or max(places) >= 0

    def ready(self, table: Table) -> Frame:
        """Return the rows as the model takes them."""
        table = self.aligned(table)
        return table if self._is_table else self._as_fitted(table)

    def outputs(self, table: Table) -> tuple[Array, Floats | None]:
        """Return numbers, or indices among the classes; and any probabilities."""
        if self.has_probabilities:
            probabilities = self.model.predict_proba(self.ready(table))
            return decide(probabilities, self.positive, self.threshold), probabilities
        predicted = self.model.predict(self.ready(table))
        if predicted.size > len(predicted):
            raise TableError(_SEVERAL_TARGETS)
        if self.classes is not None:
            predicted = (predicted[:, None] == self.classes).argmax(axis=1)
        return predicted.ravel(), None

    def _as_fitted(self, table: Table) -> Frame:
        names, is_named = self.names, hasattr(self.model, "feature_names_in_")
        if table.matrix is not None and not is_named:
            matrix = table.matrix[:, 1:]
            matrix.resize(len(table), len(names))
            return matrix if self._additive is None else matrix.toarray()
        if not is_named and len(table.columns) != len(names):
            raise TableError(
                f"The model has no names for its {len(names)} columns, so the file must have just "
                f"those, in order; it has {len(table.columns)}."
            )
        columns = [table.find(name) for name in names] if is_named else table.columns
        if self._additive is not None:
            # A column's first term says how it was read. A trend leaves that to its curve.
            read = [term for term in self._additive.terms_ if not isinstance(term, NumberTerm)]
            terms = {term.column: term for term in read[::-1]}
            own = map(terms.get, column_names(self._additive))
            values = map(partial(_as_read_by, table), own, columns, strict=True)
            return pd.DataFrame(dict(zip(names if is_named else count(), values, strict=False)))
        cells = np.column_stack([only_numbers(table, column) for column in columns])
        for row, position in np.argwhere(np.isnan(cells))[:1]:
            raise TableError(f"{table.cite(columns[position], row)}. This model needs every value.")
        return pd.DataFrame(cells, columns=names) if is_named else cells

    def predictions(self, table: Table, truth: Array, weights: Floats) -> Predictions:
        predicted, probabilities = self.outputs(table)
        n_classes = 0 if self.classes is None else len(self.classes)
        rows = Predictions(truth, predicted, weights, probabilities, n_classes, self.positive)
        if (model := self._additive) is not None:
            return with_estimand(rows, model.estimator_, lambda: model.features(self.ready(table)))
        if self._is_table:
            first, every = self.model.encoders_[: EXPOSURE_FEATURE + 1], np.arange(len(table))
            return with_estimand(rows, self.model.estimator_, lambda: encode(first, table, every))
        return with_estimand(rows, self.model, lambda: self.ready(table))

    def scores(self, rows: Predictions, units: Indices) -> Account:
        """Score the rows, beside the training rows' best constant, or failing that their own."""
        own = best_constant(rows)
        constant = constant_predictions(rows, getattr(self.model, "constant_", own))
        return assess(rows, constant, units)

    def evaluate(
        self, whole: Table, target: str | None, weights: str | None
    ) -> tuple[Account, Predictions, Table]:
        """Return the scores, the predictions, and the rows that had a true value."""
        target = target or getattr(self.model, "target_", None)
        if target is None:
            raise TableError("Name the column that holds the true values with --target.")
        table = labelled_rows(self.aligned(whole), target)
        truth = read_known_target(table, table.find(target), self.model)
        given = np.ones(len(table)) if weights is None else read_weights(table, table.find(weights))
        if not self._is_table:
            roles = table.find(target), table.get(weights or "")
            table = table.with_columns([each for each in table.columns if each not in roles])
        predictions, units = self.predictions(table, truth, given), np.arange(len(table))
        if self._is_table:
            units = units_of(table, copies(table, self.model.columns_), None)
        found = self.scores(predictions, units)
        found |= exposure_of(self.model)
        if self.classes is not None:
            found["classes"] = class_names(self.classes)
        return found, predictions, table
