"""Support vector regression with a kernel."""

from __future__ import annotations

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
    C : float, default=1.0
        The cost of an error beyond `epsilon`.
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
        The most steps, or -1 for no limit.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    shrinking : bool, default=True
        Checked and accepted. The solver always sets aside rows that have settled.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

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
    fit_status_ : int
        0, or 1 if the solver stopped short.
    shape_fit_ : tuple
        The shape of the training X.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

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
        return Machines.lone(setup.trainer.train(rows, dual, self._stopping(monitor), start))
