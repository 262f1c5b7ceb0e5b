"""Parquet files cut into pieces that any worker can read for itself."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from separatrix.runtime.threads import slices
from separatrix.tables.reading import formats
from separatrix.tables.reading.several import with_folder_columns
from separatrix.tables.table import Style, Table, TableError

_PIECE_CELLS = 4 * 10**6


class Piece(NamedTuple):
    path: Path
    groups: range  # the row groups that hold it
    rows: range  # within those
    before: int  # rows of the file before those groups
    first: int  # rows of earlier files
    width: int

    def tables(self, style: Style, names: list[str] | None = None) -> Iterator[Table]:
        """With only the named columns, if that is quicker."""
        start, stop = (self.first + self.before + end for end in (self.rows.start, self.rows.stop))
        with self.path.open("rb") as file:
            for table in formats.read_parquet(file, style, [], self.groups, names):
                table.numbers += self.first + self.before
                if table.numbers[-1] > start:
                    table = replace(table, files=[(self.first, self.path.name)])
                    rows = ((table.numbers > start) & (table.numbers <= stop)).nonzero()[0]
                    part = table if len(rows) == len(table) else table.take(rows)
                    yield with_folder_columns(part, self.path)
                if table.numbers[-1] >= stop:
                    return


def pieces_of(paths: list[Path]) -> list[Piece] | None:
    """None unless all are Parquet files."""
    from pyarrow import ArrowException, parquet

    pieces, first = list[Piece](), 0
    for path in paths:
        with path.open("rb") as file:
            if not formats.is_parquet(file.read(8)):
                return None
        try:
            about = parquet.read_metadata(path)
        except (ArrowException, OSError) as error:
            raise TableError(f"{path} is not Parquet that can be read ({error}).") from error
        most, start, before, held = _PIECE_CELLS // max(1, about.num_columns), 0, 0, 0
        for group in range(about.num_row_groups):
            held += about.row_group(group).num_rows
            if held >= most / 2 or group == about.num_row_groups - 1:
                place, groups = (before, first, about.num_columns), range(start, group + 1)
                pieces += [
                    Piece(path.resolve(), groups, range(held)[part], *place)
                    for part in slices(held, most)
                ]
                start, before, held = group + 1, before + held, 0
        first += about.num_rows
    return pieces
