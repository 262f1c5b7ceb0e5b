"""`explain` gives each column's contribution to each row's score, and a prediction's reasons.

A contribution is the sum of coefficient times (feature - mean) over the features that a column or
term has, so it is exact for any kind of term.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from separatrix.estimators.hyperplane import Hyperplane
from separatrix.inference.display import Displayed
from separatrix.inference.model_fit import dense, model_fit
from separatrix.inference.sources import Source, Texts
from separatrix.io.spelling import amount
from separatrix.io.table import Table
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.tabular.descriptions import change
from separatrix.tabular.links import decide
from separatrix.terms.names import spoken, visible

_MOST_CONTRIBUTIONS = 5e8
_LIMIT = "(limit)"


class Explanation(Displayed):
    """Why each row scores as it does: ``scores == base + contributions.sum(axis=1)``.

    Attributes
    ----------
    columns : list of str
        A pair of columns has an entry of its own. If a floor or a ceiling holds any row's score,
        the last is "(limit)", for what that adds.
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

    def __init__(self, source: Source, means: Floats) -> None:
        self._source, self._means = source, means
        self._fit = fit = source.fit
        self._behind = {visible(term.name): term.columns for term in fit.encoders}
        self._owners, names = pd.factorize(fit.terms.columns)
        if not (fit.encoders or fit.steps):  # Two of its columns may share a name.
            self._owners, names = np.arange(len(means)), fit.terms.columns
        sums = np.vstack([replace(fit, X=X).scores() for _, X in source.blocks()])
        self._scores = sums.clip(*fit.limits)
        self._held = (self._scores - sums)[:, 0]  # Only a model of one number has limits.
        self.columns = names.tolist() + [_LIMIT] * bool(self._held.any())
        self.outputs = fit.outputs
        self.link = fit.link.name
        self._own: int | slice = 0 if len(fit.coef) == 1 else slice(None)
        self.scores = self._scores[:, self._own]
        self.base = (fit.coef @ means + fit.intercept)[self._own]

    @cached_property
    def contributions(self) -> Floats:
        shape = len(self.scores), len(self.columns), len(self._fit.coef)
        if np.prod(shape, dtype=np.float64) > _MOST_CONTRIBUTIONS:
            message = "That is too many contributions to hold. Pass fewer rows, or use reasons()."
            raise ValueError(message)
        found, every = np.empty(shape), np.arange(len(self._means))
        for rows, X in self._source.blocks():
            for k, coef in enumerate(self._fit.coef):
                found[rows, :, k] = self._by_column(rows, X, every, coef)[1]
        return found[..., self._own]

    def _by_column(
        self, rows: Indices, X: Matrix, features: Indices, coef: Floats
    ) -> tuple[Indices, Floats]:
        """Return the columns that these features come from, and what each adds in these rows."""
        columns, indices = np.unique(self._owners[features], return_inverse=True)
        shape = len(features), len(columns)
        fold = sparse.csr_array((coef[features], indices, np.arange(len(features) + 1)), shape)
        X, means = X if len(features) == X.shape[1] else X[:, features], self._means[features]
        values = (X @ fold).toarray() - means @ fold if sparse.issparse(X) else (X - means) @ fold
        if self._held.any():
            return np.append(columns, len(self.columns) - 1), np.c_[values, self._held[rows]]
        return columns, values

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
        limit = len(self.columns) - 1 if self._held.any() else None
        for k in np.unique(toward):
            for rows, X in self._source.blocks(np.flatnonzero(toward == k)):
                for row, owner, value in self._strongest(rows, X, coefs[k], count):
                    if owner < 0:
                        name = fit.terms.names[owner]
                    elif owner == limit:
                        bound = amount(fit.link.inverse(scores[[row]]).item())
                        name = f"no prediction is {'below' if value > 0 else 'above'} {bound}"
                    else:
                        name = " and ".join(f"{a} = {own[row]}" for a, own in values_of(owner))
                    found[row].append(f"{name} ({change(value, self.link)})")
        return found

    def _strongest(
        self, rows: Indices, X: Matrix, coef: Floats, count: int
    ) -> Iterator[tuple[int, int, float]]:
        """Yield the row, owner and size of each reason.

        The owner is a column's index or, for a word, its feature's index counted from the end.
        """
        fit = self._fit
        # A word is a reason where it is present, and so is any feature of a wide, sparse X.
        is_wide = sparse.issparse(X) and len(self.columns) > 1000 and not fit.is_additive
        is_word = (fit.terms.kinds == "word") | is_wide
        parts: list[tuple[Array, Array, Array]] = []
        if not is_word.all() or self._held.any():
            columns, values = self._by_column(rows, X, np.flatnonzero(~is_word), coef)
            sizes = values if fit.classes else np.abs(values)
            top = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
            largest = np.take_along_axis(values, top, 1)
            parts.append((rows.repeat(top.shape[1]), columns[top].ravel(), largest.ravel()))
        if is_word.any():
            entries = sparse.coo_array(X)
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
        if found := self._source.values(self._behind.get(name, ())):
            return found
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
        first = Explanation(replace(self._source, n_rows=min(10, len(self.scores))), self._means)
        shown = replace(self._fit, X=next(first._source.blocks())[1])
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
            frame.insert(0, "predicted", np.array(classes)[shown.predicted()])
        elif self.link != "identity":
            frame.insert(0, "predicted", shown.predicted())
        return [title, frame]


def explain(
    model: BaseEstimator, X: MatrixLike | Table, *, baseline: MatrixLike | None = None
) -> Explanation:
    """Return each column's contribution to each row's raw score, for a linear or additive model.

    It is the coefficient times the value's distance from the training mean. A `TableModel`'s
    levels, flags and words are summed into their column. A curve or a pair contributes its height
    at the row's values, less its mean height.

    Parameters
    ----------
    model : a linear or additive estimator, a `TableModel`, or a pipeline or search that ends in one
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
    source = Source.of(model, X)
    fit = source.fit
    fit.require_linear("explain")
    if baseline is not None:
        means = np.asarray(model_fit(model, baseline).X.mean(axis=0, dtype=np.float64)).ravel()
    elif isinstance(fit.model, Hyperplane):
        means = np.zeros(fit.X.shape[1])
    elif fit.training_means is None:
        raise ValueError("This model did not keep its training mean. Pass its rows as baseline.")
    else:
        means = fit.training_means
    return Explanation(source, means)
