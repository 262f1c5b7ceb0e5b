"""Ordinary least squares and ridge, for numbers and for classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import eigvalsh
from sklearn.utils import Tags

from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import Column, Constrained
from separatrix.estimators.base.labels import (
    check_labels,
    check_outputs,
    check_weights,
    is_indicator,
)
from separatrix.estimators.base.linear_model import (
    LinearClassifier,
    MultiTargetRegressor,
    one_vs_rest,
)
from separatrix.estimators.base.partitioned import partitioned_classes
from separatrix.estimators.base.path import Given
from separatrix.estimators.base.validation import AT_LEAST_ONE, check_features, refuse_values
from separatrix.estimators.base.weightless import suppress_weightless
from separatrix.estimators.least_squares.base import SquaresModel, Training
from separatrix.runtime.arrays import Array, Floats, MatrixLike
from separatrix.runtime.backends import is_partitioned_input
from separatrix.solvers.dispatch.squares import least_squares
from separatrix.solvers.problem import Certificate, worst
from separatrix.solvers.quadratic.direct import Fit
from separatrix.solvers.quadratic.products import Products

Solver = Literal["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]


@param.define
class _Factorising(SquaresModel):
    """Least squares under an L2 penalty, or none, by factorising where that is affordable."""

    tol: param.NonNegative = 1e-10

    def _solve(self, training: Training, alpha: ArrayLike) -> Fit:
        """Set the coefficients and the certificate. Targets with the same alpha share work."""
        whole, n_targets = training.problem, len(training.offsets)
        alphas = np.ravel(np.asarray(alpha, np.float64))
        if len(alphas) not in (1, n_targets) or not 0 <= alphas.min() <= alphas.max() < np.inf:
            raise ValueError(
                f"alpha must be finite and not negative: one number, or one for each of the "
                f"{n_targets} targets; got {alpha!r}."
            )
        raw, certificates = np.empty((whole.design.width, n_targets)), []
        for value in dict.fromkeys(alphas.tolist()):
            problem = replace(whole, penalty=whole.penalty.scaled(value))
            own = slice(None) if len(alphas) == 1 else alphas == value
            products = training.products
            if len(alphas) > 1:
                problem = replace(problem, y=whole.y[:, own])
                products = Products(problem)
            try:
                fit = least_squares(problem, self._stopping(), products)
            except FloatingPointError:
                refuse_values(self, training.X)
            raw[:, own] = fit.coef
            certificates.append(fit.certificate)
        self._store(training, raw, worst(certificates))
        return fit


@param.define
class LinearRegression(MultiTargetRegressor, _Factorising):
    """Ordinary least squares, accurate in any units and however collinear the columns.

    Where several fits are equally good, it gives the one whose coefficients have the least norm.

    Parameters
    ----------
    tol : float, default=1e-10
        The largest relative gap, where X is too large to factorise or `positive` is set.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X, judged on scaled columns. Only where X is factorised.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The centred X's singular values, to about 1e-8 of the largest. Only where X is dense and
        factorised.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import LinearRegression
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 5, 9])  # two equal columns
    >>> model.coef_.round(9).tolist(), model.rank_
    ([2.0, 2.0], 1)
    """

    offset: Column = None

    def _fit(self, training: Training, state: object) -> None:
        fit = self._solve(training, 0.0)
        for name in ("rank_", "singular_"):
            self.__dict__.pop(name, None)
        if fit.spread is not None:
            self.rank_ = max(0, self.n_features_in_ - fit.redundant)
        if fit.spread is not None and not sparse.issparse(training.X):
            self.singular_ = np.sqrt(eigvalsh(fit.spread, check_finite=False)[::-1].clip(0))
            self.singular_[self.rank_ :] = 0
        self._warn_if_short(self.certificate_, "raise the penalty")


@param.define
class _Ridge(_Factorising):
    alpha: param.NonNegative | param.Array = param.field(default=1.0, kw_only=False)
    max_iter: Annotated[int | None, None, AT_LEAST_ONE] = None
    solver: Solver = "auto"
    random_state: param.RandomState = None

    def _fit(self, training: Training, state: object) -> None:
        self._solve(training, self.alpha)
        self.solver_ = self.certificate_.solver
        self.n_iter_ = np.full(len(training.offsets), self.certificate_.iterations)
        if np.ndim(self.coef_) == 2 and len(self.coef_) == 1:
            self.coef_ = self.coef_[0]  # This is scikit-learn's shape.
        self._warn_if_short(self.certificate_, "raise the penalty")


@param.define
class Ridge(MultiTargetRegressor, _Ridge, Constrained):
    """Least squares with an L2 penalty.

    Minimises ``sum(weight * error^2) + alpha * sum(penalty_weights * coef^2)``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The strength of the penalty.
    max_iter : int, default=None
        The most steps, where X is too large to factorise or there are bounds. None is 1000.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer: the algorithm follows from the data.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    tol : float, default=1e-10
        The largest relative gap, where X is too large to factorise or coefficients are bounded.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit. A dict goes by position
        or name, as in ``{"debt": (0, None)}``.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, and not penalised.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
    solver_ : str
        The algorithm that was chosen.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [-1, 1]).coef_.round(9).tolist()
    [0.5]
    """


class MultiLabelClassifier(LinearClassifier):
    """A linear classifier whose rows may each have several labels."""

    _is_multilabel: bool

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's best class; or, with several labels, each that scores above 0."""
        if getattr(self, "_is_multilabel", False):
            return (self._scores(X) > 0).astype(np.int64)
        return super().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@param.define
