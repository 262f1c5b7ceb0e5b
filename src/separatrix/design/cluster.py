"""Dask's arrays and frames are read as partitions, and sums over them are taken by a tree."""

import operator
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import dask.bag
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef

from separatrix.design import pairing
from separatrix.design.pairing import Collection, Graph, share_steps, shuffles
from separatrix.runtime.arrays import Array
from separatrix.runtime.backends import current_client, is_dask
from separatrix.runtime.deferred import Merge, merged
from separatrix.runtime.device import to_host
from separatrix.runtime.threads import own_threads

_FAN_IN = 8
_KEPT_SHARE = 0.2  # Rows are kept between passes if they fit this share of the workers' memory.


def _lengths(rows: Collection) -> tuple[Any, ...]:
    """Return each partition's length, or NaN where it is unknown."""
    return rows.chunks[0] if isinstance(rows, da.Array) else (np.nan,) * rows.npartitions


def _blocks(rows: Collection, graph: Graph) -> list[Any]:
    """Return references to the partitions, with all columns, and add their tasks to the graph."""
    if isinstance(rows, da.Array):
        rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
        blocks = rows.to_delayed(optimize_graph=False).ravel()
        graph.update(blocks[0].dask)
        return [TaskRef(block.key) for block in blocks]
    # These are Dask's optimisations but for its tuning, which joins the partitions of few columns.
    plan = rows.expr.simplify().lower_completely().simplify().fuse()
    graph.update(plan.__dask_graph__())
    return [TaskRef(key) for key in plan.__dask_keys__()]


def _measured(rows: Collection) -> tuple[int, ...]:
    """Return each partition's length, by a pass if need be."""
    lengths = _lengths(rows)
    if np.isnan(lengths).any():
        return tuple(zipped(lambda _, block: block.shape[0], rows))
    return lengths


def _by_name(X: Collection) -> Collection:
    """Select the columns by name, since nothing holds a frame's partitions to their order."""
    names = list(X.columns) if X.ndim == 2 and not isinstance(X, da.Array) else []
    if not names or len(set(names)) < len(names):
        return X
    return X.map_partitions(lambda part: part[names], meta=X._meta, enforce_metadata=False)


def as_array(rows: Collection) -> da.Array:
    """Return the rows as a Dask array whose lengths are known."""
    lengths = _measured(rows)
    if not isinstance(rows, da.Array):
        rows = mapped(lambda _, part: part.to_numpy(), rows, rows._meta.to_numpy())
    return da.Array(rows.dask, rows.name, (lengths, *rows.chunks[1:]), meta=rows._meta)


def with_order_fixed(X: Collection, *others: Any) -> list[Any]:
    """Return X, which gives its rows in one order at every reading, and the others in memory.

    X is persisted, in the run that computes the others, unless it is an array with no sign of
    a step that could reorder its rows.
    """
    _aligned(X, others, graph := Graph())
    if isinstance(X, da.Array) and not shuffles(graph) and not share_steps(graph):
        return [X, *(each.compute() if is_dask(each) else each for each in others)]
    graph, name = _graph(lambda _, *blocks: [blocks], X, others)
    kept = dask.bag.Bag(graph, name, len(_lengths(X))).persist(optimize_graph=False)
    rest = zip(*kept.map(operator.itemgetter(slice(1, None))).compute(), strict=True)
    here = [
        np.concatenate(blocks) if is_dask(each) else each
        for each, blocks in zip(others, rest, strict=True)
    ]
    graph, name = dict(kept.dask), f"rows-{uuid.uuid4().hex}"
    is_array = isinstance(X, da.Array)
    keys = [(name, k, *[0] * is_array) for k in range(kept.npartitions)]
    for key, part in zip(keys, kept.__dask_keys__(), strict=True):
        graph[key] = Task(key, lambda items: items[0][0], TaskRef(part))
    if is_array:
        return [da.Array(graph, name, (_lengths(X), X.shape[1:]), meta=X._meta), *here]
    from dask.dataframe import from_graph

    return [from_graph(graph, X._meta, (None,) * (len(keys) + 1), keys, name), *here]


