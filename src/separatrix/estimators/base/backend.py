"""Predictions and scores computed where the rows are: lazily on a cluster, or on their device."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from separatrix.design.partitioned import tiles_of
from separatrix.estimators.base.labels import check_outputs, check_weights
from separatrix.estimators.base.partitioned import naming_partition, note_columns
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import refuse_values
from separatrix.objective.r_squared import r_squared
from separatrix.runtime.arrays import Array, Floats, MatrixLike
from separatrix.runtime.backends import has_backend, is_dask
from separatrix.runtime.device import DeviceArray, to_host


def on_backend[Function: Callable[..., Any]](method: Function) -> Function:
    """Make a linear model's method of X alone run on X's own backend."""

    @wraps(method)
    def wrapper(self: BaseEstimator, X: MatrixLike) -> Any:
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

    return cast(Function, wrapper)


def _snapshot(model: BaseEstimator) -> BaseEstimator:
    """Return a copy that a later fit cannot change, and that expects no column names."""
    model = copy.copy(model)
    vars(model).pop("feature_names_in_", None)
    return model


def _on_partition(model: BaseEstimator, name: str, example: Array, number: int, X: Any) -> Array:
    if not X.shape[0]:
        return example[:0]
    with naming_partition(number):
        X = X.tocsr() if hasattr(type(X), "tocsr") else X
        X = X.set_axis(range(X.shape[1]), axis=1) if hasattr(X, "columns") else X
        return getattr(model, name)(X)


def device_scores(model: BaseEstimator, X: DeviceArray, coef: Floats) -> Any:
    tiles = [(X[rows] @ coef.T + model.intercept_).array for rows in tiles_of(X)]
    scores = X.like(X.xp.concat(tiles))
    if not np.isfinite(scores).all():
        refuse_values(model, to_host(X))
    return scores


def _score_sums(
    model: BaseEstimator, number: int, X: Any, y: ArrayLike, weights: Weights
) -> Floats | None:
    """Return each target's total weight, loss, mean, and deviance around that mean."""
    if not X.shape[0]:
        return None
    predicted = to_host(_on_partition(model, "predict", np.empty(0), number, X))
    y = check_outputs(to_host(y), X.shape[0]).reshape(X.shape[0], -1)
    predicted = predicted.reshape(len(y), -1)
    weights = check_weights(to_host(weights), len(y), may_be_zero=True)
    mass = np.full(y.shape[1], weights.sum())
    if is_classifier(model):
        return np.array([mass, weights @ (predicted != y), 0 * mass, 0 * mass])
    mean = weights @ y / (mass + 1e-300)
    errors, spread = (weights @ model._unit_deviance(y, each) for each in (predicted, mean))
    return np.array([mass, errors, mean, spread])


def score_on_backend(model: BaseEstimator, X: MatrixLike, y: ArrayLike, weights: Weights) -> float:
    """Return the accuracy or the share of deviance explained, from each partition's sums."""
    check_is_fitted(model)
    note_columns(model, X := model._by_position(X), fitting=False)
    add_up = partial(_score_sums, _snapshot(model))
    if is_dask(X):
        from separatrix.design.cluster import zipped

        found = zipped(add_up, X, y, weights)
    else:
        found = [add_up(0, X, y, weights)]
    mass, loss, means, within = np.stack([each for each in found if each is not None], axis=1)
    if is_classifier(model):
        return float(1 - loss.sum() / mass.sum())
    spread = (within + mass * model._unit_deviance(means, np.average(means, 0, mass))).sum(axis=0)
    return float(r_squared(loss.sum(axis=0), spread).mean())
