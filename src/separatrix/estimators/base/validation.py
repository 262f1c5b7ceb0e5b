"""Checks of X. Plain float arrays take a fast path, and the rest take scikit-learn's."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, validate_data

from separatrix._compat.sklearn import Interval, StrOptions, check_parameters
from separatrix.design import Design, make_design
from separatrix.design.base import LARGEST_VALUE
from separatrix.runtime.arrays import Array, Floats, Indices, Mask, Matrix, MatrixLike
from separatrix.runtime.backends import is_dask
from separatrix.runtime.device import to_host
from separatrix.runtime.threads import own_threads

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN = (np.ndarray, sparse.csr_matrix, sparse.csr_array)
_MOST_NAMES = 8
_LIMIT = np.float64(LARGEST_VALUE / 2)
COLUMN_ATTRIBUTES = "n_features_in_", "feature_names_in_"

POSITIVE = Interval(Real, 0, None, closed="neither")
COUNT = Interval(Integral, 0, None, closed="left")
AT_LEAST_ONE = Interval(Integral, 1, None, closed="left")
CLASS_WEIGHT = [None, dict, StrOptions({"balanced"})]
N_JOBS = [None, AT_LEAST_ONE, Interval(Integral, None, -1, closed="right")]


@contextmanager
def fit_context(estimator: BaseEstimator) -> Iterator[None]:
    """Check the parameters and apply `n_jobs`. A fit that fails keeps the last fit's columns."""
    check_parameters(estimator)
    state = vars(estimator)
    before = {name: state[name] for name in COLUMN_ATTRIBUTES if name in state}
    try:
        with own_threads(estimator.n_jobs):
            yield
    except ConvergenceWarning:
        raise  # A filter has made it an error, but the fit is complete.
    except BaseException:
        for name in COLUMN_ATTRIBUTES:
            state.pop(name, None)
        state.update(before)
        raise


def check_features(estimator: BaseEstimator, X: Any, *, fitting: bool) -> Matrix:
    """Return X as a float array or CSR matrix. Whoever reads its values must check them."""
    is_plain = type(X) in _PLAIN and X.ndim == 2 and 0 not in X.shape and X.dtype in _FLOATS
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        if fitting:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            return X
    names = getattr(estimator, "feature_names_in_", None)
    if not fitting and names is not None and is_plain_frame(X, names):
        return X.to_numpy()
    checked = as_floats(X)
    named = X if hasattr(X, "columns") else checked
    validate_data(estimator, named, reset=fitting, skip_check_array=True)
    return checked


def is_plain_frame(X: Any, names: Array | None = None) -> bool:
    """Return whether X is a pandas frame with rows, one float type, and any given names."""
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or X.empty:
        return False
    dtypes = set(X.dtypes.tolist())
    is_named = names is None or X.columns.tolist() == names.tolist()
    return is_named and len(dtypes) == 1 and dtypes <= set(_FLOATS)


def refuse_dask() -> NoReturn:
    raise TypeError(
        "This needs all of its rows in one memory, and X is a Dask collection. LogisticRegression, "
        "LinearSVC, LinearRegression, Ridge, Lasso, ElasticNet and the Poisson, gamma and Tweedie "
        "regressors fit one as it is, alone or in GridSearchCV. For other models pass X.compute(), "
        "or a sample: GridSearchCV then spreads its fits over the cluster, and "
        "X.map_blocks(model.predict) predicts there."
    )


def as_floats(X: Any) -> Matrix:
    """Return X on the host, as a float array or CSR matrix, or say which column is not numeric."""
    if is_dask(X):
        refuse_dask()
    if is_plain_frame(X := to_host(X)):
        return X.to_numpy()
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
    is_temporal = all(getattr(dtype, "kind", "") in ("M", "m") for dtype in dtypes)
    if is_temporal and getattr(X, "ndim", 0) == 2 and X.size:
        raise ValueError("X holds dates or durations. Convert them to numbers first.")
    try:
        return check_array(
            X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name="X"
        )
    except (ValueError, TypeError) as error:
        signs = "convert", "promoted", "NAType", "Timestamp"
        if not sparse.issparse(X) and any(word in str(error) for word in signs):
            _blame_non_numeric_column(X, error)
        raise


