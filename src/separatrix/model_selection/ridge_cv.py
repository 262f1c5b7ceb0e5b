"""Ridge regression and classification that pick their own penalty."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from separatrix._compat.sklearn import check_method_params
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import as_numbers, check_outputs, check_weights
from separatrix.estimators.base.linear_model import MultiTargetRegressor
from separatrix.estimators.base.path import Given, PathFitter, Weights
from separatrix.estimators.base.validation import check_values, refuse_values
from separatrix.estimators.least_squares.base import Training
from separatrix.estimators.least_squares.ridge import MultiLabelClassifier, Ridge, RidgeClassifier
from separatrix.model_selection.candidates import make_plan
from separatrix.model_selection.cross_validation import Metadata
from separatrix.model_selection.evaluation import Evaluator
from separatrix.model_selection.tuned import Scoring, Tuned, as_grid, best_of
from separatrix.runtime.arrays import Array, Floats, Matrix, MatrixLike
from separatrix.runtime.progress import FitCounter, warn
from separatrix.solvers.dispatch.squares import least_squares
from separatrix.solvers.problem import Problem, Stopping
from separatrix.solvers.quadratic.leave_one_out import leave_one_out

_LARGEST_DECOMPOSITION = 20_000
_INEXACT = (
    "The leave-one-out errors may be wrong: X is too large to be made dense, and its columns' "
    "scales differ so much that rounding hides the smaller ones. Scale them, as with "
    "MaxAbsScaler, or pass cv=5."
)


class _Identity(RegressorMixin, BaseEstimator):
    """A regressor that returns its input, so that a scorer can be given predictions."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


class _IdentityClassifier(MultiLabelClassifier):
    """A classifier whose input is its scores, by row and then by any several outputs."""

    def _scores(self, X: MatrixLike) -> Floats:
        scores = np.asarray(X)
        return scores.reshape(len(scores), -1)


class _Rows(NamedTuple):
    """The checked targets and weights, and the models that are fitted to them or stand for one."""

    y: Array  # as a scorer and a splitter take it
    weights: Floats | None
    ridge: Ridge | RidgeClassifier  # for a fold, which is given those weights
    whole: PathFitter  # of all the rows
    identity: BaseEstimator


def _solve(problem: Problem) -> Floats:
    return least_squares(problem, Stopping(1e-10, 1000)).coef


@param.define
class _RidgeCV(Tuned):
    alphas: param.Array | param.Positive = param.field(default=(0.1, 1.0, 10.0), kw_only=False)
    fit_intercept: bool = True
    scoring: Scoring = None
    store_cv_results: bool = False

    def _check_rows(self, X: Matrix, y: ArrayLike, sample_weight: Weights) -> _Rows:
        raise NotImplementedError

    def _tune(self, X: Matrix, y: ArrayLike, sample_weight: Weights, params: Metadata) -> None:
        alphas = as_grid(self.alphas, "alphas", takes_zero=self.cv is not None)
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name, False):
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        rows = self._check_rows(X, y, sample_weight)
        for_splitter, for_scorer = self._route(rows.weights, params)
        vars(self).pop("cv_results_", None)
        if self.cv is None:
            scores = self._leave_one_out(rows, alphas, for_scorer)
        else:
            check_values(self, X)
            splits = self._splits(X, rows.y, for_splitter)
            scorer = check_scoring(rows.ridge, self.scoring)
            evaluator = Evaluator(X, rows.y, scorer, {"sample_weight": rows.weights}, for_scorer)
            plan = make_plan(rows.ridge, [{"alpha": each} for each in alphas.tolist()], False)
            by_fold = [each["test_scores"] for each in evaluator.run(plan, splits, FitCounter())]
            scores = np.reshape(by_fold, (1, len(alphas), -1)).mean(axis=2)
        best = np.array([best_of(each) for each in scores])
        chosen = alphas[best], scores[np.arange(len(best)), best]
        alpha, score = chosen if len(best) > 1 else (each.item() for each in chosen)
        rows.ridge.alpha = alpha
        self._adopt(rows.whole.step(rows.ridge), *vars(rows.identity))
        self.alpha_, self.best_score_ = alpha, score
        self._note_edges("alpha", alphas, scores.mean(axis=0))

    def _leave_one_out(self, rows: _Rows, alphas: Floats, metadata: Metadata) -> Floats:
        """Return a row of scores by alpha, or such a row for each target."""
        training: Training = rows.whole.prepare(rows.ridge)
        X, problem = training.X, training.problem
        if min(X.shape) > _LARGEST_DECOMPOSITION:
            raise ValueError(
                f"Leave-one-out takes at most {_LARGEST_DECOMPOSITION:,} rows or as many columns; "
                f"X has shape {X.shape}. Pass cv=5."
            )
        try:
            keeps_errors = self.store_cv_results or self.scoring is not None
            found = leave_one_out(problem, training.products, alphas, keeps_errors, _solve)
        except FloatingPointError:
            refuse_values(self, X)
        squares, errors, is_inexact = found
        if is_inexact:
            warn(ConvergenceWarning(_INEXACT))
        is_per_target = getattr(self, "alpha_per_target", False) and len(squares) > 1
        scores = -(squares if is_per_target else squares.mean(axis=0, keepdims=True)) / len(rows.y)
        if errors is None:
            return scores
        kept = np.arange(len(rows.y)) if rows.weights is None else np.flatnonzero(rows.weights)
        if self.scoring is None:
            results = errors**2 * problem.weights[:, None, None]
        else:
            results = (problem.y + training.offsets)[..., None] - errors
        results = results[:, 0] if training.is_flat else results
        if self.scoring is not None:
            scorer, truth = self._scorer(), rows.y[kept]
            metadata = check_method_params(X, metadata, kept)
            for k, a in np.ndindex(scores.shape):
                own = (slice(None), k) if is_per_target else (...,)
                scores[k, a] = scorer(rows.identity, results[..., a][own], truth[own], **metadata)
        if self.store_cv_results:
            shape = len(rows.y), *results.shape[1:]
            self.cv_results_ = np.full(shape, 0.0 if self.scoring is None else np.nan)
            self.cv_results_[kept] = results
        return scores


