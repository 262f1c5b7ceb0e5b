"""Estimate the sampling covariance of a maximum-likelihood fit's coefficients, for any family.

With H the loss's Hessian and M the sum of the outer products of the rows' gradients, the classical
covariance is `dispersion * inv(H)`, and the robust one is the sandwich `inv(H) M inv(H)`. Both are
formed in a basis where the columns are orthonormal, so they are as accurate as the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from sklearn.base import clone

from separatrix.design import make_design
from separatrix.estimators.base.convex import ConvexRegressor
from separatrix.estimators.base.path import Given
from separatrix.estimators.least_squares.ridge import LinearRegression, Ridge
from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.inference.model_fit import ModelFit
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import loss_and_slopes
from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.hessian import loss_hessian
from separatrix.solvers.linalg.rank import find_rank
from separatrix.solvers.problem import Problem

ROBUST_KINDS = ("HC0", "HC1", "HC2", "HC3")
_MOST_COEFFICIENTS = 5000


class Inference(NamedTuple):
    """Estimates in the user's units, any intercept first, for each class but the first."""

    estimate: Floats
    classical: Floats  # standard errors
    robust: Floats
    is_aliased: Mask  # whether other columns can stand in for each
    rank: int
    deviance: float
    has_constant: bool  # whether an intercept, or the columns themselves, can give a constant
    robust_wald: float  # with an estimated dispersion, the statistic against that constant alone


def _maximises_likelihood(fit: ModelFit) -> bool:
    """Return whether the estimator minimises its family's loss, with no penalty."""
    model = fit.estimator
    if isinstance(model, ConvexRegressor):
        training = clone(model)._prepare(Given(fit.X, fit.y, fit.weights))
        return model._loss(training) is fit.family.loss and model._penalty(training).is_absent
    if type(model) is LogisticRegression:
        return model._is_unpenalised
    return type(model) is LinearRegression or (type(model) is Ridge and not np.any(model.alpha))


def why_no_errors(fit: ModelFit) -> str | None:
    """Return the reason why standard errors would not be valid, or None if they would."""
    plain = "LogisticRegression(penalty=None)" if fit.classes else "LinearRegression"
    plain = f"model={'logit' if fit.classes else 'ols'!r}" if fit.is_table else plain
    route = f" For valid ones, fit {plain} on columns chosen beforehand."
    if not _maximises_likelihood(fit):
        return "a penalty, or a loss that is not a likelihood, biases the estimates." + route
    if fit.is_sample:
        return "only a sample of its rows is at hand."
    if fit.is_selected:
        return "the target was used to choose this model or its columns." + route
    limits = (getattr(fit.estimator, name, None) for name in ("bounds", "offset"))
    if getattr(fit.estimator, "positive", False) or any(each is not None for each in limits):
        return "its coefficients are constrained." + route
    if getattr(fit.model, "class_weight", None) is not None:
        return "class weights distort the likelihood." + route
    if len(np.unique(fit.y)) < len(fit.classes):
        return "a class has no rows with weight. Fit without that class."
    if len(fit.coef) > fit.family.loss.outputs:
        return "it is several separate models. Fit one target, or a multinomial model."
    if fit.coef.size > _MOST_COEFFICIENTS:
        return f"it has over {_MOST_COEFFICIENTS:,} coefficients, the limit."
    return None


def _coded_targets(fit: ModelFit) -> Floats:
    return 2.0 * (fit.y == fit.positive) - 1 if len(fit.classes) == 2 else 1.0 * fit.y


def _problem(fit: ModelFit) -> tuple[Problem, Floats]:
    """Return the unpenalised problem, and the fit's coefficients on its raw columns."""
    design = make_design(fit.X, fit.has_intercept, fit.has_intercept)
    penalty = ElasticNetPenalty.uniform(0, 0, design.width)
    problem = Problem(design, fit.family.loss, _coded_targets(fit), fit.weights, penalty)
    return problem, np.vstack([fit.coef.T, fit.intercept])[: design.width]


def null_deviance(fit: ModelFit, has_constant: bool) -> float:
    """Return the deviance of the best constant score, or else of a score of zero."""
    y, scores = _coded_targets(fit), np.zeros((len(fit.y), len(fit.coef)))
    if has_constant:
        scores += fit.family.loss.best_constant(y, fit.weights)
    return fit.family.deviance(y, fit.weights, scores)


def unseparated_rows(fit: ModelFit) -> Indices | None:
    """Return the rows that have an optimum, if only a few rows of two classes have none.

    Newton's step then moves those few toward their class, and leaves the rest where they are.
    """
    if len(fit.classes) != 2:
        return None
    problem, raw = _problem(fit)
    design, basis = problem.design, find_rank(problem).basis
    point = problem.evaluate(design.from_raw(raw))
    hessian = loss_hessian(problem, design.all_rows, point.curvature, basis)
    step = basis @ np.linalg.lstsq(hessian, -basis.T @ point.gradient, rcond=1e-14)[0]
    moves = design.multiply(step)[:, 0] * problem.y
    is_still = np.abs(moves) < 0.01
    is_clear = (is_still | (moves > 0.2)).all() and 0.5 < is_still.mean() < 1
    return np.flatnonzero(is_still) if is_clear else None


