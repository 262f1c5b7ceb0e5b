"""The design matrix is X less a centre, then a column of ones if there is an intercept.

Neither is written out. Coefficients have a row for each of the design's columns, the intercept
last, and a column for each output.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.objective.loss import Loss, is_elementwise, loss_and_slopes, on_arrays
from separatrix.objective.metrics import Rows
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.threads import meanwhile

# Beyond this, sums of squares could overflow.
LARGEST_VALUE = 1e100


class ColumnStatistics(NamedTuple):
    """These are each column's largest magnitude and sum, and each row's rough leverage.

    The leverage is 1 plus the row's squared length in the columns' scales, or just 1 for few rows.
    """

    max_abs: Floats
    leverage: Floats
    sums: Floats


class Storage(Rows, Protocol):
    """Kernels read X through this record: a tile of rows at a time, or one row at a time.

    Each storage has its own layout of coefficients for the methods that take a tile.
    """

    def load(self, rows: Indices, tile: Floats) -> None:
        """Prepare the tile that the next three methods read."""

    def score(self, rows: Indices, tile: Floats, coef: Floats, scores: Floats) -> None:
        """Write the rows times the coefficients to `scores`."""

    def accumulate(
        self, rows: Indices, tile: Floats, weights: Floats, total: Floats, squared: bool
    ) -> None:
        """Add the rows, or their squares, times their weights to `total`."""

    def measure(self, rows: Indices, tile: Floats, scale: Floats, found: ColumnStatistics) -> None:
        """Add the rows to the statistics. `scale` multiplies the columns for the leverage."""

    def dot(self, row: int, coef: Floats, out: Floats) -> None:
        """Write one row's scores, without the intercept, to `out`."""

    def add_scaled(self, row: int, by: Floats, coef: Floats, squared: bool, next_row: int) -> None:
        """Add one row, or its square, times a factor for each output, to all but the intercept."""

    def span(self, row: int) -> tuple[int, int]:
        """Return the start and stop of the positions of a row's entries."""

    def entry(self, row: int, position: int) -> tuple[int, float]:
        """Return the column and the value at one of a row's positions."""

    def fetch(self, row: int) -> None:
        """Prefetch a row's entries."""

    def fetch_start(self, row: int) -> None:
        """Prefetch the record of where a row's entries start."""

    def lead(self) -> int:
        """Return how many rows ahead a pass in random order should prefetch."""


