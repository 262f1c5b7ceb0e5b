"""Parquet files cut into pieces that any worker can read for itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from separatrix.io.readers import typed
from separatrix.io.readers.several import with_folder_columns
from separatrix.io.table import Style, Table, TableError

_PIECE_CELLS = 4 * 10**6


class Piece(NamedTuple):
    path: Path
    groups: range  # of rows, in the file
    n_rows: int
    width: int
    before: int  # rows of all earlier pieces
    first: int  # rows of earlier files

    @property
    def n_batches(self) -> int:
        return -(-self.n_rows // typed.batch_rows(self.width))

    def tables(self, style: Style, names: list[str] | None = None) -> Iterator[Table]:
        """With only the named columns, if that is quicker."""
        with self.path.open("rb") as file:
            for table in typed.read_parquet(file, style, [], self.groups, names):
                table.numbers += self.before
                table.files = [(self.first, self.path.name)]
                yield with_folder_columns(table, self.path)


def pieces_of(paths: list[Path]) -> list[Piece] | None:
    """None unless all are Parquet files."""
    from pyarrow import ArrowException, parquet

    pieces, first = list[Piece](), 0
    for path in paths:
        with path.open("rb") as file:
            if not typed.is_parquet(file.read(8)):
                return None
        try:
            about = parquet.read_metadata(path)
        except (ArrowException, OSError) as error:
            raise TableError(f"{path} is not Parquet that can be read ({error}).") from error
        start, before, held, width = 0, first, 0, about.num_columns
        for stop in range(1, about.num_row_groups + 1):
            held += about.row_group(stop - 1).num_rows
            if held and (held * width >= _PIECE_CELLS or stop == about.num_row_groups):
                pieces.append(Piece(path.resolve(), range(start, stop), held, width, before, first))
                start, before, held = stop, before + held, 0
        first += about.num_rows
    return pieces
