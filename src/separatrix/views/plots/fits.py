"""Plot what a model learned, and how that depends on its settings."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator, is_classifier

from separatrix.inference.model_fit import Values, model_fit
from separatrix.inference.summaries import summarise
from separatrix.io.spelling import figure
from separatrix.model_selection import grid
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.tabular.candidates import ADDITIVE
from separatrix.views.plots import additive, style

_MOST_NAMED = 8


def coefficients(
    model: BaseEstimator,
    X: MatrixLike | None = None,
    y: Values = None,
    *,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot a linear model's largest effects. An additive model gets its `importances` instead.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    X, y : default=None
        The training rows. With them, effects are for one standard deviation of each term, with
        intervals if those are valid. Without, they are in the columns' own units, except for a
        `TableModel`.
    top : int, default=15
        The most effects to show.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    if (fit := model_fit(model, X, y)).is_additive:  # No one knot's coefficient means much.
        return additive.importances(model, top=top, ax=ax)
    fit.require_linear("This plot")
    spreads = fit.spreads if X is not None else getattr(fit.model, "spreads_", None)
    values = fit.coef.T * (1 if spreads is None else spreads[:, None])
    outputs, half_widths = fit.outputs, None
    if y is not None and (found := summarise(fit)).p_value is not None:
        units, outputs = fit.terms.per_user_unit(fit.spreads)[:, None], found.outputs
        ends = np.array([found.estimate, found.upper]).reshape(2, -1, len(outputs))
        values, upper = ends[:, -len(units) :] * units
        half_widths = upper - values
    if fit.offset is not None:  # It is fixed, and so is no effect.
        values[fit.offset] = 0
    count = max(1, min(top, int(np.count_nonzero(values))))
    order = np.argsort(-np.abs(values).ravel(), kind="stable")[:count]
    names = [
        style.text(fit.terms.names[j]) + f" ({style.text(outputs[k], 14)})" * (len(outputs) > 1)
        for j, k in zip(*np.unravel_index(order, values.shape), strict=True)
    ]
    sizes, ax = values.flat[order], style.canvas(ax)
    errors = None if half_widths is None else np.nan_to_num(half_widths.flat[order])
    colours = np.where(sizes > 0, style.ORANGE, style.BLUE)
    ax.barh(range(len(names)), sizes, 0.7, xerr=errors, color=colours, error_kw={"linewidth": 1})
    ax.axvline(0, color=style.INK, linewidth=0.8)
    style.name_rows(ax, names)
    style.short_numbers(ax.xaxis)
    is_score = bool(fit.classes) or fit.link.name != "identity"
    what = "log of " if fit.link.name == "log" else "score for " * is_score
    what += style.text(outputs[0], 20)
    what = "the class's score" if len(outputs) > 1 else what
    unit = "unit" if spreads is None else "std. dev."
    return style.label(ax, "Largest effects", f"change in {what}, per {unit}")


def regularisation_path(
    path: tuple[Floats, ...], *, names: Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each coefficient against the penalty, and name the eight largest.

    Parameters
    ----------
    path : the result of `lasso_path`, `enet_path` or `logistic_path`
        Of several classes, the first is shown.
    names : sequence of str, default=None
        The features' names. None numbers them.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    strengths, coefs = path[0], path[1].reshape(-1, *path[1].shape[-2:])[0]
    names = [f"x{j}" for j in range(len(coefs))] if names is None else list(names)
    if len(names) != len(coefs):
        message = f"The path has {len(coefs)} coefficients, but there are {len(names)} names."
        raise ValueError(message)
    sizes, ax = np.abs(coefs).max(axis=1), style.canvas(ax)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    for j in order[_MOST_NAMED:300]:
        ax.plot(strengths, coefs[j], color=style.FAINT, linewidth=0.8)
    for k, j in enumerate(order[:_MOST_NAMED]):
        ax.plot(strengths, coefs[j], label=style.text(names[j], 22), **style.line_style(k))
    ax.set_xscale("log")
    parameter = "C" if hasattr(path, "Cs") else "alpha"
    if parameter == "alpha":
        ax.invert_xaxis()
    if len(order):
        style.legend_beside(ax)
    style.short_numbers(ax.yaxis)
    return style.label(ax, "Regularisation path", f"{parameter} (weaker penalty →)", "coefficient")


def _positions(ax: Axes, values: list[Any]) -> Floats:
    """Return the values' positions along the x axis, and give it whichever scale suits them."""
    if not all(isinstance(value, int | float | np.number) for value in values):
        ax.set_xticks(range(len(values)), list(map(style.text, values)))
        return np.arange(float(len(values)))
    if min(values) > 0 and max(values) / min(values) >= 50:
        ax.set_xscale("log")
    return np.array(values, np.float64)


