"""Support vector regression with a kernel."""

import numpy as np
from sklearn.base import RegressorMixin

from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_numbers, check_weights
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.path import Given
from separatrix.estimators.svm.kernel_machine import KernelMachine, Machines, Setup, Training
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.solvers.svm.kernel.dual import Dual


@param.define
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

    epsilon: param.NonNegative = 0.1

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted targets."""
        return self._scores(X)[:, 0]

    def _targets(self, given: Given, n_rows: int) -> tuple[Floats, Floats]:
        return check_numbers(given.y, n_rows), check_weights(given.sample_weight, n_rows)

    def _solve(
        self, training: Training, setup: Setup, start: Floats | None, monitor: Monitor
    ) -> Machines:
        dual = Dual(np.asarray(training.targets), -setup.bounds, setup.bounds, float(self.epsilon))
        rows, start = np.arange(len(setup.bounds)), None if start is None else start[0]
        machine = setup.trainer.train(rows, dual, self._stopping(monitor), start)
        support, certificate = np.flatnonzero(machine.multipliers), machine.certificate
        intercepts, coefs = np.array([machine.intercept]), [machine.coef]
        return Machines(machine.multipliers[None], support, intercepts, coefs, certificate)

    def _store(self, training: Training, setup: Setup, machines: Machines) -> None:
        super()._store(training, setup, machines)
        self.n_support_ = np.array([len(machines.support)], np.int32)
        self.n_iter_ = machines.certificate.iterations
