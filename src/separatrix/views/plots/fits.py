"""What a model learned, and how that depends on its settings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from separatrix.inference.subject import subject_of
from separatrix.inference.summaries import summarise
from separatrix.io.spelling import figure
from separatrix.model_selection import grid
from separatrix.runtime.arrays import Floats
from separatrix.views.plots import style

_MOST_NAMED = 8


def coefficients(
    model: Any, X: Any = None, y: Any = None, *, top: int = 15, ax: Axes | None = None
) -> Axes:
    """A linear model's `top` largest effects.

    With the training X and y, they are for one standard deviation of each term, with intervals if
    those are valid. Without, they are in the columns' own units, except for a `TableModel`.
    """
    subject = subject_of(model, X, y)
    subject.require_linear("This plot")
    spreads = subject.spreads if X is not None else getattr(subject.model, "spreads_", None)
    values = subject.coef.T * (1 if spreads is None else spreads[:, None])
    outputs = subject.outputs
    reach = None
    if y is not None and (found := summarise(subject)).p_value is not None:
        units = (subject.spreads / np.where(subject.terms.slopes, subject.terms.slopes, 1))[:, None]
        values, reach = (
            each.reshape(len(each), -1)[-len(units) :] * units
            for each in (found.estimate, found.upper - found.estimate)
        )
        outputs = found.outputs
    order = np.argsort(-np.abs(values).ravel(), kind="stable")[
        : max(1, min(top, np.count_nonzero(values)))
    ]
    (terms, own), ax = np.unravel_index(order, values.shape), style.canvas(ax)
    names = [
        style.text(subject.terms.names[j]) + f" ({style.text(outputs[k], 14)})" * (len(outputs) > 1)
        for j, k in zip(terms, own, strict=True)
    ]
    sizes = values[terms, own]
    errors = None if reach is None else np.nan_to_num(reach[terms, own])
    colours = np.where(sizes > 0, style.ORANGE, style.BLUE)
    ax.barh(range(len(names)), sizes, 0.7, xerr=errors, color=colours, error_kw={"linewidth": 1})
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    style.short_numbers(ax.xaxis)
    what = (
        "the class's score"
        if len(outputs) > 1
        else ("score for " * bool(subject.classes)) + style.text(outputs[0], 20)
    )
    return style.label(
        ax, "Largest effects", f"change in {what}, per {'unit' if spreads is None else 'std. dev.'}"
    )


def regularisation_path(path: Any, *, names: Any = None, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty, from `lasso_path`, `enet_path` or `logistic_path`.

    The eight largest are named. Of several classes, the first is shown.
    """
    strengths, coefs, ax = path[0], path[1].reshape(-1, *path[1].shape[-2:])[0], style.canvas(ax)
    names = [f"x{j}" for j in range(len(coefs))] if names is None else list(names)
    if len(names) != len(coefs):
        raise ValueError(
            f"The path has {len(coefs)} coefficients, but there are {len(names)} names."
        )
    order = np.argsort(-np.abs(coefs).max(axis=1), kind="stable")[
        : np.count_nonzero(coefs.any(axis=1))
    ]
    for j in order[_MOST_NAMED:300]:
        ax.plot(strengths, coefs[j], color=style.FAINT, linewidth=0.8)
    for k, j in enumerate(order[:_MOST_NAMED]):
        ax.plot(strengths, coefs[j], label=style.text(names[j], 22), **style.line_style(k))
    ax.set_xscale("log")
    if not hasattr(path, "Cs"):
        ax.invert_xaxis()
    if len(order):
        style.legend_beside(ax)
    style.short_numbers(ax.yaxis)
    return style.label(
        ax,
        "Regularisation path",
        f"{'C' if hasattr(path, 'Cs') else 'alpha'} (weaker penalty →)",
        "coefficient",
    )


