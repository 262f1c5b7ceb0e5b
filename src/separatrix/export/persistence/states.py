"""What the model file holds of each estimator, and how the rest is rebuilt from that.

It holds the parameters and the public fitted attributes, which scikit-learn's interface keeps
stable, and the few extras named here. No private name reaches the file, so those may change.
"""

import re
from typing import Any

import numpy as np
from scipy import sparse

from separatrix._compat.sklearn_search import MultimetricScorer
from separatrix.estimators.base.validation import check_parameters, is_in_range
from separatrix.estimators.least_squares.ridge import RidgeClassifier
from separatrix.estimators.neighbors.distances import make_search
from separatrix.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from separatrix.estimators.svm.kernel_machine import KernelMachine
from separatrix.export.persistence.consistency import (
    check_fitted,
    check_table_model,
    require,
    require_indices,
    require_numbers,
)
from separatrix.model_selection.grid import GridSearchCV
from separatrix.solvers.sgd.state import State

_FITTED = re.compile(r"[A-Za-z](\w*[A-Za-z0-9])?_")
_NEIGHBOURS = KNeighborsClassifier, KNeighborsRegressor


def fitted_of(model: Any) -> dict[str, Any]:
    return {k: v for k, v in vars(model).items() if _FITTED.fullmatch(k) and k != "scorer_"}


def extras_of(model: Any) -> dict[str, Any]:
    if isinstance(model, KernelMachine):
        return {"gamma": model._gamma, "coef": model._coef}
    if isinstance(model, KNeighborsClassifier):
        return {"rows": model._search.X, "targets": model._codes}
    if isinstance(model, KNeighborsRegressor):
        return {"rows": model._search.X, "targets": model._y}
    if isinstance(model, RidgeClassifier):
        return {"is_multilabel": model._is_multilabel}
    if hasattr(model, "_states"):
        return {"optimiser": [state._asdict() for state in model._states]}
    return {}


def restore(model: Any, fitted: dict[str, Any], extras: dict[str, Any]) -> None:
    """Set the attributes, and raise if they do not fit together."""
    require(all(map(_FITTED.fullmatch, fitted)), "list of attributes")
    vars(model).update(fitted)
    if not fitted:
        return
    if isinstance(model, RidgeClassifier):
        model._is_multilabel = extras["is_multilabel"]
    check_fitted(model)
    if isinstance(model, KernelMachine):
        _restore_machine(model, extras)
    elif isinstance(model, _NEIGHBOURS):
        _restore_neighbours(model, extras)
    elif isinstance(model, GridSearchCV):
        scorers = model._get_scorers()[0]
        model.scorer_ = scorers._scorers if isinstance(scorers, MultimetricScorer) else scorers
    elif type(model).__name__ == "TableModel":
        check_table_model(model)
    elif "optimiser" in extras:
        model._states = [State(**each) for each in extras["optimiser"]]
        require(len(model._states) == len(np.atleast_1d(model.intercept_)), "optimiser")
        for state in model._states:
            kind = (len(each) > 0 for each in state[1:4])
            blank = State.start(np.zeros(model.n_features_in_), 0.0, *kind)
            require([each.shape for each in state] == [each.shape for each in blank], "optimiser")


def _restore_machine(model: Any, extras: dict[str, Any]) -> None:
    check_parameters(model)
    require_numbers(extras["gamma"], "gamma", ())
    if model.kernel == "linear" or extras["coef"] is not None:
        require_numbers(extras["coef"], "coef", (len(model.intercept_), model.n_features_in_))
    table = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    model._prepare_to_predict(float(extras["gamma"]), table, extras["coef"])


def _restore_neighbours(model: Any, extras: dict[str, Any]) -> None:
    check_parameters(model)
    rows, targets, count = extras["rows"], extras["targets"], model.n_samples_fit_
    require(rows.shape == (count, model.n_features_in_) and rows.dtype == np.float64, "rows")
    require(model.metric == "nan_euclidean" or is_in_range(rows), "rows")
    is_whole = model.effective_metric_params_.keys() >= {"p", "w"}
    require(model.effective_metric_ != "minkowski" or is_whole, "metric")
    if (weights := model.effective_metric_params_.get("w")) is not None:
        require_numbers(weights, "metric", (model.n_features_in_,))
    if isinstance(model, KNeighborsClassifier):
        listed = model.classes_ if model.outputs_2d_ else [model.classes_]
        require(np.shape(targets) == (len(listed), count), "targets")
        for codes, classes in zip(targets, listed, strict=True):
            require_indices(codes, len(classes), "targets")
    else:
        require_numbers(targets, "targets", (count,), (count, *targets.shape[1:2]))
    model._search = make_search(rows, model.effective_metric_, model.effective_metric_params_)
    setattr(model, "_codes" if hasattr(model, "classes_") else "_y", targets)
