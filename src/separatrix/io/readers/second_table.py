"""A second table below the first is recognised by its header.

That row follows an empty row or a title. None of its cells is found again in its column, whereas
nearly every row of data shares a value with another.
"""

import numpy as np
import pyarrow.compute as pc

from separatrix.io.notation import matches
from separatrix.io.numerals import is_missing, is_numeral
from separatrix.io.spelling import listed, name_key
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Indices, Mask

_FEWEST_ROWS = 10  # Fewer rows cannot show that their values recur.
_MOST_UNIQUE = 0.01  # If a greater share of rows is unique, one more shows nothing.
_LONGEST_NAME = 60


def check_one_table(table: Table, positions: Indices, n_filled: Indices) -> None:
    """Refuse a second header among rows that had these positions and numbers of filled cells."""
    is_title = n_filled < 2
    follows_gap = np.r_[False, (np.diff(positions) > 1) | is_title[:-1]] & ~is_title
    has_row_below = np.r_[(~follows_gap & ~is_title)[1:], False]
    if not len(suspects := np.flatnonzero(follows_gap & has_row_below)):
        return
    for column in table.columns:
        if not len(suspects := suspects[_may_be_names(column, suspects)]):
            return
    is_unique = ~is_title & np.all([_is_unique(column) for column in table.columns], axis=0)
    # The more gaps a file has, the likelier it is that a rare row follows one by chance.
    fewest = _FEWEST_ROWS * int(follows_gap.sum()) ** 2
    names = {name_key(column.name) for column in table.columns}
    for row in suspects[is_unique[suspects]]:
        cells = [cell for column in table.columns if (cell := column.text_at(row))]
        sides = is_unique[:row], is_unique[row + 1 :]
        stands_out = any(len(side) >= fewest and side.mean() <= _MOST_UNIQUE for side in sides)
        shares_names = 2 * len(names & set(map(name_key, cells))) >= len(cells)
        if (stands_out or shares_names) and not any(map(is_numeral, cells)):
            raise TableError(
                f"A second table seems to start in {table.place(row)}, with the header "
                f"{listed([*map(repr, cells)], 5)}. Give each table its own file or sheet. If "
                "that row is data, remove the empty row or the title above it."
            )


def _may_be_names(column: Column, rows: Indices) -> Mask:
    """Return which of these cells could be a name, or lie beside a narrower table."""
    lengths = pc.utf8_length(column.cells).to_numpy()
    is_name = ~is_missing(column.cells.take(rows)) & (lengths[rows] <= _LONGEST_NAME)
    return is_name | (rows > np.flatnonzero(lengths).max(initial=-1))


def _is_unique(column: Column) -> Mask:
    """Return which cells are empty or like no other. Numbers, codes and addresses are all alike."""
    values, codes = column.distinct
    kinds = np.where(matches(values, r"[\d@]"), len(values), np.arange(len(values)))[codes]
    return (np.bincount(kinds)[kinds] == 1) | (pc.binary_length(column.cells).to_numpy() == 0)
