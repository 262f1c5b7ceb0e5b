"""JSON Lines, JSON arrays and libsvm files are read here."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from separatrix.design.base import LARGEST_VALUE
from separatrix.io.frames import as_column, as_text
from separatrix.io.readers.input_file import InputFile, reading_as
from separatrix.io.table import TEXT, Column, Table, TableError, check_width
from separatrix.runtime.arrays import Indices

LIBSVM_TARGET = "label"
_BATCH_LINES = 20_000
_MOST_FEATURES = 10**8
_LIBSVM_LINE = re.compile(
    r"\s*(?!\d+[-/.]\d+[-/.])([^\s:,;]+\s+)?(qid:\S+\s+)?(\d+:[-+.\deE]+(\s+|$))+(#.*\s*)?"
)
_LONE_CLOCK = re.compile(r"\s*\d+:[0-5]\d(\.\d+)?\s*")


def _line_batches(lines: Iterator[str]) -> Iterator[tuple[Indices, tuple[str, ...]]]:
    """Yield batches of line numbers and texts, without blank lines and comments."""
    filled = ((k, line) for k, line in enumerate(lines, 1) if line.strip()[:1] not in "#")
    while batch := list(islice(filled, _BATCH_LINES)):
        numbers, texts = zip(*batch, strict=True)
        yield np.array(numbers), texts


def is_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', head))


def read_json(file: InputFile, lines: Iterator[str]) -> Iterator[Table]:
    """Yield a row for each object. An absent key is missing; nested keys are named like `a.b`."""
    names: dict[str, None] = {}
    first = next(lines)
    lines = chain([first], lines)
    if is_array := first.lstrip().startswith("["):
        array = "".join(lines)
        with reading_as("JSON", ValueError, RecursionError):
            lines = map(json.dumps, json.loads(array))
    for numbers, texts in _line_batches(lines):
        objects = list(map(_object, numbers.tolist(), texts, strict=False))
        if len(objects) == 1 and not (is_array or file.n_rows):
            objects = _rows_within(objects[0], file)
            numbers = numbers.repeat(len(objects))
        with reading_as("JSON", RecursionError):
            records = [dict(_flattened(each, "")) for each in objects]
        names.update((name, None) for record in records for name in record)
        check_width(len(names))
        columns = [as_column(name, [as_text(row.get(name)) for row in records]) for name in names]
        yield file.batch(columns, numbers)


def _object(line: int, text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    raise TableError(f"Line {line} is not one JSON object. JSON Lines has one row on each line.")


def _rows_within(whole: dict[str, Any], file: InputFile) -> list[dict[str, Any]]:
    """Return the rows of a file's only object, which may be a whole table as pandas writes one."""
    keys = [part.keys() if isinstance(part, dict) else None for part in whole.values()]
    if not keys or not keys[0] or any(each != keys[0] for each in keys):
        return [whole]
    if all(map(str.isdecimal, whole)) and not all(map(str.isdecimal, keys[0])):
        return list(whole.values())
    file.notes.append("The JSON object was read as columns, with a row for each of their keys.")
    return [{name: cells[key] for name, cells in whole.items()} for key in keys[0]]


def _flattened(record: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def is_libsvm(head: str) -> bool:
    lines = [line for line in head.split("\n", 50)[:50] if line.strip()[:1] not in "#"]
    lines = [line if len(line) < 2000 else line[:2000].rpartition(" ")[0] for line in lines]
    with_features = [line for line in lines if len(line.split()) > 1 or ":" in line]
    if all(_LONE_CLOCK.fullmatch(line) for line in with_features):
        return False  # A column of times such as 12:30 is not one of features.
    return all(map(_LIBSVM_LINE.fullmatch, with_features[:3]))


def read_libsvm(file: InputFile, lines: Iterator[str]) -> Iterator[Table]:
    """Yield tables of labels, which may be words or absent, with the features as their matrix."""
    for numbers, texts in _line_batches(lines):
        firsts = [text.split(None, 1)[0] for text in texts]
        labels = ["" if ":" in first else first for first in firsts]
        features = list(map(str.removeprefix, map(str.strip, texts), labels, strict=False))
        table = file.batch([Column(LIBSVM_TARGET, pa.array(labels, TEXT))], numbers)
        yield replace(table, matrix=_matrix(features, numbers))


def _matrix(features: list[str], lines: Indices) -> sparse.csr_array:
    """Parse lines of features. If that fails, parse each alone to name the first faulty one."""
    from sklearn.datasets import load_svmlight_file

    try:
        content = "".join(f"0 {each}\n" for each in features).encode()
        matrix = load_svmlight_file(io.BytesIO(content), zero_based=True)[0]
        if matrix.shape[1] > _MOST_FEATURES or not (np.abs(matrix.data) <= LARGEST_VALUE).all():
            raise ValueError(f"an index is over {_MOST_FEATURES:,}, or a value is not finite.")
    except (ValueError, OverflowError) as error:
        for row in range(len(features)) if len(features) > 1 else ():
            _matrix(features[row : row + 1], lines[row:])
        raise TableError(f"Line {lines[0]} is not in libsvm's format: {error}") from error
    return matrix
