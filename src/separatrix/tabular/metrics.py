"""Predictions for held-out rows are scored, with 95% intervals.

Each score comes with every row's influence on it. Summed over rows that belong together, these
give its standard error, with no resampling.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.tabular.estimands import Estimand

_Z = 1.959964
_FAR_ABOVE = 1.5  # times the largest target


class Predictions(NamedTuple):
    truth: Array  # It holds numbers, or indices among the classes.
    predicted: Array
    weights: Floats
    probabilities: Floats | None = None
    n_classes: int = 0
    positive: int = 1
    estimand: Estimand = Estimand()
    exposures: Floats | None = None

    @property
    def judged_classes(self) -> list[int]:
        """Return the positive class of two, or else all that the rows have."""
        return [self.positive] if self.n_classes == 2 else np.unique(self.truth).tolist()

    def take(self, rows: Array) -> Predictions:
        return Predictions._make(f[rows] if isinstance(f, np.ndarray) else f for f in self)


class Estimate(NamedTuple):
    value: float
    influence: Floats
    n_rows: float  # The value rests on this many rows.


OfClass = Callable[[Predictions, int], Estimate]


def ratio_of(top: Array, bottom: Array, weights: Floats) -> Estimate:
    """Return the ratio of two weighted sums, which is NaN unless the lower is above zero."""
    total = float(weights @ bottom)
    if not total > 0:
        return Estimate(math.nan, 0 * weights, 0)
    value = float(weights @ top) / total
    return Estimate(value, weights * (top - value * bottom) / total, int(np.count_nonzero(bottom)))


def _mean(values: Array, weights: Floats) -> Estimate:
    return ratio_of(values, np.ones(len(values)), weights)


def _average(of_class: OfClass, rows: Predictions, is_every_class: bool = False) -> Estimate:
    """Return the mean score of the rows' classes. Of two, only the positive one usually counts."""
    classes = np.unique(rows.truth).tolist() if is_every_class else rows.judged_classes
    value, influence, n_rows = 0.0, np.zeros(len(rows.truth)), 0.0
    for each in (of_class(rows, k) for k in classes):
        value += each.value
        influence += each.influence
        n_rows += each.n_rows
    return Estimate(value / len(classes), influence / len(classes), n_rows)


def _recall(rows: Predictions, k: int) -> Estimate:
    return ratio_of((rows.truth == k) & (rows.predicted == k), rows.truth == k, rows.weights)


def _precision(rows: Predictions, k: int) -> Estimate:
    return ratio_of((rows.truth == k) & (rows.predicted == k), rows.predicted == k, rows.weights)


def _f1(rows: Predictions, k: int) -> Estimate:
    is_true, is_predicted = rows.truth == k, rows.predicted == k
    return ratio_of(2 * (is_true & is_predicted), 1 * is_true + is_predicted, rows.weights)


def _roc_auc(rows: Predictions, k: int) -> Estimate:
    """Return DeLong's estimate, from the share of the other side that each row rightly outranks."""
    assert rows.probabilities is not None
    own, ranks = rows.truth == k, np.unique(rows.probabilities[:, k], return_inverse=True)[1]
    ours, rest = (np.bincount(ranks, rows.weights * side) for side in (own, ~own))
    if not (ours.any() and rest.any()):
        return Estimate(math.nan, 0 * rows.weights, 0)
    below = ((rest.cumsum() - rest / 2) / rest.sum())[ranks]
    above = (1 - (ours.cumsum() - ours / 2) / ours.sum())[ranks]
    first, second = (
        ratio_of(below * own, own, rows.weights),
        ratio_of(above * ~own, ~own, rows.weights),
    )
    n_rows = min(first.n_rows, second.n_rows)
    return Estimate(first.value, first.influence + second.influence, n_rows)


def _log_loss(rows: Predictions) -> Estimate:
    assert rows.probabilities is not None
    likelihoods = rows.probabilities[np.arange(len(rows.truth)), rows.truth]
    return _mean(-np.log(likelihoods.clip(1e-15)), rows.weights)


def _unexplained(rows: Predictions) -> Estimate:
    """Return 1 - R², which is NaN for a constant target."""
    deviations = rows.truth - np.average(rows.truth, weights=rows.weights)
    spread = deviations**2 * (np.ptp(rows.truth) > 0)
    return ratio_of((rows.truth - rows.predicted) ** 2, spread, rows.weights)


