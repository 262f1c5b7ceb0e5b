"""A table's additive model gives curves to the terms that a linear model would have."""

import numpy as np

from separatrix.estimators.additive.base import Training
from separatrix.estimators.additive.fitted import BasisModel
from separatrix.estimators.base.weightless import ABSENT, widened
from separatrix.io.table import Table
from separatrix.runtime.arrays import Floats, Indices
from separatrix.tabular.candidates import Settings
from separatrix.tabular.cells import TableCells
from separatrix.tabular.examples import Examples
from separatrix.terms.base import Term
from separatrix.terms.levels import LevelTerm
from separatrix.terms.numbers import NumberedTerm, NumberTerm

# Beyond these, "auto" would spend long on curves that so few rows to each seldom repay.
_MOST_COLUMNS, _MOST_CLASSES, _MOST_COEFFICIENTS = 600, 30, 10**6


def is_worth_trying(terms: list[Term], n_classes: int, settings: Settings) -> bool:
    """Return whether "auto" should compare an additive model with these terms' straight lines."""
    lines = [term for term in terms if isinstance(term, NumberTerm | LevelTerm) and term.width]
    size = sum(term.width for term in terms) * max(1, n_classes - 1)
    return (
        (len(lines) > 1 or any(isinstance(term, NumberTerm) for term in lines))
        and not any(isinstance(term, NumberedTerm) for term in terms)
        and len(lines) <= _MOST_COLUMNS
        and n_classes <= _MOST_CLASSES
        and size <= _MOST_COEFFICIENTS
        and 1 <= settings.get("power", 1) <= 2
    )


def training_of(
    terms: list[Term], examples: Examples, rows: Indices, weights: Floats | None
) -> Training:
    own = np.ones(len(rows)) if weights is None else weights[rows]
    timed = [examples.time_name] if examples.time_name else []
    return Training(
        terms, TableCells(examples.table), rows, examples.target.values[rows], own, timed
    )


def additive_scores(
    inner: BasisModel, terms: list[Term], table: Table, rows: Indices, n_classes: int
) -> Floats:
    """Return what `links.raw_scores` would, with no matrix of features."""
    scores = inner.scores_of(terms, TableCells(table), rows, None)
    return widened(scores, inner.classes_, n_classes, ABSENT) if n_classes else scores
