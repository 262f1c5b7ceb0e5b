"""What each of a model's features is, in the user's own columns and units."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from separatrix.runtime.arrays import Array, Floats
from separatrix.tabular import effects
from separatrix.terms.base import Term
from separatrix.terms.names import visible

# Where these steps keep a column's name, they keep its values.
_VALUE_PRESERVING = (
    impute.SimpleImputer,
    impute.KNNImputer,
    preprocessing.PolynomialFeatures,
)


# A step of a pipeline may also be None, "passthrough" or "drop".
Step: TypeAlias = BaseEstimator | str | None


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

    @classmethod
    def plain(cls, given: Iterable[object]) -> "FeatureTable":
        """Return features that are the user's own numeric columns, with the given names."""
        names = np.array([visible(str(name)) for name in given], object)
        count = len(names)
        return cls(names, names, np.full(count, "number", object), np.ones(count), np.zeros(count))

    @classmethod
    def of_terms(cls, terms: list[Term]) -> "FeatureTable":
        """Return the features of a table model's terms, as the terms describe them."""
        described = [term.features() for term in terms]
        columns: list[str] = []
        for term, own in zip(terms, described, strict=True):
            columns += own.names if own.are_columns else [visible(term.name)] * term.width
        kinds = [np.broadcast_to(np.array(own.kinds, object), len(own.names)) for own in described]
        # No one coefficient gives the effect of a column that has a basis, such as a curve's.
        in_basis = {
            column
            for term, own in zip(terms, kinds, strict=True)
            if "basis" in own
            for column in term.columns
        }
        is_entangled = [not in_basis.isdisjoint(term.columns) for term in terms]
        return cls(
            np.array([name for own in described for name in own.names], object),
            np.array(columns, object),
            np.concatenate(kinds),
            *effects.units(terms),
            dict(own.reference for own in described if own.reference),
            np.repeat(is_entangled, [term.width for term in terms]),
        )

    @classmethod
    def after(cls, steps: list[Step], count: int) -> "FeatureTable":
        """Return the `count` features that a pipeline's steps give."""
        first = next((step for step in steps if not _does_nothing(step)), None)
        names = getattr(first, "feature_names_in_", None)
        if names is None:
            names = [f"x{j}" for j in range(getattr(first, "n_features_in_", count))]
        features: list[_Feature] | None = [_own_column(visible(name)) for name in names]
        for step in steps:
            features = _traced(step, features)
        if features is None or len(features) != count:
            return replace(cls.plain([f"feature {j}" for j in range(count)]), is_entangled=True)
        names, columns, kinds, slopes, shifts, _ = np.array(features, object).T
        uses = Counter(column for column, _ in frozenset().union(*(t.sources for t in features)))
        is_entangled = [
            len(t.sources) > 1 or any(uses[c] > 1 for c, _ in t.sources) for t in features
        ]
        return cls(
            names,
            columns,
            kinds,
            slopes.astype(float),
            shifts.astype(float),
            {},
            np.array(is_entangled),
        )


def _own_column(name: str) -> _Feature:
    return _derived(name, [name])


def _derived(name: str, columns: Iterable[str]) -> _Feature:
    """Return a feature that is an encoding of its own, of these columns."""
    encoding = object()
    return _Feature(name, name, sources=frozenset((column, encoding) for column in columns))


def _columns_of(features: Iterable[_Feature]) -> set[str]:
    return {column for feature in features for column, _ in feature.sources}


def _does_nothing(step: Step) -> bool:
    is_identity = isinstance(step, preprocessing.FunctionTransformer) and step.func is None
    return step is None or isinstance(step, str) or is_identity


def _parts(step: Step) -> list[Step] | None:
    if isinstance(step, pipeline.Pipeline):
        return [each for _, each in step.steps]
    if isinstance(step, pipeline.FeatureUnion):
        return [each for _, each in step.transformer_list]
    if isinstance(step, compose.ColumnTransformer):
        return [each for _, each, _ in step.transformers_]
    return None


def sees_target(step: Step) -> bool:
    """Return whether the target may have had a say in the features that the step gives."""
    if _does_nothing(step):
        return False
    if (parts := _parts(step)) is not None:
        return any(map(sees_target, parts))
    is_supervised = hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
    return is_supervised or hasattr(step, "get_support")


def _traced(step: BaseEstimator, features: list[_Feature] | None) -> list[_Feature] | None:
    """Return the features that the step makes of these, or None if they are unknown."""
    if features is None or _does_nothing(step):
        return [] if step == "drop" else features
    if isinstance(step, pipeline.Pipeline):
        for _, each in step.steps:
            features = _traced(each, features)
        return features
    if _parts(step) is not None:
        branches = list(_branches(step, features))
        return (
            None if None in branches else [feature for each in branches for feature in each or ()]
        )
    if (line := _line(step)) is not None:
        slopes, shifts = np.broadcast_arrays(*line, np.empty(len(features)))[:2]
        return [
            feature._replace(slope=feature.slope * slope, shift=feature.shift * slope + shift)
            for feature, slope, shift in zip(features, slopes, shifts, strict=True)
        ]
    if hasattr(step, "get_support"):
        return [features[j] for j in step.get_support(indices=True)]
    return _renamed(step, features)


def _branches(step: BaseEstimator, features: list[_Feature]) -> Iterator[list[_Feature] | None]:
    is_union = isinstance(step, pipeline.FeatureUnion)
    for name, part, *_ in step.transformer_list if is_union else step.transformers_:
        own = (
            features
            if is_union
            else [features[j] for j in step._transformer_to_input_indices[name]]
        )
        found = _traced(part, own) if own else []
        factor = (step.transformer_weights or {}).get(name, 1)
        yield found and [
            feature._replace(
                slope=feature.slope * factor,
                shift=feature.shift * factor,
                sources=frozenset((column, (name, how)) for column, how in feature.sources),
            )
            for feature in found
        ]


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
    if not hasattr(step, "get_feature_names_out"):
        names = theirs if isinstance(step, preprocessing.FunctionTransformer) else None
    else:
        names = list(step.get_feature_names_out(theirs))
    if names is None:
        return None
    if isinstance(step, preprocessing.OneHotEncoder):
        owners = np.repeat(np.arange(len(features)), step._n_features_outs)
        return [
            _Feature(
                f"{ours[j]} = {visible(name[len(theirs[j]) + 1 :])}",
                features[j].column,
                "level",
                sources=features[j].sources,
            )
            for name, j in zip(names, owners, strict=True)
        ]
    kept = dict(zip(theirs, features, strict=False)) if hasattr(step, "n_features_in_") else {}
    if not isinstance(step, _VALUE_PRESERVING):
        kept = {
            name: _derived(f"transformed {feature.name}", _columns_of([feature]))
            for name, feature in kept.items()
        }
    return [
        kept.get(name) or _derived(visible(name), columns or [name])
        for name, columns in zip(names, _made_from(step, features, names), strict=True)
    ]


def _made_from(step: BaseEstimator, features: list[_Feature], names: list[str]) -> list[set[str]]:
    """Return the columns behind each new feature. A word or a flag for missing stands alone."""
    if isinstance(step, preprocessing.PolynomialFeatures):
        return [_columns_of(features[j] for j in np.flatnonzero(powers)) for powers in step.powers_]
    is_alone = isinstance(step, (*_VALUE_PRESERVING, impute.MissingIndicator)) or not hasattr(
        step, "n_features_in_"
    )
    return [set() if is_alone else _columns_of(features)] * len(names)
