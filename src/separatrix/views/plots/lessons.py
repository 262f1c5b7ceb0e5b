"""Pictures for teaching."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from sklearn.base import clone
from sklearn.datasets import make_circles

from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.estimators.svm.linear import LinearSVC
from separatrix.inference.subject import Subject, subject_of
from separatrix.objective.margin_losses import CLASSIFICATION_LOSSES
from separatrix.runtime.arrays import Floats
from separatrix.views.plots import style

_MOST_POINTS = 1000


def losses(
    names: Sequence[str] = ("zero_one", "hinge", "log_loss", "squared_hinge", "perceptron"),
    *,
    ax: Axes | None = None,
) -> Axes:
    """What each loss charges a row, by its margin. The names are those of `Hyperplane.loss`."""
    if strangers := [name for name in names if name not in CLASSIFICATION_LOSSES]:
        raise ValueError(f"{strangers[0]!r} is not one of {list(CLASSIFICATION_LOSSES)}.")
    ax, margins = style.canvas(ax), np.linspace(-2.5, 3, 1101)
    for k, name in enumerate(names):
        values = CLASSIFICATION_LOSSES[name](np.ones(len(margins)), margins)
        ax.plot(margins, values, label=name.replace("_", " "), **style.line_style(k))
    ax.axvspan(-2.5, 0, color=style.FAINT, alpha=0.35, linewidth=0)
    ax.set(xlim=(-2.5, 3), ylim=(-0.1, 4))
    style.legend(ax)
    return style.label(ax, "Loss functions", "margin: label times score (wrong below 0)", "loss")


def _of_one_column(model: Any, X: Any, y: Any, wants_classes: bool) -> Subject:
    subject = subject_of(model, X, y)
    if subject.X.shape[1] != 1 or len(subject.classes) != 2 * wants_classes:
        raise ValueError(
            f"This plot needs one column, and {'two classes' if wants_classes else 'a regressor'}."
        )
    return subject


def _as_columns(x: Any) -> Any:
    if np.ndim(x) != 1:
        return x
    return x.to_frame() if hasattr(x, "to_frame") else np.reshape(x, (-1, 1))


def _sample(subject: Subject) -> Subject:
    return subject.take(np.random.default_rng(0).permutation(len(subject.y))[:_MOST_POINTS])


def _across(values: Floats) -> Floats:
    return np.linspace(values.min(), values.max(), 200) + np.ptp(values) * np.linspace(
        -0.05, 0.05, 200
    )


def sigmoids(
    x: Any, y: Any, Cs: Sequence[float] = (0.01, 0.1, 1, 100), *, ax: Axes | None = None
) -> Axes:
    """Logistic regression on one column, at several C: a stronger penalty flattens the curve."""
    x, ax = _as_columns(x), style.canvas(ax)
    for k, C in enumerate(Cs):
        subject = _of_one_column(LogisticRegression(C=C).fit(x, y), x, y, True)
        steps = _across(subject.column(0))
        ax.plot(
            steps,
            subject.on(steps[:, None]).chances()[:, 1],
            label=f"C = {C:g}",
            **style.line_style(k),
        )
    shown = _sample(subject)
    ax.scatter(shown.column(0), shown.y, marker="|", color=style.INK, alpha=0.4)
    ax.axhline(0.5, color=style.FAINT, linewidth=0.8, zorder=0)
    style.legend_beside(ax)
    return style.label(
        ax,
        "The sigmoid at several C",
        style.text(subject.terms.names[0]),
        f"probability of {style.text(subject.classes[1])}",
    )


def regression_line(model: Any, x: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A regressor fitted on one column, with each row's residual."""
    subject, ax = _of_one_column(model, _as_columns(x), y, False), style.canvas(ax)
    shown, steps, terms = _sample(subject), _across(subject.column(0)), subject.terms
    places, line = ((each - terms.shifts[0]) / terms.slopes[0] for each in (shown.column(0), steps))
    is_few = len(places) < 200
    ax.vlines(
        places,
        shown.y,
        shown.predicted(),
        color=style.ORANGE,
        linewidth=0.9 if is_few else 0.3,
        alpha=0.7,
        label="residual",
    )
    ax.scatter(places, shown.y, s=22 if is_few else 7, zorder=3, **style.point_style(0))
    ax.plot(line, subject.on(steps[:, None]).predicted(), color=style.INK, label="fit", zorder=4)
    style.short_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax)
    return style.label(
        ax, "The fit and its residuals", style.text(terms.names[0]), style.text(subject.target)
    )


