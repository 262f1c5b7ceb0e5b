"""Estimate the sampling covariance of a maximum-likelihood fit's coefficients, for any family.

The classical covariance is `dispersion * inv(I)`, where I is the loss's expected Hessian and the
dispersion is the family's or Pearson's estimate. The robust one is the sandwich `inv(H) M inv(H)`,
where H is the observed Hessian and M sums the outer products of the gradients of rows, or of
groups. All are formed in a basis where the columns are orthonormal, so they are as accurate as the
fit. That basis leaves out any offset, whose coefficient is not estimated.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import null_space

from separatrix.design import make_design
from separatrix.inference.model_fit import ModelFit
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.loss import loss_and_slopes
from separatrix.runtime.arrays import Floats, Indices, Mask
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.hessian import loss_hessian
from separatrix.solvers.linalg.rank import find_rank
from separatrix.solvers.problem import Point, Problem

ROBUST_KINDS = ("HC0", "HC1", "HC2", "HC3")
_MOST_STEPS = 6


class Span(NamedTuple):
    """The unpenalised problem, the fit's place in it, and the directions that were estimated."""

    problem: Problem
    coef: Floats
    basis: Floats  # orthonormal, under the weights
    redundant: Floats

    def coordinates(self, scores: Floats) -> Floats:
        """Return the amounts of the basis whose scores are closest to these."""
        weighted = self.problem.weights[:, None] * scores
        return self.basis.T @ self.problem.design.column_sums(weighted)

    def hessian(self, curvature: Floats) -> Floats:
        """Return the Hessian in the basis. A row of a non-convex loss may curve downward."""
        rows = self.problem.design.all_rows
        found = loss_hessian(self.problem, rows, curvature.clip(0), self.basis)
        if (curvature < 0).any():
            found -= loss_hessian(self.problem, rows, (-curvature).clip(0), self.basis)
        return found


def span_of(fit: ModelFit) -> Span:
    design = make_design(fit.X, fit.has_intercept, fit.has_intercept)
    penalty = ElasticNetPenalty.uniform(0, 0, design.width)
    problem = Problem(design, fit.family.loss, fit.coded_targets, fit.weights, penalty)
    coef = design.from_raw(np.vstack([fit.coef.T, fit.intercept])[: design.width])
    if fit.offset is None:
        return Span(problem, coef, *find_rank(problem)[:2])
    if design.n_features == 1:
        return Span(problem, coef, np.array([[0], [fit.weights.sum() ** -0.5]]), np.empty((2, 0)))
    free, kept = problem.on_features(np.delete(np.arange(design.n_features), fit.offset))
    return Span(problem, coef, *(problem.scatter(kept, each) for each in find_rank(free)[:2]))


def unseparated_rows(fit: ModelFit) -> Indices | None:
    """Return the rows that have an optimum, if only some rows of two classes, or zeros, have none.

    Newton's step then moves those toward their class or zero, and leaves the rest where they are.
    """
    if len(fit.classes) != 2 and fit.link.name != "log":
        return None
    span = span_of(fit)
    point = span.problem.evaluate(span.coef)
    gradient = span.basis.T @ point.gradient
    step = span.basis @ np.linalg.lstsq(span.hessian(point.curvature), -gradient, rcond=1e-14)[0]
    moves = span.problem.design.multiply(step)[:, 0]
    toward = span.problem.y if fit.classes else -1.0 * (fit.y == 0)
    is_still = np.abs(moves) < 0.01
    is_clear = (is_still | (moves * toward > 0.2)).all()
    fewest = 0.5 if fit.classes else 0.0  # Two classes may be separable on every row.
    return np.flatnonzero(is_still) if is_clear and fewest < is_still.mean() < 1 else None


