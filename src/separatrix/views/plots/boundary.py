"""Draw a classifier's decision boundary over two of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.ticker import MaxNLocator
from scipy import sparse
from sklearn.base import BaseEstimator

from separatrix.inference.model_fit import ModelFit, Values, dense, model_fit
from separatrix.runtime.arrays import Floats, Indices, MatrixLike
from separatrix.views.plots import slices, style

_SIDE = 160
_MOST_POINTS = 1500


def _slice(fit: ModelFit, pair: Indices, grid: Floats) -> tuple[Floats, Floats | None]:
    """Return raw scores and any probabilities over two features, with the rest at their means."""
    means = np.asarray(fit.X.mean(axis=0, dtype=np.float64)).ravel()
    if fit.is_linear and (fit.is_table or len(means) > 300):  # This copies no other column.
        intercept = fit.intercept + fit.coef @ means - fit.coef[:, pair] @ means[pair]
        flat = replace(fit, X=grid, coef=fit.coef[:, pair], intercept=intercept)
        return flat.raw_scores(), flat.probabilities() if fit.is_table else None
    scores, probabilities = [], []
    for block in np.array_split(grid, 1 + len(grid) * len(means) // 2**22):
        rows = replace(fit, X=np.tile(means, (len(block), 1)))
        rows.X[:, pair] = block
        scores.append(rows.raw_scores())
        probabilities += [rows.probabilities()] if fit.has_probabilities else []
    return np.concatenate(scores), np.concatenate(probabilities) if probabilities else None


def _asked(names: list[str], asked: Sequence[str | int]) -> Indices:
    found = [names.index(each) if each in names else each for each in asked]
    if len(set(found)) != 2 or not all(each in range(len(names)) for each in found):
        message = f"features must be two names or positions among {names[:20]}; got {asked}."
        raise ValueError(message)
    return np.array(found)


def _pair(fit: ModelFit, asked: Sequence[str | int] | None) -> Indices:
    """Return the two features that were asked for, or else the two that matter most."""
    names = fit.terms.names.tolist()
    if asked is not None:
        return _asked(names, asked)
    if len(names) < 2:
        raise ValueError("A boundary needs two columns. For one, see plot.sigmoids.")
    if fit.is_linear:
        sizes = np.abs(fit.coef).max(axis=0) * fit.spreads
    else:
        members = sparse.csr_array((np.ones(len(fit.y)), (fit.y, np.arange(len(fit.y)))))
        means = dense(members @ fit.X) / members.sum(axis=1).clip(1)[:, None]
        sizes = np.ptp(means, axis=0) / (fit.spreads + 1e-300)
    is_smooth = np.isin(fit.terms.kinds, ("number", "date")) & (fit.terms.slopes != 0)
    return np.sort(np.lexsort((-sizes, ~is_smooth))[:2])


class _Plane(NamedTuple):
    """A plane is spanned by two columns. Its values are in the user's units."""

    names: list[str]
    points: Floats
    n_others: int
    scores: Callable[[Floats], tuple[Floats, Floats | None]]  # and any probabilities, on a grid


def _of_features(fit: ModelFit, asked: Sequence[str | int] | None) -> _Plane:
    pair, terms = _pair(fit, asked), fit.terms
    points = terms.to_user(np.column_stack([fit.column(each) for each in pair]), pair)

    def scores(grid: Floats) -> tuple[Floats, Floats | None]:
        return _slice(fit, pair, grid * terms.slopes[pair] + terms.shifts[pair])

    return _Plane(terms.names[pair].tolist(), points, len(terms.names) - 2, scores)


def _of_curves(fit: ModelFit, asked: Sequence[str | int] | None) -> _Plane:
    curves, shapes = slices.curves_of(fit), fit.shapes
    if len(curves) < 2:
        raise ValueError("A boundary needs two columns of numbers. See plot.term for the others.")
    leading = [curves.index(shape.term) for shape in shapes if shape.term in curves]
    pair = sorted(leading[:2]) if asked is None else _asked([each.title for each in curves], asked)
    chosen = [curves[k] for k in pair]

    def scores(grid: Floats) -> tuple[Floats, Floats | None]:
        flat = slices.on_grid(fit, chosen, grid)
        return flat.raw_scores(), flat.probabilities()

    points = np.column_stack([slices.values_of(fit, each) for each in chosen])
    n_others = sum(shape.kind != "pair" for shape in shapes) - 2
    return _Plane([each.title for each in chosen], points, n_others, scores)


