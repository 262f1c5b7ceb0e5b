"""Draw for teaching: losses, sigmoids, residuals, an optimiser's steps and a kernel's lift."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_circles

from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.estimators.svm.linear import LinearSVC
from separatrix.inference.model_fit import ModelFit, Values, model_fit
from separatrix.objective.margin_losses import CLASSIFICATION_LOSSES
from separatrix.runtime.arrays import MatrixLike
from separatrix.views.plots import slices, style

_MOST_POINTS = 1000
_CS = 0.01, 0.1, 1, 100


def losses(
    names: Sequence[str] = ("zero_one", "hinge", "log_loss", "squared_hinge", "perceptron"),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot what each loss charges a row, against its margin.

    Parameters
    ----------
    names : sequence of str
        The losses to draw, named as for `Hyperplane.loss`.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    if unknown := [name for name in names if name not in CLASSIFICATION_LOSSES]:
        raise ValueError(f"{unknown[0]!r} is not one of {list(CLASSIFICATION_LOSSES)}.")
    ax, margins = style.canvas(ax), np.linspace(-2.5, 3, 1101)
    for k, name in enumerate(names):
        values = CLASSIFICATION_LOSSES[name](np.ones(len(margins)), margins)
        ax.plot(margins, values, label=name.replace("_", " "), **style.line_style(k))
    ax.axvspan(-2.5, 0, color=style.FAINT, alpha=0.35, linewidth=0)
    ax.set(xlim=(-2.5, 3), ylim=(-0.1, 4))
    style.legend(ax)
    return style.label(ax, "Loss functions", "margin: label times score (wrong below 0)", "loss")


def _as_columns(x: MatrixLike) -> MatrixLike:
    if np.ndim(x) != 1:
        return x
    return x.to_frame() if hasattr(x, "to_frame") else np.reshape(x, (-1, 1))


def _of_one_column(model: BaseEstimator, x: MatrixLike, y: Values, n_classes: int) -> ModelFit:
    fit = model_fit(model, _as_columns(x), y)
    is_one_curve = fit.is_additive and fit.encoders == slices.curves_of(fit)[:1]
    if not (is_one_curve or fit.X.shape[1] == 1) or len(fit.classes) != n_classes:
        needed = "two classes" if n_classes else "a regressor"
        raise ValueError(f"This plot needs one column, and {needed}.")
    return fit


def _sample(fit: ModelFit) -> ModelFit:
    return fit.take(np.random.default_rng(0).permutation(len(fit.y))[:_MOST_POINTS])


def _on_grid(fit: ModelFit) -> ModelFit:
    """Return the model on evenly spaced values, a little past each end of its one column."""
    x = fit.column(0)
    steps = np.linspace(x.min(), x.max(), 200) + np.ptp(x) * np.linspace(-0.05, 0.05, 200)
    return replace(fit, X=steps[:, None])


def sigmoids(
    x: MatrixLike, y: ArrayLike, Cs: Sequence[float] = _CS, *, ax: Axes | None = None
) -> Axes:
    """Plot logistic regression on one column at several C. A stronger penalty flattens the curve.

    Parameters
    ----------
    x, y
        One column, and a label of two classes for each row.
    Cs : sequence of float, default=(0.01, 0.1, 1, 100)
        The inverse strengths of the penalty.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    ax = style.canvas(ax)
    for k, C in enumerate(Cs):
        fit = _of_one_column(LogisticRegression(C=C).fit(_as_columns(x), y), x, y, 2)
        grid = _on_grid(fit)
        ax.plot(grid.X[:, 0], grid.probabilities()[:, 1], label=f"C = {C:g}", **style.line_style(k))
    shown = _sample(fit)
    ax.scatter(shown.column(0), shown.y, marker="|", color=style.INK, alpha=0.4)
    ax.axhline(0.5, color=style.FAINT, linewidth=0.8, zorder=0)
    style.legend_beside(ax)
    names = style.text(fit.terms.names[0]), f"probability of {style.text(fit.classes[1])}"
    return style.label(ax, "The sigmoid at several C", *names)


