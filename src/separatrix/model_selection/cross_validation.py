"""The one cross-validation loop: folds spread over the cores, and within each, paths of fits."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import Annotated, Any

from sklearn import config_context, get_config
from sklearn.model_selection import BaseCrossValidator

from separatrix.estimators.base.path import PathFitter
from separatrix.runtime.arrays import Indices
from separatrix.runtime.progress import FitCounter
from separatrix.runtime.threads import in_parallel, own_threads, thread_count

Metadata = dict[str, Any]  # These are arguments for a fit, a splitter or a scorer.
Split = tuple[Indices, Indices]  # These are the training rows and the held-out rows.
Splitter = Annotated[int | BaseCrossValidator | Iterable[Split] | None, "cv_object"]

_SHORTEST_SHARED_FIT_SECONDS = 8e-4  # Shorter fits would only queue for the interpreter.


class Fold[Candidate, Result](ABC):
    """One split of the rows, with the candidates to try on it, path by path."""

    paths: Sequence[Sequence[Candidate]]
    is_thread_safe = True  # A user's function may not be.

    @property
    def gains_from_threads(self) -> bool:
        """Whether long folds may run side by side, rather than queue for the interpreter."""
        return self.is_thread_safe

    @abstractmethod
    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        """Return a fitter on the training rows, for the path that begins with this candidate."""

    @abstractmethod
    def evaluate(self, fitter: PathFitter, candidate: Candidate) -> Result:
        """Fit a fresh copy of the candidate, and score it on the held-out rows."""

    def is_past_best(self, results: list[Result]) -> bool:
        """Return whether a path with these results so far may end early."""
        return False

    def run(self, counter: FitCounter) -> list[list[Result]]:
        """Return the results along each path, for as far as it went."""
        found = []
        for path in self.paths:
            results: list[Result] = []
            with self.fitter(path[0]) as fitter:
                for candidate in path:
                    results.append(self.evaluate(fitter, candidate))
                    counter.advance()
                    if self.is_past_best(results):
                        break
            counter.advance(len(path) - len(results))
            found.append(results)
        return found


def cross_validate[Candidate, Result](
    folds: Iterable[Fold[Candidate, Result]],
    n_jobs: int | None = None,
    counter: FitCounter | None = None,
) -> list[list[list[Result]]]:
    """Return the results by fold, path and candidate.

    Folds are drawn on this thread, and only as needed. The first runs alone, and shows whether they
    are long enough to gain from running side by side. No result depends on that.
    """
    config, waiting, counter = get_config(), iter(folds), counter or FitCounter()
    results: list[list[list[Result]]] = []

    def run_beside_others(threads: int, fold: Fold[Candidate, Result]) -> list[list[Result]]:
        with config_context(**config), own_threads(threads):
            return fold.run(counter)

    with own_threads(n_jobs):
        threads = thread_count()
    width = 1
    while wave := list(islice(waiting, width)):
        started, n_fits = time.perf_counter(), sum(map(len, wave[0].paths))
        with own_threads(threads):
            if len(wave) == 1:
                results.append(wave[0].run(counter))
            else:
                # scikit-learn's checks swap the warning filters, which threads can leave swapped.
                with warnings.catch_warnings():
                    results += in_parallel(partial(run_beside_others, threads // len(wave)), wave)
        is_long = time.perf_counter() - started > max(n_fits, 4) * _SHORTEST_SHARED_FIT_SECONDS
        width = threads if is_long and wave[0].gains_from_threads else 1
        del wave  # A fold holds a copy of X.
    return results
