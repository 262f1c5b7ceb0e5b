"""The problem that goes into a solver, and the solution that comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.design.moments import columns_of
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import DualLoss, Loss, PiecewiseLoss, has_conjugate, is_piecewise
from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import Deferred, each, sampled

# Under a lower limit a fit may stop short, and would then depend on where it started.
AMPLE_ITERATIONS = 100


class Point(NamedTuple):
    """A point holds the objective at some coefficients, and the gradient of its smooth part."""

    coef: Floats
    value: float
    gradient: Floats
    curvature: Floats
    loss: tuple[float, Floats, Floats] | None = None  # those three with no penalty

    @property
    def magnitude(self) -> float:
        """Return the size that gaps and rounding are measured against."""
        return abs(self.value)


@dataclass(frozen=True)
class Problem:
    """Minimise sum(weights * loss(y, design @ coef)) + penalty(coef)."""

    design: Design
    loss: Loss
    y: Floats
    weights: Floats
    penalty: Penalty
    y_offset: float = field(default=0.0, kw_only=True)  # taken from y, to be added to the intercept

    @property
    def size(self) -> int:
        """Return the number of coefficients."""
        return self.design.width * self.loss.outputs

    @property
    def is_partitioned(self) -> bool:
        """Return whether the rows are on a backend, so that arrays over them are `Deferred`."""
        return self.design.deferred is not None

    @property
    def deferred(self) -> Deferred | None:
        """Return each partition's own problem."""
        if not self.is_partitioned:
            return None
        return each(Problem, self.design, self.loss, self.y, self.weights, self.penalty)

    @property
    def has_free_intercept(self) -> bool:
        return self.design.intercept and not self.penalty.penalised[-1]

    @property
    def has_free_features(self) -> bool:
        """Return whether some feature has neither a penalty nor two bounds."""
        return bool(self.penalty.is_free[: self.design.n_features].any())

    @property
    def is_piecewise(self) -> bool:
        """Return whether the loss is made of flat, linear and quadratic pieces."""
        return is_piecewise(self.loss)

    @property
    def l2_strength(self) -> float | None:
        """Return the features' one strength if the penalty is plain L2, or else None."""
        return self.penalty.isotropic_strength(self.design.n_features)

    # A solver that needs more of a problem asks by one of these. Dispatch has seen that it may.

    @property
    def piecewise_loss(self) -> PiecewiseLoss:
        assert is_piecewise(self.loss)
        return self.loss

    @property
    def dual_loss(self) -> DualLoss:
        assert has_conjugate(self.loss)
        return self.loss

    @property
    def elastic_net(self) -> ElasticNetPenalty:
        assert isinstance(self.penalty, ElasticNetPenalty)
        return self.penalty

    def evaluate(self, coef: Floats) -> Point:
        return self.penalise(coef, self.design.differentiate(self.loss, self.y, self.weights, coef))

    def loss_and_slopes(self, scores: Floats) -> tuple[float, Floats]:
        """Return the weighted loss at these scores, and its slopes, which may overwrite them."""
        return self.design.loss_and_slopes(self.loss, self.y, self.weights, scores)

    def movement(self, change: Floats) -> float:
        """Return the most that any one coefficient's change can move any score."""
        return float((np.abs(change) * self.design.statistics.max_abs[:, None]).max())

    def penalise(self, coef: Floats, loss: tuple[float, Floats, Floats]) -> Point:
        value, gradient, curvature = loss
        shrinkage = self.penalty.hessian_product(coef)
        value += float(np.vdot(shrinkage, coef)) / 2 + self.penalty.nonsmooth_value(coef)
        return Point(coef, value, gradient + shrinkage, curvature, loss)

    def absolute_gap(self, solution: Solution) -> float:
        gap = solution.certificate.gap
        return gap and gap * abs(solution.objective or self.evaluate(solution.coef).value)

    def constant_model(self) -> Floats:
        coef = np.zeros((self.design.width, self.loss.outputs))
        if self.has_free_intercept:
            coef[-1] = self.loss.best_constant(sampled(self.y), sampled(self.weights))
        return self.penalty.clip(coef)

    def better_start(self, start: Floats, constant: Floats) -> Floats:
        """Return `start` made feasible, or the constant model if its objective is no higher."""
        start = self.penalty.clip(start)
        if self.loss.outputs > 1 and self.penalty.is_smooth:
            start = start - start.mean(axis=1, keepdims=True)  # Steps leave this mean as it is.
        return start if self.evaluate(start).value < self.evaluate(constant).value else constant

    def by_target(self) -> list[Problem]:
        """Return a problem for each column of a two-dimensional `y`."""
        return [replace(self, y=y) for y in columns_of(self.y)]

    def on_rows(self, rows: Indices, weights: Floats) -> Problem:
        return replace(self, design=self.design.take_rows(rows), y=self.y[rows], weights=weights)

    def on_features(
        self, features: Indices, design: Design | None = None
    ) -> tuple[Problem, Indices]:
        """Return the problem with all other features held at zero, and the coefficients kept."""
        kept = np.append(features, self.design.n_features) if self.design.intercept else features
        design = design or self.design.take_features(features)
        return replace(self, design=design, penalty=self.elastic_net.subset(kept)), kept

    def scatter(self, kept: Indices, few: Floats) -> Floats:
        """Return coefficients for every column, given those of the kept ones."""
        whole = np.zeros((self.design.width, few.shape[1]))
        whole[kept] = few
        return whole


