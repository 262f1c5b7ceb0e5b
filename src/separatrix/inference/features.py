"""Describe each of a model's features in the user's own columns and units."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from separatrix._compat.sklearn import safe_indexing
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular import effects
from separatrix.terms.base import Term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.names import visible
from separatrix.terms.pairs import Axis, PairTerm

# Where these steps keep a column's name, they keep its values.
_VALUE_PRESERVING = impute.SimpleImputer, impute.KNNImputer, preprocessing.PolynomialFeatures

# A step of a pipeline may also be None, "passthrough" or "drop".
type Step = BaseEstimator | str | None


class _Feature(NamedTuple):
    """One feature as it passes through a pipeline."""

    name: str
    column: str
    kind: str = "number"
    slope: float = 1.0
    shift: float = 0.0
    # The user's columns that it depends on, each with the encoding that it shares with any others.
    sources: frozenset[tuple[str, object]] = frozenset()


@dataclass(frozen=True)
class FeatureTable:
    """An entry in each array for each of a model's features."""

    names: Array
    columns: Array  # that each comes from
    kinds: Array  # as in `terms.base.Features`
    slopes: Floats  # a feature is its slope times the user's value, plus its shift
    shifts: Floats
    references: dict[str, str] = field(default_factory=dict)  # levels that have no term
    is_entangled: Array | bool = False  # whether each depends on a column that others do too

    def to_user(self, values: Floats | float, features: Indices | int) -> Floats:
        """Convert these features' values to the user's units."""
        return (values - self.shifts[features]) / self.slopes[features]

    def per_user_unit(self, spreads: Floats) -> Floats:
        """Convert every feature's spread to the user's units. A constant's is zero."""
        return np.divide(spreads, self.slopes, out=np.zeros(len(spreads)), where=self.slopes != 0)

    def restated[T: Term](self, term: T, inputs: list[str]) -> T:
        """Return a term in the user's names and units, if it reads these features as `inputs`.

        It serves to describe the term, and no longer to encode rows.
        """
        j = inputs.index(term.column)
        changes: dict[str, Any] = {"column": self.names[j]}
        if isinstance(term, PairTerm):
            for side, axis in (("first", term.first), ("second", term.second)):
                changes[side] = Axis(self.restated(axis.term, inputs), axis.places)
        elif isinstance(term, CurveTerm):
            line = replace(term.line, median=float(self.to_user(term.line.median, j)))
            changes |= {"line": line, "knots": self.to_user(term.knots, j)}
        return replace(term, **changes)

    @classmethod
    def plain(cls, given: Iterable[object] | None, count: int) -> FeatureTable:
        """Return features that are the user's own numeric columns, with any given names."""
        given = [f"x{j}" for j in range(count)] if given is None else given
        names = np.array([visible(str(name)) for name in given], object)
        return cls(names, names, np.full(count, "number", object), np.ones(count), np.zeros(count))

    @classmethod
    def of_terms(cls, terms: list[Term]) -> FeatureTable:
        """Return the features of a table model's terms, as the terms describe them."""
        described = [term.features() for term in terms]
        columns: list[str] = []
        for term, own in zip(terms, described, strict=True):
            columns += own.names if own.are_columns else [visible(term.name)] * term.width
        kinds = [np.broadcast_to(np.array(own.kinds, object), len(own.names)) for own in described]
        # No one coefficient gives the effect of a column that has a basis, such as a curve's.
        curves = [term for term, own in zip(terms, kinds, strict=True) if "basis" in own]
        in_basis = {column for term in curves for column in term.columns}
        has_basis = [not in_basis.isdisjoint(term.columns) for term in terms]
        is_entangled = np.repeat(has_basis, [term.width for term in terms])
        names = np.array([name for own in described for name in own.names], object)
        references = dict(own.reference for own in described if own.reference)
        arrays = names, np.array(columns, object), np.concatenate(kinds)
        return cls(*arrays, *effects.units(terms), references, is_entangled)

    @classmethod
    def after(cls, steps: list[Step], count: int) -> FeatureTable:
        """Return the `count` features that a pipeline's steps give."""
        first = next((step for step in steps if not _does_nothing(step)), None)
        width = getattr(first, "n_features_in_", count)
        names = cls.plain(getattr(first, "feature_names_in_", None), width).names
        features = _traced_through(steps, [_derived(name, [name]) for name in names])
        if features is None or len(features) != count:
            unknown = cls.plain([f"feature {j}" for j in range(count)], count)
            return replace(unknown, is_entangled=True)
        names, columns, kinds, slopes, shifts, sources = np.array(features, object).T
        uses = Counter(column for column, _ in frozenset().union(*sources))
        is_shared = np.array([len(own) > 1 or any(uses[c] > 1 for c, _ in own) for own in sources])
        return cls(names, columns, kinds, slopes.astype(float), shifts.astype(float), {}, is_shared)


def _derived(name: str, columns: Iterable[str]) -> _Feature:
    """Return a feature that is an encoding of its own, of these columns."""
    encoding = object()
    return _Feature(name, name, sources=frozenset((column, encoding) for column in columns))


def _columns_of(features: Iterable[_Feature]) -> set[str]:
    return {column for feature in features for column, _ in feature.sources}


def _does_nothing(step: Step) -> bool:
    is_identity = isinstance(step, preprocessing.FunctionTransformer) and step.func is None
    return step is None or isinstance(step, str) or is_identity


