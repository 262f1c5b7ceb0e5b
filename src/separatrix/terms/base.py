"""This module defines `Term`, and builds the matrix of features for a list of terms.

A model's score is an intercept plus a share for each term. A share is linear in the term's
features, so a linear estimator can fit it, and the term writes the result as an expression.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.terms.cells import Cells
from separatrix.terms.expression import Expression
from separatrix.terms.profiles import Profile

Order = Literal["C", "F"]


class Slot(NamedTuple):
    """One entry in every row: the index of its feature, which all rows may share, and its value."""

    features: Array | int
    values: Array


class Features(NamedTuple):
    """A term's features as a reader sees them. One kind, slope or shift may stand for all.

    A kind is "number", "date", "level", "missing", "word", "offset" for a feature whose coefficient
    is fixed at 1, or "basis" for one whose coefficient means nothing alone. A feature is its slope
    times the user's value, plus its shift.
    """

    names: list[str]
    kinds: list[str] | str = "basis"
    slopes: ArrayLike = 1.0
    shifts: ArrayLike = 0.0
    reference: tuple[str, str] | None = None  # the title of the levels, and one with no feature
    are_columns: bool = False  # whether each is a column of its own to the user


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """One or two columns' share of the score, as learned from training rows.

    A kind of term defines `width`, `features`, `encode` and `expression`. For any coefficients,
    the expression must equal the encoded features times those coefficients.
    """

    column: str
    is_sparse: ClassVar[bool] = False  # whether `encode` returns a matrix rather than slots

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return " and ".join(self.columns)

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def features(self) -> Features:
        """Return the features' names, kinds and units."""

    @abstractmethod
    def encode(self, cells: Cells, rows: Indices) -> list[Slot] | sparse.csr_array:
        """Return the features' values in these rows."""

    @abstractmethod
    def expression(self, coef: Floats) -> Expression:
        """Return the share of the score that these coefficients give, or raise `NoExpression`."""

    def details(self) -> list[str]:
        """Return a few phrases that tell the user how the column is used."""
        return [f"{self.width:,} features"]

    def profile(self, means: Floats) -> Profile | None:
        """Return what the column was like in training, given the features' means there."""
        return None

    def check_units(self, cells: Cells) -> None:
        """Raise if new cells seem to be in other units than the training cells."""
        return None

    def is_consistent(self) -> bool:
        """Return whether the fields fit together, which those read from a file may not."""
        return True


def are_finite(values: ArrayLike, count: int) -> bool:
    """Return whether the values are a vector of `count` finite numbers."""
    array = np.asarray(values)
    return array.dtype.kind in "biuf" and array.shape == (count,) and bool(np.isfinite(array).all())


def by_term(terms: Sequence[Term], values: Floats) -> Iterator[tuple[Term, Floats]]:
    """Yield each term with its own part of `values`, which has an entry for each feature."""
    ends = np.cumsum([term.width for term in terms], dtype=np.intp)
    return zip(terms, np.split(values, ends)[:-1], strict=True)


def feature_matrix(
    terms: Sequence[Term], cells: Cells, rows: Indices, order: Order = "C"
) -> Matrix:
    """Return the terms' features side by side: dense in this order, or CSR if most are zero."""
    blocks = []
    for is_sparse, run in groupby(terms, lambda term: term.is_sparse):
        if is_sparse:
            blocks += [term.encode(cells, rows) for term in run]
            continue
        slots = []
        width = 0
        for term in run:
            slots += [Slot(width + each.features, each.values) for each in term.encode(cells, rows)]
            width += term.width
        if width <= 3 * len(slots) and not any(term.is_sparse for term in terms):
            return np.asarray(_dense(slots, len(rows), width), order=order)
        if slots:
            blocks.append(_compressed(slots, len(rows), width))
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")


def _dense(slots: list[Slot], n_rows: int, width: int) -> Floats:
    columns = np.zeros((width, n_rows))
    for features, values in slots:
        columns[(features, np.arange(n_rows)) if np.ndim(features) else features] = values
    return columns.T


def _compressed(slots: list[Slot], n_rows: int, width: int) -> sparse.csr_array:
    values = np.stack([slot.values for slot in slots], dtype=np.float64).T.copy()
    features = np.stack([np.broadcast_to(slot.features, n_rows) for slot in slots], dtype=np.int32)
    index_type = np.int32 if values.size < 2**31 else np.int64
    starts = np.arange(0, values.size + 1, len(slots), dtype=index_type)
    matrix = sparse.csr_array((values.ravel(), features.T.ravel(), starts), (n_rows, width))
    matrix.eliminate_zeros()
    return matrix
