"""The sampling covariance of an unpenalised fit's coefficients.

It is formed in a basis where the columns are orthonormal, so it is as accurate as the fit.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import null_space

from separatrix.design import make_design
from separatrix.design.outer import add_up
from separatrix.inference.subject import Subject
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import Loss
from separatrix.objective.losses import Logistic, Squared
from separatrix.objective.probabilities import probabilities
from separatrix.objective.softmax import Softmax
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.hessian import loss_hessian
from separatrix.solvers.linalg.rank import find_rank
from separatrix.solvers.problem import Problem

ROBUST_KINDS = ("HC0", "HC1", "HC2", "HC3")
MOST_COEFFICIENTS = 5000


class Inference(NamedTuple):
    """In the user's units, any intercept first, with a column for each class but the first."""

    estimate: Floats
    classical: Floats  # covariances, output by output
    robust: Floats
    is_aliased: Array  # whether other columns can stand in for each
    rank: int
    loss: float  # half the squared errors, or the log loss, summed
    has_constant: bool  # whether an intercept, or the columns themselves, can give a constant
    robust_wald: float  # for least squares, the statistic against that constant alone


def _problem(subject: Subject, has_intercept: bool) -> tuple[Problem, Floats]:
    design, outputs = make_design(subject.X, has_intercept, has_intercept), len(subject.coef)
    loss = Softmax(outputs) if outputs > 1 else Logistic() if subject.classes else Squared()
    y = 2.0 * (subject.y == subject.positive) - 1 if len(subject.classes) == 2 else 1.0 * subject.y
    problem = Problem(
        design, cast(Loss, loss), y, subject.weights, ElasticNetPenalty.uniform(0, 0, design.width)
    )
    return problem, np.vstack([subject.coef.T, subject.intercept])[: design.width]


def unseparated_rows(subject: Subject, has_intercept: bool) -> Indices | None:
    """For two classes, if a few rows alone have no optimum: the others, which have.

    Newton's step then moves those few toward their class, and leaves the rest where they are.
    """
    if len(subject.classes) != 2:
        return None
    problem, raw = _problem(subject, has_intercept)
    design, basis = problem.design, find_rank(problem).basis
    point = problem.evaluate(design.from_raw(raw))
    hessian = loss_hessian(problem, design.all_rows, point.curvature, basis)
    step = basis @ np.linalg.lstsq(hessian, -basis.T @ point.gradient, rcond=1e-14)[0]
    moves = design.multiply(step)[:, 0] * problem.y
    is_still = np.abs(moves) < 0.01
    is_clear = (is_still | (moves > 0.2)).all() and 0.5 < is_still.mean() < 1
    return np.flatnonzero(is_still) if is_clear else None


