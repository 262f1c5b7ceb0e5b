"""Least squares with an L1 or elastic-net penalty."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from separatrix.design import Design, make_design
from separatrix.design.moments import columns_of
from separatrix.estimators.base.constraints import CONSTRAINTS
from separatrix.estimators.base.labels import check_regression, is_flat
from separatrix.estimators.base.linear_regressor import (
    MultiTargetRegressor,
    squares_problem,
    store_plane,
)
from separatrix.estimators.base.monitor import warn_unconverged, why_short
from separatrix.estimators.base.partitioned import partitioned_numbers
from separatrix.estimators.base.validation import (
    AT_LEAST_ONE,
    N_JOBS,
    NOT_NEGATIVE,
    as_user_sparse,
    check_features,
    check_parameters,
    checked_design,
    is_in_range,
    keeping_last_fit,
    refuse_values,
)
from separatrix.runtime.arrays import Floats
from separatrix.runtime.backends import is_partitioned_input
from separatrix.runtime.memory import notes, recall
from separatrix.runtime.threads import own_threads
from separatrix.solvers.dispatch.squares import SquaresPath, least_squares
from separatrix.solvers.duality import primal
from separatrix.solvers.problem import (
    AMPLE_ITERATIONS,
    Certificate,
    Problem,
    Solution,
    Stopping,
    worst,
)


class ElasticNet(MultiTargetRegressor):
    """Least squares with L1 and L2 penalties, fitted to its optimum, with exact zeros.

    Minimises ``mean(error^2) / 2 + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``,
    where the mean is by the sample weights.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float in [0, 1], default=0.5
    fit_intercept : bool, default=True
    precompute, copy_X, random_state, selection
        Checked and accepted. They never change the answer, and X is never modified.
    max_iter : int, default=1000
        The most rounds, each of coordinate descent and then a linear solve.
    tol : float, default=1e-6
        The largest gap to the optimum, as a fraction of the objective.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    positive : bool, default=False
        Whether to keep the coefficients at or above zero.
    penalty_weights, bounds, offset, n_jobs
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_, dual_gap_, n_iter_ : a number, or one for each target
        `dual_gap_` is in the objective's units.
    certificate_ : Certificate
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from separatrix import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.0, 0.0]
    """

    dual_gap_: Any
    n_iter_: Any

    _parameter_constraints: ClassVar = CONSTRAINTS | {
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "precompute": ["boolean", "array-like"],
        "max_iter": [AT_LEAST_ONE, None],
        "copy_X": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "warm_start": ["boolean"],
        "positive": ["boolean"],
        "random_state": ["random_state"],
        "selection": [StrOptions({"cyclic", "random"})],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_weights = penalty_weights
        self.bounds = bounds
        self.offset = offset
        self.n_jobs = n_jobs

    @staticmethod
    def path(*arguments: Any, **settings: Any) -> tuple[Any, ...]:
        """`enet_path`."""
        from separatrix.estimators.least_squares.paths import (
            enet_path,  # which builds on this class
        )

        return enet_path(*arguments, **settings)

    @property
    def sparse_coef_(self) -> Any:
        return as_user_sparse(np.atleast_2d(self.coef_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit. y has shape (n_samples,) or (n_samples, n_targets). Input is always checked."""
        check_parameters(self)
        with own_threads(self.n_jobs), keeping_last_fit(self):
            alpha, level, mass = float(self.alpha), np.zeros(1), 1.0
            if is_partitioned_input(X):
                design, targets, weights, level = partitioned_numbers(self, X, y, sample_weight)
                flat, mass = is_flat(y), weights.sum()
                problems = self._for_each_target(design, targets, weights, alpha * mass)
            else:
                problems, flat = self._problems(X, y, sample_weight, alpha)
            starts, design = self._starts(problems), problems[0].design
            offset = float(np.abs(level).max())
            solutions = [self._solve(k, each, starts[k], offset) for k, each in enumerate(problems)]
            gaps = [absolute_gap(*each) / mass for each in zip(problems, solutions, strict=True)]
            raw = design.to_raw(np.hstack([each.coef for each in solutions]))
            raw[-1] += level
            store_plane(self, raw, flat)
            self.feature_means_ = design.means(problems[0].weights)()
        rounds = [each.certificate.iterations for each in solutions]
        self.dual_gap_, self.n_iter_ = (
            (np.array(gaps), rounds) if rounds[1:] else (gaps[0], rounds[0])
        )
        if np.ndim(self.coef_) == 2 and len(self.coef_) == 1:
            self.coef_ = self.coef_[0]  # as scikit-learn has it
        self.certificate_ = worst([each.certificate for each in solutions])
        self._warn_if_short(self.certificate_)
        return self

    def _problems(self, X: Any, y: Any, weights: Any, alpha: float) -> tuple[list[Problem], bool]:
        """One for each target, and whether y was flat."""
        X = check_features(self, X, fitting=True)
        y, weights = recall(check_regression, y, weights, X.shape[0])
        intercept, rows = bool(self.fit_intercept), cast(Any, slice(None))
        if weights.all():  # quicker than a design's survey, which a Gram matrix does not need
            design = recall(_design, X, intercept) or refuse_values(self, X)
        else:
            design, rows = checked_design(self, X, weights, intercept, intercept)
        targets, shares = y.reshape(len(y), -1)[rows], weights[rows] / weights.sum()
        return self._for_each_target(design, targets, shares, alpha), y.ndim == 1

    def _for_each_target(
        self, design: Design, y: Floats, weights: Floats, alpha: float
    ) -> list[Problem]:
        ratio = float(self.l1_ratio)
        problem = squares_problem(self, design, y, weights, alpha * ratio, alpha * (1 - ratio))
        return [replace(problem, y=each) for each in columns_of(y)]

    def _stopping(self) -> Stopping:
        return Stopping(float(self.tol), self.max_iter or 1000)

    def _starts(self, problems: list[Problem]) -> list[Floats | None]:
        last = self._last_coef(problems[0].design, len(problems)) if self.warm_start else None
        return [None if last is None else last[:, [k]] for k in range(len(problems))]

    def _solve(
        self, target: int, problem: Problem, start: Floats | None, offset: float
    ) -> Solution:
        if not problem.penalty.is_smooth:
            paths, stopping = notes(SquaresPath, problem.design), self._stopping()
            if target not in paths or stopping.max_iterations < AMPLE_ITERATIONS:
                paths[target] = SquaresPath(problem, start, offset)
            return paths[target].solve(problem.penalty, stopping)
        fit = least_squares(replace(problem, y=problem.y[:, None]), self._stopping())[0]
        return Solution(problem.design.from_raw(fit.coef), fit.certificate)

    def _warn_if_short(self, certificate: Certificate) -> None:
        if not certificate.converged:
            stopping = self._stopping()
            cause = why_short(
                certificate, stopping.tolerance, stopping.max_iterations, "raise alpha"
            )
            warn_unconverged(self, cause)


def _design(X: Any, intercept: bool) -> Design | None:
    return make_design(X, intercept, intercept) if is_in_range(X) else None


def absolute_gap(problem: Problem, solution: Solution) -> float:
    gap = solution.certificate.gap
    return gap * (solution.objective or primal(problem, solution.coef)[0]) if gap else 0.0


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, fitted to its optimum, with exact zeros.

    Minimises ``mean(error^2) / 2 + alpha * |w|_1``. The parameters and attributes are those of
    `ElasticNet`, less `l1_ratio`.

    Examples
    --------
    >>> from separatrix import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.5, 0.0]
    """

    _parameter_constraints: ClassVar = {
        name: rules
        for name, rules in ElasticNet._parameter_constraints.items()
        if name != "l1_ratio"
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_weights=penalty_weights,
            bounds=bounds,
            offset=offset,
            n_jobs=n_jobs,
        )
