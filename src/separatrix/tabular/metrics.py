"""Scores on held-out rows, with 95% intervals.

Each score comes with every row's influence on it. Summed over rows that belong together, these
give its standard error, with no resampling.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices

_Z = 1.959964


class Predictions(NamedTuple):
    truth: Array  # numbers, or places among the classes
    predicted: Array
    weights: Floats
    chances: Floats | None = None
    n_classes: int = 0
    positive: int = 1

    @property
    def judged_classes(self) -> list[int]:
        """The positive one of two; or all that the rows have, whose scores are averaged."""
        return [self.positive] if self.n_classes == 2 else np.unique(self.truth).tolist()


class Estimate(NamedTuple):
    value: float
    influence: Floats
    rows: float  # that it rests on


def _ratio(top: Array, bottom: Array, weights: Floats) -> Estimate:
    total = float(weights @ bottom)
    if not total > 0:
        return Estimate(math.nan, 0 * weights, 0)
    value = float(weights @ top) / total
    return Estimate(value, weights * (top - value * bottom) / total, int(np.count_nonzero(bottom)))


def _mean(values: Array, weights: Floats) -> Estimate:
    return _ratio(values, np.ones(len(values)), weights)


def _average(
    g: Predictions, of_class: Callable[[Array, int], Estimate], classes: list[int]
) -> Estimate:
    value, influence, count = 0.0, np.zeros(len(g.truth)), 0.0
    for k in classes:
        each = of_class(g.truth == k, k)
        value, influence, count = value + each.value, influence + each.influence, count + each.rows
    return Estimate(value / len(classes), influence / len(classes), count)


def _recall(g: Predictions, classes: list[int]) -> Estimate:
    return _average(g, lambda own, k: _ratio(own & (g.predicted == k), own, g.weights), classes)


def _precision(g: Predictions) -> Estimate:
    is_called = g.predicted == g.positive
    return _ratio(is_called & (g.truth == g.positive), is_called, g.weights)


def _f1(g: Predictions) -> Estimate:
    def of_class(own: Array, k: int) -> Estimate:
        return _ratio(2 * (own & (g.predicted == k)), 1 * own + (g.predicted == k), g.weights)

    return _average(g, of_class, g.judged_classes)


def _roc_auc(g: Predictions) -> Estimate:
    def of_class(own: Array, k: int) -> Estimate:
        """DeLong's: each row's share of the other side's rows that it is rightly ranked against."""
        assert g.chances is not None
        ranks = np.unique(g.chances[:, k], return_inverse=True)[1]
        ours, rest = (np.bincount(ranks, g.weights * side) for side in (own, ~own))
        if not (ours.any() and rest.any()):
            return Estimate(math.nan, 0 * g.weights, 0)
        below = ((rest.cumsum() - rest / 2) / rest.sum())[ranks]
        above = (1 - (ours.cumsum() - ours / 2) / ours.sum())[ranks]
        first, second = _ratio(below * own, own, g.weights), _ratio(above * ~own, ~own, g.weights)
        return Estimate(
            first.value, first.influence + second.influence, min(first.rows, second.rows)
        )

    return _average(g, of_class, g.judged_classes)


def _log_loss(g: Predictions) -> Estimate:
    assert g.chances is not None
    return _mean(-np.log(g.chances[np.arange(len(g.truth)), g.truth].clip(1e-15)), g.weights)


def _unexplained(g: Predictions) -> Estimate:
    spread = (g.truth - np.average(g.truth, weights=g.weights)) ** 2 * (np.ptp(g.truth) > 0)
    return _ratio((g.truth - g.predicted) ** 2, spread, g.weights)


def _squared_error(g: Predictions) -> Estimate:
    return _mean((g.truth - g.predicted) ** 2, g.weights)


class Metric(NamedTuple):
    title: str
    estimate: Callable[[Predictions], Estimate]
    is_share: bool  # from 0 to 1, and the higher the better; or else a loss
    shown: Callable[[float], float] = float
    needs_chances: bool = False

    def merit(self, guesses: Predictions) -> float:
        value = self.estimate(guesses).value
        return value if self.is_share else -value

    def of_merit(self, merit: float) -> float:
        return self.shown(abs(merit))

    def interval(self, estimate: Estimate, units: Indices) -> list[float]:
        """Wilson's for a share, and symmetric on a log scale for a loss."""
        value, sums = estimate.value, np.bincount(units, estimate.influence)
        variance = float(sums @ sums)
        if self.is_share:
            count = value * (1 - value) / variance if variance > 1e-24 else max(estimate.rows, 1)
            pull = _Z**2 / count
            half = _Z * math.sqrt(max(value * (1 - value), 0) / count + pull / count / 4)
            return [
                min(1, max(0, (value + pull / 2 + side * half) / (1 + pull))) for side in (-1, 1)
            ]
        factor = math.exp(_Z * math.sqrt(variance) / value) if value > 0 else 1.0
        return sorted([self.shown(value / factor), self.shown(value * factor)])


