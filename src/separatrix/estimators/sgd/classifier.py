"""Linear classifiers trained by stochastic steps."""

from __future__ import annotations

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from separatrix._compat.sklearn import StrOptions
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import Labels, check_known_labels, check_labels
from separatrix.estimators.base.linear_model import LinearClassifier
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import check_features, fit_context
from separatrix.estimators.base.weightless import ABSENT, are_suppressed, suppress_weightless
from separatrix.estimators.sgd.base import LOSSES, Cost, Start, StepParameters, StochasticModel
from separatrix.objective.probabilities import (
    clipped_probabilities,
    log_probabilities,
    probabilities,
)
from separatrix.runtime.arrays import Floats, Mask, Matrix, MatrixLike


@param.define
class _StochasticClassifier(LinearClassifier, StochasticModel):
    class_weight: param.ClassWeight = None
    _plain_schedule = "optimal"

    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: Weights = None,
    ) -> Self:
        """Train for one epoch more, on these rows. The first call must list all the `classes`."""
        with fit_context(self):
            listed = None if classes is None else np.unique(classes)
            known = getattr(self, "classes_", listed)
            if known is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            if listed is not None and known is not listed and not np.array_equal(known, listed):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the last call: {known!r}."
                )
            X = check_features(self, X, fitting=not hasattr(self, "n_features_in_"))
            labels = check_known_labels(y, X.shape[0], sample_weight, self.class_weight, known)
            self._train_on(X, labels, None)
        return self

    def _fit(self, X: Matrix, y: ArrayLike, weights: Weights, start: Start) -> None:
        self._train_on(X, check_labels(y, X.shape[0], weights, self.class_weight), start)

    def _train_on(self, X: Matrix, labels: Labels, start: Start) -> None:
        def targets(k: int) -> tuple[Floats, Floats]:
            y = np.where(labels.codes == (k if len(labels.classes) > 2 else 1), 1.0, -1.0)
            return y, labels.against_the_rest(y)

        has_weight = labels.has_weight if start else self._with_weight_so_far(labels)
        design, kept, outcomes = self._run(X, targets, labels.weights, labels, start)
        self.classes_ = labels.classes
        self.coef_, self.intercept_ = suppress_weightless(self.coef_, self.intercept_, has_weight)
        if start and has_weight.sum() > 1:
            weighted = {k: outcome for k, outcome in enumerate(outcomes) if has_weight[k]}
            self._warn_if_poor(design, kept, weighted)

    def _with_weight_so_far(self, labels: Labels) -> Mask:
        """Return the classes to keep in play. One that has not come yet is trained as usual."""
        count = len(labels.classes)
        if hasattr(self, "coef_"):
            was_weightless = are_suppressed(self._dense_coef(), self.intercept_)
        else:
            was_weightless = np.bincount(labels.codes, minlength=count) > 0
        is_weighted = np.bincount(labels.codes, labels.weights, count) > 0
        found = labels.has_weight & (is_weighted | ~was_weightless)
        return found if found.any() else labels.has_weight

    def _last_coefficients(self) -> tuple[Floats, Floats]:
        """Return the last coefficients, with a suppressed class's as its last steps left them."""
        coef, intercept = map(np.array, super()._last_coefficients())
        is_suppressed, states = are_suppressed(coef, intercept), getattr(self, "_states", [])
        is_constant = (~is_suppressed).sum() == 1
        for k in range(len(coef)) if is_constant else np.flatnonzero(is_suppressed):
            coef[k], intercept[k] = states[k].result() if states else (0.0, 0.0)
        return coef, intercept

    def _cost_function(self) -> tuple[Cost, str]:
        if self.loss == "log_loss":
            return super()._cost_function()
        # The others promise only the side of the boundary, and long steps inflate them.
        return lambda y, scores: (scores > 0) != (y > 0), "error rate"

    def _validation_score(self, y: Floats, scores: Floats, weights: Floats) -> float:
        return float(np.average((scores > 0) == (y > 0), weights=weights))

    def _constant_cost(self, cost: Cost, y: Floats, weights: Floats) -> float:
        signs, positive = np.array([-1.0, 1.0]), weights @ (y > 0)
        totals = np.array([weights.sum() - positive, positive])
        scores = np.linspace(-12, 12, 241)[:, None] * self.fit_intercept
        return float((cost(signs, scores) @ totals).min())


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