@dataclass(eq=False)
class Inference:
    """A fit's estimates and their covariance, for each class but the first."""

    fit: ModelFit
    raw: Floats  # the features' coefficients, any intercept last
    basis: Floats  # in those coordinates. The covariances are of its amounts, output by output.
    classical: Floats
    sandwich: Floats
    is_aliased: Mask  # whether other columns can stand in for each term
    deviance: float
    dispersion: float
    freedom: float  # of the residuals
    has_constant: bool  # whether an intercept, or the columns themselves, can give a constant
    wald: float  # with robust errors, the statistic against that constant alone
    is_robust: bool

    @property
    def covariance(self) -> Floats:
        return self.sandwich if self.is_robust else self.classical

    @property
    def estimate(self) -> Floats:
        """The estimates in the user's units, with any intercept first."""
        return self.fit.in_users_units(self.raw)

    @cached_property
    def factor(self) -> Floats:
        """The matrix that takes amounts of the basis to the estimates, or NaN for no error."""
        own = self.fit.in_users_units(self.basis)
        own[self.is_aliased] = np.nan
        if self.fit.offset is not None:
            own[self.fit.offset + self.fit.has_intercept] = np.nan
        return np.asarray(np.kron(np.eye(self.raw.shape[1]), own), np.float64)

    def errors(self, covariance: Floats) -> Floats:
        return standard_errors(self.factor, covariance).reshape(self.raw.shape[1], -1).T

    def tests(self, estimate: Floats, error: Floats, level: float) -> dict[str, Floats]:
        """Return these estimates and errors with their statistics, p-values and intervals."""
        is_normal = self.fit.family.dispersion or self.is_robust
        law = stats.norm() if is_normal else stats.t(self.freedom)
        half_width = law.ppf((1 + level) / 2) * error
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = estimate / error
        found = {"estimate": estimate, "std_error": error, "statistic": statistic}
        found["p_value"] = 2 * law.sf(np.abs(statistic))
        return found | {"lower": estimate - half_width, "upper": estimate + half_width}


