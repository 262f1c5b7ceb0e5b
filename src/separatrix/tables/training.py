"""From a table to a fitted model and its score on rows that it never saw."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from separatrix.estimators.logistic import LogisticRegression
from separatrix.runtime.arrays import Floats, Indices
from separatrix.tables.features import Category, LeftOut, Number, classify, encode
from separatrix.tables.numerals import FEW_VALUES, read_numbers
from separatrix.tables.table import Column, Table, TableError

TEST_SHARE = 0.25
MOST_CLASSES = 1000
_UNLABELLED = {"", "?", "nan", "null", "n/a", "#n/a"}


@dataclass(frozen=True)
class Outcome:
    rows: int  # data rows read
    target: Category
    columns: list[Number | Category | LeftOut]
    feature_names: list[str]
    model: LogisticRegression
    training_rows: int
    test_rows: int
    scores: dict[str, float]
    baseline_scores: dict[str, float]  # of always predicting the training rows' class shares
    notes: list[str]

    def largest_coefficients(self, count: int) -> list[tuple[str, str, float]]:
        """Each as its feature, the class whose score it is part of, and its value."""
        coef = self.model.coef_
        entries = [
            (name, level, float(value))
            for level, row in zip(self.target.levels[-len(coef) :], coef, strict=True)
            for name, value in zip(self.feature_names, row, strict=True)
        ]
        return sorted(entries, key=lambda each: (-round(abs(each[2]), 3), each[:2]))[:count]


def train(
    table: Table, target_name: str, drop: Sequence[str], decimal: str | None, seed: int
) -> Outcome:
    rows, notes = len(table.lines), list(table.notes)
    table = _labelled_rows(table, table.find(target_name), notes)
    target_column = table.find(target_name)
    target = _as_classes(table, target_column)
    dropped = [table.find(name) for name in drop]
    others = [c for c in table.columns if not any(c is each for each in [target_column, *dropped])]
    numbers = read_numbers(table, others, decimal)
    columns = [classify(*pair) for pair in zip(others, numbers, strict=True)]
    used = [column for column in columns if not isinstance(column, LeftOut)]
    columns += [LeftOut(column.name, "dropped") for column in dropped]

    training, test = _split(target, used, seed)
    names, X = encode(used, training) if used else ([], np.empty(0))
    if not names:
        reasons = "".join(f" {c.name!r} is {c.reason}." for c in columns if isinstance(c, LeftOut))
        raise TableError(f"No column of numbers or categories is left to learn from.{reasons}")
    y = target.cells
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression().fit(X[training], y[training])
    notes += [str(warning.message) for warning in caught]
    shares = np.tile(np.bincount(y[training]) / len(training), (len(test), 1))
    scores, baseline = (_score(y[test], each) for each in (model.predict_proba(X[test]), shares))
    return Outcome(
        rows, target, columns, names, model, len(training), len(test), scores, baseline, notes
    )


def _labelled_rows(table: Table, target: Column, notes: list[str]) -> Table:
    blank = np.array([value.casefold() in _UNLABELLED for value in target.values])[target.codes]
    if blank.all():
        raise TableError(f"Column {target.name!r} is empty.")
    if not blank.any():
        return table
    notes.append(
        f"Rows with no {target.name!r} were left out: {blank.sum():,}, the first on line "
        f"{table.lines[blank.argmax()]}."
    )
    return table.take(np.flatnonzero(~blank))


def _as_classes(table: Table, column: Column) -> Category:
    target = Category.of(column)
    counts = np.bincount(target.cells)
    if len(counts) == 1:
        raise TableError(f"Column {column.name!r} has only one class, {target.levels[0]!r}.")
    if len(counts) > MOST_CLASSES or (len(counts) > FEW_VALUES and np.median(counts) < 10):
        raise TableError(
            f"Column {column.name!r} has {len(counts):,} different values in {counts.sum():,} "
            f"rows. This command predicts classes (at most {MOST_CLASSES:,}), not quantities."
        )
    if counts.min() < 2:
        row = np.argmax(target.cells == counts.argmin())
        raise TableError(
            f"{table.cite(column, column.codes[row])}, and no other row has. A class needs one row "
            "to learn from and one to test on: correct or remove that row."
        )
    return target


def _split(
    target: Category, columns: Sequence[Number | Category], seed: int
) -> tuple[Indices, Indices]:
    """Hold out a share of each class. Copies of a row stay together, so none is seen in both."""
    cells = np.column_stack([target.cells, *(column.cells for column in columns)]).astype(
        np.float64
    )
    first_copy: dict[bytes, int] = {}
    groups = np.array([first_copy.setdefault(row.tobytes(), i) for i, row in enumerate(cells)])
    random, held = np.random.default_rng(seed), np.zeros(len(groups), bool)
    for level in range(len(target.levels)):
        rows = np.flatnonzero(target.cells == level)
        leaders = np.unique(groups[rows])
        # With few possible rows, such as three yes-or-no columns, equal ones are separate cases.
        if len(leaders) < max(2, len(rows) / 20):
            groups[rows] = leaders = rows
        held[random.permutation(leaders)[: max(1, round(TEST_SHARE * len(leaders)))]] = True
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])


def _score(y: Indices, probabilities: Floats) -> dict[str, float]:
    scores = {"accuracy": float(np.mean(probabilities.argmax(axis=1) == y))}
    if probabilities.shape[1] == 2:
        scores["roc_auc"] = float(roc_auc_score(y, probabilities[:, 1]))
    return scores | {"log_loss": float(log_loss(y, probabilities))}
