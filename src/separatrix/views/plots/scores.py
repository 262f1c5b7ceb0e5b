"""Plot how good a model's predictions are. The report draws from predictions alone."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator

from separatrix.inference.model_fit import ModelFit, Values, model_fit
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.tabular.estimands import estimand_of
from separatrix.tabular.links import with_estimand
from separatrix.tabular.metrics import Predictions
from separatrix.views.plots import regressions, style

_MOST_CURVES, _FEWEST_IN_BIN = 8, 12


def predictions_of(fit: ModelFit) -> Predictions:
    """Return the fit's predictions for its rows, with what they estimate and any exposures."""
    return with_estimand(fit.predictions(), fit.estimator, lambda: fit.X)


def _classified(fit: ModelFit, needs_probabilities: bool = False) -> tuple[Predictions, list[str]]:
    """Return the predictions and classes. Scores stand in for probabilities that a model lacks."""
    if needs_probabilities and not fit.has_probabilities:
        raise ValueError("This plot needs a classifier with probabilities.")
    if not fit.classes:
        raise ValueError("This plot needs a classifier.")
    if fit.has_probabilities:
        return fit.predictions(), fit.classes
    scores = fit.raw_scores()
    scores = scores * [-1, 1] if scores.shape[1] == 1 else scores
    return fit.predictions()._replace(probabilities=scores), fit.classes


def roc(model: BaseEstimator, X: MatrixLike, y: Values, *, ax: Axes | None = None) -> Axes:
    """Plot the share of a class that is caught, against the share of the rest that is flagged.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y
        The rows to score, which are best held out from its fit.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    return draw_roc(*_classified(model_fit(model, X, y)), style.canvas(ax))


def precision_recall(
    model: BaseEstimator, X: MatrixLike, y: Values, *, ax: Axes | None = None
) -> Axes:
    """Plot the share of flagged rows that are right, against the share of the class caught.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y
        The rows to score, which are best held out from its fit.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    return draw_precision_recall(*_classified(model_fit(model, X, y)), style.canvas(ax))


def calibration(model: BaseEstimator, X: MatrixLike, y: Values, *, ax: Axes | None = None) -> Axes:
    """Plot how often a class occurs, against its predicted probability, with 95% intervals.

    For a Poisson, gamma or Tweedie model it plots each tenth's true mean against its predicted one,
    and for a quantile, each tenth's share of rows at or below the prediction.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y
        The rows to score, which are best held out from its fit.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    fit = model_fit(model, X, y)
    if estimand_of(fit.estimator).is_checked_by_tenths:
        return regressions.draw_tenths(predictions_of(fit), style.canvas(ax))
    return draw_calibration(*_classified(fit, needs_probabilities=True), style.canvas(ax))


def confusion(model: BaseEstimator, X: MatrixLike, y: Values, *, ax: Axes | None = None) -> Axes:
    """Plot counts of rows by true and predicted class, shaded by their share of the true class.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y
        The rows to score, which are best held out from its fit.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    return draw_confusion(*_classified(model_fit(model, X, y)), style.canvas(ax))


def residuals(model: BaseEstimator, X: MatrixLike, y: Values, *, ax: Axes | None = None) -> Axes:
    """Plot a regression's errors against its predictions, with their running mean.

    They are Pearson's for a Poisson, gamma or Tweedie model. A quantile gets a running quantile.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y
        The rows to score, which are best held out from its fit.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    if (fit := model_fit(model, X, y)).classes:
        raise ValueError("This plot needs a regressor.")
    return regressions.draw_residuals(predictions_of(fit), style.canvas(ax))


def _curves(
    rows: Predictions, classes: list[str], curve: Callable
) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield the name and the curve's two coordinates for each of the commonest classes."""
    assert rows.probabilities is not None
    counts = np.bincount(rows.truth, minlength=rows.n_classes)
    usable = [k for k in rows.judged_classes if 0 < counts[k] < len(rows.truth)]
    for k in sorted(sorted(usable, key=lambda k: -counts[k])[:_MOST_CURVES]):
        first, second, _ = curve(
            rows.truth == k, rows.probabilities[:, k], sample_weight=rows.weights
        )
        yield style.text(classes[k], 20), first, second


