"""The design matrix: X less a centre, then a column of ones if there is an intercept.

Neither is written out. Coefficients have a row for each of the design's columns, the intercept
last, and a column for each output.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design.outer import outer_seconds
from separatrix.objective.loss import Loss
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.runtime.threads import meanwhile

# Beyond this, sums of squares could overflow.
LARGEST_VALUE = 1e100


class ColumnStatistics(NamedTuple):
    max_abs: Floats  # the largest magnitude in each column
    leverage: Floats  # 1 + each row's squared length in columns' scales; just 1 for few rows
    sums: Floats  # of each feature


class Design(ABC):
    storage: Any  # the record that kernels read
    centre: Floats | None
    statistics: Any
    is_sparse = False  # whether the rows are at hand as compressed rows
    sparse_copy: "Design | None" = None  # kept by `compress`, for later fits of the same rows
    deferred: Any = None  # each part's own design, if the rows are elsewhere

    def __init__(self, shape: tuple[int, int], intercept: bool) -> None:
        self.n_rows, self.n_features = shape
        self.intercept = intercept
        self.width = self.n_features + intercept
        self.known_means: tuple[Floats, Floats] | None = None  # the weights, and the means

    @lazy
    def all_rows(self) -> Indices:
        return np.arange(self.n_rows)

    @lazy
    def compact(self) -> "tuple[Indices, Design] | None":
        """The features that some row has, and their design, if most features are empty."""
        return None

    @abstractmethod
    def pass_seconds(self, outputs: int) -> float:
        """About how long one core takes over a gradient."""

    @abstractmethod
    def multiply(self, coef: Floats) -> Floats: ...

    @abstractmethod
    def precise_scores(self, raw: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Return the scores of X as it came, less each row's origin, and bounds on their errors."""

    @abstractmethod
    def precision_marks(self) -> Array:
        """Return three marks for each feature, in rows.

        They say whether some value needs all of float32's digits, whether one needs more, and
        whether one may have been rounded. A whole number in float64 has not.
        """

    @abstractmethod
    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        """X' weights over these rows, optionally with the entries of X squared."""

    @abstractmethod
    def respond(
        self, loss: Loss, y: Floats, weights: Floats, scores: Floats
    ) -> tuple[float, Floats]:
        """The weighted loss at these scores, and its weighted slopes, which may overwrite them."""

    @abstractmethod
    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        """The weighted loss, its gradient and each row's curvature, in one pass."""

    @abstractmethod
    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        """The Hessian of these rows, whose curvature is given, times a vector."""

    @abstractmethod
    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        """X' diag(weights) X over these rows, with X first multiplied by `basis` if given."""

    @abstractmethod
    def take_features(self, features: Indices) -> "Design":
        """These columns of X, in increasing order, with the same centre and intercept."""

    # The next five need the rows at hand, so parts answer them only for themselves.

    def spread_gram(self, factors: Floats, rows: Indices, basis: Floats | None) -> Floats:
        """The Gram matrix of these rows repeated side by side, once times each of their factors."""
        raise NotImplementedError

    def dense_rows(
        self, rows: Indices, scale: Floats, beside: Floats | None = None, room: Floats | None = None
    ) -> Floats:
        """These rows, and any columns `beside`, times each row's scale: in C order, in any room."""
        raise NotImplementedError

    def raw_rows(self, rows: Indices) -> Floats:
        """These rows exactly as X has them, with their ones."""
        raise NotImplementedError

    def take_rows(self, rows: Indices) -> "Design":
        raise NotImplementedError

    def by_column(self) -> sparse.csc_array:
        """The whole design, for solvers that walk down columns."""
        raise NotImplementedError

    def is_in_range(self) -> bool:
        """Whether X is free of NaN, infinity and values past LARGEST_VALUE."""
        return bool(
            self.statistics.max_abs.max() <= LARGEST_VALUE and self.statistics.leverage.sum() >= 0
        )

    def means(self, weights: Floats) -> Callable[[], Floats]:
        """Gives those of X's columns as they came, from an earlier pass or one beside the fit."""
        if self.known_means and self.known_means[0] is weights:
            return partial(self._uncentred, self.known_means[1])
        is_here = isinstance(weights, np.ndarray)
        if is_here and "statistics" in vars(self) and weights.min() == weights.max():
            return partial(self._uncentred, self.statistics.sums / self.n_rows)

        def compute() -> Floats:
            self.known_means = weights, self.column_sums(weights[:, None] / weights.sum())[:, 0]
            return self._uncentred(self.known_means[1])

        is_slow = is_here and self.pass_seconds(1) + self.width * 1e-9 > 1e-3
        return meanwhile(compute) if is_slow else compute

    def _uncentred(self, means: Floats) -> Floats:
        own = means[: self.n_features]
        return own if self.centre is None else own + self.centre

    @property
    def raw_max_abs(self) -> Floats:
        """No value in each column of X, as it came, is larger."""
        return self.statistics.max_abs + (
            0.0 if self.centre is None else np.append(abs(self.centre), 0)
        )

    @property
    def longest_row(self) -> float:
        """No row of the design has a greater Euclidean length."""
        return float(np.linalg.norm(self.statistics.max_abs))

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        return outer_seconds(n_rows, self.width * outputs)

    def to_raw(self, coef: Floats) -> Floats:
        """The coefficients that give the same scores on X as it came, with no centre."""
        return self._shift_intercept(coef, -1)

    def from_raw(self, coef: Floats) -> Floats:
        return self._shift_intercept(coef, 1)

    def centre_terms(self, coef: Floats) -> float:
        """Return the size of what `to_raw` adds to the intercept, whose rounding follows it."""
        return 0.0 if self.centre is None else float((abs(self.centre) @ abs(coef[:-1])).max())

    def _shift_intercept(self, coef: Floats, sign: int) -> Floats:
        if self.centre is not None:
            coef = coef.copy()
            coef[-1] += sign * (self.centre @ coef[:-1])
        return coef
