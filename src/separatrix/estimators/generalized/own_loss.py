"""A linear model under a loss that the user writes."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from separatrix.estimators.base import param
from separatrix.estimators.base.convex import Training
from separatrix.estimators.base.labels import (
    as_numbers,
    check_labels,
    check_target,
    check_weights,
)
from separatrix.estimators.base.linear_model import one_vs_rest
from separatrix.estimators.base.monitor import Attributes
from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.penalised import ElasticNetModel
from separatrix.estimators.base.validation import check_features, checked_design
from separatrix.objective.own_loss import OwnLoss
from separatrix.runtime.arrays import Array, Floats, MatrixLike
from separatrix.solvers.dispatch.smooth import solve_undeclared
from separatrix.solvers.problem import Problem, Solution, Stopping, WarmStart
from separatrix.solvers.units import in_units


def _may_classify(model: LinearModel) -> bool:
    return hasattr(model, "classes_") if hasattr(model, "coef_") else model.task != "regression"


@param.define
class LinearModel(ElasticNetModel):
    """A linear classifier or regressor under your own loss, written in NumPy.

    Minimises ``mean(loss) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    loss : (value, gradient, curvature), or an object with those three methods, default=None
        Each is a function of two vectors, ``(y, score)``, and returns a number for each row. The
        derivatives are with respect to the score, and are checked.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" classifies text, two labels out of -1, 0 and 1, and any labels under a loss of
        ``y * score``. The loss then gets -1 and +1, or 0 and 1 if it is written for those.
    alpha : float, default=0.0
        The penalty's strength.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    tol : float, default=1e-10
        The largest gap to the optimum, as a fraction of the objective; at kinks, 1e-6 or more.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most Newton steps.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, and not penalised.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Only for a classifier. Of three or more classes, each has a model against the rest.
    coef_ : ndarray of shape (n_features,), or for a classifier (1 or n_classes, n_features)
    intercept_ : float, or for a classifier an ndarray of shape (1 or n_classes,)
    n_iter_ : int
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
        If the loss is not convex, the optimum may be a local one.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import LinearModel
    >>> squares = lambda y, s: (s - y) ** 2, lambda y, s: 2 * (s - y), lambda y, s: 2
    >>> LinearModel(squares).fit([[0], [1], [2]], [1, 4, 5]).coef_.round(6).tolist()
    [2.0]
    """

    loss: Annotated[object, object] = param.field(default=None, kw_only=False)
    task: Literal["auto", "classification", "regression"] = "auto"
    alpha: param.NonNegative = 0.0

    _fits_partitions = False  # The loss is tried on all labels at once.

    def _classifies(self, loss: OwnLoss, y: Array) -> bool:
        if self.task != "auto" or y.dtype.kind not in "iuf":
            return self.task != "regression"
        is_binary = np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()
        return loss.coding() is not None and bool(is_binary or loss.is_of_margins())

    def _prepare(self, given: Given) -> Training:
        loss, X = OwnLoss.of(self.loss), check_features(self, given.X, fitting=True)
        y = check_target(given.y, X.shape[0])
        weights, labels = check_weights(given.sample_weight, len(y)), None
        intercept = bool(self.fit_intercept)
        design, rows = checked_design(self, X, weights, intercept, intercept)
        if not self._classifies(loss, y):
            targets = [as_numbers(y)[rows]]
        elif coding := loss.coding():
            labels = check_labels(y[rows], len(rows), weights[rows], None)
            signs = one_vs_rest(labels.codes, len(labels.classes))
            targets = [np.where(each > 0, coding[1], coding[0]) for each in signs]
        else:
            raise ValueError(
                "To classify, the loss's gradient at a score of 0 must be negative for y=1, and "
                "positive for y=-1 or y=0. Check its sign."
            )
        weights = weights[rows]
        loss.check(targets[0], weights)
        return Training(given, design, weights, [(each, weights) for each in targets], rows, labels)

    def _loss(self, training: Training) -> OwnLoss:
        return OwnLoss.of(self.loss)

    def _minimise(self, problem: Problem, stopping: Stopping, start: WarmStart | None) -> Solution:
        assert isinstance(problem.loss, OwnLoss)
        unit, size = problem.loss.natural_units(problem.y, problem.weights)
        loss = problem.loss._replace(size=size)
        problem = replace(problem, loss=loss, weights=size * problem.weights)
        coef = start.coef if start else None
        return in_units(problem, 0.0, unit, coef, stopping, solve_undeclared)

    def _attributes(self, training: Training, problem: Problem, coef: Floats) -> Attributes:
        found = super()._attributes(training, problem, coef)
        if training.labels:
            return found | {"classes_": training.labels.classes}
        self.__dict__.pop("classes_", None)
        return {name: value[0] for name, value in found.items()}

    @available_if(_may_classify)
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the raw scores, ``X @ coef_.T + intercept_``."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's best class, or for a regressor its raw score."""
        scores = self._scores(X)
        if not _may_classify(self):
            return scores[:, 0]
        return self.classes_.take(
            scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
        )

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None) -> float:
        """Return a classifier's accuracy on these rows, or a regressor's R²."""
        metric = accuracy_score if _may_classify(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._is_classifier():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _is_classifier(self) -> bool:
        """Before a fit, go by the loss where that tells, so that searches stratify their folds."""
        if hasattr(self, "coef_") or self.task != "auto":
            return _may_classify(self)
        with suppress(ValueError):  # `fit` will say what is wrong with the loss.
            return OwnLoss.of(self.loss).is_of_margins()
        return False
