"""What the stochastic estimators share: from their parameters to a plan, and running it."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import check_random_state

from separatrix._compat.sklearn import Interval, StrOptions
from separatrix.design import Design
from separatrix.estimators.base.linear_model import Sparsifiable
from separatrix.estimators.base.monitor import Monitor, warn_plainly
from separatrix.estimators.base.path import Given
from separatrix.estimators.base.validation import (
    AT_LEAST_ONE,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    checked_design,
)
from separatrix.objective.losses import Logistic, Mistake, Squared
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.solvers.sgd.rules import make_rule
from separatrix.solvers.sgd.state import ROWS, STEPS, State
from separatrix.solvers.sgd.steps import Schedule
from separatrix.solvers.sgd.training import Outcome, Plan, train

REGRESSION_LOSSES: dict[str, Callable[[float], Any]] = {
    "squared_error": lambda epsilon: Squared(),
    "huber": Slack.huber,
    "epsilon_insensitive": Slack.tube,
    "squared_epsilon_insensitive": lambda epsilon: Slack.tube(epsilon, squared=True),
}
LOSSES: dict[str, Callable[[float], Any]] = REGRESSION_LOSSES | {
    "hinge": lambda _: Slack.hinge(),
    "squared_hinge": lambda _: Slack.hinge(squared=True),
    "modified_huber": lambda _: Slack.modified_huber(),
    "log_loss": lambda _: Logistic(),
    "perceptron": lambda _: Mistake(),
}
_SCHEDULES = {"auto", "optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"}
_REMEDY = (
    "Standardise X (and a regression's y); calm the steps with average=True, a higher alpha, or "
    "learning_rate='constant' and a lower eta0; or use an exact solver, such as "
    "LogisticRegression, LinearSVC or Ridge."
)

# The labels and weights of the k-th model. They are made when needed, as there may be very many.
Targets = Callable[[int], tuple[Floats, Floats]]


def _on_rows(targets: Targets, rows: Indices, k: int) -> tuple[Floats, Floats]:
    y, weights = targets(k)
    return y[rows], weights[rows]


class StochasticModel(Sparsifiable):
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    epsilon: float
    random_state: Any
    learning_rate: str
    eta0: float | str
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    optimizer: str
    batch_size: int | None
    _plain_schedule: ClassVar[str]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "fit_intercept": ["boolean"],
        "max_iter": [AT_LEAST_ONE],
        "tol": [NOT_NEGATIVE, None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "epsilon": [NOT_NEGATIVE],
        "random_state": ["random_state"],
        "learning_rate": [StrOptions(_SCHEDULES)],
        "eta0": [POSITIVE, StrOptions({"auto"})],
        "power_t": [Interval(Real, None, None, closed="neither")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [AT_LEAST_ONE],
        "warm_start": ["boolean"],
        "average": [Interval(Integral, 0, None, closed="left"), "boolean"],
        "optimizer": [StrOptions({"sgd", "adagrad", "rmsprop", "adam"})],
        "batch_size": [AT_LEAST_ONE, None],
        "n_jobs": N_JOBS,
    }

    def _plan(self, is_partial: bool) -> Plan:
        if is_partial and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        loss, alpha = LOSSES[self.loss](float(self.epsilon)), float(self.alpha) * bool(self.penalty)
        ratio = float({"l1": 1, "elasticnet": self.l1_ratio}.get(str(self.penalty)) or 0)
        rule = make_rule(
            self.optimizer, alpha * ratio, alpha * (1 - ratio), bool(self.fit_intercept)
        )
        return Plan(
            loss,
            rule,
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
            return int(
                self.random_state or 0
            )  # seeding NumPy's generator would outlast a small fit
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _schedule(self, loss: Any) -> Schedule:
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

    def _last_planes(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts from which training goes on."""
        return self._dense_coef(), self.intercept_

    def _starts(self, plan: Plan, count: int, is_partial: bool, *given: Any) -> list[State]:
        """Copies, so that a run that fails changes nothing. `given` is a coef and an intercept."""
        kind = plan.average_from < math.inf, plan.rule.l1 > 0, self.optimizer != "sgd"
        shapes = {"coef_init": (count, self.n_features_in_), "intercept_init": (count,)}
        last: tuple[Any, Any] = None, None
        if (is_partial or self.warm_start) and hasattr(self, "coef_"):
            last = self._last_planes()
        starts = []
        for (name, shape), value, before in zip(shapes.items(), given, last, strict=True):
            value = before if value is None else value
            value = np.zeros(shape) if value is None else np.asarray(value, np.float64)
            if value.shape not in (shape, shape[1:] if count == 1 else shape):
                raise ValueError(f"Provided {name} does not match dataset: it needs shape {shape}.")
            if not np.isfinite(value).all():
                raise ValueError(f"{name} contains NaN or infinity.")
            starts.append(value.reshape(shape))
        states = [State.start(coef, level, *kind) for coef, level in zip(*starts, strict=True)]
        if not is_partial:
            return states
        kept = getattr(self, "_states", [])
        for k, state in enumerate(states):
            state.numbers[ROWS] = seen = getattr(self, "t_", 1.0) - 1
            state.numbers[STEPS] = (
                kept[0].numbers[STEPS] if kept else seen // (self.batch_size or 1)
            )
            # The last run goes on, unless its parameters or its coefficients have been changed.
            if k < len(kept) and kind == tuple(len(each) > 0 for each in kept[k][1:4]):
                coef, level = kept[k].result()
                if level == starts[1][k] and np.array_equal(coef, starts[0][k]):
                    states[k] = kept[k].copy()
        return states

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse array, and forget the optimiser's dense state."""
        self.__dict__.pop("_states", None)
        return super().sparsify()

    def _run(
        self,
        X: Any,
        targets: Targets,
        weights: Floats,
        count: int,
        strata: Array | None,
        is_partial: bool,
        *start: Any,
    ) -> tuple[Design, Targets, list[Outcome]]:
        """Train `count` models. `strata` are the rows' classes, or None for regression.

        The design and the targets that come back are those of the rows that have weight.
        """
        plan = self._plan(is_partial)
        if plan.schedule.aggression and sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()  # for the rows' lengths
        # Rows of no weight are left out, or they would advance the schedule and shrink the model.
        if not weights.any():
            plan = plan._replace(epochs=0)
        design, rows = checked_design(self, X, weights if plan.epochs else np.ones(1), False, False)
        if len(rows) < len(weights):
            targets, weights = partial(_on_rows, targets, rows), weights[rows]
            strata = None if strata is None else strata[rows]
        states = self._starts(plan, count, is_partial, *start)
        get_means = design.means(weights) if plan.epochs else None
        with Monitor(self, self.tol or 0.0, Given(X, None)) as monitor:
            outcomes = self._train(design, plan, targets, states, strata, monitor)
            monitor.end(self.n_iter_)
        self._record(outcomes, is_partial)
        before = getattr(self, "weight_seen_", 0.0) * is_partial
        self.weight_seen_: float = before + float(weights.sum())
        if get_means is not None:
            means = get_means()
            share = before / self.weight_seen_
            self.feature_means_: Floats = (
                means + share * (self.feature_means_ - means) if before else means
            )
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
        """Set the fitted attributes too."""
        rows, held_out = design.all_rows, None
        if self.early_stopping:
            kind = ShuffleSplit if strata is None else StratifiedShuffleSplit
            splitter = kind(1, test_size=self.validation_fraction, random_state=self._seed())
            rows, held_out = map(np.sort, next(splitter.split(rows, strata)))
            aside = design.take_rows(held_out)

        def train_one(k: int) -> Outcome:
            (y, weights) = targets(k)
            state = states[k]
            watch = monitor.stopping(0, 0, lambda _: {}).watch

            def validate(coef: Floats, intercept: float) -> float:
                scores = aside.multiply(coef[:, None])[:, 0] + intercept
                return self._goodness(y[held_out], scores, weights[held_out])

            judge = None if held_out is None else validate
            return train(
                design, y, weights, rows, plan, state, judge, lambda gain: watch(y.copy, gain)
            )

        try:
            threads = math.inf if design.pass_seconds(1) > 2e-5 else 1
            outcomes = monitor.each(train_one, len(states), threads)
        except FloatingPointError:
            raise ValueError(
                f"{type(self).__name__} diverged: its steps overflowed. {_REMEDY}"
            ) from None
        self._states: list[State] = states
        coefs, intercepts = zip(*(state.result() for state in self._states), strict=True)
        self.coef_ = (
            coefs[0] if strata is None else coefs[0][None] if len(coefs) == 1 else np.array(coefs)
        )
        self.intercept_ = np.array(intercepts)
        self.t_ = 1 + max(float(state.numbers[ROWS]) for state in self._states)
        self.n_iter_ = max(len(outcome.curve) for outcome in outcomes)
        return outcomes

    def _goodness(self, y: Floats, scores: Floats, weights: Floats) -> float:
        """What early stopping watches."""
        raise NotImplementedError

    def _record(self, outcomes: list[Outcome], is_partial: bool) -> None:
        curves = [
            each.curve + each.curve[-1:] * (self.n_iter_ - len(each.curve)) for each in outcomes
        ]
        before = getattr(self, "loss_curve_", []) if is_partial else []
        self.loss_curve_: list[float] = before + [sum(each) for each in zip(*curves, strict=True)]

    def _judge(self, design: Design, targets: Targets, outcomes: dict[int, Outcome]) -> None:
        """Warn if the runs of these models failed, or were cut short."""
        (cost, what), ours, constant, allowance = self._yardstick(), 0.0, 0.0, 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            for k in outcomes:
                coef = np.atleast_2d(self.coef_)[k]
                (y, weights), scores = targets(k), design.multiply(coef[:, None])[:, 0]
                shares = weights / weights.sum()
                ours += float(shares @ cost(y, scores + self.intercept_[k]))
                constant += self._constant_cost(cost, y, shares)
            if constant <= 1e-20 * np.vdot(y, y):  # a constant is perfect, and no run will match it
                allowance = float(shares @ cost(y, 0.0)) + 1e-3
        name = type(self).__name__
        if not ours <= 1.1 * constant + allowance:
            warn_plainly(
                f"{name} ended worse than a constant model: its {what} is {ours:.3g}, against "
                f"{constant:.3g}. {_REMEDY} If loss_curve_ is still falling smoothly, raise eta0."
            )
        elif self.tol is not None and not all(each.has_settled for each in outcomes.values()):
            warn_plainly(f"{name} was still improving at max_iter={self.max_iter}. Raise max_iter.")

    def _yardstick(self) -> tuple[Any, str]:
        """Each row's cost, for comparing with a constant model, and its name."""
        return LOSSES[self.loss](float(self.epsilon)).value, "mean loss"

    def _constant_cost(self, cost: Any, y: Floats, weights: Floats) -> float:
        """Of about the best model with only an intercept; of zeros if there is none."""
        raise NotImplementedError