class RidgeClassifier(MultiLabelClassifier, _Ridge):
    """A classifier by ridge regression on targets of -1 and +1, one for each class.

    y holds labels, or a column of zeros and ones for each of several labels.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The strength of the penalty.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    max_iter : int, default=None
        The most steps, where X is too large to factorise or there are bounds. None is 1000.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer: the algorithm follows from the data.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    tol : float, default=1e-10
        The largest relative gap, where X is too large to factorise or coefficients are bounded.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    copy_X : bool, default=True
        Checked and accepted. X is never modified.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_features,) for two classes, else (n_classes, n_features)
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
        The algorithm that was chosen.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], list("aabb")).predict([[2], [3]]).tolist()
    ['a', 'b']
    """

    class_weight: param.ClassWeight = None

    def _prepare(self, given: Given) -> Training:
        X, y, sample_weight, *_ = given
        if is_partitioned_input(X):
            design, labels = partitioned_classes(self, given, bool(self.fit_intercept))
            signs = one_vs_rest(labels.codes, len(labels.classes))
            rows = design, np.column_stack(signs), labels.weights, np.zeros(len(signs))
            return self._training(X, *rows)._replace(labels=labels)
        checked = check_features(self, X, fitting=True)
        table = check_outputs(y, checked.shape[0])
        if not is_indicator(table):
            labels = check_labels(table, len(table), sample_weight, self.class_weight)
            targets = np.column_stack(one_vs_rest(labels.codes, len(labels.classes)))
            return self._in_memory(checked, targets, labels.weights)._replace(labels=labels)
        if self.class_weight is not None:
            raise ValueError("class_weight is not supported with several labels a row.")
        return self._in_memory(checked, 2.0 * table - 1, check_weights(sample_weight, len(table)))

    def _store(self, training: Training, raw: Floats, certificate: Certificate) -> None:
        super()._store(training, raw, certificate)
        labels = training.labels
        self.classes_ = labels.classes if labels else np.arange(len(self.coef_))
        self._is_multilabel = labels is None
        if labels and not labels.has_weight.all():
            intercept = np.broadcast_to(self.intercept_, len(self.coef_))
            found = suppress_weightless(self.coef_, intercept, labels.has_weight)
            self.coef_, self.intercept_ = found
