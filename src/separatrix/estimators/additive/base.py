"""An additive estimator plans a fit and carries it out, for its own X or for a table's terms."""

from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._compat.sklearn import StrOptions
from separatrix.design.grid import Rows
from separatrix.design.partitioned import PartitionedShape
from separatrix.estimators.additive import final
from separatrix.estimators.additive.bands import cautious_precisions
from separatrix.estimators.additive.cells import ArrayCells, column_names
from separatrix.estimators.additive.copies import merged
from separatrix.estimators.additive.fitted import BasisModel
from separatrix.estimators.additive.planning import (
    Ground,
    Plan,
    Smoothness,
    Wishes,
    plan_fit,
    with_curves,
)
from separatrix.estimators.additive.response import Response
from separatrix.estimators.base import param, validation
from separatrix.estimators.base.constraints import position_of
from separatrix.estimators.base.labels import check_weights
from separatrix.estimators.base.monitor import Monitor, warn_unconverged, why_short
from separatrix.estimators.base.path import Given, Weights
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.solvers.additive.posterior import Posterior
from separatrix.solvers.problem import Certificate, Stopping
from separatrix.terms.base import Term, feature_matrix
from separatrix.terms.cells import Cells
from separatrix.terms.layout import Layout

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_SURFACES = 40, 10, 200
_ROUGHLY = Stopping(1e-3, 30)

Column = int | str
Columns = Annotated[Sequence[Column] | Column, "array-like", str, Integral]
Pairs = Annotated[
    str | int | Sequence[tuple[Column, Column]],
    StrOptions({"auto"}),
    validation.COUNT,
    "array-like",
]


class Training(NamedTuple):
    """These are a linear model's terms, and the rows that have weight."""

    terms: list[Term]
    cells: Cells
    rows: Indices
    y: Array  # numbers, or classes
    weights: Floats
    timed: Sequence[str] = ()  # These columns of numbers are times, and so keep a trend.


