"""The lasso and the elastic net, picking their own penalty."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from separatrix.design.scores import squared_errors
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.linear_model import LinearRegressor
from separatrix.estimators.base.path import Given, PathFitter, Weights
from separatrix.estimators.least_squares.elastic_net import (
    ElasticNet,
    ElasticNetParameters,
    enet_path,
)
from separatrix.estimators.least_squares.lasso import lasso_path
from separatrix.model_selection.cross_validation import Metadata, cross_validate
from separatrix.model_selection.folds import ArrayFold, FoldRows, fresh
from separatrix.model_selection.tuned import Tuned, as_grid, best_of
from separatrix.runtime.arrays import Floats, Matrix
from separatrix.runtime.progress import FitCounter
from separatrix.solvers.problem import Certificate, worst

_Candidate = tuple[ElasticNet, Floats]


@dataclass
class _Fold(ArrayFold[_Candidate, tuple[Floats, Certificate]]):
    """A fold whose candidate is a model with all of its alphas, to solve and score in bulk."""

    counter: FitCounter

    def evaluate(self, fitter: PathFitter, candidate: _Candidate) -> tuple[Floats, Certificate]:
        model = fresh(candidate[0])
        path = model._path(fitter.prepare(model), candidate[1], self.counter)
        X, y, weights = self.rows.take(self.test)
        assert weights is not None
        return squared_errors(X, y, weights, path.coefs), path.certificate


@param.define
class _PenaltyCV(Tuned, LinearRegressor, ElasticNetParameters):
    alphas: param.AtLeastOne | param.Array = 100
    eps: param.Positive = 1e-3
    verbose: param.Verbose = 0
    precompute: Literal["auto"] | bool | param.Array = "auto"

    def _tune(self, X: Matrix, y: ArrayLike, sample_weight: Weights, params: Metadata) -> None:
        ratios = as_grid(getattr(self, "l1_ratio", 1), "l1_ratio", takes_zero=True, most=1)
        is_listed = not isinstance(self.alphas, Integral)
        asked = as_grid(self.alphas, "alphas", takes_zero=True) if is_listed else self.alphas
        y = check_numbers(y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        splits = self._splits(X, y, self._route(sample_weight, params)[0])
        models = [self._plain(ElasticNet, l1_ratio=r, precompute=False) for r in ratios]
        wholes: list[PathFitter] = [PathFitter(Given(X, y, weights)) for _ in models]
        paths = [
            [(each, each._alphas(whole.prepare(each), asked, self.eps))]
            for each, whole in zip(models, wholes, strict=True)
        ]
        grids = np.array([alphas for [(_, alphas)] in paths])
        counter = FitCounter(type(self).__name__, grids.size * len(splits), self.verbose)
        rows = FoldRows(X, y, weights)
        folds = cross_validate(_Fold(paths, rows, *each, counter) for each in splits)
        errors = np.stack([[each for ((each, _),) in fold] for fold in folds], axis=-1)
        scores = -errors.mean(axis=-1)
        k, best = np.unravel_index(best_of(scores), scores.shape)
        model = wholes[k].step(fresh(models[k], alpha=grids[k, best]))
        model._warn_if_short(worst([each for fold in folds for ((_, each),) in fold]))
        self.alpha_, self.mse_path_ = model.alpha, errors.squeeze()
        self.alphas_ = grids[0] if is_listed or len(grids) == 1 else grids
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[k]
        self._adopt(model, "dual_gap_", "n_iter_")
        self._note_edges("alpha", grids[k], scores[k])


@param.define
class ElasticNetCV(_PenaltyCV):
    """`ElasticNet`, with alpha and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or array, default=0.5
        The share of the penalty that is L1, or the shares to try.
    alphas : int or array, default=100
        The alphas, or how many. They fall on a log scale, from the least at which every
        coefficient is zero, to `eps` times that.
    eps : float, default=0.001
        The ratio of the least alpha to the greatest, where `alphas` is a count.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    precompute : "auto", bool or array, default="auto"
        Checked and accepted. It never changes the answer.
    cv : int, splitter or iterable, default=None
        None is five folds.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    max_iter : int, default=1000
        The most rounds, each of coordinate descent and then a linear solve.
    tol : float, default=1e-06
        The largest gap to the optimum, as a fraction of the objective.
    selection : {"cyclic", "random"}, default="cyclic"
        Checked and accepted. It never changes the answer.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit. A dict goes by position
        or name, as in ``{"debt": (0, None)}``.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, and not penalised.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    edges_ : dict
        ``{"alpha": "least"}`` or ``"greatest"`` if the best alpha ends the grid.
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    dual_gap_ : float
        The gap to the optimum, in the objective's units.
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
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import ElasticNetCV
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1]).fit(*load_diabetes(return_X_y=True))
    >>> float(model.l1_ratio_), model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    l1_ratio: param.Fraction | param.Array = 0.5

    path = staticmethod(enet_path)


class LassoCV(_PenaltyCV):
    """`Lasso`, with alpha chosen by cross-validation.

    Parameters
    ----------
    alphas : int or array, default=100
        The alphas, or how many. They fall on a log scale, from the least at which every
        coefficient is zero, to `eps` times that.
    eps : float, default=0.001
        The ratio of the least alpha to the greatest, where `alphas` is a count.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    precompute : "auto", bool or array, default="auto"
        Checked and accepted. It never changes the answer.
    cv : int, splitter or iterable, default=None
        None is five folds.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    max_iter : int, default=1000
        The most rounds, each of coordinate descent and then a linear solve.
    tol : float, default=1e-06
        The largest gap to the optimum, as a fraction of the objective.
    selection : {"cyclic", "random"}, default="cyclic"
        Checked and accepted. It never changes the answer.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit. A dict goes by position
        or name, as in ``{"debt": (0, None)}``.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, and not penalised.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    edges_ : dict
        ``{"alpha": "least"}`` or ``"greatest"`` if the best alpha ends the grid.
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    dual_gap_ : float
        The gap to the optimum, in the objective's units.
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
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import LassoCV
    >>> round(float(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_), 4)
    0.0038
    """

    path = staticmethod(lasso_path)
