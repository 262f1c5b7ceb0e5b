"""An explanation reads its rows through a source: as features, and as the values that it quotes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.cells import column_names
from separatrix.inference.features import FeatureTable
from separatrix.inference.model_fit import ModelFit, model_fit
from separatrix.inference.unwrapping import unwrap
from separatrix.io.frames import as_column, as_table
from separatrix.io.table import Column, Table
from separatrix.runtime.arrays import Array, Indices, Matrix, MatrixLike
from separatrix.tabular.cells import TableCells
from separatrix.tabular.shapes import is_additive, terms_of
from separatrix.terms.base import feature_matrix
from separatrix.terms.cells import Cells
from separatrix.terms.names import spoken, visible

_BLOCK_ROWS = 8192

Texts = list[str] | Array


@dataclass(frozen=True)
class Source:
    """The rows of a fit. An additive model's features are many, so they are made as needed."""

    fit: ModelFit
    n_rows: int
    table: Table | None = None
    cells: Cells | None = None  # Without these, the fit holds the features.
    # An additive estimator's columns are here by the user's names, each with its slope and shift.
    columns: dict[str, tuple[Array, float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, model: BaseEstimator, X: MatrixLike | Table) -> Source:
        if not is_additive(unwrap(model, None).model):
            inner = getattr(model, "best_estimator_", model)
            table = as_table(X) if hasattr(inner, "encoders_") else None
            fit = model_fit(model, X if table is None else table)
            return cls(fit, fit.X.shape[0], table)
        fit, X = model_fit(model), unwrap(model, X).X
        if fit.is_table:
            table = fit.model._checked(X)
            return cls(fit, len(table), table, TableCells(table))
        cells, names = fit.model._cells(X), column_names(fit.model)
        inputs = FeatureTable.plain(names, len(names))
        inputs = FeatureTable.after(list(fit.steps), len(names)) if fit.steps else inputs
        known = zip(cells._columns.values(), inputs.slopes, inputs.shifts, strict=True)
        return cls(fit, cells.n_rows, None, cells, dict(zip(inputs.names, known, strict=True)))

    def blocks(self, rows: Indices | None = None) -> Iterator[tuple[Indices, Matrix]]:
        """Yield these rows, or all, some at a time and with their features."""
        chosen = np.arange(self.n_rows) if rows is None else rows
        if self.cells is None:
            yield chosen, self.fit.X if len(chosen) == self.fit.X.shape[0] else self.fit.X[chosen]
            return
        for block in np.array_split(chosen, 1 + len(chosen) // _BLOCK_ROWS):
            yield block, feature_matrix(terms_of(self.fit.model), self.cells, block)

    def values(self, columns: tuple[str, ...]) -> list[tuple[str, Texts]]:
        """Return each column's title and values, or nothing if they are not at hand."""
        found = [each for name in columns if (each := self._column(name)) is not None]
        if len(found) < len(columns):
            return []
        titles = (spoken(visible(name)) for name in columns)
        return list(zip(titles, map(_as_texts, found), strict=True))

    def _column(self, name: str) -> Column | None:
        if name not in self.columns:
            return None if self.table is None else self.table.get(name)
        values, slope, shift = self.columns[name]
        if (slope, shift) != (1, 0):  # Rounding takes away what undoing a scaler leaves of a zero.
            values = np.round(values.astype(np.float64) - shift, 13) / slope + 0.0
        return as_column(name, values)


def _as_texts(column: Column) -> Texts:
    if pa.types.is_floating(column.cells.type):
        cells = column.cells.to_numpy(zero_copy_only=False)
        return [f"{x:.7g}" if x == x else "(empty)" for x in cells]
    texts = [visible(text)[:60] or "(empty)" for text in column.distinct.values.to_pylist()]
    return np.array(texts, object)[column.distinct.codes]
