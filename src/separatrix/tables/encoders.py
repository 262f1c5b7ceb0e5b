"""How columns become a model's features. Each encoder is learned from training rows alone.

Reading cells, as numbers or as counts of words, learns nothing, so it is done once for a table.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tables.dates import calendar_names, calendar_part, only_dates
from separatrix.tables.kinds import Kind
from separatrix.tables.numerals import has_percentages, only_numbers
from separatrix.tables.spelling import folded, match_levels, spoken, visible
from separatrix.tables.table import TEXT, Column, Table, TableError

MOST_LEVELS = 5000
MOST_TERMS = 200_000
YEAR = 365.25
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[$€£¥!?%]")
# A part of the calendar needs this many days of data, or else it would stand in for the trend.
_CALENDAR = {"month": 1.9 * YEAR, "weekday": 14, "hour": 2}


class Slot(NamedTuple):
    """One entry in every row: its feature and its value, either of which all may share."""

    features: Any
    values: Any


class Number(NamedTuple):
    """In standard deviations. A missing value becomes the median, and raises a flag."""

    column: str
    is_date: bool
    median: float
    mean: float
    scale: float
    has_flag: bool
    is_percentage: bool

    @classmethod
    def learn(cls, table: Table, name: str, rows: Indices, is_date: bool) -> "Number":
        values = _values(table, name, is_date)[rows]
        known = values[values == values]
        if not len(known):
            return cls(name, is_date, 0.0, 0.0, 1.0, False, False)
        median, is_flat = float(np.median(known)), np.ptp(known) == 0
        mean, scale = (median, 0.0) if is_flat else (float(known.mean()), float(known.std()))
        return cls(
            name,
            is_date,
            median,
            mean,
            scale,
            len(known) < len(values),
            has_percentages(table.find(name)),
        )

    @property
    def slope(self) -> float:
        return 1 / self.scale if self.scale else 0.0

    def terms(self) -> list[str]:
        name = spoken(self.column)
        return [f"{name} (a year later)" if self.is_date else name] + [
            f"{name} is missing"
        ] * self.has_flag

    def encode(self, table: Table, rows: Indices) -> list[Slot]:
        values = _values(table, self.column, self.is_date)[rows]
        is_missing = np.isnan(values)
        values[is_missing] = self.median
        return [Slot(0, (values - self.mean) * self.slope)] + [Slot(1, is_missing)] * self.has_flag

    def check_units(self, table: Table) -> None:
        """Of 12% and 12, either may stand for the other's 0.12: the training values tell."""
        column = table.find(self.column)
        if self.is_date or has_percentages(column) == self.is_percentage:
            return
        values = only_numbers(table, column)
        sizes, usual = np.abs(values), abs(self.mean) + self.scale
        largest = float(np.fmax.reduce(sizes, initial=0.0))
        if (
            (largest > 10 * usual)
            if self.is_percentage
            else (0 < largest < usual / 10 and usual > 1)
        ):
            how = "with" if self.is_percentage else "without"
            raise TableError(
                f"{table.cite(column, np.nanargmax(sizes))}, but in training its values were "
                f"written {how} a %. Write them the same way."
            )

    def novelties(self, table: Table) -> Array:
        return np.isnan(_values(table, self.column, self.is_date)) & (not self.has_flag)


def _values(table: Table, name: str, is_date: bool) -> Floats:
    return (only_dates if is_date else only_numbers)(table, table.find(name))


