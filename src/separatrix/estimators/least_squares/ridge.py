"""Ordinary least squares and ridge, for numbers and for classes."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh
from sklearn.utils._param_validation import StrOptions

from separatrix.design import Design, make_design
from separatrix.estimators.base.constraints import CONSTRAINTS
from separatrix.estimators.base.labels import (
    check_labels,
    check_outputs,
    check_regression,
    check_weights,
    is_flat,
    is_indicator,
)
from separatrix.estimators.base.linear_classifier import LinearClassifier
from separatrix.estimators.base.linear_model import one_vs_rest
from separatrix.estimators.base.linear_regressor import (
    MultiTargetRegressor,
    squares_problem,
    store_plane,
)
from separatrix.estimators.base.monitor import warn_unconverged, why_short
from separatrix.estimators.base.partitioned import partitioned_classes, partitioned_numbers
from separatrix.estimators.base.validation import (
    AT_LEAST_ONE,
    CLASS_WEIGHT,
    N_JOBS,
    NOT_NEGATIVE,
    check_features,
    check_parameters,
    checked_design,
    keeping_last_fit,
    refuse_values,
)
from separatrix.estimators.base.weightless import silenced
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.backends import is_partitioned_input
from separatrix.runtime.memory import notes, recall
from separatrix.runtime.threads import own_threads
from separatrix.solvers.dispatch.squares import least_squares
from separatrix.solvers.problem import Stopping, worst
from separatrix.solvers.quadratic.direct import Fit

_SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}
_MAX_ITER = 1000
_SHARED = {
    "fit_intercept": ["boolean"],
    "copy_X": ["boolean"],
    "tol": [NOT_NEGATIVE],
    "positive": ["boolean"],
    "n_jobs": N_JOBS,
}
_RIDGE = _SHARED | {
    "alpha": [NOT_NEGATIVE, "array-like"],
    "max_iter": [None, AT_LEAST_ONE],
    "solver": [StrOptions(_SOLVERS)],
    "random_state": ["random_state"],
}


def _solve(model: Any, X: Any, rows: tuple[Any, ...], alpha: Any) -> tuple[Fit, Floats | None]:
    """`rows` are as `prepare_squares` gives them. Targets with the same `alpha` share work."""
    design, y, weights, level = rows
    alphas = np.ravel(np.asarray(alpha, np.float64))
    if len(alphas) not in (1, len(level)) or not 0 <= alphas.min() <= alphas.max() < np.inf:
        raise ValueError(
            f"alpha must be finite and not negative: one number, or one for each of the "
            f"{len(level)} targets; got {alpha!r}."
        )
    stopping = Stopping(float(model.tol), getattr(model, "max_iter", None) or _MAX_ITER)
    raw, certificates = np.empty((design.width, len(level))), []
    for value in dict.fromkeys(alphas.tolist()):
        own = slice(None) if len(alphas) == 1 else alphas == value
        targets = y if len(alphas) == 1 else y[:, own]
        try:
            fit, spread = least_squares(
                squares_problem(model, design, targets, weights, 0.0, value), stopping
            )
        except FloatingPointError:
            refuse_values(model, X)
        raw[:, own] = fit.coef
        certificates.append(fit.certificate)
    raw[-1] += level
    model.certificate_, model.feature_means_ = worst(certificates), design.means(weights)()
    return fit._replace(coef=raw), spread


def prepare_squares(
    model: Any, X: Any, y: Floats, weights: Floats
) -> tuple[Design, Floats, Floats, Floats]:
    """Of the rows that have weight: the design, targets less a level, weights, and that level."""
    intercept = bool(model.fit_intercept)
    kept = notes(prepare_squares, X, y, weights, intercept)
    if not kept:
        y = y.reshape(len(y), -1)
        if weights.all():
            design = make_design(X, intercept, intercept)  # the solver's pass checks the values
        else:
            design, rows = checked_design(model, X, weights, intercept, intercept)
            y, weights = y[rows], weights[rows]
        level = y[0] * intercept  # spares the sums a large offset
        level *= np.abs(level) > 1e3 * np.abs(y[:64] - level).max(axis=0)
        kept["parts"] = design, y - level if level.any() else y, weights, level
    return kept["parts"]


def _class_targets(y: Any, n_rows: int, sample_weight: Any, class_weight: Any) -> tuple[Any, ...]:
    """The classes, a column of -1 and +1 for each, the weights, and which classes have weight.

    The last is None if y has several labels a row.
    """
    table = check_outputs(y, n_rows)
    if not is_indicator(table):
        labels = check_labels(table, n_rows, sample_weight, class_weight)
        signs = np.column_stack(one_vs_rest(labels.codes, len(labels.classes)))
        return labels.classes, signs, labels.weights, labels.has_weight
    if class_weight is not None:
        raise ValueError("class_weight is not supported with several labels a row.")
    return np.arange(table.shape[1]), 2.0 * table - 1, check_weights(sample_weight, n_rows), None


def _fit_numbers(model: Any, X: Any, y: Any, weights: Any, alpha: Any) -> tuple[Fit, Floats | None]:
    if is_partitioned_input(X):
        rows = partitioned_numbers(model, X, y, weights)
    else:
        X = check_features(model, X, fitting=True)
        y, weights = recall(check_regression, y, weights, X.shape[0])
        rows = prepare_squares(model, X, y, weights)
    fit, spread = _solve(model, X, rows, alpha)
    store_plane(model, fit.coef, is_flat=is_flat(y))
    return fit, spread


def _warn_if_short(model: Any) -> None:
    if not model.certificate_.converged:
        most = getattr(model, "max_iter", None) or _MAX_ITER
        warn_unconverged(model, why_short(model.certificate_, model.tol, most, "raise the penalty"))


class LinearRegression(MultiTargetRegressor):
    """Ordinary least squares, accurate in any units and however collinear the columns.

    Where several fits are equally good, it gives the one whose coefficients have the least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    tol : float, default=1e-10
        The largest relative gap, where X is too large to factorise or `positive` is set.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        Of the centred X, judged on scaled columns. Only where X is factorised.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Of the centred X, to about 1e-8 of the largest. Only where X is dense and factorised.
    certificate_ : Certificate
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from separatrix import LinearRegression
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 5, 9])  # two equal columns
    >>> model.coef_.round(9).tolist(), model.rank_
    ([2.0, 2.0], 1)
    """

    _parameter_constraints: ClassVar = _SHARED

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-10,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. y has shape (n_samples,) or (n_samples, n_targets)."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            fit, spread = _fit_numbers(self, X, y, sample_weight, 0.0)
            for name in ("rank_", "singular_"):
                self.__dict__.pop(name, None)
            if spread is not None:
                self.rank_ = max(0, self.n_features_in_ - fit.redundant)
            if spread is not None and not sparse.issparse(X):
                self.singular_ = np.sqrt(eigvalsh(spread, check_finite=False)[::-1].clip(0))
                self.singular_[self.rank_ :] = 0
        _warn_if_short(self)
        return self


class Ridge(MultiTargetRegressor):
    """Least squares with an L2 penalty.

    Minimises ``sum(weight * error^2) + alpha * sum(penalty_weights * coef^2)``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept, copy_X, tol, positive, n_jobs
        As for `LinearRegression`.
    max_iter : int, default=None
        The most steps, where X is too large to factorise or there are bounds. None is 1000.
    solver, random_state
        Checked and accepted. They never change the answer.
    penalty_weights, bounds, offset
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_, intercept_, certificate_, n_features_in_, feature_names_in_
        As for `LinearRegression`.
    n_iter_ : ndarray of shape (n_targets,)
    solver_ : str
        The algorithm that was chosen.

    Examples
    --------
    >>> from separatrix import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [-1, 1]).coef_.round(9).tolist()
    [0.5]
    """

    _parameter_constraints: ClassVar = _RIDGE | CONSTRAINTS

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.penalty_weights = penalty_weights
        self.bounds = bounds
        self.offset = offset
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. y has shape (n_samples,) or (n_samples, n_targets)."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            _fit_numbers(self, X, y, sample_weight, self.alpha)
        if np.ndim(self.coef_) == 2 and len(self.coef_) == 1:
            self.coef_ = self.coef_[0]  # as scikit-learn's Ridge has it
        _note_solver(self)
        _warn_if_short(self)
        return self


def _note_solver(model: Any) -> None:
    model.solver_ = model.certificate_.solver
    model.n_iter_ = np.full(len(np.atleast_2d(model.coef_)), model.certificate_.iterations)


class RidgeClassifier(LinearClassifier):
    """A classifier by ridge regression on targets of -1 and +1, one for each class.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state, n_jobs
        As for `Ridge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_features,) for two classes, else (n_classes, n_features)
    intercept_, certificate_, n_iter_, solver_, n_features_in_, feature_names_in_
        As for `Ridge`.

    Examples
    --------
    >>> from separatrix import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], list("aabb")).predict([[2], [3]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: ClassVar = _RIDGE | {"class_weight": CLASS_WEIGHT}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. y holds labels, or a column of zeros and ones for each of several labels."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            if is_partitioned_input(X):
                design, labels = partitioned_classes(
                    self, X, y, sample_weight, bool(self.fit_intercept)
                )
                classes, has_weight = labels.classes, labels.has_weight
                signs = one_vs_rest(labels.codes, len(classes))
                rows = design, np.column_stack(signs), labels.weights, np.zeros(len(signs))
            else:
                X = check_features(self, X, fitting=True)
                classes, targets, weights, has_weight = recall(
                    _class_targets, y, X.shape[0], sample_weight, self.class_weight
                )
                rows = prepare_squares(self, X, targets, weights)  # type: ignore[assignment]
            store_plane(self, _solve(self, X, rows, self.alpha)[0].coef, is_flat=False)
        self.classes_, self._is_multilabel = classes, has_weight is None
        if has_weight is not None and not has_weight.all():
            intercept = np.broadcast_to(self.intercept_, len(self.coef_))
            self.coef_, self.intercept_ = silenced(self.coef_, intercept, has_weight)
        self.coef_ = self.coef_[0] if len(self.coef_) == 1 else self.coef_
        _note_solver(self)
        _warn_if_short(self)
        return self

    def predict(self, X: Any) -> Array:
        """The class with the best score; or, with several labels, each that scores above 0."""
        if getattr(self, "_is_multilabel", False):
            return (self._scores(X) > 0).astype(np.int64)
        return super().predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
