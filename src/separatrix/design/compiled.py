"""A design in this process's memory, whose passes are compiled and run on its threads."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix.design import passes
from separatrix.design.base import ColumnStatistics, Design
from separatrix.design.outer import outer_sum
from separatrix.objective.loss import Loss, loss_and_slopes
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.runtime.precision import EPSILON
from separatrix.runtime.threads import in_parallel, split

_SCALE_SAMPLE = 2048


class CompiledDesign(Design):
    def __init__(self, shape: tuple[int, int], intercept: bool) -> None:
        super().__init__(shape, intercept)
        self._spare_tiles: list[Floats] = []
        self._splits: dict[tuple[int, int], list[slice]] = {}

    @abstractmethod
    def _new_tile(self) -> Floats: ...

    @abstractmethod
    def _new_coef(self, outputs: int) -> tuple[Floats, Floats]:
        """Zeros as this storage's kernels lay out coefficients, and the usual view of them."""

    @abstractmethod
    def _arrange(self, coef: Floats) -> Floats:
        """Coefficients as this storage's kernels lay them out."""

    @lazy
    def statistics(self) -> ColumnStatistics:
        inverse_scale, leverage = np.zeros(self.width), np.empty(self.n_rows)
        if self.n_rows > _SCALE_SAMPLE:
            sample = self.all_rows[:: self.n_rows // _SCALE_SAMPLE].copy()
            squares = self.column_sums(np.full((len(sample), 1), 1 / len(sample)), sample, True)
            inverse_scale = 1 / np.sqrt(squares[:, 0] + 1e-100)

        def survey_block(block: slice) -> Floats:
            found = np.zeros((2, self.width))
            self._run(passes.statistics, self.all_rows, block, 1, inverse_scale, *found, leverage)
            return found

        (reach, sums), *others = in_parallel(survey_block, self._blocks(1, self.n_rows))
        for other in others:
            np.maximum(reach, other[0], out=reach)
            sums += other[1]
        return ColumnStatistics(reach, leverage, sums)

    def multiply(self, coef: Floats) -> Floats:
        outputs, arranged = coef.shape[1], self._arrange(coef)
        scores = np.empty((self.n_rows, outputs))
        in_parallel(
            lambda part: self._run(passes.multiply, self.all_rows, part, outputs, arranged, scores),
            split(self.n_rows, self.pass_seconds(outputs) / 2),
        )
        return scores

    @property
    def _stored_centre(self) -> Floats:
        """What has been subtracted from the stored entries, if anything."""
        return np.empty(0)

    def precise_scores(self, raw: Floats, origin: Floats) -> tuple[Floats, Floats]:
        scores = np.empty((self.n_rows, raw.shape[1]))
        coef = np.zeros((self.width + 1, raw.shape[1]))
        coef[: self.width] = raw
        fixed = self.storage, self._stored_centre, coef[: self.n_features + 1], origin, scores
        in_parallel(
            lambda part: passes.precise_scores(*fixed, part.start, part.stop),
            split(self.n_rows, 5 * raw.shape[1] * self.pass_seconds(1)),
        )
        return scores, EPSILON * np.abs(scores)

    def precision_marks(self) -> Array:
        found = np.zeros((3, self.n_features), bool)
        for part in split(self.n_rows, 5 * self.pass_seconds(1)):
            passes.note_precision(self.storage, self._stored_centre, part.start, part.stop, found)
        found[2] |= self.storage[0].dtype == np.float32
        return found

    def column_sums(
        self, weights: Floats, rows: Indices | None = None, squared: bool = False
    ) -> Floats:
        weights, rows = np.ascontiguousarray(weights), self.all_rows if rows is None else rows
        return self._sum(passes.column_sums, rows, weights.shape[1], weights, squared)[1]

    def differentiate(
        self, loss: Loss, y: Floats, weights: Floats, coef: Floats
    ) -> tuple[float, Floats, Floats]:
        outputs = coef.shape[1]
        curvature = np.empty((self.n_rows, outputs))
        action = passes.Differentiate(loss, y, weights, curvature)
        value, gradient = self._sum(
            passes.round_trip, self.all_rows, outputs, self._arrange(coef), action
        )
        return value, gradient, curvature

    def curvature_product(self, curvature: Floats, rows: Indices, vector: Floats) -> Floats:
        outputs, action = vector.shape[1], passes.Curve(curvature)
        return self._sum(passes.round_trip, rows, outputs, self._arrange(vector), action)[1]

    def gram(self, weights: Floats, rows: Indices, basis: Floats | None = None) -> Floats:
        roots = np.sqrt(weights)

        def tile(part: slice, room: Floats) -> Floats:
            scaled = self.dense_rows(rows[part], roots[part], room=room)
            return scaled if basis is None else scaled @ basis

        return outer_sum(tile, len(rows), self.width)

    def spread_gram(self, factors: Floats, rows: Indices, basis: Floats | None) -> Floats:
        def spread(part: slice, room: Floats) -> Floats:
            tile = self.dense_rows(rows[part], np.ones(len(rows[part])))
            tile = tile if basis is None else tile @ basis
            np.einsum(
                "ik,ij->ikj", factors[part], tile, out=room.reshape(len(tile), -1, tile.shape[1])
            )
            return room

        width = self.width if basis is None else basis.shape[1]
        return outer_sum(spread, len(rows), width * factors.shape[1])

    def respond(
        self, loss: Loss, y: Floats, weights: Floats, scores: Floats
    ) -> tuple[float, Floats]:
        return loss_and_slopes(loss, y, weights, scores), scores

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
