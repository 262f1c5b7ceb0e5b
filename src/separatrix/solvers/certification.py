"""Certification makes a solver's gap hold for the coefficients as returned, on X as it came.

Solvers work on centred or rescaled copies, in float64. Usually a bound on their rounding error is
far below the tolerance, and is added to the gap. If not, the scores are summed again in twice the
precision, and the gap is taken in the form

    sum(weights * (loss + conjugate - slope * score)) + (penalty + conjugate + gradient . coef),

in which no term is negative, so nothing large cancels.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import is_residual, softness_of
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.runtime.deferred import total
from separatrix.runtime.precision import roundoff
from separatrix.solvers.duality import balanced
from separatrix.solvers.problem import Certificate, Problem, Solution

FINEST_TOLERANCE = 1e-11  # any lower one counts as this
_DRIFT = 30  # how much more error than one pass a solver's running sums may gather


class Gaps(NamedTuple):
    """A relative gap has these two measures."""

    bound: float  # infinite if there is none
    estimate: float  # which takes a gradient within its rounding error of balance to be balanced

    def certify(self, certificate: Certificate, tolerance: float) -> Certificate:
        """Return the certificate with the bound, or with the estimate if only that is met."""
        tolerance = max(tolerance, FINEST_TOLERANCE)
        is_proven = self.bound < math.inf and not self.estimate <= tolerance < self.bound
        gap = self.bound if is_proven else self.estimate
        return replace(certificate, converged=gap <= tolerance, gap=gap, proven=is_proven)


def penalty_gaps(
    penalty: ElasticNetPenalty, coef: Floats, gradient: Floats, errors: Floats
) -> list[tuple[float, float]]:
    """Return `ElasticNetPenalty.fenchel_gap` for the bound, and for the estimate."""
    nearer = gradient + (penalty.balancing(coef, gradient) - gradient).clip(-errors, errors)
    estimate = penalty.fenchel_gap(coef, nearer, np.zeros(coef.shape))
    return [penalty.fenchel_gap(coef, gradient, errors), estimate]


def share_of(excess: float, objective: float, count: int) -> float:
    """Return the relative gap, widened by the rounding of sums of `count` terms."""
    if not excess < objective:
        return 0.0 if excess == 0 else 1.0
    return min(1.0, max(excess, 0.0) / objective + 4 * roundoff(count))


def certify(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Widen the gap by whatever rounding may have hidden. It may then miss the tolerance."""
    certificate, tolerance = solution.certificate, max(tolerance, FINEST_TOLERANCE)
    allowance = _allowance(problem, solution)
    gap = certificate.gap + allowance
    if allowance <= tolerance / 100 and (gap <= tolerance or not certificate.converged):
        return solution.amend(gap=gap) if allowance else solution
    audited = audit(problem, solution, tolerance)
    return audited.amend(converged=audited.certificate.converged and certificate.converged)


