"""Checks of labels, targets and weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from separatrix.design.base import LARGEST_VALUE
from separatrix.estimators.base.param import ClassWeight
from separatrix.estimators.base.path import Weights
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.runtime.deferred import look_up
from separatrix.runtime.device import to_host

_MOST_CLASSES = 10_000
_NO_LABEL = "Input y contains NaN, None or infinity. Drop the rows that have no label."


class Labels(NamedTuple):
    """A classifier's checked labels, with the weights of their rows and classes."""

    classes: Array
    codes: Indices  # each row's position in `classes`
    weights: Floats  # sample weight times class weight
    factors: Floats  # each class's weight
    sample_weights: Floats  # zero for a class of no weight
    has_weight: Mask  # whether each class has any

    def weighted_only(self) -> Labels:
        """Return the labels without the classes of no weight. The rows must all have weight."""
        kept = self.has_weight
        if kept.all():
            return self
        codes = look_up(np.cumsum(kept) - 1, self.codes)
        classes, factors = self.classes[kept], self.factors[kept]
        return self._replace(classes=classes, codes=codes, factors=factors, has_weight=kept[kept])

    def against_the_rest(self, signs: Floats) -> Floats:
        """Return one class's model's weights. As in LIBLINEAR, the rest have no class weights."""
        if self.has_weight.sum() <= 2 or (self.factors == 1).all():
            return self.weights
        return np.where(signs > 0, self.weights, self.sample_weights)

    def subset(self, rows: Indices) -> Labels:
        if len(rows) == len(self.codes):
            return self
        weights, sample_weights = self.weights[rows], self.sample_weights[rows]
        return self._replace(codes=self.codes[rows], weights=weights, sample_weights=sample_weights)


def check_labels(
    y: ArrayLike | None, n_rows: int, sample_weight: Weights, class_weight: ClassWeight
) -> Labels:
    """Return the checked labels. Rows of zero weight count as absent, but keep their classes."""
    classes, codes = encode(check_target(y, n_rows))
    weights = check_weights(sample_weight, n_rows)
    check_classes(classes)
    is_plain = sample_weight is None and class_weight is None
    totals = np.ones(len(classes)) if is_plain else np.bincount(codes, weights)
    return weigh_classes(classes, codes, weights, totals, class_weight)


def check_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    check_limit(len(classes), _MOST_CLASSES, "classes", "If y holds amounts, use a regressor.")


def weigh_classes(
    classes: Array, codes: Indices, weights: Floats, totals: Array, class_weight: ClassWeight
) -> Labels:
    """Return the labels under `class_weight`. `totals` holds each class's sample weight."""
    if class_weight is None:
        return Labels(classes, codes, weights, np.ones(len(classes)), weights, totals > 0)
    factors = _class_factors(class_weight, classes, totals)
    has_weight = (totals > 0) & (factors > 0)
    if not has_weight.any():
        raise ValueError("sample_weight and class_weight leave no class with a weight above zero.")
    both, own = (weights * look_up(each, codes) for each in (factors, has_weight))
    return Labels(classes, codes, both, factors, own, has_weight)


def check_limit(count: int, most: int, what: str, remedy: str) -> None:
    if count > most:
        raise ValueError(f"There are {count:,} {what}; the limit is {most:,}. {remedy}")


def check_known_labels(
    y: ArrayLike, n_rows: int, sample_weight: Weights, class_weight: ClassWeight, classes: Array
) -> Labels:
    """Return the checked labels of a batch of rows, which need not show every class."""
    if isinstance(class_weight, str):
        raise ValueError(
            "class_weight 'balanced' is not supported for partial_fit, which sees only some rows. "
            "Pass a dict, such as compute_class_weight gives."
        )
    if len(classes) < 2:
        raise ValueError(f"classes has only one class, {classes.tolist()}; a classifier needs two.")
    seen, codes = encode(check_target(y, n_rows), warns=False)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in seen.tolist() if label not in position]:
        raise ValueError(f"y has labels {unknown}, but the classes are {classes.tolist()}.")
    codes = np.array([position[label] for label in seen.tolist()])[codes]
    weights = check_weights(sample_weight, n_rows)
    return weigh_classes(classes, codes, weights, np.ones(len(classes)), class_weight)


