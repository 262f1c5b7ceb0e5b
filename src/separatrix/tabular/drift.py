"""Naming the columns of new rows that are unlike the training rows.

Each column keeps a few counts, so memory does not grow with the rows. A difference is named only if
it is large, and beyond what chance gives between two samples of the same data.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import bdtrc

from separatrix.io.spelling import amount, listed, match_levels, visible
from separatrix.io.table import Table
from separatrix.runtime.arrays import Floats
from separatrix.tabular.encoders import Category, Number, Text, width_of

_CHANCE = 1e-5  # of a false alarm, in one test
_LARGE = 0.3  # a difference between shares of the rows
_MOST_NAMES = 1000  # of new levels, kept for each column


@dataclass
class _Tally:
    rows: int = 0
    counts: Any = 0  # an array, whose meaning goes by the kind of column
    least: float = np.inf
    most: float = -np.inf
    names: Counter[str] = field(default_factory=Counter)

    def add(self, other: "_Tally") -> None:
        self.rows, self.counts = self.rows + other.rows, self.counts + other.counts
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.names = Counter(dict((self.names + other.names).most_common(_MOST_NAMES)))


class Drift:
    def __init__(self, model: Any) -> None:
        """Any model but a `TableModel` has nothing to compare."""
        self._known_rows = getattr(model, "n_rows_", 0)
        self._watched: list[tuple[Any, Floats, _Tally]] = []
        start = 0
        for encoder in getattr(model, "encoders_", ()):
            means = model.means_[start : start + width_of(encoder)]
            start = start + width_of(encoder)
            if type(encoder) in _TALLIERS and not getattr(encoder, "part", ""):
                self._watched.append((encoder, means, _Tally()))

    def watch(self, table: Table) -> None:
        for encoder, _, tally in self._watched:
            tally.add(_TALLIERS[type(encoder)](encoder, table))

    def add(self, other: "Drift") -> None:
        for (*_, own), (*_, theirs) in zip(self._watched, other._watched, strict=True):
            own.add(theirs)

    def notes(self) -> list[str]:
        judges: dict[type, Any] = {Number: self._number, Category: self._level, Text: self._text}
        return [
            f"Column {encoder.column!r} is unlike training: {'; '.join(findings)}."
            for encoder, means, tally in self._watched
            if tally.rows and (findings := [*judges[type(encoder)](encoder, means, tally)])
        ]

    def _is_excess(self, count: int, rows: int, usual: float) -> bool:
        """Whether chance would hardly give so many, even if training understated their share."""
        highest = usual + (4 * np.sqrt(usual * self._known_rows) + 5) / self._known_rows
        return bool(count and bdtrc(count - 1, rows, min(highest, 1.0)) < _CHANCE)

    def _is_shift(self, difference: float, rows: int) -> bool:
        """By Dvoretzky, Kiefer and Wolfowitz's bound."""
        return difference > max(
            _LARGE, np.sqrt(-np.log(_CHANCE) / 2 * (1 / rows + 1 / self._known_rows))
        )

    def _number(self, encoder: Number, means: Floats, tally: _Tally) -> Iterator[str]:
        (missing, far, *ranks), usual = tally.counts, means[1:].sum().clip(0, 1)
        share, known = missing / tally.rows, tally.rows - missing
        if missing and not encoder.has_flag:
            yield f"{missing:,} of {tally.rows:,} values are missing, and were given the median"
        elif share > usual + _LARGE / 3 and self._is_excess(missing, tally.rows, usual):
            yield f"{share:.0%} of its values are missing, against {usual:.0%}"
        if not known or not encoder.quantiles:
            return
        below, up_to = np.reshape(ranks, (2, -1)) / known
        levels = np.linspace(0, 1, len(below))
        # New rows are expected to have later dates.
        distance = 0 if encoder.is_date else max((below - levels).max(), (levels - up_to).max())
        ends = tally.least, tally.most, encoder.quantiles[0], encoder.quantiles[-1]
        is_wild = far > 2 and max(ends[2] - ends[0], ends[1] - ends[3]) > 20 * (ends[3] - ends[2])
        is_far = far >= known / (100 if is_wild or self._is_excess(far, known, 0) else 5)
        if is_far or self._is_shift(distance, known):
            spell = (lambda day: np.datetime64(int(day), "D")) if encoder.is_date else amount
            side = "lower" if below[len(below) // 2] > 0.5 else "higher"
            how = f"{far:,} of {known:,} values are far out" if is_far else f"its values are {side}"
            yield "{} ({} to {}, against {} to {})".format(how, *map(spell, ends))

    def _level(self, encoder: Category, means: Floats, tally: _Tally) -> Iterator[str]:
        is_flagged = np.array(encoder.features) >= 0
        usual = np.append(means, 0.0)[encoder.features].clip(0, 1)
        # Of the levels with no flag, the first has the remaining rows, and any other has none.
        usual[np.argmin(is_flagged)] += (1 - usual.sum()) * (not is_flagged.all())
        rare, commonest = usual[-1].clip(0, 1), tally.names.most_common(5)
        if commonest and (
            rare < 1e-9
            or self._is_excess(tally.counts[-1], tally.rows, rare)
            or self._is_excess(commonest[0][1], tally.rows, 5 / self._known_rows)
        ):
            names = listed([repr(name) for name, _ in commonest]) + "..." * (len(tally.names) > 5)
            yield f"{tally.counts[-1]:,} of {tally.rows:,} rows have new or rare levels: {names}"
        shares = tally.counts[:-1] / tally.rows
        if len(shares) and self._is_shift((gains := shares - usual[:-1]).max(), tally.rows):
            k = gains.argmax()
            yield f"{shares[k]:.0%} of it is {encoder.levels[k]!r}, against {usual[k]:.0%}"

    def _text(self, encoder: Text, means: Floats, tally: _Tally) -> Iterator[str]:
        share, usual = tally.counts / tally.rows, encoder.wordless
        if share > usual + _LARGE and self._is_excess(tally.counts, tally.rows, usual):
            yield f"{share:.0%} of its rows have no known word, against {usual:.0%}"


def _tally_numbers(encoder: Number, table: Table) -> _Tally:
    """The missing values, those far out, and those below and up to each quantile."""
    values, edges = encoder.values(table), encoder.quantiles or [0.0]
    known = np.sort(values[values == values])
    reach = edges[-1] - edges[0]
    far = np.count_nonzero((known < edges[0] - reach) | (known > edges[-1] + reach))
    ranks = [np.searchsorted(known, edges, side) for side in ("left", "right")]
    counts = np.r_[len(values) - len(known), far, *ranks]
    return _Tally(len(values), counts, known.min(initial=np.inf), known.max(initial=-np.inf))


def _tally_levels(encoder: Category, table: Table) -> _Tally:
    """The rows of each level, and last of all others."""
    keys, codes, spellings = table.find(encoder.column).cased_levels
    places, sizes = np.array(match_levels(keys, encoder.keys)), np.bincount(codes)
    names = Counter[str]()
    for k in np.flatnonzero(places < 0):
        names[visible(spellings[k][0])[:40] or "(empty)"] += int(sizes[k])
    width = len(encoder.features)
    return _Tally(len(codes), np.bincount(places[codes] % width, minlength=width), names=names)


def _tally_texts(encoder: Text, table: Table) -> _Tally:
    """The rows with no known term."""
    lengths = np.diff(encoder.encode(table, np.arange(len(table))).indptr)
    return _Tally(len(table), np.count_nonzero(lengths == 0))


_TALLIERS: dict[type, Any] = {Number: _tally_numbers, Category: _tally_levels, Text: _tally_texts}
