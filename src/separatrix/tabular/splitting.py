"""Rows are split for testing and into folds. Copies, and the rows of a group, stay together."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from separatrix.io.kinds import EXPOSURE, Kind, values_as
from separatrix.io.table import Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices

TEST_PARTS = 5  # The test takes one in this many rows.
MANY_COPIES = "Equal rows in different groups were taken for separate cases: there are so many."
_FEWEST_KINDS_OF_ROW = 10

Split = tuple[Indices, Indices]


def copies(table: Table, kinds: list[Kind]) -> Indices:
    """Return a number for each row, which is the same for rows that a model cannot tell apart."""
    return pd.factorize(fingerprints(table, kinds))[0]


def fingerprints(table: Table, kinds: list[Kind]) -> Array:
    """Return a hash of each row's values, which is the same whichever table holds the row."""
    digest = np.zeros(len(table), np.uint64)
    for name, kind, _ in kinds:
        if kind == "numbered" and table.matrix is not None:
            cells = table.matrix @ np.sin(np.arange(1.0, table.matrix.shape[1] + 1) ** 2)
        elif kind in ("number", "date", EXPOSURE):
            cells = values_as(kind, table, table.find(name)) + 0.0
        elif kind in ("category", "text"):
            keys, codes, _ = table.find(name).levels
            cells = pd.util.hash_array(np.array(keys, object), categorize=False)[codes]
        else:
            continue
        digest = pd.util.hash_array(digest * np.uint64(3) + pd.util.hash_array(cells))
    return digest


def are_common(sizes: Array) -> Array:
    """Return which sets of equal rows are no copies, since the columns allow few kinds of row."""
    return (sizes > max(20, sizes.sum() / 20)) | (len(sizes) < _FEWEST_KINDS_OF_ROW)


def units_of(table: Table, same: Indices, groups: Indices | None) -> Indices:
    """Return a number for each row, which those that must stay together share."""
    sizes, rows = np.bincount(same), np.arange(len(same))
    is_common = are_common(sizes)
    if (is_common & (sizes > 1)).any():
        same = np.where(is_common[same], len(sizes) + rows, same)
    if groups is None:
        return pd.factorize(same)[0]
    size = 2 * len(rows) + groups.max() + 1
    links = sparse.coo_array((np.ones(len(rows)), (same, 2 * len(rows) + groups)), (size, size))
    joined = pd.factorize(connected_components(links, directed=False)[1][same])[0]
    if np.bincount(joined).max() <= max(len(rows) / 3, int(np.bincount(groups).max())):
        return joined
    table.note(MANY_COPIES)
    return pd.factorize(groups)[0]


class Splitter(NamedTuple):
    units: Indices
    strata: Array  # They are classes, or a regression's targets.
    has_classes: bool
    times: Floats | None
    seed: int

    def test_split(self, rows: Indices) -> Split:
        """Hold out the latest fifth in time, or else a fifth of each class."""
        folds = self._assign(rows, TEST_PARTS)
        is_held = folds == (folds.max() if self.times is not None else 0)
        return self.checked(rows[~is_held], rows[is_held])

    def folds(self, rows: Indices, count: int) -> list[Split]:
        """Return the usable folds. With times, each is tested on the rows that follow it.

        The latest then comes first, since it is most like the final fit and may settle all.
        """
        if self.times is None:
            folds = self._assign(rows, count)
            splits = [(rows[folds != k], rows[folds == k]) for k in np.unique(folds[folds >= 0])]
        else:
            folds = self._assign(rows, count + 1)
            splits = [(rows[folds < k], rows[folds == k]) for k in np.unique(folds)[:0:-1]]
        usable = [each for each in splits if self._is_usable(*each)]
        return usable or [self.checked(rows, rows[:0])]

    def _is_usable(self, train: Indices, test: Indices) -> bool:
        has_rows = len(test) > 0 and len(train) > 1
        own = self.strata[train]  # Zeros alone give a log link no optimum.
        return has_rows and bool(np.ptp(own) if self.has_classes else own.any())

    def checked(self, train: Indices, test: Indices) -> Split:
        if not self._is_usable(train, test):
            fault = "There are too few rows, groups or times to hold some out and still learn from"
            raise TableError(f"{fault} {'two classes' if self.has_classes else 'the rest'}.")
        return train, test

    def _assign(self, rows: Indices, count: int) -> Indices:
        """Return each row's fold, or -1 if the row is always needed for training."""
        if self.times is not None:
            _, moments, sizes = np.unique(self.times[rows], return_inverse=True, return_counts=True)
            return ((sizes.cumsum() - sizes / 2) * count // len(rows)).astype(np.intp)[moments]
        units = pd.factorize(self.units[rows])[0]
        strata = np.empty(units.max() + 1)
        random, own = np.random.default_rng(self.seed), self.strata[rows]
        if self.has_classes:  # A unit counts under its rarest class.
            order = np.argsort(-np.bincount(own)[own], kind="stable")
            strata[units[order]] = own[order]
        else:
            strata[units] = np.searchsorted(np.quantile(own, np.arange(1, 5) / 5), own)
        shuffled = random.permutation(len(strata))
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        folds = (np.argsort(dealt) % count)[units]
        if self.has_classes:
            spread = np.zeros((own.max() + 1, count), bool)
            spread[own, folds] = True
            folds[np.isin(units, units[(spread.sum(axis=1) == 1)[own]])] = -1
        return folds
