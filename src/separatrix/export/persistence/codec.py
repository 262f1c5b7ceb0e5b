"""A model is converted to and from plain data: JSON, with its arrays set aside as tensors.

An object in the JSON has one key, which says what it stands for. Only the package's public
estimators, and the records and splitters listed here, can be built. No file can name code to run.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import separatrix
from separatrix.estimators.additive.fitted import BasisClassifier, BasisRegressor
from separatrix.export.persistence import states
from separatrix.runtime.arrays import Array
from separatrix.solvers.problem import Certificate

_SPLITTERS = {"KFold", "GroupKFold", "StratifiedKFold", "StratifiedGroupKFold", "TimeSeriesSplit"}
_SPLITTERS |= {"ShuffleSplit", "GroupShuffleSplit", "StratifiedShuffleSplit"}
_SPLITTERS |= {"LeaveOneOut", "LeaveOneGroupOut"}
# These play no part in predicting, so one that is code is saved as an `Unsaved`.
_SEARCH_PARAMETERS = {"cv", "scoring", "refit", "estimator", "param_grid"}
_ONLY_FOR_FITTING = _SEARCH_PARAMETERS | {"cv_results_", "best_params_", "loss"}
# A record has a name, a class and fields, as docs/model-file.md lists them. A field that is written
# `field:attribute` is held by an attribute of another name.
_RECORDS = {"Certificate": (Certificate, "converged gap proven solver iterations")}
_PARTS = {kind.__name__: kind for kind in (BasisClassifier, BasisRegressor)}
_TABLE_PACKAGES = "separatrix.io.", "separatrix.tabular.", "separatrix.terms."


@cache
def _table_records() -> dict[str, tuple[type, str]]:
    # Only a table model needs these, and they import the table libraries, which is slow.
    from separatrix.io import kinds, notation, words
    from separatrix.tabular import encoding, links

    return encoding.TERM_RECORDS | {
        "Kind": (kinds.Kind, "name kind reason"),
        "Link": (links.Calibration, "slope offsets low high"),
        "Notation": (notation.Notation, "unit has_minutes"),
        "WordRule": (words.WordRule, "word run"),
    }


def record_named(name: str) -> tuple[type, dict[str, str]]:
    """Return a record's class, and the attribute that holds each of its fields."""
    kind, fields = _RECORDS.get(name) or _table_records()[name]
    return kind, {field.split(":")[0]: field.split(":")[-1] for field in fields.split()}


def _record_name(kind: type) -> str | None:
    records = _table_records() if kind.__module__.startswith(_TABLE_PACKAGES) else _RECORDS
    return next((name for name, (own, _) in records.items() if own is kind), None)


def _estimator_named(name: str) -> type | None:
    kind = getattr(separatrix, name) if name in dir(separatrix) else _PARTS.get(name)
    return kind if isinstance(kind, type) and issubclass(kind, BaseEstimator) else None


@dataclass(eq=False)
class Unsaved:
    """This stands for a function or a foreign object, which a model file cannot hold."""

    name: str

    def __call__(self, *_: object, **__: object) -> NoReturn:
        remedy = "Set it again with set_params"
        raise ValueError(f"{self.name} was not saved with this model. {remedy}.")

    fit = split = get_n_splits = __call__

    def __repr__(self) -> str:
        return f"<unsaved {self.name}>"


class Encoder:
    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def encode(self, value: Any, where: str = "", is_needed: bool = True) -> object:
        """Return JSON for a value. `where` names it in the error if it cannot be saved."""
        inner = partial(self.encode, where=where, is_needed=is_needed)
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
            parts = [*map(inner, (rows.data, rows.indices, rows.indptr)), inner(list(rows.shape))]
            return {"csr_matrix" if sparse.isspmatrix(value) else "csr_array": parts}
        if record := _record_name(type(value)):
            fields = record_named(record)[1].items()
            return {"record": [record, {k: inner(getattr(value, name)) for k, name in fields}]}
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
            steps = [[k, self.encode(step, f"step {k!r}", is_needed)] for k, step in value.steps]
            return {"pipeline": steps}
        if type(value) is _estimator_named(kind):
            return self._estimator(value, is_needed)
        name = value.name if isinstance(value, Unsaved) else getattr(value, "__name__", kind)
        if not is_needed:
            return {"unsaved": name}
        raise TypeError(
            f"Cannot save {name}{f' ({where})' if where else ''}. A model file holds "
            "only data and separatrix's own estimators, never code. TableModel can stand for a "
            "whole pipeline."
        )

    def _array(self, array: Array, inner: Callable[[object], object]) -> object:
        if array.dtype.kind not in "biuf":
            is_time = array.dtype.kind in "mM"
            items = (array.astype(np.int64) if is_time else array).ravel().tolist()
            return {"array": [array.dtype.str, list(array.shape), [inner(each) for each in items]]}
        name = str(len(self.tensors))
        self.tensors[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return {"tensor": name}

    def _estimator(self, model: BaseEstimator, is_needed: bool) -> object:
        kind, fitted = type(model).__name__, states.fitted_of(model)
        parts = {"parameters": model.get_params(deep=False), "fitted": fitted}
        parts["extras"] = states.extras_of(model) if fitted else {}
        for part, values in parts.items():
            parts[part] = {
                k: self.encode(value, f"{kind}'s {k}", is_needed and k not in _ONLY_FOR_FITTING)
                for k, value in values.items()
            }
        return {"estimator": {"class": kind, **parts}}


def decode(data: Any, tensors: dict[str, Array]) -> Any:
    """Return the value that `Encoder.encode` wrote as this JSON and these tensors."""
    inner = partial(decode, tensors=tensors)

    def named(values: dict[str, object]) -> dict[str, Any]:
        return {name: inner(each) for name, each in values.items()}

    match data:
        case list():
            return [inner(each) for each in data]
        case {"float": text}:
            return float(text)
        case {"tensor": name}:
            return tensors[name]
        case {"array": [dtype, shape, items]}:
            array, dtype = np.fromiter(map(inner, items), object, len(items)), np.dtype(dtype)
            plain = str if dtype.kind == "U" else dtype if dtype.kind in "mM" else object
            return array.astype(plain).reshape(shape)
        case {"masked": [values, mask]}:
            return np.ma.MaskedArray(inner(values), inner(mask))
        case {"csr_array": [*parts, shape]} | {"csr_matrix": [*parts, shape]}:
            make = sparse.csr_array if "csr_array" in data else sparse.csr_matrix
            matrix = make(tuple(inner(parts)), tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
        case {"record": [name, fields]}:
            make, attributes = record_named(name)
            if fields.keys() != attributes.keys():
                raise ValueError(f"its {name} has other fields than {', '.join(attributes)}")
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
        case {"estimator": {"class": name} as parts} if kind := _estimator_named(name):
            model = kind(**named(parts["parameters"]))
            states.restore(model, named(parts["fitted"]), named(parts["extras"]))
            return model
        case dict():
            raise ValueError(f"it holds an unknown kind of object, {str(data)[:60]}")
    return data
