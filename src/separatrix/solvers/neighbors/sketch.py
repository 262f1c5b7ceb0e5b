"""A sketch holds dense rows in float32, whose distances bound the true ones from below.

Where many columns vary together, the rows are also projected on their leading principal axes,
which never lengthens a Euclidean distance and leaves far fewer columns to compare.

A squared distance takes half the arithmetic as `|a|^2 + |b|^2 - 2 a.b`, which is one product of
rows with two more columns. Its rounding grows with the rows' lengths, so that much comes off each
squared length, and the form is used only where neighbours are far apart beside it.
"""

import math

import numpy as np
from scipy.linalg import qr

from separatrix.design.pairs import pack
from separatrix.objective.metrics import Products, bounding_norm
from separatrix.runtime.arrays import Array, Floats, read_only
from separatrix.runtime.compile import kernel
from separatrix.runtime.simd import aligned_empty
from separatrix.runtime.threads import in_parallel, slices
from separatrix.runtime.vectors import width

_EPSILON = float(np.finfo(np.float32).eps)
_FARTHEST = 1e3  # in the sample's ranges. Clipping never lengthens a distance.
_SAMPLE = 1500
_PROBES = 48
_MOST_AXES = 160
_FEWEST_EXPANDED = 400, 16  # rows and columns, for the product to repay its two more columns
_CLEARANCE = 100  # of a squared distance between neighbours, over what rounding takes from it


class Sketch:
    def __init__(self, X: Floats, is_unit: bool, p: float, neighbours: int | None) -> None:
        """With `is_unit`, rows first get length one. With `neighbours`, a projection is tried."""
        self._is_unit, self._p, self._axes = is_unit, p, None
        sample = X[:: -(-len(X) // _SAMPLE)]
        few = sample[:: -(-len(sample) // 31)]
        few = few / (np.linalg.norm(few, axis=1, keepdims=True) + 1e-300) if is_unit else few
        self._centre = np.sort(few, axis=0)[len(few) // 2]
        extent = 1.0 if is_unit else max(np.ptp(sample, axis=0).max(), 1e-150)
        self.scale = 1 / extent
        if neighbours is not None:
            self._axes = _useful_axes(self._small(sample)[0], len(X), neighbours)
        n_features = X.shape[1]
        self.rounding = _EPSILON * (n_features + 8)
        if self._axes is not None:
            self.rounding *= 1 + math.sqrt(self._axes.shape[1])
        self._drift = 2 * (_EPSILON if self._axes is None else self.rounding)
        lanes, length = width(np.float32), n_features if self._axes is None else self._axes.shape[1]
        self.term, power = bounding_norm(p)
        self._loss = 2 * _EPSILON * (length + 4)  # of a squared length, to rounding
        is_large = len(X) >= _FEWEST_EXPANDED[0] and length >= _FEWEST_EXPANDED[1]
        if power == 2 and is_large and self._is_spread(sample[:: -(-len(sample) // _PROBES)]):
            self.term, length = Products(), length + 2
        self.panels = aligned_empty(-(-len(X) // lanes), length * lanes, np.float32)
        self.panels = self.panels.reshape(-1, length, lanes)

        def fill(block: slice) -> None:
            small = self._reduced(X[block.start * lanes : block.stop * lanes])[0]
            small = self._expanded(small, is_query=False)
            pack(small, np.arange(len(small)), self.panels[block])

        in_parallel(fill, slices(len(self.panels), 2**18 // (n_features * lanes)))

    def of(self, X: Floats) -> tuple[Array, Floats]:
        """Return the queries' sketches, and how far rounding may have moved their distances."""
        small, margins = self._reduced(X)
        return self._expanded(small, is_query=True), margins

    def _is_spread(self, X: Floats) -> bool:
        """Return whether most of these rows are far from the others, beside their lengths."""
        small = self._reduced(X)[0]
        distances = _squared_distances(small, small)
        np.fill_diagonal(distances, np.inf)
        errors = self._loss * np.einsum("ij,ij->i", small, small)
        return bool(np.mean(distances.min(axis=1) > _CLEARANCE * errors) > 0.9)

    def _expanded(self, small: Array, is_query: bool) -> Array:
        if not isinstance(self.term, Products):
            return small
        wide = np.ones((len(small), small.shape[1] + 2), np.float32)
        np.multiply(small, -2 if is_query else 1, out=wide[:, 2:])
        wide[:, int(is_query)] = np.einsum("ij,ij->i", small, small) * (1 - self._loss)
        return wide

    def _reduced(self, X: Floats) -> tuple[Array, Floats]:
        small, norms = self._small(X)
        margins = self._drift * norms + 1e-12 * self._is_unit
        return (small if self._axes is None else small @ self._axes), margins

    def _small(self, X: Floats) -> tuple[Array, Floats]:
        small, norms = np.empty(X.shape, np.float32), np.empty(len(X))
        X = read_only(np.ascontiguousarray(X))
        _shrink(X, self._is_unit, self._centre, self.scale, self._p <= 1, small, norms)
        return small, norms


@kernel
def _shrink(
    X: Floats, is_unit: bool, centre: Floats, scale: float, is_l1: bool, out: Array, norms: Floats
) -> None:
    for i in range(len(X)):
        factor = 1.0
        if is_unit:
            squares = 0.0
            for j in range(len(centre)):
                squares += X[i, j] * X[i, j]
            factor = 1 / math.sqrt(squares) if squares > 1e-290 else 0.0
        total = 0.0
        for j in range(len(centre)):
            value = (X[i, j] * factor - centre[j]) * scale
            value = value if abs(value) < _FARTHEST else math.copysign(_FARTHEST, value)
            out[i, j] = value
            total += abs(value) if is_l1 else value * value
        norms[i] = total if is_l1 else math.sqrt(total)


def _useful_axes(sample: Array, n_rows: int, neighbours: int) -> Array | None:
    """Return as many leading axes as save the most time on some probe rows, or None."""
    probes, sample = sample[:_PROBES], sample[_PROBES:]
    n_features, centred = sample.shape[1], sample - sample.mean(axis=0)
    axes = centred[: min(_MOST_AXES, n_features // 2)].T
    for _ in range(2):
        axes = qr((centred.T @ (centred @ axes)).astype(np.float64), mode="economic")[0]
        axes = axes.astype(np.float32)
    # A sample's nearest rows stand for more neighbours than are asked for.
    rank = min(math.ceil(neighbours * len(sample) / n_rows), len(sample))
    limits = np.sort(_squared_distances(probes, sample), axis=1)[:, [rank - 1]]
    probes, sample, costs = probes @ axes, sample @ axes, {0: float(n_rows * n_features)}
    for count in range(16, axes.shape[1] + 1, 16):
        passed = (_squared_distances(probes[:, :count], sample[:, :count]) <= limits).sum()
        # Measuring a row exactly costs some hundreds of times as much as bounding it.
        measuring = 400 * n_features * neighbours * passed / (rank * len(probes))
        costs[count] = n_rows * count + measuring
    count = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(axes[:, :count]) if count else None


def _squared_distances(left: Array, right: Array) -> Array:
    lengths = [np.einsum("ij,ij->i", each, each) for each in (left, right)]
    return lengths[0][:, None] + lengths[1] - 2 * (left @ right.T)
