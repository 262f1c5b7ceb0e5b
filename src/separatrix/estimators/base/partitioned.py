"""One pass that checks and summarises rows that are on a cluster or a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from separatrix.design import Design
from separatrix.design.moments import Moments, moments
from separatrix.design.partitioned import (
    Partition,
    PartitionedDesign,
    PartitionedShape,
    Tiles,
    design_of,
)
from separatrix.estimators.base import labels
from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.validation import as_floats, out_of_range, refuse_values
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.runtime.backends import is_dask
from separatrix.runtime.deferred import Deferred, each, look_up
from separatrix.runtime.device import DeviceArray, is_on_device, to_host
from separatrix.solvers.dispatch.smooth import LARGEST_FACTOR
from separatrix.solvers.sampling import draw_by_class

_SAMPLE_ENTRIES = 4e6


class Settings(NamedTuple):
    """What the fit needs from the pass."""

    has_classes: bool
    intercept: bool
    centred: bool
    is_squared: bool = False  # whether the loss is squared error, which needs sums and no sample


class Summary(NamedTuple):
    """The statistics of some partitions. If no row has weight, only the first three are set."""

    n_given: int
    bad_rows: tuple[Matrix, Indices] | None = None  # some that are out of range, and their numbers
    classes: Any = None  # also those of no weight
    n_rows: int = 0
    entries: int = 0
    is_sparse: bool = False
    centre: Any = None
    max_abs: Any = None
    sums: Any = None  # of the columns as they came, weighted
    sample: Any = None
    y_offset: Any = None  # a typical value of each target
    moments: Moments | None = None  # around the centre and the offset


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """Add the partition's number to any error about its values."""
    try:
        yield
    except ValueError as error:
        error.add_note(f"That is within partition {number}.")
        raise


def _checked_block(X: Any) -> Matrix | DeviceArray:
    if isinstance(X, DeviceArray):
        return X
    if is_on_device(X):
        return DeviceArray.of(X)
    return as_floats(X.tocsr() if hasattr(type(X), "tocsr") else X)


def _prepare(has_classes: bool, number: int, X: Any, y: Any, weights: Weights) -> Partition:
    """Return one partition's checked rows, with labels encoded by its own classes."""
    n_rows, y, weights = X.shape[0], to_host(y), to_host(weights)
    if not n_rows and not len(y):
        return Partition(None, None, None, None)
    with naming_partition(number):
        y = (
            labels.check_target(y, n_rows)
            if has_classes
            else labels.as_numbers(labels.check_outputs(y, n_rows))
        )
        X, weights = _checked_block(X), labels.check_weights(weights, n_rows, may_be_zero=True)
        classes, y = labels.encode(y, warns=False) if has_classes else (None, y.reshape(n_rows, -1))
    if isinstance(X, DeviceArray):
        y, weights = X.beside(y), X.beside(weights)
    return Partition(X, y, weights, classes)