def _place_values(ax: Any, values: list[Any]) -> Floats:
    """Along the x axis, on whichever scale suits them."""
    if not all(isinstance(value, int | float | np.number) for value in values):
        ax.set_xticks(range(len(values)), list(map(style.text, values)))
        return np.arange(float(len(values)))
    if min(values) > 0 and max(values) / min(values) >= 50:
        ax.set_xscale("log")
    return np.array(values, np.float64)


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Training against validation error, over one parameter. See `separatrix.validation_curve`."""
    curves = grid.validation_curve(
        estimator, X, y, param_name=param_name, param_range=param_range, **settings
    )
    scoring, ax = settings.get("scoring"), style.canvas(ax)
    places, is_loss = _place_values(ax, list(param_range)), str(scoring).startswith("neg_")
    order = np.argsort(places)
    for k, (name, scores) in enumerate(zip(("training", "validation"), curves, strict=True)):
        errors = scores[order] if callable(scoring) else (not is_loss) - scores[order]
        mean, spread = errors.mean(axis=1), errors.std(axis=1)
        ax.fill_between(
            places[order],
            mean - spread,
            mean + spread,
            color=style.colour(k),
            alpha=0.15,
            linewidth=0,
        )
        ax.plot(
            places[order], mean, marker="o^"[k], markersize=4, label=name, **style.line_style(k)
        )
    ax.axvline(
        places[np.nanargmax(curves[1].mean(axis=1))], color=style.GREY, linestyle=":", label="best"
    )
    style.legend(ax)
    what = (
        "score"
        if callable(scoring)
        else scoring or ("accuracy" if is_classifier(estimator) else "R²")
    )
    what = what if callable(scoring) else what[4:] if is_loss else f"1 \N{MINUS SIGN} {what}"
    return style.label(
        ax, "Training and validation error", style.text(param_name), what.replace("_", " ")
    )


def search_map(search: Any, x: str = "gamma", y: str = "C", *, ax: Axes | None = None) -> Axes:
    """A fitted search's scores over two parameters, each cell at the best of any others."""
    results, metric = search.cv_results_, search.refit if search.multimetric_ else "score"
    cells: dict[tuple[Any, Any], float] = {}
    for parameters, score in zip(results["params"], results[f"mean_test_{metric}"], strict=True):
        own = {key.rpartition("__")[2]: value for key, value in parameters.items()} | parameters
        if x in own and y in own:
            cells[own[x], own[y]] = np.fmax(score, cells.get((own[x], own[y]), np.nan))
    if not cells:
        raise ValueError(f"The search has no cell that sets both {x!r} and {y!r}.")
    xs, ys = (
        sorted(set(each), key=lambda v: (1, str(v)) if not np.isreal(v) or v is None else (0, v))
        for each in zip(*cells, strict=True)
    )
    scores, ax = np.array([[cells.get((a, b), np.nan) for a in xs] for b in ys]), style.canvas(ax)
    # The worst cells would use up the colours that should tell the good ones apart.
    floor, top = np.nanquantile(scores, 0.3), np.nanmax(scores)
    image = ax.imshow(scores, cmap="cividis", vmin=floor, vmax=top, origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(scores if max(scores.shape) <= 9 else scores[:0]):
        ink = "white" if score < (floor + top) / 2 else style.INK
        ax.text(
            column,
            row,
            figure(score),
            ha="center",
            va="center",
            color=ink,
            fontsize="small",
            fontweight="bold" if score == top else None,
        )
    for put, values in ((ax.set_xticks, xs), (ax.set_yticks, ys)):
        put(
            range(len(values)),
            [f"{v:.3g}" if isinstance(v, float) else style.text(v, 12) for v in values],
        )
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, extend="min").outline.set_visible(False)
    return style.label(ax, "Cross-validated score", style.text(x), style.text(y))


def draw_comparison(comparison: list[dict[str, Any]], title: str, ax: Any) -> Axes:
    """A `TableModel`'s candidates, each kind along its last setting."""
    ax, kinds = style.canvas(ax), dict.fromkeys(each["model"] for each in comparison)
    scores = np.array([each["score"] for each in comparison], np.float64)
    name = next(
        key
        for key in reversed(comparison[0]["settings"])
        if len({str(each["settings"].get(key)) for each in comparison}) > 1
    )
    for k, kind in enumerate(kinds):
        own = sorted(
            (each["settings"][name], score)
            for each, score in zip(comparison, scores, strict=True)
            if each["model"] == kind
        )
        settings = style.line_style(k) | ({"linestyle": ""} if len(dict(own)) < len(own) else {})
        ax.plot(*np.transpose(own), marker="o^s"[k % 3], markersize=4, label=kind, **settings)
    ax.set_xscale("log")
    style.short_numbers(ax.yaxis)
    style.legend(ax)
    return style.label(ax, "Every model tried", name, f"cross-validated {title}")
