"""A plan is carried out on all of the rows, in memory or on a cluster."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from scipy import sparse

from separatrix.design import Design
from separatrix.design.basis import BasisDesign
from separatrix.design.grid import SIDE, Rows, grid_sums
from separatrix.design.partitioned import PartitionedDesign, PartitionedShape
from separatrix.estimators.additive.fitted import BasisModel
from separatrix.estimators.additive.planning import Plan
from separatrix.estimators.additive.response import CLASSES
from separatrix.estimators.additive.selection import ridge_problem
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.deferred import each, total
from separatrix.solvers.additive.fixed import solve_fixed
from separatrix.solvers.additive.posterior import Posterior
from separatrix.solvers.problem import Stopping
from separatrix.terms.base import by_term, feature_matrix
from separatrix.terms.cells import Cells
from separatrix.terms.curves import CurveTerm
from separatrix.terms.layout import Heights, Layout
from separatrix.terms.numbers import NumberTerm

_IMPORTANCE_ROWS = 10_000

Data = tuple[Rows, Floats, Floats]  # These are the rows, their targets and their weights.


def carry_out(
    plan: Plan,
    model: BasisModel,
    given: Data,
    stopping: Stopping,
    extent: PartitionedShape | None = None,
    known: Posterior | None = None,
) -> Posterior:
    """Set the model's coefficients. With an extent, the rows, targets and weights are deferred."""
    (rows, y, weights), layout, basis, response = (
        given,
        plan.prior.layout,
        plan.prior.basis,
        plan.response,
    )
    design: Design = each(BasisDesign, basis, rows)
    if extent:
        design = PartitionedDesign(design.deferred, extent, True, None, basis.max_abs)
    coded = each(response.coded, y, weights, each(attrgetter("offsets"), rows))
    problem = ridge_problem(design, response, coded[0], coded[1], plan.precisions)
    solution, posterior = solve_fixed(problem, plan.start, plan.constraints, stopping, known)
    coef, (factor, shift) = solution.coef, response.to_scale()
    model.coef_ = layout.coefficients(Heights(*basis.heights(factor * coef)))
    model.intercept_ = factor * coef[-1] + shift
    model.certificate_, model.n_features_in_ = solution.certificate, model.coef_.shape[1]
    model.degrees_of_freedom_, model.limits_ = plan.degrees_of_freedom, (-np.inf, np.inf)
    if response.family != CLASSES:
        model.coef_, model.intercept_ = model.coef_[0], float(model.intercept_[0])
        model.family_ = response.family
        if not response.has_log_link and y.min() >= 0:
            model.limits_ = 0.0, np.inf
        # Extremes that never met in training multiply to absurd means. Time may bring new highs.
        has_trend = any(isinstance(term, NumberTerm) for term in layout.plain)
        if response.has_log_link and not (has_trend or layout.exposure):
            highest = min(design.multiply(coef).max() + shift, np.log(y.max()))
            model.limits_ = -np.inf, float(highest)
    return posterior


def describe(
    plan: Plan, model: BasisModel, rows: Rows, weights: Floats, posterior: Posterior
) -> None:
    """Set the features' moments, and the shares and errors of the columns' own terms."""
    layout, priors = plan.prior.layout, plan.priors
    sums, squares = total(_moments, layout, rows, weights) / weights.sum()
    model.feature_means_, model.feature_spreads_ = sums, np.sqrt((squares - sums**2).clip(0))
    scale = plan.dispersion * plan.response.to_scale()[0] ** 2
    errors = [np.sqrt(scale * own) for own in posterior.variances([*_heights(plan)])]
    numbers = [layout.lines.index(term) if term in layout.lines else -1 for term in layout.terms]
    model.shares_ = [[*priors.shares, np.empty(0)][k] for k in numbers]
    model.errors_ = [[*errors, np.empty((posterior.outputs, 0))][k] for k in numbers]


def _moments(layout: Layout, rows: Rows, weights: Floats) -> Floats:
    """Return the features' weighted sums, and the sums of their squares."""
    found = []
    for power in (1, 2):
        lines, surfaces, plain = grid_sums(layout.grid, rows, weights[:, None], power == 2)
        found.append(layout.coefficients(Heights(lines, surfaces[..., :SIDE, :SIDE], plain))[0])
        if rows.offsets is not None:
            found[-1][model_offset(layout)] = weights @ rows.offsets**power
    return np.array(found)


def model_offset(layout: Layout) -> int | None:
    """Return the position of any exposure's feature."""
    if layout.exposure is None:
        return None
    return sum(term.width for term in layout.terms[: layout.terms.index(layout.exposure)])


def _heights(plan: Plan) -> Iterator[tuple[Indices, sparse.csr_array, Floats]]:
    """Yield each line's atoms, with that of any trend, their heights, and the rows' shares."""
    priors, layout = plan.priors, plan.prior.layout
    ends = plan.prior.basis.plain.start + np.cumsum([0, *(term.width for term in layout.plain)])
    firsts = {term.column: first for term, first in zip(layout.plain, ends, strict=False)}
    for k, line in enumerate(layout.lines):
        atoms, heights = np.arange(*priors.first_atoms[k : k + 2]), priors.atoms[k].heights[:, :-1]
        if isinstance(line, CurveTerm) and line.has_trend:
            trend = (line.knots - line.line.mean) * line.line.slope
            atoms, heights = (
                np.r_[atoms, firsts[line.column]],
                sparse.vstack([heights, trend[None]], "csr"),
            )
        yield atoms, heights, priors.shares[k]


def importances(
    layout: Layout, coef: Floats, cells: Cells, rows: Indices, weights: Floats
) -> Floats:
    """Return the standard deviation of each term's share of the scores. An exposure's is zero."""
    drawn = np.random.default_rng(0).random(len(rows)) * len(rows) < _IMPORTANCE_ROWS
    rows, shares, found = rows[drawn], weights[drawn] / weights[drawn].sum(), []
    for term, own in by_term(layout.terms, np.atleast_2d(coef).T):
        scores = feature_matrix([term], cells, rows) @ own
        variance = (shares @ (scores - shares @ scores) ** 2).mean()
        found.append(np.sqrt(variance) * (term is not layout.exposure))
    return np.array(found)
