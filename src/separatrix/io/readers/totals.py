"""Totals are found by their numbers. A label is no proof, since a firm may be named Total."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.io.notation import matches, notation_of
from separatrix.io.numerals import by_mark, looks_numeric
from separatrix.io.table import TEXT, Column, Table
from separatrix.runtime.arrays import Floats, Indices, Mask

LABEL = (
    r"(?i)\b(sub-?)?(tota{1,2}(l|ls|le|lt|ux)|sum|summ[ae]|som{1,2}[ae]|suma|razem|celkem|toplam)\b"
    r"|\b(average|mean|gesamt|zwischensumme)|ergebnis\b|итог|всего|[合总總小総][计計]|[합소총]계"
)
_LABEL_COLUMNS = 4  # The first so many columns may label a total.
_MAX_DEPTH = 3  # Totals of totals may be nested this deep.
_PROOF_DIGITS = 6  # So many agreeing digits prove a total by themselves.
_MOSTLY = 0.7


def without_totals(table: Table, fewest: int = 1) -> Table:
    """Drop the rows whose numbers are the sums or means of `fewest` or more rows beside them."""
    if table.lines is None or table.matrix is not None:
        return table
    for is_marked, is_labelled in _candidates(table):
        if not 0 < is_marked.sum() < _MOSTLY * len(table):
            continue
        if not (is_labelled or _are_large(table, is_marked)):
            continue
        if (is_total := _proven(table, is_marked, is_labelled, fewest)).any():
            count, line = is_total.sum(), table.lines[is_total.argmax()]
            table.note(f"Skipped totals of other rows: {count:,}, the first on line {line}.")
            return table.take(np.flatnonzero(~is_total))
        if is_labelled and is_marked[-1] and is_marked.sum() == 1 and len(table) > fewest:
            table.note(
                f"Line {table.lines[-1]} is labelled like a total, but it was kept: its "
                "numbers are not the sums of the rows above."
            )
    return table


def _candidates(table: Table) -> Iterator[tuple[Mask, bool]]:
    """Yield each set of rows that may be totals, and whether a label or a blank marks them."""
    columns = [each for each in table.columns[:_LABEL_COLUMNS] if each.is_text]
    labelled = [matches(column.cells, LABEL) for column in columns if _may_label(column)]
    if labelled:
        yield np.logical_or.reduce(labelled), True
    for column in columns[:2]:
        yield pc.binary_length(column.cells).to_numpy() == 0, False


def _may_label(column: Column) -> bool:
    """Search all of a column's bytes for a label at once, far sooner than cell by cell."""
    data = column.cells.buffers()[2]
    if np.frombuffer(data, np.uint8).max(initial=0) < ord("A"):  # It has no letter.
        return False
    bounds = pa.array([0, data.size], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(TEXT, 1, [None, bounds, data])
    return bool(matches(whole, LABEL.replace(r"\b", ""))[0])


def _numbers(column: Column) -> list[Floats]:
    """Return the column's numbers under each decimal mark that it may have."""
    return [reading.values for reading in by_mark(column, notation_of(column)).values()]


def _are_large(table: Table, is_marked: Mask) -> bool:
    """Test a few marked rows for large numbers, which spares most tables the adding up."""
    marked, others = np.flatnonzero(is_marked)[:20], np.flatnonzero(~is_marked)
    rows = np.r_[marked, others[:: 1 + len(others) // 100]]
    for column in (each.take(rows) for each in table.columns[:50]):
        if looks_numeric(column):
            sizes = np.nan_to_num(np.abs(_numbers(column)[0]))
            if np.median(sizes[: len(marked)]) > 1.8 * np.mean(sizes[len(marked) :]):
                return True
    return False


def _proven(table: Table, is_marked: Mask, is_labelled: bool, fewest: int) -> Mask:
    """Return which marked rows agree with the sums or means of the rows above or below them."""
    readings = [_numbers(each) for each in table.columns if looks_numeric(each)]
    digits = np.zeros(len(table))
    for order in (slice(None), slice(None, None, -1)):
        marked = np.flatnonzero(is_marked[order])
        for starts in _block_starts(marked) if readings else ():
            sizes = marked - starts - (np.arange(len(marked)) - np.searchsorted(marked, starts))
            agree = partial(_agreement, is_marked=is_marked[order], starts=starts)
            found = np.array([np.max([agree(v[order]) for v in each], axis=0) for each in readings])
            is_shown = (2 * (found > 0).sum(axis=0) > (found >= 0).sum(axis=0)) & (sizes >= fewest)
            best = np.maximum(digits[order][marked], is_shown * found.clip(0).sum(axis=0))
            digits[order][marked] = best
    # Small numbers agree by chance now and then, but not in most of the rows with a label.
    is_regular = is_labelled and (digits[is_marked] > 0).mean() > _MOSTLY
    return digits > (0 if is_regular else _PROOF_DIGITS)


def _block_starts(marked: Indices) -> Iterator[Indices]:
    """Yield where each total's rows may start: after the last total of its rank, or at the top."""
    places = np.arange(len(marked))
    ranks = places - np.maximum.accumulate(np.where(np.diff(marked, prepend=-2) > 1, places, 0))
    ends = [np.where(ranks >= rank, marked + 1, 0) for rank in range(_MAX_DEPTH)]
    starts = [np.r_[0, np.maximum.accumulate(each)[:-1]] for each in ends]
    yield np.choose(ranks.clip(max=_MAX_DEPTH - 1), starts)
    yield np.zeros_like(marked)


def _agreement(values: Floats, is_marked: Mask, starts: Indices) -> Floats:
    """Count each marked row's digits that agree with its rows' sum or mean. A blank gives -1."""
    marked, is_summed = np.flatnonzero(is_marked), np.isfinite(values) & ~is_marked
    sums, counts = (
        (running := np.r_[0, each.cumsum()])[marked] - running[starts]
        for each in (np.where(is_summed, values, 0), is_summed)
    )
    own = values[marked]
    with np.errstate(all="ignore"):
        is_round = [np.abs(np.round(own, places) - own) < 1e-9 for places in range(7)]
        step = np.select(is_round, 10.0 ** -np.arange(7), 1e-7)
        # Cells that a spreadsheet rounded for display do not add up exactly.
        slack = np.minimum(step * np.sqrt(counts), 0.002 * np.abs(own)) + 1e-9 * np.abs(own)
        is_sum = np.abs(own - sums) <= slack
        is_mean = np.abs(own - sums / counts) <= np.minimum(step, 0.02 * np.abs(own)) / 2
        # A row may equal its neighbours' mean by being like them, so only sums are evidence.
        is_evidence = is_sum & (counts > 1)
        resolution = np.maximum(step, slack)
        digits = is_evidence * np.log10(np.abs(own) / resolution / np.sqrt(len(marked)))
    # Zeros agree with anything, so they count neither way.
    is_neutral = np.isnan(own) | ((own == 0) & (sums == 0))
    return np.where(is_neutral, -1, (is_sum | is_mean) * np.fmax(digits, 1e-9))
