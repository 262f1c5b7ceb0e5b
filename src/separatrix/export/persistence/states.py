"""This module says what the model file holds of each estimator, and rebuilds and checks the rest.

The file holds the parameters, the public fitted attributes, which scikit-learn's interface keeps
stable, and the few extras named here. No private name reaches the file, so those may change.

A checksum shows that a file is as it was written, not that it was written rightly. Compiled code
trusts sizes, and a mismatch elsewhere would give wrong answers, or errors that hide their cause.
"""

import math
import re
from itertools import starmap
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from separatrix._compat.sklearn_search import search_scorers
from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.cells import column_names
from separatrix.estimators.additive.fitted import BasisModel, FamilyName
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.estimators.base.validation import check_parameters, is_in_range
from separatrix.estimators.least_squares.ridge import MultiLabelClassifier
from separatrix.estimators.neighbors.base import NeighborsEstimator
from separatrix.estimators.neighbors.distances import check_distances, make_search
from separatrix.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from separatrix.estimators.svm.kernel_machine import KernelMachine
from separatrix.estimators.svm.one_class import OneClassSVM
from separatrix.export.persistence.migrations import FIRST_WORDS
from separatrix.model_selection.grid import GridSearchCV
from separatrix.runtime.arrays import Floats, Matrix
from separatrix.solvers.problem import Certificate
from separatrix.solvers.sgd.state import State
from separatrix.terms.base import Term, by_term
from separatrix.terms.curves import CurveTerm
from separatrix.terms.exposure import ExposureTerm
from separatrix.terms.layout import Layout, key_of
from separatrix.terms.levels import LevelTerm
from separatrix.terms.numbers import NumberTerm
from separatrix.terms.pairs import Axis, PairTerm

_FITTED = re.compile(r"[A-Za-z](\w*[A-Za-z0-9])?_")


def fitted_of(model: BaseEstimator) -> dict[str, Any]:
    return {k: v for k, v in vars(model).items() if _FITTED.fullmatch(k) and k != "scorer_"}


def extras_of(model: BaseEstimator) -> dict[str, Any]:
    if isinstance(model, KernelMachine):
        return {"gamma": model._gamma, "coef": model._coef}
    if isinstance(model, NeighborsEstimator):
        targets = model._codes if is_classifier(model) else getattr(model, "_y", None)
        return {"rows": model._search.X, "targets": targets}
    if isinstance(model, MultiLabelClassifier):
        return {"is_multilabel": model._is_multilabel}
    if hasattr(model, "_states"):
        return {"optimiser": [state._asdict() for state in model._states]}
    return {}


def restore(model: BaseEstimator, fitted: dict[str, Any], extras: dict[str, Any]) -> None:
    """Set the attributes, and raise if they do not fit together."""
    _require(all(map(_FITTED.fullmatch, fitted)), "list of attributes")
    vars(model).update(fitted)
    if not fitted:
        return
    if isinstance(model, MultiLabelClassifier):
        model._is_multilabel = extras["is_multilabel"]
    _check_fitted(model)
    if isinstance(model, KernelMachine):
        _restore_machine(model, extras)
    elif isinstance(model, NeighborsEstimator):
        _restore_neighbours(model, extras)
    elif isinstance(model, GridSearchCV):
        model.scorer_ = search_scorers(model)
    elif type(model).__name__ == "TableModel":
        _check_table_model(model)
    elif isinstance(model, AdditiveModel):
        _check_additive_model(model)
    elif "optimiser" in extras:
        model._states = [State(**each) for each in extras["optimiser"]]
        _require(len(model._states) == len(np.atleast_1d(model.intercept_)), "optimiser")
        for state in model._states:
            kind = (len(each) > 0 for each in state[1:4])
            blank = State.start(np.zeros(model.n_features_in_), 0.0, *kind)
            _require([each.shape for each in state] == [each.shape for each in blank], "optimiser")


def _restore_machine(model: BaseEstimator, extras: dict[str, Any]) -> None:
    check_parameters(model)
    _require_numbers(extras["gamma"], "gamma", ())
    if model.kernel == "linear" or extras["coef"] is not None:
        _require_numbers(extras["coef"], "coef", (len(model.intercept_), model.n_features_in_))
    table = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    model._prepare_to_predict(float(extras["gamma"]), table, extras["coef"])


