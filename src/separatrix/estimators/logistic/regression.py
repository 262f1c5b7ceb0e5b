"""Logistic regression: binary, multinomial and one-vs-rest."""

from __future__ import annotations

import math
from typing import Annotated, Literal

import numpy as np

from separatrix._compat.sklearn import CallbackSupport
from separatrix.estimators.base import param
from separatrix.estimators.base.backend import on_backend
from separatrix.estimators.base.constraints import Constrained, constrain
from separatrix.estimators.base.convex import ConvexClassifier, Training
from separatrix.estimators.base.labels import Labels
from separatrix.estimators.base.linear_model import (
    LinearClassifier,
    Sparsifiable,
    one_vs_rest,
    penalty_for,
)
from separatrix.estimators.base.monitor import warn_overridden, warn_unconverged, why_short
from separatrix.estimators.base.validation import name_columns
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.family import Family, categorical
from separatrix.objective.loss import Loss
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.runtime.arrays import Floats, MatrixLike, Seed
from separatrix.solvers.newton.separation import separating_features
from separatrix.solvers.problem import Problem, Solution

Penalty = Literal["auto", "l1", "l2", "elasticnet"]
Solver = Literal[
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
]


@param.define
class LogisticScores(LinearClassifier, Sparsifiable, Constrained):
    """A classifier whose scores are log-odds, with the parameters that tuning leaves alone."""

    tol: param.NonNegative = 1e-6
    fit_intercept: bool = True
    intercept_scaling: param.OptionalPositive = None
    class_weight: param.ClassWeight = None
    max_iter: param.Count = 1000
    multi_class: Literal["auto", "multinomial", "ovr"] = "auto"
    verbose: param.Verbose = 0
    dual: bool = False
    solver: Solver = "auto"
    random_state: Annotated[Seed, None, "random_state"] = None

    @property
    def solver_(self) -> str:
        """The algorithm that finished the fit."""
        return self.certificate_.solver

    @property
    def _family(self) -> Family:
        """The family of each independent model, which with "ovr" is binary."""
        return categorical(2 if self.multi_class == "ovr" else len(self.classes_))

    @on_backend
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class, in the order of ``classes_``."""
        return probabilities(self._scores(X), self.multi_class == "ovr")

    @on_backend
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of ``predict_proba``, exact even where that rounds to 0 or 1."""
        return log_probabilities(self._scores(X), self.multi_class == "ovr")


@param.define
class LogisticRegression(CallbackSupport, LogisticScores, ConvexClassifier):
    """Logistic regression, fitted to its optimum with no solver or scaling to choose.

    Minimises ``C * sum(weight * log_loss) + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2``.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "auto" and "elasticnet" follow `l1_ratio`. None fits no penalty, as does ``C=inf``.
    C : float, default=1.0
        The inverse of the penalty's strength.
    alpha : float, default=None
        The strength itself, ``1 / C``. Set one or the other.
    l1_ratio : float in [0, 1], default=0.0
        The share of the penalty that is L1.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    tol : float, default=1e-06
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
    dual : bool, default=False
        Checked and accepted. It never changes the answer.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer: the algorithm follows from the data.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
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
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
        The algorithm that was chosen.
    n_iter_ : ndarray of shape (1,), or (n_classes,) for "ovr"
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
        For "ovr" it is the worst class's.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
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

    penalty: Penalty | param.Deprecated | None = param.field(default="auto", kw_only=False)
    C: param.PositiveOrInfinite = 1.0
    alpha: param.NonNegative | None = None
    l1_ratio: param.Fraction | None = 0.0
    warm_start: bool = False

    @property
    def _is_unpenalised(self) -> bool:
        return self.penalty is None or math.inf == self.C or self.alpha == 0

    def _strengths(self) -> tuple[float, float]:
        """Return the strengths of the L1 and L2 penalties, beside a loss of weight 1."""
        ratio, alpha = self.l1_ratio, 1.0 if self.alpha is None else float(self.alpha)
        if alpha != 1 and self.C != 1:
            raise ValueError(
                f"Set either C or alpha, which is 1 / C; got C={self.C}, alpha={alpha}."
            )
        if self.penalty is None:
            if alpha / self.C not in (1, 0) or ratio:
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
        return alpha * ratio / C, alpha * (1 - ratio) / C

    def _is_centred(self) -> bool:
        return bool(self.fit_intercept) and (self.intercept_scaling is None or self._is_unpenalised)

    def _targets(self, labels: Labels) -> list[tuple[Floats, Floats]]:
        if len(labels.classes) == 2 or self.multi_class == "ovr":
            return [(y, labels.weights) for y in one_vs_rest(labels.codes, len(labels.classes))]
        if self.offset is not None:
            raise ValueError(
                "offset would add the same to every class's score, and so change nothing. It "
                "needs two classes, or multi_class='ovr'."
            )
        return [(np.multiply(labels.codes, 1.0), labels.weights)]

    def _loss(self, training: Training) -> Loss:
        assert training.labels
        n_classes = int(training.labels.has_weight.sum())
        return categorical(2 if self.multi_class == "ovr" else n_classes).loss

    def _penalty(self, training: Training) -> ElasticNetPenalty:
        uniform = penalty_for(training.design, *self._strengths(), self.intercept_scaling)
        return constrain(self, uniform)

    def _store(self, training: Training, solutions: list[Solution]) -> None:
        iterations = [solution.certificate.iterations for solution in solutions]
        self.n_iter_ = np.array(iterations or [0], np.int32)

    def _warn_of_shortfalls(
        self, training: Training, problems: list[Problem], solutions: list[Solution]
    ) -> None:
        assert training.labels
        classes = training.labels.classes[training.labels.has_weight].tolist()
        for k, (problem, solution) in enumerate(zip(problems, solutions, strict=True)):
            certificate, separation = solution.certificate, solution.separation
            if certificate.converged:
                continue
            which = f"for class {classes[k]!r}, " if len(problems) > 1 else ""
            if separation is None:
                cause, features = why_short(certificate, self._tolerance(), self.max_iter), None
            else:
                features = separating_features(problem, separation)
                columns = name_columns(self, features)
                kind = "complete" if separation.complete else "quasi-complete"
                rows = "every row" if separation.complete else "some rows"
                cause = (
                    f"none exists, because of {kind} separation. The class of {rows} follows "
                    f"without error from {columns}, so those coefficients grow without bound. "
                    "Use a penalty (a finite C), or drop or merge those columns."
                )
            warn_unconverged(self, which + cause, features)
