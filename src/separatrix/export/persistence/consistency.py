"""Checks that a loaded model's parts fit together.

A checksum shows that a file is as it was written, not that it was written rightly. Compiled code
trusts sizes, and a mismatch elsewhere would give wrong answers, or errors that hide their cause.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.svm.kernel_machine import KernelMachine
from separatrix.export.persistence.migrations import FIRST_WORDS
from separatrix.model_selection.grid import GridSearchCV
from separatrix.solvers.problem import Certificate


def require(is_sound: object, part: str) -> None:
    if not is_sound:
        raise ValueError(f"its {part} does not fit the rest")


def require_numbers(
    values: ArrayLike | sparse.csr_array, part: str, *shapes: tuple[int, ...]
) -> None:
    """Require finite numbers in one of these shapes."""
    cells = np.asarray(
        values.data if isinstance(values, sparse.sparray | sparse.spmatrix) else values
    )
    is_finite = cells.dtype.kind in "biuf" and np.isfinite(cells).all()
    require(is_finite and np.shape(values) in shapes, part)


def require_indices(indices: ArrayLike, count: int, part: str, least: int = 0) -> None:
    """Require whole numbers from `least` up to, and short of, `count`."""
    indices = np.asarray(indices)
    is_whole = indices.dtype.kind in "iu" or not indices.size
    require(is_whole and ((least <= indices) & (indices < count)).all(), part)


def check_fitted(model: BaseEstimator) -> None:
    """Check the public attributes of any fitted estimator."""
    if isinstance(model, GridSearchCV):
        if model.refit:
            check_is_fitted(model.best_estimator_)
            require_indices(model.best_index_, len(model.cv_results_["params"]), "best_index_")
        return
    width, state = model.n_features_in_, vars(model)
    require(type(width) is int and width >= 0, "n_features_in_")
    require(np.shape(state.get("feature_names_in_", range(width))) == (width,), "feature_names_in_")
    require_numbers(state.get("feature_means_", np.zeros(width)), "feature_means_", (width,))
    require(isinstance(state.get("certificate_"), Certificate | None), "certificate_")
    if is_classifier(model):
        for classes in model.classes_ if isinstance(model.classes_, list) else [model.classes_]:
            require(classes.ndim == 1 and len(set(classes.tolist())) == len(classes), "classes_")
            if type(model).__name__ not in ("TableModel", "Hyperplane"):
                require((classes[:-1] < classes[1:]).all(), "classes_")
    if isinstance(model, LinearModel):
        _check_coefficients(model)
    elif isinstance(model, KernelMachine):
        _check_machine(model)


def _check_coefficients(model: BaseEstimator) -> None:
    width, outputs = model.n_features_in_, model.coef_.shape[0] if model.coef_.ndim == 2 else 1
    require_numbers(model.coef_, "coef_", (width,), (outputs, width))
    require_numbers(model.intercept_, "intercept_", (), (outputs,))
    if is_classifier(model):
        is_pair = outputs == 1 and not getattr(model, "_is_multilabel", False)
        require(len(model.classes_) == (2 if is_pair else outputs), "classes_")
        require(outputs != 2 or getattr(model, "_is_multilabel", False), "coef_")


def _check_machine(model: BaseEstimator) -> None:
    rivals, count = len(getattr(model, "classes_", (0, 1))) - 1, len(model.support_)
    pairs, width = rivals * (rivals + 1) // 2, model.n_features_in_
    require_numbers(model.dual_coef_, "dual_coef_", (rivals, count))
    require_numbers(model.intercept_, "intercept_", (pairs,))
    require_indices(model.n_support_, count + 1, "n_support_")
    require(model.n_support_.shape == (rivals + is_classifier(model),), "n_support_")
    require(model.n_support_.sum() == count, "n_support_")
    require_indices(model.support_, model.shape_fit_[0], "support_")
    if model.kernel == "precomputed":
        require(model.shape_fit_[0] == width, "shape_fit_")
    else:
        require_numbers(model.support_vectors_, "support_vectors_", (count, width))
    if is_classifier(model):
        require_numbers(np.array([model.probA_, model.probB_]), "calibration", (2, 0), (2, pairs))


def check_table_model(model: BaseEstimator) -> None:
    """Check a table model's terms, calibration and estimator against one another."""
    from separatrix.io.notation import Notation
    from separatrix.io.words import UNICODE_WORDS, WordRule

    names, n_classes = [kind.name for kind in model.columns_], model.n_classes_
    for term in model.encoders_:
        part = f"encoder of {term.name!r}"
        require(all(column in names for column in term.columns) and term.is_consistent(), part)
        # A pattern of the file's own choosing could take forever to match.
        rules = [field for field in vars(term).values() if isinstance(field, WordRule)]
        require(all(rule in (UNICODE_WORDS, FIRST_WORDS) for rule in rules), part)
    width, inner = sum(term.width for term in model.encoders_), model.estimator_
    require(width == inner.n_features_in_, "estimator_")
    require_numbers(np.array([model.means_, model.spreads_]), "means_", (2, width))
    require(type(model.notation_) is Notation and model.n_rows_ > 0, "n_rows_")
    require_numbers(model.link_.slope, "link_", ())
    require_numbers(model.link_.offsets, "link_", (1,), (n_classes,) if n_classes > 2 else (1,))
    require((model.task_ == "classification") == (n_classes > 1) == is_classifier(inner), "task_")
    require_indices(getattr(inner, "classes_", ()), n_classes, "classes_")
    require(type(model.positive_) is int and model.positive_ in (0, 1), "positive_")
    require(
        model.threshold_ is None or (n_classes == 2 and isinstance(model.threshold_, float)),
        "threshold_",
    )