def _restore_neighbours(model: BaseEstimator, extras: dict[str, Any]) -> None:
    check_parameters(model)
    rows, targets, count = extras["rows"], extras["targets"], model.n_samples_fit_
    _require(rows.shape == (count, model.n_features_in_) and rows.dtype == np.float64, "rows")
    _require(model.metric == "nan_euclidean" or is_in_range(rows), "rows")
    is_whole = model.effective_metric_params_.keys() >= {"p", "w"}
    _require(model.effective_metric_ != "minkowski" or is_whole, "metric")
    if (weights := model.effective_metric_params_.get("w")) is not None:
        _require_numbers(weights, "metric", (model.n_features_in_,))
    if isinstance(model, KNeighborsClassifier):
        listed = model.classes_ if model.outputs_2d_ else [model.classes_]
        _require(np.shape(targets) == (len(listed), count), "targets")
        for codes, classes in zip(targets, listed, strict=True):
            _require_indices(codes, len(classes), "targets")
        model._codes = targets
    elif isinstance(model, KNeighborsRegressor):
        _require_numbers(targets, "targets", (count,), (count, *targets.shape[1:2]))
        model._y = targets
    if model.effective_metric_ == "precomputed":
        check_distances(rows)
    model._search = make_search(rows, model.effective_metric_, model.effective_metric_params_)


def _require(is_sound: object, part: str) -> None:
    if not is_sound:
        raise ValueError(f"its {part} does not fit the rest")


def _require_numbers(values: Matrix, part: str, *shapes: tuple[int, ...]) -> None:
    """Require finite numbers in one of these shapes."""
    cells = np.asarray(values.data if sparse.issparse(values) else values)
    is_finite = cells.dtype.kind in "biuf" and np.isfinite(cells).all()
    _require(is_finite and np.shape(values) in shapes, part)


def _require_indices(indices: ArrayLike, count: int, part: str, least: int = 0) -> None:
    """Require whole numbers from `least` up to, and short of, `count`."""
    indices = np.asarray(indices)
    is_whole = indices.dtype.kind in "iu" or not indices.size
    _require(is_whole and ((least <= indices) & (indices < count)).all(), part)


def _check_fitted(model: BaseEstimator) -> None:
    """Check the public attributes of any fitted estimator."""
    if isinstance(model, GridSearchCV):
        if model.refit:
            check_is_fitted(model.best_estimator_)
            _require_indices(model.best_index_, len(model.cv_results_["params"]), "best_index_")
        return
    width, state = model.n_features_in_, vars(model)
    _require(type(width) is int and width >= 0, "n_features_in_")
    _require(
        np.shape(state.get("feature_names_in_", range(width))) == (width,), "feature_names_in_"
    )
    _require_numbers(state.get("feature_means_", np.zeros(width)), "feature_means_", (width,))
    _require(isinstance(state.get("certificate_"), Certificate | None), "certificate_")
    if is_classifier(model):
        for classes in model.classes_ if isinstance(model.classes_, list) else [model.classes_]:
            _require(classes.ndim == 1 and len(set(classes.tolist())) == len(classes), "classes_")
            if type(model).__name__ not in ("TableModel", "Hyperplane"):
                _require((classes[:-1] < classes[1:]).all(), "classes_")
    if isinstance(model, BaseLinearModel):
        _check_coefficients(model)
    elif isinstance(model, KernelMachine):
        _check_machine(model)


def _check_coefficients(model: BaseEstimator) -> None:
    width, outputs = model.n_features_in_, model.coef_.shape[0] if model.coef_.ndim == 2 else 1
    _require_numbers(model.coef_, "coef_", (width,), (outputs, width))
    _require_numbers(model.intercept_, "intercept_", (), (outputs,))
    if is_classifier(model):
        is_pair = outputs == 1 and not getattr(model, "_is_multilabel", False)
        _require(len(model.classes_) == (2 if is_pair else outputs), "classes_")
        _require(outputs != 2 or getattr(model, "_is_multilabel", False), "coef_")


def _check_machine(model: BaseEstimator) -> None:
    rivals, count = len(getattr(model, "classes_", (0, 1))) - 1, len(model.support_)
    pairs, width = rivals * (rivals + 1) // 2, model.n_features_in_
    _require_numbers(model.dual_coef_, "dual_coef_", (rivals, count))
    _require_numbers(model.intercept_, "intercept_", (pairs,))
    _require_indices(model.n_support_, count + 1, "n_support_")
    _require(model.n_support_.shape == (rivals + is_classifier(model),), "n_support_")
    _require(model.n_support_.sum() == count, "n_support_")
    _require_indices(model.support_, model.shape_fit_[0], "support_")
    if model.kernel == "precomputed":
        _require(model.shape_fit_[0] == width, "shape_fit_")
    else:
        _require_numbers(model.support_vectors_, "support_vectors_", (count, width))
    if is_classifier(model):
        _require_numbers(np.array([model.probA_, model.probB_]), "calibration", (2, 0), (2, pairs))
    if isinstance(model, OneClassSVM):
        _require(np.array_equal(model.offset_, -model.intercept_), "offset_")


def _check_terms(terms: list[Term], names: list[str], inner: BaseEstimator) -> None:
    """Check terms against the model's columns, and the estimator that takes their features."""
    for term in terms:
        _require(isinstance(term, Term) and _has_declared_types(term), "list of terms")
        _require(term.is_consistent() and {*term.columns} <= {*names}, f"encoder of {term.name!r}")
    _require(sum(term.width for term in terms) == inner.n_features_in_, "estimator_")
    if isinstance(inner, BasisModel):
        _check_layout(Layout(terms), inner)


