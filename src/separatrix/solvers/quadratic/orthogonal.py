"""An active-set method on a QR factor of X solves a lasso whose Gram matrix has too few digits.

Under a penalty that is tiny beside the data, the residuals are far smaller than the rounding error
of `y - X coef`, yet they decide which columns belong. So they are carried as variables of their
own, and corrected until they balance the penalty: with the members' columns `Q R`, a step is

    t = R'^-1 (X' residuals - l1 * signs),   coef += R^-1 t,   residuals -= Q t.

An L2 part is one more row for each column.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Floats
from separatrix.runtime.precision import roundoff
from separatrix.runtime.threads import checkpoint
from separatrix.solvers.linalg.factors import step_to_bound
from separatrix.solvers.linalg.rank import column_space

# Each column's own row has at least this share of its length. A dependent column then has a tiny
# pivot, and its step runs on until some other column leaves.
_DAMPING = 1e-24
_NEGLIGIBLE = 1e-20  # of y: residuals that no column need balance
_STEPS_PER_COLUMN = 50


class Residuals(NamedTuple):
    """Residuals are kept in two parts, since rounding in the second would swamp the first."""

    within: Floats  # the span of the columns
    beyond: Floats


def orthogonal_lasso(
    X: Floats, y: Floats, noise: Floats, penalty: ElasticNetPenalty, start: Floats
) -> tuple[Floats, Residuals]:
    """Minimise |y - X coef|^2 / 2 + penalty. `noise` is the length of each column's rounding."""
    basis = column_space(X, noise)[0]
    reduced, targets = basis.T @ X, basis.T @ y
    beyond = y - basis @ targets
    beyond -= basis @ (basis.T @ beyond)
    for _ in range(2):
        active = _ActiveSet(reduced, targets, penalty, start)
        active.solve()
        start = active.values
        drift = targets - reduced @ active.values - active.residuals[: len(targets)]
        if np.linalg.norm(drift) <= noise @ np.abs(start) / 10:  # A far start leaves more.
            break
    return start, Residuals(basis @ active.residuals[: len(targets)], beyond)


class _ActiveSet:
    def __init__(self, X: Floats, y: Floats, penalty: ElasticNetPenalty, start: Floats) -> None:
        self._X, self._penalty, self.values = X, penalty, start.copy()
        self._lengths, roots = np.linalg.norm(X, axis=0), np.sqrt(penalty.l2[:, 0])
        self._own = np.maximum(roots, _DAMPING * self._lengths + 1e-150)
        self.residuals = np.concatenate([y - X @ start, -roots * start])
        self._floor = _NEGLIGIBLE * float(np.linalg.norm(y))
        self._signs, self._members = np.sign(start), list[int]()
        self._Q, self._R = np.empty((len(self.residuals), 0)), np.empty((0, 0))
        low, high = penalty.bounds
        for j in np.flatnonzero((start != 0) & (low < start) & (start < high)).tolist():
            self._enter(j, least=1e-7 * self._lengths[j])

    def solve(self) -> None:
        corrections = 0
        for _ in range(_STEPS_PER_COLUMN * (len(self.values) + 2)):
            checkpoint()
            gradient, errors = self._gradient()
            column = self.values[:, None]
            imbalance = self._penalty.balancing(column, gradient[:, None])[:, 0] - gradient
            violations = (np.abs(imbalance) - errors) / (self._lengths + self._own)
            if corrections < 4 and (violations[self._members] > 0).any():
                corrections = 0 if self._step() else corrections + 1
                continue
            violations[self._members] = 0
            if violations[entering := int(violations.argmax())] <= 0:
                return
            self._signs[entering] = np.sign(self.values[entering] or imbalance[entering])
            self._enter(entering)
            self._step()
            corrections = 0

    def _gradient(self) -> tuple[Floats, Floats]:
        """Return the loss's gradient, and its rounding errors."""
        residuals = self.residuals[: len(self._X)]
        sizes = self._lengths * (np.linalg.norm(residuals) + self._floor)
        sizes += self._penalty.l2[:, 0] * np.abs(self.values)
        return -residuals @ self._X, roundoff(len(residuals)) * sizes

    def _enter(self, j: int, least: float = 0.0) -> None:
        """Add a column by Gram and Schmidt's method, unless no more than `least` of it is new."""
        rest, size = np.zeros(len(self.residuals)), len(self._members)
        rest[: len(self._X)], rest[len(self._X) + j] = self._X[:, j], self._own[j]
        shares = np.zeros(size)
        for _ in range(3):
            shares += (found := rest @ self._Q)
            rest -= self._Q @ found
        if (pivot := float(np.linalg.norm(rest))) > least:
            self._Q, self._R = np.column_stack([self._Q, rest / pivot]), np.pad(self._R, (0, 1))
            self._R[:, -1] = np.append(shares, pivot)
            self._members.append(j)

    def _step(self) -> bool:
        """Head for the members' optimum. Return whether one met zero or a bound, and left."""
        penalty, members, n_rows = self._penalty, self._members, len(self._X)
        values, signs, l1 = self.values[members], self._signs[members], penalty.l1[members, 0]
        right = self.residuals[:n_rows] @ self._X[:, members]
        right -= l1 * signs + penalty.l2[members, 0] * values
        rotated = solve_triangular(self._R, right, trans="T", check_finite=False)
        step = solve_triangular(self._R, rotated, check_finite=False)
        low, high = penalty.bounds.subset(np.array(members))
        low = np.where((l1 > 0) & (signs > 0), np.maximum(low, 0), low)
        high = np.where((l1 > 0) & (signs < 0), np.minimum(high, 0), high)
        share, blocker = step_to_bound(values, step, low, high)
        self.values[members] = values
        self.residuals -= self._Q @ (share * rotated)
        if blocker >= 0:
            del members[blocker]
            Q, R = qr_delete(self._Q, self._R, blocker, which="col", check_finite=False)
            self._Q, self._R = Q[:, : len(members)], R[: len(members)]
        return blocker >= 0
