"""Data frames and arrays are converted to tables, and their cells to a few plain Arrow types."""

import json
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from separatrix.io.notation import DURATIONS, SECONDS, unit_key
from separatrix.io.table import TEXT, Coded, Column, Table, TableError, check_width
from separatrix.runtime.backends import is_dask


def as_table(frame: Any) -> Table:
    """Convert a pandas, Polars or Arrow frame, a dict of columns, or rows with columns 1, 2, 3."""
    if isinstance(frame, Table):
        return frame
    if is_dask(frame):
        raise TypeError(
            "A TableModel takes a frame in memory. For a larger one, save it as Parquet and run "
            "separatrix fit on that."
        )
    if sparse.issparse(frame):
        raise TypeError("A TableModel takes a data frame. Give a sparse matrix to an estimator.")
    if hasattr(frame, "items"):
        pairs = list(frame.items()) if getattr(frame, "ndim", 2) == 2 else []
    elif hasattr(frame, "__arrow_c_stream__"):
        frame = pa.table(frame)
        pairs = list(zip(frame.column_names, frame.columns, strict=True))
    elif isinstance(frame, list) and frame and isinstance(frame[0], dict):
        names = dict.fromkeys(name for row in frame for name in row)
        pairs = [(name, [row.get(name) for row in frame]) for name in names]
    else:
        rows = np.asarray(frame, None if isinstance(frame, np.ndarray) else object)
        pairs = list(enumerate(rows.T, 1)) if rows.ndim == 2 else []
    if not pairs:
        raise TableError(
            f"X must be a data frame with columns; got {type(frame).__name__}. Give one column as "
            "{name: values}, and one row of a frame as X.iloc[[row]]."
        )
    check_width(len(pairs))
    columns = [as_column(str(name), cells) for name, cells in pairs]
    units = getattr(frame, "attrs", {}).get("units") if hasattr(frame, "iloc") else None
    if isinstance(units, dict):  # `read_table` records them.
        for column in (each for each in columns if not (each.unit or each.is_text)):
            unit = str(units.get(column.name, ""))
            column.unit = unit if unit in DURATIONS else unit_key(unit)
    if len({len(column.cells) for column in columns}) > 1:
        raise TableError("The columns of X differ in length.")
    return Table(columns, np.arange(1, len(columns[0].cells) + 1))


def as_column(name: str, cells: Any) -> Column:
    """Convert any sequence to a column of numbers, booleans, dates or trimmed text."""
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise TableError(f"{name!r} must hold one value for each row; got {cells!r}.")
    if hasattr(cells, "to_arrow"):
        cells = cells.to_arrow()
    if hasattr(cells, "sparse"):
        cells = cells.sparse.to_dense()
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except pa.ArrowException, OverflowError:  # The cells have mixed types.
            cells = pa.array(map(as_text, cells), TEXT)
    if pa.types.is_dictionary(cells.type):
        kind = cells.type.value_type
        kind = TEXT if pa.types.is_string_view(kind) else kind
        cells = cells.cast(pa.dictionary(pa.int64(), kind)).cast(kind)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if _lacks_text_cast(cells):
        cells = pa.array(map(as_text, cells.to_pylist()), TEXT)
    stored = cells = cells.cast(TEXT) if pa.types.is_string_view(cells.type) else cells
    if pa.types.is_timestamp(cells.type):
        cells = pc.local_timestamp(cells)
    if pa.types.is_duration(cells.type):
        each_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
        cells = pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), each_second)
    try:
        cells = cells.cast(_plain_type(cells.type), safe=False)
    except pa.ArrowException as error:
        raise TableError(f"Column {name!r} holds {cells.type}, which cannot be read.") from error
    cells = pc.utf8_trim_whitespace(cells.fill_null("")) if cells.type == TEXT else cells
    return Column(name, cells, stored, SECONDS if pa.types.is_duration(stored.type) else "")


def _lacks_text_cast(cells: pa.Array) -> bool:
    """Return whether Arrow has no faithful cast of these cells to text."""
    if "binary" in str(cells.type) and not pa.types.is_nested(cells.type):
        with suppress(pa.ArrowException):
            cells.cast(TEXT)
            return False
        return True
    return pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)


def as_written(column: Column) -> Coded:
    """Return a column's texts with every digit, space and time zone that the file stored."""
    stored = column.stored
    if stored is None or stored.type == column.cells.type != TEXT:
        return column.distinct
    if pa.types.is_decimal(stored.type):
        stored = pa.array(map(as_text, stored.to_pylist()), TEXT)
    elif pa.types.is_timestamp(stored.type):
        stored = pc.replace_substring_regex(stored.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
    elif not column.is_text:
        return column.distinct
    return Column(column.name, stored.cast(TEXT).fill_null("")).distinct


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("s")
    if pa.types.is_decimal(kind) and not kind.scale:
        return TEXT  # An identifier may have more digits than a float holds.
    if pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        return pa.float64()
    is_kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date
    return kind if any(test(kind) for test in is_kept) else TEXT


def as_text(value: object) -> str:
    """Return the text for a cell of a workbook, of JSON, or of a column of mixed types."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}"
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return value.hex()
    if isinstance(value, timedelta) and value.days > 0:
        hours, _, rest = str(timedelta(0, value.seconds, value.microseconds)).partition(":")
        return f"{24 * value.days + int(hours)}:{rest}"
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text
