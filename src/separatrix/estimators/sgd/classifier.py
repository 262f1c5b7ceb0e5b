"""Linear classifiers trained by stochastic steps."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from separatrix._compat.sklearn import StrOptions
from separatrix.estimators.base.labels import Labels, check_known_labels, check_labels
from separatrix.estimators.base.linear_classifier import LinearClassifier
from separatrix.estimators.base.validation import (
    CLASS_WEIGHT,
    check_features,
    check_parameters,
    keeping_last_fit,
)
from separatrix.estimators.base.weightless import ABSENT, are_silenced, silenced
from separatrix.estimators.sgd.base import LOSSES, StochasticModel
from separatrix.objective.probabilities import (
    clipped_probabilities,
    log_probabilities,
    probabilities,
)
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.threads import own_threads


class _StochasticClassifier(LinearClassifier, StochasticModel):
    class_weight: Any
    _plain_schedule = "optimal"

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train afresh, or from `coef_init` and `intercept_init`."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            X = check_features(self, X, fitting=True)
            labels = check_labels(y, X.shape[0], sample_weight, self.class_weight)
            self._train_on(X, labels, False, coef_init, intercept_init)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch more, on these rows. The first call must list all the `classes`."""
        check_parameters(self)
        known = getattr(self, "classes_", None)
        if known is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if (
            known is not None
            and classes is not None
            and not np.array_equal(known, np.unique(classes))
        ):
            raise ValueError(f"classes={classes!r} is not the same as on the last call: {known!r}.")
        with own_threads(self.n_jobs), keeping_last_fit(self):
            X = check_features(self, X, fitting=not hasattr(self, "n_features_in_"))
            known = np.unique(classes) if known is None else known
            labels = check_known_labels(y, X.shape[0], sample_weight, self.class_weight, known)
            self._train_on(X, labels, True, None, None)
        return self

    def _train_on(self, X: Any, labels: Labels, is_partial: bool, *start: Any) -> None:
        count = len(labels.classes) if len(labels.classes) > 2 else 1

        def targets(k: int) -> tuple[Floats, Floats]:
            y = np.where(labels.codes == (k if count > 1 else 1), 1.0, -1.0)
            return y, labels.against_the_rest(y)

        has_weight = self._with_weight_so_far(labels) if is_partial else labels.has_weight
        design, kept, outcomes = self._run(
            X, targets, labels.weights, count, labels.codes, is_partial, *start
        )
        self.classes_ = labels.classes
        self.coef_, self.intercept_ = silenced(self.coef_, self.intercept_, has_weight)
        if not is_partial and labels.has_weight.sum() > 1:
            self._judge(
                design, kept, {k: outcomes[k] for k in range(count) if labels.has_weight[k]}
            )

    def _with_weight_so_far(self, labels: Labels) -> Array:
        """Return the classes to keep in play. One that has not come yet is trained as usual."""
        count = len(labels.classes)
        if hasattr(self, "coef_"):
            was_weightless = are_silenced(self._dense_coef(), self.intercept_)
        else:
            was_weightless = np.bincount(labels.codes, minlength=count) > 0
        is_weighted = np.bincount(labels.codes, labels.weights, count) > 0
        found = labels.has_weight & (is_weighted | ~was_weightless)
        return found if found.any() else labels.has_weight

    def _last_planes(self) -> tuple[Floats, Floats]:
        """A silenced plane was never trained, so its class goes on from its own last steps."""
        coef, intercept = map(np.array, super()._last_planes())
        is_silenced, states = are_silenced(coef, intercept), getattr(self, "_states", [])
        is_constant = (~is_silenced).sum() == 1
        for k in range(len(coef)) if is_constant else np.flatnonzero(is_silenced):
            coef[k], intercept[k] = states[k].result() if states else (0.0, 0.0)
        return coef, intercept

    def _yardstick(self) -> tuple[Any, str]:
        if self.loss == "log_loss":
            return super()._yardstick()
        # The others promise only the side of the boundary, and long steps inflate them.
        return lambda y, scores: (scores > 0) != (y > 0), "error rate"

    def _goodness(self, y: Floats, scores: Floats, weights: Floats) -> float:
        return float(np.average((scores > 0) == (y > 0), weights=weights))

    def _constant_cost(self, cost: Any, y: Floats, weights: Floats) -> float:
        signs, positive = np.array([-1.0, 1.0]), weights @ (y > 0)
        totals = np.array([weights.sum() - positive, positive])
        scores = np.linspace(-12, 12, 241)[:, None] * self.fit_intercept
        return float((cost(signs, scores) @ totals).min())


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(_StochasticClassifier):
    """A linear classifier trained by stochastic gradient steps, one binary model a class.

    It descends on ``mean(weight * loss) + alpha * penalty``, and needs standardised columns.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or one of
        `SGDRegressor`'s. "log_loss" and "modified_huber" give probabilities.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=0.0001
    l1_ratio : float in [0, 1], default=0.15
        The share of "elasticnet" that is L1.
    fit_intercept, shuffle : bool, default=True
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=1e-3
        Training stops after `n_iter_no_change` epochs in a row that gain less than this.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    n_jobs : int, default=None
        The most threads to use, one for each class. None uses every core that the process may.
    random_state : int or RandomState, default=None
        Draws the order of the rows, and the validation rows. None is a fixed draw.
    learning_rate : str, default="auto"
        "constant" is `eta0`. "invscaling" is ``eta0 / t**power_t``, at step t. "optimal" is
        ``1 / (alpha * (t0 + t))``. "adaptive" divides by five wherever training would stop. "pa1"
        and "pa2" are passive-aggressive steps. "auto" is "optimal" for plain steps on single rows,
        "constant" for AdaGrad, and otherwise "adaptive".
    eta0 : float or "auto", default="auto"
        The first rate. "auto" is 0.5 for AdaGrad, up to 0.1 for plain steps on batches under the
        "auto" schedule, and otherwise 0.01.
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Whether gains are those of the score on a `validation_fraction` of the rows, set aside.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
    class_weight : dict or "balanced", default=None
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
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
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from separatrix import SGDClassifier
    >>> model = SGDClassifier(optimizer="adam").fit([[-2], [-1], [1], [2]], list("aabb"))
    >>> model.predict([[-3], [3]]).tolist(), model.loss_curve_[-1] < model.loss_curve_[0]
    (['a', 'b'], True)
    """

    _parameter_constraints: ClassVar = StochasticModel._parameter_constraints | {
        "loss": [StrOptions(set(LOSSES))],
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | str = "auto",
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        optimizer: str = "sgd",
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.optimizer = optimizer
        self.batch_size = batch_size

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        if self.loss == "log_loss":
            return probabilities(self._log_odds(X), True)
        scores = self._scores(X)
        return clipped_probabilities(scores, ~are_silenced(self._dense_coef(), self.intercept_))

    def _log_odds(self, X: Any) -> Floats:
        """A weightless class scores below the others, but where they score high it could too."""
        scores = self._scores(X)
        is_silenced = are_silenced(self._dense_coef(), self.intercept_)
        if len(is_silenced) > 2 and is_silenced.any():
            return np.minimum(scores, np.where(is_silenced, ABSENT, np.inf))
        return scores

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        if self.loss == "log_loss":
            return log_probabilities(self._log_odds(X), True)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Perceptron(_StochasticClassifier):
    """Rosenblatt's perceptron: a step of `eta0` toward each row that it gets wrong.

    It is `SGDClassifier` with ``loss="perceptron"``, a constant rate and, by default, no penalty,
    and has that class's other parameters and attributes.

    Examples
    --------
    >>> from separatrix import Perceptron
    >>> Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 1]).predict([[0, 0]]).tolist()
    [0]
    """

    loss, learning_rate, optimizer = "perceptron", "constant", "sgd"
    epsilon, power_t, average, batch_size = 0.0, 0.0, False, 1

    _parameter_constraints: ClassVar = {
        name: rules
        for name, rules in SGDClassifier._parameter_constraints.items()
        if name
        not in ("loss", "epsilon", "learning_rate", "power_t", "average", "optimizer", "batch_size")
    }

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        eta0: float | str = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.eta0 = eta0
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
