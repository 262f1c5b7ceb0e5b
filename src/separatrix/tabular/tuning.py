"""Candidates are compared by cross-validation. Each fold is encoded once, from its own rows."""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.planning import Plan
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.objective.family import Link
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.progress import FitCounter
from separatrix.tabular.additive import additive_scores, training_of
from separatrix.tabular.candidates import ADDITIVE, Candidate
from separatrix.tabular.encoding import encode
from separatrix.tabular.estimands import Estimand
from separatrix.tabular.examples import Examples
from separatrix.tabular.links import Calibration, decide, link_of, raw_scores, training_rows
from separatrix.tabular.metrics import METRICS, Metric, Predictions, cheapest_threshold
from separatrix.tabular.named import Named
from separatrix.tabular.splitting import Split
from separatrix.terms.base import Term

# A path ends at its second fit in a row that is this much worse, on held-out rows, than its best.
_OVERFITTED = 1.05
_TYPICAL = 0.75  # A fold needs this share of the usual training rows to end a path.
# Curves replace straight lines if they lead by so many standard errors. By the second number, or
# on so many rows, the folds so far have settled the matter.
_BETTER, _DECISIVE, _AMPLE_ROWS = 1.0, 2.0, 20_000
_UNRIVALLED_ROWS = 150_000
_SMALL_TABLE = 300_000  # rows times features
_EXACT = 1e-5  # Lines that leave only this share of the variance are as good as can be.


class _HeldOut(NamedTuple):
    rows: Indices
    scores: Floats
    link: Link
    plan: Plan | None = None


type _Scored = list[list[tuple[_HeldOut, float]]]  # by path and candidate


class Result(NamedTuple):
    """A result holds a candidate's cross-validation, and what its held-out scores settled."""

    candidate: Candidate
    merits: list[float]  # There is one for each fold on which the metric is defined.
    calibration: Calibration
    threshold: float | None
    folds: list[_HeldOut]

    @property
    def merit(self) -> float:
        return float(np.mean(self.merits)) if self.merits else -math.inf

    def described(self, metric: Metric) -> dict[str, object]:
        scores = [metric.of_merit(merit) for merit in self.merits]
        return {
            "model": self.candidate.name,
            "settings": self.candidate.settings,
            "score": metric.of_merit(self.merit) if scores else None,
            "error": float(np.std(scores, ddof=1) / math.sqrt(len(scores))) if scores[1:] else None,
        }


