"""A profile says what a column was like in training, so that new rows can be compared with it."""

from typing import NamedTuple

from separatrix.runtime.arrays import Floats
from separatrix.terms.cells import Input, Tokeniser


class NumberProfile(NamedTuple):
    source: Input
    quantiles: list[float]  # evenly spaced, from the least value to the greatest
    missing_share: float | None  # None if the model has not learned what a missing value means


class LevelProfile(NamedTuple):
    keys: list[str]
    names: list[str]
    shares: Floats  # of the rows with each key, and last with any other


class WordProfile(NamedTuple):
    rule: Tokeniser
    vocabulary: list[str]
    wordless_share: float


Profile = NumberProfile | LevelProfile | WordProfile