def _has_declared_types(record: object) -> bool:
    """Return whether a term's flags, texts and arrays are such, as are those of its own parts."""
    for name, kind in get_type_hints(type(record)).items():
        value = getattr(record, name)
        if kind in (bool, str) and type(value) is not kind:
            return False
        if kind == Floats and not (value.dtype == np.float64 and _has_finite_range(value)):
            return False
        if isinstance(value, Term | Axis) and not _has_declared_types(value):
            return False
    return True


def _has_finite_range(values: Floats) -> bool:
    return math.isfinite(float(values.max(initial=0)) - float(values.min(initial=0)))


def _are_equal(first: object, second: object) -> bool:
    if isinstance(first, Term):
        fields = zip(vars(first).values(), vars(second).values(), strict=False)
        return type(first) is type(second) and all(starmap(_are_equal, fields))
    if isinstance(first, np.ndarray):
        return np.array_equal(first, np.asarray(second))
    return first == second


def _check_layout(layout: Layout, inner: BasisModel) -> None:
    """Check what predictions take for granted, though reasons and exports read it."""
    lines = {key_of(line): line for line in layout.lines}
    trends = {term.column for term in layout.plain if isinstance(term, NumberTerm)}
    coef = np.atleast_2d(inner.coef_)
    known = zip(by_term(layout.terms, coef.T), inner.shares_, inner.errors_, strict=True)
    for (term, own), shares, errors in known:
        part = f"encoder of {term.name!r}"
        if isinstance(term, PairTerm):
            copies = term.first.term, term.second.term
            _require(all(_are_equal(each, lines[key_of(each)]) for each in copies), part)
        elif isinstance(term, CurveTerm):
            _require(term.has_trend == (term.column in trends), part)
        elif isinstance(term, ExposureTerm):
            _require(term is layout.exposure and (own == 1).all(), part)
        count = term.n_positions if isinstance(term, CurveTerm | LevelTerm) else 0
        _require_numbers(shares, "shares_", (count,))
        _require_numbers(errors, "errors_", (len(coef), count))
    _require_numbers(inner.importances_, "importances_", (len(layout.terms),))
    _require_numbers([inner.feature_means_, inner.feature_spreads_], "means", (2, coef.shape[1]))
    _require_numbers(inner.degrees_of_freedom_, "degrees_of_freedom_", ())
    _require_limits(inner.limits_, inner, "limits_")
    if not is_classifier(inner):
        check_parameters(inner)
        _require(len(coef) == 1 and inner.family_ in get_args(FamilyName), "family_")


def _require_limits(limits: tuple[float, float], inner: BaseEstimator, part: str) -> None:
    """Require limits that leave some finite score, and that leave a classifier all of them."""
    low, high = limits
    _require(low <= high and low < math.inf and high > -math.inf, part)
    _require(not is_classifier(inner) or (low, high) == (-math.inf, math.inf), part)


def _check_additive_model(model: AdditiveModel) -> None:
    inner = model.estimator_
    is_own_kind = isinstance(inner, BasisModel) and is_classifier(inner) == is_classifier(model)
    _require(is_own_kind, "estimator_")
    _check_terms(model.terms_, column_names(model), inner)
    _require(not any(term.is_sparse for term in model.terms_), "list of terms")
    if is_classifier(model):
        _require_indices(inner.classes_, len(model.classes_), "classes_")


def _check_table_model(model: BaseEstimator) -> None:
    """Check a table model's terms, calibration and estimator against one another."""
    from separatrix.io.notation import Notation
    from separatrix.io.words import UNICODE_WORDS, WordRule

    inner, n_classes = model.estimator_, model.n_classes_
    _check_terms(model.encoders_, [kind.name for kind in model.columns_], inner)
    for term in model.encoders_:
        # A pattern of the file's own choosing could take forever to match.
        rules = [field for field in vars(term).values() if isinstance(field, WordRule)]
        is_known = all(rule in (UNICODE_WORDS, FIRST_WORDS) for rule in rules)
        _require(is_known, f"encoder of {term.name!r}")
    width = inner.n_features_in_
    _require_limits((model.link_.low, model.link_.high), inner, "link_")
    _require_numbers(np.array([model.means_, model.spreads_]), "means_", (2, width))
    _require(type(model.notation_) is Notation and model.n_rows_ > 0, "n_rows_")
    _require_numbers(model.link_.slope, "link_", ())
    _require_numbers(model.link_.offsets, "link_", (1,), (n_classes,) if n_classes > 2 else (1,))
    _require((model.task_ == "classification") == (n_classes > 1) == is_classifier(inner), "task_")
    _require_indices(getattr(inner, "classes_", ()), n_classes, "classes_")
    _require(type(model.positive_) is int and model.positive_ in (0, 1), "positive_")
    has_threshold = n_classes == 2 and isinstance(model.threshold_, float)
    _require(has_threshold or model.threshold_ is None, "threshold_")
