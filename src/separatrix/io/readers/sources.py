"""What may stand for FILE, and which reader it needs. That goes by its contents, not its name."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from separatrix.io.frames import as_column, as_table
from separatrix.io.notation import sample_of
from separatrix.io.readers import formats, typed
from separatrix.io.readers.decoding import (
    checked_encoding,
    encoding_of,
    lines_of,
    next_block,
    open_text,
)
from separatrix.io.readers.delimited import read_delimited
from separatrix.io.readers.layout import Hints
from separatrix.io.readers.packing import Opener, opener
from separatrix.io.readers.several import files_of, in_order_of, with_folder_columns
from separatrix.io.readers.totals import without_totals
from separatrix.io.readers.workbooks import is_workbook, read_workbook
from separatrix.io.table import TEXT, Column, NoRows, Style, Table, TableError

MOST_BYTES = 2**32  # of cells, for a table that is read whole
DEMO, DEMO_TARGET = "demo:breast-cancer", "diagnosis"


def read_batches(source: Any, hints: Hints, style: Style) -> Generator[Table, None, None]:
    """At least one, none of them empty. They share their notes, which are whole at the end."""
    if str(source).startswith("demo:"):
        yield _demo(source)
    elif paths := files_of(source):
        yield from _read_several(paths, hints, style)
    else:
        with opener(source) as open_bytes:
            yield from _read(open_bytes, hints, style, [])


def _read_several(paths: list[Path], hints: Hints, style: Style) -> Iterator[Table]:
    first, done, files, notes = None, 0, list[tuple[int, str]](), list[str]()
    for path in paths:
        files, before, own = [*files, (done, path.name)], done, []
        try:
            with suppress(NoRows):
                for batch in read_batches(path, hints, style):
                    own, done = batch.notes, done + len(batch)
                    batch = replace(batch, numbers=before + batch.numbers, notes=notes, files=files)
                    first = first or with_folder_columns(batch, path)
                    yield in_order_of(first, with_folder_columns(batch, path))
        except TableError as error:
            raise TableError(f"In {path}: {error}") from error
        notes += [f"{path.name}: {note}" for note in own]
    if first is None:
        raise TableError("The files have no rows.")


def _read(open_bytes: Opener, hints: Hints, style: Style, notes: list[str]) -> Iterator[Table]:
    with open_bytes() as file:
        start = file.read(16)
    if hints.sheet is not None and not is_workbook(start):
        raise TableError("--sheet is for workbooks, and this file is not one.")
    if hints.table is not None and not typed.is_sqlite(start):
        raise TableError("--table is for SQLite databases, and this file is not one.")
    with open_bytes() as file:
        if is_workbook(start):
            yield from read_workbook(file, hints, style, notes)
        elif typed.is_sqlite(start):
            yield from typed.read_sqlite(file, hints, style, notes)
        elif read := typed.reader_for(start):
            yield from read(file, style, notes)
        else:
            yield from _read_text(open_bytes, hints, style, notes)


def _read_text(open_bytes: Opener, hints: Hints, style: Style, notes: list[str]) -> Iterator[Table]:
    encoding = checked_encoding(hints.encoding) if hints.encoding else encoding_of(open_bytes)
    if not encoding.startswith("utf") and not hints.encoding:
        # A model's levels are spelled as its training file was read.
        encoding = style.usual.get("encoding") or encoding
    if encoding != "utf-8" and not hints.encoding:
        notes.append(f"The text was read as {encoding}; --encoding names another.")
    style.encoding = style.encoding if encoding.startswith("utf") else encoding
    with open_text(open_bytes, encoding) as text:
        head = next_block(text)
    if formats.is_json_lines(head) or formats.is_libsvm(head):
        read = formats.read_json_lines if formats.is_json_lines(head) else formats.read_libsvm
        with open_text(open_bytes, encoding) as text:
            yield from read(lines_of(text), style, notes)
    else:
        yield from read_delimited(open_bytes, encoding, head, hints, style, notes)


def _demo(name: str) -> Table:
    from sklearn.datasets import load_breast_cancer

    if name != DEMO:
        raise TableError(f"There is no {name}. The demo is {DEMO}.")
    data = load_breast_cancer()
    columns = dict(zip(data.feature_names, data.data.T, strict=True))
    return as_table(columns | {DEMO_TARGET: data.target_names[data.target]})


def read_whole(source: Any, hints: Hints, style: Style) -> Table:
    batches, size = [], 0
    for batch in read_batches(source, hints, style):
        batches.append(batch)
        size += sum(column.cells.nbytes for column in batch.columns)
        size += 0 if batch.matrix is None else 12 * batch.matrix.nnz
        if size > MOST_BYTES:
            raise TableError(
                f"The table takes over {MOST_BYTES // 2**30} GiB of memory, the limit. Saved as "
                "Parquet, it may be of any size."
            )
    return without_totals(stacked(batches))


def _common_type(parts: list[Any]) -> list[Any]:
    """Files may store one column in different ways."""
    kinds = {part.type for part in parts}
    if len(kinds) == 1:
        return parts
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    is_numeric = all(any(test(kind) for test in tests) for kind in kinds)
    return [
        as_column("", part.cast(pa.float64() if is_numeric else TEXT, safe=False)).cells
        for part in parts
    ]


def stacked(batches: list[Table]) -> Table:
    last, columns = batches[-1], []
    for k, named in enumerate(last.columns):  # later lines of JSON may bring new columns
        parts = [
            b.columns[k].cells if k < len(b.columns) else pa.repeat("", len(b)).cast(TEXT)
            for b in batches
        ]
        column = Column(named.name, pa.concat_arrays(_common_type(parts)))
        is_unnamed = named.name == f"column {k + 1}" and column.is_text
        if not is_unnamed or len(sample_of(column)):
            columns.append(column)
    while not last.has_header and columns[1:] and not len(sample_of(columns[-1])):
        columns.pop()  # from a separator at the end of each line
    whole = replace(last, columns=columns, numbers=np.concatenate([b.numbers for b in batches]))
    lines = [batch.lines for batch in batches if batch.lines is not None]
    whole.lines = np.concatenate(lines) if len(lines) == len(batches) else None
    if last.matrix is not None:
        for batch in batches:
            batch.matrix.resize(len(batch), max(each.matrix.shape[1] for each in batches))
        whole.matrix = sparse.csr_array(sparse.vstack([batch.matrix for batch in batches]))
    return whole
