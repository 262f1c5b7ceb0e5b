"""`diagnose`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from separatrix.inference.checks import CHECKS, Finding, inflation
from separatrix.inference.display import Displayed
from separatrix.inference.fitted import Fitted
from separatrix.inference.subject import Subject, subject_of

_FEWEST_ROWS, _MOST_ROWS = 20, 50_000


class Diagnosis(Displayed, Sequence[Finding]):
    """A sequence of findings, each with a ``kind``, a ``message``, ``advice`` and any ``rows``.

    Attributes
    ----------
    findings : list of Finding
    vif : dict
        The variance inflation factor of each numeric column.
    """

    def __init__(self, findings: list[Finding], vif: dict[str, float]) -> None:
        self.findings, self.vif = findings, vif

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, position: Any) -> Any:
        return self.findings[position]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.findings, columns=Finding._fields)

    def _parts(self) -> list[str | pd.DataFrame]:
        return [f"{each.kind.capitalize()}: {each.message}\n{each.advice}" for each in self] or [
            "No findings."
        ]


def diagnose(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, weights: str = "relative"
) -> Diagnosis:
    """Check a fitted model's assumptions on its training rows, and say what to do about each fault.

    The kinds of finding are "separation", "overfitting", "underfitting", "non-linearity",
    "outliers", "influence", "collinearity", "calibration", "imbalance", "normality" and "spread".
    The parameters are as for `summary`.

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
    return examine(subject_of(model, X, y, sample_weight).with_weights_as(weights))


def examine(subject: Subject) -> Diagnosis:
    rows = np.flatnonzero(subject.weights)
    if len(rows) < _FEWEST_ROWS:
        few = Finding(
            "few rows", f"{len(rows)} rows are too few to check anything.", "Get more rows."
        )
        return Diagnosis([few], {})
    if len(rows) > _MOST_ROWS:
        rows = _sample(subject, rows)
    fit = Fitted(subject.take(rows), rows)
    return Diagnosis([finding for check in CHECKS for finding in check(fit)], inflation(fit))


def _sample(subject: Subject, rows: Any) -> Any:
    """At random, but with the few rows that the model misses by most."""
    chosen = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    if subject.coef is None or subject.classes:
        return np.sort(chosen)
    return np.union1d(chosen, rows[np.argsort(np.abs(subject.y - subject.predicted())[rows])[-10:]])
