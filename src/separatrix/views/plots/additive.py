"""Plot an additive model's terms. The model alone is enough, since it keeps where its rows lay."""

from difflib import get_close_matches

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from sklearn.base import BaseEstimator

from separatrix.inference.model_fit import ModelFit, Values, model_fit
from separatrix.io.spelling import figure as spelled
from separatrix.io.spelling import listed
from separatrix.runtime.arrays import MatrixLike
from separatrix.terms.names import visible
from separatrix.views.plots import curves, style, tables
from separatrix.views.plots.effects import Effect, short_name
from separatrix.views.plots.gathering import effects_of

MOST_LEVELS = 15


def importances(model: BaseEstimator, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Plot an additive model's terms, ranked by how far each moves the score.

    A term's importance is the standard deviation of its share of the score in the training rows.

    Parameters
    ----------
    model : a fitted additive estimator or `TableModel`, or a pipeline or search that ends in one
    top : int, default=15
        The most terms to show.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    found = effects_of(_additive_fit(model))
    shown, scale = [each.shape for each in found[: _checked(top)]], found[0].scale
    ax, sizes = style.canvas(ax), [shape.importance for shape in shown]
    colours = [style.GREEN if shape.kind == "pair" else style.BLUE for shape in shown]
    bars = ax.barh(range(len(shown)), sizes, 0.7, color=colours)
    ax.bar_label(bars, list(map(spelled, sizes)), padding=3, size="x-small", color=style.GREY)
    ax.set_xlim(0, 1.18 * (sizes[0] or 1))
    style.name_rows(ax, [short_name(shape, 48) for shape in shown])
    ax.locator_params("x", nbins=5)
    style.short_numbers(ax.xaxis)
    title = "Terms by importance" + f" ({len(shown)} of {len(found):,})" * (len(found) > top)
    return style.label(ax, title, f"typical change in {scale.score([*range(len(scale.outputs))])}")


def term(
    model: BaseEstimator,
    name: str | int | tuple[str, str] = 0,
    X: MatrixLike | None = None,
    y: Values = None,
    *,
    for_class: object = None,
    top: int = MOST_LEVELS,
    ax: Axes | None = None,
) -> Axes:
    """Plot one term of an additive model: a curve, a table of levels, a pair, or a text's words.

    Heights are centred on the training rows. Under a log link they are factors.

    Parameters
    ----------
    model : a fitted additive estimator or `TableModel`, or a pipeline or search that ends in one
    name : str, two of them, or int, default=0
        A column, a pair of columns, a name as `importances` shows it, or a rank there, from 0.
    X, y : default=None
        With these rows, it adds their observed rate or mean beside a curve or a table of levels.
    for_class : label, default=None
        Of several classes, the one to show. None shows up to eight; for a pair or for words, the
        one that is moved most.
    top : int, default=15
        The most levels to show, which are the commonest; or the most words.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from separatrix import AdditiveRegressor, plot
    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> model = AdditiveRegressor().fit(x, np.sin(x[:, 0]))
    >>> ax = plot.term(model, "x0", ax=Figure().add_subplot())
    """
    fit = _additive_fit(model, X, y)
    effect = _find(effects_of(fit, for_class), name)
    return draw_term(effect, _checked(top), style.canvas(ax))


def terms(
    model: BaseEstimator,
    X: MatrixLike | None = None,
    y: Values = None,
    *,
    for_class: object = None,
    top: int = 6,
    figure: FigureBase | None = None,
) -> FigureBase:
    """Plot an additive model's most important terms in a grid, and return the figure.

    Parameters
    ----------
    model, X, y, for_class
        These are as for `term`.
    top : int, default=6
        The most terms to show.
    figure : Figure, default=None
        The figure to draw on. None makes a new one, of a size to suit.
    """
    fit = _additive_fit(model, X, y)
    shown = effects_of(fit, for_class)[: _checked(top)]
    across = 2 if len(shown) == 4 else min(3, len(shown))
    down = -(-len(shown) // across)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(4.8 * across, 3.7 * down), layout="constrained")
    # In one grid, the longest label would narrow every plot above and below it.
    cells = figure.subfigures(down, across, squeeze=False)
    for effect, cell in zip(shown, np.ravel(cells), strict=False):
        draw_term(effect, MOST_LEVELS, style.canvas(cell.add_subplot()))
    return figure


def draw_term(effect: Effect, top: int, ax: Axes) -> Axes:
    match effect.shape.kind:
        case "curve":
            return curves.draw_curve(effect, ax)
        case "levels":
            return tables.draw_levels(effect, top, ax)
        case "pair":
            return tables.draw_pair(effect, ax)
        case "words":
            return tables.draw_words(effect, top, ax)


def _additive_fit(model: BaseEstimator, X: MatrixLike | None = None, y: Values = None) -> ModelFit:
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    if not (fit := model_fit(model, X, y)).is_additive:
        name = getattr(fit.model, "model_", type(fit.model).__name__)
        raise TypeError(
            f"This plot needs an additive model, and {name!r} is not one. For straight lines, see "
            "plot.coefficients. TableModel('additive') always fits curves."
        )
    return fit


def _checked(top: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"top must be a whole number, at least 1; got {top!r}.")
    return top


def _find(effects: list[Effect], name: str | int | tuple[str, str]) -> Effect:
    names = [each.shape.name for each in effects]
    if isinstance(name, int | np.integer):
        if not 0 <= name < len(effects):
            raise ValueError(f"The terms are ranked from 0 to {len(effects) - 1}; got {name}.")
        return effects[name]
    if isinstance(name, str):
        found = [each for each in effects if each.shape.name == visible(name)]
    else:
        pairs = [each for each in effects if each.shape.kind == "pair"]
        found = [each for each in pairs if set(each.shape.term.columns) == set(name)]
    if not found:
        near = get_close_matches(str(name), names, 1)
        hint = (
            f"Did you mean {near[0]!r}?" if near else f"It has {listed([*map(repr, names)], 20)}."
        )
        raise ValueError(f"The model has no term {name!r}. {hint}")
    return found[0]