class Stopping(NamedTuple):
    """A solver stops at this tolerance or this many iterations, or when it is asked to."""

    tolerance: float  # on the relative gap
    max_iterations: int
    # Called after each iteration with its coefficients and gap. True asks the solver to stop.
    watch: Callable[[Callable[[], Floats], float], bool] = lambda coef, gap: False
    is_cancelled: Callable[[], bool] = lambda: False  # whether `watch` has asked

    def is_spent(self, iterations: int) -> bool:
        return iterations >= self.max_iterations or self.is_cancelled()

    def at_most(self, iterations: int) -> Stopping:
        return self._replace(max_iterations=min(self.max_iterations, iterations))

    def after(self, iterations: int) -> Stopping:
        return self._replace(max_iterations=self.max_iterations - iterations)

    def through(self, expand: Callable[[Floats], Floats]) -> Stopping:
        """Return the rule for a reduced problem, whose coefficients `expand` restores."""
        return self._replace(watch=lambda coef, gap: self.watch(lambda: expand(coef()), gap))


@dataclass(frozen=True)
class Certificate:
    """The evidence that a fit reached its optimum.

    Attributes
    ----------
    converged : bool
        Whether the gap met `tol`. False where no optimum exists.
    gap : float
        How far the objective may lie above its minimum, as a fraction of the objective.
    proven : bool
        True if `gap` is a duality bound; False if it is an estimate, such as Newton's decrement.
    solver : str
        The algorithm that finished the fit.
    iterations : int
        Its steps, or rounds over the rows.
    """

    converged: bool
    gap: float
    proven: bool
    solver: str
    iterations: int


def worst(certificates: list[Certificate]) -> Certificate:
    """Return one certificate that holds for all of these fits."""
    if len(certificates) == 1:
        return certificates[0]
    found = max(certificates, key=lambda one: (not one.converged, one.gap))
    iterations = max(one.iterations for one in certificates)
    return replace(found, proven=all(one.proven for one in certificates), iterations=iterations)


class Separation(NamedTuple):
    """The loss falls for ever along this direction: for every row, if it is complete."""

    direction: Floats
    complete: bool


class Solution(NamedTuple):
    """A solver returns its coefficients with their certificate."""

    coef: Floats
    certificate: Certificate
    separation: Separation | None = None
    slopes: Floats | None = None  # of a piecewise loss: the dual solution, zero off the support
    objective: float | None = None  # as the solver computed it
    state: object = None  # what would help a fit of the same rows under another penalty

    @property
    def iterations(self) -> int:
        return self.certificate.iterations

    def amend(self, **changes: Any) -> Solution:
        """Return the solution with these fields of its certificate changed."""
        return self._replace(certificate=replace(self.certificate, **changes))

    def after(self, iterations: int) -> Solution:
        """Count the iterations of an earlier stage too."""
        return self.amend(iterations=self.iterations + iterations) if iterations else self

    def through(self, expand: Callable[[Floats], Floats]) -> Solution:
        """Return a reduced problem's solution as the original's. Its state no longer applies."""
        found = self.separation
        separation = found and found._replace(direction=expand(found.direction))
        return self._replace(coef=expand(self.coef), separation=separation, state=None)


class Stretch(NamedTuple):
    """Consecutive solutions along a path. They are in arrays, as a lasso has hundreds."""

    coefs: Floats  # by solution, column and output
    absolute_gaps: Floats
    iterations: Indices
    last: Solution  # Any before it have converged.


class WarmStart(NamedTuple):
    """A fit begins at given coefficients, or at the last solution along a path."""

    coef: Floats
    state: object = None  # that solution's
    previous: Floats | None = None  # the coefficients of the solution before it

    @classmethod
    def after(cls, solution: Solution, start: WarmStart | None) -> WarmStart:
        return cls(solution.coef, solution.state, start.coef if start else None)

    @property
    def extrapolated(self) -> Floats:
        """Return a linear prediction of the path's next coefficients."""
        return self.coef if self.previous is None else 2 * self.coef - self.previous

    def subset(self, kept: Indices) -> WarmStart:
        return WarmStart(self.extrapolated[kept], self.state)


Operator = Callable[[Floats], Floats]
Solver = Callable[[Problem, Floats, Stopping], Solution]
