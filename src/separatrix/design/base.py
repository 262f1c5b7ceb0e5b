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

from separatrix.design import passes
from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.objective.losses import Loss
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.runtime.threads import in_parallel, meanwhile, split

# Beyond this, sums of squares could overflow.
LARGEST_VALUE = 1e100
_SCALE_SAMPLE = 2048


class Survey(NamedTuple):
    reach: Floats  # the largest magnitude in each column
    leverage: Floats  # 1 + each row's squared length in columns' scales; just 1 for few rows
    sums: Floats  # of each feature


class Design(ABC):
    storage: Any  # the record that kernels read
    centre: Floats | None

    def __init__(self, shape: tuple[int, int], intercept: bool) -> None:
        self.n_rows, self.n_features = shape
        self.intercept = intercept
        self.width = self.n_features + intercept
        self.all_rows = np.arange(self.n_rows)
        self.known_means: tuple[Floats, Floats] | None = None  # the weights, and the means
        self._spare_tiles: list[Floats] = []
        self._splits: dict[tuple[int, int], list[slice]] = {}

    @abstractmethod
    def pass_seconds(self, outputs: int) -> float:
        """About how long one core takes over a gradient."""

    @abstractmethod
    def dense_rows(self, rows: Indices, scale: Floats, beside: Floats | None = None) -> Floats:
        """A new C-ordered array of these rows, and any columns `beside`, times each row's scale."""

    @abstractmethod
    def raw_rows(self, rows: Indices) -> Floats:
        """These rows exactly as X has them, with their ones."""

    @abstractmethod
    def take_rows(self, rows: Indices) -> "Design": ...

    @abstractmethod
    def take_features(self, features: Indices) -> "Design":
        """These columns of X, in increasing order, with the same centre and intercept."""

    @abstractmethod
    def by_column(self) -> sparse.csc_array:
        """The whole design, for solvers that walk down columns."""

    @abstractmethod
    def _new_tile(self) -> Floats: ...

    @abstractmethod
    def _new_coef(self, outputs: int) -> tuple[Floats, Floats]:
        """Zeros as this storage's kernels lay out coefficients, and the usual view of them."""

    @abstractmethod
    def _arrange(self, coef: Floats) -> Floats:
        """Coefficients as this storage's kernels lay them out."""

    def is_in_range(self) -> bool:
        """Whether X is free of NaN, infinity and values past LARGEST_VALUE."""
        return bool(self.survey.reach.max() <= LARGEST_VALUE and self.survey.leverage.sum() >= 0)

    @lazy
    def survey(self) -> Survey:
        inverse_scale, leverage = np.zeros(self.width), np.empty(self.n_rows)
        if self.n_rows > _SCALE_SAMPLE:
            sample = self.all_rows[:: self.n_rows // _SCALE_SAMPLE].copy()
            squares = self.column_sums(np.full((len(sample), 1), 1 / len(sample)), sample, True)
            inverse_scale = 1 / np.sqrt(squares[:, 0] + 1e-100)

        def survey_block(block: slice) -> Floats:
            found = np.zeros((2, self.width))
            self._run(passes.survey, self.all_rows, block, 1, inverse_scale, *found, leverage)
            return found

        (reach, sums), *others = in_parallel(survey_block, self._blocks(1, self.n_rows))
        for other in others:
            np.maximum(reach, other[0], out=reach)
            sums += other[1]
        return Survey(reach, leverage, sums)

    def means(self, weights: Floats) -> Callable[[], Floats]:
        """Gives those of X's columns as they came, from an earlier pass or one beside the fit."""
        if self.known_means and self.known_means[0] is weights:
            return partial(self._uncentred, self.known_means[1])
        if "survey" in vars(self) and weights.min() == weights.max():
            return partial(self._uncentred, self.survey.sums / self.n_rows)

        def compute() -> Floats:
            self.known_means = weights, self.column_sums(weights[:, None] / weights.sum())[:, 0]
            return self._uncentred(self.known_means[1])

        return meanwhile(compute) if self.pass_seconds(1) > 1e-3 else compute

    def _uncentred(self, means: Floats) -> Floats:
        return means[: self.n_features] + (0.0 if self.centre is None else self.centre)

    @property
    def raw_reach(self) -> Floats:
        """No value in each column of X, as it came, is larger."""
        return self.survey.reach + (0.0 if self.centre is None else np.append(abs(self.centre), 0))

    def multiply(self, coef: Floats) -> Floats:
        outputs, arranged = coef.shape[1], self._arrange(coef)
        scores = np.empty((self.n_rows, outputs))
        in_parallel(
            lambda part: self._run(passes.multiply, self.all_rows, part, outputs, arranged, scores),
            split(self.n_rows, self.pass_seconds(outputs) / 2),
        )
        return scores

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        """X' weights over these rows, optionally with the entries of X squared."""
        weights, rows = np.ascontiguousarray(weights), self.all_rows if rows is None else rows
        return self._sum(passes.column_sums, rows, weights.shape[1], weights, squared)[1]

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        """The weighted loss, its gradient and each row's curvature, in one pass."""
        outputs = coef.shape[1]
        curvature = np.empty((self.n_rows, outputs))
        action = passes.Differentiate(loss, y, weights, curvature)
        value, gradient = self._sum(
            passes.round_trip, self.all_rows, outputs, self._arrange(coef), action
        )
        return value, gradient, curvature

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        """The Hessian of these rows, whose curvature is given, times a vector."""
        outputs, action = vector.shape[1], passes.Curve(curvature)
        return self._sum(passes.round_trip, rows, outputs, self._arrange(vector), action)[1]

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        """X' diag(weights) X over these rows, with X first multiplied by `basis` if given."""
        roots = np.sqrt(weights)

        def tile(part: slice) -> Floats:
            scaled = self.dense_rows(rows[part], roots[part])
            return scaled if basis is None else scaled @ basis

        return outer_sum(tile, len(rows), self.width)

    def gram_seconds(self, n_rows: int, outputs: int) -> float:
        return outer_seconds(n_rows, self.width * outputs)

    def to_raw(self, coef: Floats) -> Floats:
        """The coefficients that give the same scores on X as it came, with no centre."""
        return self._shift_intercept(coef, -1)

    def from_raw(self, coef: Floats) -> Floats:
        return self._shift_intercept(coef, 1)

    def _shift_intercept(self, coef: Floats, sign: int) -> Floats:
        if self.centre is not None:
            coef = coef.copy()
            coef[-1] += sign * (self.centre @ coef[:-1])
        return coef

    def _blocks(self, outputs: int, n_rows: int) -> list[slice]:
        if (outputs, n_rows) not in self._splits:
            seconds = self.pass_seconds(outputs) * n_rows / self.n_rows
            self._splits[outputs, n_rows] = split(n_rows, seconds, self.width * outputs * 1e-9)
        return self._splits[outputs, n_rows]

    def _run(
        self, run: Callable[..., Any], rows: Indices, block: slice, outputs: int, *arguments: Any
    ) -> Any:
        try:
            tile = self._spare_tiles.pop()
        except IndexError:
            tile = self._new_tile()
        scores = np.empty((len(tile), outputs))
        result = run(self.storage, rows, block.start, block.stop, tile, scores, *arguments)
        self._spare_tiles.append(tile)
        return result

    def _sum(
        self, run: Callable[..., float], rows: Indices, outputs: int, *arguments: Any
    ) -> tuple[float, Floats]:
        def block_sum(block: slice) -> tuple[float, Floats, Floats]:
            total, view = self._new_coef(outputs)
            return self._run(run, rows, block, outputs, total, *arguments), total, view

        (value, total, view), *others = in_parallel(block_sum, self._blocks(outputs, len(rows)))
        for other_value, other_total, _ in others:
            value += other_value
            total += other_total
        return value, view


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also spares them a second, read-only signature."""
    view = array.view()
    view.setflags(write=False)
    return view
