"""scikit-learn's grid search and validation curve, with the work shared between fits."""

from __future__ import annotations

import time
from collections.abc import Container, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable

from separatrix._compat.sklearn import check_method_params, check_parameters, has_callbacks
from separatrix._compat.sklearn_search import BaseGridSearch, Scorer
from separatrix.estimators.base.validation import refuse_dask
from separatrix.model_selection import choice
from separatrix.model_selection.candidates import Plan, make_plan
from separatrix.model_selection.cross_validation import Metadata, Splitter
from separatrix.model_selection.evaluation import Evaluator
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.runtime.backends import current_client, is_dask
from separatrix.runtime.device import to_host
from separatrix.runtime.progress import FitCounter, warn
from separatrix.runtime.threads import own_threads

ONE_SE = "one_se"


class GridSearchCV(BaseGridSearch):
    """Try every combination of parameters by cross-validation, at little more than one fit a fold.

    For separatrix's estimators, alone or at the end of a ``Pipeline``, each fold is prepared once
    and each fit starts from its neighbour's. Any other estimator is searched by scikit-learn.

    Parameters
    ----------
    estimator : estimator
        The model to tune, or a ``Pipeline`` that ends in it.
    param_grid : dict or list of dicts
        The values to try for each parameter. Each dict of a list is a grid of its own.
    scoring : str, callable, list or dict, default=None
        The scorer or scorers. None is the estimator's own ``score``.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may. For other libraries'
        estimators it is the number of processes, as in scikit-learn. Unless it is 1, the fits go
        to any Dask cluster that this process has joined.
    refit : bool, str or callable, default=True
        Whether to fit all the rows with the best parameters. It may name the scorer that decides,
        be a function from ``cv_results_`` to the best index, or be "one_se": the simplest model
        whose score is within one standard error of the best.
    cv : int, splitter or iterable, default=None
        None is five folds, stratified for a classifier.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    pre_dispatch : int or str, default="2*n_jobs"
        The most jobs that wait for a process, for other libraries' estimators.
    error_score : "raise" or float, default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Whether to score each fold's training rows too.

    Attributes
    ----------
    edges_ : dict
        "least" or "greatest", for each parameter whose best value ends its range. There is a
        warning too.
    cv_results_ : dict of arrays
        Each candidate's parameters, scores, ranks and times, in scikit-learn's layout.
    best_estimator_ : estimator
        The best model, fitted to all the rows. Only with `refit`.
    best_params_ : dict
    best_score_ : float
        Their mean held-out score. Not where `refit` is a function.
    best_index_ : int
        Their position in `cv_results_`.
    scorer_ : callable, or a dict of them
    multimetric_ : bool
        Whether there were several scorers.
    n_splits_ : int
    refit_time_ : float
        The seconds that the refit took.
    classes_ : ndarray of shape (n_classes,)
        Only for a refitted classifier.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from separatrix import SVC, GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.01, 1, 100], "gamma": [0.01, 0.1, 10]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1, 'gamma': 0.1}
    """

    def fit(self, X: MatrixLike, y: ArrayLike | None = None, **params: object) -> Self:
        """Search, and refit the best. `params` holds any ``groups`` and ``sample_weight``."""
        check_parameters(self)
        X, y = to_host(X), to_host(y)
        grid = list(ParameterGrid(self.param_grid))
        if self._wants_simplest():
            choice.check_has_order(grid)
        plan = make_plan(self.estimator, grid, has_metadata=bool(params))
        if has_callbacks(self) or not plan.families:
            super().fit(X, y, **params)
        else:
            self._search(X, y, params, grid, plan)
        self._note_edges()
        return self

    def _search(self, X: Any, y: Any, params: Metadata, grid: choice.Grid, plan: Plan) -> None:
        scorer = self._scorer()
        whole, client = X, current_client() if self.n_jobs != 1 else None
        if is_dask(X):  # Each fit is spread over the cluster instead.
            (whole, X, y, params), client = _for_folds(X, y, params, plan), None
        X, y = indexable(X, y)
        routed = self._route(check_method_params(X, params=params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits:
            raise ValueError("No fits were performed. Was the CV iterator empty?")
        if len(splits) != (expected := splitter.get_n_splits(X, y, **routed.splitter.split)):
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {expected} splits, got {len(splits)}"
            )
        metadata = dict(routed.estimator.fit), dict(routed.scorer.score)
        settings = self.error_score, self.return_train_score, self.n_jobs, self.pre_dispatch
        evaluator = Evaluator(X, y, scorer, *metadata, *settings)
        counter = FitCounter("search", len(grid) * len(splits), self.verbose)
        self._store(grid, evaluator.run(plan, splits, counter, client), scorer)
        if self.refit:
            self._refit(whole if is_dask(X) else X, y, evaluator.fit_metadata)

    def _refit(self, X: MatrixLike, y: ArrayLike | None, parameters: dict[str, Any]) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        started = time.perf_counter()
        with own_threads(self.n_jobs, holds_blas=False):
            self.best_estimator_ = best.fit(X, y, **parameters)
        self.refit_time_ = time.perf_counter() - started
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def _wants_simplest(self) -> bool:
        return isinstance(self.refit, str) and self.refit == ONE_SE

    def _check_scorer_names(self, names: Container[str]) -> None:
        if self._wants_simplest() and ONE_SE not in names:
            raise ValueError("refit='one_se' needs a single scorer, to say which model is best.")

    def _choose_best(self, metric: str, results: dict[str, Any]) -> int | None:
        if not self._wants_simplest():
            return None
        grid = choice.fill_in(self.estimator, results["params"])
        scores = _by_fold(results, f"test_{metric}", self.n_splits_)
        return choice.simplest_within_one_error(grid, scores)

    def _note_edges(self) -> None:
        metric, results = self.refit if self.multimetric_ else "score", self.cv_results_
        self.edges_ = {}
        if f"mean_test_{metric}" in results:
            grid, best = results["params"], results[f"rank_test_{metric}"].argmin()
            self.edges_ = choice.edges(grid, results[f"mean_test_{metric}"], best)
            if self.edges_:
                warn(choice.GridEdgeWarning(choice.describe_edges(grid[best], self.edges_)))


def _for_folds(X: MatrixLike, y: ArrayLike, params: Metadata, plan: Plan) -> tuple[Any, ...]:
    """Return X as it is and as an array on the cluster, with y and the metadata in memory."""
    from separatrix.design.cluster import as_array, with_order_fixed

    for each in (each for paths in plan.families for path in paths for each in path):
        if not getattr(each.whole, "_fits_partitions", False):
            refuse_dask()
    X, y, *values = with_order_fixed(X, y, *params.values())
    return X, as_array(X), np.asarray(y), dict(zip(params, values, strict=True))


def _by_fold(results: dict[str, Any], name: str, n_splits: int) -> Floats:
    return np.column_stack([results[f"split{k}_{name}"] for k in range(n_splits)])


class _CurveSearch(GridSearchCV):
    _weighs_scores = False  # As in scikit-learn, a curve's weights reach the scorer only if routed.

    def _note_edges(self) -> None:
        pass


def validation_curve(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike | None,
    *,
    param_name: str,
    param_range: Iterable[object],
    groups: ArrayLike | None = None,
    cv: Splitter = None,
    scoring: str | Scorer | None = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = np.nan,
    params: dict[str, Any] | None = None,
) -> tuple[Floats, Floats]:
    """Return the training and held-out scores at each value of one parameter.

    Parameters
    ----------
    estimator : estimator
        The model to tune, or a ``Pipeline`` that ends in it.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    param_name : str
        The parameter to vary.
    param_range : iterable
        Its values.
    groups : array of shape (n_samples,), default=None
        Each row's group, for a splitter that keeps groups together.
    cv : int, splitter or iterable, default=None
        None is five folds, stratified for a classifier.
    scoring : str or callable, default=None
        None is the estimator's own ``score``.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may. For other libraries'
        estimators it is the number of processes, as in scikit-learn. Unless it is 1, the fits go
        to any Dask cluster that this process has joined.
    pre_dispatch : int or str, default="all"
        The most jobs that wait for a process, for other libraries' estimators.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    error_score : "raise" or float, default=nan
        The score of a fit that fails.
    params : dict, default=None
        Metadata for the estimator's ``fit``, such as ``sample_weight``.

    Returns
    -------
    train_scores, test_scores : ndarray of shape (n_values, n_folds)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from separatrix import KNeighborsClassifier, validation_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = validation_curve(
    ...     KNeighborsClassifier(), X, y, param_name="n_neighbors", param_range=[1, 11]
    ... )
    >>> train.mean(axis=1).round(2).tolist(), test.mean(axis=1).round(2).tolist()
    ([1.0, 0.98], [0.96, 0.98])
    """
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("A validation curve takes a single scorer.")
    search = _CurveSearch(
        estimator,
        {param_name: list(param_range)},
        scoring=scoring,
        n_jobs=n_jobs,
        refit=False,
        cv=cv,
        verbose=verbose,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
        return_train_score=True,
    )
    search.fit(X, y, **({} if groups is None else {"groups": groups}), **(params or {}))
    results, folds = search.cv_results_, search.n_splits_
    return _by_fold(results, "train_score", folds), _by_fold(results, "test_score", folds)
