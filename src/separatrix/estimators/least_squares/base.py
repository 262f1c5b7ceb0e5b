"""The rows, the problem and the fitted attributes that the least-squares models share."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.design import Design, make_design
from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import constrain
from separatrix.estimators.base.labels import Labels, as_numbers, check_outputs, check_weights
from separatrix.estimators.base.linear_model import BaseLinearModel, penalty_for
from separatrix.estimators.base.monitor import warn_unconverged, why_short
from separatrix.estimators.base.partitioned import partitioned_numbers
from separatrix.estimators.base.path import Given, WeightedEstimator
from separatrix.estimators.base.validation import check_features, checked_design
from separatrix.objective.losses import Squared
from separatrix.runtime.arrays import Floats, Matrix
from separatrix.runtime.backends import is_partitioned_input
from separatrix.solvers.problem import Certificate, Problem, Stopping, WarmStart
from separatrix.solvers.quadratic.products import Products


class Training(NamedTuple):
    """The rows that have weight. The solver's first pass checks X's values."""

    X: Matrix
    problem: Problem  # at an alpha of 1, with a column of y for each target, less `offsets`
    offsets: Floats
    products: Products
    is_flat: bool = False  # whether y had one dimension
    labels: Labels | None = None


@param.define
class SquaresParameters:
    """The parameters of every least-squares model, tuned or not."""

    fit_intercept: bool = True
    positive: bool = False
    copy_X: bool = True


class SquaresModel(
    BaseLinearModel, SquaresParameters, WeightedEstimator[Training, list[WarmStart]]
):
    """A model whose loss is the squared error, so that it can fit from sums of products."""

    _fits_partitions = True

    def _prepare(self, given: Given) -> Training:
        X, y, sample_weight, *_ = given
        if is_partitioned_input(X):
            training = self._training(X, *partitioned_numbers(self, given, is_squared=True))
            ndim = getattr(y, "ndim", None) or np.asarray(y).ndim  # A lazy y stays lazy.
            return training._replace(is_flat=ndim == 1)
        checked = check_features(self, X, fitting=True)
        targets = as_numbers(check_outputs(y, checked.shape[0]), may_share=True)
        weights = check_weights(sample_weight, len(targets))
        return self._in_memory(checked, targets, weights)._replace(is_flat=targets.ndim == 1)

    def _in_memory(self, X: Matrix, y: Floats, weights: Floats) -> Training:
        intercept, y = bool(self.fit_intercept), y.reshape(len(y), -1)
        if weights.all():
            design = make_design(X, intercept, intercept)
        else:
            design, rows = checked_design(self, X, weights, intercept, intercept)
            y, weights = y[rows], weights[rows]
        offsets = self._offsets(y)
        return self._training(X, design, y - offsets if offsets.any() else y, weights, offsets)

    def _offsets(self, y: Floats) -> Floats:
        """Return what to take from each target, to spare the sums a large offset."""
        first = y[0] * bool(self.fit_intercept)
        return first * (np.abs(first) > 1e3 * np.abs(y[:64] - first).max(axis=0))

    def _training(
        self, X: Any, design: Design, y: Floats, weights: Floats, offsets: Floats
    ) -> Training:
        penalty = constrain(self, penalty_for(design, *self._unit_strengths(weights), None))
        largest = float(abs(offsets).max())
        problem = Problem(design, Squared(), y, weights, penalty, y_offset=largest)
        return Training(X, problem, offsets, Products(problem))

    def _unit_strengths(self, weights: Floats) -> tuple[float, float]:
        """Return the L1 and L2 strengths at an alpha of 1, beside half the weighted squares."""
        return 0.0, 1.0

    def _stopping(self) -> Stopping:
        return Stopping(float(self.tol), getattr(self, "max_iter", None) or 1000)

    def _store(self, training: Training, raw: Floats, certificate: Certificate) -> None:
        """Set the fitted attributes. `raw` has a column for each target, and any intercept last."""
        design = training.problem.design
        coef = raw[: design.n_features].T.copy()
        intercept = raw[-1] + training.offsets if design.intercept else 0.0
        self.coef_ = coef[0] if training.is_flat else coef
        self.intercept_ = np.ravel(intercept)[0] if training.is_flat else intercept
        self.certificate_ = certificate
        self.feature_means_ = design.means(training.problem.weights)()

    def _warn_if_short(self, certificate: Certificate, remedy: str = "raise alpha") -> None:
        if not certificate.converged:
            tolerance, most, *_ = self._stopping()
            warn_unconverged(self, why_short(certificate, tolerance, most, remedy))