def _unit_square(ax: Axes, legend: str = "best") -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.grid(color=style.FAINT, linewidth=0.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.0%}")
    style.legend(ax, loc=legend)


def draw_roc(rows: Predictions, classes: list[str], ax: Axes) -> Axes:
    for k, (name, flagged, caught) in enumerate(_curves(rows, classes, metrics.roc_curve)):
        area = metrics.auc(flagged, caught)
        ax.plot(flagged, caught, label=f"{name} (AUC {area:.3f})", **style.line_style(k))
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label="chance")
    _unit_square(ax, "lower right")
    return style.label(ax, "ROC curve", "false alarms, of the other rows", "caught (recall)")


def draw_precision_recall(rows: Predictions, classes: list[str], ax: Axes) -> Axes:
    curves = _curves(rows, classes, metrics.precision_recall_curve)
    for k, (name, right, caught) in enumerate(curves):
        label = f"{name} (average {-np.diff(caught) @ right[:-1]:.3f})"
        ax.plot(caught[:-1], right[:-1], drawstyle="steps-post", label=label, **style.line_style(k))
    if rows.n_classes == 2:
        share = np.average(rows.truth == rows.positive, weights=rows.weights)
        ax.plot([0, 1], [share, share], ":", color=style.GREY, label="chance")
    _unit_square(ax)
    precision = "right, of those flagged (precision)"
    return style.label(ax, "Precision and recall", "caught (recall)", precision)


def draw_calibration(rows: Predictions, classes: list[str], ax: Axes) -> Axes:
    assert rows.probabilities is not None
    judged = rows.positive if rows.n_classes == 2 else rows.probabilities.argmax(axis=1)
    expected = rows.probabilities[np.arange(len(rows.truth)), judged]
    tenths = (expected * 10).astype(int).clip(0, 9)
    merged, held = np.zeros(10, np.intp), 0
    for k, count in enumerate(sizes := np.bincount(tenths, minlength=10)):  # Few rows say nothing.
        is_new = held >= _FEWEST_IN_BIN and sizes[k:].sum() >= _FEWEST_IN_BIN
        merged[k], held = merged[k - 1] + is_new, int(count) + held * (not is_new)
    bins = merged[tenths]
    totals, counts = np.bincount(bins, rows.weights) + 1e-300, np.bincount(bins)
    mean = np.bincount(bins, rows.weights * expected) / totals
    share = np.bincount(bins, rows.weights * (rows.truth == judged)) / totals
    low, high = stats.beta.interval(0.95, share * counts + 0.5, (1 - share) * counts + 0.5)
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label="perfect")
    ax.vlines(mean, np.minimum(low, share), np.maximum(high, share), color=style.BLUE, alpha=0.45)
    ax.plot(mean, share, "o", color=style.BLUE, label="model, with 95% intervals")
    _unit_square(ax)
    what = style.text(classes[rows.positive], 20) if rows.n_classes == 2 else "the likeliest class"
    return style.label(ax, "Calibration", f"predicted chance of {what}", "how often it was so")


def draw_confusion(rows: Predictions, classes: list[str], ax: Axes) -> Axes:
    count = rows.n_classes
    cells = np.bincount(rows.truth * count + rows.predicted, minlength=count**2).reshape(count, -1)
    shares = cells / cells.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
    size = "medium" if count <= 6 else "x-small"
    for (row, column), cell in np.ndenumerate(cells if count <= 12 else cells[:0]):
        words = f"{cell:,}" + f"\n{shares[row, column]:.0%}" * (count <= 4)
        ink = "white" if shares[row, column] > 0.6 else style.INK if cell else style.GREY
        ax.text(column, row, words, color=ink, fontsize=size, **style.CENTRED)
    ticks = range(0, count, 1 + count // 30)
    names = [style.text(classes[k], 16) for k in ticks]
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 36 else {}
    ax.set_xticks(ticks, names, minor=False, **slant)
    ax.set_yticks(ticks, names)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return style.label(ax, "Confusion", "predicted", "true")
