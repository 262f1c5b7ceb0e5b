"""These functions turn raw scores into the probabilities of classes."""

import numpy as np
from scipy.special import log_expit

from separatrix.objective.softmax import log_softmax, normalised_exp
from separatrix.runtime.arrays import Array, Floats, Values
from separatrix.runtime.compile import helper, kernel
from separatrix.runtime.intrinsics import sigmoid, softplus


def probabilities(scores: Floats, one_vs_rest: bool) -> Floats:
    """Return a column for each class. The likeliest class is always the one with the best score."""
    if not isinstance(scores, np.ndarray):
        return np.exp(log_probabilities(scores, one_vs_rest))
    n_rows, outputs = scores.shape
    out = np.empty((n_rows, max(2, outputs)))
    if outputs == 1:
        _two_classes(scores, out)
    else:
        _many_classes(scores, one_vs_rest, out)
    return out


def log_probabilities(scores: Floats, one_vs_rest: bool) -> Floats:
    """Return logarithms that are finite and exact, however confident the model."""
    if scores.shape[1] == 1:
        return log_expit(scores * [-1, 1])
    return log_softmax(log_expit(scores) if one_vs_rest else scores)


def clipped_probabilities(scores: Floats, is_possible: Array) -> Floats:
    """Return the modified Huber loss's probabilities, from scores clipped to [-1, 1].

    If every class of a row gets zero, the possible ones share it equally.
    """
    scores = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
    shares = (scores.clip(-1, 1) + 1) * is_possible
    shares[~shares.any(axis=1)] = is_possible
    shares /= shares.sum(axis=1, keepdims=True)
    best = scores.argmax(axis=1)
    tied = np.flatnonzero(shares.argmax(axis=1) != best)
    shares[tied, best[tied]] = _just_above(shares[tied, best[tied]])
    return shares


@helper
def _just_above(probability: Values) -> Values:
    """Return a slightly larger probability, to break a tie that only rounding made."""
    return probability * (1 + 2.3e-16)


@kernel
def _two_classes(scores: Floats, out: Floats) -> None:
    for i in range(len(scores)):
        score = scores.flat[i]
        first, second = sigmoid(-score), sigmoid(score)
        out.flat[2 * i] = first
        out.flat[2 * i + 1] = _just_above(first) if score > 0 and second <= first else second


@kernel
def _many_classes(scores: Floats, one_vs_rest: bool, out: Floats) -> None:
    for i in range(len(scores)):
        row, best = out[i], 0
        for k in range(len(row)):
            row[k] = -softplus(-scores[i, k]) if one_vs_rest else scores[i, k]
            best = k if scores[i, k] > scores[i, best] else best
        normalised_exp(row, row)
        for k in range(len(row)):
            if scores[i, k] < scores[i, best] and row[k] >= row[best]:
                row[best] = _just_above(row[k])
