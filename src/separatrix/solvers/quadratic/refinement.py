"""The gradient of squared error in twice the precision, from X exactly as it was given.

Where columns are nearly collinear, the gradient at a good fit is all cancellation. Carrying each
sum's rounding error beside it lets a few more steps reach the exact solution of the float64 data.
"""

from collections.abc import Callable

import numpy as np

from separatrix.design import Design
from separatrix.objective.losses import Squared
from separatrix.runtime.arrays import Floats
from separatrix.runtime.compile import kernel
from separatrix.runtime.deferred import total
from separatrix.runtime.intrinsics import rounded
from separatrix.runtime.precision import add_product
from separatrix.runtime.threads import in_parallel, slices

_MOST_STEPS = 12


def refine(
    design: Design,
    y: Floats,
    weights: Floats,
    l2: Floats,
    coef: Floats,
    inverse: Callable[[Floats], Floats],
    is_exact: bool,
) -> tuple[Floats, float, int]:
    """Improve one target's column of coefficients. Return it, its relative gap, and the steps.

    Unless `is_exact`, the gradient is an ordinary one, which takes a tenth of the time.
    """
    raw, last, steps = design.to_raw(coef), np.inf, 0
    # Coefficients in float64 cannot place the predictions closer than this.
    noise = 1e-15 * (design.raw_max_abs @ np.abs(raw[:, 0]))
    blur = float(noise**2 * weights.sum() + 1e-30 * (weights @ y**2)) + 1e-300
    while (steps := steps + 1) < _MOST_STEPS:
        loss, gradient = total(_gradient, design, y, weights, raw[:, 0], is_exact)
        gradient = gradient[:, None] + l2 * raw
        step = design.to_raw(change := -inverse(gradient))
        decrease = -float(np.vdot(gradient, change)) / 2
        gap = max(abs(decrease) - blur, 0.0) / (loss + float(np.vdot(l2 * raw, raw)) / 2 + blur)
        if not decrease < last / 2:
            break
        raw, last = raw + step, decrease
        if gap <= 1e-10 and (np.abs(step) <= 1e-9 * np.abs(raw)).all():
            break
    return raw, float(gap), steps


def _gradient(
    design: Design, y: Floats, weights: Floats, raw: Floats, is_exact: bool
) -> tuple[float, Floats]:
    """The loss, and its gradient in the centred coefficients."""
    if not (is_exact and isinstance(y, np.ndarray)):  # a device has only float64
        found = design.differentiate(Squared(), y, weights, design.from_raw(raw[:, None]))
        return found[0], found[1][:, 0]
    centre = np.zeros(design.width)
    if design.centre is not None:
        centre[:-1] = design.centre

    def block_sums(part: slice) -> Floats:
        sums = np.zeros((2, design.width + 1))
        _accumulate(design.raw_rows(design.all_rows[part]), y[part], weights[part], raw, sums)
        return sums

    parts = np.array(in_parallel(block_sums, slices(design.n_rows, 2**19 // design.width)))
    whole = np.empty(design.width + 1)
    _combine(parts, centre, whole)
    return float(whole[-1]), whole[:-1]


@kernel
def _accumulate(X: Floats, y: Floats, weights: Floats, coef: Floats, sums: Floats) -> None:
    for i in range(len(X)):
        high, low = -y[i], 0.0
        for j in range(len(coef)):
            high, low = add_product(high, low, X[i, j], coef[j])
        sums[0, -1] += weights[i] * rounded(high + low) ** 2 / 2
        high, low = add_product(0.0, weights[i] * low, weights[i], high)
        for j in range(len(coef)):
            sums[0, j], sums[1, j] = add_product(
                sums[0, j], sums[1, j] + X[i, j] * low, X[i, j], high
            )


@kernel
def _combine(parts: Floats, centre: Floats, out: Floats) -> None:
    last = len(centre) - 1
    for j in range(len(out)):
        high = low = 0.0
        for part in parts:
            high, low = add_product(high, low + part[1, j], part[0, j], 1.0)
            if j < last:
                high, low = add_product(
                    high, low - centre[j] * part[1, last], -centre[j], part[0, last]
                )
        out[j] = rounded(high) + rounded(low)