def decision_boundary(
    model: BaseEstimator,
    X: MatrixLike,
    y: Values,
    *,
    features: Sequence[str | int] | None = None,
    shade: str = "class",
    ax: Axes | None = None,
) -> Axes:
    """Plot where a classifier's prediction changes, with the rows that it gets wrong.

    For two classes it adds contours of the raw score, an SVM's margins, and a plane's normal.

    Parameters
    ----------
    model : any fitted classifier, a `TableModel`, a pipeline or a search
        A pipeline is drawn over the features that reach its last step.
    X, y
        The rows to show. An SVM's support vectors are ringed if these are its training rows.
    features : two names or positions, default=None
        None takes the two that matter most. Any others are held at their means. For an additive
        model they are among its columns of numbers.
    shade : {"class", "probability"}, default="class"
        Whether the background shows the predicted class, or its probability.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from separatrix import LinearSVC, plot
    >>> X, y = [[0, 0], [1, 2], [4, 1], [5, 3]], ["cat", "cat", "dog", "dog"]
    >>> ax = plot.decision_boundary(LinearSVC().fit(X, y), X, y, ax=Figure().add_subplot())
    """
    fit = model_fit(model, X, y)
    if not fit.classes or shade not in ("class", "probability"):
        raise ValueError("A boundary needs a classifier, and shade='class' or 'probability'.")
    names, points, others, score = (_of_curves if fit.is_additive else _of_features)(fit, features)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    spans = np.where(high > low, high - low, 1)
    steps = np.linspace(low - 0.08 * spans, high + 0.08 * spans, _SIDE)
    scores, probabilities = score(np.dstack(np.meshgrid(*steps.T)).reshape(-1, 2))
    if shade == "probability" and probabilities is None:
        raise ValueError(f"{fit.estimator!r} gives no probabilities to shade by.")
    scores, cutoff = scores.reshape(_SIDE, _SIDE, -1), 0.0
    if (threshold := getattr(fit.model, "threshold_", None)) is not None:
        cutoff = np.log(threshold / (1 - threshold)) * (2 * fit.positive - 1)
    axes, ax = steps.T, style.canvas(ax)
    if shade == "probability" and probabilities is not None:
        _shade(ax, axes, probabilities.reshape(_SIDE, _SIDE, -1), fit.classes)
    by_class = np.dstack([0 * scores + cutoff, scores]) if scores.shape[2] == 1 else scores
    _regions(ax, axes, by_class, is_filled=shade == "class")
    _points(ax, points, fit, is_whole=not others)
    if len(fit.classes) == 2:
        _contours(ax, axes, scores[:, :, 0], fit)
    ax.set(xlim=axes[0][[0, -1]], ylim=axes[1][[0, -1]])
    if len(fit.classes) == 2 and fit.is_linear and not fit.is_additive and not others:
        _normal(ax, axes, scores[:, :, 0] - cutoff)
    style.legend_below(ax, 5)
    style.short_numbers(ax.xaxis, ax.yaxis)
    title = f"A slice, with {others:,} other terms at their means"
    title = (
        title if others else "Additive model" if fit.is_additive else type(fit.estimator).__name__
    )
    return style.label(ax, title, *map(style.text, names))


def _shade(ax: Axes, axes: Floats, probabilities: Floats, classes: list[str]) -> None:
    colours = np.array([to_rgb(style.colour(k)) for k in range(len(classes))])
    show = partial(ax.imshow, origin="lower", aspect="auto", interpolation="bilinear")
    extent = *axes[0][[0, -1]], *axes[1][[0, -1]]
    if len(classes) == 2:
        first, second = 0.55 + 0.45 * colours
        ramp = LinearSegmentedColormap.from_list("", [first, "white", second])
        image = show(probabilities[:, :, 1], cmap=ramp, vmin=0, vmax=1, extent=extent)
        style.colour_bar(ax, image, label=f"probability of {style.text(classes[1])}")
    else:
        lead = (probabilities.max(axis=2, keepdims=True) * len(classes) - 1) / (len(classes) - 1)
        show(1 - 0.45 * lead * (1 - colours[probabilities.argmax(axis=2)]), extent=extent)


