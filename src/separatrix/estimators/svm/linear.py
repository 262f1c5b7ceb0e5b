"""Linear support vector machines, for classes and for numbers."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils._param_validation import StrOptions

from separatrix.design import Design
from separatrix.estimators.base.labels import Labels, check_numbers, check_weights
from separatrix.estimators.base.linear_classifier import (
    LinearClassifier,
    class_attributes,
    classified_rows,
    fit_constant,
)
from separatrix.estimators.base.linear_model import (
    LinearModel,
    Sparsifiable,
    one_vs_rest,
    penalty_for,
    plane,
    solve_each,
)
from separatrix.estimators.base.linear_regressor import LinearRegressor
from separatrix.estimators.base.monitor import Monitor, warn_unconverged, why_short
from separatrix.estimators.base.validation import (
    CLASS_WEIGHT,
    COUNT,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    check_features,
    check_parameters,
    checked_design,
    keeping_last_fit,
)
from separatrix.objective.crammer_singer import CrammerSinger, with_margins
from separatrix.objective.losses import Loss
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.backends import is_dask
from separatrix.runtime.device import to_host
from separatrix.runtime.memory import recall
from separatrix.runtime.threads import own_threads
from separatrix.solvers.problem import Problem, worst


class _LinearMachine(LinearModel):
    tol: float | str
    loss: str
    max_iter: int
    fit_intercept: bool
    intercept_scaling: float | None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "tol": [POSITIVE, StrOptions({"auto"})],
        "C": [POSITIVE],
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [None, POSITIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [COUNT],
        "n_jobs": N_JOBS,
    }

    def _is_centred(self) -> bool:
        return bool(self.fit_intercept) and self.intercept_scaling is None

    def _is_squared(self) -> bool:
        return self.loss.startswith("squared") and getattr(self, "multi_class", "ovr") == "ovr"

    def _tolerance(self) -> float:
        # At a kink the proven gap falls only as the root of the error, so less of it is needed.
        return (1e-6 if self._is_squared() else 1e-4) if isinstance(self.tol, str) else self.tol

    def _solve(
        self,
        problems: list[Problem],
        rows: Indices | None,
        monitor: Monitor,
        attributes: Callable[[Floats], dict[str, Any]],
    ) -> None:
        solutions = solve_each(self, self._tolerance(), problems, None, monitor, attributes)
        self.__dict__.pop("support_", None)
        if rows is not None:
            is_support = np.zeros(len(rows), bool)
            for solution in solutions:
                assert solution.slopes is not None
                is_support |= solution.slopes.any(axis=1)
            self.support_ = rows[is_support]
        self.certificate_ = worst([solution.certificate for solution in solutions])
        self.n_iter_ = self.certificate_.iterations
        monitor.finish(self.certificate_)

    def _warn_if_short(self) -> None:
        if not self.certificate_.converged:
            warn_unconverged(self, why_short(self.certificate_, self._tolerance(), self.max_iter))

    def _widths(self, margin: float) -> Floats:
        """The distance between the planes where each row of coef_ scores -margin and +margin."""
        coef = np.atleast_2d(self._dense_coef())
        lengths = np.sqrt(np.einsum("kj,kj->k", coef, coef))
        return np.divide(2 * margin, lengths, out=np.full(len(coef), np.inf), where=lengths > 0)


class LinearSVC(LinearClassifier, Sparsifiable, _LinearMachine):
    """A linear support vector classifier, fitted to its optimum with no scaling needed.

    Minimises ``C * sum(weight * loss) + |w|^2 / 2``, or ``+ |w|_1`` with an L1 penalty.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Either works with either penalty.
    dual, random_state
        Checked and accepted. They never change the answer: the algorithm follows from the data.
    tol : float or "auto", default="auto"
        The largest gap to the optimum, as a fraction of the objective. "auto" is 1e-6 for a
        squared loss and 1e-4 for the others.
    C : float, default=1.0
        The cost of a row inside the margin.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One binary model a class, or one joint model. The joint one has its own hinge loss in
        place of `loss`, and needs the L2 penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    intercept_scaling : float, default=None
        A number selects LIBLINEAR's objective, which penalises ``intercept / intercept_scaling``.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight. With three
        or more classes and "ovr", it counts only in that class's own model.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    max_iter : int, default=5000
        The most steps, or rounds over the rows.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    support_ : ndarray of shape (n_support,)
        The numbers of the rows that hold the model in place, for any class, in increasing order.
        Not for rows on a cluster or a device.
    margin_width_ : ndarray of shape (1,) or (n_classes,)
        ``2 / |w|``: the distance between the planes where the score is -1 and +1.
    certificate_ : Certificate
        ``converged``, ``gap``, ``proven``, ``solver`` and ``iterations``; for "ovr", the worst.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import LinearSVC
    >>> model = LinearSVC(loss="hinge").fit([[0], [1], [5], [9]], [0, 0, 1, 1])
    >>> model.support_.tolist(), model.margin_width_.round(6).tolist()
    ([1, 2], [4.0])
    """

    _parameter_constraints: ClassVar = _LinearMachine._parameter_constraints | {
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float | str = "auto",
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 5000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @property
    def margin_width_(self) -> Floats:
        return self._widths(1.0)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the optimum, or warn why not. The parameters are those of `LogisticRegression`."""
        check_parameters(self)
        if self.multi_class == "crammer_singer" and self.penalty == "l1":
            raise ValueError("penalty='l1' is not supported with multi_class='crammer_singer'.")
        with own_threads(self.n_jobs), keeping_last_fit(self):
            if self.multi_class == "crammer_singer" and not is_dask(X):
                X = to_host(X)  # its loss has only a compiled form
            design, labels, rows = classified_rows(self, X, y, sample_weight, self._is_centred())
            if labels.has_weight.sum() == 1:
                fit_constant(self, design, labels)
                self.support_, self.n_iter_ = np.empty(0, np.intp), 0
                return self
            problems = self._problems(design, labels.weighted_only())
            means = design.means(labels.weights)

            def attributes(coef: Floats) -> dict[str, Any]:
                return class_attributes(plane(problems[0], coef), labels, self.multi_class != "ovr")

            with Monitor(self, self._tolerance(), X, y, sample_weight) as monitor:
                self._solve(problems, rows, monitor, attributes)
            self.feature_means_ = means()
        self._warn_if_short()
        return self

    def _problems(self, design: Design, labels: Labels) -> list[Problem]:
        n_classes, is_joint = len(labels.classes), self.multi_class == "crammer_singer"
        # Two joint classes share their difference equally, which halves the penalty on it.
        strength = 1 / float(self.C) / (2 if is_joint and n_classes == 2 else 1)
        strengths = (strength, 0.0) if self.penalty == "l1" else (0.0, strength)
        penalty = penalty_for(design, *strengths, self.intercept_scaling)
        if is_joint and n_classes > 2:
            joint, y = cast(Loss, CrammerSinger(n_classes)), with_margins(labels.codes, n_classes)
            return [Problem(design, joint, y, labels.weights, penalty)]
        loss = cast(Loss, Slack.hinge(self._is_squared()))
        ys = recall(one_vs_rest, labels.codes, n_classes)
        return [Problem(design, loss, y, labels.against_the_rest(y), penalty) for y in ys]


