"""Linear regression trained by stochastic steps."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._compat.sklearn import StrOptions
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.linear_model import LinearRegressor
from separatrix.estimators.base.validation import check_features, fit_context
from separatrix.estimators.sgd.base import (
    REGRESSION_LOSSES,
    Cost,
    Start,
    StepParameters,
    StochasticModel,
)
from separatrix.objective.r_squared import r_squared, sums_of_squares
from separatrix.runtime.arrays import Floats, Matrix, MatrixLike

_Loss = Annotated[str, StrOptions(set(REGRESSION_LOSSES))]


@param.define
class SGDRegressor(LinearRegressor, StochasticModel, StepParameters):
    """Linear regression trained by stochastic gradient steps. It needs standardised columns.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    learning_rate : str, default="auto"
        As for `SGDClassifier`, but for plain steps on single rows "auto" is "invscaling".
    power_t : float, default=0.25
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, epsilon, n_jobs
        As for `SGDClassifier`.
    random_state, eta0, early_stopping, validation_fraction, n_iter_no_change, warm_start
        Likewise.
    average, optimizer, batch_size
        Likewise.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    loss_curve_, n_iter_, t_, n_features_in_, feature_names_in_
        As for `SGDClassifier`.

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

    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch more, on these rows."""
        with fit_context(self):
            X = check_features(self, X, fitting=not hasattr(self, "n_features_in_"))
            self._fit(X, y, sample_weight, None)
        return self

    def _fit(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None, start: Start) -> None:
        checked = check_numbers(y, X.shape[0]), check_weights(weights, X.shape[0])
        design, targets, outcomes = self._run(X, lambda _: checked, checked[1], None, start)
        if start:
            self._warn_if_poor(design, targets, dict(enumerate(outcomes)))

    def _validation_score(self, y: Floats, scores: Floats, weights: Floats) -> float:
        errors, spread = sums_of_squares(y, scores, weights)
        return float(r_squared(errors, spread or 1.0))  # A constant y must still show progress.

    def _constant_cost(self, cost: Cost, y: Floats, weights: Floats) -> float:
        constants = (np.average(y, weights=weights), np.median(y)) if self.fit_intercept else (0.0,)
        return min(float(weights @ cost(y, constant)) for constant in constants)
