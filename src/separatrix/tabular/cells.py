"""Terms read a table's cells through this module.

Reading a column as numbers, levels or words learns nothing, so each reading is kept on the column
and serves every fold.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from separatrix.io.dates import only_dates
from separatrix.io.notation import Notation
from separatrix.io.numerals import has_percentages, only_numbers
from separatrix.io.spelling import match_levels
from separatrix.io.table import TEXT, Column, Levels, Table, TableError, cached_on_column
from separatrix.io.units import check_unit
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.terms.calendar import calendar_names, calendar_part
from separatrix.terms.cells import Input, Tokeniser


class TableCells(NamedTuple):
    """This implements `Cells` for a table."""

    table: Table

    def numbers(self, source: Input, rows: Indices) -> Floats:
        column = self.table.find(source.column)
        if source.reading == "date":
            return only_dates(self.table, column)[rows]
        values = only_numbers(self.table, column, notation=Notation(*source.notation))
        if source.reading == "exposure":
            check_exposures(self.table, column, values)
        return values[rows]

    def level_codes(self, column: str, part: str, keys: list[str], rows: Indices) -> Indices:
        found = self.table.find(column)
        levels = calendar_levels(self.table, found, part) if part else found.cased_levels
        matches = np.array(match_levels(levels.keys, keys), np.intp)
        return np.append(np.where(matches < 0, len(keys), matches), -1)[levels.codes[rows]]

    def word_frequencies(
        self, column: str, rule: Tokeniser, vocabulary: list[str], rows: Indices
    ) -> sparse.csr_array:
        found = self.table.find(column)
        words, frequencies = count_words(found, rule)
        targets = pc.index_in(words, pa.array(vocabulary, TEXT)).fill_null(-1).to_numpy()
        return _move_columns(frequencies[found.distinct.codes[rows]], targets, len(vocabulary))

    def numbered(self, indices: Indices, rows: Indices) -> sparse.csr_array:
        matrix = self.table.matrix
        if matrix is None:
            columns = [self.table.find(str(index)) for index in indices]
            values = np.column_stack([only_numbers(self.table, each)[rows] for each in columns])
            return sparse.csr_array(np.nan_to_num(values))
        targets = np.full(max(matrix.shape[1], indices.max(initial=0) + 1), -1, np.int32)
        targets[indices] = np.arange(len(indices))
        return _move_columns(matrix[rows], targets, len(indices))

    def check_units(self, source: Input, is_percentage: bool, usual_size: float) -> None:
        column = self.table.find(source.column)
        check_unit(self.table, column, Notation(*source.notation), usual_size)
        if has_percentages(column) == is_percentage:
            return
        # Of 12% and 12, either may stand for the other's 0.12. The training values tell which.
        sizes = np.abs(self.numbers(source, np.arange(len(self.table))))
        largest = float(np.fmax.reduce(sizes, initial=0.0))
        is_too_large = largest > 10 * usual_size
        is_too_small = 0 < largest < usual_size / 10 and usual_size > 1
        if is_too_large if is_percentage else is_too_small:
            cell = self.table.cite(column, np.nanargmax(sizes))
            usual = f"its values were written {'with' if is_percentage else 'without'} a %"
            raise TableError(f"{cell}, but in training {usual}. Write them the same way.")


def check_exposures(table: Table, column: Column, values: Floats) -> None:
    if (is_wrong := ~(values > 0)).any():
        raise TableError(
            f"{table.cite_first(column, is_wrong)}. An exposure must be a number above zero. "
            "Correct such rows, or leave them out."
        )


def calendar_levels(table: Table, column: Column, part: str) -> Levels:
    """Return the month, weekday or hour of each date, with the code -1 where it is missing."""
    if part not in column.cache:
        column.cache[part] = calendar_part(only_dates(table, column), part)
    names = calendar_names(part)
    return Levels(names, column.cache[part], [[name] for name in names])


@cached_on_column
def count_words(column: Column, rule: Tokeniser) -> tuple[pa.Array, sparse.csr_matrix]:
    """Return every word in the column, and 1 + the log of its count in each distinct text."""
    counter = CountVectorizer(analyzer=rule.analyser(), dtype=np.float64)
    # The last text keeps the vocabulary from being empty.
    counts = counter.fit_transform([*column.distinct.values.to_pylist(), "?"])[:-1]
    counts.data = 1 + np.log(counts.data)
    return pa.array(counter.get_feature_names_out(), TEXT), counts


def _move_columns(matrix: sparse.csr_array, targets: Array, width: int) -> sparse.csr_array:
    """Return the matrix with each column moved to its target, or dropped if that is -1."""
    features = targets[matrix.indices]
    is_kept = features >= 0
    starts = np.r_[0, is_kept.cumsum()][matrix.indptr]
    parts = matrix.data[is_kept], features[is_kept], starts
    return sparse.csr_array(parts, (matrix.shape[0], width))
