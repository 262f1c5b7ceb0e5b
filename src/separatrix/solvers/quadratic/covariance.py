"""The lasso on the Gram matrix of the columns in play, kept from one penalty to the next.

With few columns all are in play, and X is read once. With many, a column comes into play when its
pull nears what the penalty can hold. Where the Gram matrix has too few digits to prove a fit, the
columns themselves finish it.
"""

import numpy as np

from separatrix.design.moments import moments, triangle
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.runtime.precision import roundoff
from separatrix.solvers.certification import FINEST_TOLERANCE, Gaps
from separatrix.solvers.linalg.factors import factorise_with_condition
from separatrix.solvers.linalg.rank import input_rounding, may_be_rounding, rounding_explains
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.quadratic.continuation import Steps, follow
from separatrix.solvers.quadratic.coordinate_descent import SWEEPS, Lasso, MatrixQuadratic
from separatrix.solvers.quadratic.gaps import (
    Scales,
    gap_by_curvature,
    gap_by_gram,
    gaps_along_path,
    gaps_by_residuals,
)
from separatrix.solvers.quadratic.orthogonal import Residuals, orthogonal_lasso

_MOST_COLUMNS = 1500
_MOST_ENTRIES = 3e7
_NEAR = 0.9  # a pull, as a share of what the penalty holds, that earns a column its place
_STRIDE = 10  # penalties between checks on the columns that are not in play
_LEAST_UNEXPLAINED = 1e-6  # of y's squares
_BLUR = 1e-14  # an objective from the Gram matrix cancels down to this share of y's squares


