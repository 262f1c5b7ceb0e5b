"""Predictions are written as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

import separatrix
from separatrix.inference.drift import Drift
from separatrix.io.frames import as_written
from separatrix.io.readers.partitions import Partition
from separatrix.io.readers.totals import without_totals
from separatrix.io.table import TEXT, Style, Table
from separatrix.runtime.arrays import Array
from separatrix.tabular.predictor import Predictor
from separatrix.tabular.targets import class_names

_FEWEST_SUMMED = 5  # The sum of fewer rows may be a coincidence.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_HARMLESS = re.compile(r"[-+]?[\d.,]*([eE][-+]?\d+)?")


def mark_of(keep: list[str]) -> bytes:
    """Return a pattern for the header of earlier predictions. Any other is somebody's work."""
    names = "|".join(re.sub(r"\\[ -]|_", "[ _-]?", re.escape(name)) for name in keep)
    kept = f'("?(input_)?({names})"?,)*' if keep else ""
    return rf'(?i)\A{kept}prediction(,"?(probability|reason)_[^,\n]*)*\n'.encode()


def as_cell(text: str) -> str:
    """Return the text, with an apostrophe first if a spreadsheet would take it for a formula."""
    text = _CONTROL.sub("", text)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def _spelled(texts: list[str], codes: Array) -> list[str]:
    return np.array([as_cell(text) for text in texts], object)[codes].tolist()


def _numerals(values: Array) -> list[str]:
    return pa.array(np.ascontiguousarray(values)).cast(TEXT).to_pylist()


class Writer(NamedTuple):
    predictor: Predictor
    keep: list[str]
    n_reasons: int

    def write(self, batches: Iterator[Table], file: IO[bytes]) -> list[str]:
        """Write a row for each row, a batch at a time, and return the notes."""
        drift, notes = Drift(self.predictor.model), []
        for table in batches:
            file.write(self._lines(table, drift))
            notes = table.notes
        return notes + drift.notes()

    def write_on_cluster(self, parts: list[Partition], style: Style, file: IO[bytes]) -> list[str]:
        from separatrix.design.cluster import in_order

        whole = Drift(self.predictor.model)

        def predict(part: Partition) -> tuple[bytes, Drift]:
            drift = Drift(self.predictor.model)
            return b"".join(self._lines(t, drift) for t in part.tables(replace(style))), drift

        for lines, drift in in_order(predict, parts):
            file.write(lines)
            whole.add(drift)
        return whole.notes()

    def _lines(self, table: Table, drift: Drift) -> bytes:
        """Return the batch's lines, after the header if these are the first rows."""
        predictor, count = self.predictor, self.n_reasons
        is_first, table = table.numbers[0] == 1, without_totals(table, _FEWEST_SUMMED)
        names = [] if predictor.classes is None else class_names(predictor.classes)
        kept = [table.find(name) for name in self.keep]
        predicted, probabilities = predictor.outputs(table)
        drift.watch(predictor.aligned(table))
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        if is_first:
            own = ["prediction", *(f"probability_{n}" for n in names if probabilities is not None)]
            own += [f"reason_{k + 1}" for k in range(count)]
            theirs = [f"input_{each.name}" if each.name in own else each.name for each in kept]
            writer.writerow(map(as_cell, theirs + own))
        columns = [_spelled(texts.to_pylist(), codes) for texts, codes in map(as_written, kept)]
        columns.append(_spelled(names, predicted) if names else _numerals(predicted))
        columns += [] if probabilities is None else map(_numerals, probabilities.T)
        if count:
            explained = separatrix.explain(predictor.model, predictor.ready(table))
            found = explained.reasons(count, predictor.threshold)
            columns += [[as_cell(r[k]) if k < len(r) else "" for r in found] for k in range(count)]
        writer.writerows(zip(*columns, strict=True))
        return text.getvalue().encode()
