"""Least squares with an L1 penalty, at one strength or along a path."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from separatrix.estimators.base import param
from separatrix.estimators.least_squares.elastic_net import ElasticNet, enet_path
from separatrix.runtime.arrays import MatrixLike


def lasso_path(X: MatrixLike, y: ArrayLike, **settings: Any) -> tuple[Any, ...]:
    """Fit `Lasso` at each of many alphas. As in scikit-learn, there is no intercept.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        One target. Centre X and y for the effect of an intercept.
    **settings
        Any parameter of `enet_path` but `l1_ratio`, such as ``alphas``, ``eps``, ``positive``,
        ``sample_weight``, ``return_n_iter`` and ``tol``.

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
    >>> from separatrix import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[-1], [1]], [-2, 2], alphas=3, eps=0.25)
    >>> alphas.round(9).tolist(), coefs.round(9).tolist()
    ([2.0, 1.0, 0.5], [[0.0, 1.0, 1.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **settings)


@param.define
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, fitted to its optimum, with exact zeros.

    Minimises ``mean(error^2) / 2 + alpha * |w|_1``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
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
    >>> from separatrix import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.5, 0.0]
    """

    l1_ratio: param.Fraction = param.field(default=1.0, init=False)
