"""A search's folds and paths, spread over a Dask cluster."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from distributed import Client, Future, as_completed
from sklearn import config_context, get_config

from separatrix.model_selection.candidates import Candidate
from separatrix.runtime.progress import FitCounter, warn
from separatrix.runtime.threads import own_threads, slices

Task = tuple[list[list[Candidate]], int]  # It holds some paths, and the number of their split.


def _run(function: Callable[..., Any], config: dict[str, Any], *arguments: object) -> tuple:
    """Return the function's result under the caller's configuration, and its warnings."""
    with config_context(**config), own_threads(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*arguments), [each.message for each in caught]


def _shared(client: Client, value: object) -> Future:
    """Return a future of the value. Unlike scattered data, it outlives the worker that holds it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_identity, value), pure=False)


def _identity(value: object) -> object:
    return value


def spread[Result](
    client: Client,
    run_path: Callable[..., list[Result]],
    evaluator: object,
    tasks: list[Task],
    splits: Sequence[object],
    counter: FitCounter,
) -> Iterator[Result]:
    """Yield what `run_path(evaluator, path, k, split)` finds. Each worker gets the rows once."""
    evaluator, *splits = (_shared(client, each) for each in (evaluator, *splits))
    submit = partial(client.submit, _run, run_path, get_config(), evaluator, pure=False)
    threads, futures = sum(client.nthreads().values()), []
    for paths, k in tasks:
        # Paths stay whole unless workers would idle.
        n_pieces = math.ceil(threads / (len(tasks) * len(paths)))
        for path in paths:
            pieces = slices(len(path), math.ceil(len(path) / n_pieces))
            futures += [submit(path[piece], k, splits[k]) for piece in pieces]
    for _, (results, messages) in as_completed(futures, with_results=True):
        yield from results
        counter.advance(len(results))
        for message in messages:
            warn(message)
