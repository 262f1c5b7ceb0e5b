"""A command's files go to a Dask cluster if they are large, or if a scheduler is named."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from separatrix.io.readers.partitions import Partition, partitions_of
from separatrix.io.readers.several import files_of
from separatrix.runtime.threads import thread_count

# Up to so many cells, several files or one are read into this process.
_MOST_CELLS_IN_SEVERAL, _MOST_CELLS_IN_ONE = 10**7, 10**8


@contextmanager
def cluster_for(source: str, scheduler: str | None) -> Iterator[list[Partition] | None]:
    """Yield the source's partitions, with a cluster to read them; or else None."""
    several = files_of(source)
    parts = partitions_of(several or [Path(source)]) if several or Path(source).is_file() else None
    if scheduler is not None and not parts:
        raise ValueError(f"--scheduler needs Parquet files with rows, and {source} is not that.")
    cells = sum(part.n_rows * part.width for part in parts or ())
    if scheduler is None and cells <= (_MOST_CELLS_IN_SEVERAL if several else _MOST_CELLS_IN_ONE):
        yield None
        return
    try:
        from dask import config
        from distributed import Client
    except ImportError as error:
        raise ValueError("So many rows need Dask: pip install 'separatrix[dask]'") from error
    local = {
        "n_workers": thread_count(),
        "threads_per_worker": 1,
        "dashboard_address": None,
        "silence_logs": logging.CRITICAL,  # A worker's error is reported once, here.
    }
    # Dask's own setting makes glibc map fresh pages for every array, which doubles a pass's time.
    reuse = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    with config.set(reuse), Client(scheduler) if scheduler else Client(**local):
        yield parts
