"""How columns become a model's features. Each encoder is learned from training rows alone.

Reading cells, as numbers or as counts of words, learns nothing, so it is done once for a table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from separatrix.io.dates import calendar_names, calendar_part, only_dates
from separatrix.io.kinds import Kind
from separatrix.io.notation import PLAIN, Notation, notation_of
from separatrix.io.numerals import has_percentages, only_numbers
from separatrix.io.spelling import match_levels, spoken, visible
from separatrix.io.table import TEXT, Column, Levels, Table, TableError
from separatrix.io.words import UNICODE_WORDS, WordRule
from separatrix.runtime.arrays import Array, Floats, Indices

MOST_LEVELS = 5000
MOST_TERMS = 200_000
YEAR = 365.25
# A part of the calendar needs this many days of data, or else it would stand in for the trend.
_CALENDAR = {"month": 1.9 * YEAR, "weekday": 14, "hour": 2}

Apart = dict[str, frozenset[str]]  # by column, the keys of the levels whose letter case matters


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
    notation: Notation
    quantiles: list[float]  # evenly spaced, from the least value to the greatest

    @classmethod
    def learn(cls, table: Table, name: str, rows: Indices, is_date: bool) -> "Number":
        column = table.find(name)
        notation = PLAIN if is_date else notation_of(column)
        blank = cls(name, is_date, 0.0, 0.0, 1.0, False, False, notation, [])
        values = blank.values(table)[rows]
        known = np.sort(values[values == values])
        if not len(known):
            return blank
        median = float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2
        is_flat = known[0] == known[-1]
        return blank._replace(
            median=median,
            mean=median if is_flat else float(known.mean()),
            scale=0.0 if is_flat else float(known.std()),
            has_flag=len(known) < len(values),
            is_percentage=has_percentages(column),
            quantiles=known[np.arange(11) * (len(known) - 1) // 10].tolist(),
        )

    def values(self, table: Table) -> Floats:
        column = table.find(self.column)
        if self.is_date:
            return only_dates(table, column)
        return only_numbers(table, column, notation=self.notation)

    @property
    def slope(self) -> float:
        return 1 / self.scale if self.scale else 0.0

    def terms(self) -> list[str]:
        name = spoken(self.column)
        return [f"{name} (a year later)" if self.is_date else name] + [
            f"{name} is missing"
        ] * self.has_flag

    def encode(self, table: Table, rows: Indices) -> list[Slot]:
        values = self.values(table)[rows]
        is_missing = np.isnan(values)
        values[is_missing] = self.median
        return [Slot(0, (values - self.mean) * self.slope)] + [Slot(1, is_missing)] * self.has_flag

    def check_units(self, table: Table) -> None:
        """Of 12% and 12, either may stand for the other's 0.12: the training values tell."""
        column = table.find(self.column)
        if self.notation.unit and notation_of(column).unit not in ("", self.notation.unit):
            raise TableError(
                f"Column {column.name!r} is in {notation_of(column).unit}, but in training it was "
                f"in {self.notation.unit}. Convert it."
            )
        if self.is_date or has_percentages(column) == self.is_percentage:
            return
        values = self.values(table)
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


class Category(NamedTuple):
    """A flag for each common level, and one for all the others."""

    column: str
    part: str  # of a date: "month", "weekday" or "hour"
    keys: list[str]
    spellings: list[list[str]]  # of each key in training, the commonest first
    features: list[int]  # of each key, and last of any other; -1 for none

    @classmethod
    def learn(
        cls, levels: Levels, name: str, rows: Indices, part: str, has_reference: bool
    ) -> "Category":
        keys, codes, spellings = levels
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
        keys, codes, _ = (
            _calendar(table, self.column, self.part)
            if self.part
            else table.find(self.column).cased_levels
        )
        features = np.append(np.take(self.features, match_levels(keys, self.keys)), -1)
        return [Slot(features.clip(0)[codes[rows]], (features >= 0)[codes[rows]])] * (
            max(self.features) >= 0
        )


def _calendar(table: Table, name: str, part: str) -> Levels:
    column = table.find(name)
    if part not in column.readings:
        column.readings[part] = calendar_part(only_dates(table, column), part)
    names, codes = calendar_names(part), column.readings[part]
    return Levels(names, codes, [[each] for each in names])