@param.define
class AdditiveModel(BaseEstimator):
    pairs: Pairs = "auto"
    increasing: Columns = ()
    decreasing: Columns = ()
    categorical: Columns = ()
    tol: param.NonNegative = 1e-7
    max_iter: param.Count = 200
    verbose: param.Verbose = 0
    n_jobs: param.Jobs = None

    # A subclass says what its targets are.

    def _targets(self, y: ArrayLike, weights: Floats) -> tuple[Array, Floats]:
        """Return the checked targets, and the weights that they are fitted with."""
        raise NotImplementedError

    def _inner(self, layout: Layout, y: Array) -> tuple[BasisModel, Floats]:
        """Return the estimator that will hold the fit, and the targets as numbers."""
        raise NotImplementedError

    def _responses(self, rows: Rows, y: Floats, weights: Floats) -> list[Response]:
        raise NotImplementedError

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> Self:
        """Choose the pairs and each term's smoothness, and fit to the optimum for those.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            It may have missing values, and columns of words, categories and dates.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            Whole numbers count repeats of the rows. Of other weights, only the proportions matter.
        """
        with validation.fit_context(self):
            cells = ArrayCells(self, X, fitting=True)
            given = check_weights(sample_weight, cells.n_rows)
            given = given / given[given > 0].mean() if (given % 1).any() else given
            targets, weights = self._targets(y, given)
            rows, exposure = np.flatnonzero(weights), getattr(self, "exposure", None)
            exposure = None if exposure is None else self._name("exposure", exposure)
            terms = [*cells.terms(rows, given[rows], self._names("categorical"), exposure)]
            training = Training(terms, cells, rows, targets[rows], weights[rows])
            self.fit_terms(training, given=Given(X, y, sample_weight))
        return self

    def fit_terms(
        self, training: Training, start: Smoothness | None = None, given: Given | None = None
    ) -> Plan:
        """Fit to the columns of a linear model's terms, and return what was chosen for them."""
        plan, data, inner, known = self._plan(training, start)
        self.carry_out(plan, inner, data, known=known, given=given)
        own = training.cells, training.rows, training.weights
        inner.importances_ = final.importances(plan.prior.layout, inner.coef_, *own)
        self.terms_, self.estimator_ = plan.prior.layout.terms, inner
        return plan

    def try_terms(self, training: Training) -> tuple[Plan, BasisModel]:
        """Return a plan, and a fit that is only good enough to be scored on other rows."""
        plan, data, inner, known = self._plan(training)
        final.carry_out(plan, inner, data, _ROUGHLY, known=known)
        return plan, inner

    def _plan(
        self, training: Training, start: Smoothness | None = None
    ) -> tuple[Plan, final.Data, BasisModel, Posterior | None]:
        """Return a plan, its rows, an estimator to hold the fit, and any posterior for all rows."""
        terms, cells, numbers, targets, weights, timed = training
        monotone = self._names("increasing") + self._names("decreasing")
        timed = [name for name in timed if name not in monotone]
        layout = Layout(with_curves(terms, cells, numbers, weights, timed))
        if not (layout.lines or layout.plain):
            raise ValueError("No column has a value common enough to learn from.")
        inner, y = self._inner(layout, targets)
        rows, numbers, y, weights = merged(layout.read(cells, numbers), numbers, y, weights)
        responses = self._responses(rows, y, weights)
        wishes = self._wishes(responses[0].loss.outputs)
        if wishes.signs and responses[0].loss.outputs > 1:
            raise ValueError("increasing and decreasing need two classes, or a number to predict.")
        ground = Ground(layout, rows, y, weights, lambda line: line.positions(cells, numbers))
        plan, known = plan_fit(ground, responses, wishes, start)
        return plan, (rows, y, weights), inner, known

    def carry_out(
        self,
        plan: Plan,
        inner: BasisModel,
        data: final.Data,
        extent: PartitionedShape | None = None,
        known: Posterior | None = None,
        given: Given | None = None,
    ) -> None:
        """Fit `inner` to these rows, targets and weights, which an extent marks as partitioned."""
        with Monitor(self, self.tol, given or Given(np.empty((0, 0)), None)) as monitor:
            stopping = monitor.stopping(self.tol, self.max_iter)
            posterior = final.carry_out(plan, inner, data, stopping, extent, known)
            monitor.finish(inner.certificate_.iterations, inner.certificate_.gap)
        posterior.update(cautious_precisions(plan, posterior.information))
        final.describe(plan, inner, data[0], data[2], posterior)
        if not inner.certificate_.converged:
            limits = self.tol, self.max_iter
            warn_unconverged(self, why_short(inner.certificate_, *limits, "allow fewer pairs"))

    def _name(self, parameter: str, column: Column) -> str:
        """Return a column's name. A table gives no X, and has checked its names already."""
        if not hasattr(self, "n_features_in_"):
            return str(column)
        return column_names(self)[position_of(self, parameter, column)]

    def _names(self, parameter: str) -> list[str]:
        given = getattr(self, parameter)
        return [self._name(parameter, each) for each in (given if np.ndim(given) else [given])]

    def _wishes(self, outputs: int) -> Wishes:
        rising, falling = self._names("increasing"), self._names("decreasing")
        if both := [name for name in rising if name in falling]:
            raise ValueError(f"Column {both[0]!r} cannot be both increasing and decreasing.")
        signs = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
        if isinstance(self.pairs, str | int | Integral):
            # Each class has a surface of its own, to be fitted and to be read.
            usual = min(_MOST_PAIRS, max(_FEWEST_PAIRS, _MOST_SURFACES // outputs))
            return Wishes(usual if self.pairs == "auto" else int(self.pairs), signs)
        if any(np.shape(pair) != (2,) for pair in self.pairs):
            raise ValueError(
                f"pairs must be 'auto', a count, or a list of pairs; got {self.pairs}."
            )
        return Wishes(
            [(self._name("pairs", a), self._name("pairs", b)) for a, b in self.pairs], signs
        )

    def _cells(self, X: MatrixLike) -> ArrayCells:
        check_is_fitted(self, "estimator_")
        return ArrayCells(self, X, fitting=False)

    def _scores(self, X: MatrixLike) -> Floats:
        cells = self._cells(X)
        return self.estimator_.scores_of(self.terms_, cells, np.arange(cells.n_rows), self.n_jobs)

    def features(self, X: MatrixLike) -> Matrix:
        """Return the rows encoded as `estimator_` takes them."""
        cells = self._cells(X)
        return feature_matrix(self.terms_, cells, np.arange(cells.n_rows))

    @property
    def certificate_(self) -> Certificate:
        return self.estimator_.certificate_

    @property
    def n_iter_(self) -> int:
        return self.certificate_.iterations

    @property
    def pairs_(self) -> list[tuple[str, ...]]:
        return [pair.columns for pair in Layout(self.terms_).pairs]

    @property
    def feature_importances_(self) -> Floats:
        found = dict.fromkeys(column_names(self), 0.0)
        for term, importance in zip(self.terms_, self.estimator_.importances_, strict=True):
            for column in term.columns:
                found[column] += importance**2 / len(term.columns)
        return np.sqrt([*found.values()])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
