"""A classifier's decision boundary, over two of its columns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from separatrix.inference.subject import Subject, subject_of
from separatrix.runtime.arrays import Array, Floats
from separatrix.views.plots import style

_SIDE = 160
_MOST_POINTS = 1500


class _Slice(NamedTuple):
    """Two features that vary, with the others held at their means."""

    subject: Subject
    features: list[int]

    def shown(self, values: Floats) -> Floats:
        """From features to the user's units."""
        terms = self.subject.terms
        return (values - terms.shifts[self.features]) / terms.slopes[self.features]

    def over(self, grid: Floats) -> tuple[Floats, Floats | None]:
        """Raw scores and any probabilities, at these values of the two features."""
        subject = self.subject
        means = np.asarray(self.subject.X.mean(axis=0, dtype=np.float64)).ravel()
        if subject.coef is not None:  # which needs no copy of the other columns
            intercept = (
                subject.intercept
                + subject.coef @ means
                - subject.coef[:, self.features] @ means[self.features]
            )
            if subject.is_table or len(means) > 300:
                flat = replace(
                    subject, X=grid, coef=subject.coef[:, self.features], intercept=intercept
                )
                return flat.raw_scores(), flat.chances() if subject.is_table else None
        scores, chances = [], []
        for part in np.array_split(grid, 1 + len(grid) * len(means) // 2**22):
            rows = np.tile(means, (len(part), 1))
            rows[:, self.features] = part
            scores.append(subject.on(rows).raw_scores())
            chances += [subject.on(rows).chances()] if subject.has_chances else []
        return np.concatenate(scores), np.concatenate(chances) if chances else None


def _pick(subject: Subject, asked: Any) -> list[int]:
    names = subject.terms.names.tolist()
    if asked is not None:
        found = [names.index(each) if each in names else each for each in asked]
        if len(set(found)) != 2 or not all(each in range(len(names)) for each in found):
            raise ValueError(
                f"features must be two names or positions among {names[:20]}; got {asked}."
            )
        return found
    if len(names) < 2:
        raise ValueError("A boundary needs two columns. For one, see plot.sigmoids.")
    if subject.coef is not None:
        sizes = np.abs(subject.coef).max(axis=0) * subject.spreads
    else:
        members = sparse.csr_array(
            (np.ones(len(subject.y)), (subject.y, np.arange(len(subject.y))))
        )
        sums = members @ subject.X
        means = (sums.toarray() if sparse.issparse(sums) else sums) / members.sum(axis=1).clip(1)[
            :, None
        ]
        sizes = np.ptp(means, axis=0) / (subject.spreads + 1e-300)
    is_smooth = np.isin(subject.terms.kinds, ("number", "date")) & (subject.terms.slopes != 0)
    return sorted(np.lexsort((-sizes, ~is_smooth))[:2].tolist())


def decision_boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    features: Any = None,
    shade: str = "class",
    ax: Axes | None = None,
) -> Axes:
    """Where a classifier changes its mind, with the rows that it gets wrong.

    For two classes it adds contours of the raw score, an SVM's margins, and a plane's normal.

    Parameters
    ----------
    model : any fitted classifier, a `TableModel`, a pipeline or a search
        A pipeline is drawn over the features that reach its last step.
    X, y
        The rows to show. An SVM's support vectors are ringed if these are its training rows.
    features : two names or positions, default=None
        None takes the two that matter most. Any others are held at their means.
    shade : {"class", "probability"}, default="class"

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from separatrix import LinearSVC, plot
    >>> X, y = [[0, 0], [1, 2], [4, 1], [5, 3]], ["cat", "cat", "dog", "dog"]
    >>> ax = plot.decision_boundary(LinearSVC().fit(X, y), X, y, ax=Figure().add_subplot())
    """
    subject = subject_of(model, X, y)
    if not subject.classes or shade not in ("class", "probability"):
        raise ValueError("A boundary needs a classifier, and shade='class' or 'probability'.")
    cut = _Slice(subject, _pick(subject, features))
    points = np.column_stack([subject.column(each) for each in cut.features])
    low, high = points.min(axis=0), points.max(axis=0)
    spans = np.where(high > low, high - low, 1)
    steps = np.linspace(low - 0.08 * spans, high + 0.08 * spans, _SIDE)
    grid = np.column_stack([each.ravel() for each in np.meshgrid(*steps.T)])
    (scores, chances), axes, ax = cut.over(grid), cut.shown(steps).T, style.canvas(ax)
    if shade == "probability" and chances is None:
        raise ValueError(f"{subject.estimator!r} gives no probabilities to shade by.")
    scores = scores.reshape(_SIDE, _SIDE, -1)
    threshold = getattr(subject.model, "threshold_", None)
    cutoff = (
        0.0
        if threshold is None
        else np.log(threshold / (1 - threshold)) * (2 * subject.positive - 1)
    )
    by_class = np.dstack([0 * scores + cutoff, scores]) if scores.shape[2] == 1 else scores
    _shade(ax, axes, by_class, None if shade == "class" else chances, subject)
    is_whole = len(subject.terms.names) == 2
    _points(ax, cut.shown(points), subject, is_whole)
    if len(subject.classes) == 2:
        _contours(ax, axes, scores[:, :, 0], subject)
    ax.set(xlim=axes[0][[0, -1]], ylim=axes[1][[0, -1]])
    if len(subject.classes) == 2 and subject.coef is not None and is_whole:
        _normal(ax, axes, scores[:, :, 0] - cutoff)
    style.legend(
        ax,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
        ncols=5,
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
    )
    style.short_numbers(ax.xaxis, ax.yaxis)
    others = len(subject.terms.names) - 2
    title = (
        f"A slice, with {others:,} other terms at their means"
        if others
        else type(subject.estimator).__name__
    )
    return style.label(ax, title, *(style.text(subject.terms.names[each]) for each in cut.features))


