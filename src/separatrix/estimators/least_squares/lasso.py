"""Least squares with an L1 penalty, at one strength or along a path."""

from typing import Any, ClassVar

from separatrix.estimators.least_squares.elastic_net import ElasticNet, enet_path


def lasso_path(X: Any, y: Any, **settings: Any) -> tuple[Any, ...]:
    """`enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from separatrix import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[-1], [1]], [-2, 2], alphas=3, eps=0.25)
    >>> alphas.round(9).tolist(), coefs.round(9).tolist()
    ([2.0, 1.0, 0.5], [[0.0, 1.0, 1.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **settings)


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

    _parameter_constraints: ClassVar = {
        name: rules
        for name, rules in ElasticNet._parameter_constraints.items()
        if name != "l1_ratio"
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_weights=penalty_weights,
            bounds=bounds,
            offset=offset,
            n_jobs=n_jobs,
        )
