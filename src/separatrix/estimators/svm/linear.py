"""Linear support vector machines, for classes and for numbers."""

from __future__ import annotations

from typing import Literal

import numpy as np

from separatrix.estimators.base import convex, param
from separatrix.estimators.base.labels import Labels
from separatrix.estimators.base.linear_model import Sparsifiable, one_vs_rest, penalty_for
from separatrix.estimators.base.monitor import Attributes
from separatrix.estimators.base.path import Given
from separatrix.objective.crammer_singer import CrammerSinger, with_margins
from separatrix.objective.loss import Loss
from separatrix.objective.penalty import Penalty
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats
from separatrix.runtime.device import to_host
from separatrix.solvers.problem import Problem, Solution


@param.define
class _LinearMachine(convex.ConvexModel):
    C: param.Positive = 1.0
    tol: param.Positive | Literal["auto"] = "auto"
    intercept_scaling: param.OptionalPositive = None
    max_iter: param.Count = 5000
    dual: bool | Literal["auto"] = "auto"
    random_state: param.RandomState = None

    def _is_centred(self) -> bool:
        return bool(self.fit_intercept) and self.intercept_scaling is None

    def _is_squared(self) -> bool:
        return self.loss.startswith("squared") and getattr(self, "multi_class", "ovr") == "ovr"

    def _tolerance(self) -> float:
        # At a kink the proven gap falls only as the root of the error, so less of it is needed.
        return (1e-6 if self._is_squared() else 1e-4) if isinstance(self.tol, str) else self.tol

    def _store(self, training: convex.Training, solutions: list[Solution]) -> None:
        super()._store(training, solutions)
        self.__dict__.pop("support_", None)
        if training.rows is not None:
            is_support = np.zeros(len(training.rows), bool)
            for solution in solutions:
                assert solution.slopes is not None
                is_support |= solution.slopes.any(axis=1)
            self.support_ = training.rows[is_support]

    def _widths(self, margin: float) -> Floats:
        """Return the distance between the scores -margin and +margin, for each row of `coef_`."""
        coef = np.atleast_2d(self._dense_coef())
        lengths = np.sqrt(np.einsum("kj,kj->k", coef, coef))
        return np.divide(2 * margin, lengths, out=np.full(len(coef), np.inf), where=lengths > 0)


@param.define
class LinearSVC(convex.ConvexClassifier, Sparsifiable, _LinearMachine):
    """A linear support vector classifier, fitted to its optimum with no scaling needed.

    Minimises ``C * sum(weight * loss) + |w|^2 / 2``, or ``+ |w|_1`` with an L1 penalty.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The norm of the coefficients that is penalised.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Either works with either penalty.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One binary model a class, or one joint model. The joint one has its own hinge loss in
        place of `loss`, and needs the L2 penalty.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight. With three
        or more classes and "ovr", it counts only in that class's own model.
    C : float, default=1.0
        The cost of a row inside the margin.
    tol : float or "auto", default="auto"
        The largest gap to the optimum, as a fraction of the objective. "auto" is 1e-6 for a
        squared loss and 1e-4 for the others.
    intercept_scaling : float, default=None
        A number selects LIBLINEAR's objective, which penalises ``intercept / intercept_scaling``.
    max_iter : int, default=5000
        The most steps, or rounds over the rows.
    dual : bool or "auto", default="auto"
        Checked and accepted. It never changes the answer.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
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
        ``2 / |w|``: the distance between the hyperplanes where the score is -1 and +1.
    n_iter_ : int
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
    >>> from separatrix import LinearSVC
    >>> model = LinearSVC(loss="hinge").fit([[0], [1], [5], [9]], [0, 0, 1, 1])
    >>> model.support_.tolist(), model.margin_width_.round(6).tolist()
    ([1, 2], [4.0])
    """

    penalty: Literal["l1", "l2"] = param.field(default="l2", kw_only=False)
    loss: Literal["hinge", "squared_hinge"] = param.field(default="squared_hinge", kw_only=False)
    multi_class: Literal["ovr", "crammer_singer"] = "ovr"
    class_weight: param.ClassWeight = None

    @property
    def margin_width_(self) -> Floats:
        return self._widths(1.0)

    def _prepare(self, given: Given) -> convex.Training:
        if self.multi_class == "ovr":
            return super()._prepare(given)
        if self.penalty == "l1":
            raise ValueError("penalty='l1' is not supported with multi_class='crammer_singer'.")
        return super()._prepare(given._replace(X=to_host(given.X)))  # Its loss needs the host.

    def _n_joint_classes(self, labels: Labels | None) -> int:
        return int(labels.has_weight.sum()) if labels and self.multi_class != "ovr" else 0

    def _targets(self, labels: Labels) -> list[tuple[Floats, Floats]]:
        if (n_classes := self._n_joint_classes(labels)) > 2:
            return [(with_margins(labels.codes, n_classes), labels.weights)]
        signs = one_vs_rest(labels.codes, len(labels.classes))
        return [(y, labels.against_the_rest(y)) for y in signs]

    def _loss(self, training: convex.Training) -> Loss:
        n_classes = self._n_joint_classes(training.labels)
        return CrammerSinger(n_classes) if n_classes > 2 else Slack.hinge(self._is_squared())

    def _penalty(self, training: convex.Training) -> Penalty:
        # Two joint classes share their difference equally, which halves the penalty on it.
        strength = 1 / float(self.C) / (2 if self._n_joint_classes(training.labels) == 2 else 1)
        strengths = (strength, 0.0) if self.penalty == "l1" else (0.0, strength)
        return penalty_for(training.design, *strengths, self.intercept_scaling)


@param.define
class LinearSVR(convex.ConvexRegressor, _LinearMachine):
    """Linear support vector regression, fitted to its optimum with no scaling needed.

    Minimises ``C * sum(weight * max(0, |y - prediction| - epsilon)) + |w|^2 / 2``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of y, cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The second squares each row's excess.
    C : float, default=1.0
        The cost of an error beyond `epsilon`.
    tol : float or "auto", default="auto"
        The largest gap to the optimum, as a fraction of the objective. "auto" is 1e-6 for a
        squared loss and 1e-4 for the others.
    intercept_scaling : float, default=None
        A number selects LIBLINEAR's objective, which penalises ``intercept / intercept_scaling``.
    max_iter : int, default=5000
        The most steps, or rounds over the rows.
    dual : bool or "auto", default="auto"
        Checked and accepted. It never changes the answer.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    support_ : ndarray of shape (n_support,)
        The numbers of the rows that hold the model in place: on the tube's edge, or outside it.
    margin_width_ : float
        ``2 * epsilon / |w|``: the width of the tube, measured in X.
    n_iter_ : int
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.predict([[2]]).round(6).tolist()  # The outlier does not move the line.
    [5.0]
    """

    epsilon: param.NonNegative = 0.0
    loss: Literal["epsilon_insensitive", "squared_epsilon_insensitive"] = "epsilon_insensitive"

    _fits_partitions = False  # Its targets are rescaled by their quantiles.

    @property
    def margin_width_(self) -> float:
        return float(self._widths(self.epsilon)[0])

    def _attributes(self, training: convex.Training, problem: Problem, coef: Floats) -> Attributes:
        found = super()._attributes(training, problem, coef)
        return found | {"intercept_": np.atleast_1d(found["intercept_"])}  # as in scikit-learn

    def _loss(self, training: convex.Training) -> Loss:
        return Slack.tube(self.epsilon, self._is_squared())

    def _penalty(self, training: convex.Training) -> Penalty:
        return penalty_for(training.design, 0.0, 1 / float(self.C), self.intercept_scaling)