def _error(power: int, rows: Predictions) -> Estimate:
    return _mean(abs(rows.truth - rows.predicted) ** power, rows.weights)


def _own_loss(rows: Predictions) -> Estimate:
    return _mean(rows.estimand.losses(rows.truth, rows.predicted), rows.weights)


def _unexplained_loss(rows: Predictions) -> Estimate:
    """Return 1 - D²: the loss as a share of that of these rows' best constant."""
    constant = constant_predictions(rows, best_constant(rows)).predicted
    own, null = (rows.estimand.losses(rows.truth, each) for each in (rows.predicted, constant))
    return ratio_of(own, null * (np.ptp(rows.truth) > 0), rows.weights)


def _coverage(rows: Predictions) -> Estimate:
    return _mean(rows.truth <= rows.predicted, rows.weights)


class Metric(NamedTuple):
    title: str
    estimate: Callable[[Predictions], Estimate]
    is_share: bool  # A share runs from 0 to 1, and higher is better. Any other is a loss.
    shown: Callable[[float], float] = float
    needs_probabilities: bool = False
    is_goal: bool = True  # Only a goal has a better direction, and so can be tuned by.

    @property
    def is_higher_better(self) -> bool:
        return self.is_share or self.shown(1.0) < self.shown(0.0)

    def merit(self, predictions: Predictions) -> float:
        """Return the estimate with the sign that makes higher better."""
        value = self.estimate(predictions).value
        return value if self.is_share else -value

    def of_merit(self, merit: float) -> float:
        return self.shown(abs(merit))

    def interval(self, estimate: Estimate, units: Indices) -> list[float]:
        """Return Wilson's interval for a share, or one symmetric on a log scale for a loss."""
        value, sums = estimate.value, np.bincount(units, estimate.influence)
        variance = float(sums @ sums)
        if self.is_share:
            spread = value * (1 - value)
            count = spread / variance if variance > 1e-24 else max(estimate.n_rows, 1)
            shrinkage = _Z**2 / count
            half = _Z * math.sqrt(max(spread, 0) / count + shrinkage / count / 4)
            ends = ((value + shrinkage / 2 + side * half) / (1 + shrinkage) for side in (-1, 1))
            return [min(1, max(0, end)) for end in ends]
        factor = math.exp(_Z * math.sqrt(variance) / value) if value > 0 else 1.0
        return sorted([self.shown(value / factor), self.shown(value * factor)])


_balanced_accuracy = partial(_average, _recall, is_every_class=True)
FOR_CLASSES = {
    "accuracy": Metric("accuracy", lambda r: _mean(r.truth == r.predicted, r.weights), True),
    "balanced_accuracy": Metric("balanced accuracy", _balanced_accuracy, True),
    "precision": Metric("precision", partial(_average, _precision), True),
    "recall": Metric("recall", partial(_average, _recall), True),
    "f1": Metric("F1", partial(_average, _f1), True),
    "roc_auc": Metric("ROC AUC", partial(_average, _roc_auc), True, needs_probabilities=True),
    "log_loss": Metric("log loss", _log_loss, False, needs_probabilities=True),
}
FOR_NUMBERS = {
    "deviance": Metric("mean deviance", _own_loss, False),
    "pinball": Metric("pinball loss", _own_loss, False),
    "d2": Metric(
        "D² (share of that loss explained)", _unexplained_loss, False, lambda share: 1 - share
    ),
    "coverage": Metric("share at or below the prediction", _coverage, True, is_goal=False),
    "r2": Metric("R²", _unexplained, False, lambda share: 1 - share),
    "rmse": Metric("root mean squared error", partial(_error, 2), False, math.sqrt),
    "mae": Metric("mean absolute error", partial(_error, 1), False),
}
METRICS = FOR_CLASSES | FOR_NUMBERS
GOALS = {name for name, metric in METRICS.items() if metric.is_goal}
_OF_MEANS = ("r2", "rmse", "mae")
# These are shown beside each estimand's own metric. R² would mark down a quantile for being one.
_BESIDE = {
    "deviance": ("deviance", "d2", *_OF_MEANS),
    "pinball": ("pinball", "d2", "coverage", "mae"),
    "mae": ("mae", "d2", "r2", "rmse"),
}


