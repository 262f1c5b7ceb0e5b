"""Least squares with an L1 penalty, at one strength or along a path."""

from typing import Any

from numpy.typing import ArrayLike

from separatrix.estimators.base import param
from separatrix.estimators.least_squares.elastic_net import ElasticNet, enet_path
from separatrix.runtime.arrays import MatrixLike


def lasso_path(X: MatrixLike, y: ArrayLike, **settings: Any) -> tuple[Any, ...]:
    """`enet_path` with ``l1_ratio=1``.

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

    Minimises ``mean(error^2) / 2 + alpha * |w|_1``. The parameters and attributes are those of
    `ElasticNet`, less `l1_ratio`.

    Examples
    --------
    >>> from separatrix import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.5, 0.0]
    """

    l1_ratio: param.Fraction = param.field(default=1.0, init=False)
