"""An account is all that there is to say of a fitted model, as JSON would hold it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from separatrix._compat.sklearn import changed_params
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.io.kinds import EXPOSURE
from separatrix.io.spelling import amount
from separatrix.objective.family import IDENTITY, LOGIT
from separatrix.tabular import effects
from separatrix.tabular.candidates import ADDITIVE
from separatrix.tabular.descriptions import describe, main_output
from separatrix.tabular.estimands import estimand_of
from separatrix.tabular.links import link_of, offset_of
from separatrix.tabular.metrics import METRICS
from separatrix.tabular.model import TableModel
from separatrix.tabular.shapes import is_additive, labels_of, scored_classes, shapes_of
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
    if choice := _choice(model):
        found["choice"] = choice
    if is_additive(model):
        found |= _of_additive(model)
    elif effects.is_linear(model):
        frame = effects.as_frame(model, _SHOWN_COEFFICIENTS)
        if model.n_classes_:
            frame["class"] = class_names(frame["class"].to_numpy())
        found["coefficients"] = frame[frame["standardised"] != 0].to_dict("records")
    return found | {"giveaways": model.giveaways_, "notes": model.notes_}


def has_kept_lines(model: BaseEstimator) -> bool:
    """Return whether a `TableModel` tried an additive model, and chose straight lines."""
    tried = {each["model"] for each in getattr(model, "comparison_", ())}
    return ADDITIVE in tried and model.model_ != ADDITIVE


def _choice(model: TableModel) -> str:
    """Return what a reader needs to be told, where the scores alone do not explain the choice."""
    if has_kept_lines(model):
        return "Straight lines are kept, because curves and pairs did no better within error."
    is_short = all(each["error"] is None for each in model.comparison_)
    if is_short and is_additive(model) and model.comparison_[0]["model"] != ADDITIVE:
        return "One fold was enough to show that curves and pairs beat straight lines."
    return ""


def _of_additive(model: BaseEstimator) -> Account:
    """Return every term in words, and as coefficients the main terms' lowest and highest."""
    shapes, link = shapes_of(model, missing_times=True), link_of(model.estimator_).name
    classes = [class_names(model.classes_)[k] for k in scored_classes(model)]
    terms, wanted = list[Account](), list[Account]()
    for shape in shapes:
        output = main_output(shape)
        told = describe(shape, output, link, shapes[0].importance)
        about = {"class": classes[output]} if classes else {}
        terms.append(
            {"term": shape.name, "kind": shape.kind, "columns": list(shape.term.columns)}
            | about
            | {"importance": shape.importance, "description": told.text}
        )
        if len(wanted) < _SHOWN_COEFFICIENTS:
            sizes = shape.heights[output].ravel() * np.sqrt(shape.shares.ravel())
            ends, labels = told.ends or (sizes.argmin(), sizes.argmax()), labels_of(shape)
            wanted += [{"term": labels[k]} | about for k in dict.fromkeys(ends)]
    frame = effects.heights_as_frame(model)
    if classes:
        frame["class"] = class_names(frame["class"].to_numpy())
    frame = pd.DataFrame(wanted).merge(frame)[:_SHOWN_COEFFICIENTS]
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    family = {} if classes else {"family": model.estimator_.family_}
    return family | {"terms": terms, "coefficients": rows}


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
    if is_additive(model):
        found |= _meaning(model.estimator_) | _of_additive(model)
        if (offset := offset_of(model.estimator_)) is not None:
            found["exposure"] = model.terms_[offset].column
    elif isinstance(model, BaseLinearModel):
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