def infer(subject: Subject, has_intercept: bool, counts: Floats, kind: str) -> Inference:
    """Each row stands for `counts` observations, which share its weight."""
    (problem, raw) = _problem(subject, has_intercept)
    weights = subject.weights
    outputs = len(subject.coef)
    design, y, rank = problem.design, problem.y, find_rank(problem)
    own = slice(1, None) if outputs > 1 else slice(None)
    raw = raw - raw[:, :1] * (outputs > 1)
    basis, size = rank.basis, rank.basis.shape[1]
    coef, freedom = design.from_raw(raw), counts.sum() - size * raw[:, own].shape[1]
    if freedom <= 0:
        raise ValueError("There are no more rows than coefficients, so errors cannot be estimated.")
    for attempt in range(3):  # the fit's tolerance is on the objective, which leaves a little
        point = problem.evaluate(coef)
        inverse: Array = np.eye(size)
        if subject.classes:
            whole = loss_hessian(problem, design.all_rows, point.curvature, basis)
            inverse = np.linalg.inv(whole[size * (outputs > 1) :, size * (outputs > 1) :])
        pull = (basis.T @ point.gradient[:, own]).ravel("F")
        step, variance = inverse @ pull, 1.0 if subject.classes else 2 * point.value / freedom
        rounding = 0 if subject.classes else 1e-16 * float(weights @ y**2)
        if attempt == 0 and pull @ step > 0.01 * variance + 1e-5 * point.value + rounding:
            raise ValueError(
                "These are not the rows, targets and weights that the model was fitted on, and "
                "its errors can be estimated only from those."
            )
        if not subject.classes or pull @ step < 1e-18:
            break
        coef = coef.copy()
        coef[:, own] -= basis @ step.reshape(size, -1, order="F")
    raw = design.to_raw(coef) if subject.classes else raw
    meat = add_up(
        rows.T @ rows for rows in _influences(problem, basis, coef, counts, kind, variance)
    )
    meat *= counts.sum() / freedom if kind == "HC1" else 1
    # From the design's order and units to the user's.
    change = np.diag(np.r_[subject.terms.slopes, np.ones(int(has_intercept))])
    if has_intercept:
        change[-1, :-1] = subject.terms.shifts
        change = np.roll(change, 1, axis=0)
    factor = np.kron(np.eye(raw[:, own].shape[1]), change @ design.to_raw(basis))
    lengths = np.sqrt(design.column_sums(weights[:, None], squared=True))
    free = np.linalg.qr(rank.redundant * np.where(lengths > 0, lengths, 1))[0]
    is_aliased = np.linalg.norm(free, axis=1) > 1e-6
    if has_intercept:
        moved = (change @ design.to_raw(rank.redundant))[0]
        is_aliased = np.r_[np.abs(moved).max(initial=0) * lengths[-1, 0] > 1e-6, is_aliased[:-1]]
    classical, robust = (
        factor @ each @ factor.T for each in (variance * inverse, inverse @ meat @ inverse)
    )
    ones = basis.T @ design.column_sums(weights[:, None])[:, 0] / np.sqrt(weights.sum())
    has_constant, wald = bool(ones @ ones > 1 - 1e-10), np.nan
    if not subject.classes:
        scores = design.multiply(coef)
        scores -= np.average(scores, 0, weights) * has_constant
        others = null_space(ones[None]) if has_constant else np.eye(size)
        effects = others.T @ (basis.T @ design.column_sums(weights[:, None] * scores))[:, 0]
        wald = float(effects @ np.linalg.pinv(others.T @ meat @ others, hermitian=True) @ effects)
    estimate = change @ raw[:, own]
    return Inference(estimate, classical, robust, is_aliased, size, point.value, has_constant, wald)


def _influences(
    problem: Problem, basis: Floats, coef: Floats, counts: Floats, kind: str, variance: float
) -> Iterator[Floats]:
    """Each row's pull on the coefficients, a tile at a time."""
    design, outputs = problem.design, coef.shape[1]
    for rows in slices(design.n_rows, 2**20 // (design.width * outputs)):
        tile = design.dense_rows(design.all_rows[rows], np.ones(rows.stop - rows.start))
        scores, tile, y = tile @ coef, tile @ basis, problem.y[rows]
        each = problem.weights[rows] / counts[rows]
        if isinstance(problem.loss, Squared):
            power = {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
            rest = (1 - each * np.einsum("ij,ij->i", tile, tile)).clip(1e-8)
            misses = (scores - y[:, None]) / rest[:, None] ** power
            # A row that is fitted exactly, as by a flag of its own, shows nothing of its noise.
            misses[rest <= 1e-8, 0] = np.sqrt(variance / each[rest <= 1e-8])
        else:
            truth = (y[:, None] > 0) if outputs == 1 else y[:, None] == np.arange(1, outputs)
            misses = probabilities(scores, one_vs_rest=False)[:, 1:] - truth
        misses *= (each * np.sqrt(counts[rows]))[:, None]
        yield (misses[:, :, None] * tile[:, None]).reshape(len(tile), -1)