@dataclass(frozen=True)
class Comparison:
    examples: Examples
    learn_terms: Callable[[Indices], list[Term]]
    positive: int
    fit_weights: Floats | None  # They include the classes' weights.
    metric: Metric
    cost: float | None
    estimand: Estimand
    named: Named
    floor: float  # No straight line predicts less.

    def run(self, paths: list[list[Candidate]], folds: list[Split], verbose: bool) -> list[Result]:
        """Return the results of the candidates that every needed fold reached."""
        counter = FitCounter("Tuning", sum(map(len, paths)) * len(folds), verbose)
        finished: dict[int, _Scored] = {}

        @cache
        def results_of(count: int) -> list[Result]:
            return self._results(paths, [finished[k] for k in range(count)])

        def n_needed() -> int:
            """Return the fewest first folds that are seen to settle it, however many have run."""
            counts = range(1, len(finished) + 1) if paths[-1][0].name == ADDITIVE else ()
            return next((k for k in counts if self._is_settled(results_of(k))), len(folds))

        drawn = takewhile(lambda k: k < n_needed(), range(len(folds)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The chosen model warns again.
            each = (
                _Fold(self, paths, *folds[k], partial(finished.__setitem__, k), len(folds[0][0]))
                for k in drawn
            )
            by_fold = cross_validate(each, counter=counter)
        counter.advance(sum(map(len, paths)) * len(folds[len(by_fold) :]))
        return results_of(n_needed())

    def _results(self, paths: list[list[Candidate]], by_fold: list[_Scored]) -> list[Result]:
        return [
            self._judge(candidate, [held_out for held_out, _ in results])
            for k, path in enumerate(paths)
            for candidate, *results in zip(path, *(fold[k] for fold in by_fold), strict=False)
        ]

    def _is_settled(self, results: list[Result]) -> bool:
        *lines, curves = _finalists(results)
        if sum(len(fold.rows) for fold in curves.folds) >= _AMPLE_ROWS:
            return True
        if self.cost is not None:  # Its threshold needs all the held-out scores that there are.
            return False
        return not lines or self._lead(curves, lines[0]) > _DECISIVE

    def choose(self, results: list[Result]) -> Result:
        """Return the best result. Straight lines are kept unless curves beat them beyond error."""
        best, *curves = _finalists(results)
        return curves[0] if curves and self._lead(curves[0], best) > _BETTER else best

    def _lead(self, curves: Result, lines: Result) -> float:
        """Return by how many standard errors the curves are ahead, on the same rows."""
        lead = self._lead_by(self.metric, curves, lines)
        if lead <= 0 or self.examples.n_classes or self.estimand.is_checked_by_tenths:
            return lead
        # A few huge targets can make up all of a squared error's lead, and all of its uncertainty.
        return max(lead, self._lead_by(METRICS["mae"], curves, lines))

    def _lead_by(self, metric: Metric, curves: Result, lines: Result) -> float:
        lead, variance = 0.0, 1e-300
        for ours, theirs in zip(curves.folds, lines.folds, strict=True):
            one = self._predictions(ours, curves.calibration, curves.threshold)
            other = self._predictions(theirs, lines.calibration, lines.threshold)
            if not one.n_classes and METRICS["r2"].estimate(other).value < _EXACT:
                continue
            first, second = metric.estimate(one), metric.estimate(other)
            if not math.isnan(difference := first.value - second.value):
                units = self.examples.splitter.units[ours.rows]
                variance += float(
                    (np.bincount(units, first.influence - second.influence) ** 2).sum()
                )
                lead += difference if metric.is_share else -difference
        return lead / math.sqrt(variance)

    def stopping_loss(self, candidate: Candidate, held_out: _HeldOut) -> float:
        """Return the held-out loss by which a path ends early. It needs no calibration."""
        (rows, scores, *_), n_classes = held_out, self.examples.n_classes
        if n_classes and candidate.is_rescaled:
            y = self.examples.target.values[rows, None]
            margins = np.where(y == np.arange(n_classes)[-scores.shape[1] :], scores, -scores)
            squared_hinge = (1 - margins).clip(0, 10) ** 2
            return float(weights_at(self.fit_weights, rows) @ squared_hinge.sum(axis=1))
        metric = METRICS["log_loss" if n_classes else self.estimand.metric]
        return -metric.merit(self._predictions(held_out, Calibration.identity(), None))

    def _judge(self, candidate: Candidate, folds: list[_HeldOut]) -> Result:
        line, threshold = Calibration.identity(), None
        is_calibrated = self.examples.n_classes and candidate.is_rescaled
        if is_calibrated or self.cost is not None:
            rows = np.concatenate([each.rows for each in folds])
            scores = np.concatenate([each.scores for each in folds])
            y = self.examples.target.values[rows]
            if is_calibrated:
                line = Calibration.calibrated(scores, y, weights_at(self.fit_weights, rows))
            if self.cost is not None:
                positives = folds[0].link.inverse(line.apply(scores))[:, self.positive]
                weights = weights_at(self.examples.weights, rows)
                threshold = cheapest_threshold(positives, y == self.positive, weights, self.cost)
        merits = (self.metric.merit(self._predictions(each, line, threshold)) for each in folds)
        defined = [each for each in merits if not math.isnan(each)]
        return Result(candidate._replace(plan=folds[0].plan), defined, line, threshold, folds)

    def _predictions(self, fold: _HeldOut, line: Calibration, cut: float | None) -> Predictions:
        y, n_classes = self.examples.target.values[fold.rows], self.examples.n_classes
        weights = weights_at(self.fit_weights, fold.rows)
        means = fold.link.inverse(line.apply(fold.scores))
        if not n_classes:
            exposures = None if (own := self.examples.exposures) is None else own[fold.rows]
            return Predictions(y, means[:, 0], weights, estimand=self.estimand, exposures=exposures)
        predicted = decide(means, self.positive, cut)
        return Predictions(y, predicted, weights, means, n_classes, self.positive)


def _finalists(results: list[Result]) -> list[Result]:
    """Return the best straight lines, if any were tried, and then the best of any curves."""
    kinds = groupby(results, lambda each: each.candidate.name == ADDITIVE)
    return [max(own, key=attrgetter("merit")) for _, own in kinds]


def weights_at(weights: Floats | None, rows: Indices) -> Floats:
    return np.ones(len(rows)) if weights is None else weights[rows]


@dataclass
class _Fold(Fold[Candidate, tuple[_HeldOut, float]]):
    """A fold gives each candidate's held-out scores, and their loss if its path may end early."""

    comparison: Comparison
    paths: list[list[Candidate]]
    train: Indices
    test: Indices
    record: Callable[[_Scored], None]  # The results decide whether more folds are needed.
    usual_size: int  # This counts the first fold's training rows.

    @property
    def gains_from_threads(self) -> bool:
        """On a small table, an additive fit is long only by its many short steps."""
        size = len(self.train) * sum(term.width for term in self._terms)
        return self.paths[-1][0].name != ADDITIVE or size > _SMALL_TABLE

    def run(self, counter: FitCounter) -> _Scored:
        self.record(found := super().run(counter))
        return found

    @cached_property
    def _terms(self) -> list[Term]:
        return self.comparison.learn_terms(self.train)

    @cached_property
    def _given(self) -> Given:
        examples, weights = self.comparison.examples, self.comparison.fit_weights
        X, held_out = (
            encode(self._terms, examples.table, rows) for rows in (self.train, self.test)
        )
        own = None if weights is None else weights[self.train]
        return Given(X, examples.target.values[self.train], own, True, held_out=(held_out,))

    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        if first.name == ADDITIVE:  # It reads the table for itself, so the features can go.
            vars(self).pop("_given", None)
            return nullcontext(PathFitter(Given(np.empty((0, 0)), None)))
        given, line = training_rows(first, self._given, self.comparison.examples.n_classes)
        self._line = line._replace(low=self.comparison.floor)
        return nullcontext(PathFitter(given))

    def evaluate(self, fitter: PathFitter, candidate: Candidate) -> tuple[_HeldOut, float]:
        model = self.comparison.named.estimator(candidate.model, self._terms)
        if isinstance(model, AdditiveModel):
            return self._with_curves(model), math.nan
        model, n_classes = fitter.fit(model), self.comparison.examples.n_classes
        scores = self._line.apply(raw_scores(model, self._given.held_out[0], n_classes))
        held_out = _HeldOut(self.test, scores, link_of(model))
        may_end = isinstance(model, BaseLinearModel) and candidate.name != "sgd"
        loss = self.comparison.stopping_loss(candidate, held_out) if may_end else math.nan
        return held_out._replace(scores=scores.astype(np.float32) if n_classes else scores), loss

    def _with_curves(self, model: AdditiveModel) -> _HeldOut:
        examples, rows = self.comparison.examples, self.train
        if len(self.paths) == 1:  # With no rival, a score from a large sample says enough.
            rows = rows[np.random.default_rng(0).random(len(rows)) * len(rows) < _UNRIVALLED_ROWS]
        training = training_of(self._terms, examples, rows, self.comparison.fit_weights)
        plan, inner = model.try_terms(training)
        terms = plan.prior.layout.terms
        scores = additive_scores(inner, terms, examples.table, self.test, examples.n_classes)
        return _HeldOut(self.test, scores.clip(*inner.limits_), link_of(inner), plan)

    def is_past_best(self, results: list[tuple[_HeldOut, float]]) -> bool:
        losses = [loss for _, loss in results]
        # An early fold in time overfits sooner, and must not end the path for those with more rows.
        is_typical = len(self.train) >= _TYPICAL * self.usual_size
        return is_typical and len(losses) > 2 and min(losses[-2:]) > _OVERFITTED * min(losses)
