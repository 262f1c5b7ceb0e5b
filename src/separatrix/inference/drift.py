"""Name the columns of new rows that are unlike the training rows.

Each column keeps a few counts, so memory does not grow with the rows. A difference is named only if
it is large, and beyond what chance gives between two samples of the same data.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import bdtrc
from sklearn.base import BaseEstimator

from separatrix.io.spelling import amount, listed, match_levels
from separatrix.io.table import Table
from separatrix.runtime.arrays import Array
from separatrix.tabular.cells import TableCells
from separatrix.tabular.model import TableModel
from separatrix.terms.base import by_term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.names import visible
from separatrix.terms.profiles import LevelProfile, NumberProfile, WordProfile

_FALSE_ALARM = 1e-5  # the probability of one, in one test
_LARGE = 0.3  # a difference between shares of the rows
_BEYOND = 0.1  # a share of the rows past the ends of a curve
_MOST_NAMES = 1000  # of new levels, kept for each column


class Drift:
    """Counts of the new rows of a model's columns. Only a `TableModel` has any to compare with."""

    def __init__(self, model: BaseEstimator) -> None:
        self._monitors: list[tuple[_Monitor, _Tally]] = []
        if not isinstance(model, TableModel):
            return
        for term, means in by_term(model.encoders_, model.means_):
            if (profile := term.profile(means)) is not None:
                kind = _MONITORS.get(type(term)) or _MONITORS[type(profile)]
                monitor = kind(term.column, profile, model.n_rows_)
                self._monitors.append((monitor, _Tally()))

    def watch(self, table: Table) -> None:
        """Count the table's rows."""
        for monitor, tally in self._monitors:
            tally.add(monitor.count(table))

    def add(self, other: Self) -> None:
        """Add the rows that another has counted for the same model."""
        for (_, own), (_, theirs) in zip(self._monitors, other._monitors, strict=True):
            own.add(theirs)

    def notes(self) -> list[str]:
        """Return a sentence for each column that is unlike training."""
        return [
            f"Column {monitor.column!r} is unlike training: {'; '.join(findings)}."
            for monitor, tally in self._monitors
            if tally.rows and (findings := list(monitor.findings(tally)))
        ]


def drift_notes(model: BaseEstimator, table: Table) -> list[str]:
    """Return a sentence for each of the table's columns that is unlike training."""
    drift = Drift(model)
    drift.watch(table)
    return drift.notes()


@dataclass
class _Tally:
    rows: int = 0
    counts: Array = field(default_factory=lambda: np.zeros(1, np.intp))  # as its monitor defines
    least: float = np.inf
    most: float = -np.inf
    names: Counter[str] = field(default_factory=Counter)

    def add(self, other: Self) -> None:
        self.rows += other.rows
        self.counts = self.counts + other.counts
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        self.names = Counter(dict((self.names + other.names).most_common(_MOST_NAMES)))


@dataclass(frozen=True)
class _Monitor[P](ABC):
    """The comparison of a column's new rows with one kind of profile."""

    column: str
    profile: P
    training_rows: int

    @abstractmethod
    def count(self, table: Table) -> _Tally: ...

    @abstractmethod
    def findings(self, tally: _Tally) -> Iterator[str]: ...

    def is_excess(self, count: int, rows: int, usual: float) -> bool:
        """Return whether chance would hardly give so many, even if training understated them."""
        highest = usual + (4 * np.sqrt(usual * self.training_rows) + 5) / self.training_rows
        return bool(count and bdtrc(count - 1, rows, min(highest, 1.0)) < _FALSE_ALARM)

    def is_shift(self, difference: float, rows: int) -> bool:
        """Return whether a difference is large, and past the Dvoretzky-Kiefer-Wolfowitz bound."""
        bound = np.sqrt(-np.log(_FALSE_ALARM) / 2 * (1 / rows + 1 / self.training_rows))
        return difference > max(_LARGE, bound)


