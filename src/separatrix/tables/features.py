"""What each column is, and how it becomes the model's features."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Floats, Indices
from separatrix.tables.numerals import FEW_VALUES
from separatrix.tables.table import Column

_ID_NAME = re.compile(r"(^|[ _.-])(?i:id)$|[a-z]I[Dd]$")


class Encoded(NamedTuple):
    """Every row's features, from what the training rows alone showed."""

    names: list[str]
    matrix: Any


class Number(NamedTuple):
    name: str
    cells: Floats

    def encode(self, training: Indices) -> Encoded:
        """In standard deviations. A missing value becomes the median, and raises a flag."""
        missing = np.isnan(self.cells)
        known = self.cells[training][~missing[training]]
        if not len(known):
            return Encoded([], np.empty((len(missing), 0)))
        filled = np.where(missing, np.median(known), self.cells)
        scaled = (filled - known.mean()) / (known.std() if np.ptp(known) else np.inf)
        if len(known) == len(training):
            return Encoded([self.name], scaled[:, None])
        return Encoded([self.name, f"{self.name} is missing"], np.c_[scaled, missing])


class Category(NamedTuple):
    name: str
    levels: list[str]
    cells: Indices

    @classmethod
    def of(cls, column: Column) -> "Category":
        """Spellings that differ only in letter case or a full stop are one level, the commonest."""
        keys = [_level_key(value) for value in column.values]
        spelling: dict[Any, str] = {}
        for code in np.argsort(-np.bincount(column.codes), kind="stable"):
            spelling.setdefault(keys[code], column.values[code])
        position = {key: place for place, key in enumerate(sorted(spelling))}
        codes = np.array([position[key] for key in keys])
        return cls(column.name, [spelling[key] for key in position], codes[column.codes])

    def encode(self, training: Indices) -> Encoded:
        """A flag for each level that training saw twice. Of two levels, the second's is enough."""
        flagged = np.flatnonzero(np.bincount(self.cells[training]) > 1)
        flagged = flagged[1:] if len(self.levels) == len(flagged) == 2 else flagged
        names = [f"{self.name} = {self.levels[level] or '(empty)'}" for level in flagged]
        rows = len(self.cells)
        flags = sparse.csr_array(
            (np.ones(rows), self.cells, np.arange(rows + 1)), (rows, len(self.levels))
        )
        return Encoded(names, flags[:, flagged])


class LeftOut(NamedTuple):
    name: str
    reason: str


def _level_key(value: str) -> tuple[float, str]:
    """Numbers sort first, by size, and 1.0 is 1. A code with a leading zero is not a number."""
    if re.fullmatch(r"[+-]?(0|[1-9]\d{0,14})(\.\d+)?", value):
        return float(value), ""
    return np.inf, value.casefold().removesuffix(".") or value


def classify(column: Column, numbers: Floats | None) -> Number | Category | LeftOut:
    rows = len(column.codes)
    if numbers is not None:
        distinct = np.unique(numbers)
        if len(distinct) == 1:
            return LeftOut(column.name, "constant")
        # A row number predicts perfectly in a file that is sorted by its target.
        if len(distinct) == rows > 2 * FEW_VALUES and _counts_rows(column.name, numbers):
            return LeftOut(column.name, "an identifier")
        return Number(column.name, numbers)
    category = Category.of(column)
    if len(category.levels) == 1:
        return LeftOut(column.name, "constant" if category.levels[0] else "empty")
    counts = np.bincount(category.cells)[[bool(level) for level in category.levels]]
    if len(counts) > max(FEW_VALUES, counts.sum() / 2):
        return LeftOut(column.name, "mostly unique text")
    return category


def _counts_rows(name: str, numbers: Floats) -> bool:
    whole = bool((numbers % 1 == 0).all())
    return whole and (bool(_ID_NAME.search(name)) or np.ptp(numbers) == len(numbers) - 1)


def encode(columns: Sequence[Number | Category], training: Indices) -> Encoded:
    parts = [column.encode(training) for column in columns]
    names = [name for part in parts for name in part.names]
    blocks = [part.matrix for part in parts]
    if len(names) > 4 * len(columns):
        return Encoded(names, sparse.hstack([sparse.csr_array(b) for b in blocks], format="csr"))
    return Encoded(names, np.hstack([b.toarray() if sparse.issparse(b) else b for b in blocks]))