FOR_CLASSES = {
    "accuracy": Metric("accuracy", lambda g: _mean(g.truth == g.predicted, g.weights), True),
    "balanced_accuracy": Metric(
        "balanced accuracy", lambda g: _recall(g, np.unique(g.truth).tolist()), True
    ),
    "precision": Metric("precision", _precision, True),
    "recall": Metric("recall", lambda g: _recall(g, [g.positive]), True),
    "f1": Metric("F1", _f1, True),
    "roc_auc": Metric("ROC AUC", _roc_auc, True, needs_chances=True),
    "log_loss": Metric("log loss", _log_loss, False, needs_chances=True),
}
FOR_NUMBERS = {
    "r2": Metric("R²", _unexplained, False, lambda share: 1 - share),
    "rmse": Metric("root mean squared error", _squared_error, False, math.sqrt),
    "mae": Metric(
        "mean absolute error", lambda g: _mean(abs(g.truth - g.predicted), g.weights), False
    ),
}
METRICS = FOR_CLASSES | FOR_NUMBERS


def metrics_for(n_classes: int, has_chances: bool = True) -> dict[str, Metric]:
    """No classes means regression."""
    return {
        name: metric
        for name, metric in (FOR_CLASSES if n_classes else FOR_NUMBERS).items()
        if (has_chances or not metric.needs_chances)
        and (n_classes <= 2 or name not in ("precision", "recall"))
    }


def joined(parts: Sequence[Predictions]) -> Predictions:
    arrays = zip(*(part[:4] for part in parts), strict=True)
    return Predictions._make(
        (*(None if a[0] is None else np.concatenate(a) for a in arrays), *parts[0][4:])
    )


def assess(guesses: Predictions, constant: Predictions, units: Indices) -> dict[str, object]:
    """Every score with its interval, beside a constant's. None where the rows cannot give one."""
    scores, intervals, baseline = {}, {}, {}
    for name, metric in metrics_for(guesses.n_classes, guesses.chances is not None).items():
        estimate, plain = metric.estimate(guesses), metric.estimate(constant).value
        is_known = not math.isnan(estimate.value)
        scores[name] = metric.shown(estimate.value) if is_known else None
        intervals[name] = metric.interval(estimate, units) if is_known else None
        baseline[name] = None if math.isnan(plain) else metric.shown(plain)
    if baseline.get("r2") is not None:
        baseline["r2"] = round(baseline["r2"] or 0, 3) + 0.0  # it is all but zero
    found: dict[str, object] = {"test": scores, "intervals": intervals, "baseline": baseline}
    if count := guesses.n_classes:
        cells = np.bincount(guesses.truth * count + guesses.predicted, minlength=count**2)
        found["confusion"] = cells.reshape(count, count).tolist()
    return found | {"test_rows": len(guesses.truth)}


def cheapest_threshold(chances: Floats, is_positive: Array, weights: Floats, cost: float) -> float:
    """For calling a row positive, when a miss costs `cost` false alarms."""
    levels, ranks = np.unique(chances, return_inverse=True)
    extra = np.bincount(ranks, weights * np.where(is_positive, cost, -1.0))
    costs = np.r_[0, extra.cumsum()]
    cuts = np.r_[levels[0] / 2, (levels[1:] + levels[:-1]) / 2, (1 + levels[-1]) / 2]
    best = cuts[costs <= costs.min() + 1e-12 * weights.sum()]
    return float(best[np.abs(best - 1 / (1 + cost)).argmin()])


def mean_costs(g: Predictions, cost: float) -> dict[str, float]:
    """In false alarms a row: of these calls, and of calling the likelier class."""
    assert g.chances is not None
    prices = np.where(g.truth == g.positive, cost, 1.0)
    calls = {"at_threshold": g.predicted, "at_half": g.chances.argmax(axis=1)}
    return {k: _mean(prices * (each != g.truth), g.weights).value for k, each in calls.items()}
