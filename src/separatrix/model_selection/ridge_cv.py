"""Ridge regression that picks its own penalty."""

from typing import Literal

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
from separatrix.estimators.least_squares.ridge import Ridge
from separatrix.model_selection.candidates import make_plan
from separatrix.model_selection.cross_validation import Metadata
from separatrix.model_selection.evaluation import Evaluator
from separatrix.model_selection.tuned import Scoring, Tuned, as_grid, best_of
from separatrix.runtime.arrays import Floats, Matrix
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


def _solve(problem: Problem) -> Floats:
    return least_squares(problem, Stopping(1e-10, 1000)).coef


@param.define
class RidgeCV(Tuned, MultiTargetRegressor):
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

    alphas: param.Array | param.Positive = param.field(default=(0.1, 1.0, 10.0), kw_only=False)
    fit_intercept: bool = True
    scoring: Scoring = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    gcv_mode: Literal["auto", "svd", "eigen"] | None = None

    def _tune(self, X: Matrix, y: ArrayLike, sample_weight: Weights, params: Metadata) -> None:
        alphas = as_grid(self.alphas, "alphas", takes_zero=self.cv is not None)
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        targets = as_numbers(check_outputs(y, X.shape[0]), may_share=True)
        weights = check_weights(sample_weight, len(targets))
        given = None if sample_weight is None else weights
        for_splitter, for_scorer = self._route(given, params)
        ridge = self._plain(Ridge)
        whole: PathFitter = PathFitter(Given(X, targets, given))
        if self.cv is None:
            training = whole.prepare(ridge)
            scores = self._leave_one_out(training, targets, weights, alphas, for_scorer)
        else:
            check_values(self, X)
            splits = self._splits(X, targets, for_splitter)
            scorer = check_scoring(ridge, self.scoring)
            evaluator = Evaluator(X, targets, scorer, {"sample_weight": given}, for_scorer)
            plan = make_plan(ridge, [{"alpha": each} for each in alphas.tolist()], False)
            by_fold = [each["test_scores"] for each in evaluator.run(plan, splits, FitCounter())]
            scores = np.reshape(by_fold, (1, len(alphas), -1)).mean(axis=2)
        best = np.array([best_of(each) for each in scores])
        chosen = alphas[best], scores[np.arange(len(best)), best]
        alpha, score = chosen if len(best) > 1 else (each.item() for each in chosen)
        self._adopt(whole.step(self._plain(Ridge, alpha=alpha)))
        self.alpha_, self.best_score_ = alpha, score
        self._note_edges("alpha", alphas, scores.mean(axis=0))

    def _leave_one_out(
        self, training: Training, y: Floats, weights: Floats, alphas: Floats, metadata: Metadata
    ) -> Floats:
        """Return a row of scores by alpha, or such a row for each target."""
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
        is_per_target, rows = self.alpha_per_target and len(squares) > 1, np.flatnonzero(weights)
        scores = -(squares if is_per_target else squares.mean(axis=0, keepdims=True)) / len(y)
        self.__dict__.pop("cv_results_", None)
        if errors is None:
            return scores
        errors, truth = errors.reshape(len(rows), *y.shape[1:], -1), y[rows]
        if self.scoring is None:
            results = (errors.T**2 * problem.weights).T
        else:
            results, scorer = truth[..., None] - errors, self._scorer()
            metadata = check_method_params(X, metadata, rows)
            for k, a in np.ndindex(scores.shape):
                own = (slice(None), k) if is_per_target else (...,)
                scores[k, a] = scorer(_Identity(), results[..., a][own], truth[own], **metadata)
        if self.store_cv_results:
            shape = len(y), *results.shape[1:]
            self.cv_results_ = np.full(shape, 0.0 if self.scoring is None else np.nan)
            self.cv_results_[rows] = results
        return scores
