"""The one mechanism: folds spread over the cores, and within each a walk along the grid."""

import copy
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from sklearn import config_context, get_config

from separatrix.estimators.base.path import PATH_PARAMETERS, Given, PathFitter
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.runtime.threads import in_parallel, own_threads, thread_count

Result = TypeVar("Result")

_SHORTEST_SHARED_FIT_SECONDS = 8e-4  # shorter ones would only queue for the interpreter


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


def over_folds(
    tasks: Iterable[Callable[[], Result]], fits_each: float, n_jobs: int | None
) -> list[Result]:
    """Run the tasks, a few side by side. `tasks` is drawn on this thread, and only as needed.

    The first runs alone, and shows whether they are long enough to gain from threads.
    """
    config, waiting = get_config(), iter(tasks)
    with own_threads(n_jobs):
        threads = thread_count()

    def run(wave: list[Callable[[], Result]]) -> list[Result]:
        def run_one(task: Callable[[], Result]) -> Result:
            with config_context(**config), own_threads(threads // len(wave)):
                return task()

        with own_threads(threads):
            if len(wave) == 1:
                return [wave[0]()]
            # scikit-learn's checks swap the warning filters, which threads can leave swapped.
            with warnings.catch_warnings():
                return in_parallel(run_one, wave)

    results: list[Result] = []
    width = 1
    while wave := list(islice(waiting, width)):
        started = time.perf_counter()
        results += run(wave)
        del wave
        is_long = time.perf_counter() - started > fits_each * _SHORTEST_SHARED_FIT_SECONDS
        width = threads if is_long else 1
    return results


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
