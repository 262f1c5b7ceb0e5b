"""The kernel, the fit and the sums over support vectors, which the kernel machines share."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._compat.sklearn import Interval, num_samples, safe_indexing
from separatrix.design import Design
from separatrix.design.kernel_matrix import ComputedKernel, GivenKernel, KernelMatrix, LinearKernel
from separatrix.design.points import as_points
from separatrix.design.scores import raw_scores
from separatrix.design.stored import StoredKernel
from separatrix.estimators.base import param, validation
from separatrix.estimators.base.labels import Labels, check_limit
from separatrix.estimators.base.monitor import Monitor, warn_unconverged
from separatrix.estimators.base.path import Given, WeightedEstimator
from separatrix.estimators.svm.kernel_sharing import KernelStore, Multipliers
from separatrix.objective.kernels import Gaussian, KernelFunction, Polynomial, Sigmoid
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike, read_only
from separatrix.runtime.threads import in_parallel, own_threads
from separatrix.solvers.problem import Certificate, Stopping
from separatrix.solvers.svm.kernel.convexity import is_indefinite
from separatrix.solvers.svm.kernel.decomposition import most_steps
from separatrix.solvers.svm.kernel.dual import Machine
from separatrix.solvers.svm.kernel.trainers import KernelTrainer, LinearTrainer, Trainer

_MOST_ROWS, _MOST_CLASSES = 2_000_000, 2000
_HARD_MARGIN_C = 1e10  # This stands for infinity.
_BLOCK_ENTRIES = 2**21
_FORMULAS = ("rbf", "poly", "sigmoid")


class Training(NamedTuple):
    """The checked rows, in the form that their kind of kernel reads."""

    given: Given
    X: Any  # checked, unless it is for a user's kernel function
    rows: Indices  # the numbers of those that have weight, which the rest is about
    targets: Floats | Labels
    weights: Floats
    source: Design | KernelMatrix | KernelStore  # for a linear, a given or a computed kernel


class Setup(NamedTuple):
    """The training rows under one model's kernel."""

    trainer: Trainer
    bounds: Floats  # on each row's multiplier
    gamma: float
    is_surely_convex: bool
    stored: StoredKernel | None = None


class Machines(NamedTuple):
    """The solved duals: one for each pair of classes, or else just one."""

    multipliers: Floats  # of each row, against each other class
    support: Indices  # the rows that have any, class by class
    intercepts: Floats
    coefs: list[Any]  # of a linear kernel
    certificate: Certificate  # the worst
    steps: Indices | None = None  # of each pair
    calibrations: Sequence[Any] = ()  # the slope and offset from each one's score to its log-odds

    @classmethod
    def lone(cls, machine: Machine) -> Machines:
        multipliers, intercept, certificate, coef, _ = machine
        support = np.flatnonzero(multipliers)
        return cls(multipliers[None], support, np.array([intercept]), [coef], certificate)


class _HeldOut(NamedTuple):
    """A path's held-out rows, whose stored kernel spares its models from computing it again."""

    X: MatrixLike
    store: KernelStore
    support: Indices  # among the store's rows


