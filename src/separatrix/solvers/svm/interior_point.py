"""Mehrotra's interior-point method solves piecewise losses whose Hessian can be factorised.

It follows the central path, on which `multiplier * slack = mu` for every piece, as mu falls to 0.
That takes a few dozen steps whatever the units or C, where methods that find the kinks one by one
take thousands. Its points never reach a bound, so a final crossover sets the vanishing multipliers
to zero and solves for the rest. That gives exact support vectors and exact L1 zeros.
"""

import math
from dataclasses import replace

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import Pieces, is_residual, softness_of
from separatrix.runtime.arrays import Floats
from separatrix.solvers.duality import dual, primal, relative_gap
from separatrix.solvers.newton.cholesky import InverseHessian
from separatrix.solvers.problem import Certificate, Point, Problem, Solution, Stopping
from separatrix.solvers.svm.complementarity import Terms

_EXACT = 1e-11  # This gap shows that a crossover found the right support.
_NEAR = 1e-6  # Crossovers start at this gap.
_SPARE_CROSSOVERS = 3  # once the tolerance is met
_MOST_STEPS = 1000


class _CentralPath:
    def __init__(self, problem: Problem, coef: Floats) -> None:
        self._problem, self.coef, design = problem, coef, problem.design
        pieces = problem.piecewise_loss.pieces(problem.y)
        self._terms = [Terms(pieces, problem.weights, design.multiply, design.column_sums, coef)]
        self._inverse = InverseHessian(problem)
        # Each L1 coefficient is one more term, max(w, -w), scaled to weigh as much as a row.
        self._kinked = np.flatnonzero(problem.elastic_net.l1)
        self._scale = problem.elastic_net.l1[self._kinked] / np.median(problem.weights)
        if count := len(self._kinked):
            pieces = Pieces(np.array([[1.0], [-1.0]]), np.zeros((2, count)), 0.0)
            weights = np.full(count, np.median(problem.weights))
            self._terms.append(Terms(pieces, weights, self._gather, self._scatter, coef))

    def _gather(self, coef: Floats) -> Floats:
        return coef[self._kinked] * self._scale

    def _scatter(self, slopes: Floats) -> Floats:
        whole = np.zeros(self.coef.shape)
        whole[self._kinked] = slopes * self._scale
        return whole

    def complementarity(self, length: float = 0.0) -> float:
        return sum(terms.complementarity(length) for terms in self._terms)

    def objective(self) -> float:
        return self._terms[0].loss() + self._problem.penalty.value(self.coef)

    def predict(self) -> float:
        """Factorise, and aim straight at the optimum. Return how far that step can go."""
        problem, (curvature, *others) = self._problem, [each.curvature() for each in self._terms]
        if others:
            l2 = problem.elastic_net.l2 + self._scatter(others[0] * self._scale)
            problem = replace(problem, penalty=ElasticNetPenalty(0 * l2, l2))
            self._inverse = InverseHessian(problem)
        self._inverse.update(Point(self.coef, 0.0, self.coef, curvature))
        return min(1.0, self._direction(self._terms, self.coef, 0.0, False)[1])

    def correct(self, predicted: float) -> None:
        """Take a step that keeps as near to the centre as the predicted length calls for."""
        now, weight = self.complementarity(), sum(terms.total_weight for terms in self._terms)
        target = now / weight * (self.complementarity(predicted) / now) ** 4
        direction, longest = self._direction(self._terms, self.coef, target, True)
        length = min(1.0, max(0.98, min(predicted, 0.999)) * longest)
        self.coef = self.coef + length * direction
        for terms in self._terms:
            terms.advance(length)

    def _direction(
        self, sums: list[Terms], coef: Floats, target: float, corrects: bool
    ) -> tuple[Floats, float]:
        gradient = self._problem.penalty.hessian_product(coef)
        for terms in sums:
            gradient += terms.gradient(target, corrects)
        direction = -self._inverse(gradient)
        return direction, min(terms.follow(direction) for terms in sums)

    def crossover(self) -> tuple[Floats, Floats]:
        """Return the coefficients and slopes, if the last prediction found the right support."""
        coef, sums = self.coef, [terms.copy_at(self.coef) for terms in self._terms]
        support = [terms.support() for terms in self._terms]
        for terms, kept in zip(sums, support, strict=True):
            terms.hold(kept)
        for _ in range(3):  # The factor is of nearly this system, so a few sweeps solve it.
            coef = coef + self._direction(sums, coef, 0.0, False)[0]
            for terms in sums:
                terms.step.slacks.fill(0.0)
                terms.advance(1.0)
        sums[0].hold(support[0])
        if len(sums) > 1:
            coef[self._kinked[support[1].all(axis=0)]] = 0.0
        return coef, sums[0].slopes()


def interior_point(problem: Problem, stopping: Stopping) -> Solution:
    path, tolerance = _CentralPath(problem, problem.constant_model()), stopping.tolerance
    coef, slopes = path.coef, np.zeros((problem.design.n_rows, problem.loss.outputs))
    upper, lower, spare, steps = math.inf, 0.0, _SPARE_CROSSOVERS, 0
    # With no tube to hide them in, an exact fit's rounding errors are all that is left of its loss.
    may_vanish = is_residual(problem.loss) and not getattr(problem.loss, "epsilon", 0)
    least = 1e-8 * problem.weights.sum() if may_vanish and not softness_of(problem.loss) else 1e-300
    while True:
        predicted = path.predict()
        estimate = path.complementarity() / (path.objective() + least)
        is_last = steps >= min(stopping.max_iterations, _MOST_STEPS) or not estimate > 1e-15
        is_last = is_last or (steps > 0 and stopping.watch(path.coef.copy, estimate))
        if is_last or estimate * (1 - predicted) <= _NEAR:
            vertex, vertex_slopes = path.crossover()
            if (value := primal(problem, vertex)[0]) <= upper:
                coef, upper = vertex, value
            if (bound := dual(problem, vertex_slopes)) >= lower:
                slopes, lower = vertex_slopes, bound
            gap = relative_gap(upper, lower)
            spare -= gap <= tolerance
            if is_last or gap <= min(tolerance, _EXACT) or spare < 0:
                break
        path.correct(predicted)
        steps += 1
    if gap > tolerance and (value := primal(problem, path.coef)[0]) < upper:
        coef, upper, gap = path.coef, value, relative_gap(value, lower)
    certificate = Certificate(gap <= max(tolerance, _EXACT), gap, True, "interior-point", steps)
    return Solution(coef, certificate, slopes=slopes, objective=upper)
