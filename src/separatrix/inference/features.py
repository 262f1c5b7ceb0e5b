"""What each of a model's features is, in the user's own columns and units."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.utils import get_tags

from separatrix.io.spelling import visible
from separatrix.runtime.arrays import Array, Floats
from separatrix.tabular import effects
from separatrix.terms.base import Term

# Where these keep a column's name, they keep its values.
_FAITHFUL = (
    impute.SimpleImputer,
    impute.KNNImputer,
    preprocessing.PolynomialFeatures,
)


class _Feature(NamedTuple):
    name: str
    column: str
    kind: str = "number"
    slope: float = 1.0
    shift: float = 0.0
    # The user's columns that it depends on, each with the encoding that it shares with any others.
    sources: frozenset[tuple[str, object]] = frozenset()


@dataclass(frozen=True)
class FeatureTable:
    names: Array
    columns: Array  # that each comes from
    kinds: Array  # as in `terms.base.Features`
    slopes: Floats  # a feature is its slope times the user's value, plus its shift
    shifts: Floats
    references: dict[str, str] = field(default_factory=dict)  # levels that have no term
    is_entangled: Array | bool = False  # whether each depends on a column that others do too

    @classmethod
    def plain(cls, names: Any) -> "FeatureTable":
        names, count = np.array([visible(str(name)) for name in names], object), len(names)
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
    def after(cls, steps: list[Any], count: int) -> "FeatureTable":
        """Of the `count` features that a pipeline's steps give."""
        first = next((step for step in steps if not _is_idle(step)), None)
        names = getattr(first, "feature_names_in_", None)
        if names is None:
            names = [f"x{j}" for j in range(getattr(first, "n_features_in_", count))]
        terms: list[_Feature] | None = [_own_column(visible(name)) for name in names]
        for step in steps:
            terms = _traced(step, terms)
        if terms is None or len(terms) != count:
            return replace(cls.plain([f"feature {j}" for j in range(count)]), is_entangled=True)
        names, columns, kinds, slopes, shifts, _ = np.array(terms, object).T
        uses = Counter(column for column, _ in frozenset().union(*(t.sources for t in terms)))
        is_entangled = [len(t.sources) > 1 or any(uses[c] > 1 for c, _ in t.sources) for t in terms]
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
    """Return a term that is an encoding of its own, of these columns."""
    encoding = object()
    return _Feature(name, name, sources=frozenset((column, encoding) for column in columns))


def _columns_of(terms: Iterable[_Feature]) -> set[str]:
    return {column for term in terms for column, _ in term.sources}


def _is_idle(step: Any) -> bool:
    is_identity = isinstance(step, preprocessing.FunctionTransformer) and step.func is None
    return step is None or isinstance(step, str) or is_identity


def _parts(step: Any) -> list[Any] | None:
    if isinstance(step, pipeline.Pipeline):
        return [each for _, each in step.steps]
    if isinstance(step, pipeline.FeatureUnion):
        return [each for _, each in step.transformer_list]
    if isinstance(step, compose.ColumnTransformer):
        return [each for _, each, _ in step.transformers_]
    return None


def sees_target(step: Any) -> bool:
    """Whether the target may have had a say in the features that it gives."""
    if _is_idle(step):
        return False
    if (parts := _parts(step)) is not None:
        return any(map(sees_target, parts))
    is_supervised = hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
    return is_supervised or hasattr(step, "get_support")


def _traced(step: Any, terms: list[_Feature] | None) -> list[_Feature] | None:
    """None if what the step gives is unknown."""
    if terms is None or _is_idle(step):
        return [] if step == "drop" else terms
    if isinstance(step, pipeline.Pipeline):
        for _, each in step.steps:
            terms = _traced(each, terms)
        return terms
    if _parts(step) is not None:
        branches = list(_branches(step, terms))
        return None if None in branches else [term for each in branches for term in each or ()]
    if (line := _line(step)) is not None:
        slopes, shifts = np.broadcast_arrays(*line, np.empty(len(terms)))[:2]
        return [
            term._replace(slope=term.slope * slope, shift=term.shift * slope + shift)
            for term, slope, shift in zip(terms, slopes, shifts, strict=True)
        ]
    if hasattr(step, "get_support"):
        return [terms[j] for j in step.get_support(indices=True)]
    return _renamed(step, terms)


def _branches(step: Any, terms: list[_Feature]) -> Iterator[list[_Feature] | None]:
    is_union = isinstance(step, pipeline.FeatureUnion)
    for name, part, *_ in step.transformer_list if is_union else step.transformers_:
        own = terms if is_union else [terms[j] for j in step._transformer_to_input_indices[name]]
        found = _traced(part, own) if own else []
        factor = (step.transformer_weights or {}).get(name, 1)
        yield found and [
            term._replace(
                slope=term.slope * factor,
                shift=term.shift * factor,
                sources=frozenset((column, (name, how)) for column, how in term.sources),
            )
            for term in found
        ]


def _line(step: Any) -> tuple[Any, Any] | None:
    """A scaler's slopes and shifts."""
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


def _renamed(step: Any, terms: list[_Feature]) -> list[_Feature] | None:
    ours = [term.name for term in terms]
    theirs = list(getattr(step, "feature_names_in_", ours))
    if not hasattr(step, "get_feature_names_out"):
        names = theirs if isinstance(step, preprocessing.FunctionTransformer) else None
    else:
        names = list(step.get_feature_names_out(theirs))
    if names is None:
        return None
    if isinstance(step, preprocessing.OneHotEncoder):
        owners = np.repeat(np.arange(len(terms)), step._n_features_outs)
        return [
            _Feature(
                f"{ours[j]} = {visible(name[len(theirs[j]) + 1 :])}",
                terms[j].column,
                "level",
                sources=terms[j].sources,
            )
            for name, j in zip(names, owners, strict=True)
        ]
    kept = dict(zip(theirs, terms, strict=False)) if hasattr(step, "n_features_in_") else {}
    if not isinstance(step, _FAITHFUL):
        kept = {
            name: _derived(f"transformed {term.name}", _columns_of([term]))
            for name, term in kept.items()
        }
    return [
        kept.get(name) or _derived(visible(name), columns or [name])
        for name, columns in zip(names, _made_from(step, terms, names), strict=True)
    ]


def _made_from(step: Any, terms: list[_Feature], names: list[str]) -> list[set[str]]:
    """Return the columns behind each new feature. A word or a flag for missing stands alone."""
    if isinstance(step, preprocessing.PolynomialFeatures):
        return [_columns_of(terms[j] for j in np.flatnonzero(powers)) for powers in step.powers_]
    is_alone = isinstance(step, (*_FAITHFUL, impute.MissingIndicator)) or not hasattr(
        step, "n_features_in_"
    )
    return [set() if is_alone else _columns_of(terms)] * len(names)