def infer(fit: ModelFit, kind: str) -> Inference:
    """Return the estimates with their classical errors, and robust ones of the given kind."""
    problem, raw = _problem(fit)
    design, y, family = problem.design, problem.y, fit.family
    weights, counts = fit.weights, fit.counts
    rank = find_rank(problem)
    basis, size = rank.basis, rank.basis.shape[1]
    first = int(len(fit.coef) > 1)  # Several classes are compared with the first.
    raw = raw - raw[:, :1] * first
    coef, freedom = design.from_raw(raw), counts.sum() - size * (len(fit.coef) - first)
    if freedom <= 0:
        raise ValueError("There are no more rows than coefficients, so errors cannot be estimated.")
    for attempt in range(3):  # The fit's tolerance is on the objective, which leaves a little.
        point = problem.evaluate(coef)
        inverse: Array = np.eye(size)
        is_quadratic = np.array_equal(point.curvature, weights[:, None])  # So H is the identity.
        if not is_quadratic:
            hessian = loss_hessian(problem, design.all_rows, point.curvature, basis)
            inverse = np.linalg.inv(hessian[size * first :, size * first :])
        deviance = family.deviance(y, weights, design.multiply(coef))
        dispersion = family.dispersion or deviance / freedom
        gradient = (basis.T @ point.gradient[:, first:]).ravel("F")
        step = inverse @ gradient
        tolerance = 0.01 * dispersion + 1e-5 * point.magnitude + 1e-16 * (weights @ y**2)
        if attempt == 0 and gradient @ step > tolerance:
            raise ValueError(
                "These are not the rows, targets and weights that the model was fitted on, and "
                "its errors can be estimated only from those."
            )
        if is_quadratic or gradient @ step < 1e-18:
            break
        coef = coef.copy()
        coef[:, first:] -= basis @ step.reshape(size, -1, order="F")
        raw = design.to_raw(coef)
    meat = np.zeros_like(inverse)
    for rows in slices(design.n_rows, 2**20 // coef.size):
        tile = design.dense_rows(design.all_rows[rows], np.ones(rows.stop - rows.start))
        slopes, tile = tile @ coef, tile @ basis
        loss_and_slopes(family.loss, y[rows], weights[rows] / counts[rows], slopes)
        if family.dispersion is None:
            curvature = point.curvature[rows, 0] / counts[rows]
            rest = (1 - curvature * np.einsum("ij,ij->i", tile @ inverse, tile)).clip(1e-8)
            slopes /= rest[:, None] ** {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
            # A row that is fitted exactly, as by a flag of its own, shows nothing of its noise.
            slopes[rest <= 1e-8, 0] = np.sqrt(dispersion * curvature[rest <= 1e-8])
        slopes = slopes[:, first:] * np.sqrt(counts[rows, None])
        gradients = (slopes[:, :, None] * tile[:, None]).reshape(len(tile), -1)
        meat += gradients.T @ gradients
    sandwich = inverse @ meat @ inverse * (counts.sum() / freedom if kind == "HC1" else 1)
    ones = basis.T @ design.column_sums(weights[:, None])[:, 0] / np.sqrt(weights.sum())
    has_constant, wald = bool(ones @ ones > 1 - 1e-10), np.nan
    if family.dispersion is None:
        scores = design.multiply(coef)
        scores -= np.average(scores, 0, weights) * has_constant
        others = null_space(ones[None]) if has_constant else np.eye(size)
        effects = others.T @ (basis.T @ design.column_sums(weights[:, None] * scores))[:, 0]
        precision = np.linalg.pinv(others.T @ sandwich @ others, hermitian=True)
        wald = float(effects @ precision @ effects)
    lengths = np.sqrt(design.column_sums(weights[:, None], squared=True))
    free = np.linalg.qr(rank.redundant * np.where(lengths > 0, lengths, 1))[0]
    is_aliased = np.linalg.norm(free, axis=1) > 1e-6
    if fit.has_intercept:
        moved = fit.in_users_units(design.to_raw(rank.redundant))[0]
        is_aliased = np.r_[np.abs(moved).max(initial=0) * lengths[-1, 0] > 1e-6, is_aliased[:-1]]
    estimate = fit.in_users_units(raw[:, first:])
    factor = np.kron(np.eye(estimate.shape[1]), fit.in_users_units(design.to_raw(basis)))

    def errors(covariance: Floats) -> Floats:
        variances = np.einsum("ij,ij->i", factor @ covariance, factor).clip(0)
        return np.where(is_aliased, np.nan, np.sqrt(variances).reshape(-1, len(estimate))).T

    classical, robust = errors(dispersion * inverse), errors(sandwich)
    return Inference(estimate, classical, robust, is_aliased, size, deviance, has_constant, wald)
