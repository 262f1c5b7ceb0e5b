"""Linear models that minimise a loss plus a penalty, which a subclass need only name."""

from typing import NamedTuple

import numpy as np

from separatrix.design import Design
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import Labels, check_labels, check_numbers, check_weights
from separatrix.estimators.base.linear_model import (
    BaseLinearModel,
    LinearClassifier,
    LinearRegressor,
)
from separatrix.estimators.base.monitor import Attributes, Monitor, warn_unconverged, why_short
from separatrix.estimators.base.partitioned import partitioned_classes, partitioned_numbers
from separatrix.estimators.base.path import Given, WeightedEstimator
from separatrix.estimators.base.validation import check_features, checked_design
from separatrix.estimators.base.weightless import CONSTANT, for_every_class
from separatrix.objective.loss import Loss
from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import is_partitioned_input
from separatrix.solvers.dispatch import solve
from separatrix.solvers.problem import (
    AMPLE_ITERATIONS,
    Problem,
    Solution,
    Stopping,
    WarmStart,
    worst,
)

Starts = list[WarmStart | None]


class Training(NamedTuple):
    """The checked rows that have weight."""

    given: Given
    design: Design
    weights: Floats
    targets: list[tuple[Floats, Floats]]  # the labels and weights of each independent model
    rows: Indices | None  # their numbers in X, unless it is partitioned
    labels: Labels | None = None


