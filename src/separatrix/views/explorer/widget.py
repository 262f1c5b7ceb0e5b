"""`explore` shows the explorer as a notebook widget."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from numpy.typing import ArrayLike

from separatrix.io.frames import as_column, as_table
from separatrix.io.table import TableError
from separatrix.views.explorer.engine import answer, warm_up
from separatrix.views.explorer.scenes import Scene, demos, scene_of

Names = Sequence[str | int | None]


def explore(
    X: ArrayLike | None = None, y: ArrayLike | None = None, *, features: Names = (None, None)
) -> Any:
    """Return a notebook widget in which to move a boundary by hand, and watch models refit.

    It needs the `notebook` extra. Outside a notebook, run ``separatrix explore``.

    Parameters
    ----------
    X : data frame or array, default=None
        None offers only the demos. Up to 1,000 rows are shown.
    y : a value for each row, or a column's name
        Of many classes, the commonest stands against the rest. Numbers are cut at their median.
    features : two names, default=(None, None)
        By default, the numeric columns that best tell the classes apart. An array's are 1, 2, 3...

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from separatrix import explore
    >>> explore(*load_iris(return_X_y=True, as_frame=True)).scenes[0]["names"]
    ['petal length (cm)', 'sepal width (cm)']
    """
    try:
        import anywidget
        import traitlets
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("The widget needs: pip install 'separatrix[notebook]'") from error

    class Explorer(anywidget.AnyWidget):
        _esm = files(__package__).joinpath("explorer.js").read_text("utf-8")
        _css = files(__package__).joinpath("explorer.css").read_text("utf-8")
        scenes: Any = traitlets.List().tag(sync=True)

    widget = Explorer(scenes=([] if X is None else [_own_scene(X, y, features)]) + demos())
    warm_up(widget.scenes)
    widget.on_msg(
        lambda _, asked, __: widget.send({"id": asked["id"], "answer": answer(asked["request"])})
    )
    return widget


def _own_scene(X: ArrayLike, y: ArrayLike | None, features: Names) -> Scene:
    table = as_table(X)
    if not isinstance(y, str):
        column = as_column(getattr(y, "name", None) or "y", y)
        if len(column.cells) != len(table):
            raise TableError(f"X has {len(table):,} rows, but y has {len(column.cells):,}.")
        others = [each for each in table.columns if each.name != column.name]
        table, y = table.with_columns([*others, column]), column.name
    return scene_of(table, y, [None if name is None else str(name) for name in features])
