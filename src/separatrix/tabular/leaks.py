"""A column that gives the target away is found by sorting the rows by it.

Neighbouring rows then nearly always have the same target.
"""

import numpy as np

from separatrix.io.kinds import Kind, values_as
from separatrix.io.table import Table
from separatrix.runtime.arrays import Array, Indices
from separatrix.tabular.examples import Examples

_FEWEST_ROWS, _MOST_ROWS = 30, 50_000
_TELLING = 0.05  # Neighbours may disagree this share as often as any two rows do.


def giveaways(examples: Examples, kinds: list[Kind], rows: Indices) -> list[str]:
    """Return the names of the columns, other than the time, that predict the target alone."""
    units, has_classes = examples.splitter.units, examples.n_classes > 0
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]  # Copies would agree.
    y, kinds = examples.target.values[rows], [k for k in kinds if k.name != examples.time_name]
    found = _telling(examples.table, kinds, rows, y, has_classes)
    if not has_classes and np.mean(y == 0) > 0.5:  # To tell the zeros apart is then to tell most.
        found += _telling(examples.table, kinds, rows, 1 * (y != 0), True)
    return list(dict.fromkeys(found))


def _telling(
    table: Table, kinds: list[Kind], rows: Indices, y: Array, has_classes: bool
) -> list[str]:
    found = []
    if has_classes:
        by_chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
    else:
        y = 1.0 * np.unique(y, return_inverse=True)[1]  # Outliers cannot sway ranks.
        by_chance = 2 * y.var()
    if by_chance * len(y) < 10 or len(y) < _FEWEST_ROWS:
        return []
    cells: Array
    for name, kind, _ in kinds:
        if kind in ("number", "date"):
            cells = values_as(kind, table, table.find(name))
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
