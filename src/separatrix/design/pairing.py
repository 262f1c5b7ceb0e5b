"""These checks make the rows of separate Dask collections meet their own labels.

Rows are paired by position, so any step that reorders them must run once for X and y together.
Steps that have yet to run show in the graph. Of those that have run, only the index is left.
"""

from collections import Counter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from dask.task_spec import Alias, Task, TaskRef

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd

Graph = dict[Any, Any]
type Collection = "da.Array | dd.DataFrame | dd.Series"
type Frame = "pd.DataFrame | pd.Series"


def refuse_unpaired(cause: str) -> NoReturn:
    raise ValueError(
        f"X, y and sample_weight cannot be paired row by row: {cause}. Pass the columns of one "
        "frame, as in fit(d[names], d.y), and call .persist(), if at all, on that whole frame."
    )


def refuse_shuffled() -> NoReturn:
    refuse_unpaired(
        "a Dask shuffle (as by set_index, sort_values or merge) orders its rows anew each time "
        "that it runs, and .values, .compute() and .persist() each run it again"
    )


def shuffles(graph: Graph) -> set[Any]:
    """Return a key for each shuffle in a graph, whose rows come in another order at each run.

    All such shuffles wait at a barrier. So does the rechunking of an array, which keeps its order.
    A shuffle by tasks repeats itself only on the same partitions, and Dask joins those of Parquet
    files according to the columns that are read.
    """
    names = {key: str(key[0] if isinstance(key, tuple) else key) for key in graph}
    barriers = [key for key in graph if names[key].startswith(("barrier-", "shuffle-barrier-"))]
    found = {key for key in barriers if not _is_rechunk(graph[key])}
    steps = {*names.values(), *(str(key[0]) for task in graph.values() for key in _steps(task))}
    if any(name.startswith(("read_parquet", "readparquet")) for name in steps):
        found |= {name for name in steps if name.startswith(("taskshuffle-", "simpleshuffle-"))}
    return found


def _is_rechunk(barrier: object) -> bool:
    return type(getattr(barrier, "spec", None)).__name__ == "ArrayRechunkSpec"


def share_steps(graph: Graph) -> bool:
    """Split the fused tasks that repeat a step, so that it runs once. Return whether any did.

    Dask fuses each collection's steps apart, and a function of the user's need not repeat itself.
    """
    fused = {key: steps for key, task in graph.items() if (steps := _steps(task))}
    counts = Counter(step for steps in fused.values() for step in steps)
    counts.update(key for key in graph if key not in fused)
    repeating = [key for key, steps in fused.items() if any(counts[step] > 1 for step in steps)]
    for key in repeating:
        graph[key] = Alias(key, graph[key].args[1])
        graph.update(fused[key])
    return bool(repeating)


def _steps(task: Task) -> Graph:
    """Return the steps that were fused into a task, if they can stand in the graph as they are."""
    if getattr(getattr(task, "func", None), "__name__", "") != "_execute_subgraph":
        return {}
    steps, _, names, *inputs = task.args
    keys = [each.key if isinstance(each, TaskRef) else None for each in inputs]
    return steps if isinstance(steps, dict) and keys == list(names) else {}


def are_stored_apart(X: Collection, other: Collection) -> bool:
    """Return whether two frames were persisted separately, perhaps from two runs of a shuffle."""
    ours, theirs = (
        {step._name for step in each.expr.walk() if type(step).__name__ == "FromGraph"}
        for each in (X, other)
    )
    return bool(ours and theirs and ours.isdisjoint(theirs))


def shares_labels(X: Collection, other: Frame) -> bool:
    """Return whether a pandas object's index has the range of X's labels, but is not sorted."""
    index = other.index
    if not X.known_divisions or index.dtype != X._meta.index.dtype or index.is_monotonic_increasing:
        return False
    return {X.divisions[0], X.divisions[-1]} == {index.min(), index.max()}


def matching(is_shared: bool, is_apart: bool, number: int, X: Frame, other: Frame) -> Frame:
    """Return the other partition, unless its index shows that its rows are not X's.

    If the two were stored apart, the index must also identify the rows. A merge numbers them anew.
    """
    ours, theirs = X.index, other.index
    if len(ours) != len(theirs) or len(ours) < 2:
        return other
    is_equal = ours.equals(theirs)
    if not is_equal and (is_shared or (ours.isin(theirs).all() and theirs.isin(ours).all())):
        refuse_unpaired(
            "their indexes have the same labels in different orders (from_pandas sorts them)"
        )
    if is_apart:
        is_renumbered = number > 0 and np.array_equal(ours, np.arange(len(ours)))
        if is_renumbered or not (is_equal and ours.is_unique):
            refuse_unpaired(
                "they were persisted separately, and their index does not identify the rows"
            )
    return other
