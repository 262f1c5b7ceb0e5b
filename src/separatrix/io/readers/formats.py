"""JSON Lines and libsvm files."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from separatrix.io.frames import as_column, as_text
from separatrix.io.table import TEXT, Column, Style, Table, TableError, check_width

LIBSVM_TARGET = "label"
_BATCH_LINES = 20_000
_MOST_FEATURES = 10**8
_LIBSVM_LINE = re.compile(
    r"\s*(?!\d+[-/.]\d+[-/.])([^\s:,;]+\s+)?(qid:\S+\s+)?(\d+:[-+.\deE]+(\s+|$))+(#.*\s*)?"
)


def _numbered_batches(lines: Iterator[str]) -> Iterator[tuple[Any, Any, list[str]]]:
    """Of the lines that are not blank or comments: their row numbers, line numbers and texts."""
    filled = ((k, line) for k, line in enumerate(lines, 1) if line.strip()[:1] not in "#")
    done = 0
    while batch := list(islice(filled, _BATCH_LINES)):
        numbers, texts = zip(*batch, strict=True)
        yield done + np.arange(1, len(batch) + 1), np.array(numbers), list(texts)
        done += len(batch)


def is_json_lines(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', head))


def read_json_lines(lines: Iterator[str], style: Style, notes: list[str]) -> Iterator[Table]:
    """A key that a line lacks is a missing value. Nested objects become columns like `a.b`."""
    names: dict[str, None] = {}
    first = next(lines)
    lines = chain([first], lines)
    if first.lstrip().startswith("["):
        lines = _as_lines("".join(lines))
    for numbers, places, texts in _numbered_batches(lines):
        records = [_record(*each) for each in zip(places.tolist(), texts, strict=True)]
        names.update((name, None) for record in records for name in record)
        check_width(len(names))
        columns = [as_column(name, [as_text(row.get(name)) for row in records]) for name in names]
        yield Table(columns, numbers, places, style, notes)


def _as_lines(array: str) -> Iterator[str]:
    try:
        return map(json.dumps, json.loads(array))
    except (ValueError, RecursionError) as error:
        raise TableError(f"The file is not JSON that can be read ({error}).") from error


def _record(line: int, text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        if isinstance(record, dict):
            return dict(_flattened(record, ""))
    except (ValueError, RecursionError):
        pass
    raise TableError(f"Line {line} is not one JSON object. JSON Lines has one row on each line.")


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def is_libsvm(head: str) -> bool:
    lines = [line for line in head.split("\n", 50)[:50] if line.strip()[:1] not in "#"]
    lines = [line if len(line) < 2000 else line[:2000].rpartition(" ")[0] for line in lines]
    with_features = [line for line in lines if len(line.split()) > 1 or ":" in line]
    return bool(with_features) and all(map(_LIBSVM_LINE.fullmatch, with_features[:3]))


def read_libsvm(lines: Iterator[str], style: Style, notes: list[str]) -> Iterator[Table]:
    for numbers, places, texts in _numbered_batches(lines):
        firsts = [text.split(None, 1)[0] for text in texts]
        labels = ["" if ":" in first else first for first in firsts]
        rests = [
            f"0 {text.strip()[len(label) :]}\n" for text, label in zip(texts, labels, strict=True)
        ]
        try:
            matrix = _features(rests)
        except (ValueError, OverflowError):
            for place, rest in zip(places, rests, strict=True):
                try:
                    _features([rest])
                except (ValueError, OverflowError) as error:
                    raise TableError(f"Line {place} is not in libsvm's format: {error}") from error
            raise
        columns = [Column(LIBSVM_TARGET, pa.array(labels, TEXT))]
        yield Table(columns, numbers, places, style, notes, matrix=matrix)


def _features(lines: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file

    matrix = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)[0]
    if matrix.shape[1] > _MOST_FEATURES or not (np.abs(matrix.data) <= 1e100).all():
        raise ValueError(f"an index is over {_MOST_FEATURES:,}, or a value is not finite.")
    return matrix
