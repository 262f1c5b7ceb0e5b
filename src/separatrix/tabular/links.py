"""One candidate's fit, and the straight line from its raw scores to log-odds or to the target."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.estimators.base.path import Given
from separatrix.estimators.base.weightless import ABSENT
from separatrix.model_selection.folds import fresh
from separatrix.objective.probabilities import probabilities
from separatrix.runtime.arrays import Array, Floats
from separatrix.solvers.calibration import log_odds_line, softmax_line
from separatrix.tabular.families import Candidate


class Calibration(NamedTuple):
    """The straight line from raw scores to log-odds, or to the target."""

    slope: float
    offsets: Floats

    @classmethod
    def identity(cls) -> "Calibration":
        return cls(1.0, np.zeros(1))

    @classmethod
    def calibrated(cls, scores: Floats, codes: Array, weights: Floats) -> "Calibration":
        """From held-out scores. Past 30,000 rows, more would only cost time."""
        counts, random = np.bincount(codes), np.random.default_rng(0)
        chances = np.minimum(1, 30_000 / len(counts) / np.maximum(counts, 1))[codes]
        rows = np.flatnonzero(random.random(len(codes)) < chances)
        scores = scores[rows].astype(np.float64)
        codes = codes[rows]
        weights = (weights / chances)[rows]
        if scores.shape[1] > 1:
            return cls(*softmax_line(scores, codes, weights))
        if np.ptp(codes) == 0:
            return cls.identity()
        slope, offset = log_odds_line(scores[:, 0], 2.0 * codes - 1, weights)
        return cls(float(slope), np.array([offset]))

    def apply(self, scores: Floats) -> Floats:
        return np.ascontiguousarray(self.slope * scores + self.offsets, np.float64)

    def chances(self, scores: Floats) -> Floats:
        return probabilities(self.apply(scores), one_vs_rest=False)


def training_rows(candidate: Candidate, given: Given, n_classes: int) -> tuple[Given, Calibration]:
    """Return the rows as the candidate takes them, and the line from its scores back to y."""
    if hasattr(candidate.model, "kneighbors"):
        given = given._replace(sample_weight=None)
    if n_classes or not candidate.is_rescaled:
        return given, Calibration.identity()
    y = np.asarray(given.y)
    line = Calibration(float(y.std()) or 1.0, np.array([y.mean()]))
    return given._replace(y=(y - line.offsets) / line.slope), line


def raw_scores(model: Any, X: Any, n_classes: int) -> Floats:
    """A column for each class; or just one, for the second of two or for a number."""
    if not n_classes:
        return model.predict(X)[:, None]
    if getattr(model, "decision_function_shape", "ovr") == "ovo":
        model = fresh(model, decision_function_shape="ovr")
    if not hasattr(model, "decision_function"):
        scores = 2 * model.predict_proba(X)[:, len(model.classes_) == 2 :] - 1
    else:
        scores = model.decision_function(X).reshape(X.shape[0], -1)
    return widened(scores, model.classes_, n_classes, ABSENT)


def widened(scores: Floats, classes: Array, n_classes: int, absent: float) -> Floats:
    if len(classes) == n_classes:
        return scores
    whole = np.full((len(scores), n_classes), absent)
    whole[:, classes] = scores * [-0.5, 0.5] if len(classes) == 2 else scores
    return whole


def decide(chances: Floats, positive: int, threshold: float | None) -> Array:
    if threshold is None:
        return chances.argmax(axis=1)
    return np.where(chances[:, positive] >= threshold, positive, 1 - positive)
