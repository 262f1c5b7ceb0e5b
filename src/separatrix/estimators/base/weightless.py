"""Coefficients for the classes whose rows all have zero weight.

Such a class keeps its column, since ensembles match their members' columns by position. It is never
predicted, and the other classes score as if its rows were absent.
"""

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Mask
from separatrix.solvers.problem import Certificate

ABSENT = -40.0  # Beside the other classes' scores, this gives a probability that rounds to zero.
CONSTANT = Certificate(True, 0.0, True, "constant", 0)


def suppress_weightless(coef: Floats, intercept: Floats, has_weight: Mask) -> tuple[Floats, Floats]:
    """Return coefficients that put each weightless class below the others' mean score.

    They have a row for each class; or one, for the second of two.
    """
    if has_weight.all():
        return coef, intercept
    if has_weight.sum() == 1:
        levels = np.where(has_weight, -ABSENT, ABSENT)
        return np.zeros(coef.shape), levels[-len(coef) :]
    return (
        np.where(has_weight[:, None], coef, coef[has_weight].mean(axis=0)),
        np.where(has_weight, intercept, np.minimum(intercept[has_weight].mean(), 0) + ABSENT),
    )


def are_suppressed(coef: Floats, intercept: Floats) -> Mask:
    """Return whether each class has the coefficients that `suppress_weightless` would give it."""
    if len(intercept) == 1:
        return np.array([-intercept[0], intercept[0]] if not coef.any() else [0, 0]) == ABSENT
    is_lowest = intercept == intercept.min()
    if intercept.min() > ABSENT or is_lowest.all():
        return np.zeros(len(intercept), bool)
    pairs = zip(suppress_weightless(coef, intercept, ~is_lowest), (coef, intercept), strict=True)
    return is_lowest & all(np.allclose(*pair, rtol=1e-9, atol=0) for pair in pairs)


def for_every_class(
    coef: Floats, intercept: Floats, has_weight: Mask, is_joint: bool
) -> tuple[Floats, Floats]:
    """Return coefficients for all the classes, from a fit to the ones that have weight.

    In a joint model only the differences between scores count, so two classes halve theirs.
    """
    if has_weight.all():
        return coef, intercept
    rows = np.column_stack([coef, intercept])
    whole = np.zeros((len(has_weight), rows.shape[1]))
    if has_weight.sum() == 2:
        whole[has_weight] = np.vstack([-rows, rows]) / (2 if is_joint else 1)
    elif has_weight.sum() > 2:
        whole[has_weight] = rows
    whole = whole[len(whole) == 2 :]
    return suppress_weightless(whole[:, :-1], whole[:, -1], has_weight)


def widened(scores: Floats, classes: Array, n_classes: int, absent: float) -> Floats:
    """Return the scores with a column of `absent` for each class that training did not have."""
    if len(classes) == n_classes:
        return scores
    whole = np.full((len(scores), n_classes), absent)
    whole[:, classes] = scores * [-0.5, 0.5] if len(classes) == 2 else scores
    return whole
