"""What may stand for FILE: a path, or the name of a demo."""

from pathlib import Path

import numpy as np
from sklearn import datasets

from separatrix.tables.delimited import read_delimited
from separatrix.tables.table import Column, Table, TableError

_DEMOS = {"demo:breast-cancer": (datasets.load_breast_cancer, "diagnosis")}
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".parquet", ".zip", ".json", ".jsonl"}


def open_source(source: str, target: str | None) -> tuple[Table, str]:
    """The table, and the name of its target. Only a demo knows its own."""
    if source.startswith("demo:"):
        if source not in _DEMOS:
            raise TableError(f"There is no {source}. The demos are: {', '.join(_DEMOS)}.")
        load, own_target = _DEMOS[source]
        data = load()
        cells = [*data.data.T.astype(str), data.target_names[data.target]]
        names = [*data.feature_names.tolist(), own_target]
        columns = [Column.of(name, each.tolist()) for name, each in zip(names, cells, strict=True)]
        return Table(columns, np.arange(len(data.target)) + 2), target or own_target
    if target is None:
        raise TableError("Name the column to predict with --target.")
    path = Path(source)
    if path.suffix.lower() in _NOT_TEXT:
        raise TableError(f"{path.name} is not a CSV file. Save it as one.")
    return read_delimited(path, target), target
