"""An effect is a shape as it is drawn: on the score's scale, and beside what the rows showed."""

import re
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from separatrix.runtime.arrays import Floats
from separatrix.tabular.effects import rate_ratios
from separatrix.tabular.shapes import Shape
from separatrix.terms.pairs import PairTerm
from separatrix.views.plots import rulers, style

Z = 1.959964  # A 95% interval reaches this many standard errors to each side.
_MOST_CLASSES = 8
TIMES = "\N{MULTIPLICATION SIGN}"


class Scale(NamedTuple):
    """A scale says what a model's scores mean."""

    link: str
    outputs: list[str]  # the classes that have a score, or else the target
    has_classes: bool
    target: str

    @property
    def has_factors(self) -> bool:
        return self.link == "log"

    def shown(self, heights: Floats) -> Floats:
        return rate_ratios(heights) if self.has_factors else heights

    def score(self, outputs: list[int], most: int = 16) -> str:
        """Return a few words for the score of these outputs."""
        if len(outputs) > 1:
            return "each class's score"
        name = style.text(self.outputs[outputs[0]], most)
        if self.has_classes:
            if len(name) < 6:  # A class such as 1 or Yes says little without its column.
                name = f"{style.text(self.target, most - len(name))} = {name}"
            return f"score for {name}" if self.outputs[1:] else f"log-odds of {name}"
        return f"log of {name}" if self.has_factors else name

    def caption(self, outputs: list[int]) -> str:
        if self.has_factors:
            return f"factor on {style.text(self.outputs[0], 16)}"
        words = f"change in {self.score(outputs)}"
        return words if len(words) <= 30 else re.sub(r" (of|for) ", r"\n\1 ", words, count=1)

    def tick(self, axis: Axis, low: float, high: float) -> None:
        """Tick an axis of effects between these heights. It is logarithmic if they are factors."""
        low, high = self.shown(np.array([low, high]))
        if self.has_factors and high > 3 * low:
            ticks = rulers.round_ticks(axis, low, high, 1.0)
        else:
            ticks = rulers.even_ticks(low, high)
        axis.set_ticks(
            ticks, [TIMES * self.has_factors + name for name in rulers.tick_names(ticks)]
        )
        axis.set_minor_locator(NullLocator())


class Observed(NamedTuple):
    """These are the target's totals at each of a shape's heights, and the rows' sizes there."""

    totals: Floats
    sizes: Floats  # weights, times any exposures
    is_share: bool
    name: str

    def spelled(self, value: float) -> str:
        return style.percent(value) if self.is_share else style.short(float(f"{value:.3g}"))


class Effect(NamedTuple):
    shape: Shape
    scale: Scale
    tables: dict[str, Shape]  # the model's tables of levels, by title, which order a pair's sides
    chosen: int | None = None  # the only output to draw
    observed: Observed | None = None

    def outputs(self, most: int = _MOST_CLASSES) -> list[int]:
        """Return the outputs to draw: the chosen one, or those that the term moves most."""
        if self.chosen is not None:
            return [self.chosen]
        sizes = (self.shape.heights**2 * self.shape.shares).reshape(len(self.shape.heights), -1)
        return sorted(np.argsort(-sizes.sum(axis=1), kind="stable")[:most].tolist())

    def legend(self, ax: Axes, offset: float = 0) -> None:
        """Name several classes, this many points to the right of the axes."""
        if len(self.outputs()) > 1:
            settings = {"handlelength": 1.6, "handletextpad": 0.4, "borderaxespad": 0.2}
            shift = ScaledTranslation(offset / 72, 0, ax.figure.dpi_scale_trans)
            style.legend_beside(ax, bbox_transform=ax.transAxes + shift, **settings)


def limits(heights: Floats, errors: Floats) -> tuple[float, float]:
    """Return a range for the heights and zero, which the few widest intervals may run out of."""
    reach = Z * np.minimum(errors, max(np.quantile(errors, 0.85), np.ptp(heights) / 4))
    low, high = min(0, (heights - reach).min()), max(0, (heights + reach).max())
    margin = 0.06 * (high - low) if high - low > 1e-12 else 0.1
    return low - margin, high + margin


def short_name(shape: Shape, most: int, joint: str = " and ") -> str:
    """Return a term's name in so much room, which a pair's two columns share."""
    if not isinstance(term := shape.term, PairTerm):
        return style.text(shape.name, most)
    titles, room = [term.first.term.title, term.second.term.title], most - len(joint)
    room = max(room // 2, room - min(map(style.width, titles)))
    return joint.join(style.text(title, room) for title in titles)
