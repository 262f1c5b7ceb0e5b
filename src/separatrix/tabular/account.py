"""An account is all that there is to say of a fitted model, as JSON would hold it."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from separatrix._compat.sklearn import changed_params
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.io.kinds import EXPOSURE
from separatrix.io.spelling import amount
from separatrix.objective.family import IDENTITY, LOGIT
from separatrix.tabular import effects
from separatrix.tabular.estimands import estimand_of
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
    found |= _meaning(model.estimator_) | exposure_of(model)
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
    sign = 1 if METRICS[found["metric"]].is_higher_better else -1
    best = dict[str, Any]()
    for each in sorted(found["comparison"], key=lambda each: -sign * (each["score"] or 0)):
        best.setdefault(each["model"], each)
    return list(best.values())


def exposure_of(model: BaseEstimator) -> Account:
    """Return the part of an account that names the exposure's column, if the model has one."""
    names = [each.name for each in getattr(model, "columns_", ()) if each.kind == EXPOSURE]
    return {"exposure": names[0]} if names else {}


def _meaning(estimator: BaseEstimator) -> Account:
    """Return what the coefficients act on, unless that is the mean or the log-odds."""
    link, quantile = link_of(estimator), estimand_of(estimator).quantile
    found: Account = {} if link in (IDENTITY, LOGIT) else {"link": link.name}
    return found if quantile is None else found | {"quantile": quantile}


def overshoot_warning(found: Account) -> str:
    """Return what to tell of any predictions that were far above every target."""
    if not (far := found.get("overshoots")):
        return ""
    return (
        f"On {far['rows']:,} of the test rows it predicts far too much: up to "
        f"{amount(far['predicted'])}, where no true value passes {amount(far['true'])}. A log link "
        "magnifies a column's extreme values. Correct or cap those, or take the column's logarithm."
    )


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
    found |= {"model": type(model).__name__, "settings": changed_params(model)} | _meaning(model)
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
        for each in found["coefficients"] if found.get("link") == "log" else ():
            each["rate_ratio"] = float(effects.rate_ratios(each["coefficient"]))
    return found
