"""scikit-learn's private helpers for parameters, callbacks, arrays and metadata."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import Hidden, Interval, StrOptions, make_constraint
from sklearn.utils._pprint import _changed_params as changed_params
from sklearn.utils.metadata_routing import _raise_for_params as raise_for_params
from sklearn.utils.metadata_routing import _routing_enabled as routing_enabled
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _num_samples as num_samples

if TYPE_CHECKING:
    from sklearn.callback import CallbackContext


def set_constraints(kind: type[BaseEstimator], constraints: dict[str, list[object]]) -> None:
    kind._parameter_constraints = constraints


@cache
def _constraints(kind: type[BaseEstimator]) -> list[tuple[str, object, list[Any]]]:
    """Return each parameter's default and constraints, which scikit-learn builds at every fit."""
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    return [
        (name, defaults.get(name), [make_constraint(rule) for rule in rules])
        for name, rules in kind._parameter_constraints.items()
        if rules != "no_validation"
    ]


def check_parameters(estimator: BaseEstimator) -> None:
    """Raise scikit-learn's own error if a parameter breaks its constraints."""
    for name, default, rules in _constraints(estimator.__class__):
        value = getattr(estimator, name, None)
        if value is not default and not any(rule.is_satisfied_by(value) for rule in rules):
            estimator._validate_params()


class CallbackSupport:
    """This is scikit-learn's mixin, whose module is imported only on use, as it imports Rich."""

    def set_callbacks(self, *callbacks: object) -> Self:
        """Set scikit-learn callbacks, such as ``ScoringMonitor``, for ``fit`` to call."""
        return import_module("sklearn.callback").CallbackSupportMixin.set_callbacks(
            self, *callbacks
        )

    def _set_callbacks(self, *arguments: object) -> object:
        return import_module("sklearn.callback").CallbackSupportMixin._set_callbacks(
            self, *arguments
        )


def has_callbacks(estimator: BaseEstimator) -> bool:
    """Return whether callbacks follow this estimator's fit, or that of one which holds it."""
    return hasattr(estimator, "_skl_callbacks") or hasattr(estimator, "_parent_callback_ctx")


@contextmanager
def callback_task(estimator: BaseEstimator) -> Iterator[CallbackContext]:
    """Set up the estimator's callbacks for one fit, and tear them down after it."""
    from sklearn.callback import _callback_support as support  # It imports Rich.

    with support.callback_management_context(estimator):
        yield support.CallbackSupportMixin._init_callback_context(estimator, max_subtasks=None)


def hook_metadata(task: CallbackContext, hook: str, weights: object) -> dict[str, object]:
    """Return the sample weights for a callback's hook, unless routing is on and none asked."""
    routing = task._callbacks_routing
    is_wanted = not routing_enabled() or (routing and routing.consumes(hook, ["sample_weight"]))
    return {"sample_weight": weights} if is_wanted and weights is not None else {}
