"""Support vector classification with a kernel, one machine for each pair of classes."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import NotFittedError

from separatrix.design.kernel_matrix import KernelMatrix
from separatrix.estimators.kernel_machine import KernelMachine
from separatrix.estimators.labels import Labels, check_labels
from separatrix.estimators.monitor import Monitor
from separatrix.estimators.validation import CLASS_WEIGHT, check_parameters, keeping_last_fit
from separatrix.objective.one_vs_one import class_pairs, coupled_log_probabilities, votes
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.threads import own_threads
from separatrix.solvers.calibration import held_out_folds, log_odds_line
from separatrix.solvers.kernel.dual import Dual, Machine
from separatrix.solvers.kernel.trainers import Trainer
from separatrix.solvers.problem import Stopping


class _Pair(NamedTuple):
    support: Indices
    machine: Machine  # with the support vectors' multipliers only
    line: tuple[float, float] | None  # from scores to log-odds


def _has_probability(model: "SVC") -> bool:
    if not model._is_calibrating():
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """A support vector classifier with a kernel, fitted to its optimum on every core.

    Minimises ``C * sum(weight * hinge) + |w|^2 / 2`` in the kernel's feature space, for each pair
    of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row inside the margin. ``np.inf`` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows and returns the matrix between them.
    degree : int, default=3
        Of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        For "rbf", "poly" and "sigmoid". "auto" is ``1 / n_features``; "scale" divides that by the
        variance of X, with rows counted by their sample weights.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    shrinking, break_ties
        Checked and accepted. Rows are always set aside, and ties always broken.
    probability : bool, default=False
        Whether to calibrate probabilities on five folds. ``predict`` and ``decision_function``
        then follow them.
    tol : float, default=1e-3
        The largest violation of the optimality conditions. The fit also goes on until its
        relative duality gap is at most ``tol / 100``.
    cache_size : float, default=200
        The most memory for kernel values, in megabytes.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    max_iter : int, default=-1
        The most steps for each pair of classes, or -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        For three or more classes: a column for each class, or for each pair.
    random_state : int or RandomState, default=None
        Draws the calibration's folds. None is a fixed draw.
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
    certificate_ : Certificate
        ``converged``, ``gap``, ``proven``, ``solver`` and ``iterations``, of the worst pair.
    fit_status_ : int
        0, or 1 if the solver stopped short.
    shape_fit_, n_features_in_, feature_names_in_
        Of the training X.

    Examples
    --------
    >>> from separatrix import SVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> model = SVC(C=10).fit(X, y)
    >>> model.predict([[0.9, 0.1]]).tolist(), model.n_support_.tolist()
    (['odd'], [2, 2])
    """

    _parameter_constraints: ClassVar = KernelMachine._parameter_constraints | {
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the optimum, or warn why not.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 is the row twice; a weight of 0 leaves it out.
        """
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            checked, n_rows = self._check_input(X, fitting=True)
            labels = check_labels(y, n_rows, sample_weight, self.class_weight)
            training = self._prepare(checked, labels.sample_weights, is_regression=False)
            labels = labels.subset(training.rows)
            with Monitor(self, self.tol, X, y, sample_weight) as monitor:
                pairs = self._solve(training.trainer, labels, monitor)
                support, dual_coef = _lay_out(pairs, labels)
                machines = [pair.machine for pair in pairs]
                cause = self._store(checked, training, support, dual_coef, machines)
                self._store_classes(pairs, labels, support)
                monitor.finish(self.certificate_)
        self._warn(cause)
        return self

    def predict(self, X: Any) -> Array:
        """The class with the best score. Of two classes, a score of zero gives the first."""
        scores = self._scores(X, self._by_class)
        best = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_.take(best)

    def decision_function(self, X: Any) -> Floats:
        """Scores; with `probability`, log-odds for pairs and log-probabilities for classes.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes), or
        (n_samples, n_pairs) for "ovo", where a positive score favours the pair's first class.
        """
        by_pair = self.decision_function_shape == "ovo"
        scores = self._scores(X, self._by_pair if by_pair else self._by_class)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @available_if(_has_probability)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return probabilities(self._calibrated_scores(X), one_vs_rest=False)

    @available_if(_has_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        return log_probabilities(self._calibrated_scores(X), one_vs_rest=False)

    def _is_calibrating(self) -> bool:
        return bool(self.probability) and not isinstance(self.probability, str)

    def _solve(self, trainer: Trainer, labels: Labels, monitor: Monitor) -> list[_Pair]:
        n_classes, bounds = len(labels.classes), self._bounds(labels.weights)
        members = [np.flatnonzero(labels.codes == k) for k in range(n_classes)]
        (first, second), stopping = class_pairs(n_classes), self._stopping(monitor)
        seed = 0
        if self._is_calibrating() and self.random_state is not None:
            seed = check_random_state(self.random_state).randint(2**31 - 1)

        def solve(k: int) -> _Pair:
            rows = np.sort(np.concatenate([members[first[k]], members[second[k]]]))
            is_positive = labels.codes[rows] == (first[k] if n_classes > 2 else 1)
            high = bounds[rows] * is_positive
            dual = Dual(2.0 * is_positive - 1, high - bounds[rows], high, 0.0)
            machine, line = trainer.train(rows, dual, stopping), None
            if self._is_calibrating():
                scores = _held_out_scores(trainer, rows, dual, machine, stopping, seed)
                line = log_odds_line(scores, dual.targets, labels.weights[rows])
            used = np.flatnonzero(machine.multipliers)
            return _Pair(rows[used], machine._replace(multipliers=machine.multipliers[used]), line)

        sizes = sorted(map(len, members))
        return monitor.each(solve, len(first), trainer.most_threads(sizes[-1] + sizes[-2]))

    def _store_classes(self, pairs: list[_Pair], labels: Labels, support: Indices) -> None:
        self.classes_, self.class_weight_ = labels.classes, labels.factors
        counts = np.bincount(labels.codes[support], minlength=len(labels.classes))
        self.n_support_ = counts.astype(np.int32)
        self.n_iter_ = np.array([pair.machine.certificate.iterations for pair in pairs])
        slopes, offsets = np.array([pair.line for pair in pairs if pair.line]).reshape(-1, 2).T
        # LIBSVM's odds are against the first class, from a score that favours it.
        self.probA_, self.probB_ = -slopes, -offsets if len(pairs) > 1 else offsets

    def _sum_over_support(self, matrix: KernelMatrix, rows: Indices, columns: Array) -> Floats:
        n_classes = len(self.classes_)
        if n_classes == 2:
            return super()._sum_over_support(matrix, rows, columns)
        block, stops = matrix.block(rows, columns), np.cumsum(self.n_support_).tolist()
        sums = np.empty((n_classes, n_classes - 1, len(rows)))
        for k, own in enumerate(map(slice, [0, *stops], stops)):
            np.matmul(self._dual_coef[:, own], block[:, own].T, out=sums[k])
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
        return (coupled_log_probabilities if len(self.probA_) else votes)(scores, n_classes)

    def _calibrated_scores(self, X: Any) -> Floats:
        if not len(getattr(self, "probA_", [None])):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._scores(X, self._by_class)


def _held_out_scores(
    trainer: Trainer, rows: Indices, dual: Dual, whole: Machine, stopping: Stopping, seed: int
) -> Floats:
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


def _lay_out(pairs: list[_Pair], labels: Labels) -> tuple[Indices, Floats]:
    """The support vectors class by class, and a row of multipliers for each of their rivals."""
    codes, n_classes = labels.codes, len(labels.classes)
    is_used = np.zeros(len(codes), bool)
    is_used[np.concatenate([pair.support for pair in pairs])] = True
    support = np.flatnonzero(is_used)
    support = support[np.argsort(codes[support], kind="stable")]
    place, dual_coef = np.empty(len(codes), np.intp), np.zeros((n_classes - 1, len(support)))
    place[support] = np.arange(len(support))
    for pair, first, second in zip(pairs, *class_pairs(n_classes), strict=True):
        rivals = np.where(codes[pair.support] == first, second - 1, first)
        dual_coef[rivals, place[pair.support]] = pair.machine.multipliers
    return support, dual_coef
