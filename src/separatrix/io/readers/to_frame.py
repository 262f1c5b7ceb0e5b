"""`read_table` gives a file to the user as a pandas data frame."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from separatrix.io.dates import are_compact_dates, looks_like_dates, read_dates
from separatrix.io.kinds import FEW_VALUES, has_lettered_codes
from separatrix.io.notation import HOURS, LONG_CLOCK, has_match, notation_of, sample_of, zero_padded
from separatrix.io.numerals import looks_numeric, read_numbers
from separatrix.io.readers.input_file import Hints
from separatrix.io.readers.packing import Source
from separatrix.io.readers.sources import read_whole
from separatrix.io.table import Column, Style, Table, check_width
from separatrix.runtime.arrays import Array

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    source: Source,
    *,
    sheet: str | int | None = None,
    table: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Read a file, however it was saved, into a pandas data frame.

    Parameters
    ----------
    source : path, open file, or "-" for standard input
        CSV and its kin, a workbook, Parquet, Feather, Stata, SPSS, SQLite, JSON Lines or libsvm,
        compressed or not; or a folder of such files.
    sheet : str or int, default=None
        A workbook's sheet, by name or counting from 1. None is the first that holds a table.
    table : str, default=None
        A SQLite database's table or view, if it has several.
    header : bool, default=None
        Whether the first row names the columns. None decides by its contents. Without a header
        the columns are "1", "2", "3" and so on.
    encoding : str, default=None
        A text file's encoding, such as "cp1250". None decides by its contents.
    decimal : {".", ","}, default=None
        The decimal mark. It is needed only where the file leaves it in doubt, which is an error.
    date_order : {"dmy", "mdy", "ymd"}, default=None
        The order of day, month and year. It too is needed only where the file leaves it in doubt.

    Returns
    -------
    pandas.DataFrame
        A column is numeric, or dates, if all its values are that or missing. Any other is text, in
        which only an empty cell is missing. ``attrs["notes"]`` says what was skipped, and
        ``attrs["units"]`` has the unit that followed a column's numbers, as in 106.5 kg. For
        clocks, which give hours, it has "h:mm" or "h:mm:ss", and for stored durations "seconds".

    Examples
    --------
    >>> import io
    >>> from separatrix import read_table
    >>> text = "Prices, 2024\\n\\nitem;price\\ntea;1,50\\nNA;?\\n"
    >>> read_table(io.StringIO(text)).to_dict("list")
    {'item': ['tea', 'NA'], 'price': [1.5, nan]}
    """
    import pandas as pd

    hints = Hints((), header, None if sheet is None else str(sheet), table, encoding)
    whole = read_whole(source, hints, Style.given(decimal, date_order))
    names = [each.name for each in whole.columns]
    values = [_typed(whole, each) for each in whole.columns]
    if whole.matrix is not None:
        first = int(0 not in whole.matrix.indices)
        check_width(whole.matrix.shape[1] - first)
        names += map(str, range(first, whole.matrix.shape[1]))
        values += list(whole.matrix.T.toarray()[first:])
    frame = pd.DataFrame(dict(enumerate(values))).set_axis(names, axis=1)
    frame.attrs["notes"] = whole.notes
    numeric = [c for c, v in zip(whole.columns, values, strict=False) if v.dtype.kind in "if"]
    frame.attrs["units"] = {c.name: unit for c in numeric if (unit := _unit(c))}
    return frame


def _unit(column: Column) -> str:
    """Return the unit of a column's numbers. Once parsed, mixed clocks are like long ones."""
    unit = notation_of(column).unit
    return LONG_CLOCK if unit == HOURS else unit


def _typed(table: Table, column: Column) -> Array | pd.Series:
    """Return a column as numbers or dates if all its values are such, or else as text."""
    if not column.is_text:
        return column.cells.to_pandas(date_as_object=False)
    sample = sample_of(column)
    if looks_numeric(column) and not _is_code(column):
        reading = read_numbers(table, column)
        if reading.share == 1 or not len(sample):
            is_whole = (np.abs(reading.values) < 2**53).all() and not (reading.values % 1).any()
            return reading.values.astype(np.int64) if is_whole else reading.values
    # Times in several zones have no one type that keeps both the clock and the moment.
    elif not has_match(sample, r":\d\d.*[+-](0[1-9]|1\d)"):
        are_dates = are_compact_dates if looks_numeric(column) else looks_like_dates
        if are_dates(column) and (reading := read_dates(table, column)).share == 1:
            return np.round(reading.values * 86400).astype("datetime64[s]")
    return pc.if_else(pc.equal(column.cells, ""), None, column.cells).to_pandas()


def _is_code(column: Column) -> bool:
    """Return whether numbers are codes: zero-padded, too long for a float, or a few like 4G."""
    if notation_of(column).suffix:
        return has_lettered_codes(column) or len(column.distinct.values) <= FEW_VALUES
    is_long = pc.max(pc.binary_length(column.cells)).as_py() > 15
    return bool(len(zero_padded(column))) or (is_long and has_match(column.cells, r"^\d{16,}$"))