def _shade(ax: Any, axes: Floats, scores: Floats, chances: Floats | None, subject: Subject) -> None:
    colours = np.array([to_rgb(style.colour(k)) for k in range(scores.shape[2])])
    extent = *axes[0][[0, -1]], *axes[1][[0, -1]]
    settings = {"origin": "lower", "extent": extent, "aspect": "auto", "interpolation": "bilinear"}
    if chances is not None and len(colours) == 2:
        ramp = LinearSegmentedColormap.from_list(
            "", [0.55 + 0.45 * colours[0], "white", 0.55 + 0.45 * colours[1]]
        )
        image = ax.imshow(
            chances[:, 1].reshape(_SIDE, _SIDE), cmap=ramp, vmin=0, vmax=1, **settings
        )
        ax.figure.colorbar(
            image, ax=ax, label=f"probability of {style.text(subject.classes[1])}"
        ).outline.set_visible(False)
    elif chances is not None:
        strength = 0.45 * ((chances.max(axis=1) * len(colours) - 1) / (len(colours) - 1))[:, None]
        ax.imshow(
            (1 - strength * (1 - colours[chances.argmax(axis=1)])).reshape(_SIDE, _SIDE, 3),
            **settings,
        )
    for k in np.unique(scores.argmax(axis=2)):
        lead = (
            scores[:, :, k]
            - np.delete(scores, k, axis=2).max(axis=2)
            - 1e-9 * (k - 0.5 * len(colours))
        )
        if chances is None and lead.max() > 0:
            ax.contourf(*axes, lead, [0, np.inf], colors=[0.88 + 0.12 * colours[k]])
        if lead.min() < 0 < lead.max():
            ax.contour(*axes, lead, [0], colors=style.INK, linewidths=1.5)


def _contours(ax: Any, axes: Floats, scores: Floats, subject: Subject) -> None:
    estimator = subject.estimator
    if not hasattr(estimator, "decision_function") or np.ptp(scores) == 0:
        return
    has_margin = hasattr(estimator, "support_")
    margins = np.array([-1.0, 1.0])
    if subject.is_table:
        margins = subject.model.link_.apply(margins)
    elif len(getattr(estimator, "probA_", ())):
        margins = estimator.probB_ - estimator.probA_ * margins
    levels = MaxNLocator(6).tick_values(scores.min(), scores.max())
    levels = [
        v
        for v in levels
        if scores.min() < v < scores.max() and abs(v) > (1.2 if has_margin else 1e-9)
    ]
    if levels:
        lines = ax.contour(*axes, scores, levels, colors=style.GREY, linewidths=0.6, linestyles=":")
        ax.clabel(lines, fontsize="x-small", fmt="%g")
    if has_margin and (inside := [v for v in margins if scores.min() < v < scores.max()]):
        ax.contour(*axes, scores, inside, colors=style.INK, linewidths=0.9, linestyles="--")
        ax.plot([], [], "--", color=style.INK, linewidth=0.9, label="margin")


def _points(ax: Any, points: Floats, subject: Subject, is_whole: bool) -> None:
    is_shown: Array = np.random.default_rng(0).permutation(len(points)) < _MOST_POINTS
    size, alpha = (26, 0.9) if len(points) < 300 else (11, 0.7)
    for k, name in enumerate(subject.classes):
        own = points[is_shown & (subject.y == k)]
        ax.scatter(
            *own.T,
            s=size,
            alpha=alpha,
            label=style.text(name, 20),
            zorder=3,
            **style.point_style(k),
        )
    support = getattr(subject.estimator, "support_", np.empty(0, np.intp))
    is_training = subject.means is None or np.allclose(subject.X.mean(axis=0), subject.means)
    n_rows = getattr(subject.estimator, "shape_fit_", [len(points)])[0]
    if len(support) and is_whole and is_training and n_rows == len(points) > support.max():
        ring = {"facecolors": "none", "edgecolors": style.INK, "linewidths": 0.7, "zorder": 4}
        ax.scatter(
            *points[support[is_shown[support]]].T, s=3.5 * size, label="support vector", **ring
        )
    is_wrong = subject.predicted() != subject.y
    if is_wrong.any():
        cross = {
            "marker": "x",
            "color": style.INK,
            "linewidths": 0.9 if size > 20 else 0.5,
            "zorder": 5,
        }
        name = f"misclassified ({is_wrong.sum():,})" if is_whole else "misclassified on all terms"
        ax.scatter(*points[is_wrong & is_shown].T, s=1.3 * size, label=name, **cross)


def _normal(ax: Any, axes: Floats, scores: Floats) -> None:
    """It looks square to the boundary only on axes of one scale, so it needs like ranges."""
    if not scores.min() < 0 < scores.max():
        return
    spans, centre = np.ptp(axes, axis=1), axes.mean(axis=1)
    rises = np.array([scores[0, -1] - scores[0, 0], scores[-1, 0] - scores[0, 0]])
    if not 0.4 < spans[0] / spans[1] < 3:
        return
    ax.set_aspect("equal")
    w = rises / spans
    foot = centre - scores.mean() * w / (w @ w)
    tip = foot + 0.17 * spans.min() * w / np.linalg.norm(w)
    arrow = {"arrowstyle": "<|-", "color": style.INK, "linewidth": 1.4, "shrinkA": 1, "shrinkB": 0}
    ax.annotate(
        "w",
        foot,
        tip,
        arrowprops=arrow,
        ha="center",
        va="center",
        style="italic",
        fontweight="bold",
        zorder=6,
    )
