"""The posterior covariance of an additive model's coefficients is the inverse of its Hessian.

There may be tens of thousands of atoms, but the data inform few. An atom's *strength* is its prior
variance times its own curvature. The strongest atoms and the intercept get the exact inverse of
their joint block. For each of the rest the prior outweighs the data, so the diagonal is near
enough. The result preconditions conjugate gradients, counts degrees of freedom, and gives errors.

With several classes, each has a block of its own.
"""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtrtri

from separatrix.design import Design
from separatrix.design.basis import BasisDesign
from separatrix.objective.softmax import hessian_diagonals
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import total
from separatrix.solvers.linalg.factors import factorise_damped, solve

_LEAST_STRENGTH = 0.5
# The joint block grows with the rows, as the passes that it saves grow dearer.
_USUAL_JOINT, _USUAL_ROWS, _MOST_JOINT = 750, 15_000, 1500
_ROWS_PER_ATOM = 12  # Its correlations come from a sample of the rows.
# Beyond this strength, single precision would lose the prior in the rounding of the Gram matrix.
_MOST_IN_SINGLE = 3e8
_DAMPING = {np.float32: 2e-6, np.float64: 1e-13}


class Posterior:
    """Calling this multiplies by the covariance, under the last precisions that it was given."""

    def __init__(
        self, design: Design, curvature: Floats, precisions: Floats, always: Indices | None = None
    ) -> None:
        """`precisions` is a column, and zero for the intercept. `always` lists atoms to join."""
        own = hessian_diagonals(curvature)
        self.information = design.column_sums(own, squared=True).clip(0)
        self.outputs = outputs = self.information.shape[1]
        # Scores that must sum to zero have one dimension fewer, and more curvature in each.
        self.freedom = max(outputs - 1, 1) / outputs
        self.information /= self.freedom
        strengths = self.information[:-1].max(axis=1) / precisions[:-1, 0]
        most = min(_USUAL_JOINT * max(1.0, design.n_rows / _USUAL_ROWS) ** 0.3, _MOST_JOINT)
        atoms, share = (
            np.flatnonzero(strengths > _LEAST_STRENGTH),
            _ROWS_PER_ATOM * most / design.n_rows,
        )
        most /= outputs**0.4
        atoms = np.sort(atoms[np.argsort(-strengths[atoms], kind="stable")[: int(most)]])
        atoms = atoms if always is None else np.union1d(atoms, always)
        self.joint = np.append(atoms, design.n_features)
        is_single = always is None and strengths.max(initial=0) < _MOST_IN_SINGLE
        self._dtype = np.float32 if is_single else np.float64
        scale = self.information[-1].max() / design.n_rows + 1e-300
        self._grams = total(BasisDesign.grams_among, design, atoms, own / scale, share, self._dtype)
        for gram, exact in zip(self._grams, self.information[self.joint].T, strict=True):
            # A sample may misjudge a rare atom's size, or miss it altogether.
            factors = np.sqrt(exact / np.maximum(gram.diagonal(), 1e-30))
            gram *= np.outer(factors, factors)
            np.fill_diagonal(gram, exact)
        self.update(precisions)

    def update(self, precisions: Floats, extra: Floats | float = 0.0) -> None:
        """Take other precisions, and anything more to add to the joint block."""
        self._precisions, self._diagonal = precisions, 1 / (self.information + precisions + 1e-300)
        self._factors = []
        for gram in self._grams:
            matrix = gram + extra
            matrix.flat[:: len(matrix) + 1] += precisions[self.joint, 0]
            self._factors.append(factorise_damped(matrix, _DAMPING[self._dtype]))

    def __call__(self, right: Floats) -> Floats:
        result = self._diagonal * right
        for k, factor in enumerate(self._factors):
            result[self.joint, k] = solve(factor, right[self.joint, k])
        return result if self.outputs == 1 else result - result.mean(axis=1, keepdims=True)

    def _roots(self) -> list[Floats]:
        """Return for each output the R whose `R' R` is the joint covariance."""
        return [dtrtri(factor, lower=1)[0] for factor in self._factors]

    def leftover(self) -> Floats:
        """Return the part of each atom's curvature that the other atoms could not stand in for."""
        found = self.information.copy()
        for k, root in enumerate(self._roots()):
            own = 1 / np.einsum("ij,ij->j", root, root) - self._precisions[self.joint, 0]
            found[self.joint, k] = own.clip(1e-12 * found[self.joint, k], found[self.joint, k])
        return found

    def variances(self, sets: list[tuple[Indices, sparse.csr_array, Floats]]) -> list[Floats]:
        """Return the variances of some heights about their mean, by output and height.

        Each set has its atoms, their heights, and each height's share in the mean.
        """
        roots, found = self._roots(), []
        for atoms, heights, shares in sets:
            means, is_joint = heights @ shares, np.isin(atoms, self.joint)
            apart = self._diagonal[atoms] * ~is_joint[:, None]
            own = heights.power(2).T @ apart - 2 * heights.T @ (means[:, None] * apart)
            centred = heights[is_joint].toarray() - means[is_joint, None]
            places = np.searchsorted(self.joint, atoms[is_joint])
            together = [((root[:, places] @ centred) ** 2).sum(axis=0) for root in roots]
            found.append(self.freedom * ((own + means**2 @ apart).T + together).clip(0))
        return found
