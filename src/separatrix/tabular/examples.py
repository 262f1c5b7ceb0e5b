"""Each column of a table gets its role: the target, weights, groups, times or a feature."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix.io.dates import are_compact_dates, looks_like_dates
from separatrix.io.frames import as_column
from separatrix.io.kinds import EXPOSURE, LEFT_OUT, Kind, kind_of, values_as
from separatrix.io.numerals import looks_numeric, only_numbers
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.tabular.cells import check_exposures
from separatrix.tabular.request import request_of
from separatrix.tabular.splitting import Splitter, copies, units_of
from separatrix.tabular.targets import Target, read_target

_TIME, _EXPOSURE = "the time", "the exposure"
_MOST_UNDATED = 0.2  # of the rows


# A role is given as a column's name, or as a value for each row.
ColumnLike = ArrayLike | None
RoleOf = dict[Column, str]


class Roles(NamedTuple):
    """The roles name the columns that are not only features."""

    target: str | None
    weights: str | None = None
    group: str | None = None
    time: str | None = None


@dataclass
class Examples:
    """Examples are a table's training rows, with their target, weights and splitter."""

    table: Table
    target: Target
    weights: Floats | None
    rows: Indices  # These have weight, and a time if others do.
    roles: RoleOf  # Of these columns, only the time and the exposure are needed to predict.
    splitter: Splitter
    exposures: Floats | None
    target_column: Column

    @property
    def n_classes(self) -> int:
        return 0 if self.target.classes is None else len(self.target.classes)

    @property
    def feature_names(self) -> list[str]:
        inputs = None, _TIME, _EXPOSURE
        return [each.name for each in self.table.columns if self.roles.get(each) in inputs]

    @property
    def time_name(self) -> str | None:
        return next((each.name for each, role in self.roles.items() if role == _TIME), None)

    def kinds(self, model: BaseEstimator, rows: Indices) -> list[Kind]:
        return _kinds(model, self.table, self.roles, rows)


def examples_of(model: BaseEstimator, table: Table, *columns: ColumnLike) -> Examples:
    """Return a `TableModel`'s examples. The columns are its target, weights, groups and times."""
    y, sample_weight, groups, times = columns
    roles: RoleOf = {}

    def column_for(role: str, given: Any) -> Column:
        if isinstance(given, str):
            column = table.find(given)
            if roles.setdefault(column, role) != role:
                both = f"{roles[column]} and {role}"
                raise TableError(f"Column {column.name!r} cannot be both {both}.")
            return column
        if len(getattr(given, "shape", ())) == 2 and given.shape[1] == 1:
            given = given[given.columns[0]] if hasattr(given, "columns") else given[:, 0]
        name = getattr(given, "name", None)
        name = name if isinstance(name, str) and name else role.removeprefix("the ")
        column = as_column(name, given)
        if len(column.cells) != len(table):
            raise TableError(f"X has {len(table):,} rows, but {role} has {len(column.cells):,}.")
        twin = table.get(column.name)
        if twin is not None and twin.cells.equals(column.cells):
            roles[twin] = role
        return column

    if y is None:
        raise TableError("TableModel requires y to be passed, but the target y is None.")
    if groups is not None and times is not None:
        raise TableError(
            "Give groups or times, not both: a group that spans the cut in time cannot stay whole."
        )
    if not len(table):
        raise TableError("X has no rows.")
    labels = column_for("the target", y)
    target = read_target(table, labels, model.task, request_of(model).needs_numbers)
    weights = members = moments = exposures = None
    if model.exposure is not None:
        exposures = only_numbers(table, column := column_for(_EXPOSURE, model.exposure))
        check_exposures(table, column, exposures)
    if sample_weight is not None:
        weights = read_weights(table, column_for("the weights", sample_weight))
    rows = np.arange(len(table)) if weights is None else np.flatnonzero(weights)
    if groups is not None:
        members = _groups(column_for("the groups", groups))
    if times is not None:
        moments = read_times(table, column := column_for(_TIME, times))
        rows = _dated(table, column, np.isnan(moments), rows)
    same = copies(table, _kinds(model, table, roles, rows))
    if moments is not None:  # The same values at another time are another event.
        same = np.unique(same + 1j * moments, return_inverse=True)[1]
    units, seed = units_of(table, same, members), model.random_state or 0
    splitter = Splitter(units, target.values, target.classes is not None, moments, seed)
    return Examples(table, target, weights, rows, roles, splitter, exposures, labels)


