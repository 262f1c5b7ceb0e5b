"""Fits whose rows all meet their margins exactly, under a C so large that rounding shows.

A score that rounds to just inside its margin then costs more than the whole penalty.
"""

from dataclasses import replace

import numpy as np

from separatrix.objective.slack import Slack
from separatrix.solvers.duality import dual, primal, relative_gap
from separatrix.solvers.problem import Problem, Solution


def past_rounding(problem: Problem, solution: Solution, tolerance: float) -> Solution:
    """Widen a classifier's scores by their rounding error, and leave that error out of the gap."""
    design, loss, coef, slopes = (
        problem.design,
        problem.piecewise_loss,
        solution.coef,
        solution.slopes,
    )
    assert slopes is not None
    noise = 5e-15 * (1 + float((design.raw_reach @ np.abs(coef)).max()))
    each = noise**2 / loss.softness if loss.softness else noise
    allowance, tolerance = (
        each * float(problem.weights @ (slopes != 0).any(axis=1)),
        max(tolerance, 1e-11),
    )
    if allowance <= 0.01 * tolerance * problem.penalty.value(coef):
        return solution
    upper, lower = primal(problem, coef)[0], dual(problem, slopes)
    if allowance <= 0.01 * tolerance * upper:
        return solution
    if not isinstance(loss, Slack) or loss.one_sided:
        wider = coef * (1 + 10 * noise)
        if (value := primal(problem, wider)[0]) <= upper * (1 + tolerance / 2):
            coef, upper = wider, value
    gap = relative_gap(upper, lower)
    if not (is_proven := gap <= tolerance):
        gap = relative_gap(max(upper - allowance, problem.penalty.value(coef)), lower)
    certificate = solution.certificate
    if gap <= tolerance or not certificate.converged:
        certificate = replace(certificate, converged=gap <= tolerance, gap=gap, proven=is_proven)
    return solution._replace(coef=coef, certificate=certificate)
