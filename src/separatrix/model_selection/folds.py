"""Cheap copies of a path's models and of a fold's rows."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from separatrix.estimators.base.path import PATH_PARAMETERS, Given, PathFitter
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix


def place_on_path(model: Any) -> list[float]:
    values = ((getattr(model, name, 0), sign) for name, sign in PATH_PARAMETERS.items())
    return [sign * float(value) if isinstance(value, Real) else 0.0 for value, sign in values]


def fresh(model: Any, **parameters: Any) -> Any:
    """What `clone` gives for one of our unfitted estimators, at a fraction of its cost."""
    model = copy.copy(model)
    if hasattr(getattr(model, "random_state", None), "seed"):
        model.random_state = copy.deepcopy(model.random_state)
    vars(model).update(parameters)
    return model


class FoldRows:
    """Cuts checked arrays into folds. A copy of X reuses the last: fresh memory costs far more."""

    def __init__(self, X: Any, y: Array, weights: Floats | None) -> None:
        self.X, self._y, self._weights = X, y, weights
        self._spare: list[Array] = []

    def take(self, rows: Indices, room: Array | None = None) -> tuple[Matrix, Array, Floats | None]:
        X = self.X[rows] if room is None else self.X.take(rows, 0, room[: len(rows)], "clip")
        weights = None if self._weights is None else self._weights[rows]
        return X, self._y[rows], weights

    @contextmanager
    def fitter(self, rows: Indices) -> Iterator[PathFitter]:
        is_by_row = isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        if not is_by_row or len(rows) > len(self._y):
            yield PathFitter(Given(*self.take(rows), is_shared=True))
            return
        try:
            room = self._spare.pop()
        except IndexError:
            room = np.empty_like(self.X)
        yield PathFitter(Given(*self.take(rows, room), is_shared=True))
        self._spare.append(room)
