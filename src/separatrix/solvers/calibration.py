"""Platt's calibration fits a line from a classifier's out-of-fold scores to log-odds."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from separatrix.design import make_design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.losses import Logistic
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.solvers.dispatch import solve
from separatrix.solvers.problem import Problem, Stopping

_FOLDS = 5
_FLATTEST = 1e-6
_NOISE = 1e-6  # in scores, whose margin is one


def held_out_folds(signs: Floats, scores: Floats, seed: int) -> Iterator[Array]:
    """Yield masks that share out each class evenly, given the scores of the whole fit.

    There are none if a class is too small to share, or if that fit is a constant.
    """
    if min((signs > 0).sum(), (signs < 0).sum()) >= _FOLDS and np.ptp(scores) > _NOISE:
        order = np.lexsort((np.random.default_rng(seed).random(len(signs)), signs))
        folds = np.argsort(order) % _FOLDS
        yield from (folds == fold for fold in range(_FOLDS))


def log_odds_line(scores: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """Return the line's slope and offset. The slope is positive, so the ranking stands."""
    # Each row counts a little for the other class, which keeps the line finite.
    smoothing = 1 / (np.where(signs > 0, (signs > 0).sum(), (signs < 0).sum()) + 2)
    shares = np.r_[weights * (1 - smoothing), weights * smoothing] / weights.mean()
    centre, scale = scores.mean(), scores.std() + _NOISE
    design = make_design(np.tile((scores - centre) / scale, 2)[:, None], intercept=True)
    penalty = ElasticNetPenalty.uniform(0.0, 1e-3, 2, last=0.0)
    problem = Problem(design, Logistic(), np.r_[signs, -signs], shares, penalty)
    slope, offset = solve(problem, Stopping(1e-9, 100)).coef[:, 0]
    if slope < _FLATTEST:
        slope, offset = _FLATTEST, problem.constant_model()[-1, 0]
    return slope / scale, offset - slope * centre / scale


def softmax_line(scores: Floats, codes: Indices, weights: Floats) -> tuple[float, Floats]:
    """Return one positive slope, and an offset for each of three or more classes."""
    n_rows, n_classes = scores.shape
    smoothing = 1 / (np.bincount(codes, minlength=n_classes) + 2)[codes]
    wanted = np.tile((smoothing / n_classes)[:, None], n_classes)
    wanted[np.arange(n_rows), codes] += 1 - smoothing
    scores = scores - scores.max(axis=1, keepdims=True)
    # A class that a fold lacked has a score far below the rest, which must not set the slope.
    scale = float(np.median(scores.std(axis=1))) + _NOISE
    scores, shares = (scores / scale).clip(-20), weights / weights.sum()

    def loss(line: Floats) -> tuple[float, Floats]:
        logs = log_softmax(line[0] * scores + line[1:], axis=1)
        slopes = (np.exp(logs) - wanted) * shares[:, None]
        value = -shares @ np.einsum("ik,ik->i", wanted, logs)
        return value, np.r_[np.vdot(slopes, scores), slopes.sum(axis=0)]

    bounds = [(_FLATTEST, None)] + [(None, None)] * n_classes
    start = np.r_[1.0, np.zeros(n_classes)]
    line = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(line[0] / scale), line[1:]
