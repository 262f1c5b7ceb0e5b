"""Getting at a table's bytes, be they in a file, a stream or an archive."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from separatrix.io.spelling import listed
from separatrix.io.table import TableError
from separatrix.runtime.scratch import scratch_folder

Opener = Callable[[], IO[bytes]]

ENDINGS = r"(?i:\.(gz|bz2|xz|zip))?"
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\.[^/.]|$)")
_PAPERWORK = re.compile(r"(?i)(^|/)(read_?me|licen[cs]e)[^/]*$|\.(md|pdf|html?|docx?|names)$")


@contextmanager
def opener(source: Any) -> Iterator[Opener]:
    """A file is read more than once, so a stream is first copied to a temporary one."""
    try:
        with ExitStack() as stack:
            path, stream = source, sys.stdin.buffer if source == "-" else source
            if not hasattr(stream, "read") and not Path(source).is_file():
                stream = stack.enter_context(open(source, "rb"))  # a pipe, or else an error
            if hasattr(stream, "read"):
                path = stack.enter_context(on_disk(stream))
            yield _unpacker(path, stack)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise TableError(f"Cannot read {source}: {cause}.") from error


@contextmanager
def on_disk(stream: IO[Any]) -> Iterator[Path]:
    is_text = isinstance(stream.read(0), str)
    with scratch_folder() as folder:
        path = folder / "input"
        with open(path, "w" if is_text else "wb", encoding="utf-8" if is_text else None) as copy:
            shutil.copyfileobj(stream, copy)
        yield path


def _unpacker(path: Path, stack: ExitStack) -> Opener:
    with open(path, "rb") as file:
        start = file.read(10)
    if start.startswith(b"PK"):
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
            if not _WORKBOOK_PARTS & set(archive.namelist()):
                member = _only_table(archive.namelist())
                archive.open(member).close()
                return partial(archive.open, member)
        except RuntimeError as error:  # for a password, or an unknown method
            raise TableError(f"The archive cannot be unpacked: {error}.") from error
        except zipfile.BadZipFile:  # text may start with these letters too
            pass
    unpack: Any = next((each for mark, each in _UNPACKERS.items() if re.match(mark, start)), open)
    return partial(unpack, path, "rb")


def _only_table(names: list[str]) -> str:
    tables = [name for name in names if not (_CLUTTER.search(name) or _PAPERWORK.search(name))]
    if len(tables) != 1:
        raise TableError(
            f"The archive holds {listed([*map(repr, tables)]) or 'no table'}. Unpack it, and name "
            "one file, or the folder if they are parts of one table."
        )
    return tables[0]