@param.define
class RidgeCV(_RidgeCV, MultiTargetRegressor):
    """`Ridge`, with alpha chosen by exact leave-one-out error at about the cost of three fits.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        The strengths to try.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    scoring : str or callable, default=None
        None is the mean squared error, negated; with `cv`, it is R².
    store_cv_results : bool, default=False
        Whether to keep each left-out row's result. Not with `cv`.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. Not with `cv`.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        Checked and accepted. It never changes the answer.
    cv : int, splitter or iterable, default=None
        None leaves out each row in turn, which needs at most 20,000 rows or at most as many
        columns.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Weighted squared errors; with `scoring`, predictions. Only if `store_cv_results`.
    edges_ : dict
        ``{"alpha": "least"}`` or ``"greatest"`` if the best alpha ends the grid.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from separatrix import RidgeCV
    >>> RidgeCV(alphas=[1e-4, 1e-2, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    alpha_per_target: bool = False
    gcv_mode: Literal["auto", "svd", "eigen"] | None = None

    def _check_rows(self, X: Matrix, y: ArrayLike, sample_weight: Weights) -> _Rows:
        targets = as_numbers(check_outputs(y, X.shape[0]), may_share=True)
        weights = None if sample_weight is None else check_weights(sample_weight, len(targets))
        whole: PathFitter = PathFitter(Given(X, targets, weights))
        return _Rows(targets, weights, self._plain(Ridge), whole, _Identity())


@param.define
class RidgeClassifierCV(_RidgeCV, MultiLabelClassifier):
    """`RidgeClassifier`, with alpha chosen by exact leave-one-out error.

    y holds labels, or a column of zeros and ones for each of several labels.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        The strengths to try.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    scoring : str or callable, default=None
        None is the mean squared error from targets of -1 and +1, negated; with `cv`, accuracy.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows, in the fits and the scores. "balanced" gives the classes
        equal total weight among all the rows.
    store_cv_results : bool, default=False
        Whether to keep each left-out row's result. Not with `cv`.
    cv : int, splitter or iterable, default=None
        None leaves out each row in turn, which needs at most 20,000 rows or at most as many
        columns. An integer gives stratified folds.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    alpha_, best_score_ : float
    cv_results_ : ndarray of shape (n_samples, 1 or n_classes, n_alphas)
        Weighted squared errors; with `scoring`, raw scores. Only if `store_cv_results`.
    edges_ : dict
        ``{"alpha": "least"}`` or ``"greatest"`` if the best alpha ends the grid.
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_features,) for two classes, else (n_classes, n_features)
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from separatrix import RidgeClassifierCV
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> RidgeClassifierCV(alphas=[1e-4, 1e-2, 1]).fit(X, y).alpha_
    0.01
    """

    class_weight: param.ClassWeight = None

    def _check_rows(self, X: Matrix, y: ArrayLike, sample_weight: Weights) -> _Rows:
        ridge, identity = self._plain(RidgeClassifier), _IdentityClassifier()
        whole: PathFitter = PathFitter(Given(X, y, sample_weight))
        training: Training = whole.prepare(ridge)
        ridge.class_weight = None  # The rows' weights hold it from here on.
        if labels := training.labels:
            classes, truth, weights = labels.classes, labels.classes[labels.codes], labels.weights
        else:
            truth = check_outputs(y, X.shape[0])
            classes, weights = np.arange(truth.shape[1]), check_weights(sample_weight, len(truth))
        identity.classes_, identity._is_multilabel = classes, labels is None
        is_weighted = sample_weight is not None or self.class_weight is not None
        return _Rows(truth, weights if is_weighted else None, ridge, whole, identity)