class LinearSVR(LinearRegressor, _LinearMachine):
    """Linear support vector regression, fitted to its optimum with no scaling needed.

    Minimises ``C * sum(weight * max(0, |y - prediction| - epsilon)) + |w|^2 / 2``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of y, cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The second squares each row's excess.
    tol, C, fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter, n_jobs
        As for `LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    support_ : ndarray of shape (n_support,)
        The numbers of the rows that hold the model in place: on the tube's edge, or outside it.
    margin_width_ : float
        ``2 * epsilon / |w|``: the width of the tube, measured in X.
    certificate_, n_iter_, n_features_in_, feature_names_in_
        As for `LinearSVC`.

    Examples
    --------
    >>> from separatrix import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.predict([[2]]).round(6).tolist()  # the outlier has no pull
    [5.0]
    """

    _parameter_constraints: ClassVar = _LinearMachine._parameter_constraints | {
        "epsilon": [NOT_NEGATIVE],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float | str = "auto",
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 5000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @property
    def margin_width_(self) -> float:
        return float(self._widths(self.epsilon)[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the optimum, or warn why not. The parameters are those of `LogisticRegression`."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            checked = check_features(self, X, fitting=True)
            targets = check_numbers(y, checked.shape[0])
            weights = recall(check_weights, sample_weight, len(targets))
            intercept = bool(self.fit_intercept)
            design, rows = checked_design(self, checked, weights, intercept, self._is_centred())
            loss = Slack.tube(self.epsilon, self._is_squared())
            penalty = penalty_for(design, 0.0, 1 / float(self.C), self.intercept_scaling)
            problem = Problem(design, cast(Loss, loss), targets[rows], weights[rows], penalty)
            means = design.means(problem.weights)

            def attributes(coef: Floats) -> dict[str, Any]:
                found = plane(problem, coef)
                return found | {"coef_": found["coef_"][0]}

            with Monitor(self, self._tolerance(), X, y, sample_weight) as monitor:
                self._solve([problem], rows, monitor, attributes)
            self.feature_means_ = means()
        self._warn_if_short()
        return self