@param.define
class KernelMachine(WeightedEstimator[Training, Multipliers]):
    """A support vector machine that solves its dual, under any kernel."""

    C: param.PositiveOrInfinite = 1.0
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | param.Function = "rbf"
    degree: param.Count = 3
    gamma: Literal["scale", "auto"] | param.NonNegative = "scale"
    coef0: param.Finite = 0.0
    tol: param.Positive = 1e-3
    cache_size: param.Positive = 200
    max_iter: Annotated[int, Interval(Integral, -1, None, closed="left")] = -1
    verbose: param.Verbose = False
    shrinking: bool = True

    _has_linear_solver = True  # whether a linear kernel can go to the linear models' solvers

    @property
    def coef_(self) -> Matrix:
        """The weights of a linear kernel: a row for each pair of classes, or else just one."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if self._coef is None:
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        return self._coef if sparse.issparse(self._coef) else read_only(self._coef)

    def _check_input(self, X: Any, fitting: bool) -> tuple[Any, int]:
        """Return X and its number of rows. A kernel function gets X as it came: it may be texts."""
        if callable(self.kernel):
            if fitting and len(getattr(X, "shape", ())) == 2:
                self.n_features_in_ = X.shape[1]
            return (X.tocsr() if sparse.issparse(X) else X), num_samples(X)
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass a dense array.")
        if self.kernel == "precomputed":
            # A bad value is a likelier cause than a bad shape.
            validation.check_values(self, validation.as_floats(X))
        X = validation.check_features(self, X, fitting=fitting)
        return X, X.shape[0]

    def _targets(self, given: Given, n_rows: int) -> tuple[Floats | Labels, Floats]:
        """Return the checked targets and the sample weights, zero for rows that take no part."""
        raise NotImplementedError

    def _solve(
        self, training: Training, setup: Setup, start: Floats | None, monitor: Monitor
    ) -> Machines:
        raise NotImplementedError

    def _prepare(self, given: Given) -> Training:
        X, n_rows = self._check_input(given.X, fitting=True)
        targets, weights = self._targets(given, n_rows)
        rows, cache_bytes = np.flatnonzero(weights), self.cache_size * 2**20
        targets = targets.subset(rows) if isinstance(targets, Labels) else targets[rows]
        is_primal = self.kernel == "linear" and self._has_linear_solver
        if not is_primal:
            remedy = "Use a sample, or a linear model."
            check_limit(len(rows), _MOST_ROWS, "rows for a kernel", remedy)
        if isinstance(targets, Labels):
            check_limit(len(targets.classes), _MOST_CLASSES, "classes for an SVC", "Use LinearSVC.")
        source: Design | KernelMatrix | KernelStore
        if callable(self.kernel) or self.kernel == "precomputed":
            source = self._given_matrix(X, rows, cache_bytes / 2)
        elif is_primal:
            source = validation.checked_design(self, X, weights, intercept=True, centred=True)[0]
        else:
            validation.check_values(self, X)
            points = as_points(X if len(rows) == len(weights) else X[rows])
            codes = targets.codes if isinstance(targets, Labels) else None
            source = KernelStore(given, points, codes, cache_bytes)
        return Training(given, X, rows, targets, weights[rows], source)

    def _fit(self, training: Training, last: Multipliers | None) -> Multipliers | None:
        setup = self._setup(training)
        kernel = setup.gamma, self.degree, self.coef0
        # Otherwise the answer could depend on the start.
        is_safe = setup.is_surely_convex and self.max_iter < 0 and np.inf > self.C
        start = None
        if last and is_safe and last.kernel == kernel:
            start = last.start(self.C, setup.bounds)
        with Monitor(self, self.tol, training.given) as monitor:
            machines = self._solve(training, setup, start, monitor)
            cause = self._shortfall(training, setup, machines)
            self._store(training, setup, machines)
            proven = machines.certificate.proven and setup.is_surely_convex
            self.certificate_ = replace(machines.certificate, converged=not cause, proven=proven)
            monitor.finish(self.certificate_.iterations, self.certificate_.gap)
        if cause:
            warn_unconverged(self, cause)
        if not training.given.is_shared:
            return None
        return Multipliers(machines.multipliers / setup.bounds, self.C, kernel)

    def _setup(self, training: Training) -> Setup:
        source, cache_bytes = training.source, self.cache_size * 2**20
        is_regression = isinstance(self, RegressorMixin)
        weights = getattr(training.targets, "weights", training.weights)  # with any class weights
        bounds = np.full(len(weights), _HARD_MARGIN_C) if np.inf == self.C else weights * self.C
        if isinstance(source, Design):
            self.feature_means_ = source.means(training.weights)()
            return Setup(LinearTrainer(source, is_regression), bounds, 0.0, True)
        if not isinstance(source, KernelStore):
            return Setup(KernelTrainer(source, cache_bytes / 2, is_regression), bounds, 0.0, False)
        if self.kernel == "linear":
            trainer = KernelTrainer(LinearKernel(source.points), cache_bytes, is_regression)
            return Setup(trainer, bounds, 0.0, True)
        gamma = 1 / training.X.shape[1] if isinstance(self.gamma, str) else float(self.gamma)
        if self.gamma == "scale":
            variance = source.points.variance(training.weights)
            gamma = gamma / variance if variance > 1e-300 else 1.0
        is_convex = self.kernel == "rbf" or (self.kernel == "poly" and self.coef0 >= 0)
        function = self._function(gamma)
        if stored := source.training(function, is_convex):
            cache_bytes = max(0.2 * cache_bytes, cache_bytes - 2.5 * stored.values.nbytes)
        matrix = stored or ComputedKernel(function, source.points, source.points)
        trainer = KernelTrainer(matrix, cache_bytes, is_regression)
        return Setup(trainer, bounds, gamma, is_convex, stored)

    def _given_matrix(self, X: Matrix, rows: Indices, room_bytes: float) -> KernelMatrix:
        if not callable(self.kernel):
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed kernel must be a square matrix; got {X.shape}.")
            return GivenKernel(lambda left, right: X[rows[left][:, None], rows[right]])
        X = X if len(rows) == num_samples(X) else safe_indexing(X, rows)
        if 8 * len(rows) ** 2 <= room_bytes:
            return GivenKernel.stored(_call(self.kernel, X, X))
        return _called_matrix(self.kernel, X, X)

    def _function(self, gamma: float) -> KernelFunction:
        if self.kernel == "rbf":
            return Gaussian(gamma)
        if self.kernel == "poly":
            return Polynomial(gamma, float(self.coef0), int(self.degree))
        return Sigmoid(gamma, float(self.coef0))

    def _stopping(self, monitor: Monitor) -> Stopping:
        most = sys.maxsize if self.max_iter < 0 else self.max_iter
        return monitor.stopping(self.tol, most)

    def _store(self, training: Training, setup: Setup, machines: Machines) -> None:
        X, source, held_out = training.X, training.source, training.given.held_out
        if held_out and setup.stored and isinstance(source, KernelStore):
            self._held_out = _HeldOut(held_out[0], source, machines.support)
        dual_coef = machines.multipliers[:, machines.support]
        support = training.rows[machines.support]
        is_sparse = sparse.issparse(X) and not callable(self.kernel)
        vectors = np.empty((0, 0)) if self.kernel == "precomputed" else _take(X, support)
        if self.kernel in _FORMULAS:
            vectors = vectors.astype(np.float64, copy=False)
        self.support_, self.support_vectors_ = support.astype(np.int32), vectors
        coef = None
        if self.kernel == "linear" and is_sparse:
            rows = [sparse.csr_array(each[None]) for each in machines.coefs]
            coef = validation.as_user_sparse(sparse.vstack(rows))
        elif self.kernel == "linear":
            coef = np.array(machines.coefs)
        self._prepare_to_predict(setup.gamma, dual_coef, coef)
        self.dual_coef_ = validation.as_user_sparse(dual_coef) if is_sparse else dual_coef
        self.intercept_ = machines.intercepts
        self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
        self.n_support_ = np.array([len(support)], np.int32)
        self.n_iter_: int | Indices | None = machines.certificate.iterations
        self.fit_status_ = int(not machines.certificate.converged)

    def _prepare_to_predict(self, gamma: float, dual_coef: Floats, coef: Matrix | None) -> None:
        self._gamma, self._dual_coef, self._coef, self._points = gamma, dual_coef, coef, None
        if self.kernel in _FORMULAS:
            self._points = as_points(self.support_vectors_)
            self._fitted_function = self._function(gamma)

    def _shortfall(self, training: Training, setup: Setup, machines: Machines) -> str | None:
        """Return why the fit is no optimum, if it is not."""
        if np.inf == self.C and np.abs(machines.multipliers).max() > 0.99 * _HARD_MARGIN_C:
            return "with C=inf every row must meet its margin, and some cannot. Use a finite C."
        if not setup.is_surely_convex:
            assert isinstance(setup.trainer, KernelTrainer)
            if is_indefinite(setup.trainer.matrix, np.arange(len(training.rows))):
                return (
                    "the kernel is indefinite on these rows (not symmetric and positive "
                    "semi-definite), so the fit is a local optimum at best. Try kernel='rbf'."
                )
        if machines.certificate.converged:
            return None
        iterations = machines.certificate.iterations
        if 0 <= self.max_iter <= iterations:
            return f"it stopped at max_iter={self.max_iter}. Raise max_iter, or set it to -1."
        if iterations >= most_steps(0):
            return (
                f"it was still crawling after {iterations:,} steps, because C is very large for "
                "this kernel. Centre and scale X, or lower C; a larger cache_size may help too."
            )
        return (
            "C times the kernel's values is so large that rounding error hides the optimum. "
            "Centre and scale X and a regression's y, or lower C, gamma or degree."
        )

    def _scores(self, X: MatrixLike, finish: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """Return `finish` of each machine's raw scores, computed a block of rows at a time."""
        if not hasattr(self, "support_"):
            check_is_fitted(self)
        known: _HeldOut | None = vars(self).get("_held_out")
        known = known if known and known.X is X else None
        X, n_rows = self._check_input(X, fitting=False)
        width = len(self.intercept_) * 4
        if self._coef is None:
            width += len(self.support_) if len(self.intercept_) > 1 else 0
            width += X.shape[1] if self._points and not self._points.keeps_sparse(X) else 0
        height = max(1, _BLOCK_ENTRIES // width)

        def score(start: int) -> Floats:
            raw: Floats | None
            if known and stored:
                rows = np.arange(start, min(start + height, n_rows))
                raw = self._sum_over_support(stored, rows, known.support) + self.intercept_
            else:
                block = X if n_rows <= height else safe_indexing(X, slice(start, start + height))
                raw = self._raw_scores(block)
            if raw is None or not np.isfinite(raw).all():
                raise ValueError("The kernel overflows on X, whose values are far too large.")
            return finish(raw)

        with own_threads(self.n_jobs):
            if not callable(self.kernel) and self.kernel != "precomputed":
                validation.check_values(self, X)
            stored = known and known.store.held_out(X)
            threads = 1 if callable(self.kernel) or n_rows < 4 * height else np.inf
            return np.concatenate(in_parallel(score, range(0, n_rows, height), threads))

    def _raw_scores(self, X: Any) -> Floats | None:
        if self._coef is not None and sparse.issparse(self._coef):
            products = X @ self._coef.T
            return (products.toarray() if sparse.issparse(X) else products) + self.intercept_
        if self._coef is not None:
            return raw_scores(X, self._coef, self.intercept_, self.n_jobs)
        matrix: KernelMatrix
        if self._points is not None:
            queries = self._points.alike(X)
            matrix = ComputedKernel(self._fitted_function, queries, self._points)
            rows, columns = queries.all, self._points.all
        elif callable(self.kernel):
            matrix = _called_matrix(self.kernel, X, self.support_vectors_)
            rows, columns = np.arange(num_samples(X)), np.arange(len(self.support_))
        else:
            matrix, rows, columns = GivenKernel.stored(X), np.arange(len(X)), self.support_
        return self._sum_over_support(matrix, rows, columns) + self.intercept_

    def _sum_over_support(self, matrix: KernelMatrix, rows: Indices, columns: Array) -> Floats:
        return matrix.product(rows, columns, self._dual_coef[0])[:, None]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _take(X: MatrixLike, rows: Indices) -> Matrix:
    return X[rows] if isinstance(X, np.ndarray) else safe_indexing(X, rows)


def _called_matrix(function: param.Function, left: MatrixLike, right: MatrixLike) -> KernelMatrix:
    return GivenKernel(lambda i, j: _call(function, _take(left, i), _take(right, j)))


def _call(function: param.Function, left: MatrixLike, right: MatrixLike) -> Floats:
    values, shape = function(left, right), (num_samples(left), num_samples(right))
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
    if values.shape != shape:
        raise ValueError(f"The kernel function returned shape {values.shape}; it must be {shape}.")
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity. Check X for them too.")
    return values
