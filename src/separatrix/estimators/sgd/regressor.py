"""Linear regression trained by stochastic steps."""

from __future__ import annotations

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._compat.sklearn import StrOptions
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.linear_model import LinearRegressor
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import check_features, fit_context
from separatrix.estimators.sgd import base
from separatrix.objective.r_squared import r_squared, sums_of_squares
from separatrix.runtime.arrays import Floats, Matrix, MatrixLike

_Loss = Annotated[str, StrOptions(set(base.REGRESSION_LOSSES))]


@param.define
class SGDRegressor(LinearRegressor, base.StochasticModel, base.StepParameters):
    """Linear regression trained by stochastic gradient steps. It needs standardised columns.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    power_t : float, default=0.25
        The power in the "invscaling" schedule.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        The norm of the coefficients that is penalised.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float in [0, 1], default=0.15
        The share of "elasticnet" that is L1.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        Training stops after `n_iter_no_change` epochs in a row that gain less than this.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    eta0 : float or "auto", default="auto"
        The first rate. "auto" is 0.5 for AdaGrad, up to 0.1 for plain steps on batches under the
        "auto" schedule, and otherwise 0.01.
    early_stopping : bool, default=False
        Whether gains are those of the score on a `validation_fraction` of the rows, set aside.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` sets aside.
    n_iter_no_change : int, default=5
        The epochs in a row without a gain of `tol` after which training stops.
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    random_state : int or RandomState, default=None
        Draws the order of the rows, and the validation rows. None is a fixed draw.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    learning_rate : str, default="auto"
        "constant" is `eta0`. "invscaling" is ``eta0 / t**power_t``, at step t. "optimal" is
        ``1 / (alpha * (t0 + t))``. "adaptive" divides by five wherever training would stop. "pa1"
        and "pa2" are passive-aggressive steps. "auto" is "invscaling" for plain steps on single
        rows, "constant" for AdaGrad, and otherwise "adaptive".
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    average : bool or int, default=False
        Whether to return the mean of the steps' coefficients; a number starts it at that row.
    optimizer : {"sgd", "adagrad", "rmsprop", "adam"}, default="sgd"
        The last three scale each column's step by its past gradients.
    batch_size : int or None, default=1
        The rows in a step. None is all of them: gradient descent.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    loss_curve_ : list of float
        Each epoch's mean loss, as the steps met it, plus the penalty.
    n_iter_ : int
        The epochs.
    t_ : float
        One more than the rows seen.
    weight_seen_ : float
        The total weight of the rows given to `fit`, or to every `partial_fit` since.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import SGDRegressor
    >>> model = SGDRegressor(batch_size=None, penalty=None, tol=None).fit([[-1], [1]], [1, 5])
    >>> model.predict([[2]]).round(6).tolist()
    [7.0]
    """

    loss: _Loss = param.field(default="squared_error", kw_only=False)
    power_t: param.Finite = 0.25

    _plain_schedule = "invscaling"

    def partial_fit(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> Self:
        """Train for one epoch more, on these rows."""
        with fit_context(self):
            X = check_features(self, X, fitting=not hasattr(self, "n_features_in_"))
            self._fit(X, y, sample_weight, None)
        return self

    def _fit(self, X: Matrix, y: ArrayLike, weights: Weights, start: base.Start) -> None:
        checked = check_numbers(y, X.shape[0]), check_weights(weights, X.shape[0])
        design, targets, outcomes = self._run(X, lambda _: checked, checked[1], None, start)
        if start:
            self._warn_if_poor(design, targets, dict(enumerate(outcomes)))

    def _validation_score(self, y: Floats, scores: Floats, weights: Floats) -> float:
        errors, spread = sums_of_squares(y, scores, weights)
        return float(r_squared(errors, spread or 1.0))  # A constant y must still show progress.

    def _constant_cost(self, cost: base.Cost, y: Floats, weights: Floats) -> float:
        constants = (np.average(y, weights=weights), np.median(y)) if self.fit_intercept else (0.0,)
        return min(float(weights @ cost(y, constant)) for constant in constants)
