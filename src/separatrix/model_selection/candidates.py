"""The grouping of a grid's candidates by the work that they can share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Number
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from separatrix._compat.sklearn import has_callbacks, routing_enabled
from separatrix.estimators.base.path import PATH_PARAMETERS, is_unmodified
from separatrix.model_selection.folds import place_on_path


class Candidate(NamedTuple):
    number: int  # in the grid
    whole: BaseEstimator  # the estimator, with the candidate's parameters
    model: BaseEstimator  # its last step, or itself


class Plan(NamedTuple):
    # Each family has the same steps before its models; within it, each path shares its work.
    families: list[list[list[Candidate]]]
    others: list[Candidate]  # those that scikit-learn must fit


def make_plan(estimator: BaseEstimator, grid: list[dict[str, Any]], has_metadata: bool) -> Plan:
    """Return the grid's candidates as paths, in families that share their preprocessing."""
    families: dict[Hashable, dict[Hashable, list[Candidate]]] = defaultdict(dict)
    others = []
    for number, parameters in enumerate(grid):
        whole = clone(estimator).set_params(**clone(parameters, safe=False))
        name, model = whole.steps[-1] if _is_plain_pipeline(whole, has_metadata) else (None, whole)
        if not is_unmodified(type(model)) or has_callbacks(model):
            others.append(Candidate(number, whole, model))
            continue
        own = {key for key in parameters if name is None or key.split("__")[0] == name}
        fixed = {key for key in own if key.rpartition("__")[2] not in PATH_PARAMETERS}
        family = get_tags(whole).input_tags.pairwise, _identity(parameters, set(parameters) - own)
        path = families[family].setdefault(_identity(parameters, fixed), [])
        path.append(Candidate(number, whole, model))
    for paths in families.values():
        for path in paths.values():
            path.sort(key=lambda each: place_on_path(each.model))
    return Plan([list(paths.values()) for paths in families.values()], others)


def _is_plain_pipeline(estimator: BaseEstimator, has_metadata: bool) -> bool:
    """Return whether the last step can be fitted apart from the others.

    A subclass may resample, and routed metadata may go to any step.
    """
    return (
        type(estimator) is Pipeline
        and bool(estimator.steps)
        and estimator.transform_input in (None, (), ("X_val",))  # Any other must raise.
        and not (has_metadata and routing_enabled())
        and not has_callbacks(estimator)
    )


def _identity(parameters: dict[str, Any], names: Iterable[str]) -> Hashable:
    """Return a key for these parameters' values: numbers and strings by value, the rest by id."""
    values = ((name, parameters[name]) for name in names)
    return frozenset(
        (name, type(value), value if isinstance(value, Number | str) else id(value))
        for name, value in values
    )
