"""Parquet files are cut into partitions that any worker can read for itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from separatrix.io.readers import typed
from separatrix.io.readers.input_file import Hints, InputFile
from separatrix.io.readers.several import with_folder_columns
from separatrix.io.table import Style, Table, TableError

_PIECE_CELLS = 4 * 10**6


class Partition(NamedTuple):
    """A piece is a run of row groups in one Parquet file."""

    path: Path
    groups: range
    n_rows: int
    width: int
    before: int  # All earlier pieces have this many rows.
    first: int  # Earlier files have this many rows.

    @property
    def n_batches(self) -> int:
        return -(-self.n_rows // typed.batch_rows(self.width))

    def tables(self, style: Style, names: list[str] | None = None) -> Iterator[Table]:
        """Yield the piece's batches, with only the named columns if the file has them all."""
        file = InputFile(lambda: self.path.open("rb"), Hints(), style, self.before)
        for table in typed.read_parquet(file, self.groups, names):
            table.files = [(self.first, self.path.name)]
            yield with_folder_columns(table, self.path)


def partitions_of(paths: list[Path]) -> list[Partition] | None:
    """Cut the files into pieces of a few million cells, or return None unless all are Parquet."""
    from pyarrow import ArrowException, parquet

    pieces, first = list[Partition](), 0
    for path in paths:
        with path.open("rb") as file:
            if not file.read(8).startswith(typed.PARQUET_MAGIC):
                return None
        try:
            meta = parquet.read_metadata(path)
        except (ArrowException, OSError) as error:
            raise TableError(f"{path} is not Parquet that can be read ({error}).") from error
        start = n_rows = 0
        before = first
        width = meta.num_columns
        for stop in range(1, meta.num_row_groups + 1):
            n_rows += meta.row_group(stop - 1).num_rows
            if n_rows and (n_rows * width >= _PIECE_CELLS or stop == meta.num_row_groups):
                groups = range(start, stop)
                pieces.append(Partition(path.resolve(), groups, n_rows, width, before, first))
                before += n_rows
                start, n_rows = stop, 0
        first += meta.num_rows
    return pieces
