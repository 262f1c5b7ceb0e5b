"""A search's folds and paths, spread over a Dask cluster."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from distributed import as_completed
from sklearn import config_context, get_config

from separatrix.model_selection.candidates import Candidate
from separatrix.runtime.progress import Tally
from separatrix.runtime.threads import own_threads, slices

Paths = list[list[Candidate]]


def _run(
    walk: Callable[..., Any], config: dict[str, Any], *arguments: Any
) -> tuple[Any, list[Any]]:
    with config_context(**config), own_threads(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return walk(*arguments), [each.message for each in caught]


def _shared(client: Any, value: Any) -> Any:
    """Return a future of the value. Unlike scattered data, it outlives the worker that holds it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_identity, value), pure=False)


def _identity(value: Any) -> Any:
    return value


def spread(
    client: Any,
    walk: Callable[..., Any],
    trial: Any,
    places: list[tuple[Paths, int]],
    splits: list[Any],
    tally: Tally,
) -> list[dict[int, Any]]:
    """For each place, the cells of `walk(trial, paths, split)`. Each worker gets the rows once."""
    trial, *splits = (_shared(client, each) for each in (trial, *splits))
    threads, futures = sum(client.nthreads().values()), {}
    for number, (paths, k) in enumerate(places):
        cuts = -(
            -threads // (len(places) * len(paths))
        )  # paths stay whole unless workers would idle
        for run in (
            path[part] for path in paths for part in slices(len(path), -(-len(path) // cuts))
        ):
            futures[
                client.submit(_run, walk, get_config(), trial, [run], splits[k], pure=False)
            ] = number
    found: list[dict[int, Any]] = [{} for _ in places]
    for future, (cells, messages) in as_completed(futures, with_results=True):
        found[futures[future]] |= cells
        tally.advance(len(cells))
        for message in messages:
            warnings.warn(message, stacklevel=2)
    return found
