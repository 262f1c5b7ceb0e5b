"""Least squares with an elastic-net penalty, at one strength or along a path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix.design.moments import columns_of
from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import Constrained
from separatrix.estimators.base.linear_model import MultiTargetRegressor
from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.validation import as_user_sparse, check_values, fit_context
from separatrix.estimators.least_squares.base import SquaresModel, SquaresParameters, Training
from separatrix.runtime.arrays import Floats, Matrix, MatrixLike
from separatrix.runtime.progress import FitCounter
from separatrix.solvers.dispatch import solve
from separatrix.solvers.path import factor_grid, fit_path
from separatrix.solvers.problem import (
    AMPLE_ITERATIONS,
    Certificate,
    Problem,
    WarmStart,
    worst,
)

_OWN_PARAMETERS = ("alpha", "fit_intercept", "warm_start", "X_offset", "X_scale")


def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: ArrayLike | None = None,
    precompute: ArrayLike = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Weights = None,
    **settings: Any,
) -> tuple[Any, ...]:
    """Fit `ElasticNet` at each of many alphas. As in scikit-learn, there is no intercept.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        One target. Centre X and y for the effect of an intercept.
    l1_ratio : float in [0, 1], default=0.5
        The share of the penalty that is L1.
    eps : float, default=0.001
        The ratio of the least alpha to the greatest, where `alphas` does not list them.
    n_alphas : int, default=100
        The number of alphas, where `alphas` is None.
    alphas : int or array, default=None
        The alphas, or how many. None is `n_alphas` of them. They fall on a log scale, from the
        least at which every penalised coefficient is zero, to `eps` times that.
    precompute : "auto", bool or array, default="auto"
        Accepted. It never changes the answer.
    Xy : array, default=None
        Accepted. It never changes the answer.
    copy_X : bool, default=True
        Accepted. X is never modified.
    coef_init : array of shape (n_features,), default=None
        A start for the first fit.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    return_n_iter : bool, default=False
        Whether to return each fit's number of rounds too.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    check_input : bool, default=True
        Accepted. Input is always checked.
    sample_weight : array of shape (n_samples,), default=None
        A weight of 2 is the row twice; a weight of 0 leaves it out.
    **settings
        More parameters of `ElasticNet`: ``tol``, ``max_iter``, ``penalty_weights``, ``bounds``,
        ``offset`` and ``n_jobs``.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only if `return_n_iter`.

    Examples
    --------
    >>> from separatrix import enet_path
    >>> enet_path([[-1], [1]], [-2, 2], alphas=[1, 4])[1].round(9).tolist()
    [[0.0, 1.0]]
    """
    if refused := [name for name in _OWN_PARAMETERS if name in settings]:
        raise ValueError(f"A path has no parameter {refused[0]!r}.")
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive, **settings)
    with fit_context(model):
        training = model._prepare(Given(X, y, sample_weight))
        grid = model._alphas(training, n_alphas if alphas is None else alphas, eps)
        start = None
        if coef_init is not None:
            start = WarmStart(np.asarray(coef_init, np.float64).reshape(model.n_features_in_, 1))
            if not np.isfinite(start.coef).all():
                raise ValueError("coef_init contains NaN or infinity.")
        path = model._path(training, grid, FitCounter("path", len(grid), verbose), start)
    model._warn_if_short(path.certificate)
    found = grid, path.coefs if training.is_flat else path.coefs[None], path.gaps
    return (*found, path.rounds) if return_n_iter else found


class Path(NamedTuple):
    """One target's solutions at each of many alphas."""

    coefs: Floats  # for X as it came, with any intercept last, and a column for each alpha
    gaps: Floats
    rounds: list[int]
    certificate: Certificate  # the worst


@param.define
class ElasticNetParameters(SquaresParameters, Constrained):
    """The parameters that the elastic net and its cross-validated form have in common."""

    max_iter: param.AtLeastOne | None = 1000
    tol: param.NonNegative = 1e-6
    selection: Literal["cyclic", "random"] = "cyclic"
    random_state: param.RandomState = None


