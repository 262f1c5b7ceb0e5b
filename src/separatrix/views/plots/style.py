"""Give the pictures common colours, markers, labels and legends."""

from typing import Any
from unicodedata import east_asian_width

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.transforms import ScaledTranslation

from separatrix.terms.names import visible

BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
INK, GREY, FAINT = "#1d2730", "#6b7680", "#d9dee3"
_COLOURS = BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#b8a900"
_MARKERS = "o^sDvP*X<>"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}


def canvas(ax: Axes | None, **settings: str) -> Axes:
    """Return these axes, or those of a new figure, with a light frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(6, 4.4), layout="constrained").add_subplot(**settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK)
    return ax


def colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def point_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "marker": _MARKERS[k % len(_MARKERS)], "linewidths": 0}


def line_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)], "linewidth": 1.8}


def width(words: str) -> int:
    """Return the room that these take, in letters. A Chinese character takes that of two."""
    return sum(1 + (east_asian_width(each) in "WF") for each in words)


def text(name: object, most: int = 36) -> str:
    """Shorten the user's words, and keep Matplotlib from hiding them or taking them for TeX."""
    name = visible(str(name))
    if (room := width(name)) > most:
        half = max(2, most * len(name) // room // 2)
        name = f"{name[:half]}…{name[1 - half :]}"
    return " " * name.startswith("_") + name.replace("$", r"\$")


def label(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    ax.set_title(title, loc="left", color=INK, fontsize="medium", fontweight="bold", wrap=True)
    ax.set_xlabel(x, color=INK)
    ax.set_ylabel(y, color=INK)
    return ax


def legend(ax: Axes, **settings: object) -> None:
    ax.legend(**{"fontsize": "small", "framealpha": 0.9, "edgecolor": FAINT} | settings)


def legend_beside(ax: Axes, **settings: object) -> None:
    legend(ax, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **settings)


def legend_below(ax: Axes, columns: int) -> None:
    """Put the legend under the x axis and its label."""
    below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    layout = {"ncols": columns, "columnspacing": 1, "handletextpad": 0.3, "frameon": False}
    legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, **layout)


def colour_bar(ax: Axes, image: ScalarMappable, **settings: Any) -> Axes:
    bar = ax.figure.colorbar(image, ax=ax, **settings).ax
    bar.spines["outline"].set_visible(False)
    return bar


def short(value: float, digits: int = 10) -> str:
    """Write a large number with a suffix, as in 20k."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.{digits}g}{letter}"
    return f"{value:.{digits}g}"


def short_numbers(*axes: Axis) -> None:
    for axis in axes:
        if max(map(abs, axis.get_view_interval())) >= 1e4:
            axis.set_major_formatter(lambda value, _: short(value))


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.{int(0 < share < 0.095)}%}"


def name_rows(ax: Axes, names: list[str]) -> None:
    """Give each name a row, from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize="small" if len(names) < 19 else "x-small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