def _blame_non_numeric_column(X: MatrixLike, error: Exception) -> None:
    values = np.asarray(X, dtype=object)
    for j in range(values.shape[1] if values.ndim == 2 else 0):
        try:
            values[:, j].astype(np.float64)
        except (ValueError, TypeError) as cause:
            is_arrow = hasattr(type(X), "column_names")
            names = getattr(X, "column_names" if is_arrow else "columns", None)
            column = repr(names[j]) if names is not None else j
            raise ValueError(
                f"Column {column} of X is not numeric ({cause}). Encode categories and dates, and "
                "fill missing values, first."
            ) from error


def checked_design(
    estimator: BaseEstimator, X: Matrix, weights: Floats, intercept: bool, centred: bool
) -> tuple[Design, Indices]:
    """Check X's values, and return the design and the numbers of the rows that have weight."""
    design = make_design(X, intercept, centred)
    if not design.is_in_range():
        refuse_values(estimator, X)
    if weights.all():
        return design, design.all_rows
    # Rows of no weight often hold fill values, which must not set a column's centre or scale.
    rows = np.flatnonzero(weights)
    return make_design(X[rows], intercept, centred), rows


def is_in_range(X: Matrix) -> bool:
    values = (X if isinstance(X, np.ndarray) else X.data).ravel("K")
    # Unlike a product or a sum, vdot takes NaN and infinity without a warning.
    is_plain = float(np.vdot(values, values)) <= LARGEST_VALUE**2
    return is_plain or float(np.abs(values).max()) <= LARGEST_VALUE


def check_values(estimator: BaseEstimator, X: Matrix) -> None:
    if not is_in_range(X):
        refuse_values(estimator, X)


def as_user_sparse(*arguments: object) -> sparse.csr_array | sparse.csr_matrix:
    """Return a CSR matrix or a CSR array, whichever scikit-learn is set to give."""
    is_array = get_config()["sparse_interface"] == "sparray"
    return (sparse.csr_array if is_array else sparse.csr_matrix)(*arguments)


def name_columns(estimator: BaseEstimator, columns: list[int]) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    shown = [str(j) if names is None else repr(names[j]) for j in columns[:_MOST_NAMES]]
    more = f" and {len(columns) - len(shown):,} more" if len(columns) > len(shown) else ""
    return f"column{'s' * (len(columns) > 1)} {', '.join(shown)}{more}"


def out_of_range(X: Matrix) -> Indices:
    """Return the rows that `refuse_values` would blame."""
    return np.unique(_locate(X, lambda values: ~(np.abs(values) <= _LIMIT))[0])


def _locate(X: Matrix, is_bad: Callable[[Array], Mask]) -> tuple[Indices, ...]:
    """Return the rows and the columns of the bad values."""
    if isinstance(X, np.ndarray):
        return np.nonzero(is_bad(X))
    entries = sparse.coo_array(X)
    bad = is_bad(entries.data)
    return entries.row[bad], entries.col[bad]


def refuse_values(estimator: BaseEstimator, X: Matrix, numbers: Indices | None = None) -> NoReturn:
    """Raise the error for NaN, infinity or a huge value. `numbers` renumbers X's rows in it."""
    too_large = f"values too large (the limit is {LARGEST_VALUE:g})"
    faults: list[tuple[str, Callable[[Array], Mask], str]] = [
        ("NaN", np.isnan, "Drop those rows or fill them in, as with SimpleImputer."),
        ("infinity", np.isinf, "Replace it with a finite value."),
        (too_large, lambda values: np.abs(values) > _LIMIT, "Rescale them."),
    ]
    for what, is_bad, remedy in faults:
        rows, columns = _locate(X, is_bad)
        if len(rows):
            where = name_columns(estimator, np.unique(columns).tolist())
            first = rows.min() if numbers is None else numbers[rows.min()]
            raise ValueError(f"Input X contains {what} in {where} (first in row {first}). {remedy}")
    raise ValueError("The scores are not finite. Check coef_ and intercept_ for NaN and infinity.")
