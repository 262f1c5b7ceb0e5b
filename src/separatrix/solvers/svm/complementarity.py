"""The interior-point method keeps these variables for a sum of piecewise terms, and steps them.

Each piece of each term has a multiplier a > 0 and a slack z > 0, with a z heading for zero. For a
maximum of pieces, the multipliers sum to one and z is how far a piece lies below the largest. For
squares, z = softness * a - value. Given the change of the scores, each term's step has a closed
form, so only the coefficients are left for the linear solve. Arrays have a row for each piece.
"""

import copy
from typing import NamedTuple

import numpy as np

from separatrix.objective.loss import Pieces
from separatrix.runtime.arrays import Floats, Mask
from separatrix.runtime.compile import helper, kernel
from separatrix.solvers.problem import Operator


class State(NamedTuple):
    values: Floats
    multipliers: Floats
    slacks: Floats


class Terms:
    def __init__(
        self, pieces: Pieces, weights: Floats, forward: Operator, backward: Operator, coef: Floats
    ) -> None:
        """`forward` takes coefficients to the terms' scores, and `backward` is its transpose."""
        self._forward, self._backward, self._weights = forward, backward, weights
        self._softness, shape = pieces.softness, pieces.heights.shape
        self._tilts = None if pieces.tilts is None else pieces.tilts * np.ones(shape)
        self._own = pieces.heights == 0  # used only with no tilts
        self._centring = np.median(weights) / weights  # Every term's barrier weighs the same.
        self.total_weight = float(weights @ self._centring) * shape[0]
        self._heights = pieces.heights
        values = self._lift(coef) + pieces.heights
        top = np.maximum(values, 0) if self._softness else values.max(axis=0)
        multipliers = (top + 1) / self._softness if self._softness else np.full(shape, 1 / shape[0])
        slacks = top + 1 - values
        # A heavy term starts with a small multiplier, as no other could balance it.
        light = np.minimum(self._centring, 1)
        is_flat = self._own if self._tilts is None else self._tilts == 0
        if self._softness or is_flat.any():
            multipliers = np.where(is_flat, 1 - light * (1 - 1 / shape[0]), multipliers * light)
            slacks = np.where(is_flat, slacks * light, slacks)
        self.state = State(values, multipliers, slacks)
        self.step = State(*np.zeros((3, *shape)))
        self._gains, self._barriers = np.empty((2, *shape))

    def complementarity(self, length: float = 0.0) -> float:
        """Return the weighted sum of a z, after a step of this length."""
        return _complementarity(self.state, self.step, length, self._weights)

    def loss(self) -> float:
        values = self.state.values
        if self._softness:
            return float((np.maximum(values, 0) ** 2 @ self._weights).sum()) / (2 * self._softness)
        own = (values * self._own).sum(axis=0) if self._tilts is None else 0.0
        return float((values.max(axis=0) - own) @ self._weights)

    def curvature(self) -> Floats:
        """Prepare for steps from here. Return each term's weighted curvature in its scores."""
        (_, a, z), h, tilts = self.state, self._gains, self._tilts
        np.divide(a, z + self._softness * a if self._softness else z, out=h)
        if tilts is None:
            return np.ascontiguousarray((h * self._weights).T)
        if self._softness:
            return (h.sum(axis=0) * self._weights)[:, None]
        # A variance, by pairs, so that a dominant piece cancels nothing.
        pairs = (h[p] * h[q] * (tilts[p] - tilts[q]) ** 2 for p in range(len(h)) for q in range(p))
        return (sum(pairs) * self._weights / h.sum(axis=0))[:, None]

    def gradient(self, target: float, corrects: bool) -> Floats:
        """Return the gradient after a step toward a z = target, with the scores held still.

        If it `corrects`, it allows for the second-order term of the step last aimed.
        """
        state, step = self.state, self.step
        _fill_barriers(state, step, target * self._centring, 1.0 * corrects, self._barriers)
        step.values.fill(0.0)
        _solve_terms(state, step, self._softness, self._gains, self._barriers)
        return self._backward(self.slopes(1.0) * self._weights[:, None])

    def follow(self, direction: Floats) -> float:
        """Complete the step. Return the length at which it would reach a bound."""
        self.step.values[:] = self._lift(direction)
        return _solve_terms(self.state, self.step, self._softness, self._gains, self._barriers)

    def advance(self, length: float) -> None:
        self.state = State(*(x + length * dx for x, dx in zip(self.state, self.step, strict=True)))

    def slopes(self, length: float = 0.0) -> Floats:
        a = self.state.multipliers + length * self.step.multipliers
        if self._tilts is not None:
            return np.einsum("pi,pi->i", a, self._tilts)[:, None]
        rivals = a * ~self._own
        return (rivals - self._own * rivals.sum(axis=0)).T

    def support(self) -> Mask:
        """Return which multipliers stay positive, judged by a step with a target of zero."""
        (_, a, z), (_, da, dz) = self.state, self.step
        is_support = da * z > dz * a
        return is_support if self._softness else is_support | (a == a.max(axis=0))

    def hold(self, support: Mask) -> None:
        """Fix the other multipliers at zero, and drop any that have gone negative."""
        a = np.maximum(self.state.multipliers, 0) * support
        self.state = self.state._replace(multipliers=a if self._softness else a / a.sum(axis=0))
        self._gains = self._gains * support

    def copy_at(self, coef: Floats) -> Terms:
        """Return a copy to take full steps with, whose values are computed afresh."""
        twin = copy.copy(self)
        twin.state = self.state._replace(values=self._lift(coef) + self._heights)
        twin.step = State(*map(np.zeros_like, self.step))
        return twin

    def _lift(self, coef: Floats) -> Floats:
        scores = self._forward(coef).T
        return np.ascontiguousarray(scores) if self._tilts is None else self._tilts * scores


