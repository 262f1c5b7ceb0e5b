"""Smoothness is chosen by the evidence: the likelihood with the coefficients integrated out.

An atom's prior variance v is a sum over its term's *components*, each a scale times a fixed
spectrum. Let s be the curvature that the other atoms leave to it, and q the slope toward it of the
fit without it (Tipping and Faul, 2003). Its share of the log evidence is then

    (q**2 v / (1 + v s) - log(1 + v s)) / 2.

The scales follow the fixed point of Fellner and Schall (Wood and Fasiolo, 2017).
"""

import numpy as np
from scipy import sparse

from separatrix.runtime.arrays import Array, Floats, Indices

# A scale is drawn toward the usual one of its kind, as if by this many degrees of freedom. That
# keeps the luckiest of many useless columns from being fitted to their noise.
_POOLING = 0.8
_SWEEPS = 2
_LEAST_FACTOR, _MOST_FACTOR = 0.1, 4.0  # The steps are bounded, as atoms are not independent.


def log_evidence(slopes: Array, curvatures: Array, variances: Array) -> Array:
    """Return each atom's share, over that of a model without it."""
    strengths = variances * curvatures
    return (slopes**2 * variances / (1 + strengths) - np.log(1 + strengths)) / 2


def better_scales(
    scales: Floats, spectra: sparse.csr_array, kinds: Indices, slopes: Floats, curvatures: Floats
) -> Floats:
    """Return scales of more evidence. `spectra` is by component and atom."""
    for _ in range(_SWEEPS):
        shrinkage = 1 / (1 + (scales @ spectra)[:, None] * curvatures)
        squares = scales**2 * (spectra @ ((slopes * shrinkage) ** 2).sum(axis=1))
        freedom = scales * (spectra @ (curvatures * shrinkage).sum(axis=1)) + 1e-300
        own, votes = squares / freedom + 1e-300, np.minimum(freedom, 1.0)
        usual = np.bincount(kinds, votes * own)[kinds] / np.bincount(kinds, votes)[kinds]
        # A term that stands far out from its prior escapes the pull, however little it has used.
        pull = _POOLING / (np.maximum(freedom, squares / scales) + _POOLING)
        wanted = own ** (1 - pull) * usual**pull
        scales = wanted.clip(_LEAST_FACTOR * scales, _MOST_FACTOR * scales)
    return scales


def damped(moves: Floats, last: Floats) -> Floats:
    """Limit the moves of the scales' logarithms by the last ones, which are NaN if there were none.

    Terms that see the same signal all take it up, and then all give it back. So a move that turns
    around goes at most half of the way.
    """
    most = np.where(moves * last < 0, np.abs(last) / 2 + 0.1, 2 * np.abs(last) + 0.7)
    return np.sign(moves) * np.fmin(np.abs(moves), most)
