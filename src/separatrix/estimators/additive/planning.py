"""A plan is all that the rows decide before the final fit: the terms, the family and the prior.

A prior does not depend on the number of rows, so a sample can choose it for any number.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.design.grid import Rows
from separatrix.estimators.additive.copies import Copies
from separatrix.estimators.additive.monotone import constrain
from separatrix.estimators.additive.prior import Component, Jumps, Prior, Priors
from separatrix.estimators.additive.response import CLASSES, Response
from separatrix.estimators.additive.selection import Sample, Selection
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.threads import in_parallel
from separatrix.solvers.additive.fixed import Constraints
from separatrix.solvers.additive.posterior import Posterior
from separatrix.terms.base import Term
from separatrix.terms.cells import Cells
from separatrix.terms.curves import CurveTerm
from separatrix.terms.layout import Layout, key_of
from separatrix.terms.numbers import NumberTerm
from separatrix.terms.pairs import Line

_SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 10**6, 20_000, 50_000
_SCREENINGS = 4

Key = tuple[str, str]  # A line has a column, and perhaps a part of the calendar.


class Wishes(NamedTuple):
    """The user asks these of the terms."""

    pairs: int | list[tuple[str, str]]  # the most to find, or the only ones to have
    signs: dict[str, int]  # of the monotone columns


class Smoothness(NamedTuple):
    """A fit to similar rows can start from these choices."""

    family: str
    pairs: list[tuple[Key, Key]]
    scales: dict[Component, float]
    jumps: Jumps


class Plan(NamedTuple):
    priors: Priors
    prior: Prior
    response: Response
    precisions: Floats
    dispersion: float
    start: Floats
    constraints: Constraints | None
    degrees_of_freedom: float
    smoothness: Smoothness


def with_curves(
    terms: Sequence[Term], cells: Cells, rows: Indices, weights: Floats, timed: Sequence[str]
) -> list[Term]:
    """Return a linear model's terms with curves for its numbers. Times keep their trends too."""

    def curved(term: Term) -> Iterator[Term]:
        if not isinstance(term, NumberTerm):
            yield term
            return
        values = cells.numbers(term.source, rows)
        if term.scale and (term.is_date or term.column in timed):
            yield term
            curve = CurveTerm.learn(replace(term, has_flag=False), values, weights)
            yield replace(curve, has_trend=True)
        else:
            yield CurveTerm.learn(term, values, weights)

    return [each for term in terms if term.width for each in curved(term)]


def sample_of(rows: Rows, y: Floats, weights: Floats, has_classes: bool) -> Sample:
    """Draw the rows that choose the prior. Leaving rare classes whole moves only the intercept."""
    size = np.clip(_SAMPLE_CELLS / (1 + len(rows.positions)), _FEWEST_ROWS, _MOST_ROWS)
    if len(y) > size:
        strata = y.astype(np.intp) if has_classes else np.zeros(len(y), np.intp)
        sizes = np.bincount(strata)
        most = size / len(sizes)
        for _ in range(20):
            most *= size / np.minimum(sizes, most).sum()
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(y)) * sizes[strata] < most)
        rows, y, weights = rows.take(drawn), y[drawn], weights[drawn]
    return Sample(rows, y, weights, Copies(rows, y))


class Ground(NamedTuple):
    """A plan is made for these rows. `positions` reads them along any line."""

    layout: Layout
    rows: Rows
    y: Floats
    weights: Floats
    positions: Callable[[Line], Floats]

    def prepared(self, jumps: Jumps, has_classes: bool) -> tuple[Priors, Sample]:
        """Give the curves knots at these jumps, and move the rows' positions to suit, in place."""
        changed: dict[Term, Term] = {}
        for line, own in zip(self.layout.lines, self.rows.positions, strict=True):
            if isinstance(line, CurveTerm) and line.column in jumps:
                changed[line] = curve = replace(
                    line, knots=np.union1d(line.knots, jumps[line.column])
                )
                own[:] = self.positions(curve)
        layout = Layout([changed.get(term, term) for term in self.layout.terms])
        sample = sample_of(self.rows, self.y, self.weights, has_classes)
        return Priors(layout, self.rows, self.weights, jumps), sample


