"""How good a model's predictions are. Give these held-out rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn import metrics

from separatrix.inference.subject import subject_of
from separatrix.tabular.metrics import Predictions
from separatrix.views.plots import style

_MOST_CURVES, _MOST_POINTS, _FEWEST_IN_BIN = 8, 3000, 12


def predictions_of(model: Any, X: Any, y: Any, wants: str) -> tuple[Predictions, list[str]]:
    """`wants` is "numbers", "classes", "ranks", for which scores will do, or "chances"."""
    subject = subject_of(model, X, y)
    if bool(subject.classes) == (wants == "numbers") or (
        wants == "chances" and not subject.has_chances
    ):
        needed = {"numbers": "a regressor", "chances": "a classifier with probabilities"}
        raise ValueError(f"This plot needs {needed.get(wants, 'a classifier')}.")
    chances = subject.chances() if subject.has_chances else None
    if chances is None and subject.classes:
        scores = subject.raw_scores()
        chances = scores * [-1, 1] if scores.shape[1] == 1 else scores
    count = len(subject.classes)
    return Predictions(
        subject.y, subject.predicted(), subject.weights, chances, count, subject.positive
    ), subject.classes


def roc(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The share of a class that is caught, against the share of the rest that is flagged."""
    return draw_roc(*predictions_of(model, X, y, "ranks"), ax)


def precision_recall(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The share of flagged rows that are right, against the share of the class that is caught."""
    return draw_precision_recall(*predictions_of(model, X, y, "ranks"), ax)


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often a class occurs, against its predicted probability, with 95% intervals."""
    return draw_calibration(*predictions_of(model, X, y, "chances"), ax)


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Counts of rows by true and predicted class, shaded by their share of the true class."""
    return draw_confusion(*predictions_of(model, X, y, "classes"), ax)


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A regression's errors against its predictions, with their running mean."""
    return draw_residuals(predictions_of(model, X, y, "numbers")[0], ax)


def _curved_classes(g: Predictions) -> list[int]:
    counts = np.bincount(g.truth, minlength=g.n_classes)
    usable = [k for k in g.judged_classes if 0 < counts[k] < len(g.truth)]
    return sorted(sorted(usable, key=lambda k: -counts[k])[:_MOST_CURVES])


def _unit_square(ax: Any) -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.grid(color=style.FAINT, linewidth=0.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.0%}")


def draw_roc(g: Predictions, classes: list[str], ax: Any) -> Axes:
    ax = style.canvas(ax)
    assert g.chances is not None
    for n, k in enumerate(_curved_classes(g)):
        flagged, caught, _ = metrics.roc_curve(
            g.truth == k, g.chances[:, k], sample_weight=g.weights
        )
        name = f"{style.text(classes[k], 20)} (AUC {metrics.auc(flagged, caught):.3f})"
        ax.plot(flagged, caught, label=name, **style.line_style(n))
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label="chance")
    _unit_square(ax)
    style.legend(ax, loc="lower right")
    return style.label(ax, "ROC curve", "false alarms, of the other rows", "caught (recall)")


def draw_precision_recall(g: Predictions, classes: list[str], ax: Any) -> Axes:
    ax = style.canvas(ax)
    assert g.chances is not None
    for n, k in enumerate(_curved_classes(g)):
        right, caught, _ = metrics.precision_recall_curve(
            g.truth == k, g.chances[:, k], sample_weight=g.weights
        )
        name = f"{style.text(classes[k], 20)} (average {-np.diff(caught) @ right[:-1]:.3f})"
        ax.plot(caught[:-1], right[:-1], drawstyle="steps-post", label=name, **style.line_style(n))
    share = np.average(g.truth == g.positive, weights=g.weights)
    ax.plot(
        [0, 1],
        [share if g.n_classes == 2 else np.nan] * 2,
        ":",
        color=style.GREY,
        label="chance" if g.n_classes == 2 else None,
    )
    _unit_square(ax)
    style.legend(ax, loc="best")
    return style.label(
        ax, "Precision and recall", "caught (recall)", "right, of those flagged (precision)"
    )


