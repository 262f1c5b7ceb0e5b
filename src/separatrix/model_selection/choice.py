"""The one-standard-error rule, and the check of whether a grid was wide enough."""

import math
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from separatrix.runtime.arrays import Floats

# +1 where a larger value makes a more flexible model, and -1 where it makes a simpler one.
FLEXIBILITY = {"C": 1, "gamma": 1, "degree": 1, "n_components": 1, "max_depth": 1}
FLEXIBILITY |= {"alpha": -1, "epsilon": -1, "n_neighbors": -1, "l1_ratio": -1}
# No grid can go past these.
_LIMITS = {"l1_ratio": (0, 1), "n_neighbors": (1,), "degree": (1,), "n_components": (1,)}

Grid = list[dict[str, Any]]


class GridEdgeWarning(UserWarning):
    """The best value was the grid's least or greatest, so a better one may lie beyond it."""


def _own_name(key: str) -> str:
    return key.rpartition("__")[2]


def _is_ordered(key: str, value: object) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and _own_name(key) in FLEXIBILITY


def fill_in(estimator: BaseEstimator, grid: Grid) -> Grid:
    """Return the grid with the values that it omits, and with no limit on depth as infinity."""
    keys, found = {key for parameters in grid for key in parameters}, []
    for parameters in grid:
        if parameters.keys() != keys:
            own = clone(estimator).set_params(**clone(parameters, safe=False)).get_params()
            omitted = {key: own[key] for key in keys & own.keys() if not hasattr(own[key], "fit")}
            parameters = omitted | parameters
        unlimited = (key for key, value in parameters.items() if value is None)
        depths = (key for key in unlimited if _own_name(key) == "max_depth")
        found.append(parameters | dict.fromkeys(depths, math.inf))
    return found


def _agree(a: dict[str, Any], b: dict[str, Any], besides: set[str]) -> bool:
    """Return whether two candidates set the same parameters, all but `besides` to equal values."""
    return a.keys() == b.keys() and all(
        _is_ordered(key, b[key])
        if key in besides
        else a[key] is b[key] or (np.isscalar(a[key]) and np.isscalar(b[key]) and a[key] == b[key])
        for key in a
    )


def check_has_order(grid: Grid) -> None:
    if not any(_is_ordered(*item) for parameters in grid for item in parameters.items()):
        raise ValueError(
            "refit='one_se' needs a parameter that orders the models from simple to flexible: one "
            f"of {', '.join(FLEXIBILITY)}. Otherwise pass a function as refit."
        )


def simplest_within_one_error(grid: Grid, scores: Floats) -> int:
    """Return the simplest good candidate, from scores by candidate and fold.

    Only those that differ from the best in ordered parameters alone are compared with it.
    """
    means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
    best, folds = int(means.argmax()), scores.shape[1]
    if folds < 2 or not np.isfinite(scores[best]).all():
        return best
    threshold = means[best] - scores[best].std(ddof=1) / math.sqrt(folds)
    ordered = {key for key, value in grid[best].items() if _is_ordered(key, value)}
    peers = [k for k, each in enumerate(grid) if _agree(grid[best], each, ordered)]
    flexibility = np.zeros(len(peers))
    for key in sorted(ordered):
        values = [FLEXIBILITY[_own_name(key)] * grid[k][key] for k in peers]
        ranks = np.unique(values, return_inverse=True)[1]
        flexibility += ranks / ranks.max(initial=1)
    good = [(flexibility[i], -means[k], k) for i, k in enumerate(peers) if means[k] >= threshold]
    return min(good)[2]


def edges(grid: Grid, means: Floats, best: int) -> dict[str, str]:
    """Return the parameters whose best value is the "least" or "greatest" of three or more.

    A tie with the next value does not count: the scores have stopped rising.
    """
    found = {}
    for key, value in grid[best].items():
        if not _is_ordered(key, value) or value in (0, math.inf, *_LIMITS.get(_own_name(key), ())):
            continue
        line = {row[key]: means[k] for k, row in enumerate(grid) if _agree(grid[best], row, {key})}
        values = sorted(line)
        for end, inner, side in ((0, 1, "least"), (-1, -2, "greatest")):
            if len(values) > 2 and value == values[end] and means[best] > line[values[inner]]:
                found[key] = side
    return found


def describe_edges(parameters: dict[str, Any], found: dict[str, str]) -> str:
    each = (f"{key}={parameters[key]:g} is the {side} tried" for key, side in found.items())
    return f"The best value lies on the grid's edge: {'; '.join(each)}. Try values beyond it."
