"""Novelty detection by a support vector machine with one class (Schölkopf and others, 2001)."""

from __future__ import annotations

from numbers import Real
from typing import Annotated, Self

import numpy as np
from sklearn.base import OutlierMixin

from separatrix._compat.sklearn import Interval
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_weights
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.path import Given, PathFitter, Weights
from separatrix.estimators.svm.kernel_machine import KernelMachine, Machines, Setup, Training
from separatrix.estimators.svm.kernel_sharing import KernelStore
from separatrix.runtime.arrays import Floats, Indices, MatrixLike
from separatrix.solvers.svm.kernel.one_class import is_degenerate, train_one_class
from separatrix.solvers.svm.kernel.trainers import KernelTrainer


@param.define
class OneClassSVM(OutlierMixin, KernelMachine):
    """A boundary around most of the rows, fitted to its optimum on every core.

    Minimises ``|w|^2 / 2 + sum(weight * max(0, offset - score)) - nu * sum(weight) * offset`` in
    the kernel's feature space.

    Parameters
    ----------
    nu : float, default=0.5
        Above 0 and at most 1. At most this share of the training rows are outliers, and at least
        this share are support vectors, by weight.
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
    offset_ : ndarray of shape (1,)
        The least of `score_samples` that is not an outlier's. It is ``-intercept_``.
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
    >>> from separatrix import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0], [1], [2], [3], [4]]).predict([[2], [9]]).tolist()
    [1, -1]
    """

    nu: Annotated[float, Interval(Real, 0, 1, closed="right")] = 0.5
    C: param.Positive = param.field(default=1.0, init=False)  # A multiplier's bound is its weight.

    _has_linear_solver = False

    def fit(self, X: MatrixLike, y: object = None, sample_weight: Weights = None) -> Self:
        """Fit to the optimum, or warn why not.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 is the row twice; a weight of 0 leaves it out.
        """
        return PathFitter(Given(X, None, sample_weight)).step(self)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return ``score_samples(X) - offset_``, which is below zero for outliers."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: MatrixLike) -> Floats:
        """Return the weighted sum of the kernel with the support vectors. Higher is more usual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: MatrixLike) -> Indices:
        """Return -1 for outliers, and 1 for rows inside the boundary or on it."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _targets(self, given: Given, n_rows: int) -> tuple[Floats, Floats]:
        return np.zeros(n_rows), check_weights(given.sample_weight, n_rows)

    def _solve(
        self, training: Training, setup: Setup, start: Floats | None, monitor: Monitor
    ) -> Machines:
        assert isinstance(setup.trainer, KernelTrainer)
        stopping = self._stopping(monitor)
        machine = train_one_class(setup.trainer, setup.bounds, float(self.nu), stopping)
        if self.kernel == "linear":
            assert isinstance(training.source, KernelStore)
            machine = machine._replace(coef=machine.multipliers @ training.source.points.X)
        return Machines.lone(machine)

    def _store(self, training: Training, setup: Setup, machines: Machines) -> None:
        super()._store(training, setup, machines)
        self.offset_ = -self.intercept_

    def _shortfall(self, training: Training, setup: Setup, machines: Machines) -> str | None:
        assert isinstance(setup.trainer, KernelTrainer)
        cause = super()._shortfall(training, setup, machines)
        if cause and is_degenerate(setup.trainer.matrix, machines.multipliers[0]):
            return (
                "the rows surround the origin of the kernel's space, so no boundary sets them "
                "apart from it and every score is zero but for rounding. Use kernel='rbf', or "
                "leave X uncentred."
            )
        return cause
