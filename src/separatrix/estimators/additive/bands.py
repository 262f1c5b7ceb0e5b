"""A term's band must not vanish just because its variance was estimated as nothing.

A smooth curve has many atoms to tell its variance from, but a slope, a flag or a few levels do not.
When such a variance shrinks to nothing, the posterior claims to know that the effect is exactly
zero, though any effect within the noise would look the same. So errors come from a prior in which
each such scale is at least twice its own standard error.
"""

import numpy as np

from separatrix.estimators.additive.planning import Plan
from separatrix.runtime.arrays import Floats

_LONE_KINDS = {"levels", "missing", "spike", "straight", "trend"}
_ERRORS = 2.0


def cautious_precisions(plan: Plan, information: Floats) -> Floats:
    """Return the precisions that errors come from, given each atom's curvature in each output."""
    spectra = plan.prior.spectra
    # A scale's Fisher information at zero is half of this sum.
    squares = spectra.power(2) @ information[:-1].mean(axis=1) ** 2
    is_lone = np.array([each.kind in _LONE_KINDS for each in plan.prior.components]) & (squares > 0)
    least = (is_lone * _ERRORS * np.sqrt(2 / np.where(is_lone, squares, 1.0))) @ spectra
    return plan.precisions / np.maximum(1.0, plan.precisions * np.append(least, 0.0)[:, None])
