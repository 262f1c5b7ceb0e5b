"""An additive model's terms are laid out on a grid, so that no matrix of features is formed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design.grid import SIDE, Grid, Rows, grid_scores
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.threads import in_parallel, slices
from separatrix.terms.base import Term, feature_matrix
from separatrix.terms.cells import Cells
from separatrix.terms.curves import CurveTerm
from separatrix.terms.exposure import ExposureTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.pairs import Axis, Line, PairTerm

_BLOCK_ROWS = 2**15  # So many rows' positions stay in the cache until they are scored.


def key_of(line: Line) -> tuple[str, str]:
    return line.column, getattr(line, "part", "")


class Heights(NamedTuple):
    """These are the terms' coefficients as the grid holds them, with a row for each output."""

    lines: Floats
    surfaces: Floats
    plain: Floats


class Layout:
    """Curves and levels are lines of the grid, pairs are its surfaces, and the rest are plain."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        self.lines = [term for term in terms if isinstance(term, CurveTerm | LevelTerm)]
        self.pairs = [term for term in terms if isinstance(term, PairTerm)]
        self.exposure = next((term for term in terms if isinstance(term, ExposureTerm)), None)
        placed = {*self.lines, *self.pairs, self.exposure}
        self.plain = [term for term in terms if term not in placed]
        numbers = {key_of(line): k for k, line in enumerate(self.lines)}
        axes: dict[tuple[int, bytes], int] = {}
        self.axes: list[Axis] = []
        ends = []
        for axis in (each for pair in self.pairs for each in (pair.first, pair.second)):
            key = numbers[key_of(axis.term)], axis.places.tobytes()
            if key not in axes:
                axes[key] = len(self.axes)
                self.axes.append(axis)
            ends.append(axes[key])
        sizes = [line.n_positions for line in self.lines]
        self.grid = Grid.of(sizes, [k for k, _ in axes], [each.places for each in self.axes], ends)

    def read(self, cells: Cells, rows: Indices) -> Rows:
        positions = np.empty((len(self.lines), len(rows)))
        for line, own in zip(self.lines, positions, strict=True):
            own[:] = line.positions(cells, rows)
        plain = feature_matrix(self.plain, cells, rows) if self.plain else (len(rows), 0)
        offsets = self.exposure.encode(cells, rows)[0].values if self.exposure else None
        return Rows(positions, sparse.csr_array(plain), offsets)

    def _views(self, heights: Heights) -> list[Floats]:
        """Return each term's own part of the heights, with the outputs first."""
        views: dict[Term | None, Floats] = {self.exposure: np.ones((len(heights.lines), 1))}
        for line, end in zip(self.lines, self.grid.starts[1:] - 1, strict=True):
            views[line] = heights.lines[:, end - line.width : end]
        for k, pair in enumerate(self.pairs):
            views[pair] = heights.surfaces[:, k, : pair.first.size, : pair.second.size]
        end = 0
        for term in self.plain:
            views[term] = heights.plain[:, end : (end := end + term.width)]
        return [views[term] for term in self.terms]

    def coefficients(self, heights: Heights) -> Floats:
        """Return a column for each of the terms' features. An exposure's holds ones."""
        return np.hstack([view.reshape(len(view), -1) for view in self._views(heights)])

    def heights(self, coef: Floats) -> Heights:
        """Undo `coefficients`."""
        outputs, end = len(coef), 0
        found = Heights(
            np.zeros((outputs, self.grid.starts[-1])),
            np.zeros((outputs, len(self.pairs), SIDE, SIDE)),
            np.zeros((outputs, sum(term.width for term in self.plain))),
        )
        for view in self._views(found):
            view[:] = coef[:, end : (end := end + view[0].size)].reshape(view.shape)
        return found

    def scores(self, heights: Heights, cells: Cells, rows: Indices) -> Floats:
        """Return the sum of the terms' shares, with a column for each output."""
        found = np.empty((len(rows), len(heights.lines)))

        def score(block: slice) -> None:
            own = self.read(cells, rows[block])
            found[block] = grid_scores(self.grid, own, *heights)
            found[block] += 0.0 if own.offsets is None else own.offsets[:, None]

        # The first block reads any text into numbers or levels, which the others then share.
        blocks = slices(len(rows), len(rows) if self.plain else _BLOCK_ROWS)
        for wave in (blocks[:1], blocks[1:]):
            in_parallel(score, wave)
        return found
