"""Draw the terms that are tables: a column's levels, a pair of columns, and a text's words."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, to_rgba

from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.pairs import Axis, PairTerm
from separatrix.terms.words import WordTerm
from separatrix.views.plots import rulers, style
from separatrix.views.plots.effects import Effect, Z, limits, short_name

_RAMP = LinearSegmentedColormap.from_list("", [style.BLUE, "white", style.ORANGE])
_FADED = "#c9ced3"  # White would be taken for no effect.
_NO_ROWS = 1e-12
_MOST_TICKS, _MOST_SIDE = 7, 14


def _distinct(term: LevelTerm, names: list[str]) -> list[str]:
    """Name the first position, which has the rows that no other has, apart from the rare levels."""
    if names[0] == "(other)" and "(other)" in names[1:]:
        return ["(the rest)", *names[1:]]
    is_missing = term.part and names[0] == "(other)" and term.flags[:-1].count(-1) == 0
    return ["(missing)", *names[1:]] if is_missing and len(names) == term.n_positions else names


def _in_order(term: LevelTerm, names: list[str], shares: Floats, most: int) -> Indices:
    """Return the commonest levels, or else all of a calendar's, in its order."""
    seen = np.flatnonzero(shares > _NO_ROWS)
    if term.part:
        ranks = {key: k for k, key in enumerate(term.keys)}
        return seen[np.argsort([ranks.get(names[k], len(ranks)) for k in seen], kind="stable")]
    return seen[np.argsort(-shares[seen], kind="stable")[:most]]


def draw_levels(effect: Effect, top: int, ax: Axes) -> Axes:
    shape, scale, outputs, term = effect.shape, effect.scale, effect.outputs(), effect.shape.term
    assert isinstance(term, LevelTerm)
    names = _distinct(term, term.position_names())
    most = max(1, top * 3 // max(3, len(outputs)))  # Many classes need taller rows.
    order = _in_order(term, names, shape.shares, most)
    if not term.part and len(outputs) == 1:
        order = order[np.argsort(-shape.heights[outputs[0], order], kind="stable")]
    rows = np.arange(len(order))
    for k, output in enumerate(outputs):
        heights, reach = shape.heights[output, order], Z * shape.errors[output, order]
        y = rows + 0.75 * ((k + 0.5) / len(outputs) - 0.5)
        ends = scale.shown(heights - reach), scale.shown(heights + reach)
        ax.hlines(y, *ends, color=style.colour(k), alpha=0.5)
        name, size = style.text(scale.outputs[output], 12), 14 if outputs[1:] else 26
        ax.scatter(scale.shown(heights), y, size, label=name, zorder=3, **style.point_style(k))
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color=style.FAINT, alpha=0.3, linewidth=0, zorder=0)
    drawn = np.ix_(outputs, order)
    low, high = limits(shape.heights[drawn], shape.errors[drawn])
    ax.set_xscale("log" if scale.has_factors else "linear")
    scale.tick(ax.xaxis, low, high)
    if len(ticks := ax.get_xticks()) > 4:  # The names leave this axis little room.
        zero = np.abs(ticks - scale.has_factors).argmin() % 2
        ax.set_xticks(ticks[zero::2], [each.get_text() for each in ax.get_xticklabels()][zero::2])
    ax.set_xlim(*scale.shown(np.array([low, high])))
    ax.axvline(float(scale.has_factors), color=style.GREY, linewidth=0.6)
    ax.tick_params(labelsize="small")
    style.name_rows(ax, [style.text(names[k], 20) for k in order])
    _margin(ax, "rows", [style.percent(each) for each in shape.shares[order]], 30, style.GREY)
    if (observed := effect.observed) is not None:
        pairs = zip(observed.totals[order], observed.sizes[order], strict=True)
        means = [observed.spelled(total / size) if size > 0 else "-" for total, size in pairs]
        _margin(ax, observed.name.replace(" ", "\n"), means, 72, style.ORANGE)
    effect.legend(ax, 36)
    below = scale.caption(outputs)
    if len(order) < (count := np.count_nonzero(shape.shares > _NO_ROWS)):
        below += f"\nthe {len(order)} commonest of {count:,} levels"
    return style.label(ax, style.text(shape.name, 26), below)


def _margin(ax: Axes, heading: str, cells: list[str], offset: float, ink: str) -> None:
    """Write a column of figures, which ends this many points to the right of the rows."""
    where = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    font: dict[str, Any] = {"size": "x-small", "color": ink, "ha": "right"}
    font |= where | {"annotation_clip": False}
    ax.annotate(heading, (1, -0.6), (offset, 1), va="bottom", **font)
    for row, cell in enumerate(cells):
        ax.annotate(cell, (1, row), (offset, 0), va="center", **font)


