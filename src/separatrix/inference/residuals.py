"""Compute what the diagnostics need of a fit: its residuals, and the span of its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.special import logit
from sklearn.base import BaseEstimator

from separatrix.inference.model_fit import ModelFit, dense
from separatrix.objective.family import Family, categorical
from separatrix.runtime.arrays import Floats, Indices
from separatrix.tabular.links import Calibration

_MOST_FEATURES = 300
_MOST_CLASSES = 6


class Response(NamedTuple):
    """One score's fit to each row, by the family's loss."""

    score: Floats
    residuals: Floats  # the negative gradient, which for a canonical link is y less its mean
    variance: Floats  # the expected curvature: the residuals' variance at a dispersion of 1
    deviance: Floats


def _response(family: Family, y: Floats, score: Floats) -> Response:
    loss = family.elementwise_loss
    deviance = 2 * (loss.value(y, score) - (family.saturated(y) if family.saturated else 0))
    variance = loss.curvature(y, score) if family.is_canonical else family.expected_curvature(score)
    variance = np.maximum(np.broadcast_to(variance, len(y)), 1e-300)
    return Response(score, -loss.gradient(y, score), variance, deviance)


def _resisted(model: BaseEstimator, residuals: Floats) -> Floats:
    """Return the negative gradient of Huber's loss or of a quantile's, which is bounded."""
    if getattr(model, "quantile", None) is not None:
        return np.where(residuals == 0, 0.0, model.quantile - (residuals < 0))
    # An additive model keeps no scale. Huber's usual bound is twice the median size.
    has_scale = hasattr(model, "scale_")
    bound = model.epsilon * model.scale_ if has_scale else 2 * np.median(np.abs(residuals))
    return residuals.clip(-bound, bound)


@dataclass(eq=False, kw_only=True)
class DiagnosticFit(ModelFit):
    """A fit to the rows that are checked, whose weights have a mean of one."""

    rows: Indices  # their positions in the user's X

    @property
    def precisions(self) -> Floats:
        """Each row's precision. Repeated rows are each as noisy as any other."""
        return np.ones(len(self.rows)) if self.has_counts else self.weights

    @cached_property
    def features(self) -> Indices:
        """The features that vary and matter most, but too few to fit the rows by themselves."""
        sizes = self.spreads * (1e-9 + np.abs(self.coef).max(axis=0) if self.is_linear else 1)
        order = np.argsort(-sizes, kind="stable")
        order = order[
            (sizes[order] > 0) & (self.terms.kinds[order] != "word") & (order != self.offset)
        ]
        return order[: min(_MOST_FEATURES, len(self.rows) // 3)]

    @cached_property
    def standardised(self) -> Floats:
        cells = dense(self.X[:, self.features]).astype(np.float64)
        return (cells - cells.mean(axis=0)) / self.spreads[self.features]

    @cached_property
    def numeric(self) -> Indices:
        """The positions among `features` of those with more than two values."""
        cells = self.standardised
        is_between = (cells > cells.min(axis=0)) & (cells < cells.max(axis=0))
        return np.flatnonzero(is_between.any(axis=0))

    def name(self, position: int) -> str:
        return repr(self.terms.columns[self.features[position]])

    @cached_property
    def responses(self) -> list[Response]:
        """The response of the target, or of each main class against the rest.

        A model that has no probabilities, or was made to favour a class, is calibrated first.
        """
        if not self.classes:
            found = _response(self.family, self.y, self.raw_scores()[:, 0])
            if self.is_resistant:
                found = found._replace(residuals=_resisted(self.estimator, found.residuals))
            return [found]
        if self.has_probabilities and getattr(self.model, "class_weight", None) is None:
            probabilities = self.probabilities()
        else:
            scores = self.raw_scores()
            probabilities = Calibration.calibrated(scores, self.y, self.weights).probabilities(
                scores
            )
        log_odds = logit(probabilities.clip(1e-12, 1 - 1e-12))
        common = np.argsort(-np.bincount(self.y), kind="stable")[:_MOST_CLASSES]
        main = [self.positive] if len(self.classes) == 2 else common
        return [_response(categorical(2), 2.0 * (self.y == k) - 1, log_odds[:, k]) for k in main]

    @property
    def has_residuals(self) -> bool:
        """Whether there are residuals to judge: those of a linear fit that is not exact.

        Nothing says how a user's own loss relates a number to its score.
        """
        if not self.is_linear or self.classes:
            return self.is_linear
        is_exact = (self.y - self.predicted()).std() <= 1e-9 * self.y.std() or not np.ptp(self.y)
        return not (self.has_own_loss or is_exact) and bool(self.responses[0].residuals.any())

    @property
    def has_poisson_scale(self) -> bool:
        """Whether the targets are plain counts. Rates and weights set a scale of their own."""
        is_even = np.ptp(self.precisions) == 0
        return bool(self.family.name == "poisson" and is_even and not (self.y % 1).any())

    @property
    def n_parameters(self) -> float:
        return int(np.count_nonzero(self.coef)) + 1

    @property
    def spanning(self) -> Floats:
        """The columns that, with the score, stand for what the model can express."""
        return self.standardised

    def span(self, score: Floats, weights: Floats) -> Floats:
        """Return an orthonormal basis, under these weights, of what the model can express."""
        # The score stands for any features that are not among them.
        is_needed = len(self.features) < self.X.shape[1] or len(self.classes) > 2
        score = self.scores()[:, 0] if len(self.classes) == 2 else score
        scaled = (score - score.mean()) / (score.std() or 1) * is_needed
        design = np.c_[np.ones(len(score)), self.spanning, scaled] * np.sqrt(weights)[:, None]
        basis, triangle, _ = qr(design, mode="economic", pivoting=True, check_finite=False)
        return basis[:, np.abs(triangle.diagonal()) > 1e-7 * abs(triangle[0, 0])]
