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

_Z = 1.959964


class Predictions(NamedTuple):
    truth: Array  # It holds numbers, or indices among the classes.
    predicted: Array
    weights: Floats
    probabilities: Floats | None = None
    n_classes: int = 0
    positive: int = 1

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


def _ratio(top: Array, bottom: Array, weights: Floats) -> Estimate:
    total = float(weights @ bottom)
    if not total > 0:
        return Estimate(math.nan, 0 * weights, 0)
    value = float(weights @ top) / total
    return Estimate(value, weights * (top - value * bottom) / total, int(np.count_nonzero(bottom)))


def _mean(values: Array, weights: Floats) -> Estimate:
    return _ratio(values, np.ones(len(values)), weights)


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
    return _ratio((rows.truth == k) & (rows.predicted == k), rows.truth == k, rows.weights)


def _precision(rows: Predictions, k: int) -> Estimate:
    return _ratio((rows.truth == k) & (rows.predicted == k), rows.predicted == k, rows.weights)


def _f1(rows: Predictions, k: int) -> Estimate:
    is_true, is_predicted = rows.truth == k, rows.predicted == k
    return _ratio(2 * (is_true & is_predicted), 1 * is_true + is_predicted, rows.weights)


def _roc_auc(rows: Predictions, k: int) -> Estimate:
    """Return DeLong's estimate, from the share of the other side that each row rightly outranks."""
    assert rows.probabilities is not None
    own, ranks = rows.truth == k, np.unique(rows.probabilities[:, k], return_inverse=True)[1]
    ours, rest = (np.bincount(ranks, rows.weights * side) for side in (own, ~own))
    if not (ours.any() and rest.any()):
        return Estimate(math.nan, 0 * rows.weights, 0)
    below = ((rest.cumsum() - rest / 2) / rest.sum())[ranks]
    above = (1 - (ours.cumsum() - ours / 2) / ours.sum())[ranks]
    first, second = _ratio(below * own, own, rows.weights), _ratio(above * ~own, ~own, rows.weights)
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
    return _ratio((rows.truth - rows.predicted) ** 2, spread, rows.weights)


def _error(power: int, rows: Predictions) -> Estimate:
    return _mean(abs(rows.truth - rows.predicted) ** power, rows.weights)


class Metric(NamedTuple):
    title: str
    estimate: Callable[[Predictions], Estimate]
    is_share: bool  # A share runs from 0 to 1, and higher is better. Any other is a loss.
    shown: Callable[[float], float] = float
    needs_probabilities: bool = False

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
    "r2": Metric("R²", _unexplained, False, lambda share: 1 - share),
    "rmse": Metric("root mean squared error", partial(_error, 2), False, math.sqrt),
    "mae": Metric("mean absolute error", partial(_error, 1), False),
}
METRICS = FOR_CLASSES | FOR_NUMBERS


def metrics_for(n_classes: int, has_probabilities: bool = True) -> dict[str, Metric]:
    """Return the metrics that suit a target. No classes means regression."""
    unsuited = ("precision", "recall") if n_classes > 2 else ()
    metrics = FOR_CLASSES if n_classes else FOR_NUMBERS
    metrics = {name: metric for name, metric in metrics.items() if name not in unsuited}
    return {k: v for k, v in metrics.items() if has_probabilities or not v.needs_probabilities}


def joined(parts: Sequence[Predictions]) -> Predictions:
    fields = zip(*parts, strict=True)
    return Predictions._make(np.concatenate(f) if np.ndim(f[0]) else f[0] for f in fields)


def best_constant(truth: Array, weights: Floats, n_classes: int) -> Floats:
    """Return the classes' shares, or else an array of the mean."""
    totals = np.bincount(truth, weights, n_classes) if n_classes else [(weights * truth).sum()]
    return np.divide(totals, weights.sum())


def assess(rows: Predictions, constant: Predictions, units: Indices) -> dict[str, object]:
    """Return every score with its interval and a constant's score, or None if it is undefined."""
    scores, intervals, baseline = {}, {}, {}
    for name, metric in metrics_for(rows.n_classes, rows.probabilities is not None).items():
        estimate, plain = metric.estimate(rows), metric.estimate(constant).value
        is_known = not math.isnan(estimate.value)
        scores[name] = metric.shown(estimate.value) if is_known else None
        intervals[name] = metric.interval(estimate, units) if is_known else None
        baseline[name] = None if math.isnan(plain) else metric.shown(plain)
    if baseline.get("r2") is not None:
        baseline["r2"] = round(baseline["r2"] or 0, 3) + 0.0  # It is all but zero.
    found: dict[str, object] = {"test": scores, "intervals": intervals, "baseline": baseline}
    if count := rows.n_classes:
        cells = np.bincount(rows.truth * count + rows.predicted, minlength=count**2)
        found["confusion"] = cells.reshape(count, count).tolist()
    return found | {"test_rows": len(rows.truth)}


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
