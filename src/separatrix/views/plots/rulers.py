"""Lay a curve's knots along an axis, so that neither wild values nor a long tail flatten it."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator

from separatrix.runtime.arrays import Floats
from separatrix.terms.curves import CurveTerm
from separatrix.views.plots import style

_TAIL = 0.01  # No more than this share of the rows is left off either end,
_REACH = 0.8  # and only values that lie this far beyond the rest, as a share of their range.
_LEAST_MIDDLE = 0.13  # A scale suits if the middle half of the knots takes this much of the axis,
_MOST_OFFSET = 0.41  # and their median is no further than this from its centre.
_TICK_GAP = 0.14


def spelled(term: CurveTerm, values: Floats) -> list[str]:
    """Return these values of a column, with just enough digits to tell them apart."""
    if term.line.is_date:
        times = np.round(values * 86400).astype("datetime64[s]")
        forms = [np.datetime_as_string(times, unit) for unit in ("D", "m", "s")]
        choices = [[each.replace("T", " ") for each in form] for form in forms]
    else:
        choices = [[_short(value, digits) for value in values] for digits in range(3, 16)]
    return next((each for each in choices if len(set(each)) == len(each)), choices[-1])


def _short(value: float, digits: int) -> str:
    if 1000 <= abs(value) < 10_000:  # It may be a year.
        return f"{value:.{max(4, digits)}g}"
    return style.short(float(f"{value:.{digits}g}"), digits)


def round_ticks(axis: Axis, low: float, high: float, first: float = 0.0) -> Floats:
    """Return the roundest values that lie well apart on an axis whose scale is not linear."""
    scale = axis.get_transform()
    start, end = scale.transform([low, high])
    values, ticks = scale.inverted().transform(np.linspace(start, end, 200)), list[float]()
    for digits in range(12):
        rounded = {f"{each:.{digits}e}" for each in values}
        for value in (first, *map(float, sorted(rounded, key=_roundness))):
            if low <= value <= high:
                places = scale.transform([value, *ticks])
                if (np.abs(places[1:] - places[0]) > _TICK_GAP * (end - start)).all():
                    ticks.append(value)
        if len(ticks) > 3:
            break
    return np.sort(ticks)


def _roundness(number: str) -> tuple[int, float]:
    """Rank a number by its last digit, given as in 2.5e+03."""
    return "0152348679".index(number.partition("e")[0][-1]), float(number)


def even_ticks(low: float, high: float, are_whole: bool = False) -> Floats:
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=are_whole).tick_values(low, high)
    return np.array([each for each in ticks if low <= each <= high])


def tick_names(ticks: Floats) -> list[str]:
    is_large = np.abs(ticks).max(initial=0) >= 1e4
    return [style.short(each) if is_large else f"{each + 0:.10g}" for each in ticks]


def lay_out(ax: Axes, term: CurveTerm, shares: Floats) -> tuple[Floats, slice, str]:
    """Scale and tick the x axis. Return the knots on it, those to show, and any word of warning."""
    knots, is_date = term.knots, term.line.is_date
    x = knots + (dates.date2num(np.datetime64(0, "D")) if is_date else 0)
    shown, scale = _scale(ax, x, shares, is_date)
    low, high = x[shown][[0, -1]]
    if is_date and scale:
        kept = np.unique(np.linspace(0, len(x) - 1, 3).round().astype(int))
        ax.set_xticks(x[kept], spelled(term, knots[kept]))
    elif is_date:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ticks = [t for t in locator.tick_values(*dates.num2date([low, high])) if low <= t <= high]
        formatter = dates.ConciseDateFormatter(locator)
        ax.set_xticks(ticks, formatter.format_ticks(ticks))
        scale = formatter.get_offset() if high - low < 366 else ""
    else:
        are_whole = not (knots % 1).any()
        at = round_ticks(ax.xaxis, low, high) if scale else even_ticks(low, high, are_whole)
        names = tick_names(at)
        step = 1 + (sum(map(len, names)) > 32)
        ax.set_xticks(at[::step], names[::step])
    ax.xaxis.set_minor_locator(NullLocator())
    return x, shown, scale


def _scale(ax: Axes, x: Floats, shares: Floats, is_date: bool) -> tuple[slice, str]:
    """Give the axis the plainest scale that suits. Return the knots to show, and its name."""
    last, totals = len(x) - 1, np.cumsum(shares)
    middle = [last // 4, last - last // 4]
    first, final = np.searchsorted(totals, totals[-1] * np.array([_TAIL, 1 - _TAIL]))
    core = [min(first, middle[0]), max(final, middle[1])]
    scales: list[tuple[str, dict[str, float]]] = [("linear", {})]
    if not is_date:
        near_zero = float(np.quantile(np.abs(x[x != 0]), 0.5 if x[0] < 0 < x[-1] else 0.1))
        scales.append(("log", {}) if x[0] > 0 else ("asinh", {"linear_width": near_zero}))
    for name, settings in scales:
        ax.set_xscale(name, **settings)
        places = ax.xaxis.get_transform().transform(x)
        reach = _REACH * np.ptp(places[core])
        shown = slice(*np.searchsorted(places, places[core] + [-reach, reach]))
        low, high = places[shown][[0, -1]]
        offset = abs(np.median(places) - (low + high) / 2) / (high - low)
        if np.ptp(places[middle]) >= _LEAST_MIDDLE * (high - low) and offset <= _MOST_OFFSET:
            return shown, "" if name == "linear" else "log scale"
    # The knots are then evenly spaced, and the scale goes on past them for the margins.
    known = np.r_[x[0] - np.ptp(x), x, x[-1] + np.ptp(x)]
    ranks = np.r_[-last, np.arange(last + 1), 2 * last]
    functions = (lambda v: np.interp(v, known, ranks)), (lambda r: np.interp(r, ranks, known))
    ax.set_xscale("function", functions=functions)
    return slice(0, last + 1), "uneven scale"
