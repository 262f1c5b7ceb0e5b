"""Draw a regression's errors and its calibration, in the form that suits what it estimates."""

import numpy as np
from matplotlib.axes import Axes

from separatrix.runtime.arrays import Floats
from separatrix.tabular.metrics import Predictions
from separatrix.tabular.tenths import by_tenth
from separatrix.views.plots import style

_MOST_POINTS = 3000


def _scatter(ax: Axes, x: Floats, heights: Floats) -> None:
    shown = np.random.default_rng(0).permutation(len(heights))[:_MOST_POINTS]
    size, alpha = (22, 0.8) if len(shown) < 300 else (9, 0.4)
    ax.scatter(x[shown], heights[shown], s=size, alpha=alpha, **style.point_style(0))


def draw_truth(rows: Predictions, ax: Axes) -> Axes:
    _scatter(ax, rows.predicted, rows.truth)
    ends = [rows.predicted.min(), rows.predicted.max()]
    name = "no error" if rows.estimand.quantile is None else f"{rows.estimand.quantile:g} quantile"
    ax.plot(ends, ends, ":", color=style.INK, label=name)
    style.short_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax, loc="upper left")
    return style.label(ax, "True against predicted", "predicted", "true")


def draw_residuals(rows: Predictions, ax: Axes) -> Axes:
    """Draw the errors, with the running summary of them that a right model keeps at zero."""
    predicted, (power, quantile, is_robust) = rows.predicted, rows.estimand
    heights, title, what = rows.truth - predicted, "Residuals", "true less predicted"
    if power:  # Raw errors would fan out even if the model were right.
        heights = heights / predicted.clip(1e-100) ** (power / 2)
        title, what = "Pearson residuals", "error, over its expected spread"
    _scatter(ax, predicted, heights)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, [0, 0], ":", color=style.INK, label="no error")
    if len(heights) >= 60:
        level = 0.5 if is_robust else quantile
        bins = np.array_split(np.argsort(predicted), min(15, len(heights) // 20))
        middles = [predicted[each].mean() for each in bins]
        line = [
            heights[b].mean() if level is None else np.quantile(heights[b], level) for b in bins
        ]
        name = "mean" if level is None else "median" if level == 0.5 else f"{level:g} quantile"
        ax.plot(middles, line, color=style.ORANGE, linewidth=2, label=f"running {name}")
    style.short_numbers(ax.xaxis, ax.yaxis)
    if power and 0 < 30 * ends[0] < ends[1]:
        ax.set_xscale("log")
    is_high = (quantile or 0) > 0.5  # Most errors then lie below zero.
    style.legend(ax, loc="upper right" if power else "lower left" if is_high else "upper left")
    return style.label(ax, title, "predicted", what)


def draw_tenths(rows: Predictions, ax: Axes) -> Axes:
    """Draw what each tenth of the rows had, against what was predicted for it."""
    tenths, quantile = by_tenth(rows), rows.estimand.quantile
    ends = tenths.predicted[[0, -1]]
    ax.plot(
        ends, ends if quantile is None else [quantile] * 2, ":", color=style.GREY, label="perfect"
    )
    ax.vlines(tenths.predicted, tenths.low, tenths.high, color=style.BLUE, alpha=0.45)
    ax.plot(
        tenths.predicted, tenths.found, "o", color=style.BLUE, label="model, with 95% intervals"
    )
    style.short_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax)
    title, what = "Calibration, by tenths", "mean" if rows.exposures is None else "rate"
    if quantile is None:
        return style.label(ax, title, f"predicted {what}", f"true {what}")
    ax.yaxis.set_major_formatter("{x:.0%}")
    return style.label(ax, title, f"predicted {quantile:g} quantile", "rows at or below it")