def _regions(ax: Axes, axes: Floats, scores: Floats, is_filled: bool) -> None:
    """Outline where each class has the best score."""
    for k in np.unique(scores.argmax(axis=2)):
        tie_break = 1e-9 * (k - 0.5 * scores.shape[2])
        lead = scores[:, :, k] - np.delete(scores, k, axis=2).max(axis=2) - tie_break
        if is_filled and lead.max() > 0:
            tint = 0.88 + 0.12 * np.array(to_rgb(style.colour(k)))
            ax.contourf(*axes, lead, [0, np.inf], colors=[tint])
        if lead.min() < 0 < lead.max():
            ax.contour(*axes, lead, [0], colors=style.INK, linewidths=1.5)


def _contours(ax: Axes, axes: Floats, scores: Floats, fit: ModelFit) -> None:
    estimator = fit.estimator
    if not hasattr(estimator, "decision_function") or np.ptp(scores) == 0:
        return
    has_margin = hasattr(estimator, "support_")
    margins = np.array([-1.0, 1.0])
    if fit.is_table:
        margins = fit.model.link_.apply(margins)
    elif len(getattr(estimator, "probA_", ())):
        margins = estimator.probB_ - estimator.probA_ * margins
    low, high = scores.min(), scores.max()
    ticks = MaxNLocator(6).tick_values(low, high)
    if levels := [v for v in ticks if low < v < high and abs(v) > (1.2 if has_margin else 1e-9)]:
        lines = ax.contour(*axes, scores, levels, colors=style.GREY, linewidths=0.6, linestyles=":")
        ax.clabel(lines, fontsize="x-small", fmt="%g")
    if has_margin and (inside := [v for v in margins if low < v < high]):
        ax.contour(*axes, scores, inside, colors=style.INK, linewidths=0.9, linestyles="--")
        ax.plot([], [], "--", color=style.INK, linewidth=0.9, label="margin")


def _points(ax: Axes, points: Floats, fit: ModelFit, is_whole: bool) -> None:
    """Scatter the rows, with a ring on each support vector and a cross on each mistake."""
    is_shown = np.random.default_rng(0).permutation(len(points)) < _MOST_POINTS
    size, alpha, width = (26, 0.9, 0.9) if len(points) < 300 else (11, 0.7, 0.5)
    for k, name in enumerate(style.text(each, 20) for each in fit.classes):
        x, y = points[is_shown & (fit.y == k)].T
        ax.scatter(x, y, size, alpha=alpha, label=name, zorder=3, **style.point_style(k))
    support = getattr(fit.estimator, "support_", np.empty(0, np.intp))
    is_training = fit.training_means is None or np.allclose(fit.X.mean(axis=0), fit.training_means)
    n_rows = getattr(fit.estimator, "shape_fit_", [len(points)])[0]
    if len(support) and is_whole and is_training and n_rows == len(points) > support.max():
        x, y = points[support[is_shown[support]]].T
        ax.scatter(x, y, 3.5 * size, "none", ec=style.INK, lw=0.7, zorder=4, label="support vector")
    if (is_wrong := fit.predicted() != fit.y).any():
        name = f"misclassified ({is_wrong.sum():,})" if is_whole else "misclassified on all terms"
        x, y = points[is_wrong & is_shown].T
        ax.scatter(x, y, 1.3 * size, style.INK, marker="x", linewidths=width, zorder=5, label=name)


def _normal(ax: Axes, axes: Floats, scores: Floats) -> None:
    """Draw the normal vector, if the ranges are alike enough for the axes to share one scale."""
    spans, centre = np.ptp(axes, axis=1), axes.mean(axis=1)
    if not (scores.min() < 0 < scores.max() and 0.4 < spans[0] / spans[1] < 3):
        return
    ax.set_aspect("equal")
    w = np.array([scores[0, -1] - scores[0, 0], scores[-1, 0] - scores[0, 0]]) / spans
    foot = centre - scores.mean() * w / (w @ w)
    tip = foot + 0.17 * spans.min() * w / np.linalg.norm(w)
    arrow = {"arrowstyle": "<|-", "color": style.INK, "linewidth": 1.4, "shrinkA": 1, "shrinkB": 0}
    letter = ax.annotate("w", foot, tip, arrowprops=arrow, zorder=6, **style.CENTRED)
    letter.set(style="italic", weight="bold")