def optimiser_track(model: Any, X: Any, y: Any, *, steps: int = 20, ax: Axes | None = None) -> Axes:
    """The mean loss over a model's two parameters, and where the optimiser stands after each step.

    `model` has ``max_iter`` and need not be fitted. X has one column, for a slope and an intercept,
    or two if the model has no intercept. Any penalty is why the track may end off centre.
    """
    X, track = _as_columns(X), [np.zeros(2)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for most in range(1, steps + 1):
            subject = subject_of(clone(model).set_params(max_iter=most).fit(X, y), X, y)
            subject.require_linear("This plot")
            point = np.r_[subject.coef.ravel(), subject.intercept[: int(model.fit_intercept)]]
            if len(point) != 2:
                raise ValueError(
                    f"This plot needs a model with two parameters; it has {len(point)}."
                )
            if np.array_equal(point, track[-1]):
                break
            track.append(point)
    points, shown = np.array(track), _sample(subject)
    reach = 1.35 * np.maximum(
        np.abs(points - points[-1]).max(axis=0), 0.3 * np.abs(points).max() + 1e-9
    )
    axes = np.linspace(points[-1] - reach, points[-1] + reach, 70).T
    rows = np.column_stack(
        [shown.column(0), np.ones(len(shown.y)) if model.fit_intercept else shown.column(1)]
    )
    scores = np.stack(np.meshgrid(*axes), axis=-1) @ rows.T
    name = getattr(model, "loss", "log_loss") if subject.classes else "squared_error"
    targets = 2.0 * shown.y - 1 if subject.classes else shown.y
    surface = CLASSIFICATION_LOSSES.get(name, CLASSIFICATION_LOSSES["squared_error"])(
        targets, scores
    ).mean(axis=-1)
    levels, ax = np.unique(np.quantile(surface, np.linspace(0, 1, 13) ** 2)), style.canvas(ax)
    filled = ax.contourf(
        *axes, surface, levels, cmap="Blues", alpha=0.75, norm=BoundaryNorm(levels, 200)
    )
    ax.figure.colorbar(
        filled, ax=ax, label=f"mean {name.replace('_', ' ')}", format="%.3g"
    ).outline.set_visible(False)
    ax.plot(*points.T, "o-", color=style.ORANGE, markersize=4, label="steps, from zero")
    ax.plot(*points[-1], "*", color=style.INK, markersize=12, label="end")
    style.legend(ax, loc="lower right" if points[-1, 1] < 0 else "upper left")
    names = [f"weight of {style.text(each)}" for each in subject.terms.names] + ["intercept"]
    return style.label(ax, f"{type(model).__name__} on its loss surface", *names[:2])


def kernel_lift(X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Two classes in two columns, lifted by their squared distance from the centre.

    A plane then separates what no line could. By default they are two rings. `ax` must be 3-D.
    """
    if X is None:
        X, y = make_circles(200, noise=0.07, factor=0.45, random_state=0)
    X = np.asarray(X, np.float64)
    if X.shape[1:] != (2,) or (ax is not None and ax.name != "3d"):
        raise ValueError("This plot needs two columns, and an Axes with projection='3d'.")
    lifted = np.column_stack([X, ((X - X.mean(axis=0)) ** 2).sum(axis=1)])
    subject = _sample(subject_of(LinearSVC(C=100).fit(lifted, y), lifted, y))
    space, (a, b, c), d = style.canvas(ax, projection="3d"), subject.coef[0], subject.intercept[0]
    for k, name in enumerate(subject.classes):
        own = subject.X[subject.y == k]
        space.scatter(
            *own.T, s=16, depthshade=False, label=style.text(name), **style.point_style(k)
        )
        space.scatter(*own.T[:2], 0, s=6, alpha=0.2, depthshade=False, **style.point_style(k))
    xs, ys = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 2).T)
    space.plot_surface(xs, ys, -(a * xs + b * ys + d) / (c or 1e-9), color=style.GREY, alpha=0.25)
    space.set(zlim=(0, lifted[:, 2].max()), zlabel="squared distance")
    space.locator_params(nbins=4)
    space.view_init(elev=12, azim=-58)
    style.legend(space, loc="upper left")
    return style.label(space, "Lifted, a plane separates them", "x0", "x1")