def check_target(y: Any, n_rows: int) -> Array:
    """Return y as a vector with one entry for each row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1):
        listed = y if isinstance(y, list | tuple) else ()
        if any(label != label for label in listed if type(label) is float):
            raise ValueError(_NO_LABEL)  # NumPy would turn it into the text "nan".
        y = column_or_1d(to_host(y), warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows:,} rows "
            f"and y has {len(y):,}."
        )
    return y


def check_outputs(y: Any, n_rows: int) -> Array:
    """Return y as a vector, or as a table if it has two dimensions."""
    table = None if y is None else np.asarray(y.toarray() if sparse.issparse(y) else to_host(y))
    if table is None or table.ndim != 2:
        return check_target(y, n_rows)
    check_target(table[:, 0], n_rows)
    return table


def is_indicator(y: Array) -> bool:
    """Return whether y has a column of zeros and ones for each of several labels."""
    is_table = y.ndim == 2 and y.shape[1] > 1
    return is_table and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all().item()


def encode(y: Array, warns: bool = True) -> tuple[Array, Indices]:
    """Return the sorted classes, and each label's position among them."""
    if y.dtype.kind in "iub":
        low, high = int(y.min()), int(y.max())
        if -1000 < low <= high < 1000:  # Counting is many times faster than sorting.
            codes = np.subtract(y, low, dtype=np.intp, casting="unsafe")
            found = np.arange(high - low + 1) if high - low < 2 else np.bincount(codes).nonzero()[0]
            if len(found) <= high - low:
                codes = np.searchsorted(found, np.arange(high - low + 1))[codes]
            if len(found) <= max(2, len(y) // 2):
                return (found + low).astype(y.dtype), codes
    if y.dtype.kind == "O":
        # Hashing finds the classes without comparing every pair of Python objects in a sort.
        distinct = set(y)
        if any(repr(label) in ("None", "nan", "<NA>", "NaT") for label in distinct):
            raise ValueError(_NO_LABEL)
        if len({isinstance(label, str) for label in distinct}) > 1:
            raise ValueError("Input y mixes text labels with others. Make them all of one type.")
        classes = np.array(sorted(distinct), dtype=object)
        position = {label: code for code, label in enumerate(classes)}
        codes = np.fromiter(map(position.__getitem__, y), np.intp, len(y))
    else:
        classes = np.unique(y)
        if y.dtype.kind == "f" and not np.isfinite(classes).all():
            raise ValueError(_NO_LABEL)
        codes = np.searchsorted(classes, y)
    # scikit-learn's warning about mostly unique labels needs them all; its errors need the classes.
    is_mostly_unique = warns and 2 * len(classes) > len(y)
    check_classification_targets(y if is_mostly_unique else np.repeat(classes, 2))
    return classes, codes


def check_numbers(y: ArrayLike | None, n_rows: int) -> Floats:
    """Return a regression's one target as floats."""
    return as_numbers(check_target(y, n_rows))


def as_numbers(y: Array, may_share: bool = False) -> Floats:
    """Return y as floats. It is a copy, unless the caller will neither keep nor change it."""
    try:
        casting: Any = "same_kind" if y.dtype.kind == "c" else "unsafe"
        numbers = y.astype(np.float64, "C", casting, copy=not (may_share and y.flags.writeable))
    except (ValueError, TypeError) as error:
        raise ValueError(f"Input y must be numeric for regression ({error}).") from error
    if not (numbers.min() >= -LARGEST_VALUE and numbers.max() <= LARGEST_VALUE):
        if np.isfinite(numbers).all():
            raise ValueError(f"Input y has values beyond {LARGEST_VALUE:g}. Rescale them.")
        raise ValueError(_NO_LABEL)
    return numbers


def check_weights(sample_weight: Weights, n_rows: int, may_be_zero: bool = False) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    checks = {"ensure_2d": False, "dtype": np.float64, "order": "C", "copy": True}
    weights = check_array(to_host(sample_weight), input_name="sample_weight", **checks)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"Negative values in sample_weight: row {row} has {weights[row]:g}.")
    if not (may_be_zero or weights.any()):
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
    return weights


def _class_factors(class_weight: dict[Any, float] | str, classes: Array, totals: Array) -> Floats:
    if isinstance(class_weight, str):
        present = totals > 0
        return present * totals.sum() / (present.sum() * np.where(present, totals, 1))
    labels = classes.tolist()
    unknown = [key for key in class_weight if key not in labels]
    # A fold may lack a class, so a stray key is an error only if it may be a misspelling.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes in y are {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return factors
