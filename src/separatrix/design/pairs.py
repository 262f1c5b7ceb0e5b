"""One compiled pass visits every pair of a row and a column point, for kernels and distances.

Column points lie side by side in panels, one to a vector lane, so each entry of a row is compared
with a whole panel at once. What comes out is stored or summed while it is still in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.design.sparse import SparseRows
from separatrix.objective.kernels import KernelFunction
from separatrix.objective.metrics import Term
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.compile import kernel, record
from separatrix.runtime.vectors import WIDTH, filled, first_lane, lanes_at_most, read, sum_of, write

HEIGHT = 6  # This many rows are taken together.
ROW_BITS = 32  # The key of a pair has its row above this many bits, and its column in them.
# A sparse distance this far below a row's own length has lost too many digits to cancellation.
_CANCELLED = 1e-5


@record
class DensePairs(NamedTuple):
    X: Array
    panels: Array  # Its axes are the panel, the feature and the lane.

    def open_panel(self, term: Term, panel: int) -> None:
        """Dense panels are packed beforehand."""

    def close_panel(self, panel: int) -> None:
        """Dense panels leave nothing to clear."""

    def compare(self, term: Term, rows: Indices, panel: int, sums: Array) -> None:
        X, panels, last, lanes = self.X, self.panels, len(rows) - 1, sums.shape[1]
        x0, x1, x2 = X[rows[0]], X[rows[min(1, last)]], X[rows[min(2, last)]]
        x3, x4, x5 = X[rows[min(3, last)]], X[rows[min(4, last)]], X[rows[min(5, last)]]
        s0 = s1 = s2 = s3 = s4 = s5 = filled(sums, 0.0)
        at = panel * len(x0) * lanes
        for j in range(len(x0)):
            b = read(panels, at + j * lanes)
            s0, s1 = term.add_term(s0, x0[j], b), term.add_term(s1, x1[j], b)
            s2, s3 = term.add_term(s2, x2[j], b), term.add_term(s3, x3[j], b)
            s4, s5 = term.add_term(s4, x4[j], b), term.add_term(s5, x5[j], b)
        write(sums, 0, s0)
        write(sums, lanes, s1)
        write(sums, 2 * lanes, s2)
        write(sums, 3 * lanes, s3)
        write(sums, 4 * lanes, s4)
        write(sums, 5 * lanes, s5)


@kernel
def pack(X: Array, columns: Indices, panels: Array) -> None:
    """Write these points into panels. Spare lanes repeat the last point."""
    lanes = panels.shape[2]
    for panel in range(len(panels)):
        for first in range(0, X.shape[1], 64):
            for lane in range(lanes):
                point = X[columns[min(panel * lanes + lane, len(columns) - 1)], first : first + 64]
                for j in range(len(point)):
                    panels[panel, np.uintp(first + j), lane] = point[j]


@record
class SparsePairs(NamedTuple):
    """A panel is written out when its turn comes, with a line for each feature that it uses."""

    left: SparseRows
    right: SparseRows
    columns: Indices
    line_of: Array  # This gives each feature's line. Line 0 is all zeros.
    lines: Floats
    alone: Floats  # This is each lane's sum against a row of zeros.

    def open_panel(self, term: Term, panel: int) -> None:
        right, line_of, lines, used = self.right, self.line_of, self.lines, 0
        points = self.columns[panel * WIDTH : (panel + 1) * WIDTH]
        write(self.alone, 0, filled(lines, 0.0))
        for lane in range(len(points)):
            total = 0.0
            for at in range(right.starts[points[lane]], right.starts[points[lane] + 1]):
                feature, value = right.columns[at], right.values[at]
                if line_of[feature] == 0:
                    used += 1
                    line_of[feature] = used
                    write(lines, used * WIDTH, filled(lines, 0.0))
                lines[line_of[feature], lane] = value
                total = term.add_term(total, 0.0, value)
            self.alone[lane] = total

    def close_panel(self, panel: int) -> None:
        for point in self.columns[panel * WIDTH : (panel + 1) * WIDTH]:
            for at in range(self.right.starts[point], self.right.starts[point + 1]):
                self.line_of[self.right.columns[at]] = 0

    def compare(self, term: Any, rows: Indices, panel: int, sums: Array) -> None:
        """The term must have `add_entry`."""
        left, alone = self.left, read(self.alone, 0)
        for r in range(len(rows)):
            total = alone
            for at in range(left.starts[rows[r]], left.starts[rows[r] + 1]):
                line = np.intp(self.line_of[left.columns[at]])
                total = term.add_entry(total, left.values[at], read(self.lines, line * WIDTH))
            write(sums, r * WIDTH, total)
            if term.is_distance:
                first = first_lane(lanes_at_most(total, _CANCELLED * alone))
                for lane in range(first, min(WIDTH, len(self.columns) - panel * WIDTH)):
                    if sums[r, lane] <= _CANCELLED * self.alone[lane]:
                        point = self.columns[panel * WIDTH + lane]
                        sums[r, lane] = left.sum_terms(term, rows[r], self.right, point)


@record
class Store(NamedTuple):
    """This sink writes the values to a matrix."""

    out: Array

    def receive(self, row: int, column: int, values: Floats) -> None:
        write(self.out, row * self.out.shape[1] + column, values)


@record
class Weigh(NamedTuple):
    """This sink adds each row's values, times the columns' weights, to its total."""

    weights: Floats
    out: Floats

    def receive(self, row: int, column: int, values: Floats) -> None:
        self.out[row] += sum_of(values * read(self.weights, column))


@record
class Select(NamedTuple):
    """This sink lists the keys of the pairs whose values are at most their rows' limits."""

    limits: Floats
    n_columns: int
    first_key: int
    keys: Indices  # It has room for every pair.
    used: Indices  # Its one entry counts the keys.

    def receive(self, row: int, column: int, values: Floats) -> None:
        lanes = lanes_at_most(values, filled(values, self.limits[row]))
        while lanes and column + first_lane(lanes) < self.n_columns:
            key = row << ROW_BITS | column + first_lane(lanes)
            self.keys[self.used[0]], lanes = self.first_key + key, lanes & (lanes - 1)
            self.used[0] += 1


Pairs = DensePairs | SparsePairs
Sink = Store | Weigh | Select


@kernel
def sweep(
    pairs: Pairs, f: KernelFunction, rows: Indices, count: int, batch: int, sums: Array, to: Sink
) -> None:
    """Send the kernel `f` of each of the rows and `count` column points `to` a sink.

    A `batch` of rows stays in cache, and `sums` is scratch.
    """
    lanes = sums.shape[1]
    for start in range(0, len(rows), batch):
        for panel in range(-(-count // lanes)):
            pairs.open_panel(f.term, panel)
            for first in range(start, min(start + batch, len(rows)), HEIGHT):
                group = rows[first : first + HEIGHT]
                pairs.compare(f.term, group, panel, sums)
                for r in range(len(group)):
                    values = f.transform(read(sums, r * lanes))
                    to.receive(first + r, panel * lanes, values)
            pairs.close_panel(panel)
