"""A wide ridge whose columns have unequal strengths, as one whose columns have equal ones.

Dividing a column by the root of its strength makes that strength one. Free columns are projected
out of the others and of the targets, and afterwards fit what is left (Frisch and Waugh, 1933).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.design import make_design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.threads import slices
from separatrix.solvers.linalg.rank import (
    FACTOR_ROUNDING,
    column_space,
    input_rounding,
    rounding_explains,
)
from separatrix.solvers.problem import Problem, worst
from separatrix.solvers.quadratic.direct import Fit, weighted_spread


def with_even_penalty(problem: Problem, solve: Callable[[Problem], Fit]) -> Fit:
    """Return the fit, given a solver for equal strengths. Any intercept must be free."""
    design, l2, roots = problem.design, problem.elastic_net.l2[:, 0], np.sqrt(problem.weights)
    if not design.is_in_range():
        raise FloatingPointError
    rows, is_free = design.dense_rows(design.all_rows, roots), l2 == 0
    free, targets = rows[:, is_free], weighted_spread(problem)[1]
    noise = FACTOR_ROUNDING * np.linalg.norm(free, axis=0)
    rounding = input_rounding(design, problem.weights)[is_free]
    if rounding.any() and not rounding_explains(free, noise, rounding, targets, len(rows)):
        noise += rounding
    span = column_space(free, noise)[0] if free.size else free
    rest = np.linalg.qr(span, mode="complete")[0][:, span.shape[1] :].T
    coef, fits = np.zeros((design.width, targets.shape[1])), []
    if len(rest):
        scales = np.divide(1, np.sqrt(l2), out=np.zeros(len(l2)), where=~is_free)
        even = rows[: len(rest)]
        for part in slices(design.width, 1024):  # in place, so that X is copied once
            block = rest @ rows[:, part] if span.size else rows[:, part]
            # A column within the free ones' span leaves rounding, which is no feature.
            lengths = np.linalg.norm(rows[:, part], axis=0)
            is_new = np.linalg.norm(block, axis=0) > FACTOR_ROUNDING * lengths
            even[:, part] = block * (scales[part] * is_new)
        ones, penalty = np.ones(len(rest)), ElasticNetPenalty.uniform(0, 1, design.width)
        reduced = Problem(make_design(even, False), problem.loss, rest @ targets, ones, penalty)
        fits.append(solve(reduced))
        coef = fits[0].coef * scales[:, None]
    left, coef = problem.y - design.multiply(coef), design.to_raw(coef)
    if len(features := np.flatnonzero(is_free[: design.n_features])):
        unpenalised, kept = replace(problem, y=left).on_features(features)
        fits.append(solve(unpenalised))
        coef[kept] += fits[-1].coef
    else:
        coef[-1] += weighted_spread(replace(problem, y=left))[0]
    return Fit(coef, worst([each.certificate for each in fits]))