class Design(ABC):
    """Solvers reach X only through these operations, whatever its storage or backend."""

    storage: Storage
    centre: Floats | None
    is_sparse = False  # If true, the rows are in memory as compressed rows.
    sparse_copy: Design | None = None  # `compress` keeps this for later fits of the same rows.
    deferred: Any = None  # If the rows are partitioned, this stands for each partition's design.

    def __init__(self, shape: tuple[int, int], intercept: bool) -> None:
        self.n_rows, self.n_features = shape
        self.intercept = intercept
        self.width = self.n_features + intercept
        self.known_means: tuple[Floats, Floats] | None = None  # These are weights and means.

    @cached_property
    def statistics(self) -> ColumnStatistics:
        raise NotImplementedError

    @cached_property
    def all_rows(self) -> Indices:
        return np.arange(self.n_rows)

    @cached_property
    def compact(self) -> tuple[Indices, Design] | None:
        """These are the features that some row has, and their design, if most are empty."""
        return None

    @abstractmethod
    def pass_seconds(self, outputs: int) -> float:
        """Estimate how long one core takes over a gradient."""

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
        """Return X' weights over these rows, optionally with the entries of X squared."""

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        """Return the weighted loss, its gradient and each row's curvature."""
        assert is_elementwise(loss)
        scores = self.multiply(coef)
        value, slopes = on_arrays(loss, y, weights, scores)
        curvature = weights[:, None] * loss.curvature(y[:, None], scores)
        return value, self.column_sums(slopes), curvature

    @abstractmethod
    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        """Return the Hessian of these rows, whose curvature is given, times a vector."""

    @abstractmethod
    def take_features(self, features: Indices) -> Design:
        """Return the design of these sorted columns, with the same centre and intercept."""

    # The next three need the rows in one place, so a partitioned design cannot answer them.

    def dense_rows(
        self, rows: Indices, scale: Floats, beside: Floats | None = None, room: Floats | None = None
    ) -> Floats:
        """Return these rows, and any columns `beside`, times each row's scale.

        The result is in C order, and is written to `room` if that is given.
        """
        raise NotImplementedError

    def raw_rows(self, rows: Indices) -> Floats:
        """Return these rows exactly as X has them, with their ones."""
        raise NotImplementedError

    def take_rows(self, rows: Indices) -> Design:
        raise NotImplementedError

    def by_column(self) -> sparse.csc_array:
        """Return the whole design, for solvers that walk down columns."""
        return sparse.csc_array(self.dense_rows(self.all_rows, np.ones(self.n_rows)))

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        """Return X' diag(weights) X over these rows, with X first multiplied by any `basis`."""
        roots = np.sqrt(weights)

        def tile(part: slice, room: Floats) -> Floats:
            scaled = self.dense_rows(rows[part], roots[part], room=room)
            return scaled if basis is None else scaled @ basis

        return outer_sum(tile, len(rows), self.width)

    def spread_gram(self, factors: Floats, rows: Indices, basis: Floats | None) -> Floats:
        """Return the Gram matrix of these rows repeated side by side, once times each factor."""

        def spread(part: slice, room: Floats) -> Floats:
            tile = self.dense_rows(rows[part], np.ones(len(rows[part])))
            tile = tile if basis is None else tile @ basis
            copies = room.reshape(len(tile), -1, tile.shape[1])
            np.einsum("ik,ij->ikj", factors[part], tile, out=copies)
            return room

        width = self.width if basis is None else basis.shape[1]
        return outer_sum(spread, len(rows), width * factors.shape[1])

    def loss_and_slopes(
        self, loss: Loss, y: Floats, weights: Floats, scores: Floats
    ) -> tuple[float, Floats]:
        """Return the weighted loss and slopes at these scores, which may be overwritten."""
        return loss_and_slopes(loss, y, weights, scores), scores

    def is_in_range(self) -> bool:
        """Return whether X is free of NaN, infinity and values past LARGEST_VALUE."""
        max_abs, leverage, _ = self.statistics
        return bool(max_abs.max() <= LARGEST_VALUE and leverage.sum() >= 0)

    def means(self, weights: Floats) -> Callable[[], Floats]:
        """Return a call that gives X's column means, from an earlier pass or one beside the fit."""
        if self.known_means and self.known_means[0] is weights:
            return partial(self._uncentred, self.known_means[1])
        is_local = isinstance(weights, np.ndarray)
        if is_local and "statistics" in vars(self) and weights.min() == weights.max():
            return partial(self._uncentred, self.statistics.sums / self.n_rows)

        def compute() -> Floats:
            self.known_means = weights, self.column_sums(weights[:, None] / weights.sum())[:, 0]
            return self._uncentred(self.known_means[1])

        is_slow = is_local and self.pass_seconds(1) + self.width * 1e-9 > 1e-3
        return meanwhile(compute) if is_slow else compute

    def _uncentred(self, means: Floats) -> Floats:
        own = means[: self.n_features]
        return own if self.centre is None else own + self.centre

    @property
    def raw_max_abs(self) -> Floats:
        """No value in each column of X, as it came, is larger."""
        shift = 0.0 if self.centre is None else np.append(abs(self.centre), 0)
        return self.statistics.max_abs + shift

    @property
    def longest_row(self) -> float:
        """No row of the design has a greater Euclidean length."""
        return float(np.linalg.norm(self.statistics.max_abs))

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        """Estimate how long one core takes over the Hessian of this many rows."""
        return outer_seconds(n_rows, self.width * outputs)

    def to_raw(self, coef: Floats) -> Floats:
        """Return the coefficients that give the same scores on X as it came, with no centre."""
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