class Category(NamedTuple):
    """A flag for each common level, and one for all the others."""

    column: str
    part: str  # of a date: "month", "weekday" or "hour"
    keys: list[str]
    spellings: list[list[str]]  # of each key in training, the commonest first
    features: list[int]  # of each key, and last of any other; -1 for none

    @classmethod
    def learn(
        cls, table: Table, name: str, rows: Indices, part: str, has_reference: bool
    ) -> "Category":
        keys, codes, spellings = _levels(table, name, part)
        counts = np.bincount(codes[rows] + 1, minlength=len(keys) + 1)[1:]
        common = np.flatnonzero(counts >= np.clip(len(rows) // 100, 2, 5))
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[:MOST_LEVELS]])
        sizes = np.append(counts[common], counts.sum() - counts[common].sum())
        is_flagged = sizes > 0
        if has_reference or is_flagged.sum() <= 2:
            is_flagged[sizes.argmax()] = False
        features = np.where(is_flagged, is_flagged.cumsum() - 1, -1).tolist()
        return cls(name, part, [keys[k] for k in common], [spellings[k] for k in common], features)

    @property
    def title(self) -> str:
        return f"{spoken(self.column)} {self.part}".rstrip()

    @property
    def levels(self) -> list[str]:
        return [visible(each[0]) or "(empty)" for each in self.spellings] + ["(other)"]

    def terms(self) -> list[str]:
        flags = zip(self.levels, self.features, strict=True)
        return [f"{self.title} = {level}" for level, k in flags if k >= 0]

    def encode(self, table: Table, rows: Indices) -> list[Slot]:
        keys, codes, _ = _levels(table, self.column, self.part)
        features = np.append(np.take(self.features, match_levels(keys, self.keys)), -1)
        return [Slot(features.clip(0)[codes[rows]], (features >= 0)[codes[rows]])] * (
            max(self.features) >= 0
        )

    def novelties(self, table: Table) -> Array:
        keys, codes, _ = _levels(table, self.column, self.part)
        return (np.array(match_levels(keys, self.keys))[codes] < 0) & (not self.part)


def _levels(table: Table, name: str, part: str) -> tuple[list[str], Array, list[list[str]]]:
    column = table.find(name)
    if not part:
        return column.levels
    if part not in column.readings:
        column.readings[part] = calendar_part(only_dates(table, column), part)
    names, codes = calendar_names(part), column.readings[part]
    return names, codes, [[each] for each in names]


class Text(NamedTuple):
    """Sublinear TF-IDF of words and pairs of words that at least two rows have."""

    column: str
    vocabulary: list[str]
    idf: Floats

    @classmethod
    def learn(cls, table: Table, name: str, rows: Indices) -> "Text":
        column = table.find(name)
        words, counts = _counted(column)
        repeats = np.bincount(column.distinct.codes[rows], minlength=counts.shape[0])
        having = np.bincount(counts.indices, np.repeat(repeats, np.diff(counts.indptr)), len(words))
        kept = np.flatnonzero(having >= 2)
        kept = np.sort(kept[np.argsort(-having[kept], kind="stable")[:MOST_TERMS]])
        return cls(
            name, words.take(kept).to_pylist(), 1 + np.log((1 + len(rows)) / (1 + having[kept]))
        )

    def terms(self) -> list[str]:
        return [f"{spoken(self.column)} has '{word}'" for word in self.vocabulary]

    def encode(self, table: Table, rows: Indices) -> Any:
        column = table.find(self.column)
        words, counts = _counted(column)
        places = pc.index_in(words, pa.array(self.vocabulary, TEXT)).fill_null(-1).to_numpy()
        matrix = _renamed(counts[column.distinct.codes[rows]], places, self.idf)
        return normalize(matrix, copy=False) if matrix.nnz else matrix


def _words_and_pairs(text: str) -> list[str]:
    words = _WORD.findall(folded(text))
    return words + list(map(" ".join, pairwise(words)))


def _counted(column: Column) -> tuple[Any, Any]:
    """Every term in the column, and 1 + the log of its count in each distinct text."""
    if "words" not in column.readings:
        counter = CountVectorizer(analyzer=_words_and_pairs, dtype=np.float64)
        # The last text keeps the vocabulary from being empty.
        counts = counter.fit_transform([*column.distinct.values.to_pylist(), "?"])
        counts.data = 1 + np.log(counts.data)
        column.readings["words"] = pa.array(counter.get_feature_names_out(), TEXT), counts
    return column.readings["words"]


def _renamed(matrix: Any, places: Array, factors: Floats) -> Any:
    """Each column moved to its place, or dropped for -1, and multiplied by that place's factor."""
    features = places[matrix.indices]
    is_kept = features >= 0
    starts = np.r_[0, is_kept.cumsum()][matrix.indptr]
    values = matrix.data[is_kept] * factors[features[is_kept]]
    return sparse.csr_array((values, features[is_kept], starts), (matrix.shape[0], len(factors)))


