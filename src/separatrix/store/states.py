"""What the model file holds of each estimator, and how the rest is rebuilt from that.

It holds the parameters and the public fitted attributes, which scikit-learn's interface keeps
stable, and the few extras named here. No private name reaches the file, so those may change.
"""

import re
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics._scorer import _MultimetricScorer

from separatrix.estimators.distances import make_search
from separatrix.estimators.kernel_machine import KernelMachine
from separatrix.estimators.least_squares import RidgeClassifier
from separatrix.estimators.neighbours import KNeighborsClassifier, KNeighborsRegressor
from separatrix.estimators.validation import check_parameters
from separatrix.selection.grid import GridSearchCV
from separatrix.solvers.stochastic.state import State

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
    """Compiled code trusts sizes, so those that it relies on are checked."""
    _require(all(map(_FITTED.fullmatch, fitted)))
    vars(model).update(fitted)
    if not fitted:
        return
    if isinstance(model, KernelMachine):
        _restore_machine(model, extras)
    elif isinstance(model, _NEIGHBOURS):
        _restore_neighbours(model, extras)
    elif isinstance(model, RidgeClassifier):
        model._is_multilabel = extras["is_multilabel"]
    elif isinstance(model, GridSearchCV):
        scorers = model._get_scorers()[0]
        model.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
    elif "optimiser" in extras:
        model._states = [State(**each) for each in extras["optimiser"]]
        for state in model._states:
            kind = (len(each) > 0 for each in state[1:4])
            blank = State.start(np.zeros(model.n_features_in_), 0.0, *kind)
            _require([each.shape for each in state] == [each.shape for each in blank])


def _require(is_sound: Any) -> None:
    if not is_sound:
        raise ValueError("its parts do not fit together")


def _restore_machine(model: Any, extras: dict[str, Any]) -> None:
    check_parameters(model)
    table = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    rivals, count = table.shape
    _require(count == len(model.support_) == model.n_support_.sum())
    _require(len(model.intercept_) == rivals * (rivals + 1) // 2)
    _require(len(getattr(model, "classes_", (0, 1))) == rivals + 1)
    _require(
        model.kernel == "precomputed"
        or model.support_vectors_.shape == (count, model.n_features_in_)
    )
    _require(
        extras["coef"] is None
        or extras["coef"].shape == (len(model.intercept_), model.n_features_in_)
    )
    model._prepare_to_predict(float(extras["gamma"]), table, extras["coef"])


def _restore_neighbours(model: Any, extras: dict[str, Any]) -> None:
    rows = extras["rows"]
    _require(
        rows.shape == (model.n_samples_fit_, model.n_features_in_) and rows.dtype == np.float64
    )
    model._search = make_search(rows, model.effective_metric_, model.effective_metric_params_)
    setattr(model, "_codes" if hasattr(model, "classes_") else "_y", extras["targets"])
