"""`read_table`."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from separatrix.io.dates import are_compact_dates, looks_like_dates, read_dates
from separatrix.io.kinds import FEW_VALUES, has_lettered_codes
from separatrix.io.notation import has_match, notation_of, sample_of, zero_padded
from separatrix.io.numerals import looks_numeric, read_numbers
from separatrix.io.readers.layout import Hints
from separatrix.io.readers.sources import read_whole
from separatrix.io.table import Column, Style, Table, check_width


def read_table(
    source: Any,
    *,
    sheet: str | int | None = None,
    table: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Any:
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
        Of a text file, such as "cp1250". None decides by its contents.
    decimal : {".", ","}, default=None
    date_order : {"dmy", "mdy", "ymd"}, default=None
        Needed only where the file leaves these in doubt, which is an error.

    Returns
    -------
    pandas.DataFrame
        A column is numeric, or dates, if all its values are that or missing. Any other is text, in
        which only an empty cell is missing. ``attrs["notes"]`` says what was skipped, and
        ``attrs["units"]`` has the unit that followed a column's numbers, as in 106.5 kg.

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
    units = {
        c.name: notation_of(c).unit
        for c, v in zip(whole.columns, values, strict=False)
        if v.dtype.kind in "if"
    }
    frame.attrs["units"] = {name: unit for name, unit in units.items() if unit}
    return frame


def _typed(table: Table, column: Column) -> Any:
    if not column.is_text:
        return column.cells.to_pandas()
    sample = sample_of(column)
    # Times in several zones have no one type that keeps both the clock and the moment.
    has_offsets = pc.any(pc.match_substring_regex(sample, r":\d\d.*[+-](0[1-9]|1\d)")).as_py()
    if looks_numeric(column) and not _is_code(column):
        reading = read_numbers(table, column)
        if reading.share == 1 or not len(sample):
            is_whole = (np.abs(reading.values) < 2**53).all() and not (reading.values % 1).any()
            return reading.values.astype(np.int64) if is_whole else reading.values
    elif (
        not has_offsets
        and (are_compact_dates(column) if looks_numeric(column) else looks_like_dates(column))
        and (reading := read_dates(table, column)).share == 1
    ):
        return np.round(reading.values * 86400).astype("datetime64[s]")
    return pc.if_else(pc.equal(column.cells, ""), None, column.cells).to_pandas()


def _is_code(column: Column) -> bool:
    """A leading zero marks one, as do more digits than a float holds, and a few like 4G."""
    if notation_of(column).unit:
        return has_lettered_codes(column) or len(column.distinct.values) <= FEW_VALUES
    is_long = pc.max(pc.binary_length(column.cells)).as_py() > 15
    return bool(len(zero_padded(column))) or (is_long and has_match(column.cells, r"^\d{16,}$"))
