"""A categorical column, or a date's month, weekday or hour, gets a table of levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.base import Features, Slot, Term
from separatrix.terms.calendar import calendar_names, calendar_part, learnable_parts
from separatrix.terms.cells import Cells, Input
from separatrix.terms.expression import LookUp
from separatrix.terms.names import spoken, visible
from separatrix.terms.profiles import LevelProfile

MOST_LEVELS = 5000


@dataclass(frozen=True, eq=False)
class LevelTerm(Term):
    """A flag for each common level, and one for all the others."""

    part: str  # "month", "weekday" or "hour"; or empty, for the column's own levels
    keys: list[str]
    spellings: list[list[str]]  # of each key in training, the commonest first
    flags: list[int]  # the feature of each key, and last of any other level; -1 for none

    @classmethod
    def learn(
        cls,
        column: str,
        part: str,
        keys: list[str],
        spellings: list[list[str]],
        codes: Indices,
        most_with_reference: float,
        repeats: Floats | None = None,
    ) -> Self:
        """Return the term for training rows whose levels are these indices in `keys`, or -1.

        The commonest level gets no flag if there are up to `most_with_reference`, or only two.
        """
        counts = np.bincount(codes + 1, repeats, len(keys) + 1)
        counts, n_rows = counts[1:], counts.sum()
        common = np.flatnonzero(counts >= np.clip(n_rows // 100, 2, 5))
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[:MOST_LEVELS]])
        sizes = np.append(counts[common], counts.sum() - counts[common].sum())
        is_flagged = sizes > 0
        if is_flagged.sum() <= max(2, most_with_reference):
            is_flagged[sizes.argmax()] = False
        flags = np.where(is_flagged, is_flagged.cumsum() - 1, -1).tolist()
        return cls(column, part, [keys[k] for k in common], [spellings[k] for k in common], flags)

    @property
    def width(self) -> int:
        return 1 + max(self.flags)

    @property
    def title(self) -> str:
        return f"{spoken(self.column)} {self.part}".rstrip()

    def _level_names(self) -> list[str]:
        return [visible(each[0]) or "(empty)" for each in self.spellings] + ["(other)"]

    def features(self) -> Features:
        title, levels = self.title, self._level_names()
        names = [f"{title} = {levels[k]}" for k, flag in enumerate(self.flags) if flag >= 0]
        reference = (title, levels[self.flags.index(-1)]) if -1 in self.flags else None
        return Features(names, "level", reference=reference)

    def encode(self, cells: Cells, rows: Indices) -> list[Slot]:
        codes = cells.level_codes(self.column, self.part, self.keys, rows)
        flags = np.append(self.flags, -1)  # A missing date raises no flag.
        return [Slot(flags.clip(0)[codes], (flags >= 0)[codes])] if self.width else []

    def expression(self, coef: Floats) -> LookUp:
        values = np.append(coef, 0.0)[self.flags]
        return LookUp(self.column, self.part, self.keys, self.spellings, values)

    # As a line of a grid, it has a position for each flag, after a first for the rows with none.

    @property
    def n_positions(self) -> int:
        return 1 + self.width

    def positions(self, cells: Cells, rows: Indices) -> Floats:
        codes = cells.level_codes(self.column, self.part, self.keys, rows)
        return np.append(self.flags, -1.0)[codes] + 1

    def position_names(self) -> list[str]:
        named = dict(zip(self.flags[::-1], self._level_names()[::-1], strict=True))
        return [named.get(flag, "(other)") for flag in range(-1, self.width)]

    def through(self, values: Floats) -> LookUp:
        """Return the function with these values at the positions. The first must be zero."""
        return self.expression(values[1:])

    def details(self) -> list[str]:
        if self.part:
            return [self.part]
        count = f"{len(self.keys):,} level{'s' * (len(self.keys) != 1)}"
        return [count, "rare ones pooled"] if self.flags[-1] >= 0 else [count]

    def profile(self, means: Floats) -> LevelProfile | None:
        if self.part:
            return None
        shares = np.append(means, 0.0)[self.flags].clip(0, 1)
        if -1 in self.flags:
            # Of the levels with no flag, the first has the remaining rows, and any other has none.
            shares[self.flags.index(-1)] += 1 - shares.sum()
        return LevelProfile(self.keys, self._level_names(), shares)

    def is_consistent(self) -> bool:
        features = [flag for flag in self.flags if flag != -1]
        return (
            len(self.keys) == len(self.spellings) == len(self.flags) - 1
            and all(self.spellings)
            and self.part in ("", "month", "weekday", "hour")
            and features == list(range(len(features)))
            and all(isinstance(key, str) for key in self.keys)
        )


def season_terms(
    cells: Cells, column: str, rows: Indices, most_with_reference: float
) -> Iterator[LevelTerm]:
    """Yield a term for each part of the calendar that a column's dates vary in."""
    days = cells.numbers(Input(column, "date"), rows)
    for part in learnable_parts(days):
        keys = calendar_names(part)
        levels = keys, [[key] for key in keys], calendar_part(days, part)
        if (term := LevelTerm.learn(column, part, *levels, most_with_reference)).width:
            yield term
