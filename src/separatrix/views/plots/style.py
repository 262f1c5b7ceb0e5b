"""What the pictures have in common."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from separatrix.terms.names import visible

BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
INK, GREY, FAINT = "#1d2730", "#6b7680", "#d9dee3"
_COLOURS = BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#b8a900"
_MARKERS, _DASHES = "o^sDvP*X<>", ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def canvas(ax: Axes | None, **settings: Any) -> Any:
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


def text(name: object, most: int = 36) -> str:
    """The user's own words, which Matplotlib must not take for mathematics or hide."""
    name = visible(str(name))
    name = name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
    return " " * name.startswith("_") + name.replace("$", r"\$")


def label(ax: Any, title: str, x: str = "", y: str = "") -> Any:
    ax.set_title(title, loc="left", color=INK, fontsize="medium", fontweight="bold", wrap=True)
    ax.set_xlabel(x, color=INK)
    ax.set_ylabel(y, color=INK)
    return ax


def legend(ax: Any, **settings: Any) -> None:
    ax.legend(**{"fontsize": "small", "framealpha": 0.9, "edgecolor": FAINT} | settings)


def legend_beside(ax: Any, **settings: Any) -> None:
    legend(ax, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **settings)


def short_numbers(*axes: Any) -> None:
    def spell(value: float, _: Any) -> str:
        for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= size:
                return f"{value / size:.10g}{letter}"
        return f"{value:.10g}"

    for axis in axes:
        if abs(axis.get_view_interval()).max() >= 1e4:
            axis.set_major_formatter(FuncFormatter(spell))
