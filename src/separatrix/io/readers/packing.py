"""A table's bytes are made available from a file, a stream, a compressed file or an archive."""

import bz2
import gzip
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from separatrix.io.readers.input_file import Opener
from separatrix.io.spelling import listed
from separatrix.io.table import TableError
from separatrix.runtime.scratch import scratch_folder

Source = str | Path | IO[bytes] | IO[str]

ENDINGS = r"(?i:\.(gz|bz2|xz|zip))?"
_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"": open,
}
_ERRORS = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\.[^/.]|$)")
_DOCUMENTATION = re.compile(r"(?i)(^|/)(read_?me|licen[cs]e)[^/]*$|\.(md|pdf|html?|docx?|names)$")


@contextmanager
def opener(source: Source) -> Iterator[Opener]:
    """Yield a function that opens the unpacked bytes. A stream is first copied to disk."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if source == "-" else source
            if not hasattr(file, "read") and not Path(file).is_file():
                file = stack.enter_context(open(file, "rb"))  # It is a pipe, or else an error.
            path = stack.enter_context(on_disk(file)) if hasattr(file, "read") else file
            yield _unpacker(path, stack)
    except _ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise TableError(f"Cannot read {source}: {cause}.") from error


@contextmanager
def on_disk(stream: IO[Any]) -> Iterator[Path]:
    """Yield a temporary copy of a stream of bytes or text."""
    is_text = isinstance(stream.read(0), str)
    with scratch_folder() as folder:
        path = folder / "input"
        with open(path, "w" if is_text else "wb", encoding="utf-8" if is_text else None) as copy:
            # A full read would wait on a pipe with a signal pending.
            while block := getattr(stream, "read1", stream.read)(2**16):
                copy.write(block)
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
        except RuntimeError as error:  # It has a password, or an unknown method.
            raise TableError(f"The archive cannot be unpacked: {error}.") from error
        except zipfile.BadZipFile:  # Text may start with these letters too.
            pass
    unpack = next(each for magic, each in _UNPACKERS.items() if re.match(magic, start))
    with unpack(path, "rb") as file:
        is_tar = file.read(263)[257:] in (b"ustar\0", b"ustar ") and tarfile.is_tarfile(path)
    if is_tar:
        tar: Any = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        return partial(tar.extractfile, _only_table([each.name for each in tar if each.isfile()]))
    return partial(unpack, path, "rb")


def _only_table(names: list[str]) -> str:
    """Return the one member of an archive that is neither hidden nor documentation."""
    tables = [name for name in names if not (_HIDDEN.search(name) or _DOCUMENTATION.search(name))]
    if len(tables) != 1:
        raise TableError(
            f"The archive holds {listed([*map(repr, tables)]) or 'no table'}. Unpack it, and name "
            "one file, or the folder if they are parts of one table."
        )
    return tables[0]
