"""Poisson, gamma and Tweedie regression, for counts and for positive amounts."""

from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from separatrix.estimators.base import param
from separatrix.estimators.base.backend import score_on_backend
from separatrix.estimators.base.convex import ConvexRegressor, Training
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.monitor import warn_unconverged
from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.penalised import ElasticNetModel
from separatrix.estimators.base.validation import name_columns
from separatrix.objective.family import Family
from separatrix.objective.r_squared import r_squared
from separatrix.objective.tweedie import is_outside, tweedie, unit_deviance
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.runtime.backends import has_backend
from separatrix.solvers.newton.separation import separating_features
from separatrix.solvers.problem import Problem, Solution

Solver = Literal["auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"]


@param.define
class _TweedieModel(ConvexRegressor, ElasticNetModel):
    """A regressor whose variance is a power of its mean. A subclass has `power` and `link`."""

    solver: Solver = "auto"
    warm_start: bool = False

    @property
    def _family(self) -> Family:
        natural = "log" if self.power > 0 else "identity"
        return tweedie(self.power, natural if self.link == "auto" else self.link)

    @property
    def solver_(self) -> str:
        """The algorithm that finished the fit."""
        return self.certificate_.solver

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> float:
        """Return D², the share of the deviance that the model explains. It generalises R²."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        means = self.predict(X)
        y, weights = check_numbers(y, len(means)), check_weights(sample_weight, len(means))
        constant = np.full(len(y), np.average(y, weights=weights))
        return float(r_squared(*(weights @ self._unit_deviance(y, m) for m in (means, constant))))

    def _unit_deviance(self, y: Floats, means: Floats) -> Floats:
        self._check_range(y)
        return unit_deviance(self.power, y, means)

    def _check_range(self, y: Floats, rows: ArrayLike | None = None) -> None:
        """Refuse a target that the family cannot have. `rows` are the targets' numbers in X."""
        if not is_outside(self.power, least := y.min()):
            return
        where = ""
        if isinstance(y, np.ndarray):
            first = is_outside(self.power, y).argmax()
            least, where = (
                y.flat[first],
                f" in row {first if rows is None else np.take(rows, first)}",
            )
        allowed = "above 0" if self.power >= 2 else "0 or more"
        raise ValueError(
            f"Some value(s) of y are out of the valid range: {type(self).__name__} needs targets "
            f"that are {allowed}, and y is {float(least):g}{where}."
        )

    def _prepare(self, given: Given) -> Training:
        training = super()._prepare(given)
        self._check_range(y := training.targets[0][0], training.rows)
        if self._family.link.name == "log" and self.fit_intercept and y.max() <= 0:
            raise ValueError("y is never above 0, so the logarithm of its mean has no best value.")
        return training

    def _warn_of_shortfalls(
        self, training: Training, problems: list[Problem], solutions: list[Solution]
    ) -> None:
        if (separation := solutions[0].separation) is None:
            return super()._warn_of_shortfalls(training, problems, solutions)
        features = separating_features(problems[0], separation)
        cause = (
            f"none exists, because of separation. Some rows that {name_columns(self, features)} "
            "can single out have only zeros in y, so those coefficients grow without bound. "
            "Use a penalty (alpha above 0), or drop or merge those columns."
        )
        warn_unconverged(self, cause, features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.power, Real) and float(self.power) > 0
        return tags


@param.define
class PoissonRegressor(_TweedieModel):
    """Regression for counts and rates, whose mean is ``exp(X @ coef_ + intercept_)``.

    Minimises ``mean(deviance) / 2 + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength. 0 fits no penalty.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    tol : float, default=1e-10
        The largest gap to the optimum, as a fraction of the objective.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most Newton steps.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, such as the logarithm of an exposure.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    solver_ : str
        The algorithm that was chosen.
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
    >>> from separatrix import PoissonRegressor
    >>> model = PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [0, 2, 3, 5])
    >>> model.predict([[0], [1], [2]]).round(6).tolist()
    [1.0, 4.0, 16.0]
    """

    power = 1.0
    link = "log"


@param.define
class GammaRegressor(_TweedieModel):
    """Regression for positive amounts, whose errors grow in proportion to their mean.

    The mean is ``exp(X @ coef_ + intercept_)``. It minimises
    ``mean(deviance) / 2 + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength. 0 fits no penalty.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    tol : float, default=1e-10
        The largest gap to the optimum, as a fraction of the objective.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most Newton steps.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, such as the logarithm of an exposure.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    solver_ : str
        The algorithm that was chosen.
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
    >>> from separatrix import GammaRegressor
    >>> model = GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [50, 150, 100, 500])
    >>> model.predict([[0], [1]]).round(3).tolist()
    [100.0, 300.0]
    """

    power = 2.0
    link = "log"


@param.define
class TweedieRegressor(_TweedieModel):
    """Regression whose variance grows as ``mean**power``, as for amounts that are often zero.

    Minimises ``mean(deviance) / 2 + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    power : float, default=0.0
        0 is least squares, 1 is Poisson's, 2 is the gamma, and 3 the inverse Gaussian. Between 1
        and 2, targets may be zero.
    link : {"auto", "log", "identity"}, default="auto"
        Whether the score is the mean's logarithm, or the mean. "auto" is "log" for a power above 0.
    alpha : float, default=1.0
        The penalty's strength. 0 fits no penalty.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    tol : float, default=1e-10
        The largest gap to the optimum, as a fraction of the objective.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most Newton steps.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, such as the logarithm of an exposure.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    solver_ : str
        The algorithm that was chosen.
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
    >>> from separatrix import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 80, 0, 300])
    >>> model.predict([[0], [1]]).round(3).tolist()
    [40.0, 150.0]
    """

    power: param.Finite = 0.0
    link: Literal["auto", "log", "identity"] = "auto"
