"""Logistic regression: binary, multinomial and one-vs-rest."""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils._param_validation import Hidden, Interval, StrOptions

from separatrix.design import Design, make_design
from separatrix.estimators.labels import Labels, check_labels
from separatrix.estimators.linear_classifier import FittedLinearClassifier
from separatrix.estimators.monitor import (
    Monitor,
    Monitored,
    warn_overridden,
    warn_unconverged,
    why_short,
)
from separatrix.estimators.validation import (
    check_features,
    check_parameters,
    keeping_last_fit,
    name_columns,
    refuse_values,
)
from separatrix.objective.losses import Logistic, Loss
from separatrix.objective.penalty import Penalty
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.objective.softmax import Softmax
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import own_threads
from separatrix.solvers.choose import solve
from separatrix.solvers.problem import Certificate, Problem, Solution, Stopping
from separatrix.solvers.separation import separating_features

_SOLVERS = {"auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


class LogisticRegression(Monitored, FittedLinearClassifier):
    """Logistic regression, fitted to its optimum with no solver or scaling to choose.

    Minimises ``C * sum(weight * log_loss) + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2``.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "auto" and "elasticnet" follow `l1_ratio`. None fits no penalty, as does ``C=inf``.
    C : float, default=1.0
        The inverse of the penalty's strength.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    dual, solver, random_state
        Checked and accepted. They never change the answer: the algorithm follows from the data.
    tol : float, default=1e-6
        The largest gap to the optimum, as a fraction of the objective.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    intercept_scaling : float, default=None
        A number selects LIBLINEAR's objective, which penalises ``intercept / intercept_scaling``.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    max_iter : int, default=1000
        The most Newton steps, or rounds over the rows.
    multi_class : {"auto", "multinomial", "ovr"}, default="auto"
        For three or more classes: one softmax model, or with "ovr" one binary model a class.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    certificate_ : Certificate
        ``converged``, ``gap``, ``proven``, ``solver`` and ``iterations``; for "ovr", the worst.
    n_iter_ : ndarray of shape (1,), or (n_classes,) for "ovr"
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from separatrix import LogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = LogisticRegression().fit(X, y)
    >>> round(model.score(X, y), 3), model.certificate_.converged
    (0.958, True)
    """

    _parameter_constraints: ClassVar = {
        "penalty": [
            StrOptions({"auto", "l1", "l2", "elasticnet"}),
            None,
            Hidden(StrOptions({"deprecated"})),
        ],
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [None, Interval(Real, 0, None, closed="neither")],
        "class_weight": [None, dict, StrOptions({"balanced"})],
        "random_state": [None, "random_state"],
        "solver": [StrOptions(_SOLVERS)],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "multi_class": [StrOptions({"auto", "multinomial", "ovr"})],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": [
            None,
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
        ],
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 1000,
        multi_class: str = "auto",
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.multi_class = multi_class
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the optimum, or warn why there is none.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 is the row twice; a weight of 0 leaves it out.
        """
        check_parameters(self)
        strengths = self._strengths()
        with own_threads(self.n_jobs), keeping_last_fit(self):
            checked = check_features(self, X, fitting=True)
            labels = check_labels(y, checked.shape[0], sample_weight, self.class_weight)
            design, labels = self._design(checked, labels, is_penalised=any(strengths))
            problems = self._problems(design, labels, strengths)
            with Monitor(self, X, y, sample_weight) as monitor:
                solutions = self._solve(problems, labels, monitor)
                coef = np.concatenate([solution.coef for solution in solutions], axis=1)
                for name, value in self._attributes(problems[0], labels, coef).items():
                    setattr(self, name, value)
                certificates = [solution.certificate for solution in solutions]
                self.n_iter_ = np.array([each.iterations for each in certificates], np.int32)
                self.certificate_ = _worst(certificates)
                monitor.finish(self.certificate_)
        self._warn_of_shortfalls(problems, solutions)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return probabilities(self._scores(X), self.multi_class == "ovr")

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``, exact even where that rounds to 0 or 1."""
        return log_probabilities(self._scores(X), self.multi_class == "ovr")

    def _strengths(self) -> tuple[float, float]:
        """Of the L1 and L2 penalties, beside a loss of weight 1."""
        ratio = self.l1_ratio
        if self.penalty is None:
            if self.C not in (1, math.inf) or ratio:
                warn_overridden("penalty=None", "C and l1_ratio")
            return 0.0, 0.0
        if self.penalty in ("l1", "l2"):
            named = float(self.penalty == "l1")
            if ratio and ratio != named:
                warn_overridden(f"penalty={self.penalty!r}", f"l1_ratio={ratio}")
            ratio = named
        elif ratio is None and self.penalty == "elasticnet":
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio, C = float(ratio or 0), float(self.C)
        return ratio / C, (1 - ratio) / C

    def _design(self, X: Any, labels: Labels, is_penalised: bool) -> tuple[Design, Labels]:
        intercept = bool(self.fit_intercept)
        centred = intercept and (self.intercept_scaling is None or not is_penalised)
        design = make_design(X, intercept, centred)
        if not design.is_in_range():
            refuse_values(self, X)
        if labels.weights.all():
            return design, labels
        # Rows of no weight often hold fill values, which must not set a column's centre or scale.
        rows = np.flatnonzero(labels.weights)
        kept = Labels(labels.classes, labels.codes[rows], labels.weights[rows])
        return make_design(X[rows], intercept, centred), kept

    def _problems(
        self, design: Design, labels: Labels, strengths: tuple[float, float]
    ) -> list[Problem]:
        last = 1.0
        if design.intercept:
            last = 0.0 if self.intercept_scaling is None else 1 / self.intercept_scaling
        penalty = Penalty.uniform(*strengths, design.width, last)
        n_classes, codes, weights = len(labels.classes), labels.codes, labels.weights
        if n_classes > 2 and self.multi_class != "ovr":
            return [Problem(design, Softmax(n_classes), codes.astype(np.float64), weights, penalty)]
        positives = range(n_classes) if n_classes > 2 else [1]
        loss, signs = cast(Loss, Logistic()), 2 * np.eye(n_classes) - 1
        return [Problem(design, loss, signs[k].take(codes), weights, penalty) for k in positives]

    def _solve(self, problems: list[Problem], labels: Labels, monitor: Monitor) -> list[Solution]:
        design, outputs = problems[0].design, problems[0].loss.outputs
        start = (
            self._last_coef(design, labels, outputs * len(problems)) if self.warm_start else None
        )
        current = np.zeros((design.width, outputs * len(problems))) if monitor.is_watched else None

        def solve_one(k: int) -> Solution:
            own = slice(k * outputs, (k + 1) * outputs)
            stopping = Stopping(float(self.tol), int(self.max_iter))
            if current is not None:

                def attributes(coef: Floats) -> dict[str, Any]:
                    current[:, own] = coef
                    return self._attributes(problems[k], labels, current)

                stopping = stopping._replace(
                    watch=partial(monitor.watch, attributes),
                    is_cancelled=lambda: monitor.is_cancelled,
                )
            return solve(problems[k], None if start is None else start[:, own].copy(), stopping)

        return [solve_one(k) for k in range(len(problems))]

    def _last_coef(self, design: Design, labels: Labels, outputs: int) -> Floats | None:
        if not hasattr(self, "coef_"):
            return None
        coef = self._dense_coef().T.astype(np.float64)
        if coef.shape != (design.n_features, outputs):
            raise ValueError(
                f"warm_start needs the last fit's columns and classes: coef_ has shape "
                f"{coef.T.shape}, and this fit needs {(outputs, design.n_features)}."
            )
        return design.from_raw(np.vstack([coef, self.intercept_]) if design.intercept else coef)

    @staticmethod
    def _attributes(problem: Problem, labels: Labels, coef: Floats) -> dict[str, Any]:
        design = problem.design
        raw = design.to_raw(coef)
        intercept = raw[-1].copy() if design.intercept else np.zeros(raw.shape[1])
        if problem.loss.outputs > 1 and problem.has_free_intercept:
            intercept -= intercept.mean()  # only their differences are determined
        return {
            "classes_": labels.classes,
            "coef_": raw[: design.n_features].T.copy(),
            "intercept_": intercept,
        }

    def _warn_of_shortfalls(self, problems: list[Problem], solutions: list[Solution]) -> None:
        for k, (problem, (_, certificate, separation)) in enumerate(
            zip(problems, solutions, strict=True)
        ):
            if certificate.converged:
                continue
            which = f"for class {self.classes_.tolist()[k]!r}, " if len(problems) > 1 else ""
            if separation is None:
                cause = why_short(certificate, self.tol, self.max_iter)
            else:
                columns = name_columns(self, separating_features(problem, separation))
                kind, rows = (
                    ("complete", "every row")
                    if separation.complete
                    else ("quasi-complete", "some rows")
                )
                cause = (
                    f"none exists, because of {kind} separation. The class of {rows} follows "
                    f"without error from {columns}, so those coefficients grow without bound. "
                    "Use a penalty (a finite C), or drop or merge those columns."
                )
            warn_unconverged(self, which + cause)


def _worst(certificates: list[Certificate]) -> Certificate:
    if len(certificates) == 1:
        return certificates[0]
    worst = max(certificates, key=lambda each: (not each.converged, each.gap))
    iterations = max(each.iterations for each in certificates)
    return replace(worst, proven=all(each.proven for each in certificates), iterations=iterations)
