"""The lasso and the elastic net, picking their own penalty."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from separatrix._compat.sklearn import Interval, StrOptions
from separatrix.design.scores import squared_errors
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.linear_regressor import LinearRegressor
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.estimators.base.validation import (
    AT_LEAST_ONE,
    POSITIVE,
    check_features,
    check_parameters,
    keeping_last_fit,
)
from separatrix.estimators.least_squares.elastic_net import ElasticNet, enet_path
from separatrix.estimators.least_squares.lasso import lasso_path
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.model_selection.folds import FoldRows, fresh
from separatrix.model_selection.tuned import Tuned, as_grid, best_of
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.progress import Tally
from separatrix.runtime.threads import own_threads
from separatrix.solvers.problem import Certificate, worst


class _PenaltyCV(Tuned, LinearRegressor):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: rules
        for name, rules in ElasticNet._parameter_constraints.items()
        if name not in ("alpha", "l1_ratio", "warm_start")
    } | {
        "eps": [POSITIVE],
        "alphas": [AT_LEAST_ONE, "array-like"],
        "precompute": [StrOptions({"auto"}), "boolean", "array-like"],
        "cv": ["cv_object"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_weights = penalty_weights
        self.bounds = bounds
        self.offset = offset

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty with the least mean squared error, and fit all the rows with it."""
        check_parameters(self)
        ratios = as_grid(getattr(self, "l1_ratio", 1), "l1_ratio", takes_zero=True, most=1)
        is_listed = not isinstance(self.alphas, Integral)
        asked = as_grid(self.alphas, "alphas", takes_zero=True) if is_listed else self.alphas
        with own_threads(self.n_jobs), keeping_last_fit(self):
            checked = check_features(self, X, fitting=True)
            y = check_numbers(y, checked.shape[0])
            weights = check_weights(sample_weight, checked.shape[0])
            splits = self._splits(checked, y, self._route(sample_weight, params)[0])
            models = [self._plain(ElasticNet, l1_ratio=r, precompute=False) for r in ratios]
            wholes: list[PathFitter] = [PathFitter(Given(checked, y, weights)) for _ in models]
            pairs = zip(models, wholes, strict=True)
            grids = np.array(
                [each._alphas(whole.prepare(each), asked, self.eps) for each, whole in pairs]
            )
            tally = Tally(type(self).__name__, grids.size * len(splits), self.verbose)
            paths = [[each] for each in zip(models, grids, strict=True)]
            rows = FoldRows(checked, y, weights)
            folds = cross_validate(
                (_Fold(paths, rows, tally, *each) for each in splits), self.n_jobs
            )
            errors = np.stack([[each for ((each, _),) in fold] for fold in folds], axis=-1)
            scores = -errors.mean(axis=-1)
            k, place = np.unravel_index(best_of(scores), scores.shape)
            model = wholes[k].step(fresh(models[k], alpha=grids[k, place]))
        model._warn_if_short(worst([each for fold in folds for ((_, each),) in fold]))
        self.alpha_, self.mse_path_ = model.alpha, errors.squeeze()
        self.alphas_ = grids[0] if is_listed or len(grids) == 1 else grids
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[k]
        self._adopt(
            model, "coef_", "intercept_", "dual_gap_", "n_iter_", "certificate_", "feature_means_"
        )
        self._note_edges("alpha", grids[k], scores[k])
        return self


@dataclass
class _Fold(Fold[tuple[ElasticNet, Floats], tuple[Floats, Certificate]]):
    """A candidate is a model with all of its alphas, which are solved and scored in bulk."""

    paths: list[list[tuple[ElasticNet, Floats]]]
    rows: FoldRows
    tally: Tally
    train: Indices
    test: Indices

    def fitter(self, first: tuple[ElasticNet, Floats]) -> AbstractContextManager[PathFitter]:
        return self.rows.fitter(self.train)

    def evaluate(
        self, fitter: PathFitter, candidate: tuple[ElasticNet, Floats]
    ) -> tuple[Floats, Certificate]:
        model = fresh(candidate[0])
        path = model._path(fitter.prepare(model), candidate[1], self.tally)
        X, y, weights = self.rows.take(self.test)
        assert weights is not None
        return squared_errors(X, y, weights, path.coefs), path.certificate


class ElasticNetCV(_PenaltyCV):
    """`ElasticNet`, with alpha and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or array, default=0.5
    alphas : int or array, default=100
        The alphas, or how many. They fall on a log scale, from the least at which every
        coefficient is zero, to `eps` times that.
    eps : float, default=1e-3
    cv : int, splitter or iterable, default=None
        None is five folds.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    fit_intercept, precompute, max_iter, tol, copy_X, n_jobs, positive, random_state, selection
        As for `ElasticNet`.
    penalty_weights, bounds, offset
        As for `LogisticRegression`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    edges_ : dict
        ``{"alpha": "least"}`` or ``"greatest"`` if the best alpha ends the grid.
    coef_, intercept_, dual_gap_, n_iter_, certificate_, n_features_in_, feature_names_in_
        As for `ElasticNet`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import ElasticNetCV
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1]).fit(*load_diabetes(return_X_y=True))
    >>> float(model.l1_ratio_), model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    _parameter_constraints: ClassVar = _PenaltyCV._parameter_constraints | {
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"]
    }
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        super().__init__(
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            cv=cv,
            copy_X=copy_X,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_weights=penalty_weights,
            bounds=bounds,
            offset=offset,
        )


class LassoCV(_PenaltyCV):
    """`Lasso`, with alpha chosen by cross-validation.

    The parameters and attributes are those of `ElasticNetCV`, less `l1_ratio`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import LassoCV
    >>> round(float(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_), 4)
    0.0038
    """

    path = staticmethod(lasso_path)