@param.define
class ConvexModel(BaseLinearModel, WeightedEstimator[Training, Starts]):
    """A model whose subclass states the loss and the penalty, and has a parameter `tol`."""

    fit_intercept: bool = True
    max_iter: param.Count = 1000
    verbose: param.Verbose = 0

    _fits_partitions = True
    _remedy = "lower C"  # what to try if a fit falls short

    def _loss(self, training: Training) -> Loss:
        raise NotImplementedError

    def _penalty(self, training: Training) -> Penalty:
        raise NotImplementedError

    def _tolerance(self) -> float:
        return float(self.tol)

    def _is_centred(self) -> bool:
        """Return whether a free intercept will absorb a shift of the columns."""
        return bool(self.fit_intercept)

    def _problems(self, training: Training) -> list[Problem]:
        loss, penalty = self._loss(training), self._penalty(training)
        return [Problem(training.design, loss, *each, penalty) for each in training.targets]

    def _first_starts(self, training: Training, problems: list[Problem]) -> Starts:
        has_all_classes = training.labels is None or training.labels.has_weight.all()
        if getattr(self, "warm_start", False) and has_all_classes:
            last = self._last_coef(training.design, len(problems) * problems[0].loss.outputs)
            if last is not None:
                return [WarmStart(each.copy()) for each in np.hsplit(last, len(problems))]
        return [None] * len(problems)

    def _minimise(self, problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
        return solve(problem, stopping, start)

    def _fit(self, training: Training, starts: Starts | None) -> Starts | None:
        problems, means = self._problems(training), training.design.means(training.weights)
        # A fit that may stop short, or have no optimum, would depend on where the path had been.
        if not starts or self.max_iter < AMPLE_ITERATIONS or problems[0].penalty.is_absent:
            starts = self._first_starts(training, problems)
        with Monitor(self, self._tolerance(), training.given) as monitor:
            solutions = self._solve(training, problems, starts, monitor)
            self.certificate_ = worst([solution.certificate for solution in solutions])
            self.feature_means_ = means()
            self._store(training, solutions)
            monitor.finish(self.certificate_.iterations, self.certificate_.gap)
        self._warn_of_shortfalls(training, problems, solutions)
        return [WarmStart.after(*each) for each in zip(solutions, starts, strict=True)]

    def _solve(
        self, training: Training, problems: list[Problem], starts: Starts, monitor: Monitor
    ) -> list[Solution]:
        """Solve each problem, and set the coefficients."""
        design, outputs = training.design, problems[0].loss.outputs
        coef = np.zeros((design.width, outputs * len(problems)))

        def solve_one(k: int) -> Solution:
            own = slice(k * outputs, (k + 1) * outputs)

            def so_far(latest: Floats) -> Attributes:
                coef[:, own] = latest
                return self._attributes(training, problems[0], coef)

            stopping = monitor.stopping(self._tolerance(), self.max_iter, so_far)
            solution = self._minimise(problems[k], stopping, starts[k])
            coef[:, own] = solution.coef
            return solution

        # Side by side they need no merging, but small ones would only queue for the interpreter.
        is_large = design.pass_seconds(outputs) > 3e-4 and len(problems) > 3
        threads = np.inf if is_large and not problems[0].is_partitioned else 1
        solutions = monitor.each(solve_one, len(problems), threads)
        self.__dict__.update(self._attributes(training, problems[0], coef))
        return solutions

    def _attributes(self, training: Training, problem: Problem, coef: Floats) -> Attributes:
        """Return `coef_` and `intercept_`, given the problems' coefficients side by side."""
        design, raw = training.design, training.design.to_raw(coef)
        intercept = raw[-1].copy() if design.intercept else np.zeros(raw.shape[1])
        if problem.loss.outputs > 1 and problem.has_free_intercept:
            intercept -= intercept.mean()  # Only their differences are determined.
        return {"coef_": raw[: design.n_features].T.copy(), "intercept_": intercept}

    def _store(self, training: Training, solutions: list[Solution]) -> None:
        """Set any other fitted attributes."""
        self.n_iter_: int | Array = self.certificate_.iterations

    def _warn_of_shortfalls(
        self, training: Training, problems: list[Problem], solutions: list[Solution]
    ) -> None:
        if not self.certificate_.converged:
            limits = self._tolerance(), self.max_iter
            warn_unconverged(self, why_short(self.certificate_, *limits, self._remedy))


class ConvexClassifier(LinearClassifier, ConvexModel):
    """A classifier made of one joint model, or of one binary model for each class."""

    def _targets(self, labels: Labels) -> list[tuple[Floats, Floats]]:
        """Return the labels and weights of each independent model."""
        raise NotImplementedError

    def _prepare(self, given: Given) -> Training:
        X, y, weights, *_ = given
        design: Design
        rows = None
        if is_partitioned_input(X):
            design, labels = partitioned_classes(self, given, self._is_centred())
        else:
            checked = check_features(self, X, fitting=True)
            labels = check_labels(y, checked.shape[0], weights, self.class_weight)
            intercept, is_centred = bool(self.fit_intercept), self._is_centred()
            design, rows = checked_design(self, checked, labels.weights, intercept, is_centred)
            labels = labels.subset(rows)
        targets = self._targets(labels.weighted_only()) if labels.has_weight.sum() > 1 else []
        return Training(given, design, labels.weights, targets, rows, labels)

    def _fit(self, training: Training, starts: Starts | None) -> Starts | None:
        if training.targets:
            return super()._fit(training, starts)
        # Only one class has weight, so the model always predicts it.
        zeros = np.zeros((1, training.design.n_features)), np.zeros(1)
        self.__dict__.update(self._for_every_class(training, *zeros))
        self.certificate_, self.feature_means_ = CONSTANT, training.design.means(training.weights)()
        self._store(training, [])
        return None

    def _attributes(self, training: Training, problem: Problem, coef: Floats) -> Attributes:
        found = super()._attributes(training, problem, coef)
        return self._for_every_class(training, found["coef_"], found["intercept_"])

    def _for_every_class(self, training: Training, coef: Floats, intercept: Floats) -> Attributes:
        assert training.labels
        has_weight, is_joint = training.labels.has_weight, self.multi_class != "ovr"
        coef, intercept = for_every_class(coef, intercept, has_weight, is_joint)
        return {"coef_": coef, "intercept_": intercept, "classes_": training.labels.classes}


class ConvexRegressor(LinearRegressor, ConvexModel):
    """A regressor whose loss is its `_family`'s, unless it names another."""

    def _loss(self, training: Training) -> Loss:
        return self._family.loss

    def _prepare(self, given: Given) -> Training:
        X, y, given_weights, *_ = given
        if self._fits_partitions and is_partitioned_input(X):
            design, targets, weights, _ = partitioned_numbers(self, given, False)
            return Training(given, design, weights, [(targets[:, 0], weights)], None)
        checked = check_features(self, X, fitting=True)
        targets = check_numbers(y, checked.shape[0])
        weights = check_weights(given_weights, len(targets))
        intercept, is_centred = bool(self.fit_intercept), self._is_centred()
        design, rows = checked_design(self, checked, weights, intercept, is_centred)
        weights = weights[rows]
        return Training(given, design, weights, [(targets[rows], weights)], rows)

    def _attributes(self, training: Training, problem: Problem, coef: Floats) -> Attributes:
        found = super()._attributes(training, problem, coef)
        return {"coef_": found["coef_"][0], "intercept_": found["intercept_"][0]}