class CovarianceLasso:
    """Any intercept must be free. It is eliminated by centring."""

    def __init__(self, problem: Problem, takes_all: bool) -> None:
        self._design, self._weights, design = problem.design, problem.weights, problem.design
        self._takes_all, mass, own = takes_all, problem.weights.sum(), slice(design.n_features)
        self._level = 0.0
        if design.intercept and not problem.is_partitioned:  # a parted y comes with no large offset
            first = problem.y[0]  # so that equal targets give exactly their value
            self._level = float(first + problem.weights @ (problem.y - first) / mass)
        self._centred = centred = problem.y - self._level if self._level else problem.y
        self._features: Indices = np.empty(0, np.intp)
        self._gram, self._cross, self._means = np.empty((0, 0)), np.empty(0), np.empty(0)
        self._passes = 0
        self._is_small = design.pass_seconds(1) < 1e-3 and not design.is_sparse
        if takes_all:
            gram, cross, (squares,) = moments(design, centred, problem.weights)
            rest = cross[-1, 0] / mass * design.intercept  # what the level's rounding left
            self._level, self._squares = self._level + rest, max(squares - mass * rest**2, 0.0)
            self._features, lengths = np.arange(design.n_features), np.sqrt(gram.diagonal()[own])
            self._means = gram[own, -1] / mass * design.intercept
            self._gram = gram[own, own] - np.outer(self._means, gram[own, -1])
            self._cross = cross[own, 0] - self._means * cross[-1, 0]
        else:
            self._shares = problem.weights / mass * design.intercept
            self._roots = np.sqrt(problem.weights)
            self._y = self._roots * (centred - self._shares @ centred)
            squares = self._squares = float(self._y @ self._y)
            self._columns = np.empty((0, design.n_rows))  # centred, and scaled by the roots
            lengths = np.sqrt(design.column_sums(problem.weights[:, None], squared=True)[own, 0])
        offsets = mass**0.5 * (0 * lengths if design.centre is None else np.abs(design.centre))
        level = mass**0.5 * abs(self._level + problem.y_offset) * (squares > 0)
        self._scales = Scales(lengths, offsets, squares**0.5, level, design.n_rows + design.width)

    @lazy
    def _whole(self) -> Floats:
        """While it stays in cache, BLAS passes over a copy faster than the design's tiles do."""
        return self._design.dense_rows(self._design.all_rows, np.ones(self._design.n_rows))

    def solve(
        self, penalty: ElasticNetPenalty, coef: Floats, stopping: Stopping
    ) -> Solution | None:
        """None if too many columns come into play."""
        values, rounds, is_blurred = coef[self._features, 0], 0, False
        newcomers, tolerance = self._features[:0], max(stopping.tolerance, FINEST_TOLERANCE)
        if not len(self._features):
            newcomers = np.flatnonzero(coef[: self._design.n_features])
        while True:
            if len(newcomers):
                if not self._admit(newcomers):
                    return None
                values = np.concatenate([values, coef[newcomers, 0] * (rounds == 0)])
            own, residuals, spent = penalty.subset(self._features), None, 1
            if is_blurred:
                values, objective, gaps, residuals = self._by_columns(own, values)
            else:
                values, objective, gaps, spent = self._by_gram(own, values, stopping.after(rounds))
            rounds += spent
            if penalty.is_costless and self._is_exact(values, objective, residuals):
                newcomers = newcomers[:0]
            else:
                newcomers = self._knocking(penalty, values, residuals, gaps.bound <= tolerance)
            is_done = not len(newcomers) and (is_blurred or min(gaps) <= tolerance)
            if is_done or rounds >= stopping.max_iterations:
                break
            is_full = not self._has_room(len(newcomers)) and self._design.n_rows < _MOST_COLUMNS
            if not is_blurred and min(gaps) > tolerance and (is_full or not len(newcomers)):
                is_blurred, newcomers = True, newcomers[:0]
            elif is_blurred and is_full:  # no more columns than rows are then in use
                values = self._keep(values != 0, values)
                newcomers = newcomers[: max(1, _MOST_COLUMNS - len(values))]
        coef = np.zeros(coef.shape)
        coef[self._features, 0] = values
        if self._design.intercept:
            coef[-1] = self._level - self._means @ values
        gaps = Gaps(np.inf, np.inf) if len(newcomers) else gaps
        certificate = gaps.judge(Certificate(False, 1.0, True, "active-set", rounds), tolerance)
        return Solution(coef, certificate, objective=objective)

    def follow(self, penalty: ElasticNetPenalty, factors: Floats, coef: Floats) -> Steps | None:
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
        steps = steps._replace(objectives=steps.objectives + self._squares / 2)
        l1 = penalty.l1[self._features[:size], 0]
        weakest = self._scales.columns / penalty.l1[:n_features, 0]
        gaps = gaps_along_path(self._in_play(size), steps, factors[: len(coefs)], l1, weakest.max())
        return steps._replace(values=coefs, gaps=gaps)

    def _in_play(self, count: int | None = None) -> Scales:
        scales, features = self._scales, self._features[:count]
        if self._takes_all:
            return scales
        return Scales(scales.columns[features], scales.raw_columns[features], *scales[2:])

    def _by_gram(
        self, penalty: ElasticNetPenalty, values: Floats, stopping: Stopping
    ) -> tuple[Floats, float, Gaps, int]:
        """Return the values, their objective, their gaps, and the rounds taken."""
        scales, l1, l2, rounds, idle = self._in_play(), penalty.l1[:, 0], penalty.l2[:, 0], 0, 0
        quadratic = MatrixQuadratic(self._gram + np.diag(l2) if l2.any() else self._gram)
        slopes = quadratic.multiply(values) - self._cross
        while True:
            if len(values):
                lasso = Lasso(quadratic, values, slopes, l1, penalty.bounds)
                gain, rounds = lasso.improve(min(SWEEPS, 1 + 3 * rounds)), rounds + 1
                values, slopes = lasso.target, lasso.slopes
            gradient, column = self._gram @ values - self._cross, values[:, None]
            squares = max(self._squares + float((gradient - self._cross) @ values), 0.0)
            objective = squares / 2 + penalty.value(column)
            # It ends at the exact optimum, so a small effect beside a dominant one is right too.
            pulls = np.abs(penalty.balancing(column, gradient[:, None])[:, 0] - gradient)
            if (pulls <= scales.columns * scales.of_sums(values)).all():
                break
            idle = (
                idle + 1 if gain <= 1e-15 * objective or objective <= _BLUR * self._squares else 0
            )
            if idle > 1 or rounds >= stopping.max_iterations:
                break
        fit = scales, penalty, values, gradient, squares
        bound = estimate = gap_by_gram(*fit)
        if bound > stopping.tolerance and not self._may_fit_rounding(penalty):
            if self._takes_all:
                bound = estimate = min(
                    bound, gap_by_curvature(*fit, self._gram, scales.columns > 0)
                )
            # Where the rows are fitted closely, the Gram matrix cannot tell which columns belong.
            if bound > stopping.tolerance and squares > _LEAST_UNEXPLAINED * self._squares:
                estimate = gap_by_curvature(*fit, self._gram, (values != 0) | (pulls > 0))
        return values, objective, Gaps(bound, estimate), rounds

    def _may_fit_rounding(self, penalty: ElasticNetPenalty) -> bool:
        if not penalty.is_costless:
            return False
        squares = np.append(self._scales.columns**2, [self._weights.sum()] * self._design.intercept)
        condition = factorise_with_condition(self._gram)[1]
        return may_be_rounding(self._design, self._weights, squares, condition)

    @lazy
    def _triangle(self) -> tuple[Floats, Floats]:
        """The centred features and targets, turned into no more rows than there are columns."""
        own = slice(int(self._design.intercept), None)
        found = triangle(self._design, self._centred, self._weights)[own, own]
        return found[:, :-1], found[:, -1]

    def _by_columns(
        self, penalty: ElasticNetPenalty, values: Floats
    ) -> tuple[Floats, float, Gaps, Residuals]:
        X, y = self._triangle if self._takes_all else (self._columns.T, self._y)
        scales, residuals = self._in_play(), Residuals(0 * y, y)
        noise = roundoff(scales.n_terms) * scales.columns
        if penalty.is_costless:
            rounding = input_rounding(self._design, self._weights)[self._features]
            n_rows = self._design.n_rows
            if rounding.any() and not rounding_explains(X, 10 * noise, 2 * rounding, y, n_rows):
                # The values so far may have followed the rounding a long way.
                noise, values = noise + rounding / 5, penalty.clip(0 * values[:, None])[:, 0]
        if len(values) and len(y):
            values, residuals = orthogonal_lasso(X, y, 10 * noise, penalty, values)
        objective = np.sum(np.add(*residuals) ** 2) / 2 + penalty.value(values[:, None])
        gaps = gaps_by_residuals(scales, penalty, values, y - X @ values, X, noise, residuals)
        return values, float(objective), gaps, residuals

    def _is_exact(self, values: Floats, objective: float, residuals: Residuals | None) -> bool:
        """Return whether the errors are down to rounding, so that no column could lower them.

        The Gram matrix only suggests it, and the columns then finish the fit. It is never a proof.
        """
        if residuals is None:
            return objective <= _BLUR * self._squares
        return bool((2 * objective) ** 0.5 <= self._in_play().of_sums(values))

    def _knocking(
        self,
        penalty: ElasticNetPenalty,
        values: Floats,
        residuals: Residuals | None,
        is_proven: bool,
    ) -> Indices:
        """If any column outside pulls too hard, those that pull hardest.

        For a proof, rounding errors count toward a pull. Otherwise they count against it.
        """
        if self._takes_all:
            return self._features[:0]
        scales, own = self._scales, slice(self._design.n_features)
        if residuals is None:
            pulls, errors = self._pulls(values[None]).T[own], self._in_play().of_sums(values)
        else:
            pulls = -self._design.column_sums(self._roots[:, None] * np.transpose(residuals))[own]
            errors = roundoff(scales.n_terms) * (
                np.linalg.norm(residuals, axis=1) + 1e-20 * scales.targets
            )
        errors = scales.columns[:, None] * errors * (1 if is_proven else -1)
        gradient = np.zeros((self._design.width, 1))
        gradient[own, 0] = (np.sign(pulls) * (np.abs(pulls) + errors).clip(0)).sum(axis=1)
        violation = penalty.violation(gradient)[own]
        violation[self._features] = 0
        return self._features[:0] if violation.max() <= 1 else _hardest(violation, values)

    def _pulls(self, values: Floats) -> Floats:
        """On every column, with a row for each row of values."""
        residuals = self._roots * (values @ self._columns - self._y)
        self._passes += len(values)
        if self._passes > 3 and self._is_small:
            return residuals @ self._whole
        return self._design.column_sums(residuals.T).T

    def _has_room(self, count: int) -> bool:
        size = len(self._features) + count
        return size <= _MOST_COLUMNS and size * self._design.n_rows <= _MOST_ENTRIES

    def _keep(self, kept: Array, values: Floats) -> Floats:
        """Take all other columns out of play, and return the values that are left."""
        self._features, self._columns = self._features[kept], self._columns[kept]
        self._cross, self._means = self._cross[kept], self._means[kept]
        self._gram = self._gram[np.ix_(kept, kept)]
        return values[kept]

    def _admit(self, features: Indices) -> bool:
        design, old = self._design, len(self._features)
        size = old + len(features)
        if not self._has_room(len(features)):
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
