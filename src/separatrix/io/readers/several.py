"""One table may be spread over several files, which a pattern or a folder names."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from separatrix.io.readers.packing import ENDINGS, Source
from separatrix.io.table import TEXT, Column, Table, TableError

# A folder's table is its files of the first of these kinds that it has.
_TABLES = "parquet", "csv|tsv|xlsx?|ods|jsonl|ndjson|feather|arrow|dta|sav", "txt|dat|json"


def files_of(source: Source) -> list[Path] | None:
    """Return the files by name, with part 2 before part 10, or None for one file or a stream."""
    if not isinstance(source, str | Path):
        return None
    if is_folder := Path(source).is_dir():
        pattern = f"{glob.escape(str(source))}/**/*"
    elif re.search(r"[*?[]", pattern := str(source)) is None or Path(source).exists():
        return None
    paths = [path for path in map(Path, glob.glob(pattern, recursive=True)) if path.is_file()]
    # Spark's markers and unfinished work are left out, unless the pattern spells them out.
    paths = [p for p in paths if all(n[0] != "_" or n in Path(pattern).parts for n in p.parts)]
    if is_folder:
        patterns = (rf"(?i)[^~].*\.({endings}){ENDINGS}" for endings in _TABLES)
        kinds = ([path for path in paths if re.fullmatch(each, path.name)] for each in patterns)
        paths = next(filter(None, kinds), [])
    if not paths:
        message = f"{source} holds no tables." if is_folder else f"No file matches {source}."
        raise TableError(message)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def with_folder_columns(table: Table, path: Path) -> Table:
    """Add a column for each Hive folder, named as in year=2024, that directly holds the file."""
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
    """Return the table with the first file's names and order of columns, which it must share."""
    for having, lacking in ((first, table), (table, first)):
        for column in having.columns:
            if lacking.get(column.name) is None:
                one, other = having.files[-1][1], lacking.files[-1][1]
                raise TableError(f"{one} has column {column.name!r}, but {other} does not.")
    return table.with_columns([table.find(c.name).named(c.name) for c in first.columns])
