"""Whether spellings that differ only in case, as AA and Aa or Leeds and LEEDS, are one level.

They are, unless the target differs among them by more than chance and the other columns explain.
"""

from collections import Counter

import numpy as np
from scipy import stats

from separatrix.estimators.least_squares.ridge import Ridge
from separatrix.io.kinds import LEFT_OUT, Kind
from separatrix.io.spelling import listed
from separatrix.io.table import Column, Table
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.encoding import Apart, encode, learn_terms
from separatrix.tabular.targets import Target
from separatrix.terms.base import Term

_CHANCE = 1e-3  # of parting the spellings of one level, in a column
_FEWEST_ROWS = 3  # of a spelling
_MOST_ROWS, _MOST_CLASSES = 50_000, 10


def settle_case(
    table: Table, kinds: list[Kind], target: Target, rows: Indices
) -> tuple[list[Kind], Apart]:
    """The levels whose case matters, and the kinds: a column may turn out to be constant."""
    columns = [table.find(kind.name) for kind in kinds if kind.kind == "category"]
    mixed = [each for each in columns if len(each.cased_levels.keys) > len(each.levels.keys)]
    if not mixed:
        return kinds, {}
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])
    misses = _unexplained(table, kinds, target, sample)
    apart = {each.name: _differing(each, misses, sample) for each in mixed}
    for column in mixed:
        _note(table, column, apart[column.name])
    flat = {c.name for c in mixed if not np.ptp(c.levels_with(apart[c.name]).codes[rows])}
    return [Kind(k.name, LEFT_OUT, "constant") if k.name in flat else k for k in kinds], apart


def apart_in(terms: list[Term]) -> Apart:
    """Return the levels whose letter case mattered when these terms were learned."""
    counts = {t.column: Counter(map(str.casefold, keys)) for t in terms if (keys := t.level_keys())}
    return {name: frozenset(k for k in own if own[k] > 1) for name, own in counts.items()}


def _note(table: Table, column: Column, apart: frozenset[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for key in column.cased_levels.keys:
        spellings.setdefault(key.casefold(), []).append(repr(key))
    for is_apart, verdict in (
        (True, "are separate levels, since the target differs among them"),
        (False, "were read as one level"),
    ):
        if sets := [v for k, v in spellings.items() if len(v) > 1 and (k in apart) == is_apart]:
            others = f"; likewise for {len(sets) - 1:,} more" * (len(sets) > 1)
            table.note(
                f"In {column.name!r}, {listed(sets[0], 4)} differ only in letter case, and "
                f"{verdict}{others}."
            )


def _unexplained(table: Table, kinds: list[Kind], target: Target, rows: Indices) -> Floats:
    """The ranks of a rough model's errors, which no outlier can sway."""
    y = target.values[rows, None]
    if target.classes is not None:
        commonest = np.argsort(-np.bincount(y[:, 0]), kind="stable")
        y = 1.0 * (y == commonest[: min(len(commonest) - (len(commonest) == 2), _MOST_CLASSES)])
    terms = learn_terms(table, [k for k in kinds if k.kind != "text"], rows, False, {})
    if 0 < sum(term.width for term in terms) < len(rows) / 2:
        X = encode(terms, table, rows)
        y = y - Ridge().fit(X, y).predict(X).reshape(y.shape)
    return stats.rankdata(np.round(y / (np.abs(y).max() or 1), 9), axis=0)


def _differing(column: Column, ranks: Floats, rows: Indices) -> frozenset[str]:
    """By Kruskal and Wallis's test within each level, and then over the remaining levels as one."""
    spelling = column.cased_levels.codes[rows]
    is_common = np.bincount(spelling)[spelling] >= _FEWEST_ROWS
    spelling, level = spelling[is_common], column.levels.codes[rows][is_common]
    keys, ranks = np.array(column.levels.keys, object), ranks[is_common]
    firsts = np.unique(spelling, return_index=True)[1]
    freedom = np.bincount(level[firsts], minlength=len(keys)) - 1
    tested = np.flatnonzero(freedom > 0)
    if not len(tested):
        return frozenset()

    def means(groups: Array, values: Floats) -> Floats:
        return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

    def statistic(values: Floats) -> Floats:
        values = values - means(level, values)
        between, total = (
            np.bincount(level, v**2)[tested] for v in (means(spelling, values), values)
        )
        return (np.bincount(level)[tested] - 1) * between / np.where(total > 1e-9, total, np.inf)

    found, freedom = np.array([statistic(each) for each in ranks.T]), freedom[tested]
    chance = _CHANCE / len(found)
    is_apart = stats.chi2.sf(found.max(axis=0), freedom) < chance / len(tested)
    if stats.chi2.sf(found[:, ~is_apart].sum(axis=1).max(), freedom[~is_apart].sum()) < chance:
        is_apart[:] = True
    return frozenset(keys[tested[is_apart]])
