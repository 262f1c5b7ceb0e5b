"""The parameters `penalty_weights`, `bounds` and `offset`, and the penalty that they make."""

from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix.estimators.base import param
from separatrix.objective.elastic_net import Box, ElasticNetPenalty
from separatrix.runtime.arrays import Floats

ByColumn = Annotated[Mapping[Any, Any] | ArrayLike | None, None, Mapping, "array-like"]
_NAMES = "penalty_weights", "bounds", "offset"
Column = Annotated[int | str | None, None, str, Integral]


@param.define
class Constrained:
    """The parameters that single out columns, by name or by position."""

    penalty_weights: ByColumn = None
    bounds: ByColumn = None
    offset: Column = None


def constrain(model: BaseEstimator, penalty: ElasticNetPenalty) -> ElasticNetPenalty:
    """Apply the estimator's three parameters, and `positive`, to a uniform penalty."""
    weights, bounds, offset = (getattr(model, name, None) for name in _NAMES)
    is_positive = getattr(model, "positive", False)
    if weights is None and bounds is None and offset is None and not is_positive:
        return penalty
    n_features = model.n_features_in_
    factors, box = np.ones(len(penalty.l1)), Box.open(len(penalty.l1))
    for column, weight in _by_column(model, "penalty_weights", weights, ()).items():
        if not 0 <= weight < np.inf:
            raise ValueError(f"penalty_weights must be finite and not negative; got {weight}.")
        factors[column] = weight
    for column, (low, high) in _by_column(model, "bounds", bounds, (2,)).items():
        box.low[column], box.high[column] = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    if is_positive:
        box.low[:n_features] = box.low[:n_features].clip(0)
    if offset is not None:
        column = position_of(model, "offset", offset)
        if not box.low[column] <= 1 <= box.high[column]:
            raise ValueError("bounds exclude 1 for the offset column, whose coefficient is 1.")
        factors[column], box.low[column], box.high[column] = 0, 1, 1
    is_empty = (box.low > box.high) | (box.low == np.inf) | (box.high == -np.inf)
    if is_empty.any():
        also = ", given positive=True" if is_positive else ""
        raise ValueError(f"bounds leave no value for column {is_empty.argmax()}{also}.")
    scaled = penalty.scaled(factors[:, None])
    return ElasticNetPenalty(scaled.l1, scaled.l2, box if np.isfinite(box).any() else None)


def by_position(model: BaseEstimator) -> dict[str, object]:
    """Return those of the three parameters that name columns, with positions for the names."""
    found: dict[str, object] = {}
    for name in ("penalty_weights", "bounds"):
        given = getattr(model, name, ())
        if hasattr(given, "items"):
            found[name] = {position_of(model, name, key): value for key, value in given.items()}
    if getattr(model, "offset", None) is not None:
        found["offset"] = position_of(model, "offset", model.offset)
    return found


def _by_column(
    model: BaseEstimator, name: str, given: ByColumn, shape: tuple[int, ...]
) -> dict[int, Any]:
    """Return values by position, from a mapping, a value for each column, or one for them all."""
    n_features = model.n_features_in_
    if given is None:
        return {}
    if hasattr(given, "items"):  # A pandas Series goes by its labels too.
        found = {position_of(model, name, k): _numbers(name, v) for k, v in given.items()}
        wrong = [value.shape for value in found.values() if value.shape != shape]
    else:
        values = _numbers(name, given)
        wrong = [] if values.shape in (shape, (n_features, *shape)) else [values.shape]
        found = {} if wrong else dict(enumerate(np.broadcast_to(values, (n_features, *shape))))
    if wrong:
        each = "a (low, high) pair" if shape else "a number"
        raise ValueError(
            f"{name} needs {each} for each of the {n_features} columns, or a dict from columns to "
            f"such; got shape {wrong[0]}."
        )
    return found


def _numbers(name: str, given: object) -> Floats:
    try:
        return np.array(given, np.float64)  # None becomes NaN.
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers; got {given!r}.") from error


def position_of(model: BaseEstimator, name: str, key: object) -> int:
    n_features, names = model.n_features_in_, list(getattr(model, "feature_names_in_", []))
    if isinstance(key, Integral) and type(key) is not bool and -n_features <= int(key) < n_features:
        return int(key) % n_features
    if isinstance(key, str) and key in names:
        return names.index(key)
    known = f"its columns are {names[:20]}" if names else f"it has {n_features} unnamed columns"
    raise ValueError(f"{name} names column {key!r}, which X lacks: {known}.")