@kernel
def _complementarity(state: State, step: State, length: float, weights: Floats) -> float:
    total = 0.0
    for p in range(len(state.values)):
        for i in range(len(weights)):
            a = state.multipliers[p, i] + length * step.multipliers[p, i]
            total += weights[i] * a * (state.slacks[p, i] + length * step.slacks[p, i])
    return total


@kernel
def _fill_barriers(
    state: State, step: State, targets: Floats, correction: float, barriers: Floats
) -> None:
    for p in range(len(barriers)):
        for i in range(len(targets)):
            goal = targets[i] - correction * step.multipliers[p, i] * step.slacks[p, i]
            barriers[p, i] = goal / (state.multipliers[p, i] + 1e-300)


@helper
def _advantage(state: State, step: State, barriers: Floats, p: int, top: int, i: int) -> float:
    """Return how far piece p is ahead of the dominant one. Like parts are subtracted first."""
    value = state.values[p, i] - state.values[top, i]
    change = step.values[p, i] - step.values[top, i]
    return value + change + (barriers[p, i] - barriers[top, i])


@kernel
def _solve_terms(
    state: State, step: State, softness: float, gains: Floats, barriers: Floats
) -> float:
    (n_pieces, n_terms), changes, fastest = gains.shape, step.multipliers, 1e-300
    if softness:
        for at in range(gains.size):
            excess = state.values.flat[at] - softness * state.multipliers.flat[at]
            changes.flat[at] = gains.flat[at] * (excess + step.values.flat[at] + barriers.flat[at])
    elif n_pieces == 2:
        for i in range(n_terms):
            gain = gains[0, i] * gains[1, i] / (gains[0, i] + gains[1, i])
            changes[0, i] = gain * _advantage(state, step, barriers, 0, 1, i)
        for i in range(n_terms):
            changes[1, i] = -changes[0, i]
    else:
        for i in range(n_terms):
            top, mean, mass = 0, 0.0, 0.0
            for p in range(n_pieces):
                top = p if gains[p, i] > gains[top, i] else top
            for p in range(n_pieces):
                changes[p, i] = _advantage(state, step, barriers, p, top, i)
                mean, mass = mean + gains[p, i] * changes[p, i], mass + gains[p, i]
            for p in range(n_pieces):
                changes[p, i] = gains[p, i] * (changes[p, i] - mean / mass)
    for at in range(gains.size):
        slack = state.slacks.flat[at]
        rate = changes.flat[at] / (state.multipliers.flat[at] + 1e-300)
        step.slacks.flat[at] = barriers.flat[at] - slack * (1 + rate)
    for at in range(gains.size):
        a, z = state.multipliers.flat[at] + 1e-300, state.slacks.flat[at]
        if changes.flat[at] < -fastest * a or step.slacks.flat[at] < -fastest * z:
            fastest = max(-changes.flat[at] / a, -step.slacks.flat[at] / z)
    return 1 / fastest
