"""An account is all that there is to say of a fitted model, as JSON would hold it."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from separatrix._compat.sklearn import changed_params
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.objective.family import IDENTITY, LOGIT
from separatrix.tabular import effects
from separatrix.tabular.links import link_of
from separatrix.tabular.metrics import METRICS
from separatrix.tabular.model import TableModel
from separatrix.tabular.targets import class_names

_SHOWN_COEFFICIENTS = 12

Account = dict[str, Any]


def account(model: BaseEstimator) -> Account:
    if not isinstance(model, TableModel):
        return _of_estimator(getattr(model, "best_estimator_", model))
    found: Account = {"task": model.task_, "target": model.target_}
    if model.n_classes_:
        found["classes"] = class_names(model.classes_)
    if model.n_classes_ == 2:
        found |= {"positive": found["classes"][model.positive_], "threshold": model.threshold_}
    found |= {"model": model.model_, "settings": model.settings_, "metric": model.metric_}
    if (link := link_of(model.estimator_)) not in (IDENTITY, LOGIT):
        found["link"] = link.name
    found |= getattr(model, "study_", {})
    found |= {"columns": _columns(model), "comparison": model.comparison_}
    if effects.is_linear(model):
        frame = effects.as_frame(model, _SHOWN_COEFFICIENTS)
        if model.n_classes_:
            frame["class"] = class_names(frame["class"].to_numpy())
        found["coefficients"] = frame[frame["standardised"] != 0].to_dict("records")
    return found | {"giveaways": model.giveaways_, "notes": model.notes_}


def best_of_each(found: Account) -> list[Account]:
    """Return each model's best candidate, the best first."""
    sign = 1 if METRICS[found["metric"]].is_share or found["metric"] == "r2" else -1
    best = dict[str, Any]()
    for each in sorted(found["comparison"], key=lambda each: -sign * (each["score"] or 0)):
        best.setdefault(each["model"], each)
    return list(best.values())


def _columns(model: TableModel) -> list[dict[str, str]]:
    details: dict[str, list[str]] = {}
    for term in model.encoders_:
        for column in term.columns:
            details.setdefault(column, []).extend(term.details())
    return [
        {"name": name, "kind": kind, "detail": ", ".join(details.get(name, [reason]))}
        for name, kind, reason in model.columns_
    ]


def _of_estimator(model: BaseEstimator) -> Account:
    found: Account = {"task": "classification" if is_classifier(model) else "regression"}
    found |= {"model": type(model).__name__, "settings": changed_params(model)}
    if isinstance(getattr(model, "classes_", None), np.ndarray):
        found["classes"] = class_names(model.classes_)
    if isinstance(model, BaseLinearModel):
        coef = np.atleast_2d(model._dense_coef())
        names = getattr(model, "feature_names_in_", np.arange(1, coef.shape[1] + 1))
        order = np.argsort(-np.abs(coef).ravel(), kind="stable")[:_SHOWN_COEFFICIENTS]
        found["coefficients"] = [
            {"term": str(names[j]), "coefficient": float(coef[k, j])}
            | ({"class": found["classes"][k - len(coef)]} if "classes" in found else {})
            for k, j in zip(*np.divmod(order, coef.shape[1]), strict=True)
        ]
    return found
