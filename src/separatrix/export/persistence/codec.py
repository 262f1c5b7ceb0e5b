"""Between a model and plain data: JSON, with its arrays set aside as tensors.

An object in the JSON has one key, which says what it stands for. Only the kinds and classes listed
here can be built, so no file can name code to run.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.pipeline import Pipeline

import separatrix
from separatrix.export.persistence import states
from separatrix.export.persistence.records import record_for, record_named
from separatrix.runtime.arrays import Array

_ESTIMATORS = [
    "ElasticNet",
    "ElasticNetCV",
    "GridSearchCV",
    "Hyperplane",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "SVC",
    "SVR",
    "TableModel",
]
_SPLITTERS = [
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
]
# These play no part in predicting, so one that is code is saved as an `Unsaved`.
_ONLY_FOR_FITTING = {
    "cv",
    "scoring",
    "refit",
    "estimator",
    "param_grid",
    "cv_results_",
    "best_params_",
}


class Unsaved:
    """Stands for a function or a foreign object, which a model file cannot hold."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"{self.name} was not saved with this model. Set it again with set_params."
        )

    fit = split = get_n_splits = __call__

    def __repr__(self) -> str:
        return f"<unsaved {self.name}>"


def _name_of(value: Any) -> str:
    return (
        value.name
        if isinstance(value, Unsaved)
        else getattr(value, "__name__", type(value).__name__)
    )


class Encoder:
    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def encode(self, value: Any, where: str = "", is_needed: bool = True) -> Any:
        def inner(each: Any) -> Any:
            return self.encode(each, where, is_needed)

        kind = type(value).__name__
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": [inner(value.filled(0)), inner(np.ma.getmaskarray(value))]}
        if isinstance(value, np.ndarray):
            return self._array(value, inner)
        if sparse.issparse(value):
            rows = value.tocsr()
            parts = [
                *map(inner, (rows.data, rows.indices, rows.indptr)),
                list(map(int, rows.shape)),
            ]
            return {"csr_matrix" if sparse.isspmatrix(value) else "csr_array": parts}
        if record := record_for(value):
            fields = {field: getattr(value, name) for field, name in record.attributes.items()}
            return {"record": [record.name, {name: inner(each) for name, each in fields.items()}]}
        if isinstance(value, list | tuple | range):
            items = [inner(each) for each in value]
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, dict) or kind == "Series":
            return {"dict": [[inner(key), inner(each)] for key, each in value.items()]}
        if kind == "Index":
            return inner(value.tolist())
        if isinstance(value, np.random.RandomState):
            return {"random": inner(list(value.get_state()))}
        if kind in _SPLITTERS and type(value) is getattr(model_selection, kind):
            names = inspect.signature(type(value)).parameters
            return {"splitter": [kind, {name: inner(getattr(value, name)) for name in names}]}
        if type(value) is Pipeline:
            steps = [
                [name, self.encode(step, f"step {name!r}", is_needed)] for name, step in value.steps
            ]
            return {"pipeline": steps}
        if kind in _ESTIMATORS and type(value) is getattr(separatrix, kind):
            return self._estimator(value, is_needed)
        if not is_needed:
            return {"unsaved": _name_of(value)}
        raise TypeError(
            f"Cannot save {_name_of(value)}{f' ({where})' if where else ''}. A model file holds "
            "only data and separatrix's own estimators, never code. TableModel can stand for a "
            "whole pipeline."
        )

    def _array(self, array: Array, inner: Callable[[Any], Any]) -> Any:
        if array.dtype.kind not in "biuf":
            is_time = array.dtype.kind in "mM"
            items = (array.astype(np.int64) if is_time else array).ravel().tolist()
            return {"array": [array.dtype.str, list(array.shape), [inner(each) for each in items]]}
        name = str(len(self.tensors))
        self.tensors[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return {"tensor": name}

    def _estimator(self, model: Any, is_needed: bool) -> Any:
        fitted = states.fitted_of(model)
        parts = {
            "parameters": model.get_params(deep=False),
            "fitted": fitted,
            "extras": states.extras_of(model) if fitted else {},
        }
        found: dict[str, Any] = {"class": type(model).__name__}
        for part, values in parts.items():
            found[part] = {
                name: self.encode(
                    value, f"{found['class']}'s {name}", is_needed and name not in _ONLY_FOR_FITTING
                )
                for name, value in values.items()
            }
        return {"estimator": found}


def decode(data: Any, tensors: dict[str, Array]) -> Any:
    def inner(each: Any) -> Any:
        return decode(each, tensors)

    def named(values: dict[str, Any]) -> dict[str, Any]:
        return {name: inner(each) for name, each in values.items()}

    match data:
        case list():
            return [inner(each) for each in data]
        case {"float": text}:
            return float(text)
        case {"tensor": name}:
            return tensors[name]
        case {"array": [dtype, shape, items]}:
            array = np.empty(len(items), object)
            array[:] = np.fromiter(map(inner, items), object, len(items))
            kind = np.dtype(dtype)
            return array.astype(
                str if kind.kind == "U" else kind if kind.kind in "mM" else object
            ).reshape(shape)
        case {"masked": [values, mask]}:
            return np.ma.MaskedArray(inner(values), inner(mask))
        case {"csr_array": [*parts, shape]} | {"csr_matrix": [*parts, shape]}:
            make = sparse.csr_array if "csr_array" in data else sparse.csr_matrix
            matrix = make(tuple(inner(parts)), tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
        case {"record": [name, fields]}:
            _, make, attributes = record_named(name)
            return make(**{attributes[field]: inner(each) for field, each in fields.items()})
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"random": state}:
            random = np.random.RandomState()
            name, key, position, has_spare, spare = inner(state)
            random.set_state((name, key, min(624, max(0, position)), has_spare, spare))
            return random
        case {"splitter": [name, parameters]} if name in _SPLITTERS:
            return getattr(model_selection, name)(**named(parameters))
        case {"pipeline": steps} if steps:
            return Pipeline([(name, inner(step)) for name, step in steps])
        case {"unsaved": name}:
            return Unsaved(name)
        case {"estimator": {"class": name} as parts} if name in _ESTIMATORS:
            model = getattr(separatrix, name)(**named(parts["parameters"]))
            states.restore(model, named(parts["fitted"]), named(parts["extras"]))
            return model
        case dict():
            raise ValueError(f"it holds an unknown kind of object, {str(data)[:60]}")
    return data