class Text(NamedTuple):
    """Sublinear TF-IDF of words and pairs of words that at least two rows have."""

    column: str
    vocabulary: list[str]
    idf: Floats
    rule: WordRule
    wordless: float  # the share of training rows that have none of these terms

    @classmethod
    def learn(cls, table: Table, name: str, rows: Indices) -> "Text":
        column = table.find(name)
        words, counts = _counted(column, UNICODE_WORDS)
        repeats = np.bincount(column.distinct.codes[rows], minlength=counts.shape[0])
        having = np.bincount(counts.indices, np.repeat(repeats, np.diff(counts.indptr)), len(words))
        kept = np.flatnonzero(having >= 2)
        kept = np.sort(kept[np.argsort(-having[kept], kind="stable")[:MOST_TERMS]])
        idf = 1 + np.log((1 + len(rows)) / (1 + having[kept]))
        wordless = repeats @ (counts @ (having >= 2) == 0) / len(rows)
        return cls(name, words.take(kept).to_pylist(), idf, UNICODE_WORDS, float(wordless))

    def terms(self) -> list[str]:
        return [f"{spoken(self.column)} has '{word}'" for word in self.vocabulary]

    def encode(self, table: Table, rows: Indices) -> Any:
        column = table.find(self.column)
        words, counts = _counted(column, self.rule)
        places = pc.index_in(words, pa.array(self.vocabulary, TEXT)).fill_null(-1).to_numpy()
        matrix = _renamed(counts[column.distinct.codes[rows]], places, self.idf)
        return normalize(matrix, copy=False) if matrix.nnz else matrix


def _counted(column: Column, rule: WordRule) -> tuple[Any, Any]:
    """Every term in the column, and 1 + the log of its count in each distinct text."""
    if rule not in column.readings:
        counter = CountVectorizer(analyzer=rule.analyser(), dtype=np.float64)
        # The last text keeps the vocabulary from being empty.
        counts = counter.fit_transform([*column.distinct.values.to_pylist(), "?"])[:-1]
        counts.data = 1 + np.log(counts.data)
        column.readings[rule] = pa.array(counter.get_feature_names_out(), TEXT), counts
    return column.readings[rule]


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
            columns = map(table.find, self.terms())
            cells = np.column_stack([only_numbers(table, each)[rows] for each in columns])
            return sparse.csr_array(np.nan_to_num(cells) * self.slopes)
        places = np.full(max(table.matrix.shape[1], self.indices.max(initial=0) + 1), -1, np.int32)
        places[self.indices] = np.arange(len(self.indices))
        return _renamed(table.matrix[rows], places, self.slopes)


Encoder = Number | Category | Text | Numbered


def learn_encoders(
    table: Table, kinds: list[Kind], rows: Indices, has_reference: bool, apart: Apart
) -> list[Encoder]:
    """Those that give sparse blocks come last."""
    encoders = [each for kind in kinds for each in _learn(table, kind, rows, has_reference, apart)]
    return sorted(encoders, key=lambda each: isinstance(each, Text | Numbered))


def _calendar_parts(days: Floats) -> list[str]:
    """In monthly data, the weekday on which each month starts would be noise."""
    days = np.unique(days[days == days])
    is_monthly = len(days) > 1 and np.diff(days).min() >= 28
    parts = ["month"] if is_monthly else _CALENDAR
    return [part for part in parts if len(days) and days[-1] - days[0] >= _CALENDAR[part]]


def _learn(
    table: Table, kind: Kind, rows: Indices, has_reference: bool, apart: Apart
) -> Iterator[Encoder]:
    name = kind.name
    if kind.kind in ("number", "date"):
        yield Number.learn(table, name, rows, kind.kind == "date")
    if kind.kind == "date":
        for part in _calendar_parts(only_dates(table, table.find(name))[rows]):
            encoder = Category.learn(_calendar(table, name, part), name, rows, part, has_reference)
            if encoder.terms():
                yield encoder
    elif kind.kind == "category":
        levels = table.find(name).levels_with(apart.get(name, frozenset()))
        yield Category.learn(levels, name, rows, "", has_reference)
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
