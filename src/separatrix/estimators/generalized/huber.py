"""Huber's robust regression, with its scale."""

from numbers import Real
from typing import Annotated

from separatrix._compat.sklearn import Interval
from separatrix.estimators.base import param
from separatrix.estimators.base.convex import ConvexRegressor, Training
from separatrix.estimators.base.labels import check_numbers
from separatrix.estimators.base.linear_model import penalty_for
from separatrix.objective.penalty import Penalty
from separatrix.objective.slack import Slack
from separatrix.solvers.concomitant import best_scale, with_scale
from separatrix.solvers.dispatch.piecewise import solve_at_scale
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart

_EXACT = 1e-9  # An error below this share of the predictions' spread is rounding, and no outlier.


@param.define
class HuberRegressor(ConvexRegressor):
    """Least squares for small errors and absolute error for large ones, so outliers count little.

    Minimises ``sum(weight * scale * (1 + H(error / scale))) + alpha * |w|^2`` over the coefficients
    and the scale. ``H(z)`` is ``z^2`` up to `epsilon`, and ``2 epsilon |z| - epsilon^2`` past it.

    Parameters
    ----------
    epsilon : float of at least 1, default=1.35
        A row is an outlier if its error is more than this many scales.
    alpha : float, default=0.0001
        The L2 penalty's strength.
    tol : float, default=1e-09
        The largest gap to the optimum, as a fraction of the objective.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most steps.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    scale_ : float
        The size of a typical error. It is zero, but for rounding, if most rows are fitted exactly.
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row is an outlier.
    n_iter_ : int
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import HuberRegressor
    >>> model = HuberRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.coef_.round(6).tolist(), model.outliers_.tolist()
    ([2.0], [False, False, True, False, False])
    """

    epsilon: Annotated[float, Interval(Real, 1, None, closed="left")] = 1.35
    alpha: param.NonNegative = 1e-4
    tol: param.NonNegative = 1e-9
    warm_start: bool = False

    _fits_partitions = False  # Its scale is found from all residuals at once.
    _remedy = "raise alpha"

    def _loss(self, training: Training) -> Slack:
        return Slack.huber(self.epsilon)

    def _penalty(self, training: Training) -> Penalty:
        return penalty_for(training.design, 0.0, self.alpha, None)

    def _minimise(self, problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
        return with_scale(problem, start.coef if start else None, stopping, solve_at_scale)

    def _store(self, training: Training, solutions: list[Solution]) -> None:
        super()._store(training, solutions)
        predicted = self._scores(training.given.X)[:, 0]
        errors = check_numbers(training.given.y, len(predicted)) - predicted
        self.scale_ = best_scale(errors[training.rows], training.weights, float(self.epsilon))
        self.outliers_ = abs(errors) > max(self.epsilon * self.scale_, _EXACT * predicted.std())
