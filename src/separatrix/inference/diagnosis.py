"""`diagnose` runs every check of a model's assumptions, and lists what they find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from separatrix.inference import checks
from separatrix.inference.additive_fit import AdditiveFit
from separatrix.inference.checks import Finding, inflation
from separatrix.inference.display import Displayed
from separatrix.inference.generalisation import generalisation
from separatrix.inference.model_fit import ModelFit, Values, model_fit
from separatrix.inference.residuals import DiagnosticFit
from separatrix.runtime.arrays import MatrixLike

_FEWEST_ROWS, _MOST_ROWS = 20, 50_000
_CHECKS = (
    checks.separation,
    checks.zero_levels,
    generalisation,
    checks.non_linearity,
    checks.unusual_rows,
    checks.collinearity,
    checks.calibration,
    checks.imbalance,
    checks.residual_shape,
    checks.dispersion,
)


@dataclass(repr=False, eq=False)
class Diagnosis(Displayed, Sequence[Finding]):
    """A sequence of findings, each with a ``kind``, a ``message``, ``advice`` and any ``rows``.

    Attributes
    ----------
    findings : list of Finding
    vif : dict
        The variance inflation factor of each numeric column.
    """

    findings: list[Finding]
    vif: dict[str, float]

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, position: int | slice) -> Any:
        return self.findings[position]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.findings, columns=Finding._fields)

    def _parts(self) -> list[str | pd.DataFrame]:
        texts = [f"{each.kind.capitalize()}: {each.message}\n{each.advice}" for each in self]
        return [*texts] or ["No findings."]


def diagnose(
    model: BaseEstimator,
    X: MatrixLike,
    y: Values,
    *,
    sample_weight: Values = None,
    weights: str = "relative",
) -> Diagnosis:
    """Check a fitted model's assumptions on its training rows, and say what to do about each fault.

    The kinds of finding are "separation", "overfitting", "underfitting", "non-linearity",
    "outliers", "influence", "collinearity", "calibration", "imbalance", "normality", "spread" and
    "overdispersion".

    Parameters
    ----------
    model : an estimator, a `TableModel`, a pipeline or a search
    X, y, sample_weight
        What it was fitted on.
    weights : {"relative", "counts"}, default="relative"
        What `sample_weight` means. Relative weights are precisions, and have no scale. Counts are
        repeated rows.

    Returns
    -------
    Diagnosis
        Empty, for clean data.

    Examples
    --------
    >>> import numpy as np
    >>> from separatrix import LinearRegression, diagnose
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(0, 4, (200, 1))
    >>> y = X[:, 0] ** 2 + random.normal(0, 1.5, 200)
    >>> diagnose(LinearRegression().fit(X, y), X, y)[0].message
    "The residuals follow a curve in 'x0', a curve in the prediction itself."
    """
    if y is None:
        raise ValueError("A diagnosis needs y.")
    return examine(model_fit(model, X, y, sample_weight).with_weights_as(weights))


def examine(fit: ModelFit) -> Diagnosis:
    rows = np.flatnonzero(fit.weights)
    if len(rows) < _FEWEST_ROWS:
        message = f"{len(rows)} rows are too few to check anything."
        return Diagnosis([Finding("few rows", message, "Get more rows.")], {})
    if len(rows) > _MOST_ROWS:
        chosen = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
        if fit.is_linear and not fit.classes:  # The rows that it misses by most are kept too.
            chosen = np.r_[chosen, rows[np.argsort(np.abs(fit.y - fit.predicted())[rows])[-10:]]]
        rows = np.unique(chosen)
    fit = (AdditiveFit if fit.is_additive else DiagnosticFit)(**vars(fit.take(rows)), rows=rows)
    fit.weights /= fit.weights.mean()
    return Diagnosis([finding for check in _CHECKS for finding in check(fit)], inflation(fit))
