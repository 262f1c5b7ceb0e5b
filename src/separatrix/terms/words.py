"""A column of free text gets a bag of words."""

from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.terms.base import Features, Term, are_finite
from separatrix.terms.cells import Cells, Tokeniser
from separatrix.terms.expression import NoExpression
from separatrix.terms.names import spoken
from separatrix.terms.profiles import WordProfile

MOST_WORDS = 200_000


@dataclass(frozen=True, eq=False)
class WordTerm(Term):
    """Sublinear TF-IDF of the words and pairs of words that at least two training rows have."""

    vocabulary: list[str]
    idf: Floats
    rule: Tokeniser
    wordless: float  # the share of training rows that have none of these words
    is_sparse = True

    @classmethod
    def learn(
        cls, column: str, rule: Tokeniser, words: Array, counts: sparse.csr_array, texts: Indices
    ) -> Self:
        """Return the term for training rows whose texts are these rows of `counts`.

        `counts` has a column for each of the `words`, which is nonzero in the texts that have it.
        """
        repeats = np.bincount(texts, minlength=counts.shape[0])
        having = np.bincount(counts.indices, np.repeat(repeats, np.diff(counts.indptr)), len(words))
        kept = np.flatnonzero(having >= 2)
        kept = np.sort(kept[np.argsort(-having[kept], kind="stable")[:MOST_WORDS]])
        idf = 1 + np.log((1 + len(texts)) / (1 + having[kept]))
        wordless = repeats @ (counts @ (having >= 2) == 0) / len(texts)
        return cls(column, words.take(kept).tolist(), idf, rule, float(wordless))

    @property
    def width(self) -> int:
        return len(self.idf)

    def features(self) -> Features:
        name = spoken(self.column)
        return Features([f"{name} has '{word}'" for word in self.vocabulary], "word")

    def encode(self, cells: Cells, rows: Indices) -> sparse.csr_array:
        matrix = cells.word_frequencies(self.column, self.rule, self.vocabulary, rows)
        matrix.data *= self.idf[matrix.indices]
        return normalize(matrix, copy=False) if matrix.nnz else matrix

    def expression(self, coef: Floats) -> NoReturn:
        raise NoExpression("it is free text")

    def details(self) -> list[str]:
        return [f"{self.width:,} terms"]

    def profile(self, means: Floats) -> WordProfile:
        return WordProfile(self.rule, self.vocabulary, self.wordless)

    def is_consistent(self) -> bool:
        return (
            are_finite(self.idf, len(self.vocabulary))
            and hasattr(self.rule, "analyser")
            and 0 <= self.wordless <= 1
            and all(isinstance(word, str) for word in self.vocabulary)
        )
