"""Checks of X and of parameters. Plain float arrays take a fast path, the rest scikit-learn's."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, validate_data

from separatrix._compat.sklearn import Interval, StrOptions, make_constraint
from separatrix.design import Design, make_design
from separatrix.design.base import LARGEST_VALUE
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import is_dask
from separatrix.runtime.device import to_host

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN = (np.ndarray, sparse.csr_matrix, sparse.csr_array)
_MOST_NAMES = 8
COLUMN_ATTRIBUTES = "n_features_in_", "feature_names_in_"

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 0, None, closed="left")
AT_LEAST_ONE = Interval(Integral, 1, None, closed="left")
CLASS_WEIGHT = [None, dict, StrOptions({"balanced"})]
N_JOBS = [
    None,
    AT_LEAST_ONE,
    Interval(Integral, None, -1, closed="right"),
]


@cache
def _rules(kind: Any) -> list[tuple[str, Any, list[Any]]]:
    """Each parameter's default and constraints. scikit-learn builds these anew at every fit."""
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    return [
        (name, defaults.get(name), [make_constraint(rule) for rule in rules])
        for name, rules in kind._parameter_constraints.items()
    ]


def check_parameters(estimator: Any) -> None:
    kind: type = type(estimator)
    for name, default, rules in _rules(kind):
        value = getattr(estimator, name, None)
        if value is not default and not any(rule.is_satisfied_by(value) for rule in rules):
            estimator._validate_params()  # words the error


@contextmanager
def keeping_last_fit(estimator: Any) -> Iterator[None]:
    """If a fit fails or is interrupted, leave the columns on record as the last fit had them."""
    state = vars(estimator)
    before = {name: state[name] for name in COLUMN_ATTRIBUTES if name in state}
    try:
        yield
    except ConvergenceWarning:
        raise  # A filter has made it an error, but the fit is complete.
    except BaseException:
        for name in COLUMN_ATTRIBUTES:
            state.pop(name, None)
        state.update(before)
        raise


def check_features(estimator: Any, X: Any, *, fitting: bool) -> Any:
    """X as a float array or CSR matrix. Its values are left for whoever reads them to check."""
    is_plain = type(X) in _PLAIN and X.ndim == 2 and 0 not in X.shape and X.dtype in _FLOATS
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        if fitting:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            return X
    names = getattr(estimator, "feature_names_in_", None)
    if not fitting and names is not None and _is_plain_frame(X, names):
        return X.to_numpy()
    checked = as_floats(X)
    validate_data(
        estimator, X if hasattr(X, "columns") else checked, reset=fitting, skip_check_array=True
    )
    return checked


def _is_plain_frame(X: Any, names: Any = None) -> bool:
    """Whether it is pandas's, with rows, all in floats of one size, and any given names."""
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or X.empty:
        return False
    dtypes = set(X.dtypes.tolist())
    is_named = names is None or X.columns.tolist() == names.tolist()
    return is_named and len(dtypes) == 1 and dtypes <= set(_FLOATS)


def refuse_dask() -> NoReturn:
    raise TypeError(
        "This needs all of its rows in one memory, and X is a Dask collection. LogisticRegression, "
        "LinearSVC, LinearRegression, Ridge, Lasso and ElasticNet fit one as it is, alone or in "
        "GridSearchCV. For other models pass X.compute(), or a sample: GridSearchCV then spreads "
        "its fits over the cluster, and X.map_blocks(model.predict) predicts there."
    )


def as_floats(X: Any) -> Any:
    if is_dask(X):
        refuse_dask()
    if _is_plain_frame(X := to_host(X)):
        return X.to_numpy()
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
    if (
        getattr(X, "ndim", 0) == 2
        and all(getattr(dtype, "kind", "") in ("M", "m") for dtype in dtypes)
        and X.size
    ):
        raise ValueError("X holds dates or durations. Convert them to numbers first.")
    try:
        return check_array(
            X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name="X"
        )
    except (ValueError, TypeError) as error:
        if not sparse.issparse(X) and any(
            word in str(error) for word in ("convert", "promoted", "NAType", "Timestamp")
        ):
            _blame_non_numeric_column(X, error)
        raise


