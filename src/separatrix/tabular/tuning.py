"""Comparing the candidates by cross-validation, with each fold encoded once, from its own rows."""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.io.table import Table
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.model_selection.folds import fresh
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.runtime.progress import Tally
from separatrix.tabular.encoding import encode
from separatrix.tabular.families import Candidate
from separatrix.tabular.links import Calibration, decide, raw_scores, training_rows
from separatrix.tabular.metrics import METRICS, Metric, Predictions, cheapest_threshold
from separatrix.tabular.splitting import Split
from separatrix.terms.base import Term

# A path ends at its second fit in a row that is this much worse, on held-out rows, than its best.
_OVERFITTED = 1.05


class Result(NamedTuple):
    candidate: Candidate
    merits: Floats  # on each fold
    link: Calibration
    threshold: float | None

    @property
    def merit(self) -> float:
        known = self.merits[~np.isnan(self.merits)]
        return float(known.mean()) if len(known) else -math.inf

    def described(self, metric: Metric) -> dict[str, Any]:
        scores = [metric.of_merit(merit) for merit in self.merits if not math.isnan(merit)]
        return {
            "model": self.candidate.name,
            "settings": self.candidate.settings,
            "score": metric.of_merit(self.merit) if scores else None,
            "error": float(np.std(scores, ddof=1) / math.sqrt(len(scores))) if scores[1:] else None,
        }


@dataclass(frozen=True)
class Comparison:
    table: Table
    learn_terms: Callable[[Indices], list[Term]]
    y: Array
    n_classes: int
    positive: int
    fit_weights: Floats | None  # with the classes' weights
    row_weights: Floats | None
    metric: Metric
    cost: float | None

    def run(self, paths: list[list[Candidate]], folds: list[Split], verbose: bool) -> list[Result]:
        """Of the candidates that every fold reached."""
        count = sum(map(len, paths))
        tally = Tally("Tuning", count * len(folds), verbose)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the chosen model's is repeated
            walked = cross_validate((_Fold(self, paths, *fold) for fold in folds), tally=tally)
        held_out = [test for _, test in folds]
        return [
            self._judge(candidate, [scores for scores, _ in results], held_out)
            for k, path in enumerate(paths)
            for candidate, *results in zip(path, *(fold[k] for fold in walked), strict=False)
        ]

    def own_loss(self, candidate: Candidate, scores: Floats, rows: Indices) -> float:
        if self.n_classes and candidate.is_rescaled:
            is_own = self.y[rows, None] == np.arange(self.n_classes)[-scores.shape[1] :]
            slack = (1 - np.where(is_own, scores, -scores)).clip(0, 10) ** 2
            return float(self._weights(self.fit_weights, rows) @ slack.sum(axis=1))
        metric = METRICS["log_loss" if self.n_classes else "rmse"]
        return -metric.merit(self._guesses(scores, Calibration.identity(), None, rows))

    def _judge(self, candidate: Candidate, scores: list[Any], held_out: list[Indices]) -> Result:
        link, threshold = Calibration.identity(), None
        is_calibrated = self.n_classes and candidate.is_rescaled
        if is_calibrated or self.cost is not None:
            pooled, rows = np.concatenate(scores), np.concatenate(held_out)
            if is_calibrated:
                link = Calibration.calibrated(
                    pooled, self.y[rows], self._weights(self.fit_weights, rows)
                )
            if self.cost is not None:
                chances = link.chances(pooled)[:, self.positive]
                is_positive = self.y[rows] == self.positive
                weights = self._weights(self.row_weights, rows)
                threshold = cheapest_threshold(chances, is_positive, weights, self.cost)
        guesses = (
            self._guesses(each, link, threshold, rows)
            for each, rows in zip(scores, held_out, strict=True)
        )
        return Result(
            candidate, np.array([self.metric.merit(each) for each in guesses]), link, threshold
        )

    def _guesses(
        self, scores: Floats, link: Calibration, threshold: float | None, rows: Indices
    ) -> Predictions:
        weights = self._weights(self.fit_weights, rows)
        if not self.n_classes:
            return Predictions(self.y[rows], scores[:, 0], weights)
        chances = link.chances(scores)
        predicted = decide(chances, self.positive, threshold)
        return Predictions(self.y[rows], predicted, weights, chances, self.n_classes, self.positive)

    @staticmethod
    def _weights(weights: Floats | None, rows: Indices) -> Floats:
        return np.ones(len(rows)) if weights is None else weights[rows]


@dataclass
class _Fold(Fold[Candidate, tuple[Array, float]]):
    """A result is a candidate's held-out scores, and their loss if its path may end early."""

    comparison: Comparison
    paths: list[list[Candidate]]
    train: Indices
    test: Indices

    @lazy
    def _given(self) -> Given:
        table, y, weights = self.comparison.table, self.comparison.y, self.comparison.fit_weights
        terms = self.comparison.learn_terms(self.train)
        X, held_out = (encode(terms, table, rows) for rows in (self.train, self.test))
        own = None if weights is None else weights[self.train]
        return Given(X, y[self.train], own, is_shared=True, held_out=(held_out,))

    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        given, self._line = training_rows(first, self._given, self.comparison.n_classes)
        return nullcontext(PathFitter(given))

    def evaluate(self, fitter: PathFitter, candidate: Candidate) -> tuple[Array, float]:
        model, n_classes = fitter.fit(fresh(candidate.model)), self.comparison.n_classes
        scores = self._line.apply(raw_scores(model, self._given.held_out[0], n_classes))
        may_end = isinstance(model, LinearModel) and candidate.name != "sgd"
        loss = self.comparison.own_loss(candidate, scores, self.test) if may_end else math.nan
        return scores.astype(np.float32) if n_classes else scores, loss

    def is_past_best(self, results: list[tuple[Array, float]]) -> bool:
        losses = [loss for _, loss in results]
        return len(losses) > 2 and min(losses[-2:]) > _OVERFITTED * min(losses)
