"""Pairs of columns are screened by the evidence for a surface in what the model has left over.

Each column offers its smoothest few atoms. Two Gram matrices of those then give the slope and the
curvature of every product of two, and so the evidence for every pair under a few priors.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.solvers.additive.evidence import log_evidence

# An atom's variance falls as this power of its frequency: on a smooth surface, and on a rough one.
_DECAYS = np.array([2.5, 1.0]).repeat(7)
_SIZES = np.tile(4.0 ** np.arange(-1, 6), 2)  # over the variance that all the rows could measure


class Screened(NamedTuple):
    first: int
    second: int
    scale: float
    is_rough: bool


class Residuals(NamedTuple):
    """These are by row and output, for a loss at a dispersion of 1."""

    slopes: Floats
    curvature: Floats
    variances: Floats  # of the slopes


def least_evidence(n_candidates: int, n_found: int) -> float:
    """Return the log evidence that one more pair needs.

    The first must stand out from the luckiest of many. Each that is found makes others likelier.
    """
    return max(0.0, math.log(n_candidates / (1 + n_found)) + 2 - min(2 * math.log1p(n_found), 4))


def screen(
    atoms: Array,
    owners: Indices,
    frequencies: Floats,
    residuals: Residuals,
    is_open: Mask,
    n_found: int,
    most: int,
) -> list[Screened]:
    """Return the best pairs among those that are open, of which none merely repeats another.

    `atoms` is by atom and row, in single precision, and sorted by the columns that own them.
    """
    slopes = np.array(residuals.slopes.T, np.float32, order="C")
    freedom, squares = max(len(slopes) - 1, 1) / len(slopes), atoms * atoms
    products = np.array([(atoms * own) @ atoms.T for own in slopes], np.float64)
    noise = np.sqrt(residuals.variances.T / freedom).astype(np.float32)
    curvatures = np.array([(tile := squares * own) @ tile.T for own in noise], np.float64)
    scales = _SIZES / (residuals.variances.sum() / len(slopes) + 1e-300)
    spectra = {decay: np.outer(frequencies, frequencies) ** -decay for decay in set(_DECAYS)}
    members = np.eye(len(is_open))[owners]

    def by_pair(scale: float, decay: float) -> Floats:
        shares = log_evidence(products, curvatures, scale * spectra[decay]).sum(axis=0)
        return freedom * members.T @ shares @ members

    evidence = np.array([*map(by_pair, scales, _DECAYS, strict=True)])
    priors, best = evidence.argmax(axis=0), np.where(is_open, evidence.max(axis=0), 0.0)
    count, found = int(is_open.sum()) + n_found, list[Screened]()
    for cell in np.argsort(-best, axis=None, kind="stable")[: 3 * most]:
        first, second = divmod(int(cell), len(best))
        needed = least_evidence(max(count, 1), n_found + len(found))
        if len(found) == most or best[first, second] <= needed:
            break
        down, across = (slice(*np.searchsorted(owners, [k, k + 1])) for k in (first, second))
        prior, own = priors[first, second], curvatures[:, down, across]
        variances = scales[prior] * spectra[_DECAYS[prior]][down, across]
        left = ((atoms[down] * slopes[:, None]) @ atoms[across].T).astype(np.float64)
        if freedom * log_evidence(left, own, variances).sum() <= needed:
            continue
        found.append(Screened(first, second, scales[prior], _DECAYS[prior] < 2))
        # Taking its fit out of the slopes leaves little for a pair of nearly the same columns.
        coef = left * variances / (1 + variances * own)
        change = ((coef.astype(np.float32) @ atoms[across]) * atoms[down]).sum(axis=1)
        pull = change * residuals.curvature.T
        slopes -= pull * (left * coef).sum() / ((pull * change).sum() + (coef**2 / variances).sum())
    return found
