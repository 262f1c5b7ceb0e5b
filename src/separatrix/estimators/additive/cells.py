"""The additive estimators read an array's or a data frame's columns as numbers, dates or levels."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any, NoReturn

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from separatrix.design.base import LARGEST_VALUE
from separatrix.estimators.base.validation import refuse_dask
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import is_dask
from separatrix.runtime.device import to_host
from separatrix.terms.base import Term
from separatrix.terms.calendar import calendar_names, calendar_part
from separatrix.terms.cells import Input
from separatrix.terms.exposure import ExposureTerm
from separatrix.terms.levels import LevelTerm, season_terms
from separatrix.terms.numbers import NumberTerm


def column_names(model: BaseEstimator) -> list[str]:
    unnamed = (f"x{j}" for j in range(model.n_features_in_))
    return list(getattr(model, "feature_names_in_", unnamed))


class ArrayCells:
    """This implements `Cells` for the X of an estimator, whose columns it records or checks."""

    def __init__(self, model: BaseEstimator, X: Any, *, fitting: bool) -> None:
        if is_dask(X):
            refuse_dask()
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if is_frame := isinstance(frame, nw.DataFrame) and 0 not in frame.shape:
            columns = [_values(each) for each in frame.iter_columns()]
            are_levels = [dtype in (nw.Categorical, nw.Enum) for dtype in frame.schema.dtypes()]
        else:
            whole = np.ma.filled(1.0 * X, np.nan) if np.ma.isMaskedArray(X) else to_host(X)
            whole = check_array(whole, dtype=None, ensure_all_finite=False, input_name="X")
            columns, are_levels = list(whole.T), [False] * whole.shape[1]
        named = X if is_frame or hasattr(X, "columns") else whole
        validate_data(model, named, reset=fitting, skip_check_array=True)
        names, columns = column_names(model), [*map(_with_dates, columns)]
        self.n_rows, self._columns = len(columns[0]), dict(zip(names, columns, strict=True))
        self._categories = {name for name, own in zip(names, are_levels, strict=True) if own}
        self._levels: dict[str, tuple[list[str], Indices]] = {}

    def terms(
        self, rows: Indices, repeats: Floats, categorical: Sequence[str], exposure: str | None
    ) -> Iterator[Term]:
        """Yield a linear model's terms for these rows."""
        if exposure is not None:
            source = Input(exposure, "exposure")
            yield ExposureTerm.learn(source, self.numbers(source, rows))
        for name, values in self._columns.items():
            if name == exposure:
                continue
            if name in {*categorical, *self._categories} or _has_words(values):
                keys, codes = self._levels_of(name)
                yield LevelTerm.learn(
                    name, "", keys, [[key] for key in keys], codes[rows], 2, repeats
                )
                continue
            source = Input(name, "date" if values.dtype.kind == "M" else "stored")
            yield NumberTerm.learn(source, self.numbers(source, rows))
            if source.reading == "date":
                yield from season_terms(self, name, rows, 2)

    def numbers(self, source: Input, rows: Indices) -> Floats:
        name, cells = source.column, self._columns[source.column][rows]
        if (cells.dtype.kind == "M") != (source.reading == "date"):
            if all(map(_is_missing, cells)):  # A column with no value has no type to go by.
                return np.full(len(cells), np.nan)
            kind = "dates" if source.reading == "date" else "numbers"
            raise ValueError(f"Column {name!r} of X must hold {kind}; its type is {cells.dtype}.")
        if cells.dtype.kind in "mM":
            cells = (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "D")
        try:
            values = cells.astype(np.float64, copy=False)
        except (ValueError, TypeError) as error:
            raise type(error)(f"Column {name!r} of X must hold numbers ({error}).") from error
        if (np.abs(values) > LARGEST_VALUE).any():
            fault = f"infinity or a value beyond {LARGEST_VALUE:g}"
            raise ValueError(f"Input X contains {fault} in column {name!r}. Replace it, as by NaN.")
        if source.reading == "exposure" and not (values > 0).all():
            raise ValueError(f"The exposure, column {name!r}, must be above zero in every row.")
        return values

    def _levels_of(self, name: str) -> tuple[list[str], Indices]:
        if name not in self._levels:
            cells = self._columns[name]
            distinct: Iterable[object]
            if cells.dtype.kind == "O":
                places = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
                distinct, codes = (
                    [*places],
                    np.fromiter(map(places.get, cells), np.intp, len(cells)),
                )
            else:
                distinct, codes = np.unique(cells, return_inverse=True)
            keys, merged = np.unique([_key(cell) for cell in distinct], return_inverse=True)
            self._levels[name] = keys.tolist(), merged[codes]
        return self._levels[name]

    def level_codes(self, column: str, part: str, keys: list[str], rows: Indices) -> Indices:
        if part:
            own, codes = (
                calendar_names(part),
                calendar_part(self.numbers(Input(column, "date"), rows), part),
            )
        else:
            own, codes = self._levels_of(column)[0], self._levels_of(column)[1][rows]
        places = {key: k for k, key in enumerate(keys)}
        return np.array([*(places.get(key, len(keys)) for key in own), -1])[codes]

    def check_units(self, source: Input, is_percentage: bool, usual_size: float) -> None:
        """Do nothing, since stored numbers have no units to read."""

    def _unsupported(self, *_: object) -> NoReturn:
        raise NotImplementedError("Only a TableModel reads free text and libsvm files.")

    word_frequencies = numbered = _unsupported


def _values(column: nw.Series) -> Array:
    """Return a frame's column, with NaN, NaT or None where it is missing."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return (column if dtype == nw.Float64 else column.cast(nw.Float64)).to_numpy()
    if dtype == nw.Datetime or dtype == nw.Date:  # Seasons follow the local clock.
        return (
            column.cast(nw.Datetime()) if dtype == nw.Date else column.dt.replace_time_zone(None)
        ).to_numpy()
    values = column.to_numpy()
    if values.dtype.kind == "m" or not column.null_count():
        return values
    return np.where(column.is_null().to_numpy(), np.array(None), values.astype(object))


def _is_missing(cell: object) -> bool:
    """NaN and NaT differ from themselves, but pandas's NA refuses to say."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _with_dates(values: Array) -> Array:
    """Return a column of Python's dates as NumPy's, by the local clock, and any other as it is."""
    if values.dtype.kind != "O":
        return values
    known = (cell for cell in values if not _is_missing(cell))
    if not (isinstance(next(known, None), date) and all(isinstance(each, date) for each in known)):
        return values
    cells = (None if _is_missing(cell) else cell for cell in values)
    local = [cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in cells]
    return np.array(local, "datetime64[us]")


def _has_words(values: Array) -> bool:
    if values.dtype.kind not in "OSUT":
        return False
    try:
        values.astype(np.float64)
    except ValueError:
        return True
    except TypeError:  # These are not words either, and reading them as numbers names the column.
        pass
    return False


def _key(cell: Any) -> str:
    """Return a level's name, which is the same for 1, 1.0 and True, and empty if missing."""
    if _is_missing(cell):
        return ""
    is_whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if is_whole or isinstance(cell, bool | np.bool_) else cell)