def plan_fit(
    ground: Ground, responses: list[Response], wishes: Wishes, start: Smoothness | None
) -> tuple[Plan, Posterior | None]:
    """Choose the response, the pairs and the smoothness. Return any posterior for all the rows."""
    lines = {key_of(line): k for k, line in enumerate(ground.layout.lines)}
    signs = {_monotone(ground.layout, lines, column): sign for column, sign in wishes.signs.items()}
    most, named = (wishes.pairs, []) if isinstance(wishes.pairs, int) else (0, wishes.pairs)
    asked = [*dict.fromkeys(_pair(lines, *pair) for pair in named)]
    has_classes = responses[0].family == CLASSES
    if start and (same := [each for each in responses if each.family == start.family]):
        priors, sample = ground.prepared(start.jumps, has_classes)
        selection, screenings = Selection(priors, sample, same[0]), 1
        found = [(lines[a], lines[b]) for a, b in start.pairs if a in lines and b in lines]
        selection.add_pairs(asked or found)
        selection.adopt(start.scales)
        selection.run(1)
    else:
        priors, sample = ground.prepared({}, has_classes)
        tried = in_parallel(partial(_with_own_terms, priors, sample), responses)
        selection = min(tried, key=Selection.error) if tried[1:] else tried[0]
        if jumps := selection.jumps():
            priors, sample = ground.prepared(jumps, has_classes)
            selection = _with_own_terms(priors, sample, selection.response)
        screenings = _SCREENINGS
        if asked:
            selection.add_pairs(asked)
            selection.run(3)
            selection.run(3)
    for _ in range(screenings if most else 0):
        if not selection.revise_pairs(most):
            break
        selection.run(3)
        if len(selection.prior.pairs) == most:
            break
    selection.run(2)
    selection.finish()
    return _plan_of(selection, signs), selection.posterior if sample.rows is ground.rows else None


def _with_own_terms(priors: Priors, sample: Sample, response: Response) -> Selection:
    selection = Selection(priors, sample, response)
    selection.run(2)
    selection.run(4)
    return selection


def _plan_of(selection: Selection, signs: dict[int, int]) -> Plan:
    priors, prior, response = selection.priors, selection.prior, selection.response
    precisions, coef = selection.precisions, selection.coef
    constraints = constrain(priors, prior, signs, precisions, coef) if signs else None
    pairs = [(key_of(pair.first.term), key_of(pair.second.term)) for pair in prior.layout.pairs]
    scales = dict(zip(prior.components, selection.scales.tolist(), strict=True))
    freedom, smoothness = (
        float(selection.freedoms.sum()),
        Smoothness(response.family, pairs, scales, priors.jumps),
    )
    return Plan(
        priors,
        prior,
        response,
        precisions,
        selection.dispersion,
        coef,
        constraints,
        freedom,
        smoothness,
    )


def _monotone(layout: Layout, lines: dict[Key, int], column: str) -> int:
    line = layout.lines[lines[column, ""]] if (column, "") in lines else None
    if not isinstance(line, CurveTerm) or line.has_trend:
        raise ValueError(
            f"Only a number can be increasing or decreasing, and {column!r} is not one."
        )
    return lines[column, ""]


def _pair(lines: dict[Key, int], one: str, other: str) -> tuple[int, int]:
    for column in (one, other):
        if (column, "") not in lines:
            raise ValueError(
                f"A pair needs numbers, dates or categories that vary: {column!r} is none."
            )
    if one == other:
        raise ValueError(f"A pair needs two columns, but names {one!r} twice.")
    first, second = sorted([lines[one, ""], lines[other, ""]])
    return first, second