def _blame_non_numeric_column(X: Any, error: Exception) -> None:
    cells = np.asarray(X, dtype=object)
    for j in range(cells.shape[1] if cells.ndim == 2 else 0):
        try:
            cells[:, j].astype(np.float64)
        except (ValueError, TypeError) as cause:
            names = (
                X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", None)
            )
            column = repr(names[j]) if names is not None else j
            raise ValueError(
                f"Column {column} of X is not numeric ({cause}). Encode categories and dates, and "
                "fill missing values, first."
            ) from error


def checked_design(
    estimator: Any, X: Any, weights: Floats, intercept: bool, centred: bool
) -> tuple[Design, Indices]:
    """Check X's values. Return the design of the rows that have weight, and those rows."""
    design = make_design(X, intercept, centred)
    if not design.is_in_range():
        refuse_values(estimator, X)
    if weights.all():
        return design, design.all_rows
    # Rows of no weight often hold fill values, which must not set a column's centre or scale.
    rows = np.flatnonzero(weights)
    return make_design(X[rows], intercept, centred), rows


def is_in_range(X: Any) -> bool:
    values = (X.data if sparse.issparse(X) else X).ravel("K")
    # Unlike a product or a sum, vdot takes NaN and infinity without a warning.
    is_plain = float(np.vdot(values, values)) <= LARGEST_VALUE**2
    return is_plain or float(np.abs(values).max()) <= LARGEST_VALUE


def check_values(estimator: Any, X: Any) -> None:
    if not is_in_range(X):
        refuse_values(estimator, X)


def as_user_sparse(*arguments: Any) -> Any:
    """A CSR matrix or array, whichever scikit-learn is set to give."""
    is_array = get_config()["sparse_interface"] == "sparray"
    return (sparse.csr_array if is_array else sparse.csr_matrix)(*arguments)


def name_columns(estimator: Any, columns: list[int]) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    shown = [str(j) if names is None else repr(names[j]) for j in columns[:_MOST_NAMES]]
    more = f" and {len(columns) - len(shown):,} more" if len(columns) > len(shown) else ""
    return f"column{'s' * (len(columns) > 1)} {', '.join(shown)}{more}"


def out_of_range(X: Any) -> Indices:
    """The rows that `refuse_values` would blame."""
    entries = sparse.coo_array(X) if sparse.issparse(X) else None
    is_bad = ~(np.abs(X if entries is None else entries.data) <= np.float64(LARGEST_VALUE / 2))
    return np.flatnonzero(is_bad.any(axis=1)) if entries is None else np.unique(entries.row[is_bad])


def refuse_values(estimator: Any, X: Any, numbers: Indices | None = None) -> NoReturn:
    """Raise the error for NaN, infinity or a value out of range. `numbers` are X's rows'."""
    entries = X.tocoo() if sparse.issparse(X) else None
    values: Array = X if entries is None else entries.data
    huge = np.abs(values) > np.float64(LARGEST_VALUE / 2)
    for what, bad, remedy in [
        ("NaN", np.isnan(values), "Drop those rows or fill them in, as with SimpleImputer."),
        ("infinity", np.isinf(values), "Replace it with a finite value."),
        (f"values too large (the limit is {LARGEST_VALUE:g})", huge, "Rescale them."),
    ]:
        if bad.any():
            rows, columns = (
                np.nonzero(bad) if entries is None else (entries.row[bad], entries.col[bad])
            )
            where = name_columns(estimator, np.unique(columns).tolist())
            first = rows.min() if numbers is None else numbers[rows.min()]
            raise ValueError(f"Input X contains {what} in {where} (first in row {first}). {remedy}")
    raise ValueError("The scores are not finite. Check coef_ and intercept_ for NaN and infinity.")
