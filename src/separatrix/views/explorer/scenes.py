"""Make the points of two classes to explore, from the demos or from two of the user's columns."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from sklearn.datasets import make_circles

from separatrix.io.kinds import kind_of
from separatrix.io.numerals import only_numbers
from separatrix.io.table import Table, TableError
from separatrix.runtime.arrays import Array, Floats
from separatrix.tabular.predictor import labelled_rows
from separatrix.tabular.targets import class_names, read_target, usual_positive
from separatrix.terms.names import visible

SHOWN_POINTS = 1000
Scene = dict[str, object]


def _scene(
    title: str, names: list[str], classes: list[str], points: Floats, labels: Array, note: str = ""
) -> Scene:
    """Return a scene whose view is square, so that distances and right angles look true."""
    spans, origin, unit = np.ptp(points, axis=0), np.zeros(2), np.ones(2)
    is_even = 1 <= spans.min() <= spans.max() <= min(30, 2 * spans.min())
    if not (is_even and np.abs(points).max() < 3 * spans.max()):
        origin, unit = points.mean(axis=0), np.where(spans > 0, points.std(axis=0), 1)
        points, note = (points - origin) / unit, f"{note} The model sees both columns standardised."
    side = 1.15 * float(np.ptp(points, axis=0).max() or 1)
    corner = (points.min(axis=0) + points.max(axis=0) - side) / 2
    return {
        "title": title,
        "note": note.strip(),
        "names": [*map(visible, names)],
        "classes": [*map(visible, classes)],
        "points": points.round(4).tolist(),
        "labels": labels.astype(int).tolist(),
        "view": [*corner.tolist(), side],
        "ticks": list(map(_ticks, corner, corner + side, origin, unit, strict=False)),
    }


def _ticks(low: float, high: float, origin: float, unit: float) -> list[list[float | str]]:
    """Return the position in the view, and the text, of round values in the column's own units."""
    locator = MaxNLocator(7, steps=[1, 2, 5, 10])
    values = locator.tick_values(origin + unit * low, origin + unit * high)
    return [[float(at), f"{v:,.10g}"] for v in values if low <= (at := (v - origin) / unit) <= high]


def demos() -> list[Scene]:
    random, halves = np.random.default_rng(0), np.arange(120) % 2
    hours = random.uniform(0, 10, (80, 2))
    fruit = random.normal(np.array([[2.5, 3], [7, 7.5]])[halves[:60]], 1.2).clip(0, 10)
    clouds = random.normal(np.array([[-1, -0.6], [1, 0.6]])[halves], 0.9)
    rings, is_inner = make_circles(160, noise=0.09, factor=0.45, random_state=0)
    names, passes = ["study hours", "sleep hours"], hours @ [0.3, 0.7] > 4
    rule = "A student passes when 0.3 study + 0.7 sleep > 4."
    overlap = "They overlap, so no boundary is perfect."
    hint = "No line separates these. Try the RBF SVM."
    traits = ["redness", "roundness"]
    return [
        _scene("Study and sleep", names, ["fail", "pass"], hours, passes, rule),
        _scene("Apples and bananas", traits, ["banana", "apple"], fruit, halves[:60]),
        _scene("Two clouds", ["x1", "x2"], ["left", "right"], clouds, halves, overlap),
        _scene("Rings", ["x1", "x2"], ["outer", "inner"], 2 * rings, is_inner, hint),
    ]


def scene_of(table: Table, target: str, asked: list[str | None]) -> Scene:
    """Return a scene of the columns asked for, or else of those that best tell classes apart."""
    table = labelled_rows(table, target)
    found, rows = read_target(table, table.find(target), None), np.arange(len(table))
    if found.classes is None:
        cut = float(np.median(found.values))
        labels, classes = found.values > cut, [f"{found.name} {sign} {cut:,g}" for sign in "≤>"]
    else:
        names, is_binary = class_names(found.classes), len(found.classes) == 2
        commonest = np.bincount(found.values).argmax()
        own = usual_positive(found.classes, found.values) if is_binary else commonest
        labels = found.values == own
        classes = [names[1 - own] if is_binary else "the rest", names[own]]
    columns = {name: only_numbers(table, table.find(name)) for name in asked if name}
    if len(columns) < 2:
        taken = [table.find(name) for name in (target, *columns)]
        others = [each for each in table.columns if each not in taken]
        others = [each for each in others if kind_of(table, each, rows, None).kind == "number"]
        numeric = {each.name: only_numbers(table, each) for each in others}
        while numeric and len(columns) < 2:
            first = next(iter(columns.values()), None)
            best = max(numeric, key=lambda name: _contrast(numeric[name], labels, first))
            columns[best] = numeric.pop(best)
    if len(columns) < 2:
        raise TableError("The explorer needs two numeric columns besides the target.")
    order = list(columns)[:: -1 if asked[1] and not asked[0] else 1]
    points = np.column_stack([columns[name] for name in order])
    rows = np.random.default_rng(0).permutation(rows[~np.isnan(points).any(axis=1)])[:SHOWN_POINTS]
    if not len(rows):
        raise TableError("No row has a value in both columns.")
    note = f"Showing {len(rows):,} of {len(table):,} rows." * (len(rows) < len(table))
    return _scene("Your data", order, classes, points[np.sort(rows)], labels[np.sort(rows)], note)


def _contrast(values: Floats, labels: Array, first: Floats | None) -> float:
    """Return how far apart a column puts the classes, beyond what the first one does."""
    is_known = ~np.isnan(values if first is None else values + first)
    values, labels = values[is_known], labels[is_known]
    if labels.all() or not labels.any() or not (spread := values.std()):
        return 0.0
    variety = min(1, len(np.unique(values[:SHOWN_POINTS])) / 20)  # Few make a poor picture.
    if first is not None:
        other = first[is_known] - first[is_known].mean()
        values = values - other * (other @ values) / (other @ other or 1)
    return variety * abs(values[labels].mean() - values[~labels].mean()) / spread
