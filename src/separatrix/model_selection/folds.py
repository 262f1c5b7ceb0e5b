"""Cheap copies of a path's models and of a fold's rows."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from numbers import Real

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.base.path import PATH_PARAMETERS, Given, PathFitter
from separatrix.model_selection.cross_validation import Fold
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix


def place_on_path(model: BaseEstimator) -> list[float]:
    """Return the key that sorts models into the order in which a path visits them."""
    values = ((getattr(model, name, 0), sign) for name, sign in PATH_PARAMETERS.items())
    return [sign * float(value) if isinstance(value, Real) else 0.0 for value, sign in values]


def fresh[Model: BaseEstimator](model: Model, **parameters: object) -> Model:
    """Return what `clone` gives for one of our unfitted estimators, at a fraction of its cost."""
    model = copy.copy(model)
    if hasattr(getattr(model, "random_state", None), "seed"):
        model.random_state = copy.deepcopy(model.random_state)
    vars(model).update(parameters)
    return model


class FoldRows:
    """Checked arrays to cut into folds. Each copy of X reuses the last, as new memory is slow."""

    def __init__(self, X: Matrix, y: Array, weights: Floats | None) -> None:
        self.X, self._y, self._weights = X, y, weights
        self._spare: list[Array] = []

    def take(
        self, rows: Indices, buffer: Array | None = None
    ) -> tuple[Matrix, Array, Floats | None]:
        X = self.X[rows] if buffer is None else self.X.take(rows, 0, buffer[: len(rows)], "clip")
        weights = None if self._weights is None else self._weights[rows]
        return X, self._y[rows], weights

    @contextmanager
    def fitter(self, rows: Indices) -> Iterator[PathFitter]:
        """Yield a fitter on a copy of these rows, which lasts only as long as the context."""
        is_by_row = isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        if not is_by_row or len(rows) > len(self._y):
            yield PathFitter(Given(*self.take(rows), is_shared=True))
            return
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = np.empty_like(self.X)
        yield PathFitter(Given(*self.take(rows, buffer), is_shared=True))
        self._spare.append(buffer)


@dataclass
class ArrayFold[Candidate, Result](Fold[Candidate, Result]):
    """A fold of rows that have been checked already."""

    paths: Sequence[Sequence[Candidate]]
    rows: FoldRows
    train: Indices
    test: Indices

    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        return self.rows.fitter(self.train)
