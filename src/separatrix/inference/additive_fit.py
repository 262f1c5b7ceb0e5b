"""An additive model is checked by the user's columns, and not by the features of its knots."""

from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import stats

from separatrix.inference.residuals import DiagnosticFit
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.curves import CurveTerm

_MOST_COLUMNS = 100


class AdditiveFit(DiagnosticFit):
    """Each curve stands for its column, and has the place of its first feature."""

    @cached_property
    def _columns(self) -> dict[int, Floats]:
        """The values of the most important curves that vary, as far as their knots reach."""
        ends = dict(zip(self.encoders, accumulate(t.width for t in self.encoders), strict=True))
        curves = [shape.term for shape in self.shapes if isinstance(shape.term, CurveTerm)]
        found = {}
        for curve in curves[: min(_MOST_COLUMNS, len(self.rows) // 3)]:
            own = slice(ends[curve] - curve.width, ends[curve])
            knots = np.append(curve.knots, curve.line.median)[: curve.width]
            values = self.X[:, own] @ (knots - curve.line.median)
            if np.ptp(values):
                found[own.start] = (values - values.mean()) / values.std()
        return found

    @cached_property
    def features(self) -> Indices:
        return np.array([*self._columns], np.intp)

    @cached_property
    def standardised(self) -> Floats:
        return np.reshape([*self._columns.values()], (-1, len(self.rows))).T

    @property
    def spanning(self) -> Floats:
        """The columns' ranks, since a curve gives no more leverage to a value that is far out."""
        return stats.rankdata(self.standardised, axis=0) / len(self.rows) - 0.5

    @property
    def n_parameters(self) -> float:
        return float(self.estimator.degrees_of_freedom_)

    @property
    def has_poisson_scale(self) -> bool:
        """A log link that the model chose for itself claims nothing of the spread."""
        return self.estimand.power is not None and super().has_poisson_scale
