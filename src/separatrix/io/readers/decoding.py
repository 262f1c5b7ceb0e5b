"""A text file's encoding is detected, and its bytes are decoded into lines and blocks."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from separatrix.io.readers.input_file import Opener
from separatrix.io.table import TableError

BLOCK = 2**21  # A block has about this many characters.
LONGEST_LINE = 2**25
NOT_TEXT = (
    "The file is not text that can be read. Save it as CSV, in UTF-8. If it is in UTF-32, or in "
    "UTF-16 with no byte-order mark, name that with --encoding."
)

# Spreadsheets save in these encodings. Rarer ones would only attract wrong guesses.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", *(f"cp{page}" for page in range(1250, 1258))]
_ENCODINGS += ["iso8859-2", "cp874", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"]
_SAMPLE_BYTES = 2**20
_WORD = re.compile(rb"[@-\xff]{2,}")


def encoding_of(open_bytes: Opener) -> str:
    """Detect the encoding from the first block that is not plain ASCII, however late it comes."""
    with open_bytes() as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE), b"")
        first = next(blocks, b"")
        block = next((each for each in chain([first], blocks) if not each.isascii()), None)
    if block is None:
        return "utf-8"
    import chardet

    # A table's digits, codes and repeats would drown its headings and its few telling words.
    # A lone byte, such as that of £, is a letter in some other encoding, and tells nothing.
    lines = b" ".join(line for line in block.splitlines() if not line.isascii())
    telling = (word for word in _WORD.findall(lines) if not word.isascii())
    headings = (each[0] for each in islice(_WORD.finditer(first), 20))
    words = b" ".join(dict.fromkeys(chain(headings, telling))) + b" "
    found = chardet.detect(
        words, max_bytes=len(words), include_encodings=_ENCODINGS, prefer_superset=True
    )
    name = checked_encoding(found["encoding"] or "")
    # Several encodings spell café alike, and the commonest is the likeliest for the lone bytes.
    return "cp1252" if words.decode(name, "replace") == words.decode("cp1252", "replace") else name


def checked_encoding(name: str) -> str:
    """Return Python's name for an encoding, or raise an error if there is none."""
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError as error:
        raise TableError(f"There is no encoding {name!r}." if name else NOT_TEXT) from error


@contextmanager
def open_text(open_bytes: Opener, encoding: str) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(open_bytes(), encoding + "-sig" * (encoding == "utf-8")) as file:
            yield file
    except UnicodeError as error:
        raise TableError(
            f"The file is not text in {encoding} throughout. Name its encoding with --encoding, or "
            "save it again, in UTF-8."
        ) from error


def lines_of(file: IO[str]) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise TableError(f"A line has over {LONGEST_LINE:,} characters, the limit.")
        yield line


def next_block(file: IO[str]) -> str:
    """Return the next block of whole lines, which is empty at the end of the file."""
    return file.read(BLOCK) + next(lines_of(file), "")
