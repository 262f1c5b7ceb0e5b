"""These bounds on a lasso's gap allow for the rounding of its sums.

For any residuals `t`, whose gradient is `-X' t`, the gap is at most

    |y - X coef - t|^2 / 2 + (penalty + conjugate + gradient . coef).
"""

from typing import NamedTuple

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Floats, Mask
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import Gaps, penalty_gaps, share_of
from separatrix.solvers.linalg.factors import factorise_with_condition
from separatrix.solvers.quadratic.orthogonal import Residuals


class Scales(NamedTuple):
    """Rounding errors follow these weighted lengths of some columns and of the targets."""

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


class GramFit(NamedTuple):
    """A lasso's values come with what the Gram matrix says of them."""

    scales: Scales
    penalty: ElasticNetPenalty
    values: Floats
    gradient: Floats
    violations: Floats  # how far each entry of the gradient is from its KKT condition
    squares: float  # of the residuals

    def duality_gap(self) -> float:
        """Return a bound by the model's own residuals."""
        scales, penalty, values, gradient, _, squares = self
        if penalty.is_free.any():
            return 1.0
        errors = scales.columns * scales.of_sums(values)
        share, excess = penalty.fenchel_gap(values[:, None], gradient[:, None], errors[:, None])
        most = squares + self._squares_error()
        return self._relative(excess + ((1 - share) * most**0.5 + scales.of_model(values)) ** 2 / 2)

    def curvature_gap(self, gram: Floats, is_free: Mask) -> float:
        """Return a bound by strong convexity, which needs no penalty but independent columns.

        It holds among the free coefficients, with the others kept as they are.
        """
        scales, values, used = self.scales, self.values, np.flatnonzero(is_free)
        if not len(used) or np.delete(self.violations, used).any():
            return 1.0
        hessian = gram[np.ix_(used, used)] + np.diag(self.penalty.l2[used, 0])
        condition = factorise_with_condition(hessian)[1]
        if not condition < 1e12:
            return 1.0
        violations = (self.violations + scales.columns * scales.of_sums(values))[used]
        length = np.sqrt(2 * condition) * np.linalg.norm(violations / np.sqrt(hessian.diagonal()))
        return self._relative((length + scales.of_model(values)) ** 2 / 2)

    def _squares_error(self) -> float:
        return float(self.scales.of_sums(self.values)) ** 2 / roundoff(self.scales.n_terms)

    def _relative(self, excess: Floats) -> float:
        least = max(self.squares - self._squares_error(), 0.0)
        objective = least / 2 + self.penalty.value(self.values[:, None])
        return share_of(float(excess), objective, self.scales.n_terms)


def gaps_by_residuals(
    scales: Scales,
    penalty: ElasticNetPenalty,
    values: Floats,
    X: Floats,
    y: Floats,
    rounding: Floats,
    residuals: Residuals,
) -> Gaps:
    """Return the gaps by solved-for residuals. `rounding` is the length of each column's error."""
    whole, column = residuals.within + residuals.beyond, values[:, None]
    length, noise = float(np.linalg.norm(whole)), float(scales.of_model(values))
    distance = float(np.linalg.norm(y - X @ values - whole)) + noise
    errors = length * rounding
    objective = max(length - distance, 0.0) ** 2 / 2 + penalty.value(column)
    is_loose = bool(penalty.is_free.any())
    if penalty.is_costless:  # An exact fit is right if its errors are down to rounding.
        distance = max(distance - 2 * noise - 10 * float(rounding @ np.abs(values)), 0.0)
        objective = max(objective, noise**2)
    bound, estimate = (
        share_of(excess + ((1 - share) * length + distance) ** 2 / 2, objective, scales.n_terms)
        for share, excess in penalty_gaps(penalty, column, -(whole @ X)[:, None], errors[:, None])
    )
    return Gaps(np.inf if is_loose or penalty.is_costless else bound, estimate)
