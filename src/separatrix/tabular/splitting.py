"""Which rows are held out. Rows that belong together, as copies or by group, never part."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from separatrix.io.dates import only_dates
from separatrix.io.kinds import Kind
from separatrix.io.numerals import only_numbers
from separatrix.io.table import Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices

TEST_PARTS = 5  # one of which is the test
_FEWEST_KINDS_OF_ROW = 10

Split = tuple[Indices, Indices]


def copies(table: Table, kinds: list[Kind]) -> Indices:
    """A number for each row, which is the same for rows that a model cannot tell apart."""
    return pd.factorize(fingerprints(table, kinds))[0]


def fingerprints(table: Table, kinds: list[Kind]) -> Array:
    """Of each row's values, whichever table holds it."""
    digest = np.zeros(len(table), np.uint64)
    for name, kind, _ in kinds:
        if kind == "numbered" and table.matrix is not None:
            cells = table.matrix @ np.sin(np.arange(1.0, table.matrix.shape[1] + 1) ** 2)
        elif kind in ("number", "date"):
            cells = (only_numbers if kind == "number" else only_dates)(
                table, table.find(name)
            ) + 0.0
        elif kind in ("category", "text"):
            keys, codes, _ = table.find(name).levels
            cells = pd.util.hash_array(np.array(keys, object), categorize=False)[codes]
        else:
            continue
        digest = pd.util.hash_array(digest * np.uint64(3) + pd.util.hash_array(cells))
    return digest


def are_common(sizes: Array) -> Array:
    """Where the columns allow few kinds of row, as two flags do, equal rows are not copies."""
    return (sizes > max(20, sizes.sum() / 20)) | (len(sizes) < _FEWEST_KINDS_OF_ROW)


def units_of(table: Table, same: Indices, groups: Indices | None) -> Indices:
    """A number for each row, shared by those that must stay together."""
    sizes, rows = np.bincount(same), np.arange(len(same))
    is_common = are_common(sizes)
    if (is_common & (sizes > 1)).any():
        same = np.where(is_common[same], len(sizes) + rows, same)
    if groups is None:
        return pd.factorize(same)[0]
    size = 2 * len(rows) + groups.max() + 1
    links = sparse.coo_array((np.ones(len(rows)), (same, 2 * len(rows) + groups)), (size, size))
    joined = pd.factorize(connected_components(links, directed=False)[1][same])[0]
    if np.bincount(joined).max() <= max(len(rows) / 3, np.bincount(groups).max()):
        return joined
    table.note("Equal rows in different groups were taken for separate cases: there are so many.")
    return pd.factorize(groups)[0]


class Splitter(NamedTuple):
    units: Indices
    strata: Array  # classes, or a regression's targets
    has_classes: bool
    times: Floats | None
    seed: int

    def test_split(self, rows: Indices) -> Split:
        """The latest fifth in time, or else a fifth of each class."""
        parts = self._parts(rows, TEST_PARTS)
        is_held = parts == (parts.max() if self.times is not None else 0)
        return self.checked(rows[~is_held], rows[is_held])

    def folds(self, rows: Indices, count: int) -> list[Split]:
        """In time, each fold is tested on the rows that follow it."""
        if self.times is None:
            parts = self._parts(rows, count)
            splits = [(rows[parts != k], rows[parts == k]) for k in np.unique(parts[parts >= 0])]
        else:
            parts = self._parts(rows, count + 1)
            splits = [(rows[parts < k], rows[parts == k]) for k in np.unique(parts)[1:]]
        usable = [each for each in splits if self._is_usable(*each)]
        return usable or [self.checked(rows, rows[:0])]

    def _is_usable(self, train: Indices, test: Indices) -> bool:
        return (
            len(test) > 0
            and len(train) > 1
            and (not self.has_classes or np.ptp(self.strata[train]) > 0)
        )

    def checked(self, train: Indices, test: Indices) -> Split:
        if not self._is_usable(train, test):
            raise TableError(
                "There are too few rows, groups or times to hold some out and still learn from "
                + ("two classes." if self.has_classes else "the rest.")
            )
        return train, test

    def _parts(self, rows: Indices, count: int) -> Indices:
        """Each row's part, or -1 if it is always needed for training."""
        if self.times is not None:
            _, moments, sizes = np.unique(self.times[rows], return_inverse=True, return_counts=True)
            return ((sizes.cumsum() - sizes / 2) * count // len(rows)).astype(np.intp)[moments]
        units = pd.factorize(self.units[rows])[0]
        strata = np.empty(units.max() + 1)
        random, own = np.random.default_rng(self.seed), self.strata[rows]
        if self.has_classes:  # a unit counts under its rarest class
            order = np.argsort(-np.bincount(own)[own], kind="stable")
            strata[units[order]] = own[order]
        else:
            strata[units] = np.searchsorted(np.quantile(own, np.arange(1, 5) / 5), own)
        shuffled = random.permutation(len(strata))
        parts = np.empty(len(strata), np.intp)
        parts[shuffled[np.argsort(strata[shuffled], kind="stable")]] = (
            np.arange(len(strata)) % count
        )
        parts = parts[units]
        if self.has_classes:
            spread = np.zeros((own.max() + 1, count), bool)
            spread[own, parts] = True
            parts[np.isin(units, units[(spread.sum(axis=1) == 1)[own]])] = -1
        return parts
