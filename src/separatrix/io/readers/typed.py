"""Files that store their columns' types: Parquet, Feather, Stata, SPSS and SQLite."""

import io
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from separatrix.io.frames import as_column, as_text
from separatrix.io.readers.layout import Hints
from separatrix.io.readers.packing import on_disk
from separatrix.io.spelling import listed, name_key
from separatrix.io.table import NoRows, Style, Table, TableError, check_width

Reader = Callable[[IO[bytes], Style, list[str]], Iterator[Table]]
Batch = Iterable[tuple[str, Any]]  # of names and cells

_BATCH_CELLS = 10**6
_PANDAS_INDEX = "__index_level_"


def batch_rows(width: int) -> int:
    check_width(width)
    return max(500, _BATCH_CELLS // max(1, width))


def is_parquet(start: bytes) -> bool:
    return start[:5] == b"PAR1\x15"


def is_sqlite(start: bytes) -> bool:
    return start == b"SQLite format 3\0"


def reader_for(start: bytes) -> Reader | None:
    if re.match(rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01", start):
        return partial(_read_survey, "Stata")
    if start.startswith((b"$FL2@(#)", b"$FL3@(#)")):
        return partial(_read_survey, "SPSS")
    if start.startswith(b"ARROW1\0"):
        return _read_feather
    return read_parquet if is_parquet(start) else None


def _tables(batches: Iterable[Batch], style: Style, notes: list[str]) -> Iterator[Table]:
    done = 0
    for batch in batches:
        columns = [as_column(*each) for each in batch if not each[0].startswith(_PANDAS_INDEX)]
        if count := len(columns[0].cells) if columns else 0:
            yield Table(columns, done + np.arange(1, count + 1), None, style, notes)
            done += count
    if not done:
        raise NoRows("The file has no rows.")


def _named(batch: Any) -> Batch:
    batch.validate(full=True)
    return zip(batch.schema.names, batch.columns, strict=True)


def read_parquet(
    file: IO[bytes],
    style: Style,
    notes: list[str],
    groups: Any = None,
    wanted: list[str] | None = None,
) -> Iterator[Table]:
    """Of these row groups, or all. If it has the `wanted` columns, it reads only those."""
    from pyarrow import parquet

    try:
        # Nanoseconds, the default for Spark's timestamps, wrap around after the year 2262.
        source = parquet.ParquetFile(
            file, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        names = [name for name in source.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
        size = batch_rows(len(names))
        names = wanted if wanted and set(wanted) <= set(names) else names
        yield from _tables(map(_named, source.iter_batches(size, groups, names)), style, notes)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise TableError(f"The file is not Parquet that can be read ({error}).") from error


def _read_feather(file: IO[bytes], style: Style, notes: list[str]) -> Iterator[Table]:
    try:
        source = pa.ipc.open_file(file)
        check_width(len(source.schema))
        batches = map(source.get_batch, range(source.num_record_batches))
        yield from _tables(map(_named, batches), style, notes)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise TableError(f"The file is not Feather that can be read ({error}).") from error


def _read_survey(program: str, file: IO[bytes], style: Style, notes: list[str]) -> Iterator[Table]:
    import pyreadstat

    read: Any = pyreadstat.read_dta if program == "Stata" else pyreadstat.read_sav
    try:
        frame, about = read(file)
    except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError, UnicodeError) as error:
        raise TableError(f"The file is not {program} that can be read ({error}).") from error
    check_width(frame.shape[1])
    for name, labels in about.variable_value_labels.items():
        # Labels for a few values, such as the ends of a scale, leave a column numeric.
        if len(labels) > 1 and frame[name].dropna().isin(labels).mean() > 0.95:
            frame[name] = [labels.get(each) or as_text(each) for each in frame[name].tolist()]
    yield from _tables([frame.items()], style, notes)


def read_sqlite(file: IO[bytes], hints: Hints, style: Style, notes: list[str]) -> Iterator[Table]:
    is_plain = type(file) is io.BufferedReader
    try:
        with (
            nullcontext(Path(file.name)) if is_plain else on_disk(file) as path,
            closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database,
        ):
            rows = _select(database, _table(database, hints, notes))
            names = [each[0] for each in rows.description]
            parts = iter(partial(rows.fetchmany, batch_rows(len(names))), [])
            batches = (zip(names, zip(*part, strict=True), strict=True) for part in parts)
            yield from _tables(batches, style, notes)
    except sqlite3.Error as error:
        raise TableError(f"The file is not SQLite that can be read ({error}).") from error


def _select(database: sqlite3.Connection, table: str) -> sqlite3.Cursor:
    return database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))


def _table(database: sqlite3.Connection, hints: Hints, notes: list[str]) -> str:
    """The one asked for; else the only one; else the only one that has the known names."""
    query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
    kinds = {name: kind for name, kind in database.execute(query) if name[:7] != "sqlite_"}
    there_are = f"There are {listed([*map(repr, kinds)], 40) or 'none'}."
    if hints.table is not None:
        by_key = {name_key(name): name for name in kinds}
        if found := hints.table if hints.table in kinds else by_key.get(name_key(hints.table)):
            return found
        raise TableError(f"There is no table {hints.table!r}. {there_are}")
    tables = [name for name, kind in kinds.items() if kind == "table"]
    headers = {name: [each[0] for each in _select(database, name).description] for name in tables}
    fitting = [name for name in tables if hints.matches(headers[name]) == len(set(hints.names))]
    if len(fitting or tables) != 1:
        raise TableError(f"Name the table to read with --table. {there_are}")
    if len(kinds) > 1:
        notes.append(f"Read table {(fitting or tables)[0]!r}; --table picks another.")
    return (fitting or tables)[0]
