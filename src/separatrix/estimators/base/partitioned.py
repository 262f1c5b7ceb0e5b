"""Checking and surveying rows that are on a cluster or a device, all in one pass."""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from separatrix.design.moments import Moments, moments
from separatrix.design.partitioned import Extent, Part, PartitionedDesign, Tiles, design_of
from separatrix.estimators.base.labels import (
    Labels,
    as_numbers,
    check_outputs,
    check_target,
    check_weights,
    encode,
    weigh_classes,
)
from separatrix.estimators.base.validation import as_floats, out_of_range, refuse_values
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import is_dask
from separatrix.runtime.deferred import Deferred, each, look_up
from separatrix.runtime.device import DeviceArray, is_on_device, to_host
from separatrix.solvers.dispatch.smooth import LARGEST_FACTOR
from separatrix.solvers.sampling import draw_by_class

_SAMPLE_ENTRIES = 4e6


class Plan(NamedTuple):
    has_classes: bool
    intercept: bool
    centred: bool
    is_squared: bool = False  # whether the loss is squared error, which needs sums and no sample


class Sample(NamedTuple):
    X: Any
    y: Array  # labels or targets
    weights: Floats


class Fault(NamedTuple):
    """Rows with values out of range."""

    X: Any
    numbers: Indices


class Findings(NamedTuple):
    """Of some parts. Without rows, only the first three are set."""

    n_given: int
    fault: Fault | None = None
    classes: Any = None  # also those of no weight
    n_rows: int = 0
    entries: int = 0
    is_sparse: bool = False
    centre: Any = None
    reach: Any = None
    sums: Any = None  # of the columns as they came, weighted
    sample: Any = None
    level: Any = None  # a typical value of each target
    moments: Moments | None = None  # around the centre and the level


def checked_block(X: Any) -> Any:
    if is_on_device(X):
        return DeviceArray.of(X)
    return (
        X
        if isinstance(X, DeviceArray)
        else as_floats(X.tocsr() if hasattr(type(X), "tocsr") else X)
    )


def _prepare(has_classes: bool, number: int, X: Any, y: Any, weights: Any) -> Part:
    n_rows, y, weights = X.shape[0], to_host(y), to_host(weights)
    if not n_rows and not len(y):
        return Part(None, None, None, None)
    try:
        y = check_target(y, n_rows) if has_classes else as_numbers(check_outputs(y, n_rows))
        X, weights = checked_block(X), check_weights(weights, n_rows, may_be_zero=True)
        classes, y = encode(y, warns=False) if has_classes else (None, y.reshape(n_rows, -1))
    except ValueError as error:
        error.add_note(f"That is within partition {number}.")
        raise
    if isinstance(X, DeviceArray):
        y, weights = X.beside(y), X.beside(weights)
    return Part(X, y, weights, classes)


