"""A path solves a problem under many multiples of its penalty, each starting from the last."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from separatrix.objective.elastic_net import Box
from separatrix.runtime.arrays import Floats
from separatrix.solvers.dispatch import solve
from separatrix.solvers.dispatch.squares import Descent, lasso_start
from separatrix.solvers.problem import AMPLE_ITERATIONS, Problem, Stopping, Stretch, WarmStart
from separatrix.solvers.quadratic.continuation import continue_path


def fit_path(
    problem: Problem, factors: Floats, stopping: Stopping, start: WarmStart | None = None
) -> Iterator[Stretch]:
    """Yield the solutions under each factor times the problem's penalty, a stretch at a time."""
    start = start or lasso_start(problem)
    while len(factors):
        stretch, is_ample = None, stopping.max_iterations >= AMPLE_ITERATIONS
        if is_ample and start and isinstance(start.state, Descent) and (gram := start.state.gram):
            stretch = continue_path(gram, problem.elastic_net, factors, start, stopping.tolerance)
        if stretch is None:
            scaled = replace(problem, penalty=problem.penalty.scaled(factors[0]))
            found = solve(scaled, stopping, start)
            gaps, steps = np.array([scaled.absolute_gap(found)]), [found.certificate.iterations]
            stretch = Stretch(found.coef[None], gaps, np.array(steps), found)
        yield stretch
        start, factors = WarmStart.after(stretch.last, start), factors[len(stretch.coefs) :]


def factor_grid(problem: Problem, asked: ArrayLike | Integral, eps: float, name: str) -> Floats:
    """Return the listed factors on the problem's penalty, or as many as asked, in falling order."""
    if not isinstance(asked, Integral):
        factors = np.sort(np.ravel(asked).astype(np.float64))[::-1].copy()
        if not (len(factors) and np.isfinite(factors).all() and factors[-1] >= 0):
            raise ValueError(f"{name} must be a count, or a list of positive numbers.")
        return factors
    if not problem.elastic_net.l1.any():
        raise ValueError(
            f"With no L1 part no penalty makes every coefficient zero: list the {name}."
        )
    if not (int(asked) > 0 and 0 < eps <= 1):
        raise ValueError(f"A grid needs a positive count and eps in (0, 1]; got {asked} and {eps}.")
    top = _zeroing_factor(problem)
    return np.geomspace(top, top * eps, int(asked)) if top > 1e-15 else np.full(int(asked), 1e-15)


def _zeroing_factor(problem: Problem) -> float:
    """Return the least factor on the penalty that keeps the penalised coefficients at rest."""
    penalty, coef = problem.elastic_net, problem.constant_model()
    is_penalised = penalty.l1[:, 0] > 0
    if not is_penalised[: problem.design.n_features].all() or coef[is_penalised].any():
        # Hold those at rest, and fit the free ones.
        low, high = penalty.bounds
        box = Box(*(np.where(is_penalised, coef[:, 0], each) for each in (low, high)))
        held = replace(problem, penalty=replace(penalty, box=box))
        coef = solve(held, Stopping(1e-14, 100)).coef
    gradient = problem.evaluate(coef).gradient - penalty.hessian_product(coef)
    return float(penalty.violation(gradient)[is_penalised].max()) * (1 + 1e-12)
