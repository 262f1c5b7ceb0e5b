"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from separatrix.inference.drift import Drift
from separatrix.io.frames import as_written
from separatrix.io.readers.partitions import Partition
from separatrix.io.readers.totals import without_totals
from separatrix.io.table import TEXT, Style, Table
from separatrix.tabular.predictor import Predictor
from separatrix.tabular.targets import class_names

Reasons = Callable[[Any], list[list[str]]]

_FEWEST_SUMMED = 5  # rows, for their sum to be no coincidence
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_HARMLESS = re.compile(r"[-+]?[\d.,]*([eE][-+]?\d+)?")


def mark_of(keep: list[str]) -> bytes:
    """The header of earlier predictions. A file with any other column is somebody's work."""
    names = "|".join(re.sub(r"\\[ -]|_", "[ _-]?", re.escape(name)) for name in keep)
    kept = f'("?(input_)?({names})"?,)*' if keep else ""
    return rf'(?i)\A{kept}prediction(,"?(probability|reason)_[^,\n]*)*\n'.encode()


def as_cell(text: str) -> str:
    """What a spreadsheet would take for a formula gets an apostrophe, which marks text."""
    text = _CONTROL.sub("", text)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def _spelled(texts: list[str], codes: Any) -> list[str]:
    return np.array([as_cell(text) for text in texts], object)[codes].tolist()


def _numerals(values: Any) -> list[str]:
    return pa.array(np.ascontiguousarray(values)).cast(TEXT).to_pylist()


class Writer(NamedTuple):
    predictor: Predictor
    drift: Drift
    keep: list[str]
    reasons: Reasons
    n_reasons: int

    def write(self, batches: Iterator[Table], file: IO[bytes]) -> list[str]:
        """A row for each row, a batch at a time. Return the notes."""
        notes: list[str] = []
        for table in batches:
            file.write(self._lines(table, self.drift))
            notes = table.notes
        return notes + self.drift.notes()

    def write_on_cluster(self, pieces: list[Partition], style: Style, file: IO[bytes]) -> list[str]:
        from separatrix.design.cluster import in_order

        blank, whole = self.drift, deepcopy(self.drift)

        def predict(piece: Partition) -> tuple[bytes, Drift]:
            drift = deepcopy(blank)
            return b"".join(self._lines(t, drift) for t in piece.tables(replace(style))), drift

        for lines, drift in in_order(predict, pieces):
            file.write(lines)
            whole.add(drift)
        return whole.notes()

    def _lines(self, table: Table, drift: Drift) -> bytes:
        """With the header, if these are the first rows."""
        predictor, count = self.predictor, self.n_reasons
        is_first, table = table.numbers[0] == 1, without_totals(table, _FEWEST_SUMMED)
        names = [] if predictor.classes is None else class_names(predictor.classes)
        kept = [table.find(name) for name in self.keep]
        predicted, chances = predictor.outputs(table)
        drift.watch(predictor.aligned(table))
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        if is_first:
            own = ["prediction"] + [f"probability_{name}" for name in names] * predictor.has_chances
            own += [f"reason_{k + 1}" for k in range(count)]
            theirs = [f"input_{each.name}" if each.name in own else each.name for each in kept]
            writer.writerow(map(as_cell, theirs + own))
        columns = [_spelled(texts.to_pylist(), codes) for texts, codes in map(as_written, kept)]
        columns.append(_spelled(names, predicted) if names else _numerals(predicted))
        columns += [] if chances is None else map(_numerals, chances.T)
        if count:
            found = self.reasons(predictor.ready(table))
            columns += [
                [as_cell(row[k]) if k < len(row) else "" for row in found] for k in range(count)
            ]
        writer.writerows(zip(*columns, strict=True))
        return text.getvalue().encode()
