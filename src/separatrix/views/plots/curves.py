"""Draw a curve with its band, above a strip that shows where the rows lie and what they had."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from separatrix.runtime.arrays import Floats
from separatrix.terms.curves import MOST_KNOTS, CurveTerm
from separatrix.views.plots import rulers, style
from separatrix.views.plots.effects import Effect, Observed, Z, limits

_BINS, _GROUPS, _STEPS = 36, 12, 300
_MARGIN, _APART = 0.04, 0.17  # These are shares of the curve's width.


def draw_curve(effect: Effect, ax: Axes) -> Axes:
    shape, scale, outputs, term = effect.shape, effect.scale, effect.outputs(), effect.shape.term
    assert isinstance(term, CurveTerm)
    count = len(term.knots)
    x, shown, remark = rulers.lay_out(ax, term, shape.shares[:count])
    forward = ax.xaxis.get_transform()
    start, end = forward.transform(x[shown][[0, -1]])

    def at(shares: Floats | list[float]) -> Floats:
        """Return the values that lie these shares of the way along the curve."""
        return forward.inverted().transform(start + (end - start) * np.asarray(shares))

    # The strip has a plain scale, from 0 at the first knot shown to 1 at the last.
    places = (forward.transform(x) - start) / (end - start)
    has_missing = len(shape.shares) > count
    ends = [-_MARGIN, 1 + _MARGIN + (_APART + _MARGIN) * has_missing]
    # The curve is straight between knots only on a linear scale.
    steps = np.union1d(x[shown], at(np.linspace(0, 1, _STEPS)[1:-1]))
    positions, apart = np.r_[shown], {count: 1 + _APART} if has_missing else {}
    if is_lone := count == 2 and not shape.shares[1]:  # One value has a second knot, with no rows.
        steps, positions, apart = steps[:1], positions[:1], {0: 0.0} | apart
    for k, output in enumerate(outputs):
        heights, errors = shape.heights[output], shape.errors[output]
        middle, reach = (np.interp(steps, x, each[:count]) for each in (heights, Z * errors))
        line = style.line_style(k)
        ax.plot(
            steps,
            scale.shown(middle),
            zorder=3,
            label=style.text(scale.outputs[output], 12),
            **line,
        )
        band = scale.shown(middle - reach), scale.shown(middle + reach)
        ax.fill_between(steps, *band, color=line["color"], alpha=0.2 / len(outputs) ** 0.5, lw=0)
        for j, centre in apart.items():
            place = at([centre + 0.08 * ((k + 0.5) / len(outputs) - 0.5)])
            interval = scale.shown(heights[j] + Z * errors[j] * np.array([-1, 1]))
            ax.vlines(place, *interval, color=line["color"], alpha=0.45)
            ax.scatter(place, scale.shown(heights[[j]]), 24, zorder=3, **style.point_style(k))
    if is_lone:
        ax.set_xticks(x[:1], rulers.spelled(term, term.knots[:1]))
    drawn = np.ix_(outputs, [*positions, *apart])
    low, high = limits(shape.heights[drawn], shape.errors[drawn])
    room = 0.17 if effect.observed is None else 0.27
    ax.set_yscale("log" if scale.has_factors else "linear")
    scale.tick(ax.yaxis, low, high)
    ax.axhline(float(scale.shown(np.zeros(()))), color=style.GREY, linewidth=0.6, zorder=1)
    ax.set_ylim(*scale.shown(np.array([low - (high - low) * room / (1 - room), high])))
    strip = ax.inset_axes((0, 0, 1, room), xlim=ends, xticks=[], yticks=[], zorder=3.5)
    strip.spines[:].set_visible(False)
    ax.spines[:].set_zorder(4)
    _density(strip, places, shape.shares, shown)
    if effect.observed is not None:
        _observed(strip, places, effect.observed, shown)
    if has_missing:
        names = [each.get_text() for each in ax.get_xticklabels()]
        is_clear = ax.get_xticks() <= at([1 - 0.011 * max(0, max(map(len, names)) - 3)])[0] + 1e-9
        kept = [name for name, keep in zip(names, is_clear, strict=True) if keep]
        ax.set_xticks([*ax.get_xticks()[is_clear], *at([1 + _APART])], [*kept, "missing"])
        ax.axvline(at([1 + _APART / 2.5])[0], color=style.FAINT, linewidth=1, zorder=3.6)
    ax.set_xlim(*at(ends))
    ax.tick_params(labelsize="small")
    effect.legend(ax)
    remarks = [remark, term.line.notation[0], _left_off(term, shape.shares[:count], shown)]
    remarks[2:2] = [f"{style.percent(share)} missing" for share in shape.shares[count:]]
    phrases = [style.text(each, 60) for each in remarks if each]
    below = ("\n" if sum(map(len, phrases)) > 44 else "; ").join(phrases)
    style.label(ax, style.text(shape.name, 38), below, scale.caption(outputs))
    ax.xaxis.label.set(size="small", color=style.GREY)
    return ax


def _left_off(term: CurveTerm, shares: Floats, shown: slice) -> str:
    """Return a phrase about any values beyond the axis."""
    ends = [0] * bool(shown.start) + [-1] * bool(shown.stop < len(shares))
    if not ends:
        return ""
    share = style.percent(max(1e-9, shares.sum() - shares[shown].sum()))
    furthest = " and ".join(rulers.spelled(term, term.knots[ends]))
    return f"{share} off the axis, as far as {furthest}"


def _density(strip: Axes, places: Floats, shares: Floats, shown: slice) -> None:
    """Draw a bar for each value if there are few, and otherwise a histogram."""
    own, gap = shares[: len(places)][shown], np.diff(places[shown]).min()
    if len(places) < MOST_KNOTS and gap > 0.01:
        centres, sizes, width = places[shown], own, min(0.85 * gap, 2 * _MARGIN)
    else:
        between = np.r_[0, (places[shown][1:] + places[shown][:-1]) / 2, 1]
        edges, width = np.linspace(0, 1, _BINS + 1), 1 / _BINS
        # A knot's rows are spread to its neighbours, unless there are so many that they are ties.
        spread = np.where(own > 2.5 * own.sum() / MOST_KNOTS, 0, own)
        sizes = np.diff(np.interp(edges, between, np.r_[0, spread.cumsum()]))
        sizes += np.histogram(places[shown].clip(0, 1), edges, weights=own - spread)[0]
        centres = edges[1:] - width / 2
    tallest = 1.1 * (sizes.max() or 1.0)  # Many missing values would flatten the rest.
    bars = [
        (centre, size, width / 2) for centre, size in zip(centres, sizes / tallest, strict=True)
    ]
    bars += [(1 + _APART, min(1, share / tallest), _MARGIN) for share in shares[len(places) :]]
    corners = [[(x - w, 0), (x - w, h), (x + w, h), (x + w, 0)] for x, h, w in bars]
    frame = strip.get_xaxis_transform()  # The y axis is left for the observed means.
    shapes = PolyCollection(corners, color=style.FAINT, linewidth=0.3, transform=frame)
    strip.add_collection(shapes, autolim=False)


def _observed(strip: Axes, places: Floats, observed: Observed, shown: slice) -> None:
    """Draw the target's mean in groups of neighbouring knots, each with a like share of rows."""
    count = len(places)
    totals, sizes = observed.totals[:count][shown], observed.sizes[:count][shown]
    groups = ((sizes.cumsum() - sizes / 2) / (sizes.sum() or 1) * _GROUPS).astype(int)
    weights = np.r_[np.bincount(groups, sizes), observed.sizes[count:]]
    sums = np.r_[np.bincount(groups, totals), observed.totals[count:]]
    moments = np.r_[
        np.bincount(groups, sizes * places[shown]), observed.sizes[count:] * (1 + _APART)
    ]
    if not (has_rows := weights > 0).any():
        return
    means, centres = (each[has_rows] / weights[has_rows] for each in (sums, moments))
    is_known = centres < 1 + _APART / 2
    for part in (is_known, ~is_known):
        strip.plot(centres[part], means[part], "o-", color=style.ORANGE, ms=3, linewidth=0.8)
    ticks = {observed.spelled(each): each for each in (means.min(), means.max())}
    span = np.ptp(means) or 1.0
    strip.set_yticks([*ticks.values()], [*ticks])
    strip.set_ylim(means.min() - 0.4 * span, means.max() + 0.2 * span)
    strip.yaxis.tick_right()
    strip.yaxis.set_label_position("right")
    strip.tick_params(labelsize="x-small", colors=style.ORANGE, length=0, pad=2)
    strip.set_ylabel(observed.name.replace(" ", "\n"), size="x-small", color=style.ORANGE)
