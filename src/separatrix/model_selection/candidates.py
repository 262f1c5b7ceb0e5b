"""Sorting a grid's candidates by the work that they can share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Number
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from separatrix._compat.sklearn import routing_enabled
from separatrix.estimators.base.path import PATH_PARAMETERS, is_unmodified
from separatrix.model_selection.folds import place_on_path


class Candidate(NamedTuple):
    number: int  # in the grid
    whole: Any  # the estimator, with the candidate's parameters
    model: Any  # its last step, or itself


class Plan(NamedTuple):
    # Each family has the same steps before its models; within it, each path shares its work.
    families: list[list[list[Candidate]]]
    foreign: list[int]


def plan(estimator: Any, grid: list[dict[str, Any]], has_metadata: bool) -> Plan:
    families: dict[Hashable, dict[Hashable, list[Candidate]]] = defaultdict(dict)
    foreign = []
    for number, parameters in enumerate(grid):
        whole = clone(estimator).set_params(**clone(parameters, safe=False))
        name, model = whole.steps[-1] if _comes_apart(whole, has_metadata) else (None, whole)
        if not _is_ours(model):
            foreign.append(number)
            continue
        own = {key for key in parameters if name is None or key.split("__")[0] == name}
        fixed = {key for key in own if key.rpartition("__")[2] not in PATH_PARAMETERS}
        family = get_tags(whole).input_tags.pairwise, _identity(parameters, set(parameters) - own)
        path = families[family].setdefault(_identity(parameters, fixed), [])
        path.append(Candidate(number, whole, model))
    return Plan(
        [
            [sorted(path, key=lambda each: place_on_path(each.model)) for path in paths.values()]
            for paths in families.values()
        ],
        foreign,
    )


def _comes_apart(estimator: Any, has_metadata: bool) -> bool:
    """A subclass may resample, and routed metadata may go to any step."""
    return (
        type(estimator) is Pipeline
        and bool(estimator.steps)
        and estimator.transform_input is None
        and not (has_metadata and routing_enabled())
        and not hasattr(estimator, "_skl_callbacks")
    )


def _is_ours(model: Any) -> bool:
    is_watched = hasattr(model, "_skl_callbacks")
    return is_unmodified(type(model)) and not is_watched


def _identity(parameters: dict[str, Any], names: Iterable[str]) -> Hashable:
    """A grid hands out the same objects again and again, except for an array's numbers."""
    values = ((name, parameters[name]) for name in names)
    return frozenset(
        (name, type(value), value if isinstance(value, Number | str) else id(value))
        for name, value in values
    )
