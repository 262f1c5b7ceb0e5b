"""A model's fit to some rows, as the diagnostics need it: residuals, probabilities and leverage."""

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from separatrix.inference.subject import Subject
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.tabular.links import Calibration

_MOST_FEATURES = 300
_MOST_CLASSES = 6


class Fitted:
    def __init__(self, subject: Subject, rows: Indices) -> None:
        """`rows` are the subject's numbers in the user's X."""
        self.subject, self.rows = subject, rows
        self.weights = subject.weights / subject.weights.mean()
        # Repeated rows are each as noisy as any other.
        self.precisions = np.ones(len(rows)) if subject.has_counts else self.weights

    @lazy
    def features(self) -> Indices:
        """Those that vary and matter most, and not so many as to fit the rows by themselves."""
        subject = self.subject
        sizes = subject.spreads * (
            1 if subject.coef is None else 1e-9 + np.abs(subject.coef).max(axis=0)
        )
        order = np.argsort(-sizes, kind="stable")
        order = order[(sizes[order] > 0) & (subject.terms.kinds[order] != "word")]
        return order[: min(_MOST_FEATURES, len(self.rows) // 3)]

    @lazy
    def standard(self) -> Floats:
        cells = self.subject.X[:, self.features]
        cells = cells.toarray() if sparse.issparse(cells) else cells.astype(np.float64)
        return (cells - cells.mean(axis=0)) / self.subject.spreads[self.features]

    @lazy
    def numeric(self) -> Indices:
        """Places among `features` of those with more than two values."""
        cells = self.standard
        return np.flatnonzero(
            ((cells > cells.min(axis=0)) & (cells < cells.max(axis=0))).any(axis=0)
        )

    def name(self, place: int) -> str:
        return repr(self.subject.terms.columns[self.features[place]])

    @lazy
    def chances(self) -> Floats:
        """A model that has none, or was made to favour a class, is calibrated on these rows."""
        subject = self.subject
        if subject.has_chances and getattr(subject.model, "class_weight", None) is None:
            return subject.chances()
        scores = subject.raw_scores()
        return Calibration.calibrated(scores, subject.y, self.weights).chances(scores)

    @lazy
    def responses(self) -> list[tuple[Floats, Floats, Floats]]:
        """The score, residuals and their expected variance: for the target, or for main classes."""
        subject = self.subject
        if not subject.classes:
            predicted = subject.predicted()
            return [(predicted, subject.y - predicted, np.ones(len(predicted)))]
        common = np.argsort(-np.bincount(subject.y), kind="stable")[:_MOST_CLASSES]
        found = []
        for k in [subject.positive] if len(subject.classes) == 2 else common:
            chances = self.chances[:, k].clip(1e-12, 1 - 1e-12)
            found.append(
                (
                    np.log(chances / (1 - chances)),
                    (subject.y == k) - chances,
                    chances * (1 - chances),
                )
            )
        return found

    def span(self, score: Floats, weights: Floats) -> Array:
        """An orthonormal basis of what the model can already express, under these weights."""
        # The score stands for any features that are not among them.
        is_needed = len(self.features) < self.subject.X.shape[1] or len(self.subject.classes) > 2
        score = self.subject.scores()[:, 0] if len(self.subject.classes) == 2 else score
        scaled = (score - score.mean()) / (score.std() or 1) * is_needed
        design = (
            np.column_stack([np.ones(len(score)), self.standard, scaled])
            * np.sqrt(weights)[:, None]
        )
        basis, triangle, _ = qr(design, mode="economic", pivoting=True, check_finite=False)
        return basis[:, np.abs(triangle.diagonal()) > 1e-7 * abs(triangle[0, 0])]
