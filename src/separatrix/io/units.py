"""A column's unit is checked against the one that a model was trained on."""

import numpy as np

from separatrix.io import notation as written
from separatrix.io.notation import HOURS, SECONDS_IN, SHORT_CLOCK, Notation, notation_of
from separatrix.io.numerals import only_numbers
from separatrix.io.table import Column, Table, TableError
from separatrix.runtime.arrays import Mask

_PLAUSIBLE = 3  # A typical new value is at most this many times the usual size in training.


def check_unit(table: Table, column: Column, trained: Notation, usual_size: float) -> None:
    """Refuse another unit, unless the column holds durations that can be converted to it."""
    own = notation_of(column)
    if own.is_duration and trained.unit in SECONDS_IN:
        _check_clocks(table, column, trained, usual_size)
    elif trained.unit and own.unit not in ("", trained.unit):
        fault = f"Column {column.name!r} is in {own.unit}, but in training it was in {trained.unit}"
        raise TableError(f"{fault}. Convert it.")


def _check_clocks(table: Table, column: Column, trained: Notation, usual_size: float) -> None:
    """Refuse a form of duration that training lacked, if it may be misread by a factor of 60.

    A clock of two parts may be h:mm or mm:ss, and only longer clocks beside it can show which.
    """
    own, is_short = notation_of(column), _is_short(column)
    if trained.unit == HOURS and column.is_text:
        return
    values = np.abs(only_numbers(table, column, notation=trained))
    is_new = (~is_short if trained.unit == SHORT_CLOCK else is_short) & (values > 0)
    is_contrary = own.unit == HOURS and own.has_minutes != trained.has_minutes
    if not (is_new.any() or is_contrary):
        return
    if not is_contrary:
        typical, most = np.median(values[is_new]), _PLAUSIBLE * usual_size
        may_be_larger = trained.unit == SHORT_CLOCK or (trained.has_minutes and column.is_text)
        if (60 * typical > most) if may_be_larger else (typical <= most):
            return
    if trained.unit == SHORT_CLOCK:
        fault = "in training its clocks had two parts, which may have been h:mm or mm:ss"
        remedy = "Write these in the same way, or train on h:mm:ss"
    else:
        fault = f"a clock of two parts may be h:mm or mm:ss, and training was in {trained.unit}"
        remedy = "Write it as h:mm:ss"
    raise TableError(f"{table.cite(column, is_new.argmax())}, but {fault}. {remedy}.")


def _is_short(column: Column) -> Mask:
    """Return which cells are clocks of two parts, or were before `read_table` parsed them."""
    if not column.is_text:
        return np.full(len(column.cells), column.unit == SHORT_CLOCK)
    values, codes = column.distinct
    first, _, third = written.clock_parts(written.in_ascii_digits(values))
    return (~np.isnan(first) & np.isnan(third))[codes]
