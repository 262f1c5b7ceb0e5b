"""`explain` gives each column's contribution to each row's score, and a prediction's reasons.

A contribution is the sum of coefficient times (feature - mean) over the features that a column or
term has, so it is exact for any kind of term.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator

from separatrix.estimators.hyperplane import Hyperplane
from separatrix.inference.display import Displayed
from separatrix.inference.model_fit import ModelFit, dense, model_fit
from separatrix.inference.sentences import factor
from separatrix.io.frames import as_table
from separatrix.io.spelling import amount
from separatrix.io.table import Column, Table
from separatrix.runtime.arrays import Array, Floats, Indices, MatrixLike
from separatrix.tabular.links import decide
from separatrix.terms.names import spoken, visible

_MOST_CONTRIBUTIONS = 5e8

Texts = list[str] | Array


class Explanation(Displayed):
    """Why each row scores as it does: ``scores == base + contributions.sum(axis=1)``.

    Attributes
    ----------
    columns : list of str
    outputs : list of str
        The class or target that is scored. With several, the arrays have a last axis for them.
    contributions : ndarray of shape (n_rows, n_columns)
    scores : ndarray of shape (n_rows,)
        The raw scores: predictions, their logarithms, log-odds or margins.
    base : float
        The raw score of the training rows' mean.
    link : str
        The scale of those three. With "log", ``exp`` of a contribution multiplies the prediction.
    """

    def __init__(self, fit: ModelFit, means: Floats, table: Table | None) -> None:
        self._fit = fit
        self._means = means
        self._table = table
        self._sources = {visible(t.name): t.columns for t in getattr(fit.model, "encoders_", ())}
        self._owners, names = pd.factorize(fit.terms.columns)
        if not (fit.is_table or fit.steps):  # Two of its columns may share a name.
            self._owners, names = np.arange(len(means)), fit.terms.columns
        self.columns = names.tolist()
        self.outputs = fit.outputs
        self.link = fit.link.name
        self._own: int | slice = 0 if len(fit.coef) == 1 else slice(None)
        self._scores = fit.scores()
        self.scores = self._scores[:, self._own]
        self.base = (fit.coef @ means + fit.intercept)[self._own]

    @cached_property
    def contributions(self) -> Floats:
        coef, n_rows = self._fit.coef, len(self.scores)
        if n_rows * len(self.columns) * len(coef) > _MOST_CONTRIBUTIONS:
            message = "That is too many contributions to hold. Pass fewer rows, or use reasons()."
            raise ValueError(message)
        every = np.arange(len(self._means))
        by_output = [self._by_column(slice(None), every, row)[1] for row in coef]
        return np.stack(by_output, axis=-1)[..., self._own]

    def _by_column(
        self, rows: Indices | slice, features: Indices, coef: Floats
    ) -> tuple[Indices, Floats]:
        """Return the columns that these features come from, and what each adds in these rows."""
        columns, indices = np.unique(self._owners[features], return_inverse=True)
        shape = len(features), len(columns)
        fold = sparse.csr_array((coef[features], indices, np.arange(len(features) + 1)), shape)
        X = self._fit.X[rows][:, features]
        means = self._means[features]
        if sparse.issparse(X):
            return columns, (X @ fold).toarray() - means @ fold
        return columns, (X - means) @ fold

    def reasons(self, count: int = 3, threshold: float | None = None) -> list[list[str]]:
        """Return, for each row, the columns or words that contribute most to its prediction.

        Each comes with its contribution, which for a class counts toward that class. With a log
        link it comes instead with the factor by which it multiplies the prediction. `threshold`
        overrides the probability from which the positive class is predicted.
        """
        if count < 1:
            raise ValueError(f"count must be at least 1; got {count}.")
        fit, scores = self._fit, self._scores
        if len(fit.classes) > 2:
            coefs, toward = fit.coef - fit.coef.mean(axis=0), scores.argmax(axis=1)
        elif fit.classes:
            probabilities = np.exp(-np.logaddexp(0, scores * [1, -1]))
            threshold = getattr(fit.model, "threshold_", None) if threshold is None else threshold
            coefs, toward = fit.coef * [[-1], [1]], decide(probabilities, 1, threshold)
        elif len(fit.coef) == 1:
            coefs, toward = fit.coef, np.zeros(len(scores), np.intp)
        else:
            raise ValueError("Reasons need a model of one target.")
        found: list[list[str]] = [[] for _ in scores]
        values_of = cache(self._values_of)
        for k in np.unique(toward):
            rows = np.flatnonzero(toward == k)
            for row, owner, value in self._strongest(rows, coefs[k], count):
                if owner < 0:
                    name = fit.terms.names[owner]
                else:
                    name = " and ".join(f"{title} = {own[row]}" for title, own in values_of(owner))
                found[row].append(f"{name} ({self._size(value)})")
        return found

    def _size(self, contribution: float) -> str:
        return f"×{factor(contribution)}" if self.link == "log" else amount(contribution, "+")  # noqa: RUF001

    def _strongest(
        self, rows: Indices, coef: Floats, count: int
    ) -> Iterator[tuple[int, int, float]]:
        """Yield the row, owner and size of each reason.

        The owner is a column's index or, for a word, its feature's index counted from the end.
        """
        fit = self._fit
        # A word is a reason where it is present, and so is any feature of a wide, sparse X.
        is_wide = sparse.issparse(fit.X) and len(self.columns) > 1000
        is_word = (fit.terms.kinds == "word") | is_wide
        parts: list[tuple[Array, Array, Array]] = []
        if not is_word.all():
            columns, values = self._by_column(rows, np.flatnonzero(~is_word), coef)
            sizes = values if fit.classes else np.abs(values)
            top = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
            largest = np.take_along_axis(values, top, 1)
            parts.append((rows.repeat(top.shape[1]), columns[top].ravel(), largest.ravel()))
        if is_word.any():
            entries = sparse.coo_array(fit.X[rows])
            own = is_word[entries.col]
            words = entries.col[own]
            values = coef[words] * (entries.data[own] - self._means[words])
            parts.append((rows[entries.row[own]], words - len(coef), values))
        row, name, value = (np.concatenate(each) for each in zip(*parts, strict=True))
        size = value if fit.classes else np.abs(value)
        order = np.lexsort((-size, row))
        order = order[size[order] > 0]
        order = order[np.arange(len(order)) - np.searchsorted(row[order], row[order]) < count]
        return zip(row[order].tolist(), name[order].tolist(), value[order].tolist(), strict=True)

    def _values_of(self, owner: int) -> list[tuple[str, Texts]]:
        """Return the title and the values of each column behind one contribution."""
        name = self.columns[owner]
        columns = self._sources.get(name, ())
        if (table := self._table) is not None and columns and all(map(table.get, columns)):
            return [(spoken(visible(each)), _as_texts(table.find(each))) for each in columns]
        return [(spoken(name), self._from_features(np.flatnonzero(self._owners == owner)))]

    def _from_features(self, features: Indices) -> Texts:
        """Return a column's values as text, where only the features that it became are at hand."""
        terms = self._fit.terms
        cells = terms.to_user(dense(self._fit.X[:, features]), features)
        if terms.kinds[features[0]] != "level":
            return [f"{cell:g}" for cell in cells[:, 0]]
        levels = [name.partition(" = ")[2] for name in terms.names[features]]
        return np.array([*levels, "(other)"])[np.c_[cells, np.full(len(cells), 0.5)].argmax(axis=1)]

    def to_frame(self) -> pd.DataFrame:
        """Return the contributions, with a column for each column and output."""
        if len(self.outputs) == 1:
            return pd.DataFrame(self.contributions, columns=self.columns)
        columns = pd.MultiIndex.from_product([self.columns, self.outputs])
        return pd.DataFrame(self.contributions.reshape(len(self.scores), -1), columns=columns)

    def _parts(self) -> list[str | pd.DataFrame]:
        rows = np.arange(min(10, len(self.scores)))
        first = Explanation(self._fit.take(rows), self._means, self._table)
        base = f" of {amount(float(self.base))}" if len(self.outputs) == 1 else ""
        title = f"What moves each row's score away from the mean score{base}"
        title += f" (the first 10 of {len(self.scores):,} rows)" * (len(self.scores) > 10)
        if self.link == "log":
            title += "\nA score is the logarithm of a prediction, which each reason multiplies."
        if not self._fit.classes and len(self.outputs) > 1:
            return [title, first.to_frame()]
        reasons = [[*row, "", "", ""][:3] for row in first.reasons()]
        frame = pd.DataFrame(reasons, columns=["reason 1", "reason 2", "reason 3"])
        frame.insert(0, "score", first._scores.max(axis=1))
        if classes := self._fit.classes:
            frame.insert(0, "predicted", np.array(classes)[first._fit.predicted()])
        elif self.link != "identity":
            frame.insert(0, "predicted", first._fit.predicted())
        return [title, frame]


