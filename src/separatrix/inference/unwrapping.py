"""Find the model inside any pipelines and searches, and the rows as they reach it."""

from typing import NamedTuple

from sklearn.base import BaseEstimator, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from separatrix.inference.features import sees_target
from separatrix.runtime.arrays import MatrixLike


class Unwrapped(NamedTuple):
    model: BaseEstimator
    X: MatrixLike | None
    steps: list[BaseEstimator]
    is_selected: bool  # whether the target had a say in which model or features these are


def unwrap(model: BaseEstimator, X: MatrixLike | None) -> Unwrapped:
    """Return a fitted classifier or regressor, with the rows after the steps before it."""
    check_is_fitted(model)
    is_searched = False
    steps: list[BaseEstimator] = []
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model[-1]
        else:
            is_searched, model = True, model.best_estimator_
    if is_outlier_detector(model) or not hasattr(model, "predict"):
        kind = type(model).__name__
        raise TypeError(f"This needs a classifier or a regressor, and {kind} has no target.")
    for step in steps:
        X = None if X is None else step.transform(X)
    if isinstance(getattr(model, "classes_", None), list):
        raise TypeError("A model of several labels a row is not supported here.")
    return Unwrapped(model, X, steps, is_searched or any(map(sees_target, steps)))