def validation_curve(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: Values,
    *,
    param_name: str,
    param_range: Iterable[object],
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Plot the training and validation errors against one parameter.

    Parameters
    ----------
    estimator : an estimator or a pipeline, which need not be fitted
    X, y
        The rows to cross-validate on.
    param_name : str
        The parameter to vary.
    param_range : sequence
        The values to try.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    **settings
        They are passed to `separatrix.validation_curve`, as `cv` and `scoring` are.
    """
    settings |= {"param_name": param_name, "param_range": param_range}
    curves = grid.validation_curve(estimator, X, y, **settings)
    scoring = settings.get("scoring") or ("accuracy" if is_classifier(estimator) else "R²")
    if callable(scoring):
        what, heights = "score", np.array(curves)
    elif scoring.startswith("neg_"):
        what, heights = scoring[4:], 0 - np.array(curves)
    else:
        what, heights = f"1 \N{MINUS SIGN} {scoring}", 1 - np.array(curves)
    ax = style.canvas(ax)
    positions = _positions(ax, list(param_range))
    order = np.argsort(positions)
    x, means, spreads = positions[order], heights[:, order].mean(2), heights[:, order].std(2)
    for k, name in enumerate(("training", "validation")):
        band = means[k] - spreads[k], means[k] + spreads[k]
        ax.fill_between(x, *band, color=style.colour(k), alpha=0.15, linewidth=0)
        ax.plot(x, means[k], marker="o^"[k], markersize=4, label=name, **style.line_style(k))
    best = positions[np.nanargmax(curves[1].mean(axis=1))]
    ax.axvline(best, color=style.GREY, linestyle=":", label="best")
    style.legend(ax)
    title = "Training and validation error"
    return style.label(ax, title, style.text(param_name), what.replace("_", " "))


def _numbers_first(value: Any) -> tuple[bool, float | str]:
    is_text = value is None or not np.isreal(value)
    return is_text, str(value) if is_text else value


def search_map(
    search: BaseEstimator, x: str = "gamma", y: str = "C", *, ax: Axes | None = None
) -> Axes:
    """Plot a search's scores over two parameters, each cell at the best of any others.

    Parameters
    ----------
    search : a fitted search, such as `GridSearchCV`
    x, y : str, default="gamma" and "C"
        The parameters along each axis.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    results, metric = search.cv_results_, search.refit if search.multimetric_ else "score"
    cells: dict[tuple[Hashable, Hashable], float] = {}
    for parameters, score in zip(results["params"], results[f"mean_test_{metric}"], strict=True):
        own = {key.rpartition("__")[2]: value for key, value in parameters.items()} | parameters
        if x in own and y in own:
            cells[own[x], own[y]] = np.fmax(score, cells.get((own[x], own[y]), np.nan))
    if not cells:
        raise ValueError(f"The search has no cell that sets both {x!r} and {y!r}.")
    xs, ys = (sorted(set(each), key=_numbers_first) for each in zip(*cells, strict=True))
    scores, ax = np.array([[cells.get((a, b), np.nan) for a in xs] for b in ys]), style.canvas(ax)
    # The worst cells would use up the colours that should tell the good ones apart.
    floor, top = np.nanquantile(scores, 0.3), np.nanmax(scores)
    image = ax.imshow(scores, cmap="cividis", vmin=floor, vmax=top, origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(scores if max(scores.shape) <= 9 else scores[:0]):
        ink = "white" if score < (floor + top) / 2 else style.INK
        font = {"size": "small", "weight": "bold" if score == top else None}
        ax.text(column, row, figure(score), font, color=ink, **style.CENTRED)
    for axis, values in ((ax.xaxis, xs), (ax.yaxis, ys)):
        names = [f"{v:.3g}" if isinstance(v, float) else style.text(v, 12) for v in values]
        axis.set_ticks(range(len(values)), names)
    ax.spines[:].set_visible(False)
    style.colour_bar(ax, image, extend="min")
    return style.label(ax, "Cross-validated score", style.text(x), style.text(y))


def varying_setting(comparison: list[dict[str, Any]]) -> str | None:
    """Return the last setting that differs among a `TableModel`'s candidates, if any does."""
    settings = [each["settings"] for each in comparison if each["model"] != ADDITIVE]
    names = reversed(settings[0]) if settings else ()
    return next((k for k in names if len({str(each.get(k)) for each in settings}) > 1), None)


def draw_comparison(comparison: list[dict[str, Any]], title: str, ax: Axes) -> Axes:
    """Draw a `TableModel`'s candidates, each kind along the last setting that varies."""
    name = varying_setting(comparison)
    assert name is not None
    kinds: dict[str, list[tuple[float, float]]] = {}
    for each in comparison:
        if each["model"] == ADDITIVE:  # It chooses its own penalties.
            ax.axhline(np.float64(each["score"]), color=style.INK, linewidth=1.4, label=ADDITIVE)
            continue
        point = each["settings"][name], np.float64(each["score"])
        kinds.setdefault(each["model"], []).append(point)
    for k, (kind, points) in enumerate(kinds.items()):
        line = style.line_style(k)
        line |= {"linestyle": ""} if len(dict(points)) < len(points) else {}
        ax.plot(*np.transpose(sorted(points)), marker="o^s"[k % 3], ms=4, label=kind, **line)
    ax.set_xscale("log")
    style.short_numbers(ax.yaxis)
    style.legend_below(ax, 2 if len(kinds) > 2 else 3)
    return style.label(ax, "Every model, cross-validated", name, title)