def metrics_for(
    n_classes: int, estimand: Estimand, has_probabilities: bool = True
) -> dict[str, Metric]:
    """Return the metrics that suit a target. No classes means regression."""
    if not n_classes:
        return {name: METRICS[name] for name in _BESIDE.get(estimand.metric, _OF_MEANS)}
    unsuited = ("precision", "recall") if n_classes > 2 else ()
    metrics = {name: metric for name, metric in FOR_CLASSES.items() if name not in unsuited}
    return {k: v for k, v in metrics.items() if has_probabilities or not v.needs_probabilities}


def joined(parts: Sequence[Predictions]) -> Predictions:
    fields = zip(*parts, strict=True)
    return Predictions._make(
        np.concatenate(f) if type(f[0]) is np.ndarray else f[0] for f in fields
    )


def best_constant(rows: Predictions) -> Floats:
    """Return the classes' shares, or else an array of the estimand's one best value."""
    if rows.n_classes:
        return np.bincount(rows.truth, rows.weights, rows.n_classes) / rows.weights.sum()
    return np.array([rows.estimand.best_constant(rows.truth, rows.weights, rows.exposures)])


def constant_predictions(rows: Predictions, level: Floats) -> Predictions:
    """Return the same rows as predicted by a `level` that `best_constant` gave."""
    n_rows = len(rows.truth)
    if not rows.n_classes:
        exposures = np.ones(n_rows) if rows.exposures is None else rows.exposures
        return rows._replace(predicted=level[0] * exposures)
    shares = np.broadcast_to(level, (n_rows, rows.n_classes))
    return rows._replace(predicted=np.full(n_rows, level.argmax()), probabilities=shares)


def assess(rows: Predictions, constant: Predictions, units: Indices) -> dict[str, object]:
    """Return every score with its interval and a constant's score, or None if it is undefined."""
    scores, intervals, baseline = {}, {}, {}
    suited = metrics_for(rows.n_classes, rows.estimand, rows.probabilities is not None)
    for name, metric in suited.items():
        estimate, plain = metric.estimate(rows), metric.estimate(constant).value
        is_known = not math.isnan(estimate.value)
        scores[name] = metric.shown(estimate.value) if is_known else None
        intervals[name] = metric.interval(estimate, units) if is_known else None
        baseline[name] = None if math.isnan(plain) else metric.shown(plain)
    for name in ("r2", "d2"):
        if (share := baseline.get(name)) is not None:
            baseline[name] = round(share, 3) + 0.0  # It is usually all but zero.
    found: dict[str, object] = {"test": scores, "intervals": intervals, "baseline": baseline}
    if count := rows.n_classes:
        cells = np.bincount(rows.truth * count + rows.predicted, minlength=count**2)
        found["confusion"] = cells.reshape(count, count).tolist()
    return found | _overshoots(rows) | {"test_rows": len(rows.truth)}


def _overshoots(rows: Predictions) -> dict[str, object]:
    """Count predictions far above every target, which a log link gives and a deviance forgives."""
    highest = float(rows.truth.max())
    count = int(np.count_nonzero(rows.predicted > _FAR_ABOVE * highest))
    if not (rows.estimand.power and count and highest > 0):
        return {}
    return {
        "overshoots": {"rows": count, "predicted": float(rows.predicted.max()), "true": highest}
    }


def cheapest_threshold(scores: Floats, is_positive: Mask, weights: Floats, cost: float) -> float:
    """Return the probability to predict positive from, if a miss costs `cost` false alarms."""
    levels, ranks = np.unique(scores, return_inverse=True)
    extra = np.bincount(ranks, weights * np.where(is_positive, cost, -1.0))
    costs = np.r_[0, extra.cumsum()]
    cuts = np.r_[levels[0] / 2, (levels[1:] + levels[:-1]) / 2, (1 + levels[-1]) / 2]
    best = cuts[costs <= costs.min() + 1e-12 * weights.sum()]
    return float(best[np.abs(best - 1 / (1 + cost)).argmin()])


def mean_costs(rows: Predictions, cost: float) -> dict[str, float]:
    """Return the cost a row, in false alarms, of the predictions and of the likelier classes."""
    assert rows.probabilities is not None
    prices = np.where(rows.truth == rows.positive, cost, 1.0)
    calls = {"at_threshold": rows.predicted, "at_half": rows.probabilities.argmax(axis=1)}
    return {k: _mean(prices * (v != rows.truth), rows.weights).value for k, v in calls.items()}