def _survey(plan: Plan, sample_rows: int, part: Part) -> Findings:
    if part.X is None:
        return Findings(0)
    n_given, design = len(part.weights), design_of(part.X, plan.intercept, plan.centred, None)
    if not design.is_in_range():
        rows = out_of_range(X := to_host(part.X))[:100]
        return Findings(n_given, Fault(X[rows], rows))
    if (kept := part.with_weight()).X is None:
        return Findings(n_given, None, part.classes)
    if kept is not part:
        part, design = kept, design_of(kept.X, plan.intercept, plan.centred, None)
    y, weights = to_host((part.y, part.weights))
    strata = y if plan.has_classes else np.zeros(len(y), np.intp)
    size = min(sample_rows, max(len(y) // 10, 20))
    rows, shares = draw_by_class(strata, weights, design.statistics.leverage, size)
    X = to_host(np.take(part.X, rows, axis=0)) if isinstance(part.X, DeviceArray) else part.X[rows]
    sample = Sample(X, y[rows] if part.classes is None else part.classes[y[rows]], shares)
    level, products, is_sparse = 0.0, None, sparse.issparse(X)
    if plan.is_squared:
        level = np.median(sample.y, axis=0) * plan.centred
        if design.width <= LARGEST_FACTOR:
            products = moments(design, part.y - level, part.weights)
    return Findings(
        n_given,
        None,
        part.classes,
        design.n_rows,
        part.X.nnz if is_sparse else design.n_rows * design.n_features,
        is_sparse,
        np.zeros(design.n_features) if design.centre is None else design.centre,
        design.statistics.max_abs,
        design.means(part.weights)() * weights.sum(),
        sample,
        level,
        products,
    )


def _merge(most_rows: int, a: Findings, b: Findings) -> Findings:
    n_given = a.n_given + b.n_given
    if a.fault or b.fault:
        return Findings(
            n_given, a.fault or (b.fault and Fault(b.fault.X, b.fault.numbers + a.n_given))
        )
    lighter, heavier = sorted((a, b), key=lambda each: each.n_rows)
    listed = [each.classes for each in (a, b) if each.classes is not None]
    classes = encode(np.concatenate(listed), warns=False)[0] if listed else None
    if not lighter.n_rows:
        return heavier._replace(n_given=n_given, classes=classes)
    centre = heavier.centre
    for part in (a, b):  # a sparse column can be centred only if it has no zero
        centre = centre * (part.centre != 0) if part.is_sparse else centre
    a, b = (_around(each, centre, heavier.level) for each in (a, b))
    return a._replace(
        n_given=n_given,
        classes=classes,
        n_rows=a.n_rows + b.n_rows,
        entries=a.entries + b.entries,
        is_sparse=a.is_sparse or b.is_sparse,
        reach=np.maximum(a.reach, b.reach),
        sums=a.sums + b.sums,
        sample=_joined(a.sample, b.sample, most_rows),
        moments=a.moments and Moments._make(map(operator.add, a.moments, b.moments or ())),
    )


def _around(found: Findings, centre: Floats, level: Any) -> Findings:
    shift = np.zeros(len(found.reach))
    shift[: len(centre)] = found.centre - centre
    moved = found.moments and found.moments.shifted(shift, found.level - level)
    return found._replace(centre=centre, level=level, reach=found.reach + abs(shift), moments=moved)


def _joined(a: Sample, b: Sample, most_rows: int) -> Sample:
    is_sparse = sparse.issparse(a.X) or sparse.issparse(b.X)
    X = sparse.vstack([*map(sparse.csr_array, (a.X, b.X))]) if is_sparse else np.vstack([a.X, b.X])
    y, weights = np.concatenate([a.y, b.y]), np.concatenate([a.weights, b.weights])
    if len(y) <= most_rows:
        return Sample(X, y, weights)
    strata = encode(y, warns=False)[1] if y.ndim == 1 else np.zeros(len(y), np.intp)
    rows, weights = draw_by_class(strata, weights, np.ones(len(y)), most_rows // 2)
    return Sample(X[rows], y[rows], weights)


def note_columns(estimator: Any, X: Any, *, fitting: bool) -> None:
    """Record or check their number and names."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got {X.ndim}D instead.")
    is_frame = hasattr(X, "columns")
    if not is_frame and not X.shape[1] > 0:
        raise ValueError(f"X must have a known number of columns, above 0; it has {X.shape[1]}.")
    columns = X._meta if is_frame else np.empty((1, X.shape[1]))
    validate_data(estimator, columns, reset=fitting, skip_check_array=True)


def _scan(estimator: Any, plan: Plan, X: Any, y: Any, weights: Any) -> tuple[Any, Findings]:
    note_columns(estimator, X, fitting=True)
    if y is None:
        check_target(y, 0)
    prepare, width = partial(_prepare, plan.has_classes), estimator.n_features_in_
    parts: Any
    if is_dask(X):
        from separatrix.design.cluster import Partitions

        parts = Partitions.of(X, y, weights, prepare)
        parts.keep_if_small(np.inf if hasattr(type(X), "columns") else X.nbytes)
    elif is_on_device(X):
        parts = Tiles(prepare(0, X, y, weights))
    else:
        parts = X.in_parts(prepare)
    size = int(np.clip(_SAMPLE_ENTRIES // width, 100, max(8000, 80 * width))) * (
        not plan.is_squared
    )
    survey = partial(_survey, plan, size // parts.count + 3)
    found = parts.total(survey, partial(_merge, 2 * size + 100))
    if found.fault:
        refuse_values(estimator, *found.fault)
    if not found.n_given:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    if not found.n_rows:
        check_weights(0.0, 1)
    parts.keep_if_small(found.entries * (12 if found.is_sparse else 8))
    return parts, found


def _design(plan: Plan, parts: Any, found: Findings) -> tuple[PartitionedDesign, Deferred, Any]:
    """With its parts and their weights."""
    part = Deferred(parts)
    weights, centre = each(operator.attrgetter("weights"), part), found.centre
    centre = centre if plan.centred and centre.any() else None
    local = each(design_of, each(operator.attrgetter("X"), part), plan.intercept, False, centre)
    extent = Extent(found.n_rows, parts.count, found.entries / found.n_rows, found.is_sparse)
    design = PartitionedDesign(local, extent, plan.intercept, centre, found.reach)
    mass = weights.known["sum", None] = found.sample.weights.sum()
    design.known_means = weights, found.sums / mass - found.centre
    return design, part, weights


def _codes(part: Part, classes: Array) -> Any:
    return look_up(np.searchsorted(classes, part.classes), part.y)


def partitioned_classes(
    estimator: Any, X: Any, y: Any, sample_weight: Any, centred: bool
) -> tuple[PartitionedDesign, Labels]:
    plan = Plan(True, bool(estimator.fit_intercept), centred)
    parts, found = _scan(estimator, plan, X, y, sample_weight)
    classes, codes = found.classes, np.searchsorted(found.classes, found.sample.y)
    parts.sample = Part(found.sample.X, codes, found.sample.weights, classes)
    design, part, weights = _design(plan, parts, found)
    totals = np.bincount(codes, found.sample.weights, len(classes))
    own = each(_codes, part, classes)
    return design, weigh_classes(classes, own, weights, totals, estimator.class_weight)


def partitioned_numbers(
    estimator: Any, X: Any, y: Any, sample_weight: Any, is_squared: bool = True
) -> tuple[Any, ...]:
    """The design, a column for each target less a level, the weights, and that level."""
    plan = Plan(False, bool(estimator.fit_intercept), bool(estimator.fit_intercept), is_squared)
    parts, found = _scan(estimator, plan, X, y, sample_weight)
    parts.sample = Part(*found.sample)
    design, part, weights = _design(plan, parts, found)
    targets = each(operator.attrgetter("y"), part) - found.level
    targets.known[Moments] = found.moments
    return design, targets, weights, found.level
