"""Spellings that differ only in case, such as AA and Aa or Leeds and LEEDS, may be one level.

They are, unless the target differs among them by more than chance and the other columns explain.
"""

import numpy as np
from scipy import stats

from separatrix.estimators.least_squares.ridge import Ridge
from separatrix.io.kinds import LEFT_OUT, Kind
from separatrix.io.spelling import listed
from separatrix.io.table import Column, Table
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.encoding import Apart, encode, learn_terms
from separatrix.tabular.examples import Examples
from separatrix.tabular.targets import Target

_SIGNIFICANCE = 1e-3  # This bounds the risk of splitting one level, in each column.
_FEWEST_ROWS = 3  # A rarer spelling is not tested.
_MOST_ROWS, _MOST_CLASSES = 50_000, 10


def settle_case(examples: Examples, kinds: list[Kind], rows: Indices) -> tuple[list[Kind], Apart]:
    """Return the kinds, as a column may prove constant, and the levels whose case matters."""
    table, target = examples.table, examples.target
    columns = [table.find(kind.name) for kind in kinds if kind.kind == "category"]
    mixed = [each for each in columns if len(each.cased_levels.keys) > len(each.levels.keys)]
    if not mixed:
        return kinds, {}
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])
    ranks = _residual_ranks(table, kinds, target, sample)
    apart = {each.name: _differing(each, ranks, sample) for each in mixed}
    for column in mixed:
        _note(table, column, apart[column.name])
    flat = {c.name for c in mixed if not np.ptp(c.levels_with(apart[c.name]).codes[rows])}
    return [Kind(k.name, LEFT_OUT, "constant") if k.name in flat else k for k in kinds], apart


def _note(table: Table, column: Column, apart: frozenset[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for key in column.cased_levels.keys:
        spellings.setdefault(key.casefold(), []).append(repr(key))
    separate = "are separate levels, since the target differs among them"
    for is_apart, verdict in ((True, separate), (False, "were read as one level")):
        if sets := [v for k, v in spellings.items() if len(v) > 1 and (k in apart) == is_apart]:
            others = f"; likewise for {len(sets) - 1:,} more" * (len(sets) > 1)
            found = f"In {column.name!r}, {listed(sets[0], 4)} differ only in letter case"
            table.note(f"{found}, and {verdict}{others}.")


def _residual_ranks(table: Table, kinds: list[Kind], target: Target, rows: Indices) -> Floats:
    """Return the ranks of a rough model's errors, which no outlier can sway."""
    y = target.values[rows, None]
    if target.classes is not None:
        commonest = np.argsort(-np.bincount(y[:, 0]), kind="stable")
        y = 1.0 * (y == commonest[: min(len(commonest) - (len(commonest) == 2), _MOST_CLASSES)])
    terms = learn_terms(table, [k for k in kinds if k.kind != "text"], rows, 2, {})
    if 0 < sum(term.width for term in terms) < len(rows) / 2:
        X = encode(terms, table, rows)
        y = y - Ridge().fit(X, y).predict(X).reshape(y.shape)
    return stats.rankdata(np.round(y / (np.abs(y).max() or 1), 9), axis=0)


def _differing(column: Column, ranks: Floats, rows: Indices) -> frozenset[str]:
    """Return the levels to split, by Kruskal-Wallis tests within each and then over the rest."""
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
        between = np.bincount(level, means(spelling, values) ** 2)[tested]
        total = np.bincount(level, values**2)[tested]
        return (np.bincount(level)[tested] - 1) * between / np.where(total > 1e-9, total, np.inf)

    found, freedom = np.array([statistic(each) for each in ranks.T]), freedom[tested]
    alpha = _SIGNIFICANCE / len(found)
    is_apart = stats.chi2.sf(found.max(axis=0), freedom) < alpha / len(tested)
    if stats.chi2.sf(found[:, ~is_apart].sum(axis=1).max(), freedom[~is_apart].sum()) < alpha:
        is_apart[:] = True
    return frozenset(keys[tested[is_apart]])