def _parts(step: BaseEstimator) -> list[tuple]:
    """Return the entries of a step that is made of others, each with a name and a step first."""
    if isinstance(step, compose.ColumnTransformer):
        return step.transformers_
    if isinstance(step, pipeline.FeatureUnion):
        return step.transformer_list
    return step.steps if isinstance(step, pipeline.Pipeline) else []


def sees_target(step: Step) -> bool:
    """Return whether the target may have had a say in the features that the step gives."""
    if parts := _parts(step):
        return any(sees_target(part) for _, part, *_ in parts)
    is_supervised = hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
    return is_supervised or hasattr(step, "get_support")


def _traced_through(steps: list[Step], features: list[_Feature] | None) -> list[_Feature] | None:
    for step in steps:
        features = None if features is None else _traced(step, features)
    return features


def _traced(step: BaseEstimator, features: list[_Feature]) -> list[_Feature] | None:
    """Return the features that the step makes of these, or None if they are unknown."""
    if _does_nothing(step):
        return [] if step == "drop" else features
    if isinstance(step, pipeline.Pipeline):
        return _traced_through([each for _, each in step.steps], features)
    if _parts(step):
        return _side_by_side(step, features)
    if (line := _line(step)) is not None:
        slopes, shifts = np.broadcast_arrays(*line, np.empty(len(features)))[:2]
        return list(map(_scaled, features, slopes, shifts, strict=False))
    if hasattr(step, "get_support"):
        return [features[j] for j in step.get_support(indices=True)]
    return _renamed(step, features)


def _scaled(feature: _Feature, slope: float, shift: float = 0.0) -> _Feature:
    return feature._replace(slope=feature.slope * slope, shift=feature.shift * slope + shift)


def _side_by_side(step: BaseEstimator, features: list[_Feature]) -> list[_Feature] | None:
    """Return the features of every branch of a `FeatureUnion` or a `ColumnTransformer`."""
    found = []
    for name, part, *columns in _parts(step):
        own = features
        if columns:
            row = pd.DataFrame([range(len(own))], columns=getattr(step, "feature_names_in_", None))
            own = [features[j] for j in np.ravel(safe_indexing(row, *columns, axis=1))]
        if (branch := _traced(part, own) if own else []) is None:
            return None
        weight = (step.transformer_weights or {}).get(name, 1)
        for feature in branch:
            sources = frozenset((column, (name, how)) for column, how in feature.sources)
            found.append(_scaled(feature, weight)._replace(sources=sources))
    return found


def _line(step: BaseEstimator) -> tuple[ArrayLike, ArrayLike] | None:
    """Return a scaler's slopes and shifts, or None for any other step."""
    if isinstance(step, preprocessing.MinMaxScaler):
        return step.scale_, step.min_
    if isinstance(step, preprocessing.StandardScaler):
        centre = step.mean_ if step.with_mean else 0.0
    elif isinstance(step, preprocessing.RobustScaler | preprocessing.MaxAbsScaler):
        centre = step.center_ if getattr(step, "with_centering", False) else 0.0
    else:
        return None
    slopes = 1.0 if step.scale_ is None else 1 / step.scale_
    return slopes, -centre * slopes


def _renamed(step: BaseEstimator, features: list[_Feature]) -> list[_Feature] | None:
    ours = [feature.name for feature in features]
    theirs = list(getattr(step, "feature_names_in_", ours))
    if hasattr(step, "get_feature_names_out"):
        names = list(step.get_feature_names_out(theirs))
    elif isinstance(step, preprocessing.FunctionTransformer):
        names = theirs
    else:
        return None
    found = []
    if isinstance(step, preprocessing.OneHotEncoder):
        for name, j in zip(names, _level_owners(step), strict=True):
            level = f"{ours[j]} = {visible(name[len(theirs[j]) + 1 :])}"
            found.append(_Feature(level, features[j].column, "level", sources=features[j].sources))
        return found
    takes_columns = hasattr(step, "n_features_in_")
    kept = dict(zip(theirs, features, strict=False)) if takes_columns else {}
    # A word, or a flag for missing values, stands alone.
    is_alone = isinstance(step, (*_VALUE_PRESERVING, impute.MissingIndicator)) or not takes_columns
    columns = set() if is_alone else _columns_of(features)
    for k, name in enumerate(names):
        if isinstance(step, preprocessing.PolynomialFeatures):
            columns = _columns_of(features[j] for j in np.flatnonzero(step.powers_[k]))
        if name not in kept:
            found.append(_derived(visible(name), columns or [name]))
        elif isinstance(step, _VALUE_PRESERVING):
            found.append(kept[name])
        else:
            found.append(_derived(f"transformed {kept[name].name}", _columns_of([kept[name]])))
    return found


def _level_owners(encoder: preprocessing.OneHotEncoder) -> Indices:
    """Return the index of the column that each of the encoder's flags comes from."""
    widths = np.array([len(levels) for levels in encoder.categories_])
    for j, rare in enumerate(getattr(encoder, "infrequent_categories_", ())):
        widths[j] -= 0 if rare is None else len(rare) - 1
    if encoder.drop_idx_ is not None:
        widths -= [index is not None for index in encoder.drop_idx_]
    return np.repeat(np.arange(len(widths)), widths)
