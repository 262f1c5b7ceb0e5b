"""Finding a column that gives the target away.

With the rows sorted by such a column, neighbours nearly always have the same target.
"""

import numpy as np

from separatrix.io.dates import only_dates
from separatrix.io.kinds import Kind
from separatrix.io.numerals import only_numbers
from separatrix.io.table import Table
from separatrix.runtime.arrays import Array, Indices

_FEWEST_ROWS, _MOST_ROWS = 30, 50_000
_TELLING = 0.05  # neighbours' disagreement, as a share of that between any two rows


def giveaways(
    table: Table, kinds: list[Kind], y: Array, has_classes: bool, rows: Indices, units: Indices
) -> list[str]:
    random = np.random.default_rng(0)
    rows = random.permutation(rows)[:_MOST_ROWS]
    rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]  # copies would agree
    y, found = y[rows], []
    if has_classes:
        by_chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
    else:
        y = np.unique(y, return_inverse=True)[1].astype(
            np.float64
        )  # so that outliers can't hide it
        by_chance = 2 * y.var()
    if by_chance * len(y) < 10 or len(y) < _FEWEST_ROWS:
        return []
    cells: Array
    for name, kind, _ in kinds:
        if kind in ("number", "date"):
            cells = (only_numbers if kind == "number" else only_dates)(table, table.find(name))
        elif kind == "category":
            cells = table.find(name).cased_levels.codes
        else:
            continue
        steps = np.diff(y[np.argsort(cells[rows], kind="stable")])
        # Even a perfect column has a step at each change of class.
        misses = np.count_nonzero(steps) - y.max() if has_classes else steps @ steps
        if misses < _TELLING * (1 if has_classes else 0.3) * by_chance * len(y):
            found.append(name)
    return found