def _side(effect: Effect, axis: Axis, shares: Floats) -> tuple[Indices, dict[int, str], str]:
    """Return the places of a pair's axis to draw, the names of some by position, and a title."""
    term, names = axis.term, axis.names()
    if isinstance(term, LevelTerm):
        names = _distinct(term, names)
        order = _in_order(term, names, shares, _MOST_SIDE)
        if not term.part:  # They then run as in the column's own picture.
            own = effect.tables[term.title].heights[effect.outputs(1)[0]]
            heights = own[np.unique(axis.places, return_index=True)[1]]
            order = order[np.argsort(-heights[order], kind="stable")]
        cut = " (commonest)" * bool(len(order) < np.count_nonzero(shares > _NO_ROWS))
        step = 1 + (len(order) - 1) // _MOST_SIDE
        ticks = {k: style.text(names[order[k]], 14) for k in range(0, len(order), step)}
        return order, ticks, style.text(term.title, 24) + cut
    count = axis.size - term.line.has_flag
    step = 1 + (count - 2) // (_MOST_TICKS - 1)
    last = count - 1
    marked = np.r_[np.arange(0, last - step / 2, step, dtype=float), last].astype(int)
    values = np.interp(marked, axis.places[: len(term.knots)], term.knots)
    ticks = dict(zip(marked.tolist(), rulers.spelled(term, values), strict=True))
    if term.line.has_flag:
        if count > 9:  # There is no room for two names side by side.
            del ticks[last]
        ticks[count] = "missing"
    return np.arange(axis.size), ticks, style.text(term.title, 30)


def draw_pair(effect: Effect, ax: Axes) -> Axes:
    shape, scale, outputs, term = effect.shape, effect.scale, effect.outputs(1), effect.shape.term
    assert isinstance(term, PairTerm)
    heights, shares, up, across = shape.heights[outputs[0]], shape.shares, term.first, term.second
    if isinstance(up.term, CurveTerm):  # Names read best down the side.
        heights, shares, up, across = heights.T, shares.T, across, up
    rows, y_ticks, y_title = _side(effect, up, shares.sum(axis=1))
    columns, x_ticks, x_title = _side(effect, across, shares.sum(axis=0))
    heights, shares = heights[np.ix_(rows, columns)], shares[np.ix_(rows, columns)]
    is_empty = shares <= _NO_ROWS
    # Cells with next to no rows would use up the colours.
    usual = np.quantile(np.abs(heights), 0.995, weights=shares + _NO_ROWS, method="inverted_cdf")
    ends = float(usual) * np.array([-1, 1]) if usual > 1e-12 else np.array([-0.1, 0.1])
    norm = (LogNorm if scale.has_factors else Normalize)(*scale.shown(ends))
    origin: Literal["upper", "lower"] = "upper" if isinstance(up.term, LevelTerm) else "lower"
    colours = _RAMP(norm(scale.shown(heights)))
    colours[is_empty] = 0.12 * colours[is_empty] + 0.88 * np.array(to_rgba(_FADED))
    ax.imshow(colours.clip(0, 1), origin=origin, aspect="auto", interpolation="none")
    for axis, line in ((across, ax.axvline), (up, ax.axhline)):
        if isinstance(axis.term, CurveTerm) and axis.term.line.has_flag:
            line(axis.size - 1.5, color=style.INK, linewidth=0.8)
    is_crowded = len(x_ticks) * (1 + max(map(style.width, x_ticks.values()))) > 28
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks([*x_ticks], [*x_ticks.values()], minor=False, **slant)
    ax.set_yticks([*y_ticks], [*y_ticks.values()])
    ax.tick_params(labelsize="small")
    ax.spines[:].set_visible(False)
    bar = style.colour_bar(ax, ScalarMappable(norm, _RAMP), extend="both")
    scale.tick(bar.yaxis, *ends)
    bar.tick_params(labelsize="small")
    bar.set_ylabel(scale.caption(outputs), size="small")
    x_title += "\n(grey cells have no rows)" * bool(is_empty.any())
    title = short_name(shape, 56, " and\n" if style.width(shape.name) > 30 else " and ")
    return style.label(ax, title, x_title, y_title)


def draw_words(effect: Effect, top: int, ax: Axes) -> Axes:
    """Draw the words that move the score most, by one standard deviation of each."""
    shape, outputs, term = effect.shape, effect.outputs(1), effect.shape.term
    assert isinstance(term, WordTerm)
    sizes = shape.heights[outputs[0]] * np.sqrt(shape.shares)
    order = np.argsort(-np.abs(sizes), kind="stable")[:top]
    colours = np.where(sizes[order] > 0, style.ORANGE, style.BLUE)
    ax.barh(range(len(order)), sizes[order], 0.7, color=colours)
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.locator_params("x", nbins=4)
    ax.tick_params(labelsize="small")
    style.name_rows(ax, [style.text(term.vocabulary[k], 20) for k in order])
    style.short_numbers(ax.xaxis)
    below = f"change in {effect.scale.score(outputs)},\nper std. dev. of a word"
    return style.label(ax, f"Words in {style.text(shape.name, 22)}", below)
