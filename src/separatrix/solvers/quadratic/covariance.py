"""The lasso by covariance updates minimises, on the Gram matrix G of a working set,

    coef' G coef / 2 - (X' y) . coef + penalty(coef).

With few columns all are in the set, and X is read once. Where the Gram matrix has too few digits
to prove a fit, a QR factor of the columns themselves finishes it.
"""

from dataclasses import dataclass

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import FINEST_TOLERANCE, Gaps
from separatrix.solvers.linalg.factors import factorise_with_condition
from separatrix.solvers.linalg.rank import input_rounding, may_be_rounding, rounding_explains
from separatrix.solvers.problem import Certificate, Solution, Stopping
from separatrix.solvers.quadratic.coordinate_descent import SWEEPS, Lasso, MatrixQuadratic
from separatrix.solvers.quadratic.gaps import GramFit, gaps_by_residuals
from separatrix.solvers.quadratic.orthogonal import Residuals, orthogonal_lasso
from separatrix.solvers.quadratic.products import WorkingGram, worst_violators
from separatrix.solvers.working_set import WorkingSet

_LEAST_UNEXPLAINED = 1e-6  # of y's squares
_ROUNDING = 1e-14  # An objective from the Gram matrix cancels down to this share of y's squares.


def covariance_lasso(
    gram: WorkingGram, penalty: ElasticNetPenalty, coef: Floats, stopping: Stopping
) -> Solution | None:
    """Return the solution from `coef`, or None if the working set outgrows its capacity."""
    if not (len(gram.features) or gram.admit(np.flatnonzero(coef[: gram.design.n_features]))):
        return None
    tolerance = max(stopping.tolerance, FINEST_TOLERANCE)
    working = _GramSet(gram, penalty, coef[gram.features, 0], tolerance)
    return working.run(Stopping(stopping.tolerance, stopping.max_iterations))