def _aligned(X: Collection, others: tuple[Any, ...], graph: Graph) -> list[list[Any]]:
    """Return X's blocks, and those of each other with the same rows. None stays None."""
    lengths, cuts = _lengths(X), getattr(X, "divisions", None)
    divisions = [getattr(each, "divisions", None) for each in others]
    twins = [k for k, own in enumerate(divisions, 1) if cuts and own == cuts]
    if twins:
        # Apart, each would run any shuffle for itself, and their rows could come in other orders.
        joint = _by_name(X).map_partitions(
            lambda *blocks: blocks,
            *(others[k - 1] for k in twins),
            meta=(None, object),
            enforce_metadata=False,
            align_dataframes=False,
        )
        blocks = _blocks(joint, graph)
        columns = {
            k: [Task(None, operator.getitem, b, position) for b in blocks]
            for position, k in enumerate([0, *twins])
        }
    else:
        columns = {0: _blocks(_by_name(X), graph)}
    shuffled = shuffles(graph)
    # Each twin must have been through all of the joint's shuffles, and X too.
    for each in [X, *(others[k - 1] for k in twins)] if twins and shuffled else ():
        _blocks(each, alone := Graph())
        if len(shuffles(alone)) != len(shuffled):
            pairing.refuse_shuffled()
    for k, other in enumerate(others, 1):
        if other is None or np.isscalar(other):
            columns[k] = [other] * len(lengths)
        elif k not in columns:
            is_alike = isinstance(other, da.Array) or (is_dask(other) and cuts is None)
            own: Graph = {}
            if is_alike and np.array_equal(_lengths(other), _lengths(X), equal_nan=True):
                columns[k] = _blocks(other, own)
            else:
                lengths = _measured(X) if np.isnan(lengths).any() else lengths
                columns[k] = _cut(other, lengths, own)
            if shuffles(own) != shuffled and (is_dask(other) or len(np.unique(to_host(other))) > 1):
                pairing.refuse_shuffled()
            graph.update(own)
        if cuts and hasattr(other, "iloc" if not is_dask(other) else "divisions"):
            columns[k] = _checked(X, other, columns[0], columns[k], k in twins)
    return [columns[k] for k in sorted(columns)]


def _checked(X: Collection, other: Any, ours: list, theirs: list, is_twin: bool) -> list[Task]:
    """Return the other's blocks, each of which first compares its index with that of X's block."""
    is_apart = is_dask(other) and pairing.are_stored_apart(X, other)
    if is_dask(other) and not is_twin:  # It was cut as an array, which has no index.
        if is_apart:
            pairing.refuse_unpaired("they were persisted separately, in different partitions")
        return theirs
    is_shared = not is_dask(other) and pairing.shares_labels(X, other)
    check = partial(pairing.matching, is_shared, is_apart)
    return [Task(None, check, k, *pair) for k, pair in enumerate(zip(ours, theirs, strict=True))]


def _cut(rows: Any, lengths: tuple[int, ...], graph: Graph) -> list[Any]:
    """Return the rows in blocks of these lengths."""
    labelled = getattr(rows, "iloc", None) if not is_dask(rows) else None
    rows = as_array(rows) if is_dask(rows) else np.asarray(to_host(rows))
    if rows.shape[:1] != (sum(lengths),):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {sum(lengths):,} "
            f"rows, and y or sample_weight has shape {rows.shape}."
        )
    if is_dask(rows):
        return _blocks(rows.rechunk({0: lengths}), graph)
    ends, rows = np.cumsum(lengths), rows if labelled is None else labelled
    return [rows[end - length : end] for end, length in zip(ends, lengths, strict=True)]


def _serially(task: Callable[..., Any], *arguments: object) -> Any:
    """Run a task on one thread, since Dask runs partitions side by side."""
    with own_threads(1):
        return task(*arguments)


def _graph(task: Callable, X: Collection, others: tuple, *key_end: int) -> tuple[Graph, str]:
    """Return the graph and the name of `task(number, X, *others)` on each partition."""
    graph, name = Graph(), f"separatrix-{uuid.uuid4().hex}"
    for k, blocks in enumerate(zip(*_aligned(X, others, graph), strict=True)):
        graph[name, k, *key_end] = Task((name, k, *key_end), partial(_serially, task), k, *blocks)
    share_steps(graph)
    return graph, name


