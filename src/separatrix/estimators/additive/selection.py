"""Each term's smoothness, and the pairs, are chosen in rounds that are also Newton steps.

A round takes one rough step under the present prior, and then moves the prior toward more evidence
(`solvers.additive.evidence`). Every few rounds, pairs are screened in the residuals, and those that
have come to nothing are dropped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.design.basis import ATOMS, BasisDesign
from separatrix.design.grid import Factors, Rows, tabulate
from separatrix.estimators.additive.copies import Copies
from separatrix.estimators.additive.jumps import find_jumps
from separatrix.estimators.additive.prior import COARSE, Component, Jumps, Pair, Priors, Side
from separatrix.estimators.additive.response import CLASSES, Response
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.softmax import hessian_diagonals
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import checkpoint
from separatrix.solvers.additive.evidence import better_scales, damped
from separatrix.solvers.additive.posterior import Posterior
from separatrix.solvers.additive.screening import Residuals, Screened, screen
from separatrix.solvers.newton.conjugate_gradient import conjugate_gradients, hessian_product
from separatrix.solvers.newton.line_search import search
from separatrix.solvers.problem import Point, Problem
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm

# The first scales are these shares of the variance that each term might explain.
_FIRST_SHARES = {"rough": 0.03, "smooth": 0.3, "straight": 0.3, "words": 3.0}
_USUAL_SHARE = 0.5
_LEAST_VARIANCE, _LEAST_DISPERSION = 1e-30, 1e-10
_MOST_VARIANCE = 2.0  # of a component, over that of the scores
_STALE = 0.2  # A posterior is formed anew once this share of the curvature has moved.
_MOST_PRODUCTS, _MOST_STEPS = 6, 10
_NEAR = 0.3  # This is a squared distance in standard errors, for each degree of freedom.
_PAIRS_AT_ONCE = 10
_MOST_SCREENED = 100  # columns
_SCREENED_ATOMS = 200  # in all, though each column has at least a few


class Sample(NamedTuple):
    rows: Rows
    y: Floats
    weights: Floats
    copies: Copies


def ridge_problem(
    design: Design, response: Response, y: Floats, weights: Floats, precisions: Floats
) -> Problem:
    penalty = ElasticNetPenalty(np.zeros(precisions.shape), precisions)
    return Problem(design, response.loss, y, weights, penalty)


class Selection:
    """This is the state of the search, for one response."""

    def __init__(self, priors: Priors, sample: Sample, response: Response) -> None:
        self.priors, self._sample, self.response = priors, sample, response
        self.prior = priors.with_pairs([])
        self._design = BasisDesign(self.prior.basis, sample.rows)
        self._y, self._weights = response.coded(sample.y, sample.weights, sample.rows.offsets)
        self.coef = np.zeros((self._design.width, response.loss.outputs))
        self.coef[-1] = response.loss.best_constant(self._y, self._weights)
        self.freedoms = np.zeros(self._design.n_features)  # Each atom uses so many degrees.
        self._design_effect, self._tried = 1.0, set[tuple[int, int]]()
        self._moves: dict[Component, float] = {}  # Each scale last moved by this logarithm.
        self._scores = self._design.multiply(self.coef)
        self._renew()
        self._weigh_noise()
        n_terms = len(priors.layout.terms)
        noise = self.dispersion * sample.weights.sum() / self._curvature.sum(axis=0).mean()
        shares = [_FIRST_SHARES.get(each.kind, _USUAL_SHARE) for each in self.prior.components]
        self.scales = np.array(shares) * noise / self._design_effect / n_terms

    @property
    def precisions(self) -> Floats:
        """These are the penalty's strengths, as a column that ends with the intercept's zero."""
        variances = np.maximum(self.scales @ self.prior.spectra, _LEAST_VARIANCE)
        return np.append(self.dispersion / variances, 0.0)[:, None]

    @property
    def _n_rows(self) -> float:
        return float(self._sample.weights.sum()) / self._design_effect

    @property
    def _gain(self) -> float:
        """Squared residuals are too small by this factor, for the freedom that the fit has used."""
        return 1 / max(1 - (1 + self.freedoms.sum()) / self._n_rows, 0.1)

    @property
    def _curvature(self) -> Floats:
        return hessian_diagonals(self._loss[2])

    def _slopes(self) -> Floats:
        loss, scores = self.response.loss, self._scores.copy()
        return self._design.loss_and_slopes(loss, self._y, self._weights, scores)[1]

    def _weigh_noise(self) -> None:
        """Estimate the dispersion, as the slopes' variance over their curvature."""
        slopes, counts = self._slopes(), self._sample.weights
        self.dispersion = self._design_effect = self._sample.copies.design_effect(slopes, counts)
        if self.response.family != CLASSES:
            ratio = (slopes[:, 0] ** 2 / counts).sum() / self._curvature.sum()
            self.dispersion *= max(ratio * self._gain, _LEAST_DISPERSION)

    def _renew(self) -> None:
        """Suit the loss and the labels to the present residuals, and forget the posterior."""
        rows, y, counts, _ = self._sample
        scores = self._scores[:, 0]
        # As in any kernel estimate, the band narrows as the rows grow many for each unknown.
        share = min(0.5, ((10 + self.freedoms.sum()) / self._n_rows) ** (1 / 3))
        self.response = self.response.rounded(y, counts, scores, share)
        self._y, self._weights = self.response.coded(y, counts, rows.offsets)
        self._y = self.response.tamed(self._y, self._weights, counts, scores, self._gain)
        self._loss = self._design.differentiate(
            self.response.loss, self._y, self._weights, self.coef
        )
        self.posterior: Posterior | None = None

    def run(self, rounds: int) -> None:
        self._renew()
        for _ in range(rounds):
            for _ in range(_MOST_STEPS):
                checkpoint()
                point, posterior, precisions = self._step()
                remainder = posterior(point.gradient)
                # Every atom would take what the fit has yet to do for a signal of its own.
                distance = np.vdot(remainder, point.gradient) / self.dispersion
                if is_near := distance <= _NEAR * (30 + self.freedoms.sum()):
                    break
            curvatures = posterior.leftover()[:-1]
            totals = curvatures + precisions
            self.freedoms = posterior.freedom * (curvatures / totals).sum(axis=1)
            if is_near:
                slopes = (point.coef - remainder)[:-1] * totals / posterior.freedom**0.5
                self._adapt(slopes, curvatures, posterior.information)

    def _step(self) -> tuple[Point, Posterior, Floats]:
        """Take a rough Newton step, and return its end with the posterior and the precisions."""
        design, precisions, curvature = self._design, self.precisions, self._loss[2]
        problem = ridge_problem(design, self.response, self._y, self._weights, precisions)
        point, posterior = problem.penalise(self.coef, self._loss), self.posterior
        if posterior and np.abs(curvature - self._formed_at).sum() < _STALE * curvature.sum():
            posterior.update(precisions)
        else:
            posterior = self.posterior = Posterior(design, curvature, precisions)
            self._formed_at: Floats = curvature
        multiply = hessian_product(design, curvature, problem.penalty.hessian_product)
        step, _ = conjugate_gradients(multiply, posterior, -point.gradient, 0.02, _MOST_PRODUCTS)
        point, _ = search(problem, point, step, problem.movement(step))
        assert point.loss
        self.coef, self._loss, self._scores = point.coef, point.loss, design.multiply(point.coef)
        self._weigh_noise()
        return point, posterior, precisions[:-1]

    def _adapt(self, slopes: Floats, curvatures: Floats, information: Floats) -> None:
        """Move the prior toward more evidence, given each atom's slope and curvature alone."""
        given = slopes / self.dispersion, curvatures / self.dispersion
        wanted = better_scales(self.scales, self.prior.spectra, self.prior.kinds, *given)
        last = np.array([self._moves.get(each, np.nan) for each in self.prior.components])
        moves = damped(np.log(wanted / self.scales), last)
        self._moves = dict(zip(self.prior.components, moves.tolist(), strict=True))
        # Terms that cancel one another can grow without limit, to fit the few rows that part them.
        sizes = self.prior.spectra @ (information[:-1] / information[-1]).mean(axis=1)
        spread = np.average(
            (self._scores - self.coef[-1]) ** 2, axis=0, weights=self._sample.weights
        )
        most = _MOST_VARIANCE * max(1.0, spread.max()) / (sizes + 1e-300)
        self.scales = np.minimum(self.scales * np.exp(moves), most)

    def finish(self) -> None:
        """Give the wild rows their real targets back, and coarsen the pairs that have no detail."""
        pairs = []
        for pair, table in zip(self.prior.pairs, self._tables(self.freedoms), strict=True):
            details = table[COARSE - 4 :].sum(), table[:, COARSE - 4 :].sum()
            first, second = (
                side if detail > 1 or self._is_level(side.line) else side._replace(places=COARSE)
                for side, detail in zip(pair, details, strict=True)
            )
            pairs.append((first, second))
        self._set_pairs(pairs, range(len(pairs)), [])
        self.coef[:-1][self.scales @ self.prior.spectra == 0] = 0
        self._y, self._weights = self.response.coded(*self._sample[1:3], self._sample.rows.offsets)
        self._weigh_noise()

    def error(self) -> float:
        """Estimate the mean absolute error on new rows, which few wild ones cannot decide."""
        if 1 + self.freedoms.sum() > 0.9 * self._n_rows:
            return np.inf  # It passes through nearly every row, so its residuals say nothing.
        rows, y, counts, _ = self._sample
        factor, shift = self.response.to_scale()
        scores = factor * self._scores[:, 0] + shift + (0 if rows.offsets is None else rows.offsets)
        return float(
            np.average(np.abs(y - self.response.means(scores)), weights=counts) * self._gain
        )

    def adopt(self, scales: dict[Component, float]) -> None:
        """Take the scales that a fit to similar rows chose."""
        own = zip(self.prior.components, self.scales, strict=True)
        self.scales = np.array([scales.get(component, scale) for component, scale in own])

    def _is_level(self, line: int) -> bool:
        return isinstance(self.priors.layout.lines[line], LevelTerm)

    def _tables(self, values: Floats) -> Floats:
        """Return the surfaces' part of an array over the atoms, by surface and each axis's atom."""
        own = values[self.prior.basis.plain.stop : self._design.n_features]
        return own.reshape(-1, ATOMS, ATOMS, *values.shape[1:])

    def _set_pairs(self, pairs: list[Pair], kept: Sequence[int], scales: Sequence[float]) -> None:
        """The pairs are those that are kept, and then new ones with these scales."""
        n_single, n_old = self.prior.basis.plain.stop, len(self.prior.pairs)
        own, of_pairs = np.split(self.scales, [len(self.scales) - 2 * n_old])
        self.scales = np.r_[own, of_pairs.reshape(-1, 2)[list(kept)].ravel(), scales]

        def carried(values: Floats) -> Floats:
            tables = np.zeros((len(pairs), ATOMS, ATOMS, *values.shape[1:]))
            tables[: len(kept)] = self._tables(values)[list(kept)]
            flat = tables.reshape(-1, *values.shape[1:])
            return np.concatenate([values[:n_single], flat, values[self._design.n_features :]])

        self.coef, self.freedoms = carried(self.coef), carried(self.freedoms)
        self.prior = self.priors.with_pairs(pairs)
        self._design = BasisDesign(self.prior.basis, self._sample.rows)
        self._tried |= {(first.line, second.line) for first, second in pairs}

    def add_pairs(self, lines: Sequence[tuple[int, int]]) -> None:
        """Add these pairs, whatever the evidence for them."""
        old, scale = self.prior.pairs, 100 * self.dispersion / self._curvature.sum(axis=0).mean()
        new = [(Side(first), Side(second)) for first, second in lines]
        self._set_pairs(old + new, range(len(old)), [0.1 * scale, scale] * len(new))

    def revise_pairs(self, most: int) -> bool:
        """Drop idle pairs, add promising ones up to `most`, and return whether any was added."""
        old = self.prior.pairs
        # Two flags have a single atom between them, which can never use a whole degree of freedom.
        least = np.minimum(1, self._tables(self.prior.spectra.sum(axis=0) > 0).sum(axis=(1, 2)) / 2)
        kept = np.flatnonzero(self._tables(self.freedoms).sum(axis=(1, 2)) > least).tolist()
        found = self._screen(len(kept), min(_PAIRS_AT_ONCE, most - len(kept)))
        if found or len(kept) < len(old):
            pairs = [old[k] for k in kept] + [(Side(a), Side(b)) for a, b, *_ in found]
            shares = [(0.7, 0.7) if each.is_rough else (0.02, 1.0) for each in found]
            scales = np.reshape(shares, (-1, 2)) * np.reshape(
                [each.scale for each in found], (-1, 1)
            )
            self._set_pairs(pairs, kept, scales.ravel().tolist())
        return bool(found)

    def _residuals(self) -> Residuals:
        slopes, curvature = self._slopes() / self.dispersion, self._curvature / self.dispersion
        # Half of the variance is the model's, and half what the rows show, in case it is uneven.
        shown = slopes**2 * self._design_effect / self._sample.weights[:, None]
        return Residuals(slopes, curvature, (curvature + shown) / 2)

    def jumps(self) -> Jumps:
        """Return the jumps that the residuals show between the knots of curves."""
        lines, residuals = self.priors.layout.lines, self._residuals()
        found = {
            line.column: find_jumps(line.knots, positions, residuals, 1 + self._n_rows * len(lines))
            for line, positions in zip(lines, self._sample.rows.positions, strict=True)
            if isinstance(line, CurveTerm)
        }
        return {column: own for column, own in found.items() if len(own)}

    def _screen(self, n_found: int, most: int) -> list[Screened]:
        priors, (rows, _, counts, _) = self.priors, self._sample
        if most < 1 or len(priors.atoms) < 2:
            return []
        # Of very many columns, those that matter alone are the likeliest to matter together.
        used = np.add.reduceat(self.freedoms[: priors.first_atoms[-1]], priors.first_atoms[:-1])
        lines = np.sort(np.argsort(-used, kind="stable")[:_MOST_SCREENED]).tolist()
        count = max(6, int(_SCREENED_ATOMS / len(lines) / self.coef.shape[1] ** 0.3))
        owners, heights, frequencies = [], [], []
        for k, line in enumerate(lines):
            axis, atoms, own = priors.axis(Side(line))
            own = own[np.isfinite(own)][: max(count, 12 * self._is_level(line))]
            places, grid = np.append(axis.places, 0), np.arange(atoms.shape[1])
            heights += [np.interp(places, grid, atom) for atom in atoms[: len(own)]]
            owners += [k] * len(own)
            frequencies += own.tolist()
        values = np.empty((len(owners), len(counts)), np.float32)
        tabulate(Factors.of([lines[k] for k in owners], heights), rows.positions, values)
        is_open = np.array([[a < b and (a, b) not in self._tried for b in lines] for a in lines])
        given = np.array(owners, np.intp), np.array(frequencies), self._residuals()
        found = screen(values, *given, is_open, n_found, most)
        return [each._replace(first=lines[each.first], second=lines[each.second]) for each in found]