def _summarise(settings: Settings, sample_rows: int, partition: Partition) -> Summary:
    if partition.X is None:
        return Summary(0)
    n_given = len(partition.weights)
    design = design_of(partition.X, settings.intercept, settings.centred, None)
    if not design.is_in_range():
        rows = out_of_range(X := to_host(partition.X))[:100]
        return Summary(n_given, (X[rows], rows))
    if (kept := partition.weighted_rows()).X is None:
        return Summary(n_given, None, partition.classes)
    if kept is not partition:
        partition, design = kept, design_of(kept.X, settings.intercept, settings.centred, None)
    y, weights = to_host((partition.y, partition.weights))
    strata = y if settings.has_classes else np.zeros(len(y), np.intp)
    size = min(sample_rows, max(len(y) // 10, 20))
    rows, shares = draw_by_class(strata, weights, design.statistics.leverage, size)
    X = partition.X
    X = to_host(np.take(X, rows, axis=0)) if isinstance(X, DeviceArray) else X[rows]
    sample = Partition(
        X, y[rows] if partition.classes is None else partition.classes[y[rows]], shares
    )
    y_offset, products, is_sparse = 0.0, None, sparse.issparse(X)
    if settings.is_squared:
        y_offset = np.median(sample.y, axis=0) * settings.centred
        if design.width <= LARGEST_FACTOR:
            products = moments(design, partition.y - y_offset, partition.weights)
    return Summary(
        n_given,
        None,
        partition.classes,
        design.n_rows,
        partition.X.nnz if is_sparse else design.n_rows * design.n_features,
        is_sparse,
        np.zeros(design.n_features) if design.centre is None else design.centre,
        design.statistics.max_abs,
        design.means(partition.weights)() * weights.sum(),
        sample,
        y_offset,
        products,
    )


def _merge(most_rows: int, a: Summary, b: Summary) -> Summary:
    n_given = a.n_given + b.n_given
    if a.bad_rows or b.bad_rows:
        renumbered = b.bad_rows and (b.bad_rows[0], b.bad_rows[1] + a.n_given)
        return Summary(n_given, a.bad_rows or renumbered)
    smaller, larger = sorted((a, b), key=lambda each: each.n_rows)
    listed = [each.classes for each in (a, b) if each.classes is not None]
    classes = labels.encode(np.concatenate(listed), warns=False)[0] if listed else None
    if not smaller.n_rows:
        return larger._replace(n_given=n_given, classes=classes)
    centre = larger.centre
    for partition in (a, b):  # A sparse column can be centred only if it has no zero.
        centre = centre * (partition.centre != 0) if partition.is_sparse else centre
    a, b = (_recentred(each, centre, larger.y_offset) for each in (a, b))
    return a._replace(
        n_given=n_given,
        classes=classes,
        n_rows=a.n_rows + b.n_rows,
        entries=a.entries + b.entries,
        is_sparse=a.is_sparse or b.is_sparse,
        max_abs=np.maximum(a.max_abs, b.max_abs),
        sums=a.sums + b.sums,
        sample=_joined(a.sample, b.sample, most_rows),
        moments=a.moments and Moments._make(map(add, a.moments, b.moments or (), strict=False)),
    )


def _recentred(found: Summary, centre: Floats, y_offset: Floats) -> Summary:
    """Return the summary around another centre and offset."""
    shift = np.zeros(len(found.max_abs))
    shift[: len(centre)] = found.centre - centre
    moved = found.moments and found.moments.shifted(shift, found.y_offset - y_offset)
    max_abs = found.max_abs + abs(shift)
    return found._replace(centre=centre, y_offset=y_offset, max_abs=max_abs, moments=moved)


def _joined(a: Partition, b: Partition, most_rows: int) -> Partition:
    """Return two samples as one, thinned if it would have too many rows."""
    is_sparse = sparse.issparse(a.X) or sparse.issparse(b.X)
    X = sparse.vstack([*map(sparse.csr_array, (a.X, b.X))]) if is_sparse else np.vstack([a.X, b.X])
    y, weights = np.concatenate([a.y, b.y]), np.concatenate([a.weights, b.weights])
    if len(y) <= most_rows:
        return Partition(X, y, weights)
    strata = labels.encode(y, warns=False)[1] if y.ndim == 1 else np.zeros(len(y), np.intp)
    rows, weights = draw_by_class(strata, weights, np.ones(len(y)), most_rows // 2)
    return Partition(X[rows], y[rows], weights)


def note_columns(estimator: BaseEstimator, X: Any, *, fitting: bool) -> None:
    """Record or check the number and the names of X's columns."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got {X.ndim}D instead.")
    is_frame = hasattr(X, "columns")
    if not is_frame and not X.shape[1] > 0:
        raise ValueError(f"X must have a known number of columns, above 0; it has {X.shape[1]}.")
    columns = X._meta if is_frame else np.empty((1, X.shape[1]))
    validate_data(estimator, columns, reset=fitting, skip_check_array=True)


def _scan(estimator: BaseEstimator, settings: Settings, given: Given) -> tuple[Any, ...]:
    """Return the deferred partitions, their design and weights, and their summary."""
    X: Any = given.X
    y, weights = given.y, given.sample_weight
    note_columns(estimator, X, fitting=True)
    if y is None:
        labels.check_target(y, 0)
    prepare, width = partial(_prepare, settings.has_classes), estimator.n_features_in_
    partitions: Any
    if is_dask(X):
        from separatrix.design.cluster import Partitions

        partitions = Partitions.of(X, y, weights, prepare)
        partitions.keep_if_small(np.inf if hasattr(type(X), "columns") else X.nbytes)
    elif is_on_device(X):
        partitions = Tiles(prepare(0, X, y, weights))
    else:
        partitions = X.partitions(prepare)
    size = int(np.clip(_SAMPLE_ENTRIES // width, 100, max(8000, 80 * width)))
    size = 0 if settings.is_squared else size
    summarise = partial(_summarise, settings, size // partitions.count + 3)
    found = partitions.total(summarise, partial(_merge, 2 * size + 100))
    if found.bad_rows:
        refuse_values(estimator, *found.bad_rows)
    if not found.n_given:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    if not found.n_rows:
        labels.check_weights(0.0, 1)
    partitions.keep_if_small(found.entries * (12 if found.is_sparse else 8))
    y = np.searchsorted(found.classes, found.sample.y) if settings.has_classes else found.sample.y
    partitions.sample = found.sample._replace(y=y, classes=found.classes)
    rows = Deferred(partitions)
    X, weights = each(attrgetter("X"), rows), each(attrgetter("weights"), rows)
    centre = found.centre if settings.centred and found.centre.any() else None
    local = each(design_of, X, settings.intercept, False, centre)
    extent = PartitionedShape(
        found.n_rows, partitions.count, found.entries / found.n_rows, found.is_sparse
    )
    design = PartitionedDesign(local, extent, settings.intercept, centre, found.max_abs)
    mass = weights.known["sum", None] = found.sample.weights.sum()
    design.known_means = weights, found.sums / mass - found.centre
    return rows, design, weights, found._replace(sample=partitions.sample)


def _codes(partition: Partition, classes: Array) -> Indices:
    return look_up(np.searchsorted(classes, partition.classes), partition.y)


def partitioned_classes(
    model: BaseEstimator, given: Given, centred: bool
) -> tuple[Design, labels.Labels]:
    """Return a classifier's design and labels, whose arrays over rows are deferred."""
    settings = Settings(True, bool(model.fit_intercept), centred)
    rows, design, weights, found = _scan(model, settings, given)
    labels.check_classes(classes := found.classes)
    totals = np.bincount(found.sample.y, found.sample.weights, len(classes))
    codes = each(_codes, rows, classes)
    return design, labels.weigh_classes(classes, codes, weights, totals, model.class_weight)


def partitioned_numbers(model: BaseEstimator, given: Given, is_squared: bool) -> tuple[Any, ...]:
    """Return the design, a column for each target less its offset, the weights and the offsets."""
    intercept = bool(model.fit_intercept)
    settings = Settings(False, intercept, intercept, is_squared)
    rows, design, weights, found = _scan(model, settings, given)
    targets = each(attrgetter("y"), rows) - found.y_offset
    targets.known[Moments] = found.moments
    return design, targets, weights, found.y_offset
