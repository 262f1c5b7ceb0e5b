"""Free text in any script is tokenised into words, bigrams and character n-grams."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import regex

from separatrix.io.spelling import folded
from separatrix.terms.names import visible

# These scripts put no spaces between words, so each character, with its marks, stands for one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Line_Break=Complex_Context}]"
_CHARACTER = rf"{_UNSPACED}\p{{M}}*+"
_LETTERS = rf"[\w--{_UNSPACED}]"
_EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X"
# As in Unicode's rules (UAX #29), marks belong to their word, as do "'" in "don't" and "." in 3.5.
_JOINT = r"(?:(?<=[\p{L}\p{M}])['\u2019](?=\p{L})|(?<=\d)[.,](?=\d))"


class WordRule(NamedTuple):
    """A word rule is the two patterns by which a saved model tokenises text."""

    word: str  # Each match is a term, and so is each pair of neighbours.
    run: str  # Its matches, which may overlap, are further terms. It may be empty.

    def analyser(self) -> Callable[[str], list[str]]:
        """Return a function from a text to its terms."""
        word, run = (regex.compile(each, regex.VERSION1).findall for each in self)

        def terms(text: str) -> list[str]:
            words = word(text := folded(text))
            runs = run(text, overlapped=True) if self.run and not text.isascii() else []
            return words + list(map(" ".join, pairwise(words))) + runs

        return terms


UNICODE_WORDS = WordRule(
    rf"{_LETTERS}+(?:{_JOINT}{_LETTERS}+)*|[!?%\p{{Sc}}]|{_CHARACTER}|{_EMOJI}",
    f"(?:{_CHARACTER}){{3}}",
)

_PROSE = regex.compile(
    rf"(?:{_CHARACTER}){{2}}|{_EMOJI}"
    rf"|(?<!\S)[\"'(]?[[\p{{L}}\p{{M}}]--{_UNSPACED}]{{2,}}[^\s\d@{_UNSPACED}]*(?!\S)",
    regex.VERSION1,
)


def count_words(text: str) -> int:
    """Count words roughly, which is enough to tell prose from codes and addresses."""
    return len(_PROSE.findall(visible(text[:2000])))