def read_weights(table: Table, column: Column, may_be_zero: bool = False) -> Floats:
    weights = only_numbers(table, column)
    if not (may_be_zero or weights.any()):
        raise TableError(f"Every weight in {column.name!r} is zero.")
    if (is_wrong := ~(weights >= 0)).any():
        raise TableError(f"{table.cite(column, is_wrong.argmax())}. A weight must be zero or more.")
    return weights


def _groups(column: Column) -> Indices:
    """Return each row's group. A row with none is a group of its own."""
    keys, codes, _ = column.levels
    is_blank = np.array([not key for key in keys])[codes]
    return np.where(is_blank, len(keys) + np.arange(len(codes)), codes)


def _time_kind(column: Column) -> str:
    is_date = are_compact_dates(column, 6) if looks_numeric(column) else looks_like_dates(column)
    return "date" if is_date else "number"


def read_times(table: Table, column: Column) -> Floats:
    """Return a column of dates or numbers, with NaN where missing."""
    return values_as(_time_kind(column), table, column)


def _dated(table: Table, column: Column, is_blank: Mask, rows: Indices) -> Indices:
    if is_blank.mean() > _MOST_UNDATED:
        raise TableError(
            f"{table.cite(column, is_blank.argmax())}, and {is_blank.mean():.0%} of the rows have "
            "no time. Fill them in, or leave those rows out."
        )
    note_left_out(table, column, is_blank)
    return rows[~is_blank[rows]]


def note_left_out(table: Table, column: Column, is_blank: Mask) -> None:
    if count := is_blank.sum():
        first = table.place(is_blank.argmax())
        table.note(f"Rows with no {column.name!r} were left out: {count:,}, the first in {first}.")


def _kinds(model: BaseEstimator, table: Table, roles: RoleOf, rows: Indices) -> list[Kind]:
    """Return each column's kind, as the model's `drop` and `types` ask or else as inferred."""
    names = [str(name) for name in ([model.drop] if isinstance(model.drop, str) else model.drop)]
    numbered = [name for name in names if table.matrix is not None and name.isdecimal()]
    dropped = [table.find(name) for name in names if name not in numbered]
    asked = {table.find(str(name)): kind for name, kind in (model.types or {}).items()}
    kinds = []
    for column in table.columns:
        if roles.get(column) == "the target":
            continue
        if roles.get(column) == _EXPOSURE:
            kinds.append(Kind(column.name, EXPOSURE))
            continue
        if roles.get(column) == _TIME and column not in dropped:
            asked.setdefault(column, _time_kind(column))
        elif column in roles or column in dropped:
            kinds.append(Kind(column.name, LEFT_OUT, roles.get(column, "dropped")))
            continue
        kind = kind_of(table, table.find(column.name), rows, asked.get(column))
        if kind.kind == "text" and request_of(model).is_unpenalised and column not in asked:
            kind = Kind(column.name, LEFT_OUT, "free text, which needs a penalty")
        kinds.append(kind)
    if table.matrix is not None:
        kinds.append(Kind("features", "numbered", " ".join(numbered)))
    if all(kind.kind in (LEFT_OUT, EXPOSURE) for kind in kinds):
        reasons = "".join(f" {name!r} is {why or _EXPOSURE}." for name, _, why in kinds[:20])
        raise TableError(
            f"No column is left to learn from.{reasons} --number, --category or --text keeps one."
        )
    return kinds
