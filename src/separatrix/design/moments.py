"""One pass finds all that least squares needs: the products of the columns, or of the rows."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.design.base import Design
from separatrix.design.dense import DenseDesign
from separatrix.design.outer import outer_seconds, outer_sum
from separatrix.design.points import as_points
from separatrix.design.sparse import SparseDesign
from separatrix.objective.kernels import Plain
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import sampled, total
from separatrix.runtime.device import to_host
from separatrix.runtime.threads import checkpoint, slices


class Moments(NamedTuple):
    """These are X' W X, X' W Y and the diagonal of Y' W Y."""

    gram: Floats
    cross: Floats
    squares: Floats

    def shifted(self, columns: Floats, targets: Floats) -> Moments:
        """Return the moments with these added to every row, which needs a last column of ones."""
        ones, mass, totals = self.gram[-1], self.gram[-1, -1], self.cross[-1]
        half = np.outer(columns, ones + mass / 2 * columns)
        cross = self.cross + np.outer(ones, targets) + np.outer(columns, totals + mass * targets)
        squares = self.squares + targets * (2 * totals + mass * targets)
        return Moments(self.gram + half + half.T, cross, squares)


def columns_of(targets: Any) -> list[Floats]:
    """Return each target's column, which keeps any moments that a pass has found of it."""
    if isinstance(targets, np.ndarray):
        return [np.ascontiguousarray(column) for column in targets.T]
    columns = [targets[:, k] for k in range(sampled(targets).shape[1])]
    if known := targets.known.get(Moments):
        for k, column in enumerate(columns):
            column.known[Moments] = Moments(known.gram, known.cross[:, [k]], known.squares[[k]])
    return columns


def moments(design: Design, targets: Any, weights: Floats) -> Moments:
    """Return the moments. NaN, infinity or overflow in X shows on the Gram matrix's diagonal."""
    if design.deferred is None:
        found = _moments(design, targets, weights)
    else:
        found = targets.known.get(Moments) or Moments(*total(_moments, design, targets, weights))
    if design.intercept:
        design.known_means = weights, found.gram[-1] / found.gram[-1, -1]
    return found


def _moments(design: Design, targets: Floats, weights: Floats) -> Moments:
    targets = targets.reshape(len(targets), -1)
    n_rows, width, count = design.n_rows, design.width, targets.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if count > 8 or design.gram_seconds(n_rows, 1) < outer_seconds(n_rows, width):
            gram = design.gram(weights, design.all_rows)
            weighted = targets * weights[:, None]
            squares = to_host((weighted * targets).sum(axis=0))
            return Moments(gram, design.column_sums(weighted), squares)

        def tile(part: slice, room: Floats) -> Floats:
            rows = np.arange(*part.indices(n_rows))
            return design.dense_rows(rows, np.sqrt(weights[part]), targets[part], room)

        both = outer_sum(tile, n_rows, width + count)
    return Moments(both[:width, :width].copy(), both[:width, width:], both.diagonal()[width:])


def check_in_range(design: Design, products: Floats) -> None:
    """Raise if X is out of range. Sums of squares that are finite and not huge spare a pass."""
    if not products.diagonal().max() < 1e200 and not design.is_in_range():
        raise FloatingPointError


@np.errstate(over="ignore", invalid="ignore")
def plain_row_products(design: Design) -> Floats:
    """Return the dot product of every pair of rows, without their ones."""
    if isinstance(design, SparseDesign):
        points = as_points(design.X)
        return points.block(Plain(), points.all, points, points.all)[:, : design.n_rows]
    assert isinstance(design, DenseDesign)
    X, centre = design.storage

    @np.errstate(over="ignore", invalid="ignore")
    def columns(part: slice, room: Floats) -> Floats:
        return np.subtract(X.T[part], centre[part, None], room)

    return outer_sum(columns, design.n_features, design.n_rows)


@np.errstate(over="ignore", invalid="ignore")
def row_products(design: Design, weights: Floats) -> Floats:
    """Return the dot products of the weighted rows, less their mean if there is an intercept."""
    products = plain_row_products(design)
    if design.intercept:
        means = products @ (shares := weights / weights.sum())
        products = products - means - means[:, None] + shares @ means
    roots = np.sqrt(weights)
    return products * roots * roots[:, None]


def triangle(design: Design, targets: Floats, weights: Floats) -> Floats:
    """Return R of the QR factorisation of the weighted rows: any ones, the features, the targets.

    It holds what the moments do, to twice as many digits, at several times their cost.
    """
    return total(_triangle, design, targets, weights, merge=_stacked)


def _triangle(design: Design, targets: Floats, weights: Floats) -> Floats:
    targets, roots = to_host(targets).reshape(design.n_rows, -1), np.sqrt(to_host(weights))
    order = np.r_[design.n_features : design.width, : design.n_features, -targets.shape[1] : 0]
    found = np.empty((0, len(order)))
    for part in slices(design.n_rows, max(2 * design.width, 2**18 // design.width)):
        checkpoint()
        tile = design.dense_rows(design.all_rows[part], roots[part], targets[part])
        found = _stacked(found, tile[:, order])
    return found


def _stacked(upper: Floats, lower: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))