def regression_line(
    model: BaseEstimator, x: MatrixLike, y: Values, *, ax: Axes | None = None
) -> Axes:
    """Plot a regressor of one column, with each row's residual.

    Parameters
    ----------
    model : a fitted estimator, `TableModel`, pipeline or search
    x, y
        The column, and the target.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    fit, ax = _of_one_column(model, x, y, 0), style.canvas(ax)
    shown, name = _sample(fit), fit.terms.names[0]
    if fit.is_additive:
        [curve] = slices.curves_of(fit)
        points, name = slices.values_of(shown, curve), curve.title
        line = np.union1d(curve.knots, np.linspace(curve.knots[0], curve.knots[-1], 200))
        grid = slices.on_grid(fit, [curve], line[:, None])
    else:
        grid = _on_grid(fit)
        points, line = (fit.terms.to_user(each.column(0), 0) for each in (shown, grid))
    size, width = (22, 0.9) if len(points) < 200 else (7, 0.3)
    ends = shown.y, shown.predicted()
    ax.vlines(points, *ends, color=style.ORANGE, linewidth=width, alpha=0.7, label="residual")
    ax.scatter(points, shown.y, s=size, zorder=3, **style.point_style(0))
    ax.plot(line, grid.predicted(), color=style.INK, label="fit", zorder=4)
    style.short_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax)
    names = style.text(name), style.text(fit.target)
    return style.label(ax, "The fit and its residuals", *names)


def optimiser_track(
    model: BaseEstimator, X: MatrixLike, y: Values, *, steps: int = 20, ax: Axes | None = None
) -> Axes:
    """Plot the mean loss over a model's two parameters, and where each step of its fit ends.

    Any penalty is why the track may end off centre.

    Parameters
    ----------
    model : a linear estimator
        It has ``max_iter``, and need not be fitted.
    X, y
        X has one column, for a slope and an intercept, or two if the model has no intercept.
    steps : int, default=20
        The most steps to show.
    ax : Axes, default=None
        The axes to draw on. None makes a new figure.
    """
    if not hasattr(model, "fit_intercept"):
        kind = type(model).__name__
        raise TypeError(f"This plot needs a linear model with two parameters, and not {kind}.")
    X, track = _as_columns(X), [np.zeros(2)]
    for most in range(1, steps + 1):
        with warnings.catch_warnings(action="ignore"):
            fit = model_fit(clone(model).set_params(max_iter=most).fit(X, y), X, y)
        fit.require_linear("This plot")
        point = np.r_[fit.coef.ravel(), fit.intercept[: int(model.fit_intercept)]]
        if len(point) != 2:
            raise ValueError(f"This plot needs a model with two parameters; it has {len(point)}.")
        if np.array_equal(point, track[-1]):
            break
        track.append(point)
    points, end, shown = np.array(track), track[-1], _sample(fit)
    radius = 1.35 * np.maximum(np.abs(points - end).max(axis=0), 0.3 * np.abs(points).max() + 1e-9)
    axes = np.linspace(end - radius, end + radius, 70).T
    second = np.ones(len(shown.y)) if model.fit_intercept else shown.column(1)
    scores = np.stack(np.meshgrid(*axes), axis=-1) @ np.array([shown.column(0), second])
    name = getattr(model, "loss", "log_loss") if fit.classes else "squared_error"
    loss = CLASSIFICATION_LOSSES.get(name, CLASSIFICATION_LOSSES["squared_error"])
    surface = loss(2.0 * shown.y - 1 if fit.classes else shown.y, scores).mean(axis=-1)
    levels, ax = np.unique(np.quantile(surface, np.linspace(0, 1, 13) ** 2)), style.canvas(ax)
    norm = BoundaryNorm(levels, 200)
    filled = ax.contourf(*axes, surface, levels, cmap="Blues", alpha=0.75, norm=norm)
    style.colour_bar(ax, filled, label=f"mean {name.replace('_', ' ')}", format="%.3g")
    ax.plot(*points.T, "o-", color=style.ORANGE, markersize=4, label="steps, from zero")
    ax.plot(*end, "*", color=style.INK, markersize=12, label="end")
    style.legend(ax, loc="lower right" if end[1] < 0 else "upper left")
    names = [f"weight of {style.text(each)}" for each in fit.terms.names] + ["intercept"]
    return style.label(ax, f"{type(model).__name__} on its loss surface", *names[:2])


def kernel_lift(X: MatrixLike | None = None, y: Values = None, *, ax: Axes | None = None) -> Axes:
    """Plot two classes in two columns, lifted by their squared distance from the centre.

    A plane then separates what no line could.

    Parameters
    ----------
    X, y : default=None
        Two columns, and labels. By default they are two rings.
    ax : Axes, default=None
        The axes to draw on, which must be 3-D. None makes a new figure.
    """
    if X is None:
        X, y = make_circles(200, noise=0.07, factor=0.45, random_state=0)
    X = np.asarray(X, np.float64)
    if X.shape[1:] != (2,) or (ax is not None and ax.name != "3d"):
        raise ValueError("This plot needs two columns, and an Axes with projection='3d'.")
    lifted = np.column_stack([X, ((X - X.mean(axis=0)) ** 2).sum(axis=1)])
    fit = _sample(model_fit(LinearSVC(C=100).fit(lifted, np.asarray(y)), lifted, y))
    space: Any = style.canvas(ax, projection="3d")  # Matplotlib gives 3-D axes no types.
    (a, b, c), d = fit.coef[0], fit.intercept[0]
    for k, name in enumerate(map(style.text, fit.classes)):
        own = fit.X[fit.y == k]
        space.scatter(*own.T, s=16, depthshade=False, label=name, **style.point_style(k))
        space.scatter(*own.T[:2], 0, s=6, alpha=0.2, depthshade=False, **style.point_style(k))
    xs, ys = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 2).T)
    space.plot_surface(xs, ys, -(a * xs + b * ys + d) / (c or 1e-9), color=style.GREY, alpha=0.25)
    space.set(zlim=(0, lifted[:, 2].max()), zlabel="squared distance")
    space.locator_params(nbins=4)
    space.view_init(elev=12, azim=-58)
    style.legend(space, loc="upper left")
    return style.label(space, "Lifted, a plane separates them", "x0", "x1")
