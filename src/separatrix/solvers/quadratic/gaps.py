"""Bounds on a lasso's gap that allow for the rounding of its sums.

For any residuals `t`, whose gradient is `-X' t`, the gap is at most

    |y - X coef - t|^2 / 2 + (penalty + conjugate + gradient . coef).
"""

from typing import NamedTuple

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import Gaps, penalty_gaps, share_of
from separatrix.solvers.linalg.factors import factorise_with_condition
from separatrix.solvers.quadratic.continuation import Steps
from separatrix.solvers.quadratic.orthogonal import Residuals


class Scales(NamedTuple):
    """The weighted lengths that rounding errors follow, for some columns and the targets."""

    columns: Floats  # as they were summed
    raw_columns: Floats  # as they came, with any offset
    targets: float
    raw_targets: float
    n_terms: int  # in a sum

    def of_sums(self, values: Floats) -> Floats:
        """Return the error of the residuals, as the sums know them, for each row of values."""
        return roundoff(self.n_terms) * (self.targets + np.abs(values) @ self.columns)

    def of_model(self, values: Floats) -> Floats:
        """Return that error, with the rounding of the returned intercept."""
        raw = self.raw_targets + np.abs(values) @ self.raw_columns
        return self.of_sums(values) + roundoff(0) * raw


def gap_by_gram(
    scales: Scales, penalty: ElasticNetPenalty, values: Floats, gradient: Floats, squares: float
) -> float:
    """Return a bound by the model's own residuals, whose `squares` came from the Gram matrix."""
    if penalty.is_free.any():
        return 1.0
    errors, (least, most) = scales.columns * scales.of_sums(values), _range(scales, values, squares)
    share, excess = penalty.fenchel_gap(values[:, None], gradient[:, None], errors[:, None])
    excess += ((1 - share) * most**0.5 + scales.of_model(values)) ** 2 / 2
    return share_of(float(excess), least / 2 + penalty.value(values[:, None]), scales.n_terms)


def gap_by_curvature(
    scales: Scales,
    penalty: ElasticNetPenalty,
    values: Floats,
    gradient: Floats,
    squares: float,
    gram: Floats,
    is_free: Array,
) -> float:
    """Return a bound by strong convexity, which needs no penalty but independent columns.

    It holds among the free coefficients, with the others kept as they are.
    """
    used = np.flatnonzero(is_free)
    pulls = np.abs(penalty.balancing(values[:, None], gradient[:, None])[:, 0] - gradient)
    if not len(used) or np.delete(pulls, used).any():
        return 1.0
    hessian = gram[np.ix_(used, used)] + np.diag(penalty.l2[used, 0])
    condition = factorise_with_condition(hessian)[1]
    if not condition < 1e12:
        return 1.0
    pulls = (pulls + scales.columns * scales.of_sums(values))[used] / np.sqrt(hessian.diagonal())
    excess = (np.sqrt(2 * condition) * np.linalg.norm(pulls) + scales.of_model(values)) ** 2 / 2
    objective = _range(scales, values, squares)[0] / 2 + penalty.value(values[:, None])
    return share_of(float(excess), objective, scales.n_terms)


def gaps_along_path(
    scales: Scales, steps: Steps, factors: Floats, l1: Floats, weakest: float
) -> Floats:
    """Return the steps' gaps, widened for the rounding of each pull and of the intercept.

    `weakest` is the largest ratio of any column's length to its L1 strength.
    """
    errors, floor = scales.of_sums(steps.values), roundoff(scales.n_terms)
    least = np.maximum(factors * (np.abs(steps.values) @ l1), steps.objectives - errors**2 / floor)
    moved = scales.of_model(steps.values) ** 2 / (least + 1e-300)
    return steps.gaps + 2 * weakest * errors / factors + moved + floor


def _range(scales: Scales, values: Floats, squares: float) -> tuple[float, float]:
    error = float(scales.of_sums(values)) ** 2 / roundoff(scales.n_terms)
    return max(squares - error, 0.0), squares + error


def gaps_by_residuals(
    scales: Scales,
    penalty: ElasticNetPenalty,
    values: Floats,
    misses: Floats,
    X: Floats,
    blur: Floats,
    residuals: Residuals,
) -> Gaps:
    """Return the gaps by residuals that were solved for.

    `misses` are `y - X values` as computed, and `blur` is the length of each column's rounding.
    """
    whole, column = residuals.within + residuals.beyond, values[:, None]
    length, noise = float(np.linalg.norm(whole)), float(scales.of_model(values))
    distance = float(np.linalg.norm(misses - whole)) + noise
    errors = length * blur
    objective = max(length - distance, 0.0) ** 2 / 2 + penalty.value(column)
    is_loose = bool(penalty.is_free.any())
    if penalty.is_costless:  # an exact fit is right if its errors are down to rounding
        distance = max(distance - 2 * noise - 10 * float(blur @ np.abs(values)), 0.0)
        objective = max(objective, noise**2)
    bound, estimate = (
        share_of(excess + ((1 - share) * length + distance) ** 2 / 2, objective, scales.n_terms)
        for share, excess in penalty_gaps(penalty, column, -(whole @ X)[:, None], errors[:, None])
    )
    return Gaps(np.inf if is_loose or penalty.is_costless else bound, estimate)