@param.define
class SGDClassifier(_StochasticClassifier, StepParameters):
    """A linear classifier trained by stochastic gradient steps, one binary model a class.

    It descends on ``mean(weight * loss) + alpha * penalty``, and needs standardised columns.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or one of
        `SGDRegressor`'s. "log_loss" and "modified_huber" give probabilities.
    power_t : float, default=0.5
        The power in the "invscaling" schedule.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        The norm of the coefficients that is penalised.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float in [0, 1], default=0.15
        The share of "elasticnet" that is L1.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        Training stops after `n_iter_no_change` epochs in a row that gain less than this.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    eta0 : float or "auto", default="auto"
        The first rate. "auto" is 0.5 for AdaGrad, up to 0.1 for plain steps on batches under the
        "auto" schedule, and otherwise 0.01.
    early_stopping : bool, default=False
        Whether gains are those of the score on a `validation_fraction` of the rows, set aside.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` sets aside.
    n_iter_no_change : int, default=5
        The epochs in a row without a gain of `tol` after which training stops.
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    random_state : int or RandomState, default=None
        Draws the order of the rows, and the validation rows. None is a fixed draw.
    n_jobs : int, default=None
        The most threads to use, one for each class. None uses every core that the process may.
    learning_rate : str, default="auto"
        "constant" is `eta0`. "invscaling" is ``eta0 / t**power_t``, at step t. "optimal" is
        ``1 / (alpha * (t0 + t))``. "adaptive" divides by five wherever training would stop. "pa1"
        and "pa2" are passive-aggressive steps. "auto" is "optimal" for plain steps on single rows,
        "constant" for AdaGrad, and otherwise "adaptive".
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    average : bool or int, default=False
        Whether to return the mean of the steps' coefficients; a number starts it at that row.
    optimizer : {"sgd", "adagrad", "rmsprop", "adam"}, default="sgd"
        The last three scale each column's step by its past gradients.
    batch_size : int or None, default=1
        The rows in a step. None is all of them: gradient descent.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    loss_curve_ : list of float
        Each epoch's mean loss, as the steps met it, plus the penalty; summed over the classes.
    n_iter_ : int
        The epochs.
    t_ : float
        One more than the rows seen.
    weight_seen_ : float
        The total weight of the rows given to `fit`, or to every `partial_fit` since.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import SGDClassifier
    >>> model = SGDClassifier(optimizer="adam").fit([[-2], [-1], [1], [2]], list("aabb"))
    >>> model.predict([[-3], [3]]).tolist(), model.loss_curve_[-1] < model.loss_curve_[0]
    (['a', 'b'], True)
    """

    loss: Annotated[str, StrOptions(set(LOSSES))] = param.field(default="hinge", kw_only=False)
    power_t: param.Finite = 0.5

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class, in the order of ``classes_``."""
        if self.loss == "log_loss":
            return probabilities(self._log_odds(X), True)
        scores = self._scores(X)
        return clipped_probabilities(scores, ~are_suppressed(self._dense_coef(), self.intercept_))

    def _log_odds(self, X: MatrixLike) -> Floats:
        """Return the scores, with a weightless class's capped, since it follows the others'."""
        scores = self._scores(X)
        is_suppressed = are_suppressed(self._dense_coef(), self.intercept_)
        if len(is_suppressed) > 2 and is_suppressed.any():
            return np.minimum(scores, np.where(is_suppressed, ABSENT, np.inf))
        return scores

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        if self.loss == "log_loss":
            return log_probabilities(self._log_odds(X), True)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@param.define
class Perceptron(_StochasticClassifier):
    """Rosenblatt's perceptron: a step of `eta0` toward each row that it gets wrong.

    It is `SGDClassifier` with ``loss="perceptron"``, a constant rate and, by default, no penalty.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default=None
        The norm of the coefficients that is penalised.
    eta0 : float or "auto", default=1.0
        The length of each step. "auto" is 0.01.
    random_state : int or RandomState, default=0
        Draws the order of the rows, and the validation rows. None is a fixed draw.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float in [0, 1], default=0.15
        The share of "elasticnet" that is L1.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        Training stops after `n_iter_no_change` epochs in a row that gain less than this.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    early_stopping : bool, default=False
        Whether gains are those of the score on a `validation_fraction` of the rows, set aside.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` sets aside.
    n_iter_no_change : int, default=5
        The epochs in a row without a gain of `tol` after which training stops.
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use, one for each class. None uses every core that the process may.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    loss_curve_ : list of float
        Each epoch's mean loss, as the steps met it, plus the penalty; summed over the classes.
    n_iter_ : int
        The epochs.
    t_ : float
        One more than the rows seen.
    weight_seen_ : float
        The total weight of the rows given to `fit`, or to every `partial_fit` since.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import Perceptron
    >>> Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 1]).predict([[0, 0]]).tolist()
    [0]
    """

    penalty: Literal["l2", "l1", "elasticnet"] | None = None
    eta0: param.Positive | Literal["auto"] = 1.0
    random_state: param.RandomState = 0

    loss, learning_rate, optimizer = "perceptron", "constant", "sgd"
    epsilon, power_t, average, batch_size = 0.0, 0.0, False, 1