def _as_texts(column: Column) -> Texts:
    if pa.types.is_floating(column.cells.type):
        cells = column.cells.to_numpy(zero_copy_only=False)
        return [f"{x:.7g}" if x == x else "(empty)" for x in cells]
    texts = [visible(text)[:60] or "(empty)" for text in column.distinct.values.to_pylist()]
    return np.array(texts, object)[column.distinct.codes]


def explain(
    model: BaseEstimator, X: MatrixLike | Table, *, baseline: MatrixLike | None = None
) -> Explanation:
    """Return each column's contribution to each row's raw score, for a linear model.

    It is the coefficient times the value's distance from the training mean. A `TableModel`'s
    levels, flags and words are summed into their column.

    Parameters
    ----------
    model : a linear estimator, a `TableModel`, or a pipeline or search that ends in one
    X : the rows to explain
    baseline : rows, default=None
        Whose mean to compare with, in place of the training rows'. A `Hyperplane` uses the origin.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> from separatrix import LinearRegression, explain
    >>> model = LinearRegression().fit([[0, 0], [2, 0], [0, 2], [2, 2]], [0, 6, -2, 4])
    >>> found = explain(model, [[3, 2]])
    >>> found.contributions.round(9).tolist(), found.reasons(1)
    ([[6.0, -1.0]], [['x0 = 3 (+6)']])
    """
    inner = getattr(model, "best_estimator_", model)
    table = as_table(X) if hasattr(inner, "encoders_") else None
    fit = model_fit(model, X if table is None else table)
    fit.require_linear("explain")
    if baseline is not None:
        means = np.asarray(model_fit(model, baseline).X.mean(axis=0, dtype=np.float64)).ravel()
    elif isinstance(fit.model, Hyperplane):
        means = np.zeros(fit.X.shape[1])
    elif fit.training_means is None:
        raise ValueError("This model did not keep its training mean. Pass its rows as baseline.")
    else:
        means = fit.training_means
    return Explanation(fit, means, table)
