"""What goes into a solver, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import (
    DualLoss,
    Loss,
    PiecewiseLoss,
    has_conjugate,
    is_piecewise,
)
from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import Deferred, each, sampled

# Under a lower limit a fit may stop short, and would then depend on where it started.
AMPLE_ITERATIONS = 100


class Point(NamedTuple):
    """The objective at some coefficients. The gradient leaves out the penalty's non-smooth part."""

    coef: Floats
    value: float
    gradient: Floats
    curvature: Floats
    loss: tuple[float, Floats, Floats] | None = None  # those three with no penalty

    @property
    def magnitude(self) -> float:
        """The size that gaps and rounding are measured against. An objective may be negative."""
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
        """The number of coefficients."""
        return self.design.width * self.loss.outputs

    @property
    def is_partitioned(self) -> bool:
        """Whether the rows are elsewhere, so that arrays over them are `Deferred`."""
        return self.design.deferred is not None

    @property
    def deferred(self) -> Deferred | None:
        """Each part's own problem."""
        if not self.is_partitioned:
            return None
        return each(Problem, self.design, self.loss, self.y, self.weights, self.penalty)

    @property
    def has_free_intercept(self) -> bool:
        return self.design.intercept and not self.penalty.penalised[-1]

    @property
    def has_free_features(self) -> bool:
        """Whether some feature has neither a penalty nor two bounds."""
        return bool(self.penalty.is_free[: self.design.n_features].any())

    @property
    def is_piecewise(self) -> bool:
        """Whether the loss is made of flat, linear and quadratic pieces."""
        return is_piecewise(self.loss)

    @property
    def l2_strength(self) -> float | None:
        """The features' one strength if the penalty is plain L2, or else None."""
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

    def curvature(self, coef: Floats) -> Floats:
        return each(lambda own: own.evaluate(coef).curvature, self)

    def penalise(self, coef: Floats, loss: tuple[float, Floats, Floats]) -> Point:
        value, gradient, curvature = loss
        shrinkage = self.penalty.hessian_product(coef)
        value += float(np.vdot(shrinkage, coef)) / 2 + self.penalty.nonsmooth_value(coef)
        return Point(coef, value, gradient + shrinkage, curvature, loss)

    def constant_model(self) -> Floats:
        coef = np.zeros((self.design.width, self.loss.outputs))
        if self.has_free_intercept:
            coef[-1] = self.loss.best_constant(sampled(self.y), sampled(self.weights))
        return self.penalty.clip(coef)

    def on_rows(self, rows: Indices, weights: Floats) -> "Problem":
        return replace(self, design=self.design.take_rows(rows), y=self.y[rows], weights=weights)

    def on_features(
        self, features: Indices, design: Design | None = None
    ) -> tuple["Problem", Indices]:
        """The problem with every other feature held at zero, and the coefficients it keeps."""
        kept = np.append(features, self.design.n_features) if self.design.intercept else features
        design = design or self.design.take_features(features)
        return replace(self, design=design, penalty=self.elastic_net.subset(kept)), kept


class Stopping(NamedTuple):
    tolerance: float  # on the relative gap
    max_iterations: int
    # Called after each iteration with its coefficients and gap. True asks the solver to stop.
    watch: Callable[[Callable[[], Floats], float], bool] = lambda coef, gap: False
    is_cancelled: Callable[[], bool] = lambda: False  # whether `watch` has asked

    def after(self, iterations: int) -> "Stopping":
        return self._replace(max_iterations=self.max_iterations - iterations)

    def through(self, expand: Callable[[Floats], Floats]) -> "Stopping":
        """For a reduced problem, whose coefficients `expand` turns into the original's."""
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
    if len(certificates) == 1:
        return certificates[0]
    found = max(certificates, key=lambda one: (not one.converged, one.gap))
    iterations = max(one.iterations for one in certificates)
    return replace(found, proven=all(one.proven for one in certificates), iterations=iterations)


class Separation(NamedTuple):
    """A direction along which the loss falls for ever. If complete, it falls for every row."""

    direction: Floats
    complete: bool


class Solution(NamedTuple):
    coef: Floats
    certificate: Certificate
    separation: Separation | None = None
    slopes: Floats | None = None  # of a piecewise loss: the dual solution, zero off the support
    objective: float | None = None  # as the solver computed it
    state: object = None  # what would help a fit of the same rows under another penalty

    def after(self, iterations: int) -> "Solution":
        """Count the iterations of an earlier stage too."""
        total = self.certificate.iterations + iterations
        return self._replace(certificate=replace(self.certificate, iterations=total))

    def through(self, expand: Callable[[Floats], Floats]) -> "Solution":
        """Return a reduced problem's solution as the original's. Its state no longer applies."""
        found = self.separation
        separation = found and found._replace(direction=expand(found.direction))
        return self._replace(coef=expand(self.coef), separation=separation, state=None)


class WarmStart(NamedTuple):
    """Where a fit begins: at given coefficients, or at the last solution along a path."""

    coef: Floats
    state: object = None  # that solution's
    previous: Floats | None = None  # the coefficients of the solution before it

    @classmethod
    def after(cls, solution: Solution, start: "WarmStart | None") -> "WarmStart":
        return cls(solution.coef, solution.state, start.coef if start else None)

    @property
    def extrapolated(self) -> Floats:
        """A guess at the path's next coefficients."""
        return self.coef if self.previous is None else 2 * self.coef - self.previous

    def subset(self, kept: Indices) -> "WarmStart":
        return WarmStart(self.extrapolated[kept], self.state)


Solver = Callable[[Problem, Floats, Stopping], Solution]
