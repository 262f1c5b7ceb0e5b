"""The report lists all of an additive model's terms, and draws the most important."""

import math
from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes

from separatrix.inference.model_fit import ModelFit
from separatrix.tabular.descriptions import describe, main_output
from separatrix.views.plots import additive
from separatrix.views.plots.effects import Effect
from separatrix.views.plots.gathering import effects_of

_MOST_DRAWN = 8
_WORTH_DRAWING = 0.02  # of the largest importance

type Picture = dict[str, str]


def term_rows(
    fit: ModelFit, picture: Callable[[Callable[[Axes], Axes]], Picture]
) -> list[dict[str, object]]:
    """Return a row for each term, from the most important, with any picture that is made of it."""
    effects = effects_of(fit)
    largest, drawn = effects[0].shape.importance, _drawn(effects)
    decimals = max(0, 2 - math.floor(math.log10(largest or 1)))
    rows: list[dict[str, object]] = []
    for rank, effect in enumerate(effects):
        shape, scale, output = effect.shape, effect.scale, main_output(effect.shape)
        draw = partial(additive.draw_term, effect, additive.MOST_LEVELS)
        rows.append(
            {
                "rank": rank + 1,
                "name": shape.name,
                "kind": shape.kind,
                "importance": f"{shape.importance:,.{decimals}f}",
                "size": shape.importance / (largest or 1),
                "class": scale.outputs[output] if scale.outputs[1:] else None,
                "description": describe(shape, output, scale.link, largest).text,
                "picture": picture(draw) if rank in drawn else None,
            }
        )
    return rows


def _drawn(effects: list[Effect]) -> list[int]:
    """Return the ranks to draw: the first of each kind, and then the most important others."""
    least = _WORTH_DRAWING * effects[0].shape.importance
    kinds = [each.shape.kind for each in effects if each.shape.importance >= least]
    firsts = {kinds.index(kind) for kind in kinds}
    return sorted(range(len(kinds)), key=lambda rank: rank not in firsts)[:_MOST_DRAWN]
