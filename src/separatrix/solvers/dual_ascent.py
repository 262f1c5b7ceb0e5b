"""Dual coordinate ascent solves L2 problems on sparse, well-scaled rows such as TF-IDF.

The dual has one variable a row: its slope s. The coefficients are -X' (weights * s) / l2, so a step
on one row costs only that row's entries. Most rows settle in a visit or two, while near-duplicates
undo each other's steps for many. So each round visits every row once, and then again and again the
rows that gained most. Under a hinge, shrinking skips the rows that lie far outside the margin.

A free intercept makes the weighted slopes sum to zero, which single-row steps cannot keep. It is
fitted as a coefficient penalised toward its last value: an augmented Lagrangian.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.design.compiled import fetch_ahead
from separatrix.design.compress import compress
from separatrix.design.sparse import SparseRows
from separatrix.objective.crammer_singer import CrammerSinger
from separatrix.objective.loss import Loss, dual_step
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.compile import kernel
from separatrix.runtime.intrinsics import prefetch
from separatrix.solvers.duality import dual, primal, relative_gap
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.sampling import shuffle
from separatrix.solvers.svm.as_kernel import step_in_pairs

_REVISITED_SHARES = (0.2, 0.06, 0.03, 0.015, 0.01)
_MOST_EXTRA_VISITS = 50
_ROUNDS_SHRUNK = 10
_MOST_PAIRED = 2048
_INTERCEPT_SCALE = 0.1  # the intercept's squared column, beside a typical row's squared length


class _State(NamedTuple):
    coef: Floats
    slopes: Floats
    anchors: Floats  # the scores at which the loss has these slopes
    priority: Floats  # what each row's recent visits gained
    last_scores: Floats  # each row's first score at its last visit


@kernel
def _visit(
    storage: SparseRows,
    loss: Loss,
    y: Floats,
    weights: Floats,
    lengths: Floats,
    inverse_l2: float,
    intercept_scale: float,
    order: Indices,
    state: _State,
    scratch: Floats,
) -> float:
    coef, scores, steps, old_anchor, gained = state.coef, scratch[0], scratch[1], scratch[2], 0.0
    lead = storage.lead()
    for position in range(len(order)):
        row, next_row = order[position], order[min(position + 1, len(order) - 1)]
        later = fetch_ahead(storage, order, position, lead)
        prefetch(state.slopes, later * len(scores))
        prefetch(state.anchors, later * len(scores))
        prefetch(y, later * (y.size // len(y)))
        for column in (weights, lengths, state.priority, state.last_scores):
            prefetch(column, later)
        storage.dot(row, coef, scores)
        slopes, anchor, scale = state.slopes[row], state.anchors[row], weights[row] * inverse_l2
        for k in range(len(scores)):
            scores[k] += coef[-1, k] if storage.intercept else 0.0
            steps[k], old_anchor[k] = slopes[k], anchor[k]
        stiffness = scale * (lengths[row] + intercept_scale)
        dual_step(loss, y[row], scores, stiffness, anchor, slopes, scratch[3:])
        gain, has_moved, state.last_scores[row] = 0.0, False, scores[0]
        for k in range(len(scores)):
            gain += (slopes[k] - steps[k]) * (scores[k] - old_anchor[k])
            steps[k] = (steps[k] - slopes[k]) * scale
            coef[-1, k] += steps[k] * intercept_scale
            has_moved |= steps[k] != 0
        if has_moved:
            storage.add_scaled(row, steps, coef, False, next_row)
        state.priority[row] += weights[row] * abs(gain) / 2
        gained += weights[row] * abs(gain) / 2
    return gained


class _Ascent:
    def __init__(self, problem: Problem) -> None:
        design = compress(problem.design)
        self._problem, self._design, self._l2 = problem, design, float(problem.elastic_net.l2[0, 0])
        coef, shape = problem.constant_model(), (design.n_rows, problem.loss.outputs)
        self.state = _State(coef, np.zeros(shape), np.zeros(shape), *np.zeros((2, shape[0])))
        if isinstance(problem.loss, Slack):
            self.state.anchors[:, 0] = problem.y
        self._last_intercept = coef[-1].copy()
        self._stiffness = float(problem.weights @ design.squared_lengths) / (self._l2 * shape[0])
        self._intercept_scale = 0.0
        if problem.has_free_intercept:
            self._intercept_scale = _INTERCEPT_SCALE * float(design.squared_lengths.mean())
        elif design.intercept:
            self._intercept_scale = self._l2 / float(problem.elastic_net.l2[-1, 0])
        # Steps a tenth too long settle a kinked loss sooner.
        self._lengths = design.squared_lengths * (0.9 if problem.is_piecewise else 1.0)
        self.has_unshrunk = False
        self._seed, self._rounds, self._active = 1, 0, design.all_rows

    def round(self, is_slow: bool) -> float:
        """Return about what the visit to every row gained."""
        problem, coef, priority = self._problem, self.state.coef, self.state.priority
        if problem.has_free_intercept:
            coef[-1], self._last_intercept = 2 * coef[-1] - self._last_intercept, coef[-1].copy()
        priority *= 0.1
        revisited = self._active
        gained, n_active = self._visit(revisited), len(revisited)
        if is_slow and isinstance(problem.loss, Slack):
            self._step_in_pairs(problem.loss)
        for share in _REVISITED_SHARES:
            revisited = self._highest_priority(revisited, int(share * n_active))
            self._visit(revisited)
        if is_slow and isinstance(problem.loss, CrammerSinger):
            revisited = self._highest_priority(self._active, int(0.04 * n_active))
            for _ in range(_MOST_EXTRA_VISITS):
                if self._visit(revisited) <= gained * 0.04:
                    break
        self._rounds += 1
        if isinstance(problem.loss, Slack):
            self._shrink(problem.loss, gained)
        return gained

    def _shrink(self, loss: Slack, gained: float) -> None:
        """Skip, for some rounds, rows with no slope that lie further out than scores still move."""
        problem, state = self._problem, self.state
        if self._rounds % _ROUNDS_SHRUNK == 0:
            self._active, self.has_unshrunk = self._design.all_rows, True
            return
        variance = 2 * gained / problem.weights.sum() * (self._stiffness + loss.softness)
        drift = 4 * math.sqrt(variance)
        is_near = (
            loss._replace(epsilon=loss.epsilon - drift).excess(problem.y, state.last_scores) > 0
        )
        self._active = np.flatnonzero(is_near | (state.slopes[:, 0] != 0))

    def _highest_priority(self, rows: Indices, count: int) -> Indices:
        if count >= len(rows):
            return rows
        return rows[np.argpartition(-self.state.priority[rows], count)[:count]]

    def _step_in_pairs(self, loss: Slack) -> None:
        problem, (coef, slopes, anchors, priority, _) = self._problem, self.state
        count = min(_MOST_PAIRED, math.isqrt(30 * len(priority)))  # It costs about a round.
        rows = np.sort(self._highest_priority(self._design.all_rows, count))
        step_in_pairs(problem, loss, rows, coef, slopes)
        anchors[rows, 0] = loss.score_at(problem.y[rows], slopes[rows, 0])

    def _visit(self, rows: Indices) -> float:
        problem, design, order = self._problem, self._design, rows.copy()
        self._seed = shuffle(order, self._seed)
        fixed = design.storage, problem.loss, problem.y, problem.weights, self._lengths
        scratch = np.empty((6, problem.loss.outputs))
        # It goes in pieces, so that Ctrl-C can stop it.
        pieces = 1 + int(10 * design.pass_seconds(problem.loss.outputs))
        return sum(
            _visit(*fixed, 1 / self._l2, self._intercept_scale, piece, self.state, scratch)
            for piece in np.array_split(order, pieces)
        )

    def rough_dual(self) -> float:
        """Return the dual objective, as if the slopes were balanced."""
        problem, (coef, slopes, *_) = self._problem, self.state
        conjugate = float(problem.weights @ problem.dual_loss.conjugate(problem.y, slopes))
        return -conjugate - problem.penalty.value(coef)

    def gap(self) -> tuple[float, float]:
        """Return the relative duality gap, and the objective."""
        problem, (coef, slopes, *_) = self._problem, self.state
        lower = dual(problem, slopes) if problem.has_free_intercept else self.rough_dual()
        upper, wanted = primal(problem, coef)
        if len(self._active) < len(slopes):
            is_active = wanted[:, 0] != 0
            is_active[self._active] = True
            self._active, self.has_unshrunk = np.flatnonzero(is_active), True
        return relative_gap(upper, lower), upper


def _is_too_slow(gains: list[float], gap: float, tolerance: float, patience: float) -> bool:
    window = max(4, len(gains) // 3)
    rate = (min(gains[-2:]) / (min(gains[:-window]) + 1e-300)) ** (1 / window)
    return not (0 < rate < 1 and gap * rate**patience <= tolerance)


def dual_ascent(problem: Problem, stopping: Stopping, patience: float) -> Solution:
    """Run to a proven gap, or return unconverged once that seems `patience` rounds away."""
    ascent = _Ascent(problem)
    gains, gap, iteration, scale = [math.inf], math.inf, 0, math.inf
    is_slow, slow_rounds, objective = False, 0, None
    bias = 1.0  # how much too hopeful the last forecast was
    while iteration < stopping.max_iterations:
        gains.append(ascent.round(is_slow))
        iteration += 1
        # The gains fall geometrically, so the next one foretells the gap without a pass over X.
        if iteration == 1 or gains[-1] > 0.3 * scale:
            scale = max(ascent.rough_dual(), 1e-300)
        rate = min(1.0, gains[-1] / (gains[-2] + 1e-300)) if iteration > 1 else 1.0
        is_slow = is_slow or (iteration > 1 and rate > 0.4)
        likely_gap = gains[-1] * rate / scale
        forecast = likely_gap * bias
        is_hopeless = iteration >= 6 and _is_too_slow(gains, forecast, stopping.tolerance, patience)
        # Rows that come back bring fresh gains, which is no sign of a stall.
        slow_rounds = slow_rounds + 1 if is_hopeless else 0
        stalled = slow_rounds > (3 if ascent.has_unshrunk else 0)
        stop = stopping.watch(ascent.state.coef.copy, likely_gap) or stalled
        if stop or forecast <= stopping.tolerance or iteration == stopping.max_iterations:
            gap, objective = ascent.gap()
            if stop or gap <= stopping.tolerance:
                break
            bias = max(1.0, min(gap / (likely_gap + 1e-300), 1e3 * bias) / 2)
    certificate = Certificate(gap <= stopping.tolerance, gap, True, "dual-ascent", iteration)
    return Solution(ascent.state.coef, certificate, slopes=ascent.state.slopes, objective=objective)
