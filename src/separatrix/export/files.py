"""A file is written whole or not at all, and never over somebody else's."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from separatrix.runtime.scratch import scratch_folder

_MARKED_BYTES = 4096


def check_writable(path: Path, mark: bytes, overwrite: bool) -> None:
    """Raise unless the path is free, or holds a file with the pattern `mark` near its start."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is not an ordinary file.")
    if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: permission denied.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            start = file.read(_MARKED_BYTES)
        if start and not re.search(mark, start):
            raise FileExistsError(
                f"{path} exists, and is another kind of file. Choose another name, or replace it "
                "with --force (overwrite=True)."
            )


@contextmanager
def replacing(path: Path, mark: bytes, overwrite: bool) -> Iterator[IO[bytes]]:
    """Yield a draft that takes the path's place once it is complete."""
    check_writable(path, mark, overwrite)
    path = path.resolve()  # A link stays a link.
    with scratch_folder(path.parent) as folder:
        draft = folder / "draft"
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
