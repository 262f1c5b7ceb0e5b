"""One-against-one voting turns a score for each pair of classes into one for each class.

Pairs go (0, 1), (0, 2), ... (1, 2), ..., and a positive score favours the first of the two.
"""

from functools import cache

import numpy as np
from scipy.special import expit

from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import kernel

LEAST_ODDS = 1e-7  # This keeps the coupling's linear system well conditioned.


@cache
def class_pairs(n_classes: int) -> tuple[Indices, Indices]:
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def votes(scores: Floats, n_classes: int) -> Floats:
    """Return each class's wins, plus under a third of a win for its summed scores to break ties."""
    wins, sums = np.zeros((2, len(scores), n_classes))
    _count(np.ascontiguousarray(scores), wins, sums)
    return wins + sums / (3 * (np.abs(sums) + 1))


@kernel
def _count(scores: Floats, wins: Floats, sums: Floats) -> None:
    for row in range(len(scores)):
        pair = 0
        for first in range(wins.shape[1]):
            for second in range(first + 1, wins.shape[1]):
                score = scores[row, pair]
                wins[row, first] += score >= 0
                wins[row, second] += score < 0
                sums[row, first] += score
                sums[row, second] -= score
                pair += 1


def exclusions(n_support: Array) -> Floats:
    """Return what the coupling adds to its diagonal, to leave out each class of no weight."""
    return 1e16 * (n_support == 0) * n_support.any()


def coupled_log_probabilities(log_odds: Floats, n_support: Array) -> Floats:
    """Return the logs of the p that best agree with each pair's r (Wu, Lin and Weng, 2004).

    They minimise the sum of (r[j, i] p[i] - r[i, j] p[j])^2, given that they sum to one.
    """
    n_classes = len(n_support)
    (first, second), diagonal = class_pairs(n_classes), np.arange(n_classes)
    r = np.zeros((len(log_odds), n_classes, n_classes))
    r[:, first, second] = expit(log_odds).clip(LEAST_ODDS, 1 - LEAST_ODDS)
    r[:, second, first] = 1 - r[:, first, second]
    # Adding one to every entry makes the matrix definite, and only rescales the answer.
    matrix = 1 - r * r.transpose(0, 2, 1)
    matrix[:, diagonal, diagonal] += (r * r).sum(axis=1) + exclusions(n_support)
    p = np.linalg.solve(matrix, np.ones(n_classes)).clip(1e-16)
    return np.log(p / p.sum(axis=1, keepdims=True))
