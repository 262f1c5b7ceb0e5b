"""A curve gets two more knots wherever the residuals show a jump between two that it has.

Within an interval, a curve is a ramp. The test is of a step at some row, less that ramp, and sums
over the rows in their order give it for every row at once.
"""

import math

import numpy as np

from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.additive.screening import Residuals

_MOST_JUMPS = 12
_MARGIN = 5.0  # A squared z-score must pass the luckiest of all those tried by this.


def find_jumps(knots: Floats, positions: Floats, residuals: Residuals, n_tried: float) -> Floats:
    """Return the values just below and just above each jump, in rows, the clearest first."""
    rows = np.flatnonzero(positions < len(knots) - 1)
    rows = rows[np.argsort(positions[rows])]
    places = positions[rows]
    fractions, intervals = np.modf(places)
    if not fractions.any():
        return np.empty((0, 2))
    ends = np.searchsorted(intervals, intervals, "right")
    starts = np.searchsorted(intervals, intervals)

    def sums(values: Floats, power: int) -> tuple[Floats, Floats]:
        """Return the sums of value times fraction**power: after each row, and in its interval."""
        running = np.cumsum(values[rows] * fractions[:, None] ** power, axis=0)
        before = np.vstack([np.zeros_like(running[:1]), running])
        return before[ends] - running, before[ends] - before[starts]

    slopes = sums(residuals.slopes, 0)[0] - sums(residuals.slopes, 1)[1]
    ones, ramps, squares = (sums(residuals.variances, power) for power in range(3))
    variances = ones[0] - 2 * ramps[0] + squares[1]
    scores = (slopes**2 / (variances.clip(0) + 1e-6 * ones[1] + 1e-300)).max(axis=1)
    following = np.minimum(np.append(places[1:], np.inf), intervals + 1)
    scores[following == places] = 0
    clear = np.flatnonzero(scores > 2 * math.log(n_tried) + _MARGIN)
    clear = clear[np.argsort(-scores[clear], kind="stable")]
    firsts = clear[np.sort(np.unique(intervals[clear], return_index=True)[1])][:_MOST_JUMPS]
    spans = [np.arange(starts[k], ends[k]) for k in firsts]
    best = [own[_split(fractions[own], rows[own], residuals)] for own in spans]
    sides = np.interp(np.r_[places[best], following[best]], np.arange(len(knots)), knots)
    # Rounding gives back the values as they were written, which the positions have blurred.
    values = np.array([float(f"{side:.13g}") for side in np.ravel(sides)]).reshape(2, -1).T
    return values[values[:, 0] < values[:, 1]]


def _split(fractions: Floats, rows: Indices, residuals: Residuals) -> int:
    """Return the row of an interval after which a step adds the most to any straight line.

    A ramp that cannot follow a jump is off at its ends too, which would mislead a step alone.
    """
    slopes, weights = residuals.slopes[rows], residuals.curvature[rows].mean(axis=1)
    line = np.c_[np.ones(len(rows)), fractions]
    inverse = np.linalg.pinv(line.T * weights @ line)
    overlaps = np.cumsum(line * weights[:, None], axis=0)
    pulls = np.cumsum(slopes, axis=0) - overlaps @ inverse @ (line.T @ slopes)
    sizes = overlaps[:, 0] - (overlaps @ inverse * overlaps).sum(axis=1)
    gains = (pulls**2).sum(axis=1) / (sizes.clip(0) + 1e-6 * weights.sum() + 1e-300)
    return int(np.where(np.diff(fractions, append=1) > 0, gains, -1).argmax())
