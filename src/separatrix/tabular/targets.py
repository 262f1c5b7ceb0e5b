"""The column to predict is read as numbers, or as classes however each is spelled."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier

from separatrix.io.dates import looks_like_dates
from separatrix.io.frames import as_column
from separatrix.io.kinds import FEW_VALUES, check_one_unit, has_lettered_codes
from separatrix.io.notation import PLAIN, Notation, matches, notation_of, sample_of, zero_padded
from separatrix.io.numerals import looks_numeric, only_numbers, read_numbers
from separatrix.io.spelling import MISSING, cased_key, level_key, listed, loose_key, match_levels
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.tabular.estimands import Estimand, estimand_of
from separatrix.terms.names import visible

TASKS = ("classification", "regression")
MOST_CLASSES = 1000
_LIMIT = r"^[<>≤≥]=? ?[-.,]?\d"
_NEVER_A_CLASS = {"", "?", "nan", "null", "n/a", "#n/a", "<na>", "\\n"}


class Target(NamedTuple):
    name: str
    values: Array  # It holds numbers, or each row's index among the classes.
    classes: Array | None  # They are spelled as the user spelled them.
    notation: Notation = PLAIN


def _is_numeric(table: Table, column: Column) -> bool:
    """Return whether the target is numbers. Among many, a limit such as <1.0 is a fault."""
    if has_lettered_codes(column):
        return False
    if column.is_text and matches(sample_of(column), _LIMIT).any():
        is_limit = matches(column.distinct.values, _LIMIT)
        values = read_numbers(table, column).values
        if len(np.unique(values[values == values])) > max(FEW_VALUES, int(is_limit.sum())):
            return True
    if not looks_numeric(column):
        return False
    reading = read_numbers(table, column)
    many = max(50, len(table) / 4)
    return reading.share >= 0.9 or (reading.share > 0 and len(np.unique(reading.values)) > many)


def unlabelled(table: Table, column: Column) -> Mask:
    """Return which rows have no target. "NA" is a class, except beside numbers, or yes and no."""
    if _is_numeric(table, column):
        values, is_invalid = read_numbers(table, column)
        return np.isnan(values) & ~is_invalid
    keys, codes, _ = column.levels
    is_flag = {loose_key(key) for key in keys} == {"", "0", "1"}
    absent = MISSING - {"unknown"} if is_flag else _NEVER_A_CLASS
    return np.array([key in absent for key in keys])[codes]


def _check_labelled(table: Table, column: Column) -> None:
    if (is_blank := unlabelled(table, column)).any():
        place = table.place(is_blank.argmax())
        raise TableError(f"The target is missing in {place}. Leave such rows out.")


def are_counts(values: Floats, sizes: Array) -> bool:
    """Return whether distinct values in rising order, with so many rows each, look like counts.

    Counts start 0, 1, 2, are mostly zero, and thin out. Ratings and class codes rarely do all that.
    """
    if values[:3].tolist() != [0, 1, 2] or (values % 1).any():
        return False
    is_thin = sizes[-1] <= min(sizes[1:].max() / 3, max(sizes.sum() / 50, 3))
    return bool(is_thin and sizes[0] > sizes.sum() / 2)


def read_target(
    table: Table, column: Column, task: str | None, needs_numbers: bool = False
) -> Target:
    """Read a training target. With no `task`, words and a few whole numbers are classes.

    But counts are numbers, and so is whatever can be, for a model that `needs_numbers`.
    """
    _check_labelled(table, column)
    if task != "classification" and not has_lettered_codes(column):
        check_one_unit(table, column, "")
    if task is None and needs_numbers and _is_numeric(table, column):
        task = "regression"
    elif task is None and _is_numeric(table, column):
        values = read_numbers(table, column).values
        few = np.unique(values[:2000])
        few = np.unique(values[values == values]) if len(few) <= FEW_VALUES else few
        is_codes = len(few) <= min(FEW_VALUES, len(values) / 3) and not (few % 1).any()
        if is_codes and are_counts(*np.unique(values, return_counts=True)):
            is_codes = False
            table.note(
                f"Column {column.name!r} was read as counts, which --model poisson suits; "
                "--task classification reads it as classes."
            )
        is_codes |= bool(len(zero_padded(column))) and len(column.levels.keys) <= len(values) / 5
        task = "classification" if len(few) <= 2 or is_codes else "regression"
    elif task is None and looks_like_dates(column):
        raise TableError(f"Column {column.name!r} holds dates. Predict a number of days instead.")
    if task == "regression":
        values = only_numbers(table, column)
        if np.ptp(values) == 0:
            raise TableError(f"Column {column.name!r} is {values[0]:g} in every row.")
        return Target(column.name, values, None, notation_of(column))
    return _as_classes(table, column)


def _as_classes(table: Table, column: Column) -> Target:
    """Read classes. Letter case separates them only if nothing else does, as in AA, Aa and aa."""
    keys, codes, spellings = column.levels if len(column.levels.keys) > 1 else column.cased_levels
    counts, names = np.bincount(codes), [each[0] for each in spellings]
    if len(keys) == 1:
        raise TableError(f"Column {column.name!r} has only one class, {names[0]!r}.")
    if len(keys) > MOST_CLASSES or np.count_nonzero(counts == 1) > max(2, len(codes) / 2):
        raise TableError(
            f"Column {column.name!r} has {len(keys):,} different values in {len(codes):,} rows, "
            f"such as {names[0][:40]!r}. They are not numbers, and too many to be classes "
            f"(at most {MOST_CLASSES:,}, most with several rows)."
        )
    for each in [each for each in spellings if len(each) > 1][:10]:
        table.note(f"These were read as one class: {listed([repr(name) for name in each])}.")
    for code in np.flatnonzero(counts == 1)[:3]:
        cell = table.cite(column, np.argmax(codes == code))
        table.note(f"{cell}, a class that no other row has.")
    if column.is_text:
        return Target(column.name, codes, np.array(names, object))
    firsts = np.unique(codes, return_index=True)[1]
    return Target(column.name, codes, column.cells.take(firsts).to_numpy(zero_copy_only=False))


def class_names(classes: Array) -> list[str]:
    column = as_column("", pa.array(classes.tolist()))
    return [column.text_at(k) for k in range(len(classes))]


def find_class(label: object, classes: Array) -> int:
    names = class_names(classes)
    asked = cased_key(class_names(np.array([label], object))[0])
    (place,) = match_levels([asked], list(map(cased_key, names)))
    if place < 0:
        raise TableError(f"There is no class {label!r}. There are {listed([*map(repr, names)])}.")
    return place


def usual_positive(classes: Array, codes: Indices) -> int:
    """Return the index of the class, of two, that is yes, true or 1; or else of the rarer."""
    keys = [loose_key(level_key(name)) for name in class_names(classes)]
    if keys.count("1") == 1 and {"0", "-1"} & set(keys):
        return keys.index("1")
    return int(np.count_nonzero(codes) <= len(codes) / 2)


def check_range(table: Table, column: Column, values: Floats, estimand: Estimand) -> None:
    """Raise if a target lies outside the range of the model's family."""
    is_wrong, allowed = estimand.out_of_range(values)
    if is_wrong.any():
        other = "Model 'tweedie', with a power below 2, takes zeros too."
        other = "Models 'ridge' and 'huber' take any number." if values.min() < 0 else other
        cell = table.cite_first(column, is_wrong)
        raise TableError(f"{cell}, but this model needs a target {allowed}. {other}")


def read_known_target(table: Table, column: Column, model: BaseEstimator) -> Array:
    """Return the numbers, or the indices among its classes, that a fitted model is tested on."""
    _check_labelled(table, column)
    if not is_classifier(model):
        values = only_numbers(table, column, notation=getattr(model, "notation_", None))
        check_range(table, column, values, estimand_of(getattr(model, "estimator_", model)))
        return values
    names, (keys, codes, _) = class_names(model.classes_), column.cased_levels
    truth = np.array(match_levels(keys, list(map(cased_key, names))))[codes]
    if truth.min() < 0:
        cell, known = table.cite(column, truth.argmin()), [repr(visible(name)) for name in names]
        raise TableError(f"{cell}, but the model's classes are {listed(known)}.")
    return truth
