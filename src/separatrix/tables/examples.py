"""A table with the part that each column plays: target, weights, groups, times or a feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from separatrix.runtime.arrays import Floats, Indices
from separatrix.tables.dates import looks_like_dates, only_dates
from separatrix.tables.families import UNPENALISED
from separatrix.tables.frames import as_column
from separatrix.tables.kinds import LEFT_OUT, Kind, kind_of
from separatrix.tables.numerals import only_numbers
from separatrix.tables.splitting import Splitter, copies, units_of
from separatrix.tables.table import Column, Table, TableError
from separatrix.tables.targets import Target, read_target

_PERIOD = r"^(?P<year>\d{4})[- ]?[QqWw](?P<part>\d\d?)$"  # a quarter or a week


@dataclass
class Examples:
    table: Table
    target: Target
    weights: Floats | None
    rows: Indices  # those that have weight
    roles: dict[Column, str]  # of the table's columns that are not features
    splitter: Splitter

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.table.columns if column not in self.roles]

    def kinds(self, model: Any, rows: Indices) -> list[Kind]:
        return _kinds(model, self.table, self.roles, rows)


def examples_of(
    model: Any, table: Table, y: Any, weights: Any, groups: Any, times: Any
) -> Examples:
    """Each of the four is None, a column's name, or a value for each row."""
    roles: dict[Column, str] = {}

    def column_for(role: str, given: Any) -> Column:
        if isinstance(given, str):
            column = table.find(given)
            if roles.setdefault(column, role) != role:
                raise TableError(
                    f"Column {column.name!r} cannot be both {roles[column]} and {role}."
                )
            return column
        if len(getattr(given, "shape", ())) == 2 and given.shape[1] == 1:
            given = given[given.columns[0]] if hasattr(given, "columns") else given[:, 0]
        name = getattr(given, "name", None)
        column = as_column(
            name if isinstance(name, str) and name else role.removeprefix("the "), given
        )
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
    target = read_target(table, column_for("the target", y), model.task)
    rows, members, moments = np.arange(len(table)), None, None
    if weights is not None:
        weights = read_weights(table, column_for("the weights", weights))
        rows = np.flatnonzero(weights)
    if groups is not None:
        members = _groups(column_for("the groups", groups))
    if times is not None:
        moments = read_times(table, column_for("the time", times))
    same = copies(table, _kinds(model, table, roles, rows))
    if moments is not None:  # the same values at another time are another event
        same = np.unique(same + 1j * moments, return_inverse=True)[1]
    units = units_of(table, same, members)
    splitter = Splitter(
        units, target.values, target.classes is not None, moments, model.random_state or 0
    )
    return Examples(table, target, weights, rows, roles, splitter)


def read_weights(table: Table, column: Column, may_be_zero: bool = False) -> Floats:
    weights = only_numbers(table, column)
    if not (may_be_zero or weights.any()):
        raise TableError(f"Every weight in {column.name!r} is zero.")
    if (is_wrong := ~(weights >= 0)).any():
        raise TableError(f"{table.cite(column, is_wrong.argmax())}. A weight must be zero or more.")
    return weights


def _groups(column: Column) -> Indices:
    """A row with none is a group of its own."""
    keys, codes, _ = column.levels
    return (
        np.where(codes == keys.index(""), len(keys) + np.arange(len(codes)), codes)
        if "" in keys
        else codes
    )


def read_times(table: Table, column: Column) -> Floats:
    if column.is_text and pc.all(pc.match_substring_regex(column.cells, _PERIOD)).as_py():
        parts = pc.extract_regex(column.cells, _PERIOD).flatten()
        return 100.0 * parts[0].cast("int64").to_numpy() + parts[1].cast("int64").to_numpy()
    is_dates = looks_like_dates(column) and not (column.is_text and column.text_at(0).isdecimal())
    times = (only_dates if is_dates else only_numbers)(table, column)
    if np.isnan(times).any():
        raise TableError(f"{table.cite(column, np.isnan(times).argmax())}. Every row needs a time.")
    return times


def _kinds(model: Any, table: Table, roles: dict[Column, str], rows: Indices) -> list[Kind]:
    names = [str(name) for name in ([model.drop] if isinstance(model.drop, str) else model.drop)]
    numbered = [name for name in names if table.matrix is not None and name.isdecimal()]
    dropped = [table.find(name) for name in names if name not in numbered]
    asked = {table.find(str(name)): kind for name, kind in (model.types or {}).items()}
    kinds = []
    for column in table.columns:
        if roles.get(column) == "the target":
            continue
        if column in roles or column in dropped:
            kinds.append(Kind(column.name, LEFT_OUT, roles.get(column, "dropped")))
            continue
        kind = kind_of(table, table.find(column.name), rows, asked.get(column))
        if kind.kind == "text" and model.model in UNPENALISED and column not in asked:
            kind = Kind(column.name, LEFT_OUT, "free text, which needs a penalty")
        kinds.append(kind)
    if table.matrix is not None:
        kinds.append(Kind("features", "numbered", " ".join(numbered)))
    if all(kind.kind == LEFT_OUT for kind in kinds):
        reasons = "".join(f" {name!r} is {reason}." for name, _, reason in kinds[:20])
        raise TableError(
            f"No column is left to learn from.{reasons} --number, --category or --text keeps one."
        )
    return kinds
