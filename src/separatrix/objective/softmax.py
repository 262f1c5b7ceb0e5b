"""The multinomial loss is `log(sum(exp(scores))) - scores[y]`, for labels 0, 1, 2...

With probabilities p, its Hessian is diag(p) - p p'. So a row's curvature is stored as its
weighted probabilities h, which stand for diag(h) - h h' / sum(h).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from separatrix.runtime.arrays import Array, Floats, Mask
from separatrix.runtime.compile import helper, kernel, record
from separatrix.runtime.deferred import Deferred, each
from separatrix.runtime.intrinsics import exp_neg_abs


@record
class Softmax(NamedTuple):
    """Kernels cannot make arrays, so `differentiate` spells out the array methods in loops."""

    outputs: int
    softness: float = 1.0

    def value(self, y: Floats, score: Floats) -> Floats:
        return np.where(y == np.arange(self.outputs), -log_softmax(score), 0.0)

    def gradient(self, y: Floats, score: Floats) -> Floats:
        return self.curvature(y, score) - (y == np.arange(self.outputs))

    def curvature(self, y: Floats, score: Floats) -> Floats:
        return np.exp(log_softmax(score))

    def differentiate(self, y: Floats, weights: Floats, scores: Floats, curvature: Floats) -> float:
        total, classes = 0.0, scores.shape[1]
        for i in range(len(y)):
            top = largest(scores[i])
            for k in range(classes):
                scores[i, k] -= top
        # One flat loop vectorises however few the classes.
        flat_scores, flat_curvature = scores.flat, curvature.flat
        for position in range(len(y) * classes):
            flat_curvature[position] = exp_neg_abs(flat_scores[position])
        for i in range(len(y)):
            label, rivals = int(y[i]), 0.0
            for k in range(classes):
                rivals += curvature[i, k] if k != label else 0.0
            own = curvature[i, label]
            # Summing the rivals apart keeps a confident row's tiny loss and slope exact.
            log_sum = math.log1p(rivals) if own == 1 else math.log(rivals + own)
            total += weights[i] * (log_sum - scores[i, label])
            scale = weights[i] / (rivals + own)
            for k in range(classes):
                scores[i, k] = curvature[i, k] = curvature[i, k] * scale
            scores[i, label] = -rivals * scale
        return total

    def dual_step(
        self, y: float, scores: Floats, step: float, prox: Floats, slopes: Floats, work: Floats
    ) -> None:
        # Newton's method inverts I + step (diag(p) - p p') by Sherman and Morrison's formula, and
        # halves any move that does not shrink the residual.
        classes, label = len(scores), int(y)
        p, residual, move = work[0], work[1], work[2]
        best, enough = np.inf, 0.0
        for attempt in range(60):
            normalised_exp(prox, p)
            size = 0.0
            for k in range(classes):
                residual[k] = prox[k] - scores[k] + step * (p[k] - (k == label) - slopes[k])
                size += residual[k] ** 2
            if attempt == 0:
                enough = 4e-4 * size + 1e-24
            if size <= enough:
                break
            if size >= best:
                for k in range(classes):
                    move[k] /= 2
                    prox[k] += move[k]
                continue
            best, along, mass = size, 0.0, 0.0
            for k in range(classes):
                share = p[k] / (1 + step * p[k])
                along += share * residual[k]
                mass += share
            for k in range(classes):
                move[k] = (residual[k] + step * p[k] * along / mass) / (1 + step * p[k])
                prox[k] -= move[k]
        for k in range(classes):
            slopes[k] = p[k] - (k == label)

    def conjugate(self, y: Floats, slopes: Floats) -> Floats:
        return -entr(np.maximum(slopes + _own_class(y, slopes), 0)).sum(axis=1)

    def best_constant(self, y: Floats, weights: Floats) -> Floats:
        scores = np.log(np.bincount(y.astype(np.intp), weights))
        return scores - scores.mean()

    def margins(self, y: Floats, scores: Floats) -> Floats:
        own = _own_class(y, scores)
        return scores[own][:, None] - scores[~own].reshape(len(y), -1)

    def outcomes(self, y: Floats) -> Mask:
        return y[:, None] == np.arange(self.outputs)


def log_softmax(scores: Floats) -> Floats:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def _own_class(y: Floats, scores: Floats) -> Array:
    return y[:, None] == np.arange(scores.shape[1])


@helper
def largest(values: Floats) -> float:
    top = values[0]
    for k in range(1, len(values)):
        top = values[k] if values[k] > top else top
    return top


@helper
def normalised_exp(scores: Floats, out: Floats) -> None:
    """Write one row's probabilities to `out`."""
    top, total = largest(scores), 0.0
    for k in range(len(scores)):
        out[k] = exp_neg_abs(scores[k] - top)
        total += out[k]
    for k in range(len(scores)):
        out[k] /= total


@helper
def apply_curvature(curvature: Floats, changes: Floats) -> None:
    """Multiply each row's change of scores by its Hessian, in place."""
    classes = curvature.shape[1]
    for i in range(len(curvature)):
        mean = 0.0
        if classes > 1:
            mass = 1e-300
            for k in range(classes):
                mean += curvature[i, k] * changes[i, k]
                mass += curvature[i, k]
            mean /= mass
        for k in range(classes):
            changes[i, k] = curvature[i, k] * (changes[i, k] - mean)


def times_curvature(curvature: Floats, changes: Floats) -> Floats:
    """Return what `apply_curvature` computes, for the arrays of any backend."""
    if curvature.shape[1] > 1:
        mass = curvature.sum(axis=1, keepdims=True) + 1e-300
        changes = changes - (curvature * changes).sum(axis=1, keepdims=True) / mass
    return curvature * changes


def hessian_diagonals(curvature: Floats) -> Floats:
    """Return the diagonal of each row's Hessian."""
    if isinstance(curvature, Deferred):
        return each(hessian_diagonals, curvature)
    if curvature.shape[1] == 1:
        return curvature
    if not isinstance(curvature, np.ndarray):
        return curvature * (1 - curvature / (curvature.sum(axis=1, keepdims=True) + 1e-300))
    own = np.empty(curvature.shape)
    _diagonals(np.ascontiguousarray(curvature), own)
    return own


@kernel
def _diagonals(curvature: Floats, own: Floats) -> None:
    for i in range(len(curvature)):
        row, top, rest = curvature[i], 0, 0.0
        for k in range(len(row)):
            top = k if row[k] > row[top] else top
        for k in range(len(row)):
            rest += row[k] if k != top else 0.0
        # For a sure class, taking its share from the whole would leave the Hessian indefinite.
        mass = rest + row[top] + 1e-300
        for k in range(len(row)):
            own[i, k] = row[k] * (rest if k == top else mass - row[k]) / mass


def total_curvature(curvature: Floats) -> Floats:
    """Return the trace of each row's Hessian."""
    if isinstance(curvature, Deferred):
        return each(total_curvature, curvature)
    own = hessian_diagonals(curvature)
    return own[:, 0] if own.shape[1] == 1 else own @ np.ones(own.shape[1])
