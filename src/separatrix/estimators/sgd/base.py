"""The parameters, the training run and the warnings that the stochastic estimators share."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import check_random_state

from separatrix._compat.sklearn import Interval
from separatrix.design import Design
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import Labels
from separatrix.estimators.base.linear_model import Sparsifiable
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.validation import check_features, checked_design, fit_context
from separatrix.objective.loss import ElementwiseLoss
from separatrix.objective.losses import Logistic, Mistake, Squared
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.runtime.progress import warn
from separatrix.solvers.sgd.rules import make_rule
from separatrix.solvers.sgd.state import ROWS, STEPS, State
from separatrix.solvers.sgd.steps import Schedule
from separatrix.solvers.sgd.training import Outcome, Plan, train

REGRESSION_LOSSES: dict[str, Callable[[float], ElementwiseLoss]] = {
    "squared_error": lambda epsilon: Squared(),
    "huber": Slack.huber,
    "epsilon_insensitive": Slack.tube,
    "squared_epsilon_insensitive": lambda epsilon: Slack.tube(epsilon, squared=True),
}
LOSSES: dict[str, Callable[[float], ElementwiseLoss | Mistake]] = {
    **REGRESSION_LOSSES,
    "hinge": lambda _: Slack.hinge(),
    "squared_hinge": lambda _: Slack.hinge(squared=True),
    "modified_huber": lambda _: Slack.modified_huber(),
    "log_loss": lambda _: Logistic(),
    "perceptron": lambda _: Mistake(),
}
Rate = Literal["auto", "optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"]
_REMEDY = (
    "Standardise X (and a regression's y); calm the steps with average=True, a higher alpha, or "
    "learning_rate='constant' and a lower eta0; or use an exact solver, such as "
    "LogisticRegression, LinearSVC or Ridge."
)

# The labels and weights of the k-th model. They are made when needed, as there may be very many.
Targets = Callable[[int], tuple[Floats, Floats]]
# These are `fit`'s `coef_init` and `intercept_init`. In `partial_fit` the pair itself is None.
Start = tuple[ArrayLike | None, ArrayLike | None] | None
Cost = Callable[..., Array]  # It gives each row's cost, from its target and its score.


def _on_rows(targets: Targets, rows: Indices, k: int) -> tuple[Floats, Floats]:
    y, weights = targets(k)
    return y[rows], weights[rows]


@param.define
class StepParameters:
    """The parameters of a gradient step, which the perceptron fixes."""

    learning_rate: Rate = "auto"
    epsilon: param.NonNegative = 0.1
    average: param.Count | bool = False
    optimizer: Literal["sgd", "adagrad", "rmsprop", "adam"] = "sgd"
    batch_size: param.AtLeastOne | None = 1


@param.define
class StochasticModel(Sparsifiable):
    """A linear model trained by steps on a few rows at a time."""

    penalty: Literal["l2", "l1", "elasticnet"] | None = "l2"
    alpha: param.NonNegative = 0.0001
    l1_ratio: param.Fraction | None = 0.15
    fit_intercept: bool = True
    max_iter: param.AtLeastOne = 1000
    tol: param.NonNegative | None = 1e-3
    shuffle: bool = True
    eta0: param.Positive | Literal["auto"] = "auto"
    early_stopping: bool = False
    validation_fraction: Annotated[float, Interval(Real, 0, 1, closed="neither")] = 0.1
    n_iter_no_change: param.AtLeastOne = 5
    warm_start: bool = False
    verbose: param.Verbose = 0
    random_state: param.RandomState = None
    n_jobs: param.Jobs = None

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: Weights = None,
    ) -> Self:
        """Train afresh, or from given coefficients.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        coef_init, intercept_init : array, default=None
            The start, in the shapes of ``coef_`` and ``intercept_``.
        sample_weight : array of shape (n_samples,), default=None
            A factor on each row's loss. A weight of 0 leaves the row out.
        """
        with fit_context(self):
            X = check_features(self, X, fitting=True)
            self._fit(X, y, sample_weight, (coef_init, intercept_init))
        return self

    def _fit(self, X: Matrix, y: ArrayLike, weights: Weights, start: Start) -> None:
        raise NotImplementedError

    def _plan(self, is_partial: bool) -> Plan:
        if is_partial and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        loss, alpha = LOSSES[self.loss](float(self.epsilon)), float(self.alpha) * bool(self.penalty)
        ratio = float({"l1": 1, "elasticnet": self.l1_ratio}.get(str(self.penalty)) or 0)
        l1, l2 = alpha * ratio, alpha * (1 - ratio)
        return Plan(
            loss,
            make_rule(self.optimizer, l1, l2, bool(self.fit_intercept)),
            self._schedule(loss),
            int(self.batch_size or 2**62),
            float(self.average or math.inf),
            1 if is_partial else self.max_iter,
            self.tol,
            self.n_iter_no_change,
            self._seed() if self.shuffle else None,
        )

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)  # Seeding a generator would outlast a small fit.
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _schedule(self, loss: ElementwiseLoss | Mistake) -> Schedule:
        name, is_adagrad = self.learning_rate, self.optimizer == "adagrad"
        rate = (0.5 if is_adagrad else 0.01) if isinstance(self.eta0, str) else float(self.eta0)
        if name == "auto" and self.optimizer == "sgd" and self.batch_size == 1:
            name = self._plain_schedule
        elif name == "auto" and self.optimizer == "sgd" and isinstance(self.eta0, str):
            return Schedule(0.1, slows_when_stuck=True, suits_rows=True)
        elif name == "auto":
            name = "constant" if is_adagrad else "adaptive"
        if name == "optimal":
            if self.alpha == 0:
                raise ValueError(
                    "alpha must be > 0 since learning_rate is 'optimal', which divides by it."
                )
            # Bottou's start: a first step that suits weights of the size that the penalty allows.
            typical = self.alpha**-0.25
            first = typical / max(1.0, float(loss.gradient(1.0, -typical)))
            return Schedule(1 / self.alpha, 1 / (first * self.alpha) - 1, 1.0)
        if name in ("pa1", "pa2"):
            if self.loss not in ("hinge", "epsilon_insensitive") or self.optimizer != "sgd":
                raise ValueError(
                    f"learning_rate={name!r} needs optimizer='sgd', and the loss 'hinge' or "
                    "'epsilon_insensitive'."
                )
            return Schedule(rate, aggression=int(name[2]))
        power = float(self.power_t) if name == "invscaling" else 0.0
        return Schedule(rate, 0.0, power, slows_when_stuck=name == "adaptive")

    def _last_coefficients(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts from which training goes on."""
        return self._dense_coef(), self.intercept_

    def _starts(self, plan: Plan, count: int, start: Start) -> list[State]:
        """Return each model's first state. They are copies, so a run that fails changes nothing."""
        kind = plan.average_from < math.inf, plan.rule.l1 > 0, self.optimizer != "sgd"
        shapes = {"coef_init": (count, self.n_features_in_), "intercept_init": (count,)}
        last: tuple[Floats | None, ...] = None, None
        if (start is None or self.warm_start) and hasattr(self, "coef_"):
            last = self._last_coefficients()
        starts = []
        for (name, shape), value, before in zip(shapes.items(), start or last, last, strict=True):
            value = before if value is None else value
            value = np.zeros(shape) if value is None else np.asarray(value, np.float64)
            if value.shape not in (shape, shape[1:] if count == 1 else shape):
                raise ValueError(f"Provided {name} does not match dataset: it needs shape {shape}.")
            if not np.isfinite(value).all():
                raise ValueError(f"{name} contains NaN or infinity.")
            starts.append(value.reshape(shape))
        states = [State.start(coef, bias, *kind) for coef, bias in zip(*starts, strict=True)]
        if start is not None:
            return states
        kept = getattr(self, "_states", [])
        for k, state in enumerate(states):
            state.numbers[ROWS] = seen = getattr(self, "t_", 1.0) - 1
            steps = kept[0].numbers[STEPS] if kept else seen // (self.batch_size or 1)
            state.numbers[STEPS] = steps
            # The last run goes on, unless its parameters or its coefficients have been changed.
            if k < len(kept) and kind == tuple(len(each) > 0 for each in kept[k][1:4]):
                coef, intercept = kept[k].result()
                if intercept == starts[1][k] and np.array_equal(coef, starts[0][k]):
                    states[k] = kept[k].copy()
        return states

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse array, and forget the optimiser's dense state."""
        self.__dict__.pop("_states", None)
        return super().sparsify()

    def _run(
        self, X: Matrix, targets: Targets, weights: Floats, labels: Labels | None, start: Start
    ) -> tuple[Design, Targets, list[Outcome]]:
        """Train a model for each class, or one for two classes or for a regression.

        The design and the targets that come back are those of the rows that have weight.
        """
        is_partial = start is None
        plan, strata = self._plan(is_partial), labels.codes if labels else None
        count = len(labels.classes) if labels and len(labels.classes) > 2 else 1
        if (
            plan.schedule.aggression
            and not isinstance(X, np.ndarray)
            and not X.has_canonical_format
        ):
            X = X.copy()
            X.sum_duplicates()  # The steps need the rows' lengths.
        # Rows of no weight are left out, or they would advance the schedule and shrink the model.
        if not weights.any():
            plan = plan._replace(epochs=0)
        design, rows = checked_design(self, X, weights if plan.epochs else np.ones(1), False, False)
        if len(rows) < len(weights):
            targets, weights = partial(_on_rows, targets, rows), weights[rows]
            strata = None if strata is None else strata[rows]
        states = self._starts(plan, count, start)
        get_means = design.means(weights) if plan.epochs else None
        with Monitor(self, self.tol or 0.0, Given(X, None)) as monitor:
            outcomes = self._train(design, plan, targets, states, strata, monitor)
            monitor.finish(self.n_iter_)
        curves = [each.curve for each in outcomes]
        curves = [curve + curve[-1:] * (self.n_iter_ - len(curve)) for curve in curves]
        earlier = getattr(self, "loss_curve_", []) if is_partial else []
        self.loss_curve_ = earlier + [sum(each) for each in zip(*curves, strict=True)]
        before = getattr(self, "weight_seen_", 0.0) * is_partial
        self.weight_seen_: float = before + float(weights.sum())
        if get_means is not None:
            means = get_means()
            if before:
                means = means + before / self.weight_seen_ * (self.feature_means_ - means)
            self.feature_means_: Floats = means
        return design, targets, outcomes

    def _train(
        self,
        design: Design,
        plan: Plan,
        targets: Targets,
        states: list[State],
        strata: Array | None,
        monitor: Monitor,
    ) -> list[Outcome]:
        """Run the epochs, and set the coefficients. `strata` are the rows' classes, if any."""
        rows, held_out = design.all_rows, None
        if self.early_stopping:
            kind = ShuffleSplit if strata is None else StratifiedShuffleSplit
            splitter = kind(1, test_size=self.validation_fraction, random_state=self._seed())
            rows, held_out = map(np.sort, next(splitter.split(rows, strata)))
            validation = design.take_rows(held_out)

        def train_one(k: int) -> Outcome:
            y, weights = targets(k)
            watch = partial(monitor.stopping(0, 0).watch, y.copy)

            def validate(coef: Floats, intercept: float) -> float:
                scores = validation.multiply(coef[:, None])[:, 0] + intercept
                return self._validation_score(y[held_out], scores, weights[held_out])

            validator = None if held_out is None else validate
            return train(design, y, weights, rows, plan, states[k], validator, watch)

        try:
            threads = math.inf if design.pass_seconds(1) > 2e-5 else 1
            outcomes = monitor.each(train_one, len(states), threads)
        except FloatingPointError:
            name = type(self).__name__
            raise ValueError(f"{name} diverged: its steps overflowed. {_REMEDY}") from None
        self._states: list[State] = states
        coefs, intercepts = zip(*(state.result() for state in self._states), strict=True)
        coef = coefs[0][None] if len(coefs) == 1 else np.array(coefs)
        self.coef_ = coefs[0] if strata is None else coef
        self.intercept_ = np.array(intercepts)
        self.t_ = 1 + max(float(state.numbers[ROWS]) for state in self._states)
        self.n_iter_ = max(len(outcome.curve) for outcome in outcomes)
        return outcomes

    def _validation_score(self, y: Floats, scores: Floats, weights: Floats) -> float:
        """Return the score that early stopping watches, for which higher is better."""
        raise NotImplementedError

    def _warn_if_poor(self, design: Design, targets: Targets, outcomes: dict[int, Outcome]) -> None:
        """Warn if the runs of these models failed, or were cut short."""
        cost, what = self._cost_function()
        ours = constant = allowance = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            for k in outcomes:
                coef = np.atleast_2d(self.coef_)[k]
                (y, weights), scores = targets(k), design.multiply(coef[:, None])[:, 0]
                shares = weights / weights.sum()
                ours += float(shares @ cost(y, scores + self.intercept_[k]))
                constant += self._constant_cost(cost, y, shares)
            if constant <= 1e-20 * np.vdot(y, y):  # A constant is perfect, and no run matches it.
                allowance = float(shares @ cost(y, 0.0)) + 1e-3
        name = type(self).__name__
        if not ours <= 1.1 * constant + allowance:
            message = (
                f"{name} ended worse than a constant model: its {what} is {ours:.3g}, against "
                f"{constant:.3g}. {_REMEDY} If loss_curve_ is still falling smoothly, raise eta0."
            )
            warn(ConvergenceWarning(message))
        elif self.tol is not None and not all(each.has_settled for each in outcomes.values()):
            message = f"{name} was still improving at max_iter={self.max_iter}. Raise max_iter."
            warn(ConvergenceWarning(message))

    def _cost_function(self) -> tuple[Cost, str]:
        """Return the cost by which a model is compared with a constant one, and its name."""
        return LOSSES[self.loss](float(self.epsilon)).value, "mean loss"

    def _constant_cost(self, cost: Cost, y: Floats, weights: Floats) -> float:
        """Return the cost of about the best intercept alone, or of zeros if there is none."""
        raise NotImplementedError
