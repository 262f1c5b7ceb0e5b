"""Files that store their columns' types are read here: Parquet, Feather, Stata, SPSS and SQLite."""

import io
import sqlite3
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from separatrix.io.frames import as_column, as_text
from separatrix.io.readers.input_file import InputFile, find_name, reading_as
from separatrix.io.readers.packing import on_disk
from separatrix.io.spelling import listed
from separatrix.io.table import NoRows, Table, TableError, check_width

PARQUET_MAGIC = b"PAR1\x15"
_BATCH_CELLS = 10**6
_PANDAS_INDEX = "__index_level_"

Batch = Iterable[tuple[str, Sized]]  # A batch has each column's name and cells.


def batch_rows(width: int) -> int:
    check_width(width)
    return max(500, _BATCH_CELLS // max(1, width))


def _tables(batches: Iterable[Batch], file: InputFile) -> Iterator[Table]:
    for batch in batches:
        columns = [as_column(*each) for each in batch if not each[0].startswith(_PANDAS_INDEX)]
        if columns and len(columns[0].cells):
            yield file.batch(columns)
    if not file.n_rows:
        raise NoRows("The file has no rows.")


def _validated(batch: pa.RecordBatch) -> Batch:
    batch.validate(full=True)
    return zip(batch.schema.names, batch.columns, strict=True)


def read_parquet(
    file: InputFile, groups: range | None = None, wanted: list[str] | None = None
) -> Iterator[Table]:
    """Read these row groups, or all. If the file has the `wanted` columns, read only those."""
    from pyarrow import parquet

    with file.open() as stream, reading_as("Parquet", pa.ArrowException, UnicodeDecodeError):
        # Nanoseconds, the default for Spark's timestamps, wrap around after the year 2262.
        source = parquet.ParquetFile(
            stream, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        names = [name for name in source.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
        size = batch_rows(len(names))
        names = wanted if wanted and set(wanted) <= set(names) else names
        yield from _tables(map(_validated, source.iter_batches(size, groups, names)), file)


def read_feather(file: InputFile) -> Iterator[Table]:
    with file.open() as stream, reading_as("Feather", pa.ArrowException, UnicodeDecodeError):
        source = pa.ipc.open_file(stream)
        check_width(len(source.schema))
        batches = map(source.get_batch, range(source.num_record_batches))
        yield from _tables(map(_validated, batches), file)


def read_labelled(program: str, file: InputFile) -> Iterator[Table]:
    """Read a file of the program "Stata" or "SPSS", with value labels in place of codes."""
    import pyreadstat

    read: Any = pyreadstat.read_dta if program == "Stata" else pyreadstat.read_sav
    errors = pyreadstat.PyreadstatError, pyreadstat.ReadstatError, UnicodeError
    with file.open() as stream, reading_as(program, *errors):
        frame, about = read(stream)
    check_width(frame.shape[1])
    for name, labels in about.variable_value_labels.items():
        # Labels for a few values, such as the ends of a scale, leave a column numeric.
        if len(labels) > 1 and frame[name].dropna().isin(labels).mean() > 0.95:
            frame[name] = [labels.get(each) or as_text(each) for each in frame[name].tolist()]
    yield from _tables([frame.items()], file)


def read_sqlite(file: InputFile) -> Iterator[Table]:
    with file.open() as stream, reading_as("SQLite", sqlite3.Error), ExitStack() as stack:
        is_packed = type(stream) is not io.BufferedReader
        path = stack.enter_context(on_disk(stream)) if is_packed else Path(stream.name)
        database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        stack.callback(database.close)
        names, rows = _select(database, _choose_table(database, file))
        parts = iter(partial(rows.fetchmany, batch_rows(len(names))), [])
        yield from _tables((zip(names, zip(*p, strict=True), strict=True) for p in parts), file)


def _select(database: sqlite3.Connection, table: str) -> tuple[list[str], sqlite3.Cursor]:
    """Return a table's column names, and a cursor over its rows."""
    rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
    return [each[0] for each in rows.description], rows


def _choose_table(database: sqlite3.Connection, file: InputFile) -> str:
    """Return the table asked for, or else the only one, or the only one with the known names."""
    query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
    kinds = {name: kind for name, kind in database.execute(query) if name[:7] != "sqlite_"}
    if file.hints.table is not None:
        return find_name("table", file.hints.table, list(kinds), 40)
    tables = [name for name, kind in kinds.items() if kind == "table"]
    n_known = len(set(file.hints.names))
    tables = [t for t in tables if file.hints.matches(_select(database, t)[0]) == n_known] or tables
    if len(tables) != 1:
        there_are = listed([*map(repr, kinds)], 40) or "none"
        raise TableError(f"Name the table to read with --table. There are {there_are}.")
    if len(kinds) > 1:
        file.notes.append(f"Read table {tables[0]!r}; --table picks another.")
    return tables[0]