def draw_calibration(g: Predictions, classes: list[str], ax: Any) -> Axes:
    ax = style.canvas(ax)
    assert g.chances is not None
    guess = np.full(len(g.truth), g.positive) if g.n_classes == 2 else g.chances.argmax(axis=1)
    said = g.chances[np.arange(len(guess)), guess]
    tenths = (said * 10).astype(int).clip(0, 9)
    merged, held = np.zeros(10, np.intp), 0
    for k, count in enumerate(sizes := np.bincount(tenths, minlength=10)):  # a few rows say nothing
        is_new = held >= _FEWEST_IN_BIN and sizes[k:].sum() >= _FEWEST_IN_BIN
        merged[k], held = merged[k - 1] + is_new, count + held * (not is_new)
    bins = merged[tenths]
    totals, counts = np.bincount(bins, g.weights) + 1e-300, np.bincount(bins)
    mean, share = (
        np.bincount(bins, g.weights * each) / totals for each in (said, g.truth == guess)
    )
    low, high = stats.beta.interval(0.95, share * counts + 0.5, (1 - share) * counts + 0.5)
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label="perfect")
    ax.vlines(mean, np.minimum(low, share), np.maximum(high, share), color=style.BLUE, alpha=0.45)
    ax.plot(mean, share, "o", color=style.BLUE, label="model, with 95% intervals")
    _unit_square(ax)
    style.legend(ax, loc="best")
    what = style.text(classes[g.positive], 20) if g.n_classes == 2 else "the likeliest class"
    return style.label(ax, "Calibration", f"predicted chance of {what}", "how often it was so")


def draw_confusion(g: Predictions, classes: list[str], ax: Any) -> Axes:
    ax, count = style.canvas(ax), g.n_classes
    cells = np.bincount(g.truth * count + g.predicted, minlength=count**2).reshape(count, count)
    shares = cells / cells.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
    for (row, column), cell in np.ndenumerate(cells if count <= 12 else cells[:0]):
        words = f"{cell:,}" + f"\n{shares[row, column]:.0%}" * (count <= 4)
        ink = "white" if shares[row, column] > 0.6 else style.INK if cell else style.GREY
        ax.text(
            column,
            row,
            words,
            ha="center",
            va="center",
            color=ink,
            fontsize="medium" if count <= 6 else "x-small",
        )
    places = range(0, count, 1 + count // 30)
    names = [style.text(classes[k], 16) for k in places]
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 36 else {}
    ax.set_xticks(places, names, **slant)
    ax.set_yticks(places, names)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return style.label(ax, "Confusion", "predicted", "true")


def draw_residuals(g: Predictions, ax: Any, against_truth: bool = False) -> Axes:
    ax, heights = style.canvas(ax), g.truth - g.predicted * (not against_truth)
    shown = np.random.default_rng(0).permutation(len(heights))[:_MOST_POINTS]
    size, alpha = (22, 0.8) if len(shown) < 300 else (9, 0.4)
    ax.scatter(g.predicted[shown], heights[shown], s=size, alpha=alpha, **style.point_style(0))
    ends = np.array([g.predicted.min(), g.predicted.max()])
    ax.plot(ends, ends * against_truth, ":", color=style.INK, label="no error")
    if len(heights) >= 60 and not against_truth:
        parts = np.array_split(np.argsort(g.predicted), min(15, len(heights) // 20))
        means = [(g.predicted[each].mean(), heights[each].mean()) for each in parts]
        ax.plot(*np.transpose(means), color=style.ORANGE, linewidth=2, label="running mean")
    style.short_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax, loc="upper left")
    words = (
        ("True against predicted", "true")
        if against_truth
        else ("Residuals", "true less predicted")
    )
    return style.label(ax, words[0], "predicted", words[1])