def accept_exact(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Accept a fit of absolute errors whose gap is within the rounding of its predictions.

    An exact fit has no objective to measure a gap by, so it is measured by that rounding.
    """
    if solution.certificate.converged:
        return solution
    raw = problem.design.to_raw(solution.coef)
    size = float(np.abs(raw[:, 0]) @ problem.design.raw_max_abs)
    noise = _DRIFT * roundoff(problem.design.width) * size * float(problem.weights.sum())
    excess = min(solution.certificate.gap, 1.0) * problem.evaluate(solution.coef).value
    if excess > noise:
        return solution
    return solution.amend(converged=True, gap=excess and tolerance * excess / noise, proven=False)


def _allowance(problem: Problem, solution: Solution) -> float:
    """Return a generous bound on the relative error of the solver's gap, with no pass over X."""
    design, coef, objective = problem.design, solution.coef, solution.objective
    size, is_proven = design.centre_terms(coef), solution.certificate.proven
    if objective is None or not (is_proven or problem.is_piecewise or size > 1e6):
        return 0.0
    if (softness := softness_of(problem.loss)) is None:
        return math.inf
    error, longest = _DRIFT * roundoff(design.n_rows + design.width), design.longest_row
    noise = error * (size + longest * float(np.linalg.norm(coef)))  # of any score
    mass = float(problem.weights.sum())
    # This bounds the weighted sum of the slopes' sizes, at any scores within the noise.
    slope_sum = mass
    if softness:
        slope_sum = math.sqrt(2 * mass * objective / softness) + mass * noise / softness
    allowance = 2 * slope_sum * noise
    if is_proven:
        drift, penalty = error * slope_sum * longest, problem.elastic_net
        l1, l2 = (float(each[: design.n_features].min()) for each in (penalty.l1, penalty.l2))
        allowance += drift * (drift / l2 if l2 else objective / (l1 + 1e-300))
    return error + allowance / (objective + 1e-300)


def audit(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Judge the coefficients afresh. Without a proof, add to the estimate what rounding cost."""
    design, loss, coef, slopes = problem.design, problem.loss, solution.coef, solution.slopes
    # A regression's loss depends on the residual alone, which keeps its digits beside any offset.
    is_regression = is_residual(loss)
    origin = problem.y * is_regression if loss.outputs == 1 else 0 * problem.weights
    rows = replace(problem, y=0 * origin) if is_regression else problem
    scores, errors = design.precise_scores(design.to_raw(coef), origin)
    least, most = total(_loss_range, rows, scores, errors)
    penalty, certificate = problem.penalty.value(coef), solution.certificate
    count = design.n_rows + design.width
    if not certificate.proven:
        assert solution.objective is not None
        upper = most + penalty
        gap = certificate.gap + share_of(upper - solution.objective, abs(upper), count)
        return solution.amend(converged=gap <= tolerance, gap=gap)
    assert slopes is not None
    slopes = balanced(problem, slopes)
    excesses = [
        gap + total(_loss_gap, rows, scores, errors, share * slopes)
        for share, gap in penalty_gaps(problem.elastic_net, coef, *_gradient(problem, slopes))
    ]
    magnitude = max(least + penalty, -(most + penalty))
    gaps = Gaps(*(share_of(float(each), magnitude, count) for each in excesses))
    return solution._replace(certificate=gaps.certify(certificate, tolerance))


def _gradient(problem: Problem, slopes: Floats) -> tuple[Floats, Floats]:
    """Return the gradient that these slopes give, and a bound on each entry's rounding error."""
    design, weighted = problem.design, slopes * problem.weights[:, None]
    largest, count = float(abs(weighted).max()) or 1.0, float((weighted != 0).sum())
    squares = design.column_sums((weighted / largest) ** 2, squared=True)
    gradient, errors = design.column_sums(weighted), largest * np.sqrt(count * squares)
    if problem.has_free_intercept:
        gradient[-1] = errors[-1] = 0.0
    return gradient, roundoff(count) * errors


def _loss_range(rows: Problem, scores: Floats, errors: Floats) -> tuple[float, float]:
    """Return bounds on the weighted loss, below and above."""
    loss, slopes = rows.loss_and_slopes(1.0 * scores)
    change = float((abs(slopes) * errors).sum())
    floor = -math.inf if softness_of(rows.loss) is None else 0.0
    return max(loss - change, floor), loss + change + _rise(rows, scores, errors, slopes)


def _loss_gap(rows: Problem, scores: Floats, errors: Floats, slopes: Floats) -> float:
    """Return the most that the loss's part of the gap can be, for any scores within the errors."""
    weighted = slopes * rows.weights[:, None]
    conjugate = float((rows.weights * rows.dual_loss.conjugate(rows.y, slopes)).sum())
    gap = rows.loss_and_slopes(1.0 * scores)[0] + conjugate - float((weighted * scores).sum())
    return gap + _rise(rows, scores, errors, weighted)


def _rise(rows: Problem, scores: Floats, errors: Floats, slopes: Floats) -> float:
    """Return how far the loss can outrun these weighted slopes, as scores move by their errors.

    The loss is convex, so it is steepest at the ends: toward each row's own class, and away.
    """
    moves = errors
    if rows.loss.outputs > 1:
        is_own = rows.y.reshape(len(scores), -1)[:, :1] == np.arange(rows.loss.outputs)
        moves = np.where(is_own, -errors, errors)
    away = abs(rows.loss_and_slopes(scores + moves)[1] - slopes)
    toward = abs(rows.loss_and_slopes(scores - moves)[1] - slopes)
    return float((np.maximum(away, toward) * errors).sum())


def past_rounding(
    problem: Problem, solution: Solution, tolerance: float, solve: Callable[[Problem], Solution]
) -> Solution:
    """Return the first fit with spare margin that converges, or else the best.

    Under a huge C, a score that rounds to just inside its margin costs more than the whole penalty,
    while a fit that clears the margins by a little more than that error costs next to nothing.
    """
    best, tolerance = solution, max(tolerance, FINEST_TOLERANCE)
    for candidate in _with_spare_margin(problem, solution, tolerance, solve):
        candidate = audit(problem, candidate, tolerance)
        if candidate.certificate.converged:
            return candidate
        if candidate.certificate.gap < best.certificate.gap:
            best = candidate
    return best


def _with_spare_margin(
    problem: Problem, solution: Solution, tolerance: float, solve: Callable[[Problem], Solution]
) -> Iterator[Solution]:
    loss, coef, slopes = problem.piecewise_loss, solution.coef, solution.slopes
    assert slopes is not None

    def again(easier: Problem) -> Solution:
        return solve(easier).after(solution.iterations).amend(proven=True)

    yield solution  # The solver's own bound may be all that rounding spoilt.
    if not is_residual(loss):
        yield from _widened(solution, tolerance)
        # No multiplier of a hard margin exceeds twice the penalty, so far lighter rows hold it too.
        most = problem.penalty.value(coef) * (1e3 / tolerance if loss.softness else 1e3)
        if 0 < most < problem.weights.max():
            lighter = np.minimum(problem.weights, most)
            found = again(replace(problem, weights=lighter))
            assert found.slopes is not None
            found = found._replace(slopes=found.slopes * (lighter / problem.weights)[:, None])
            yield from _widened(found, tolerance)
    elif isinstance(loss, Slack) and loss.epsilon:
        # The slopes are the objective's rates of change with the tube's width.
        slope_sum = float(problem.weights @ np.abs(slopes[:, 0])) + 1e-300
        spare = min(tolerance / 3 * problem.penalty.value(coef) / slope_sum, loss.epsilon)
        yield again(replace(problem, loss=loss._replace(epsilon=loss.epsilon - spare)))


def _widened(solution: Solution, tolerance: float) -> Iterator[Solution]:
    for spare in sorted([*np.geomspace(1e-14, 1e-2, 7), tolerance / 3]):
        yield solution._replace(coef=solution.coef * (1 + spare))