def standard_errors(jacobian: Floats, covariance: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", jacobian @ covariance, jacobian).clip(0))


def infer(fit: ModelFit, kind: str, is_robust: bool) -> Inference:
    """Return the estimates with their classical covariance, and a robust one of the given kind."""
    span, first = span_of(fit), int(len(fit.coef) > 1)  # Classes are compared with the first.
    design, n_rows = span.problem.design, fit.counts.sum()
    freedom = n_rows - span.basis.shape[1] * (len(fit.coef) - first)
    if freedom <= 0:
        raise ValueError("There are no more rows than coefficients, so errors cannot be estimated.")
    span = span._replace(coef=span.coef - span.coef[:, :1] * first)
    span, inverse = _polished(fit, span, first, freedom)
    scores = design.multiply(span.coef)
    deviance = fit.family.deviance(span.problem.y, fit.weights, scores)
    dispersion, classical = _dispersion(fit, scores, freedom), inverse
    if not fit.classes and not fit.family.is_canonical:
        expected = fit.weights * fit.family.expected_curvature(scores[:, 0])
        classical = np.linalg.inv(span.hessian(expected[:, None]))
    meat = np.zeros_like(inverse)
    for gradients in _independent_gradients(fit, span, kind, dispersion):
        meat += gradients.T @ gradients
    if fit.groups is not None:
        meat *= fit.n_groups / (fit.n_groups - 1) * (n_rows - 1) / freedom
    elif kind == "HC1":
        meat *= n_rows / freedom
    sandwich = inverse @ meat @ inverse
    ones = span.coordinates(np.ones((len(scores), 1)))[:, 0] / np.sqrt(fit.weights.sum())
    has_constant = bool(ones @ ones > 1 - 1e-10)
    wald = _wald(fit, span, sandwich, ones if has_constant else None) if is_robust else np.nan
    return Inference(
        fit,
        design.to_raw(span.coef)[:, first:],
        design.to_raw(span.basis),
        dispersion * classical,
        sandwich,
        _aliased(fit, span),
        deviance,
        dispersion,
        float(freedom),
        has_constant,
        wald,
        is_robust,
    )


def _wald(fit: ModelFit, span: Span, covariance: Floats, ones: Floats | None) -> float:
    """Return the statistic against any offset and the constant, which has these coordinates."""
    scores = span.problem.design.multiply(span.coef)[:, len(fit.coef) > 1 :] - fit.offsets[:, None]
    scores -= np.average(scores, 0, fit.weights) * (ones is not None)
    others = np.eye(span.basis.shape[1]) if ones is None else null_space(ones[None])
    tested = np.kron(np.eye(scores.shape[1]), others)
    effects = tested.T @ span.coordinates(scores).ravel("F")
    # The groups' gradients sum to zero, so they span one direction fewer than their number.
    if 0 < fit.n_groups <= len(effects):
        return np.nan
    return float(effects @ np.linalg.pinv(tested.T @ covariance @ tested, hermitian=True) @ effects)


def _dispersion(fit: ModelFit, scores: Floats, freedom: float) -> float:
    return fit.family.dispersion or fit.family.pearson(fit.y, fit.weights, scores[:, 0]) / freedom


def _polished(fit: ModelFit, span: Span, first: int, freedom: float) -> tuple[Span, Floats]:
    """Return the optimum itself, and the inverse of the Hessian there.

    The fit's tolerance is on the objective, which leaves a little for Newton's method.
    """
    problem, size = span.problem, span.basis.shape[1]
    is_quadratic = fit.family.name == "gaussian"  # So the Hessian is the identity.
    for attempt in range(_MOST_STEPS):
        point, scores = problem.evaluate(span.coef), problem.design.multiply(span.coef)
        inverse = np.eye(size)
        if not is_quadratic:
            hessian = span.hessian(_curvature(fit, point, scores))
            inverse = np.linalg.inv(hessian[size * first :, size * first :])
        gradient = (span.basis.T @ point.gradient[:, first:]).ravel("F")
        step, dispersion = inverse @ gradient, _dispersion(fit, scores, freedom)
        # An exact fit has no dispersion, and leaves only the rounding of the scores.
        rounding = 1e-16 * (point.curvature * (scores**2 + (not is_quadratic))).sum()
        decrement = abs(gradient @ step)
        if attempt == 0 and not decrement <= 0.01 * dispersion + 1e-5 * point.magnitude + rounding:
            raise ValueError(
                "These are not the rows, targets and weights that the model was fitted on, and "
                "its errors can be estimated only from those."
            )
        if is_quadratic or decrement < 1e-18 * dispersion:
            break
        coef = span.coef.copy()
        coef[:, first:] -= span.basis @ step.reshape(size, -1, order="F")
        span = span._replace(coef=coef)
    return span, inverse


def _curvature(fit: ModelFit, point: Point, scores: Floats) -> Floats:
    if fit.classes:
        return point.curvature
    return (fit.weights * fit.family.observed_curvature(fit.y, scores[:, 0]))[:, None]


def _independent_gradients(
    fit: ModelFit, span: Span, kind: str, dispersion: float
) -> Iterator[Floats]:
    """Yield the gradients of the rows, or of their groups, in the basis and a tile at a time."""
    design, first = span.problem.design, int(len(fit.coef) > 1)
    counts, precisions = fit.counts, fit.weights / fit.counts
    order = design.all_rows if fit.groups is None else np.argsort(fit.groups, kind="stable")
    ends_group = None if fit.groups is None else np.diff(fit.groups[order], append=-1) != 0
    unfinished: Floats | float = 0.0  # the sum so far of a group that runs on into the next tile
    for part in slices(design.n_rows, 2**20 // span.coef.size):
        rows = order[part]
        tile = design.dense_rows(rows, np.ones(len(rows)))
        slopes, tile = tile @ span.coef, tile @ span.basis
        loss_and_slopes(fit.family.loss, span.problem.y[rows], precisions[rows], slopes)
        if fit.family.name == "gaussian" and ends_group is None:
            rest = (1 - precisions[rows] * np.einsum("ij,ij->i", tile, tile)).clip(1e-8)
            slopes /= rest[:, None] ** {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
            # A row that is fitted exactly, as by a flag of its own, shows nothing of its noise.
            slopes[rest <= 1e-8, 0] = np.sqrt(dispersion * precisions[rows][rest <= 1e-8])
        # A row's repeats are independent of one another, unless they share its group.
        slopes = slopes[:, first:] * counts[rows, None] ** (0.5 if ends_group is None else 1)
        gradients = (slopes[:, :, None] * tile[:, None]).reshape(len(tile), -1)
        if ends_group is not None:
            gradients[0] += unfinished
            starts = np.flatnonzero(np.r_[True, ends_group[part][:-1]])
            sums = np.add.reduceat(gradients, starts)
            gradients, unfinished = (sums, 0.0) if ends_group[part][-1] else (sums[:-1], sums[-1])
        yield gradients


def _aliased(fit: ModelFit, span: Span) -> Mask:
    design = span.problem.design
    lengths = np.sqrt(design.column_sums(fit.weights[:, None], squared=True))
    free = np.linalg.qr(span.redundant * np.where(lengths > 0, lengths, 1))[0]
    is_aliased = np.linalg.norm(free, axis=1) > 1e-6
    if not fit.has_intercept:
        return is_aliased
    moved = fit.in_users_units(design.to_raw(span.redundant))[0]
    return np.r_[np.abs(moved).max(initial=0) * lengths[-1, 0] > 1e-6, is_aliased[:-1]]