def _computed(graph: Graph, keys: list[Any], join: Callable[..., Any]) -> Any:
    """Join the keys' results by a tree, without Dask's optimisations, which only cost time."""
    graph, name = dict(graph), f"sum-{uuid.uuid4().hex}"
    while len(keys) > 1:
        groups, keys = [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)], []
        for group in groups:
            keys.append(key := (name, len(graph)))
            graph[key] = Task(key, join, List(*map(TaskRef, group)))
    return Delayed(keys[0], graph).compute()


def zipped(task: Callable[..., Any], X: Collection, *others: object) -> list[Any]:
    """Return the small result of `task(number, X, *others)` for each partition."""
    graph, name = _graph(lambda *blocks: [task(*blocks)], X, others)
    keys = [(name, k) for k in range(len(_lengths(X)))]
    return _computed(graph, keys, partial(merged, operator.add))


def mapped(function: Callable[[int, Any], Any], X: Collection, example: Array) -> da.Array:
    """Return a lazy array of `function(number, partition)`. `example` is one such result."""
    graph, name = _graph(function, X, (), *[0] * (example.ndim - 1))
    chunks = _lengths(X), *((size,) for size in example.shape[1:])
    return da.Array(graph, name, chunks, meta=example[:0])


class Partitions:
    """Each key of the graph holds some partitions, to be taken one after another."""

    def __init__(self, graph: Graph, keys: list[Any], count: int) -> None:
        self._graph, self._keys, self._is_kept = graph, keys, False
        self.count = count
        self.sample: Any = None

    @classmethod
    def of(
        cls, X: Collection, y: object, weights: object, prepare: Callable[..., Any]
    ) -> Partitions:
        """Wrap a collection. `prepare` makes a `Partition` from its number, X, y and weights."""
        graph, name = _graph(lambda *blocks: [prepare(*blocks)], X, (y, weights))
        count = len(_lengths(X))
        return cls(graph, [(name, k) for k in range(count)], count)

    def _each(self, task: Callable[[Any], Any]) -> tuple[Graph, list[Any]]:
        name, run = f"pass-{uuid.uuid4().hex}", partial(_serially, task)
        own = {(name, k): Task((name, k), run, TaskRef(key)) for k, key in enumerate(self._keys)}
        return self._graph | own, list(own)

    def keep_if_small(self, size: float) -> None:
        """Hold the partitions on the workers, for as long as this lives, if they are small."""
        client = current_client()
        if client is not None and not self._is_kept:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            if size <= _KEPT_SHARE * sum(each["memory_limit"] or 0 for each in workers):
                graph, self._keys = self._each(list)
                futures = client.get(graph, self._keys, sync=False)
                self._graph, self._is_kept = dict(zip(self._keys, futures, strict=True)), True

    def total(self, task: Callable[[Any], Any], merge: Merge) -> Any:
        graph, keys = self._each(lambda parts: merged(merge, map(task, parts)))
        return _computed(graph, keys, partial(merged, merge))


class Batches(NamedTuple):
    """Workers read this X a batch at a time, so that none holds a whole item.

    `read(item)` yields features, targets and weights. So `fit` needs only a stand-in for y.
    """

    read: Callable[[Any], Iterator[tuple[Any, ...]]]
    items: list[Any]
    shape: tuple[int, int]
    n_batches: int  # This is an estimate.
    ndim: int = 2

    def partitions(self, prepare: Callable[..., Any]) -> Partitions:
        name, read = f"batches-{uuid.uuid4().hex}", self.read

        def parts(number: int, item: object) -> Iterator[Any]:
            return (prepare(number, *batch) for batch in read(item))

        graph = {
            (name, k): Task((name, k), _Reiterable, partial(parts, k, item))
            for k, item in enumerate(self.items)
        }
        return Partitions(graph, list(graph), self.n_batches)


class _Reiterable:
    """Unlike a generator, this can move between workers and be run again."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        return self._start()


def gathered(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """Return the function's small result for each item, from the workers."""
    bag = dask.bag.from_sequence(items, partition_size=1)
    return bag.map(partial(_serially, function)).compute()


def in_order(function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    """Yield the function's large result for each item, holding only a few at a time."""
    count = 2 * sum(current_client().nthreads().values())
    for at in range(0, len(items), count):
        yield from gathered(function, items[at : at + count])
