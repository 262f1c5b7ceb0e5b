"""Terms read their columns through this interface, whether from a table or an array."""

from collections.abc import Callable, Hashable
from typing import Literal, NamedTuple, Protocol

from scipy import sparse

from separatrix.runtime.arrays import Floats, Indices

# The unit that may follow a number, and whether 57:55 is minutes and seconds.
Notation = tuple[str, bool]


class Input(NamedTuple):
    """A column that is read as numbers.

    A "number" may be spelled as text, a "date" is counted in days since 1970, and a "stored"
    number is never text. An "exposure" is a number that must be present, and above zero.
    """

    column: str
    reading: Literal["number", "date", "stored", "exposure"] = "number"
    notation: Notation = ("", False)


class Tokeniser(Hashable, Protocol):
    def analyser(self) -> Callable[[str], list[str]]:
        """Return a function that cuts a text into words and phrases."""


class Cells(Protocol):
    """Named columns, of which each method reads the given rows."""

    def numbers(self, source: Input, rows: Indices) -> Floats:
        """Return a new array of the values, with NaN for those that are missing."""

    def level_codes(self, column: str, part: str, keys: list[str], rows: Indices) -> Indices:
        """Return each row's index in `keys`, or `len(keys)` for any other level.

        With a `part`, the level is that of a date in the calendar, and a missing date gives -1.
        """

    def word_frequencies(
        self, column: str, rule: Tokeniser, vocabulary: list[str], rows: Indices
    ) -> sparse.csr_array:
        """Return a new matrix of 1 + log(count) for each word of the vocabulary that a row has."""

    def numbered(self, indices: Indices, rows: Indices) -> sparse.csr_array:
        """Return a new matrix of the columns with these numbers, with zero for a missing value."""

    def check_units(self, source: Input, is_percentage: bool, usual_size: float) -> None:
        """Raise if the column seems to be in other units than it was in training."""
