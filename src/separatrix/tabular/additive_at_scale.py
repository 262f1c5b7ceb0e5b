"""An additive model that was planned on a sample is fitted to the partitions of a cluster."""

import copy
from functools import partial
from operator import attrgetter

import numpy as np

from separatrix.design.cluster import Batches
from separatrix.design.partitioned import Partition, PartitionedShape
from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.fitted import BasisModel
from separatrix.estimators.additive.planning import Plan
from separatrix.io.table import Table
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.deferred import Deferred, each
from separatrix.tabular.cells import TableCells
from separatrix.terms.layout import Layout


def _on_grid(
    layout: Layout,
    classes: Array | None,
    _: int,
    table: Table,
    rows: Indices,
    y: Array,
    weights: Floats,
) -> Partition:
    """Return a batch's positions. Rows of a class that the plan never saw are left out."""
    if classes is not None:
        is_known = np.isin(y, classes)
        rows, y, weights = rows[is_known], np.searchsorted(classes, y[is_known]), weights[is_known]
    return Partition(layout.read(TableCells(table), rows) if len(rows) else None, 1.0 * y, weights)


def fit_batches(
    model: AdditiveModel,
    plan: Plan,
    last: BasisModel,
    batches: Batches,
    few: tuple[Table, Indices, Array],
) -> BasisModel:
    """Return the last fit, made anew for all the batches. `few` are some of their rows."""
    layout, inner, n_rows = plan.prior.layout, copy.copy(last), batches.shape[0]
    prepare = partial(_on_grid, layout, getattr(last, "classes_", None))
    partitions, entries = batches.partitions(prepare), len(layout.terms)
    partitions.sample = prepare(0, *few, np.full(len(few[1]), n_rows / len(few[1])))
    partitions.keep_if_small(8.0 * n_rows * (len(layout.lines) + 2 + 50 * len(layout.plain)))
    whole = Deferred(partitions)
    rows, y, weights = (each(attrgetter(name), whole) for name in ("X", "y", "weights"))
    model.carry_out(
        plan, inner, (rows, y, weights), PartitionedShape(n_rows, partitions.count, entries, False)
    )
    return inner
