"""Find columns that were computed from others, as a square, a logarithm or an interaction is.

Such a column cannot change while the others stay equal. Only what a straight line leaves is
compared, so shifts and scales play no part, and columns that are merely correlated do not count.
"""

import numpy as np
from scipy.interpolate import BSpline

from separatrix.runtime.arrays import Floats, Mask

_UNEXPLAINED = 1e-3  # the most of a line's squared errors that a function may leave
_LEAST_CURVE = 1e-11  # of a column's variance; anything less is rounding
_MOST_PIECES, _PROBES, _MOST_PAIRS = 12, 8, 2000


def are_derived(X: Floats) -> Mask:
    """Return whether each column is a curve or a product of others, or has one among them."""
    found, varied = np.zeros(X.shape[1], bool), np.flatnonzero(np.ptp(X, axis=0) > 0)
    if len(varied) > 1:
        Z = X[:, varied] - X[:, varied].mean(axis=0)
        Z /= Z.std(axis=0)
        few = Z[:: 1 + len(Z) // max(300, 100_000 // len(varied))]
        found[varied] = _in_curves(few) | _in_products(Z)
    return found


def _in_curves(Z: Floats) -> Mask:
    """Return the columns of each pair of which one is a cubic spline of the other."""
    found, squares = np.zeros(Z.shape[1], bool), Z**2
    for i, x in enumerate(Z.T):
        knots = np.unique(np.quantile(x, np.linspace(0, 1, min(_MOST_PIECES, len(x) // 12) + 1)))
        if len(knots) < 2:
            continue
        spline = BSpline.design_matrix(x, np.pad(knots, 3, "edge"), 3).toarray()
        # A row that the spline can pass through by itself is no evidence.
        is_used = (_span(spline) ** 2).sum(axis=1) < 0.5
        line, curve = (_span(each * is_used[:, None]) for each in (np.vander(x, 2), spline))
        if is_used.sum() < 2 * curve.shape[1] or curve.shape[1] <= 2:
            continue
        total = is_used @ squares
        straight, curved = (total - ((Q.T @ Z) ** 2).sum(axis=0) for Q in (line, curve))
        is_curve = (straight > _LEAST_CURVE * total) & (curved < _UNEXPLAINED * straight)
        found |= is_curve
        found[i] |= is_curve.any()
    return found


def _in_products(Z: Floats) -> Mask:
    """Return the columns of each triple of which one is the others' product, after any shifts."""
    found, random = np.zeros(Z.shape[1], bool), np.random.default_rng(0)
    span = _span(np.column_stack([np.ones(len(Z)), Z]))
    if (freedom := len(Z) - span.shape[1]) < _PROBES:
        return found
    # A product within the columns' span is blind to probes outside it, which leaves few pairs.
    probes = random.normal(size=(_PROBES, len(Z)))
    probes -= probes @ span @ span.T
    outside = sum(((Z.T * probe) @ Z) ** 2 for probe in probes) / (_PROBES * freedom)
    sizes = _interaction_variances(Z)
    pairs = np.argwhere(np.triu((sizes > 1e-6) & (outside < 10 * _UNEXPLAINED * sizes), 1))
    for i, j in pairs[:_MOST_PAIRS]:
        linear = _span(np.column_stack([np.ones(len(Z)), Z[:, [i, j]]]))
        product = Z[:, i] * Z[:, j]
        product -= linear @ (product @ linear)
        left = len(Z) - ((linear.T @ Z) ** 2).sum(axis=0)
        explained = (product @ Z) ** 2 / (product @ product)
        is_product = (left > _LEAST_CURVE * len(Z)) & (explained > (1 - _UNEXPLAINED) * left)
        found |= is_product
        found[[i, j]] |= is_product.any()
    return found


def _interaction_variances(Z: Floats) -> Floats:
    """Return the variance of each pair's product, less what the two columns explain."""
    squares = Z**2
    correlations = Z.T @ Z / len(Z)
    skews = squares.T @ Z / len(Z)
    fourths = squares.T @ squares / len(Z)
    explained = skews**2 + skews.T**2 - 2 * correlations * skews * skews.T
    return fourths - correlations**2 - explained / np.maximum(1 - correlations**2, 1e-9)


def _span(columns: Floats) -> Floats:
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > 1e-10 * lengths[0]]
