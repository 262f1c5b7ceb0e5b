"""Settings that name a table's columns are put in the terms that each estimator takes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.io.kinds import Kind
from separatrix.io.spelling import folded, listed
from separatrix.io.table import Table, TableError
from separatrix.model_selection.folds import fresh
from separatrix.tabular import effects
from separatrix.terms.base import Term
from separatrix.terms.numbers import NumberTerm

_DIRECTIONS = {"increasing": 1, "decreasing": -1}


class Named(NamedTuple):
    """Signs and bounds are those of the effects as shown: of two classes, on the positive one."""

    table: Table
    signs: dict[str, int]  # of the monotone columns
    orientation: int  # It is -1 if the estimator scores the class that is not the positive.
    is_strict: bool = False  # Otherwise a level may have no feature, as a rare one in some fold.

    @classmethod
    def of(cls, model: BaseEstimator, table: Table) -> Named:
        """Check the monotone columns of a `TableModel` that has typed its columns."""
        kinds: dict[str, Kind] = {kind.name: kind for kind in model.columns_}
        signs: dict[str, int] = {}
        for word, sign in _DIRECTIONS.items():
            for given in np.atleast_1d(getattr(model, word)).tolist():
                name = table.find(str(given)).name
                _, kind, reason = kinds.get(name, Kind(name, "the target"))
                if kind != "number":
                    what = f"{kind}: {reason}" if reason else f"read as {kind}"
                    raise TableError(f"Only a number can be {word}, and {name!r} is {what}.")
                if signs.setdefault(name, sign) != sign:
                    raise TableError(f"Column {name!r} cannot be both increasing and decreasing.")
        if signs and model.n_classes_ > 2:
            raise TableError("Increasing and decreasing need two classes, or a number to predict.")
        return cls(table, signs, -1 if model.positive_ == 0 else 1)

    def suits(self, estimator: BaseEstimator) -> bool:
        return (
            not self.signs or isinstance(estimator, AdditiveModel) or hasattr(estimator, "bounds")
        )

    def check(self, model: BaseEstimator, terms: list[Term]) -> None:
        """Raise if a setting names something that these terms lack."""
        self._replace(is_strict=True).estimator(model, terms)

    def estimator(self, model: BaseEstimator, terms: list[Term]) -> BaseEstimator:
        """Return an unfitted copy of the estimator for a linear model's terms."""
        if isinstance(model, AdditiveModel):
            return fresh(model, **self._for_curves(model))
        changes = {}
        if isinstance(weights := getattr(model, "penalty_weights", None), Mapping):
            changes["penalty_weights"] = self._by_feature("penalty_weights", weights, terms)
        if self.signs or isinstance(getattr(model, "bounds", None), Mapping):
            changes["bounds"] = self._bounds(model.bounds, terms)
        return fresh(model, **changes)

    def _for_curves(self, model: AdditiveModel) -> dict[str, Any]:
        found: dict[str, Any] = {
            word: [name for name, own in self.signs.items() if own * self.orientation == sign]
            for word, sign in _DIRECTIONS.items()
        }
        pairs: Any = model.pairs
        if not np.isscalar(pairs) and all(np.ndim(pair) == 1 for pair in pairs):
            found["pairs"] = [[self.table.find(str(name)).name for name in pair] for pair in pairs]
        return found

    def _by_feature(
        self, setting: str, given: Mapping[Any, Any], terms: list[Term]
    ) -> dict[Any, Any]:
        """Return the values by position. A name is a feature's, or a column's for all its own."""
        names = np.array([folded(name) for name in effects.feature_names(terms)], object)
        columns = np.repeat([term.column for term in terms], [term.width for term in terms])
        found = {}
        for key, value in given.items():
            if not isinstance(key, str):
                found[key] = value
                continue
            own = np.flatnonzero(names == folded(key))
            if not len(own) and (column := self.table.get(key)):
                own = np.flatnonzero(columns == column.name)
            if self.is_strict and not len(own):
                known = listed([repr(name) for name in effects.feature_names(terms)], 20)
                raise TableError(f"{setting} names {key!r}, but the model's terms are {known}.")
            found |= dict.fromkeys(own.tolist(), value)
        return found

    def _bounds(self, given: Any, terms: list[Term]) -> dict[Any, Any]:
        if not isinstance(given := {} if given is None else given, Mapping):
            raise TableError("Beside increasing or decreasing, bounds must be a dict by name.")
        named = {key: pair for key, pair in given.items() if isinstance(key, str)}
        for key, pair in named.items():
            if np.shape(pair) != (2,) or not all(isinstance(end, Real | None) for end in pair):
                raise TableError(f"The bounds of {key!r} must be a low and a high; got {pair!r}.")
        ends = {
            k: np.array(pair, float) for k, pair in self._by_feature("bounds", named, terms).items()
        }
        firsts = np.cumsum([0, *(term.width for term in terms)]).tolist()
        for term, first in zip(terms, firsts, strict=False):
            if isinstance(term, NumberTerm) and (sign := self.signs.get(term.column)):
                low, high = ends.get(first, (np.nan, np.nan))
                ends[first] = np.array(
                    [np.fmax(low, 0), high] if sign > 0 else [low, np.fmin(high, 0)]
                )
        if crossed := [k for k, (low, high) in ends.items() if low > high]:
            name = effects.feature_names(terms)[crossed[0]]
            raise TableError(f"The bounds of {name!r}, with any direction, leave it no value.")
        slopes = self.orientation * effects.units(terms)[0]
        found = {
            k: (pair / slopes[k])[:: self.orientation].tolist()
            for k, pair in ends.items()
            if slopes[k]
        }
        return {key: pair for key, pair in given.items() if key not in named} | found
