"""A file, a folder or the demo is sent to its reader, chosen by contents and not by name."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from separatrix.io.frames import as_column, as_table
from separatrix.io.notation import has_match, sample_of
from separatrix.io.readers import decoding, formats, typed
from separatrix.io.readers.delimited import read_delimited
from separatrix.io.readers.input_file import Hints, InputFile
from separatrix.io.readers.packing import Source, opener
from separatrix.io.readers.several import files_of, in_order_of, with_folder_columns
from separatrix.io.readers.totals import without_totals
from separatrix.io.readers.workbooks import read_workbook
from separatrix.io.table import TEXT, Column, NoRows, Style, Table, TableError

MOST_BYTES = 2**32  # The cells of a table that is read whole may take this much.
DEMO, DEMO_TARGET = "demo:breast-cancer", "diagnosis"

# A file that starts with none of these magic numbers is text.
_READERS: dict[bytes, Callable[[InputFile], Iterator[Table]]] = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": read_workbook,
    rb"SQLite format 3\0": typed.read_sqlite,
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01": partial(typed.read_labelled, "Stata"),
    rb"\$FL[23]@\(#\)": partial(typed.read_labelled, "SPSS"),
    rb"ARROW1\0": typed.read_feather,
    typed.PARQUET_MAGIC: typed.read_parquet,
}


def read_batches(source: Source, hints: Hints, style: Style) -> Generator[Table]:
    """Yield at least one batch, and no empty one. Their shared notes are complete at the end."""
    if str(source).startswith("demo:"):
        yield _demo(str(source))
    elif paths := files_of(source):
        yield from _read_several(paths, hints, style)
    else:
        with opener(source) as open_bytes:
            yield from _read(InputFile(open_bytes, hints, style))


def _read_several(paths: list[Path], hints: Hints, style: Style) -> Iterator[Table]:
    first, done = None, 0
    files, notes = list[tuple[int, str]](), list[str]()
    for path in paths:
        files = [*files, (done, path.name)]
        try:
            with suppress(NoRows), opener(path) as open_bytes:
                file = InputFile(open_bytes, hints, style)
                for batch in _read(file):
                    batch = replace(batch, numbers=done + batch.numbers, notes=notes, files=files)
                    batch = with_folder_columns(batch, path)
                    first = first or batch
                    yield in_order_of(first, batch)
                done += file.n_rows
                notes += [f"{path.name}: {note}" for note in file.notes]
        except TableError as error:
            raise TableError(f"In {path}: {error}") from error
    if first is None:
        raise TableError("The files have no rows.")


def _read(file: InputFile) -> Iterator[Table]:
    with file.open() as stream:
        start = stream.read(16)
    read = next((each for magic, each in _READERS.items() if re.match(magic, start)), _read_text)
    if file.hints.sheet is not None and read is not read_workbook:
        raise TableError("--sheet is for workbooks, and this file is not one.")
    if file.hints.table is not None and read is not typed.read_sqlite:
        raise TableError("--table is for SQLite databases, and this file is not one.")
    return read(file)


def _read_text(file: InputFile) -> Iterator[Table]:
    if file.hints.encoding:
        encoding = decoding.checked_encoding(file.hints.encoding)
    elif (encoding := decoding.encoding_of(file.open)) != "utf-8":
        if not encoding.startswith("utf"):
            # A model's levels are spelled as its training file was read.
            encoding = file.style.usual.get("encoding") or encoding
        file.notes.append(f"The text was read as {encoding}; --encoding names another.")
    if not encoding.startswith("utf"):
        file.style.encoding = encoding
    with decoding.open_text(file.open, encoding) as text:
        head = decoding.next_block(text)
    if formats.is_json(head) or formats.is_libsvm(head):
        read = formats.read_json if formats.is_json(head) else formats.read_libsvm
        with decoding.open_text(file.open, encoding) as text:
            yield from read(file, decoding.lines_of(text))
    else:
        yield from read_delimited(file, encoding, head)


def _demo(name: str) -> Table:
    from sklearn.datasets import load_breast_cancer

    if name != DEMO:
        raise TableError(f"There is no {name}. The demo is {DEMO}.")
    data = load_breast_cancer()
    columns = dict(zip(data.feature_names, data.data.T, strict=True))
    return as_table(columns | {DEMO_TARGET: data.target_names[data.target]})


def read_whole(source: Source, hints: Hints, style: Style) -> Table:
    """Read all the batches into one table, without its totals."""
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


def _common_type(parts: list[pa.Array]) -> list[pa.Array]:
    """Cast the parts of a column, which files may store in different ways, to one type."""
    kinds = {part.type for part in parts}
    if len(kinds) == 1:
        return parts
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    is_numeric = all(any(test(kind) for test in tests) for kind in kinds)
    common = pa.float64() if is_numeric else TEXT
    return [as_column("", part.cast(common, safe=False)).cells for part in parts]


def _common_unit(parts: list[Column]) -> str:
    """Return the unit of a column's parts, of which all or none must be stored as durations."""
    if not (unit := max(part.unit for part in parts)):
        return ""
    if any(has_match(part.distinct.values, r"\d") for part in parts if not part.unit):
        raise TableError(
            f"Column {parts[0].name!r} is stored as durations in some of the files, but not in "
            "all. Save it in the same way in each."
        )
    return unit


def stacked(batches: list[Table]) -> Table:
    """Concatenate batches, leaving out the columns that have neither a name nor a value."""
    last, columns = batches[-1], []
    for k, named in enumerate(last.columns):  # Later lines of JSON may bring new columns.
        parts = [
            b.columns[k].cells if k < len(b.columns) else pa.repeat("", len(b)).cast(TEXT)
            for b in batches
        ]
        unit = _common_unit([b.columns[k] for b in batches if k < len(b.columns)])
        column = Column(named.name, pa.concat_arrays(_common_type(parts)), unit=unit)
        is_unnamed = named.name == f"column {k + 1}" and column.is_text
        if not is_unnamed or len(sample_of(column)):
            columns.append(column)
    while not last.has_header and columns[1:] and not len(sample_of(columns[-1])):
        columns.pop()  # It came from a separator at the end of each line.
    whole = replace(last, columns=columns, numbers=np.concatenate([b.numbers for b in batches]))
    lines = [batch.lines for batch in batches if batch.lines is not None]
    whole.lines = np.concatenate(lines) if len(lines) == len(batches) else None
    if matrices := [batch.matrix for batch in batches if batch.matrix is not None]:
        for matrix in matrices:
            matrix.resize(matrix.shape[0], max(each.shape[1] for each in matrices))
        whole.matrix = sparse.csr_array(sparse.vstack(matrices))
    return whole
