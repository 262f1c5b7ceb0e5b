"""The lasso on the Gram matrix of the columns in play, kept from one penalty to the next.

With few columns all are in play, and X is read once. With many, a column comes into play when its
pull nears what the penalty can hold.
"""

import numpy as np

from separatrix.design import DenseDesign
from separatrix.design.moments import moments
from separatrix.objective.penalty import Box, Penalty
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.lazy import lazy
from separatrix.solvers.duality import relative_gap
from separatrix.solvers.lasso import SWEEPS, Lasso, MatrixQuadratic
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.squares.continuation import Steps, follow

_MOST_COLUMNS = 1500
_MOST_ENTRIES = 3e7
_NEAR = 0.9  # a pull, as a share of what the penalty holds, that earns a column its place
_STRIDE = 10  # penalties between checks on the columns that are not in play
_EXACT = 1e-11
_BLUR = 1e-14  # an objective from the Gram matrix cancels down to this share of y's squares


class CovarianceLasso:
    """Any intercept must be free. It is eliminated by centring."""

    def __init__(self, problem: Problem, takes_all: bool) -> None:
        self._design, self._weights, design = problem.design, problem.weights, problem.design
        self._takes_all, mass = takes_all, problem.weights.sum()
        # A parted y comes with no large offset.
        is_level = problem.is_parted or not design.intercept
        self._level = 0.0 if is_level else float(problem.weights @ problem.y / mass)
        centred = problem.y - self._level if self._level else problem.y
        self._is_proven, self._fits_exactly, self._objective = True, False, 0.0
        self._features: Indices = np.empty(0, np.intp)
        self._gram, self._cross, self._means = np.empty((0, 0)), np.empty(0), np.empty(0)
        self._passes, self._is_small = (
            0,
            design.pass_seconds(1) < 1e-3 and isinstance(design, DenseDesign),
        )
        if takes_all:
            gram, cross, squares = moments(design, centred, problem.weights)
            rest = cross[-1, 0] / mass * design.intercept  # what the level's rounding left
            self._level, self._squares = self._level + rest, max(squares[0] - mass * rest**2, 0.0)
            own, self._features = slice(design.n_features), np.arange(design.n_features)
            self._means = gram[own, -1] / mass * design.intercept
            self._gram = gram[own, own] - np.outer(self._means, gram[own, -1])
            self._cross = cross[own, 0] - self._means * cross[-1, 0]
        else:
            self._shares, self._roots = (
                problem.weights / mass * design.intercept,
                np.sqrt(problem.weights),
            )
            self._y = self._roots * (centred - self._shares @ centred)
            self._squares = float(self._y @ self._y)
            self._columns = np.empty((0, design.n_rows))  # centred, and scaled by the roots

    @lazy
    def _whole(self) -> Floats:
        """While it stays in cache, BLAS passes over a copy faster than the design's tiles do."""
        return self._design.dense_rows(self._design.all_rows, np.ones(self._design.n_rows))

    def solve(self, penalty: Penalty, coef: Floats, stopping: Stopping) -> Solution | None:
        """None if too many columns come into play."""
        values, rounds = coef[self._features, 0], 0
        newcomers = self._features[:0]
        if not len(self._features):
            newcomers = np.flatnonzero(coef[: self._design.n_features])
        while True:
            if len(newcomers):
                if not self._admit(newcomers):
                    return None
                values = np.concatenate([values, coef[newcomers, 0]])
            own = penalty.subset(self._features)
            values, gap, spent = self._solve_in_play(own, values, stopping.after(rounds))
            rounds += spent
            newcomers = self._knocking(penalty, values)
            if not len(newcomers) or rounds >= stopping.max_iterations:
                break
        coef = np.zeros(coef.shape)
        coef[self._features, 0] = values
        if self._design.intercept:
            coef[-1] = self._level - self._means @ values
        gap = np.inf if len(newcomers) else gap
        converged = gap <= max(stopping.tolerance, _EXACT)
        certificate = Certificate(converged, gap, self._is_proven, "active-set", rounds)
        return Solution(coef, certificate, objective=self._objective)

    def follow(self, penalty: Penalty, factors: Floats, coef: Floats) -> Steps | None:
        """Whole coefficients and objectives, for the first few of these factors on the penalty."""
        n_features, factors = self._design.n_features, factors[factors > 0]
        if penalty.box or not penalty.l1[:n_features].all() or not len(self._features):
            return None
        factors = factors[: _STRIDE * (100 if self._takes_all else 1)]
        for _ in range(3):
            own, start = penalty.subset(self._features), coef[self._features, 0]
            strengths = own.l1[:, 0].copy(), own.l2[:, 0].copy()
            steps = follow(self._gram, self._cross, *strengths, factors, start)
            if self._takes_all or not len(steps.values):
                break
            strains = np.abs(self._pulls(steps.values)[:, :n_features])
            strains /= penalty.l1[:n_features, 0]
            strains /= factors[: len(strains), None]
            strains[:, self._features] = 0
            is_wrong = strains.max(axis=1) > 1
            if not is_wrong.any():
                break
            steps = steps.first(int(is_wrong.argmax()))
            if not self._admit(_hardest(strains.max(axis=0), start)):
                break
        coefs = np.zeros((len(steps.values), len(coef)))
        size = steps.values.shape[1]
        coefs[:, self._features[:size]] = steps.values
        if self._design.intercept:
            coefs[:, -1] = self._level - steps.values @ self._means[:size]
        return steps._replace(values=coefs, objectives=steps.objectives + self._squares / 2)

    def _solve_in_play(
        self, penalty: Penalty, values: Floats, stopping: Stopping
    ) -> tuple[Floats, float, int]:
        if not len(values):
            return values, 0.0, 0
        l1, l2, box = penalty.l1[:, 0], penalty.l2[:, 0], penalty.box or Box.open(len(values))
        quadratic = MatrixQuadratic(self._gram + np.diag(l2) if l2.any() else self._gram)
        rounds, gap, gain, idle = 0, np.inf, np.inf, 0
        slopes = quadratic.multiply(values) - self._cross
        while rounds < stopping.max_iterations:
            lasso = Lasso(quadratic, values, slopes, l1, box)
            gain = lasso.improve(min(SWEEPS, 1 + 3 * rounds))
            values, slopes, rounds = lasso.target, lasso.slopes, rounds + 1
            objective, gap = self._gap(penalty, values, slopes - l2 * values)
            self._objective = objective
            self._fits_exactly = objective <= 2 * _BLUR * self._squares
            idle = idle + 1 if gain <= 1e-15 * objective or self._fits_exactly else 0
            # It ends at the exact optimum, so a small effect beside a dominant one is right too.
            if idle > 1 or (gap <= _EXACT and _is_settled(values, slopes, l1, box)):
                break
        self._is_proven = bool((l1 + l2).all())
        if gap > stopping.tolerance and idle > 1:
            # A penalty may be smaller than the gradient's rounding error, which spoils the bound.
            noise = 4e-15 * (np.abs(self._gram) @ np.abs(values) + np.abs(self._cross))
            gradient, balanced = slopes - l2 * values, -l2 * values - l1 * np.sign(values)
            gradient += (balanced - gradient).clip(-noise, noise)
            gap, self._is_proven = self._gap(penalty, values, gradient)[1], False
        return values, gap, rounds

    def _gap(self, penalty: Penalty, values: Floats, gradient: Floats) -> tuple[float, float]:
        """The objective and its relative duality gap, from the Gram matrix alone."""
        explained = self._squares - float(self._cross @ values)  # y . residuals
        squares = max(explained + float(gradient @ values), 0.0)
        upper = squares / 2 + penalty.value(values[:, None])
        share, conjugate = penalty.conjugate(gradient[:, None])
        lower = share * explained - share**2 * squares / 2 - conjugate
        blur = _BLUR * self._squares
        return upper + blur, relative_gap(upper, max(lower, 0.0) + blur)

    def _knocking(self, penalty: Penalty, values: Floats) -> Indices:
        """If any column outside pulls too hard, those that pull hardest."""
        if self._takes_all or self._fits_exactly:
            return self._features[:0]
        violation = penalty.violation(self._pulls(values[None]).T)[: self._design.n_features]
        violation[self._features] = 0
        return self._features[:0] if violation.max() <= 1 else _hardest(violation, values)

    def _pulls(self, values: Floats) -> Floats:
        """On every column, with a row for each row of values."""
        residuals = self._roots * (values @ self._columns - self._y)
        self._passes += len(values)
        if self._passes > 3 and self._is_small:
            return residuals @ self._whole
        return self._design.column_sums(residuals.T).T

    def _admit(self, features: Indices) -> bool:
        design, old = self._design, len(self._features)
        size = old + len(features)
        if size > _MOST_COLUMNS or size * design.n_rows > _MOST_ENTRIES:
            return False
        new = design.take_features(features).dense_rows(design.all_rows, np.ones(design.n_rows))
        new = new[:, : len(features)].T
        means = new @ self._shares
        self._columns = np.vstack([self._columns, (new - means[:, None]) * self._roots])
        gram, added = np.empty((size, size)), self._columns[old:] @ self._columns.T
        gram[:old, :old], gram[old:], gram[:old, old:] = self._gram, added, added[:, :old].T
        self._gram, self._cross = gram, self._columns @ self._y
        self._features = np.concatenate([self._features, features])
        self._means = np.concatenate([self._means, means])
        return True


def _hardest(violation: Floats, values: Floats) -> Indices:
    near, count = np.flatnonzero(violation > _NEAR), max(20, int(np.count_nonzero(values)))
    if len(near) > count:
        near = np.sort(near[np.argpartition(-violation[near], count)[:count]])
    return near


@kernel
def _is_settled(values: Floats, slopes: Floats, l1: Floats, box: Box) -> bool:
    """Whether no coefficient at zero or at a bound wants to leave it."""
    for i in range(len(values)):
        up = -slopes[i] - (l1[i] if values[i] >= 0 else -l1[i])
        down = slopes[i] - (l1[i] if values[i] <= 0 else -l1[i])
        is_held = values[i] == 0 or values[i] == box.low[i] or values[i] == box.high[i]
        pull = max(up if values[i] < box.high[i] else 0.0, down if values[i] > box.low[i] else 0.0)
        if is_held and pull > 1e-9 * l1[i]:
            return False
    return True
