"""How an estimator fits: alone, or as one of a path of models on the same rows.

A fit has two stages. `_prepare` checks the rows and puts them in the solvers' form, and reads none
of the `PATH_PARAMETERS`. `_fit` solves, given the state that the path's last fit returned. A lone
fit is a path of one model, so no estimator has a second way to fit.
"""

from __future__ import annotations

from inspect import isfunction
from typing import NamedTuple, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix.estimators.base import param
from separatrix.estimators.base.validation import COLUMN_ATTRIBUTES, fit_context
from separatrix.runtime.arrays import MatrixLike

Weights = ArrayLike | None

# A path's models differ only in these. They are visited in this order, the last changing fastest:
# from the strongest penalty to the weakest, and from the most neighbours to the fewest.
PATH_PARAMETERS = {"degree": 1, "coef0": 1, "gamma": 1, "epsilon": -1, "C": 1, "alpha": -1}
PATH_PARAMETERS |= {"n_neighbors": -1, "weights": 1}


class Given(NamedTuple):
    """The rows as the caller gave them."""

    X: MatrixLike
    y: ArrayLike | None
    sample_weight: Weights = None
    is_shared: bool = False  # whether several models will be fitted to them
    held_out: tuple[MatrixLike, ...] = ()  # what each of those will predict; it must not change


@param.define
class PathEstimator[Training, State](BaseEstimator):
    """An estimator that fits in the two stages, and so can be a step of a path."""

    n_jobs: param.Jobs = None

    def _prepare(self, given: Given) -> Training:
        """Check the rows, and return them in the form that `_fit` takes."""
        raise NotImplementedError

    def _fit(self, training: Training, state: State | None) -> State | None:
        """Set the fitted attributes, and return what the path's next fit may start from."""
        raise NotImplementedError


class WeightedEstimator[Training, State](PathEstimator[Training, State]):
    """A path estimator whose `fit` takes sample weights."""

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> Self:
        """Fit to the optimum, or warn why not.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            The least-squares models also take a column for each of several targets.
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 is the row twice; a weight of 0 leaves it out.
        """
        return PathFitter(Given(X, y, sample_weight)).step(self)


class PathFitter[Training, State]:
    """A fitter of a path of models on the same rows, which hands each one's state to the next."""

    def __init__(self, given: Given, **fit_parameters: object) -> None:
        self._given, self._fit_parameters = given, fit_parameters
        self._training: Training | None = None
        self._state: State | None = None
        self._columns: dict[str, object] = {}

    def prepare(self, model: PathEstimator[Training, State]) -> Training:
        """Return the checked rows, and note their columns on the model."""
        if self._training is None:
            self._training = model._prepare(self._given)
            self._columns = {k: vars(model)[k] for k in COLUMN_ATTRIBUTES if k in vars(model)}
        model.__dict__.update(self._columns)
        return self._training

    def step[Model: BaseEstimator](self, model: Model) -> Model:
        """Fit the path's next `PathEstimator`."""
        with fit_context(model):
            self._state = model._fit(self.prepare(model), self._state)
        return model

    def fit[Model: BaseEstimator](self, model: Model) -> Model:
        """Fit any estimator: as a step of the path if it can take one, or else by its own `fit`."""
        X, y, weights, *_ = self._given
        is_steppable = isinstance(model, PathEstimator if weights is None else WeightedEstimator)
        if is_steppable and is_unmodified(type(model)) and not self._fit_parameters:
            return self.step(model)
        weighting = {} if weights is None else {"sample_weight": weights}
        model.fit(X, y, **self._fit_parameters, **weighting)
        return model


def is_unmodified(kind: type) -> bool:
    """Return whether a class is one of our estimators, with no public method overridden."""
    for each in kind.__mro__:
        if each.__module__.startswith("separatrix."):
            return each.__module__.startswith("separatrix.estimators.")
        if any(isfunction(v) and name[0] != "_" for name, v in vars(each).items()):
            return False
    return False
