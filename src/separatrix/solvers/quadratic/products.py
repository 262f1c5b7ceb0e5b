"""The Gram matrices of a least-squares problem serve it under every penalty."""

from functools import cached_property

import numpy as np

from separatrix.design.moments import Moments, check_in_range, moments, row_products, triangle
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.solvers.problem import Problem
from separatrix.solvers.quadratic.gaps import Scales
from separatrix.solvers.working_set import largest


class Products:
    """Each matrix is computed on first use, and raises FloatingPointError if X is out of range."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @cached_property
    def of_columns(self) -> Moments:
        found = moments(self._problem.design, self._problem.y, self._problem.weights)
        check_in_range(self._problem.design, found.gram)
        return found

    @cached_property
    def of_rows(self) -> Floats:
        found = row_products(self._problem.design, self._problem.weights)
        check_in_range(self._problem.design, found)
        return found


class WorkingGram:
    """This is the Gram matrix of the lasso's working set, which may be all of the features.

    Any intercept must be free, and is eliminated by centring.
    """

    def __init__(self, problem: Problem, takes_all: bool, capacity: int) -> None:
        design, weights = problem.design, problem.weights
        self.design, self.weights = design, weights
        self.takes_all, self.capacity = takes_all, capacity
        mass, own, level = weights.sum(), slice(design.n_features), 0.0
        if design.intercept and not problem.is_partitioned:  # A partitioned y has no large offset.
            first = problem.y[0]  # Equal targets then give exactly their value.
            level = float(first + weights @ (problem.y - first) / mass)
        self._centred = centred = problem.y - level if level else problem.y
        self.features: Indices = np.arange(design.n_features if takes_all else 0)
        if takes_all:
            gram, cross, (squares,) = moments(design, centred, weights)
            rest = cross[-1, 0] / mass * design.intercept  # The level's rounding left this.
            self._level, self.squares = level + rest, max(squares - mass * rest**2, 0.0)
            self._means = gram[own, -1] / mass * design.intercept
            self.matrix = gram[own, own] - np.outer(self._means, gram[own, -1])
            self.cross = cross[own, 0] - self._means * cross[-1, 0]
            lengths = np.sqrt(gram.diagonal()[own])
        else:
            self.matrix, self.cross, self._means = np.empty((0, 0)), np.empty(0), np.empty(0)
            self._shares, self.roots = weights / mass * design.intercept, np.sqrt(weights)
            self._y = self.roots * (centred - self._shares @ centred)
            self._level, self._passes = level, 0
            squares = self.squares = float(self._y @ self._y)
            self._columns = np.empty((0, design.n_rows))  # centred, and scaled by the roots
            lengths = np.sqrt(design.column_sums(weights[:, None], squared=True)[own, 0])
        offsets = mass**0.5 * (0 * lengths if design.centre is None else np.abs(design.centre))
        offset = mass**0.5 * abs(self._level + problem.y_offset) * (squares > 0)
        self.scales = Scales(lengths, offsets, squares**0.5, offset, design.n_rows + design.width)

    def own_scales(self, count: int | None = None) -> Scales:
        """Return the scales of the working set, or of its first features."""
        scales, features = self.scales, self.features[:count]
        if self.takes_all:
            return scales
        return Scales(scales.columns[features], scales.raw_columns[features], *scales[2:])

    def coefficients(self, values: Floats) -> Floats:
        """Return a row of whole coefficients for each row of values on the set's first features."""
        coefs, size = np.zeros((len(values), self.design.width)), values.shape[1]
        coefs[:, self.features[:size]] = values
        if self.design.intercept:
            coefs[:, -1] = self._level - values @ self._means[:size]
        return coefs

    def gradients(self, values: Floats) -> Floats:
        """Return a row with the loss's gradient in every column, for each row of values."""
        residuals = self.roots * (values @ self._columns - self._y)
        self._passes += len(values)
        if self._passes > 3 and self._cached_rows is not None:
            return residuals @ self._cached_rows
        return self.design.column_sums(residuals.T).T

    @cached_property
    def _cached_rows(self) -> Floats | None:
        """Copy an X that stays in cache, which BLAS passes over faster than the design's tiles."""
        design = self.design
        is_small = design.pass_seconds(1) < 1e-3 and not design.is_sparse
        return design.dense_rows(design.all_rows, np.ones(design.n_rows)) if is_small else None

    def columns(self) -> tuple[Floats, Floats]:
        """Return an X and a y whose products are the Gram matrix, and have twice its digits."""
        if self.takes_all:
            return self._triangle[:, :-1], self._triangle[:, -1]
        return self._columns.T, self._y

    @cached_property
    def _triangle(self) -> Floats:
        own = slice(int(self.design.intercept), None)
        return triangle(self.design, self._centred, self.weights)[own, own]

    def keep(self, kept: Mask) -> None:
        """Drop all other features from the working set."""
        self.features, self._columns = self.features[kept], self._columns[kept]
        self.cross, self._means = self.cross[kept], self._means[kept]
        self.matrix = self.matrix[np.ix_(kept, kept)]

    def admit(self, features: Indices) -> bool:
        """Add these features to the working set, or return False if it has no room for them."""
        design, old = self.design, len(self.features)
        if not len(features):
            return True
        if (size := old + len(features)) > self.capacity:
            return False
        new = design.take_features(features).dense_rows(design.all_rows, np.ones(design.n_rows))
        new = new[:, : len(features)].T
        means = new @ self._shares
        self._columns = np.vstack([self._columns, (new - means[:, None]) * self.roots])
        gram, added = np.empty((size, size)), self._columns[old:] @ self._columns.T
        gram[:old, :old], gram[old:], gram[:old, old:] = self.matrix, added, added[:, :old].T
        self.matrix, self.cross = gram, self._columns @ self._y
        self.features = np.concatenate([self.features, features])
        self._means = np.concatenate([self._means, means])
        return True


def worst_violators(violation: Floats, values: Floats) -> Indices:
    """Return the features that violate their KKT conditions most or nearly, to double the set."""
    return largest(violation, 0.9, max(20, int(np.count_nonzero(values))))
