"""An estimator's raw scores become predictions by a calibration, and then an inverse link."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from separatrix.estimators.base.constraints import by_position
from separatrix.estimators.base.path import Given
from separatrix.estimators.base.weightless import ABSENT, widened
from separatrix.model_selection.folds import fresh
from separatrix.objective.family import IDENTITY, LOGIT, Link
from separatrix.runtime.arrays import Array, Floats, Matrix, MatrixLike
from separatrix.solvers.calibration import log_odds_line, softmax_line
from separatrix.tabular.candidates import Candidate
from separatrix.tabular.estimands import estimand_of
from separatrix.tabular.metrics import Predictions


class Calibration(NamedTuple):
    """A calibration is the straight line from raw scores to the link's scale, such as log-odds.

    A regression's may have limits, as to keep prices from going below zero.
    """

    slope: float
    offsets: Floats
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def identity(cls) -> Calibration:
        return cls(1.0, np.zeros(1))

    @classmethod
    def calibrated(cls, scores: Floats, codes: Array, weights: Floats) -> Calibration:
        """Fit the line to held-out scores, or to a stratified sample of 30,000 of them."""
        counts, random = np.bincount(codes), np.random.default_rng(0)
        rates = np.minimum(1, 30_000 / len(counts) / np.maximum(counts, 1))[codes]
        rows = np.flatnonzero(random.random(len(codes)) < rates)
        scores = scores[rows].astype(np.float64)
        codes = codes[rows]
        weights = (weights / rates)[rows]
        if scores.shape[1] > 1:
            return cls(*softmax_line(scores, codes, weights))
        if np.ptp(codes) == 0:
            return cls.identity()
        slope, offset = log_odds_line(scores[:, 0], 2.0 * codes - 1, weights)
        return cls(float(slope), np.array([offset]))

    def unlimited(self, scores: Floats) -> Floats:
        return np.ascontiguousarray(self.slope * scores + self.offsets, np.float64)

    def apply(self, scores: Floats) -> Floats:
        return self.unlimited(scores).clip(self.low, self.high)

    def probabilities(self, scores: Floats) -> Floats:
        return LOGIT.inverse(self.apply(scores))


def training_rows(candidate: Candidate, given: Given, n_classes: int) -> tuple[Given, Calibration]:
    """Return the rows as the candidate takes them, and the line from its scores back to y."""
    if hasattr(candidate.model, "kneighbors"):
        given = given._replace(sample_weight=None)
    if n_classes or not candidate.is_rescaled:
        return given, Calibration.identity()
    y = np.asarray(given.y)
    line = Calibration(float(y.std()) or 1.0, np.array([y.mean()]))
    return given._replace(y=(y - line.offsets) / line.slope), line


def link_of(model: BaseEstimator) -> Link:
    """Return the link of a fitted estimator's family, or else the one that it is calibrated to."""
    if hasattr(model, "_family"):
        return model._family.link
    return LOGIT if hasattr(model, "classes_") else IDENTITY


def offset_of(estimator: BaseEstimator) -> int | None:
    """Return the position of the feature whose coefficient is fixed at 1, if there is one."""
    if getattr(estimator, "offset", None) is None:
        return None
    return cast(int, by_position(estimator)["offset"])


def with_estimand(
    rows: Predictions, estimator: BaseEstimator, features: Callable[[], MatrixLike]
) -> Predictions:
    """Return the rows with what the estimator estimates, and any exposures in its features."""
    rows = rows._replace(estimand=estimand_of(estimator))
    if link_of(estimator).name != "log" or (position := offset_of(estimator)) is None:
        return rows
    X = features()
    offsets = (
        sparse.csr_array(X)[:, [position]].toarray()
        if sparse.issparse(X)
        else np.asarray(X)[:, [position]]
    )
    return rows._replace(exposures=np.exp(offsets[:, 0], dtype=np.float64))


def raw_scores(model: BaseEstimator, X: Matrix, n_classes: int) -> Floats:
    """Return a score for each class; or just one, for the second of two or for a number."""
    if not n_classes:
        return model._scores(X) if hasattr(model, "_family") else model.predict(X)[:, None]
    if getattr(model, "decision_function_shape", "ovr") == "ovo":
        model = fresh(model, decision_function_shape="ovr")
    if not hasattr(model, "decision_function"):
        scores = 2 * model.predict_proba(X)[:, len(model.classes_) == 2 :] - 1
    else:
        scores = model.decision_function(X).reshape(X.shape[0], -1)
    return widened(scores, model.classes_, n_classes, ABSENT)


def decide(probabilities: Floats, positive: int, threshold: float | None) -> Array:
    """Return each row's class: the likeliest, or the positive one from the threshold up."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
