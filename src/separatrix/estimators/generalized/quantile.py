"""Quantile regression."""

from numbers import Real
from typing import Annotated, Any, Literal

from separatrix._compat.sklearn import Interval
from separatrix.estimators.base import param
from separatrix.estimators.base.convex import ConvexRegressor, Training
from separatrix.estimators.base.linear_model import penalty_for
from separatrix.objective.penalty import Penalty
from separatrix.objective.pinball import Pinball
from separatrix.solvers.dispatch.piecewise import solve_absolute
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart


@param.define
class QuantileRegressor(ConvexRegressor):
    """A line that a given share of the targets lies below, fitted exactly.

    Minimises ``mean(max(quantile * error, (quantile - 1) * error)) + alpha * |w|_1``.

    Parameters
    ----------
    quantile : float in (0, 1), default=0.5
        The share of the targets below the line.
    alpha : float, default=1.0
        The L1 penalty's strength. 0 fits no penalty.
    tol : float, default=1e-08
        The largest gap to the optimum, as a fraction of the objective.
    solver : str, default="highs"
        Checked and accepted. It never changes the answer.
    solver_options : dict, default=None
        Checked and accepted. It never changes the answer.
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
    >>> from separatrix import QuantileRegressor
    >>> model = QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.predict([[2]]).round(6).tolist()  # The outlier does not move the median.
    [5.0]
    """

    quantile: Annotated[float, Interval(Real, 0, 1, closed="neither")] = 0.5
    alpha: param.NonNegative = 1.0
    tol: param.NonNegative = 1e-8
    solver: Literal["highs", "highs-ds", "highs-ipm", "revised simplex"] = "highs"
    solver_options: Annotated[dict[str, Any], dict] | None = None

    _fits_partitions = False  # Its solver keeps several numbers for each row.
    _remedy = "raise alpha"

    def _loss(self, training: Training) -> Pinball:
        return Pinball(float(self.quantile))

    def _penalty(self, training: Training) -> Penalty:
        return penalty_for(training.design, self.alpha * training.weights.sum(), 0.0, None)

    def _minimise(self, problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
        return solve_absolute(problem, stopping)