class Numbered(NamedTuple):
    """A libsvm file's features, each over its largest size, so that zeros stay zeros."""

    column: str
    indices: Indices
    slopes: Floats

    @classmethod
    def learn(cls, table: Table, rows: Indices, dropped: list[int]) -> "Numbered":
        matrix = table.matrix[rows]
        sizes = np.zeros(matrix.shape[1])
        np.maximum.at(sizes, matrix.indices, np.abs(matrix.data))
        indices = np.setdiff1d(np.flatnonzero(sizes), dropped)
        return cls("features", indices, 1 / sizes[indices])

    def terms(self) -> list[str]:
        return list(map(str, self.indices.tolist()))

    def encode(self, table: Table, rows: Indices) -> Any:
        if table.matrix is None:
            cells = np.column_stack([_values(table, name, False)[rows] for name in self.terms()])
            return sparse.csr_array(np.nan_to_num(cells) * self.slopes)
        places = np.full(max(table.matrix.shape[1], self.indices.max(initial=0) + 1), -1, np.int32)
        places[self.indices] = np.arange(len(self.indices))
        return _renamed(table.matrix[rows], places, self.slopes)


Encoder = Number | Category | Text | Numbered


def learn_encoders(
    table: Table, kinds: list[Kind], rows: Indices, has_reference: bool
) -> list[Encoder]:
    """Those that give sparse blocks come last."""
    encoders = [each for kind in kinds for each in _learn(table, kind, rows, has_reference)]
    return sorted(encoders, key=lambda each: isinstance(each, Text | Numbered))


def _learn(table: Table, kind: Kind, rows: Indices, has_reference: bool) -> Iterator[Encoder]:
    if kind.kind in ("number", "date"):
        yield Number.learn(table, kind.name, rows, kind.kind == "date")
    if kind.kind == "date":
        days = _values(table, kind.name, True)[rows]
        span = np.fmax.reduce(days) - np.fmin.reduce(days)
        for part in (part for part, least in _CALENDAR.items() if span >= least):
            if (encoder := Category.learn(table, kind.name, rows, part, has_reference)).terms():
                yield encoder
    elif kind.kind == "category":
        yield Category.learn(table, kind.name, rows, "", has_reference)
    elif kind.kind == "text":
        yield Text.learn(table, kind.name, rows)
    elif kind.kind == "numbered":
        yield Numbered.learn(table, rows, [int(each) for each in kind.reason.split()])


def width_of(encoder: Encoder) -> int:
    if isinstance(encoder, Number):
        return 1 + encoder.has_flag
    if isinstance(encoder, Category):
        return 1 + max(encoder.features)
    return len(encoder.idf if isinstance(encoder, Text) else encoder.slopes)


def encode(encoders: list[Encoder], table: Table, rows: Indices, order: Any = "C") -> Any:
    """Dense in this order, or CSR where most of it would be zeros."""
    slots, blocks, width = [], [], 0
    for encoder in encoders:
        if isinstance(encoder, Text | Numbered):
            blocks.append(encoder.encode(table, rows))
            continue
        slots += [Slot(width + each.features, each.values) for each in encoder.encode(table, rows)]
        width += width_of(encoder)
    if not width + sum(block.shape[1] for block in blocks):
        raise TableError("No column has a value common enough to learn from.")
    if not slots:
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
    if not blocks and width <= 3 * len(slots):
        columns = np.zeros((width, len(rows)))
        for feature, value in slots:
            columns[(feature, np.arange(len(rows))) if np.ndim(feature) else feature] = value
        return np.asarray(columns.T, order=order)
    values = np.stack([slot.values for slot in slots], dtype=np.float64).T.copy()
    features = np.stack(
        [np.broadcast_to(slot.features, len(rows)) for slot in slots], dtype=np.int32
    ).T
    starts = np.arange(
        0, values.size + 1, len(slots), dtype=np.int32 if values.size < 2**31 else np.int64
    )
    matrix = sparse.csr_array((values.ravel(), features.ravel(), starts), (len(rows), width))
    matrix.eliminate_zeros()
    return sparse.hstack([matrix, *blocks], format="csr") if blocks else matrix
