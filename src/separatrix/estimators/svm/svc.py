"""Support vector classification with a kernel, one machine for each pair of classes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import NotFittedError

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.design.stored import StoredKernel
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import Labels, check_labels
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.path import Given
from separatrix.estimators.base.weightless import ABSENT, CONSTANT
from separatrix.estimators.svm.kernel_machine import KernelMachine, Machines, Setup, Training
from separatrix.objective.one_vs_one import class_pairs, coupled_log_probabilities, votes
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.runtime.arrays import Array, Floats, Indices, MatrixLike
from separatrix.solvers.calibration import held_out_folds, log_odds_line
from separatrix.solvers.problem import Certificate, Stopping, worst
from separatrix.solvers.svm.kernel.dual import Dual, Machine
from separatrix.solvers.svm.kernel.small_pairs import Outcomes, has_small_pairs, solve_small_pairs
from separatrix.solvers.svm.kernel.trainers import Trainer


def _has_probability(model: SVC) -> bool:
    if not model._is_calibrating():
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@param.define
class SVC(ClassifierMixin, KernelMachine):
    """A support vector classifier with a kernel, fitted to its optimum on every core.

    Minimises ``C * sum(weight * hinge) + |w|^2 / 2`` in the kernel's feature space, for each pair
    of classes.

    Parameters
    ----------
    probability : bool, default=False
        Whether to calibrate probabilities on five folds. ``predict`` and ``decision_function``
        then follow them.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        For three or more classes: a column for each class, or for each pair.
    break_ties : bool, default=False
        Checked and accepted. Ties are always broken.
    random_state : int or RandomState, default=None
        Draws the calibration's folds. None is a fixed draw.
    C : float, default=1.0
        The cost of a row inside the margin. ``np.inf`` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows and returns the matrix between them.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        For "rbf", "poly" and "sigmoid". "auto" is ``1 / n_features``; "scale" divides that by the
        variance of X, with rows counted by their sample weights.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    tol : float, default=0.001
        The largest violation of the optimality conditions. The fit also goes on until its
        relative duality gap is at most ``tol / 100``.
    cache_size : float, default=200
        The most memory for kernel values, in megabytes.
    max_iter : int, default=-1
        The most steps for each pair of classes, or -1 for no limit.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    shrinking : bool, default=True
        Checked and accepted. The solver always sets aside rows that have settled.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        The support vectors' row numbers, class by class.
    support_vectors_ : array of shape (n_support, n_features)
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : array of shape (n_classes - 1, n_support)
        Each support vector's signed multiplier against each other class.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    coef_ : array of shape (n_pairs, n_features)
        Only for the linear kernel.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The calibration, as LIBSVM states it. Empty without `probability`.
    fit_status_ : int
        0, or 1 if the solver stopped short.
    shape_fit_ : tuple
        The shape of the training X.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
        It is the worst pair's.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from separatrix import SVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> model = SVC(C=10).fit(X, y)
    >>> model.predict([[0.9, 0.1]]).tolist(), model.n_support_.tolist()
    (['odd'], [2, 2])
    """

    probability: bool | param.Deprecated = False
    class_weight: param.ClassWeight = None
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    break_ties: bool = False
    random_state: param.RandomState = None

    def _targets(self, given: Given, n_rows: int) -> tuple[Labels, Floats]:
        labels = check_labels(given.y, n_rows, given.sample_weight, self.class_weight)
        return labels, labels.sample_weights

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's best class. Of two classes, a score of zero gives the first."""
        scores = self._scores(X, self._by_class)
        best = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_.take(best)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return scores; with `probability`, pairs' log-odds or classes' log-probabilities.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes), or
        (n_samples, n_pairs) for "ovo", where a positive score favours the pair's first class.
        """
        by_pair = self.decision_function_shape == "ovo"
        scores = self._scores(X, self._by_pair if by_pair else self._by_class)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @available_if(_has_probability)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class, in the order of ``classes_``."""
        return probabilities(self._calibrated_scores(X), one_vs_rest=False)

    @available_if(_has_probability)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return log_probabilities(self._calibrated_scores(X), one_vs_rest=False)

    def _is_calibrating(self) -> bool:
        return bool(self.probability) and not isinstance(self.probability, str)

    def _solve(
        self, training: Training, setup: Setup, start: Floats | None, monitor: Monitor
    ) -> Machines:
        labels, bounds = training.targets, setup.bounds
        assert isinstance(labels, Labels)
        n_classes, trainer = len(labels.classes), setup.trainer
        sizes = np.bincount(labels.codes, minlength=n_classes)
        table = np.zeros((n_classes - 1, len(bounds))) if start is None else start
        (first, second), stopping = class_pairs(n_classes), self._stopping(monitor)
        pairs = Outcomes.none(len(first))
        # The two routes break ties differently, which only an indefinite kernel would notice.
        is_free = self.max_iter < 0 and not monitor.is_watched and setup.is_surely_convex
        if is_free and setup.stored and has_small_pairs(sizes):
            pairs = solve_small_pairs(setup.stored, sizes, bounds, table, stopping.tolerance)
        is_left = (pairs.gaps == np.inf) | self._is_calibrating()
        left, seed = np.flatnonzero(is_left), 0
        members = [np.flatnonzero(labels.codes == k) for k in range(n_classes * is_left.any())]
        if self._is_calibrating() and self.random_state is not None:
            seed = check_random_state(self.random_state).randint(2**31 - 1)

        def solve(position: int) -> tuple[Certificate, Any, Any]:
            k = left[position]
            if not sizes[first[k]] or not sizes[second[k]]:  # A class of no weight always loses.
                lead = float(sizes[first[k]] > 0) - float(sizes[second[k]] > 0)
                pairs.intercepts[k] = lead if n_classes > 2 else -lead
                return CONSTANT, np.zeros(getattr(self, "n_features_in_", 0)), (-ABSENT, 0.0)
            rows = np.sort(np.concatenate([members[first[k]], members[second[k]]]))
            is_first = labels.codes[rows] == first[k]
            is_positive = is_first == (n_classes > 2)
            high = bounds[rows] * is_positive
            entries = (np.where(is_first, second[k] - 1, first[k]), rows)
            dual = Dual(2.0 * is_positive - 1, high - bounds[rows], high, 0.0)
            start = table[entries]
            machine = trainer.train(rows, dual, stopping, start if start.any() else None)
            line = None
            table[entries], pairs.intercepts[k] = machine.multipliers, machine.intercept
            pairs.steps[k] += machine.certificate.iterations
            if self._is_calibrating():
                scores = _held_out_scores(trainer, rows, dual, machine, stopping, seed)
                line = log_odds_line(scores, dual.targets, labels.weights[rows])
            return machine.certificate, machine.coef, line

        solved = monitor.each(
            solve, len(left), trainer.most_threads(int(np.sort(sizes)[-2:].sum()))
        )
        certificates, coefs, lines = ([each[i] for each in solved] for i in range(3))
        if not is_left.all():
            gap = float(pairs.gaps[~is_left].max())
            certificates.append(Certificate(True, gap, True, "smo", int(pairs.steps.max())))
        support = np.flatnonzero(table.any(axis=0))
        support = support[np.argsort(labels.codes[support], kind="stable")]
        found = Machines(table, support, pairs.intercepts, coefs, worst(certificates), pairs.steps)
        return found._replace(calibrations=lines) if self._is_calibrating() else found

    def _store(self, training: Training, setup: Setup, machines: Machines) -> None:
        super()._store(training, setup, machines)
        labels = training.targets
        assert isinstance(labels, Labels)
        self.classes_, self.class_weight_ = labels.classes, labels.factors
        counts = np.bincount(labels.codes[machines.support], minlength=len(labels.classes))
        self.n_support_, self.n_iter_ = counts.astype(np.int32), machines.steps
        slopes, offsets = np.array(machines.calibrations).reshape(-1, 2).T
        # LIBSVM's odds are against the first class, from a score that favours it.
        self.probA_, self.probB_ = -slopes, -offsets if len(counts) > 2 else offsets

    def _sum_over_support(self, matrix: KernelMatrix, rows: Indices, columns: Array) -> Floats:
        n_classes = len(self.classes_)
        if n_classes == 2:
            return super()._sum_over_support(matrix, rows, columns)
        stops, weights = np.cumsum(self.n_support_), self._dual_coef
        if isinstance(matrix, StoredKernel):  # Reading each class whole beats picking from it.
            block, positions = matrix.values[rows[0] : rows[-1] + 1], matrix.places[columns]
            weights = np.zeros((n_classes - 1, len(matrix.order)))
            weights[:, positions], stops = self._dual_coef, np.r_[-1, positions][stops] + 1
        else:
            block = matrix.block(rows, columns)
        sums = np.empty((n_classes, n_classes - 1, len(rows)))
        for k, own in enumerate(map(slice, [0, *stops.tolist()], stops.tolist(), strict=False)):
            np.matmul(weights[:, own], block[:, own].T, out=sums[k])
        first, second = class_pairs(n_classes)
        return (sums[first, second - 1] + sums[second, first]).T

    def _by_pair(self, raw: Floats) -> Floats:
        if not len(self.probA_):
            return raw
        return -self.probA_ * raw + (self.probB_ if raw.shape[1] == 1 else -self.probB_)

    def _by_class(self, raw: Floats) -> Floats:
        scores, n_classes = self._by_pair(raw), len(self.classes_)
        if n_classes == 2:
            return scores
        if len(self.probA_):
            return coupled_log_probabilities(scores, self.n_support_)
        return votes(scores, n_classes)

    def _calibrated_scores(self, X: MatrixLike) -> Floats:
        if not len(getattr(self, "probA_", [None])):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._scores(X, self._by_class)


def _held_out_scores(
    trainer: Trainer, rows: Indices, dual: Dual, whole: Machine, stopping: Stopping, seed: int
) -> Floats:
    """Return each row's score by a machine that was trained without its fold."""
    scores = trainer.score(whole, rows, rows)
    for is_out in held_out_folds(dual.targets, scores, seed):
        kept = np.flatnonzero(~is_out)
        # The whole fit's multipliers are a good start, once the two classes' balance again.
        start = whole.multipliers[kept]
        up, down = start[start > 0].sum(), -start[start < 0].sum()
        start *= min(up, down) / (np.where(start > 0, up, down) + 1e-300)
        machine = trainer.train(rows[kept], dual.subset(kept), stopping, start)
        scores[is_out] = trainer.score(machine, rows[kept], rows[is_out])
    return scores
