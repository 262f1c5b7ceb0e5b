"""One table in several files, named by a pattern or a folder."""

import glob
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from separatrix.io.readers.packing import ENDINGS
from separatrix.io.table import TEXT, Column, Table, TableError

# A folder's table is its files of the first of these kinds that it has.
_TABLES = "parquet", "csv|tsv|xlsx?|ods|jsonl|ndjson|feather|arrow|dta|sav", "txt|dat|json"


def files_of(source: Any) -> list[Path] | None:
    """In the order of their names, with part 2 before part 10. None for one file or a stream."""
    if not isinstance(source, str | Path):
        return None
    if is_folder := Path(source).is_dir():
        pattern = f"{glob.escape(str(source))}/**/*"
    elif re.search(r"[*?[]", pattern := str(source)) is None or Path(source).exists():
        return None
    paths = [path for path in map(Path, glob.glob(pattern, recursive=True)) if path.is_file()]
    # Spark's marks and unfinished work, unless the pattern spells them out.
    paths = [p for p in paths if all(n[0] != "_" or n in Path(pattern).parts for n in p.parts)]
    if is_folder:
        kinds = (
            [p for p in paths if re.fullmatch(rf"(?i)[^~].*\.({e}){ENDINGS}", p.name)]
            for e in _TABLES
        )
        paths = next(filter(None, kinds), [])
    if not paths:
        raise TableError(
            f"{source} holds no tables." if is_folder else f"No file matches {source}."
        )
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def with_folder_columns(table: Table, path: Path) -> Table:
    """A folder named as in year=2024 stands for a column that its files leave out."""
    columns = list(table.columns)
    for folder in path.parents:
        name, is_column, value = map(unquote, folder.name.partition("="))
        if not is_column:
            break
        if table.get(name) is None:
            value = value.replace("__HIVE_DEFAULT_PARTITION__", "")
            columns.append(Column(name, pa.repeat(pa.scalar(value, TEXT), len(table))))
    return table.with_columns(columns)


def in_order_of(first: Table, table: Table) -> Table:
    """With the same columns as the first file's."""
    for having, lacking in ((first, table), (table, first)):
        for column in having.columns:
            if lacking.get(column.name) is None:
                raise TableError(
                    f"{having.files[-1][1]} has column {column.name!r}, but "
                    f"{lacking.files[-1][1]} does not."
                )
    return table.with_columns([table.find(c.name).named(c.name) for c in first.columns])