@param.define
class ElasticNet(MultiTargetRegressor, SquaresModel, ElasticNetParameters):
    """Least squares with L1 and L2 penalties, fitted to its optimum, with exact zeros.

    Minimises ``mean(error^2) / 2 + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``,
    where the mean is by the sample weights.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float in [0, 1], default=0.5
        The share of the penalty that is L1.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    precompute : bool or array, default=False
        Checked and accepted. It never changes the answer.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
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
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_, dual_gap_, n_iter_ : a number, or one for each target
        `dual_gap_` is in the objective's units.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.0, 0.0]
    """

    alpha: param.NonNegative = param.field(default=1.0, kw_only=False)
    l1_ratio: param.Fraction = 0.5
    warm_start: bool = False
    precompute: bool | param.Array = False

    path = staticmethod(enet_path)

    @property
    def sparse_coef_(self) -> Matrix:
        """The coefficients as a sparse matrix, with a row for each target."""
        return as_user_sparse(np.atleast_2d(self.coef_))

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None, check_input: bool = True
    ) -> Self:
        """Fit to y of shape (n_samples,) or (n_samples, n_targets). Input is always checked."""
        return super().fit(X, y, sample_weight)

    def _unit_strengths(self, weights: Floats) -> tuple[float, float]:
        ratio, mass = float(self.l1_ratio), float(weights.sum())
        return ratio * mass, (1 - ratio) * mass

    def _in_memory(self, X: Matrix, y: Floats, weights: Floats) -> Training:
        check_values(self, X)  # A wide lasso forms no Gram matrix that would show bad values.
        return super()._in_memory(X, y, weights / weights.sum())

    def _offsets(self, y: Floats) -> Floats:
        return np.zeros(y.shape[1])  # Its solvers take their own, and prove the gap with it.

    def _fit(self, training: Training, path: list[WarmStart] | None) -> list[WarmStart]:
        whole, stopping = training.problem, self._stopping()
        penalty = whole.penalty.scaled(float(self.alpha))
        problems = [replace(whole, y=y, penalty=penalty) for y in columns_of(whole.y)]
        starts: Sequence[WarmStart | None] = path or ()
        if not path or stopping.max_iterations < AMPLE_ITERATIONS:
            starts = self._first_starts(training)
        solutions = list(map(solve, problems, repeat(stopping), starts))
        raw = whole.design.to_raw(np.hstack([each.coef for each in solutions]))
        self._store(training, raw, worst([each.certificate for each in solutions]))
        mass = whole.weights.sum()  # The documented objective has a mean where ours has a sum.
        gaps = [
            each.absolute_gap(found) / mass for each, found in zip(problems, solutions, strict=True)
        ]
        rounds = [each.certificate.iterations for each in solutions]
        self.dual_gap_ = np.array(gaps) if gaps[1:] else gaps[0]
        self.n_iter_ = rounds if rounds[1:] else rounds[0]
        if np.ndim(self.coef_) == 2 and len(self.coef_) == 1:
            self.coef_ = self.coef_[0]  # This is scikit-learn's shape.
        self._warn_if_short(self.certificate_)
        return [WarmStart.after(*each) for each in zip(solutions, starts, strict=True)]

    def _first_starts(self, training: Training) -> Sequence[WarmStart | None]:
        design, offsets = training.problem.design, training.offsets
        last = self._last_coef(design, len(offsets)) if self.warm_start else None
        if last is None:
            return [None] * len(offsets)
        last[-1] -= offsets
        return [WarmStart(column[:, None]) for column in last.T]

    def _path(
        self,
        training: Training,
        alphas: Floats,
        counter: FitCounter,
        start: WarmStart | None = None,
    ) -> Path:
        """Return the one target's solutions at these alphas."""
        problem, stretches = _only_target(training), []
        for stretch in fit_path(problem, alphas, self._stopping(), start):
            stretches.append(stretch)
            counter.advance(len(stretch.coefs))
        coefs, gaps, rounds, ends = zip(*stretches, strict=True)
        raw = problem.design.to_raw(np.concatenate(coefs)[:, :, 0].T)
        raw[-1] += training.offsets
        mean_gaps = np.concatenate(gaps) / problem.weights.sum()
        certificate = worst([each.certificate for each in ends])
        return Path(raw, mean_gaps, np.concatenate(rounds).tolist(), certificate)

    def _alphas(self, training: Training, asked: ArrayLike, eps: float) -> Floats:
        return factor_grid(_only_target(training), asked, eps, "alphas")


def _only_target(training: Training) -> Problem:
    y, *others = columns_of(training.problem.y)
    if others:
        raise ValueError("y has several columns, but a path is for one target at a time.")
    return replace(training.problem, y=y)
