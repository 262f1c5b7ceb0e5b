"""Linear regression trained by stochastic steps."""

from typing import Any, ClassVar, Self

import numpy as np

from separatrix._compat.sklearn import StrOptions
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.linear_regressor import LinearRegressor
from separatrix.estimators.base.validation import check_features, check_parameters, keeping_last_fit
from separatrix.estimators.sgd.base import REGRESSION_LOSSES, StochasticModel
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import own_threads


class SGDRegressor(LinearRegressor, StochasticModel):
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

    _plain_schedule = "invscaling"
    _parameter_constraints: ClassVar = StochasticModel._parameter_constraints | {
        "loss": [StrOptions(set(REGRESSION_LOSSES))]
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | str = "auto",
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        optimizer: str = "sgd",
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.optimizer = optimizer
        self.batch_size = batch_size

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train afresh, or from `coef_init` and `intercept_init`."""
        return self._train_on(X, y, sample_weight, False, coef_init, intercept_init)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch more, on these rows."""
        return self._train_on(X, y, sample_weight, True, None, None)

    def _train_on(self, X: Any, y: Any, weights: Any, is_partial: bool, *start: Any) -> Self:
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            X = check_features(
                self, X, fitting=not (is_partial and hasattr(self, "n_features_in_"))
            )
            y, weights = check_numbers(y, X.shape[0]), check_weights(weights, X.shape[0])
            design, targets, outcomes = self._run(
                X, lambda _: (y, weights), weights, 1, None, is_partial, *start
            )
            if not is_partial:
                self._judge(design, targets, dict(enumerate(outcomes)))
        return self

    def _goodness(self, y: Floats, scores: Floats, weights: Floats) -> float:
        spread = weights @ (y - np.average(y, weights=weights)) ** 2
        return float(1 - weights @ (y - scores) ** 2 / (spread or 1.0))

    def _constant_cost(self, cost: Any, y: Floats, weights: Floats) -> float:
        levels = (np.average(y, weights=weights), np.median(y)) if self.fit_intercept else (0.0,)
        return min(float(weights @ cost(y, level)) for level in levels)