@dataclass(eq=False)
class _GramSet(WorkingSet):
    gram: WorkingGram
    penalty: ElasticNetPenalty
    values: Floats  # of the working set's coefficients
    tolerance: float
    residuals: Residuals | None = None  # once the columns have taken over
    uses_columns: bool = False

    def solve(self, stopping: Stopping) -> Solution:
        own = self.penalty.subset(self.gram.features)
        rounds = self._by_columns(own) if self.uses_columns else self._by_gram(own, stopping)
        self.is_precise = self.uses_columns or min(self._gaps) <= self.tolerance
        blank = Certificate(False, 1.0, True, "active-set", rounds)
        coef = self.gram.coefficients(self.values[None]).T
        return Solution(coef, self._gaps.certify(blank, self.tolerance), objective=self._objective)

    def admit(self, violators: Indices) -> bool:
        gram = self.gram
        is_full = len(self.values) + len(violators) > gram.capacity > gram.design.n_rows
        if not self.is_precise and (is_full or not len(violators)):
            self.uses_columns = True
            return True
        if self.uses_columns and is_full:  # No more columns than rows are then non-zero.
            gram.keep(self.values != 0)
            self.values = self.values[self.values != 0]
            violators = violators[: max(1, gram.capacity - len(self.values))]
        self.values = np.concatenate([self.values, np.zeros(len(violators))])
        return gram.admit(violators)

    def violators(self) -> Indices:
        """Count rounding errors toward a violation if there is a proof, or else against it."""
        gram, values, scales = self.gram, self.values, self.gram.scales
        if gram.takes_all or (self.penalty.is_costless and self._is_exact()):
            return gram.features[:0]
        own = slice(gram.design.n_features)
        if self.residuals is None:
            parts, errors = gram.gradients(values[None]).T[own], gram.own_scales().of_sums(values)
        else:
            weighted = gram.roots[:, None] * np.transpose(self.residuals)
            parts = -gram.design.column_sums(weighted)[own]
            lengths = np.linalg.norm(self.residuals, axis=1) + 1e-20 * scales.targets
            errors = roundoff(scales.n_terms) * lengths
        sign = 1 if self._gaps.bound <= self.tolerance else -1
        errors = scales.columns[:, None] * errors * sign
        gradient = np.zeros((gram.design.width, 1))
        gradient[own, 0] = (np.sign(parts) * (np.abs(parts) + errors).clip(0)).sum(axis=1)
        violation = self.penalty.violation(gradient)[own]
        violation[gram.features] = 0
        return gram.features[:0] if violation.max() <= 1 else worst_violators(violation, values)

    def _is_exact(self) -> bool:
        """Return whether the errors are down to rounding, so that no column could lower them.

        The Gram matrix only suggests it, and the columns then finish the fit. It is never a proof.
        """
        if self.residuals is None:
            return self._objective <= _ROUNDING * self.gram.squares
        return bool((2 * self._objective) ** 0.5 <= self.gram.own_scales().of_sums(self.values))

    def _by_gram(self, penalty: ElasticNetPenalty, stopping: Stopping) -> int:
        """Solve by coordinate descent and Cholesky factors, and return the rounds taken."""
        gram, values, scales = self.gram, self.values, self.gram.own_scales()
        l1, l2, rounds, idle = penalty.l1[:, 0], penalty.l2[:, 0], 0, 0
        quadratic = MatrixQuadratic(gram.matrix + np.diag(l2) if l2.any() else gram.matrix)
        slopes = quadratic.multiply(values) - gram.cross
        while True:
            if len(values):
                lasso = Lasso(quadratic, values, slopes, l1, penalty.bounds)
                gain, rounds = lasso.improve(min(SWEEPS, 1 + 3 * rounds)), rounds + 1
                values, slopes = lasso.target, lasso.slopes
            gradient, column = gram.matrix @ values - gram.cross, values[:, None]
            squares = max(gram.squares + float((gradient - gram.cross) @ values), 0.0)
            objective = squares / 2 + penalty.value(column)
            # It ends at the exact optimum, so a small effect beside a dominant one is right too.
            violations = np.abs(penalty.balancing(column, gradient[:, None])[:, 0] - gradient)
            if (violations <= scales.columns * scales.of_sums(values)).all():
                break
            is_idle = gain <= 1e-15 * objective or objective <= _ROUNDING * gram.squares
            idle = idle + 1 if is_idle else 0
            if idle > 1 or rounds >= stopping.max_iterations:
                break
        fit = GramFit(scales, penalty, values, gradient, violations, squares)
        bound = estimate = fit.duality_gap()
        if bound > stopping.tolerance and not (penalty.is_costless and self._may_fit_rounding()):
            if gram.takes_all:
                bound = estimate = min(bound, fit.curvature_gap(gram.matrix, scales.columns > 0))
            # Where the rows are fitted closely, the Gram matrix cannot tell which columns belong.
            if bound > stopping.tolerance and squares > _LEAST_UNEXPLAINED * gram.squares:
                estimate = fit.curvature_gap(gram.matrix, (values != 0) | (violations > 0))
        self.values, self._objective, self._gaps = values, objective, Gaps(bound, estimate)
        return rounds

    def _may_fit_rounding(self) -> bool:
        gram = self.gram
        squares = np.append(gram.scales.columns**2, [gram.weights.sum()] * gram.design.intercept)
        condition = factorise_with_condition(gram.matrix)[1]
        return may_be_rounding(gram.design, gram.weights, squares, condition)

    def _by_columns(self, penalty: ElasticNetPenalty) -> int:
        """Solve on a QR factor of the columns, which counts as one round."""
        gram, values, scales = self.gram, self.values, self.gram.own_scales()
        X, y = gram.columns()
        noise, residuals = roundoff(scales.n_terms) * scales.columns, Residuals(0 * y, y)
        if penalty.is_costless:
            rounding = input_rounding(gram.design, gram.weights)[gram.features]
            n_rows = gram.design.n_rows
            if rounding.any() and not rounding_explains(X, 10 * noise, 2 * rounding, y, n_rows):
                # The values so far may have followed the rounding a long way.
                noise, values = noise + rounding / 5, penalty.clip(0 * values[:, None])[:, 0]
        if len(values) and len(y):
            values, residuals = orthogonal_lasso(X, y, 10 * noise, penalty, values)
        self.values, self.residuals = values, residuals
        squares = float(np.sum(np.add(*residuals) ** 2))
        self._objective = squares / 2 + penalty.value(values[:, None])
        self._gaps = gaps_by_residuals(scales, penalty, values, X, y, noise, residuals)
        return 1