class _NumberMonitor(_Monitor[NumberProfile]):
    def count(self, table: Table) -> _Tally:
        """Count the missing values, those far out, and those below and up to each quantile."""
        values = TableCells(table).numbers(self.profile.source, np.arange(len(table)))
        known = np.sort(values[~np.isnan(values)])
        edges = self.profile.quantiles or [0.0]
        span = edges[-1] - edges[0]
        far = np.count_nonzero((known < edges[0] - span) | (known > edges[-1] + span))
        ranks = np.searchsorted(known, edges, "left"), np.searchsorted(known, edges, "right")
        counts = np.r_[len(values) - len(known), far, *ranks]
        return _Tally(len(values), counts, known.min(initial=np.inf), known.max(initial=-np.inf))

    def findings(self, tally: _Tally) -> Iterator[str]:
        source, quantiles, usual = self.profile
        missing, far, *ranks = tally.counts
        share = missing / tally.rows
        if usual is None:
            if missing:
                yield f"{missing:,} of {tally.rows:,} values are missing, and were given the median"
        elif share > usual + _LARGE / 3 and self.is_excess(missing, tally.rows, usual):
            yield f"{share:.0%} of its values are missing, against {usual:.0%}"
        known = tally.rows - missing
        if not known or not quantiles:
            return
        below, up_to = np.reshape(ranks, (2, -1)) / known
        levels = np.linspace(0, 1, len(below))
        is_date = source.reading == "date"
        # New rows are expected to have later dates.
        distance = 0 if is_date else max((below - levels).max(), (levels - up_to).max())
        low, high = quantiles[0], quantiles[-1]
        is_extreme = far > 2 and max(low - tally.least, tally.most - high) > 20 * (high - low)
        is_far = far >= known / (100 if is_extreme or self.is_excess(far, known, 0) else 5)
        if is_far or self.is_shift(distance, known):
            side = "lower" if below[len(below) // 2] > 0.5 else "higher"
            how = f"{far:,} of {known:,} values are far out" if is_far else f"its values are {side}"
            ends = map(self.spelled, (tally.least, tally.most, low, high))
            yield "{} ({} to {}, against {} to {})".format(how, *ends)

    def spelled(self, value: float) -> str:
        is_date = self.profile.source.reading == "date"
        return str(np.datetime64(int(value), "D")) if is_date else amount(value)


class _CurveMonitor(_NumberMonitor):
    def findings(self, tally: _Tally) -> Iterator[str]:
        """Yield a number's findings, and any of many values past the ends, however near."""
        yield from super().findings(tally)
        if not (quantiles := self.profile.quantiles):
            return
        missing, _, below, *_, up_to = tally.counts
        known = tally.rows - missing
        beyond = below + known - up_to
        if beyond >= _BEYOND * known and self.is_excess(beyond, known, 0):
            ends = " to ".join(map(self.spelled, (quantiles[0], quantiles[-1])))
            yield f"{beyond:,} of {known:,} values are outside {ends}, past which its curve is flat"


class _LevelMonitor(_Monitor[LevelProfile]):
    def count(self, table: Table) -> _Tally:
        """Count the rows of each known level, and last those of all others."""
        keys, codes, spellings = table.find(self.column).cased_levels
        matches = np.array(match_levels(keys, self.profile.keys))
        sizes = np.bincount(codes)
        names = Counter[str]()
        for k in np.flatnonzero(matches < 0):
            names[visible(spellings[k][0])[:40] or "(empty)"] += int(sizes[k])
        width = len(self.profile.shares)
        return _Tally(len(codes), np.bincount(matches[codes] % width, minlength=width), names=names)

    def findings(self, tally: _Tally) -> Iterator[str]:
        usual = self.profile.shares
        rare = usual[-1].clip(0, 1)
        commonest = tally.names.most_common(5)
        if commonest and (
            rare < 1e-9
            or self.is_excess(tally.counts[-1], tally.rows, rare)
            or self.is_excess(commonest[0][1], tally.rows, 5 / self.training_rows)
        ):
            names = listed([repr(name) for name, _ in commonest]) + "..." * (len(tally.names) > 5)
            yield f"{tally.counts[-1]:,} of {tally.rows:,} rows have new or rare levels: {names}"
        shares = tally.counts[:-1] / tally.rows
        gains = shares - usual[:-1]
        if len(gains) and self.is_shift(gains.max(), tally.rows):
            k = gains.argmax()
            yield f"{shares[k]:.0%} of it is {self.profile.names[k]!r}, against {usual[k]:.0%}"


class _WordMonitor(_Monitor[WordProfile]):
    def count(self, table: Table) -> _Tally:
        """Count the rows with no known word."""
        rule, vocabulary, _ = self.profile
        rows = np.arange(len(table))
        words = TableCells(table).word_frequencies(self.column, rule, vocabulary, rows)
        return _Tally(len(table), np.array([np.count_nonzero(np.diff(words.indptr) == 0)]))

    def findings(self, tally: _Tally) -> Iterator[str]:
        share = tally.counts[0] / tally.rows
        usual = self.profile.wordless_share
        if share > usual + _LARGE and self.is_excess(tally.counts[0], tally.rows, usual):
            yield f"{share:.0%} of its rows have no known word, against {usual:.0%}"


_MONITORS: dict[type, type[_Monitor]] = {
    CurveTerm: _CurveMonitor,
    NumberProfile: _NumberMonitor,
    LevelProfile: _LevelMonitor,
    WordProfile: _WordMonitor,
}
