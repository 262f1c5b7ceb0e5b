"""Support vector regression with a kernel."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.path import Given
from separatrix.estimators.base.validation import NOT_NEGATIVE
from separatrix.estimators.svm.kernel_machine import KernelMachine, Training
from separatrix.estimators.svm.kernel_sharing import Multipliers
from separatrix.runtime.arrays import Floats
from separatrix.solvers.svm.kernel.dual import Dual


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression with a kernel, fitted to its optimum on every core.

    Minimises ``C * sum(weight * max(0, |y - prediction| - epsilon)) + |w|^2 / 2`` in the kernel's
    feature space.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size, in the units of y, cost nothing.
    kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter, n_jobs
        As for `SVC`.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The support vectors' row numbers.
    support_vectors_ : array of shape (n_support, n_features)
    dual_coef_ : array of shape (1, n_support)
    n_support_, intercept_ : ndarray of shape (1,)
    coef_ : array of shape (1, n_features)
        Only for the linear kernel.
    n_iter_ : int
    certificate_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As for `SVC`.

    Examples
    --------
    >>> import numpy as np
    >>> from separatrix import SVR
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> model = SVR(C=10, epsilon=0.01).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(1).tolist()
    [1.0]
    """

    _parameter_constraints: ClassVar = KernelMachine._parameter_constraints | {
        "epsilon": [NOT_NEGATIVE]
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _prepare(self, given: Given) -> Training:
        X, n_rows = self._check_input(given.X, fitting=True)
        targets, weights = (
            check_numbers(given.y, n_rows),
            check_weights(given.sample_weight, n_rows),
        )
        return self._training(given, X, targets, weights)

    def _fit(self, training: Training, last: Multipliers | None) -> Multipliers | None:
        setup, bounds = self._setup(training), self._bounds(training.weights)
        dual = Dual(np.asarray(training.targets), -bounds, bounds, float(self.epsilon))
        with Monitor(self, self.tol, training.given) as monitor:
            rows, start = np.arange(len(bounds)), self._start(setup, bounds, last)
            machine = setup.trainer.train(rows, dual, self._stopping(monitor), start)
            support = np.flatnonzero(machine.multipliers)
            found = np.array([machine.intercept]), [machine.coef], machine.certificate
            cause = self._store(
                training, setup, support, machine.multipliers[None, support], *found
            )
            self.n_support_ = np.array([len(support)], np.int32)
            self.n_iter_ = machine.certificate.iterations
            monitor.finish(self.certificate_)
        self._warn(cause)
        return (
            self._hand_on(setup, bounds, machine.multipliers) if training.given.is_shared else None
        )

    def predict(self, X: Any) -> Floats:
        """The predicted targets."""
        return self._scores(X)[:, 0]
