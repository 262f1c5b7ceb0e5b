"""scikit-learn's private helpers for searches and scorers, which are slow to import."""

import copy
from collections.abc import Callable, Container
from typing import Any

from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as MetricScorer
from sklearn.model_selection import GridSearchCV, _validation
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

Scorer = Callable[..., Any]  # It returns a number, or a dict of them.
Record = dict[str, Any]  # It holds the scores, times and any error of one fit on one split.

fit_and_score = _validation._fit_and_score
score_safely = _validation._score
report_fit_failures = _validation._warn_or_raise_about_fit_failures


def unwrap(scorer: Scorer) -> Scorer | dict[str, Scorer]:
    """Return the scorers by name if this one combines several, or else the scorer itself."""
    return scorer._scorers if isinstance(scorer, MultimetricScorer) else scorer


def metric_function(scorer: Scorer) -> Scorer | None:
    """Return the metric from which a scorer was made, if it was."""
    return getattr(scorer, "_score_func", None)


def plain_metric(scorer: MetricScorer) -> tuple[Scorer | None, object, int]:
    """Return the metric, the model's method and the sign, of a scorer with no other arguments."""
    if type(scorer) is MetricScorer and not scorer._kwargs:
        return scorer._score_func, scorer._response_method, scorer._sign
    return None, None, 1


def with_defaults(scorer: MetricScorer, arguments: dict[str, object]) -> Scorer:
    """Return a copy that passes these arguments to its metric, unless it has its own."""
    scorer = copy.copy(scorer)
    scorer._kwargs = arguments | scorer._kwargs
    return scorer


def last_step_metadata(pipeline: Pipeline, metadata: dict[str, Any]) -> dict[str, Any]:
    """Check a pipeline as its `fit` would, and return the metadata that its last step gets."""
    pipeline._validate_steps()
    return dict(pipeline._check_method_params("fit", metadata)[pipeline.steps[-1][0]]["fit"])


def search_scorers(search: GridSearchCV) -> Scorer | dict[str, Scorer]:
    """Return what a fit of this search would set `scorer_` to."""
    return unwrap(search._get_scorers()[0])


class BaseGridSearch(GridSearchCV):
    """The stages of scikit-learn's grid search, for a subclass that makes the fits itself."""

    _weighs_scores = True  # Whether unrouted sample weights reach the scorer.

    def _check_scorer_names(self, names: Container[str]) -> None:
        """Raise if `refit` cannot choose among several scorers. A subclass may add this check."""

    def _choose_best(self, metric: str, results: dict[str, Any]) -> int | None:
        """Return the best candidate by a subclass's own rule, or None for scikit-learn's."""
        return None

    def _scorer(self) -> Scorer:
        return self._get_scorers()[0]

    def _route(self, metadata: dict[str, Any]) -> Bunch:
        return self._get_routed_params_for_fit(metadata)

    def _store(self, grid: list[dict[str, Any]], records: list[Record], scorer: Scorer) -> None:
        """Set every fitted attribute but the refit's. The records go candidate by candidate."""
        if callable(self.scoring):
            _validation._insert_error_scores(records, self.error_score)
        self.n_splits_, scores = len(records) // len(grid), records[0]["test_scores"]
        results = self._format_results(grid, self.n_splits_, records)
        self.multimetric_ = isinstance(scores, dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(scores)
        metric = self.refit if self.multimetric_ else "score"
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = grid[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.scorer_, self.cv_results_ = unwrap(scorer), results

    def _check_refit_for_multimetric(self, scores: Container[str]) -> None:
        self._check_scorer_names(scores)
        super()._check_refit_for_multimetric(scores)

    def _select_best_index(self, refit: object, metric: str, results: dict[str, Any]) -> int:
        chosen = self._choose_best(metric, results)
        return super()._select_best_index(refit, metric, results) if chosen is None else chosen

    def _check_scorers_accept_sample_weight(self) -> bool:
        return self._weighs_scores and super()._check_scorers_accept_sample_weight()
