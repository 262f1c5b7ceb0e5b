"""Predicting and scoring where the rows live: lazily on a cluster, or on their device."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from separatrix.design.partitioned import tiles_of
from separatrix.estimators.base.labels import check_outputs, check_weights
from separatrix.estimators.base.partitioned import note_columns
from separatrix.estimators.base.validation import refuse_values
from separatrix.runtime.arrays import Floats
from separatrix.runtime.backends import has_backend, is_dask
from separatrix.runtime.deferred import Function
from separatrix.runtime.device import DeviceArray, to_host


def on_backend(method: Function) -> Function:
    """For a linear model's method of X alone."""

    @wraps(method)
    def placed(self: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not has_backend(X):
            return method(self, X)
        check_is_fitted(self)
        note_columns(self, X := self._by_position(X), fitting=False)
        model = _snapshot(self)
        if is_dask(X):
            from separatrix.design.cluster import mapped

            example = method(model, np.zeros((1, self.n_features_in_)))
            return mapped(partial(_on_partition, model, method.__name__, example), X, example)
        rows = DeviceArray.of(X)
        found = method(model, rows if rows.has_doubles else to_host(X))
        return found.array if isinstance(found, DeviceArray) else found

    return cast(Function, placed)


def _snapshot(model: Any) -> Any:
    """Safe from a later fit, and from names that a block lacks."""
    model = copy.copy(model)
    vars(model).pop("feature_names_in_", None)
    return model


def _on_partition(model: Any, name: str, example: Any, number: int, X: Any) -> Any:
    if not X.shape[0]:
        return example[:0]
    try:
        X = X.tocsr() if hasattr(type(X), "tocsr") else X
        return getattr(model, name)(
            X.set_axis(range(X.shape[1]), axis=1) if hasattr(X, "columns") else X
        )
    except ValueError as error:
        error.add_note(f"That is within partition {number}.")
        raise


def device_scores(model: Any, X: DeviceArray, coef: Floats) -> Any:
    parts = [(X[rows] @ coef.T + model.intercept_).array for rows in tiles_of(X)]
    scores = X.like(X.xp.concat(parts))
    if not np.isfinite(scores).all():
        refuse_values(model, to_host(X))
    return scores


def _tallies(model: Any, number: int, X: Any, y: Any, weights: Any) -> Floats | None:
    """For each target: the weight, the loss, the mean, and the squares around that."""
    if not X.shape[0]:
        return None
    predicted = to_host(_on_partition(model, "predict", None, number, X))
    y, predicted = (
        each.reshape(len(each), -1) for each in (check_outputs(to_host(y), X.shape[0]), predicted)
    )
    weights = check_weights(to_host(weights), len(y), may_be_zero=True)
    mass = np.full(y.shape[1], weights.sum())
    if is_classifier(model):
        return np.array([mass, weights @ (predicted != y), 0 * mass, 0 * mass])
    mean = weights @ y / (mass + 1e-300)
    return np.array([mass, weights @ (predicted - y) ** 2, mean, weights @ (y - mean) ** 2])


def score_on_backend(model: Any, X: Any, y: Any, weights: Any) -> float:
    """The accuracy, or R²."""
    check_is_fitted(model)
    note_columns(model, X := model._by_position(X), fitting=False)
    tally: Callable[..., Any] = partial(_tallies, _snapshot(model))
    if is_dask(X):
        from separatrix.design.cluster import zipped

        found = zipped(tally, X, y, weights)
    else:
        found = [tally(0, X, y, weights)]
    mass, loss, means, squares = np.stack([each for each in found if each is not None], axis=1)
    if is_classifier(model):
        return float(1 - loss.sum() / mass.sum())
    spread = (squares + mass * (means - np.average(means, 0, mass)) ** 2).sum(axis=0)
    misses = loss.sum(axis=0)
    return float(np.mean(1 - np.divide(misses, spread, out=1.0 * (misses > 0), where=spread > 0)))
