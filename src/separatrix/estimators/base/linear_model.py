"""What every estimator with `coef_` and `intercept_` shares: its scores, and stating its fit."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix.design import Design
from separatrix.design.scores import raw_scores
from separatrix.estimators.base.monitor import Monitor
from separatrix.estimators.base.placement import device_scores
from separatrix.estimators.base.validation import check_features, refuse_values
from separatrix.objective.penalty import Penalty
from separatrix.runtime.arrays import Floats
from separatrix.runtime.device import DeviceArray
from separatrix.runtime.memory import notes
from separatrix.solvers.dispatch import solve
from separatrix.solvers.problem import AMPLE_ITERATIONS, Problem, Solution


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any
    n_jobs: int | None = None

    def _dense_coef(self) -> Floats:
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def _last_coef(self, design: Design, outputs: int) -> Floats | None:
        """For a warm start."""
        if not hasattr(self, "coef_"):
            return None
        coef = np.atleast_2d(self._dense_coef()).T.astype(np.float64)
        if coef.shape != (design.n_features, outputs):
            raise ValueError(
                f"warm_start needs the last fit's columns and classes or targets: coef_ has shape "
                f"{coef.T.shape}, and this fit needs {(outputs, design.n_features)}."
            )
        intercept = np.broadcast_to(self.intercept_, outputs)
        return design.from_raw(np.vstack([coef, intercept]) if design.intercept else coef)

    def _by_position(self, X: Any) -> Any:
        """Return X with its columns in the order of `coef_`. A fitted model only checks it."""
        return X

    def _check_features(self, X: Any) -> Any:
        return check_features(self, X, fitting=False)

    def _scores(self, X: Any) -> Floats:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = self.coef_ if type(self.coef_) is np.ndarray else self._dense_coef()
        coef = coef[None] if coef.ndim == 1 else coef
        if type(X) is DeviceArray:
            return device_scores(self, X, coef)
        X = self._check_features(X)
        if coef.shape[1:] != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has shape {coef.shape}.")
        scores = raw_scores(X, coef, self.intercept_, self.n_jobs)
        if scores is None:
            refuse_values(self, X)
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Sparsifiable(LinearModel):
    """One whose coefficients are learned, and so may be stored in another form."""

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse array, which is smaller if most of it is zero."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self


def penalty_for(design: Design, l1: float, l2: float, intercept_scaling: float | None) -> Penalty:
    """The intercept is free, unless a scaling asks for LIBLINEAR's objective."""
    last = 1.0
    if design.intercept:
        last = 0.0 if intercept_scaling is None else 1 / intercept_scaling
    return Penalty.uniform(l1, l2, design.width, last)


def one_vs_rest(codes: Any, n_classes: int) -> list[Floats]:
    """Labels of -1 and +1 for each class, or for the second of two."""
    return [2.0 * (codes == k) - 1 for k in (range(n_classes) if n_classes > 2 else [1])]


def solve_each(
    estimator: Any,
    tol: float,
    problems: list[Problem],
    start: Floats | None,
    monitor: Monitor,
    attributes: Callable[[Floats], dict[str, Any]],
) -> list[Solution]:
    """Solve problems on one design, and set `attributes` of their coefficients side by side."""
    design, outputs = problems[0].design, problems[0].loss.outputs
    current = np.zeros((design.width, outputs * len(problems)))
    path = notes(solve_each, design)
    if start is None and estimator.max_iter >= AMPLE_ITERATIONS:
        start = None if problems[0].penalty.is_absent else _ahead(path.get("coefs", []))

    def solve_one(k: int) -> Solution:
        own = slice(k * outputs, (k + 1) * outputs)

        def so_far(coef: Floats) -> dict[str, Any]:
            current[:, own] = coef
            return attributes(current)

        stopping = monitor.stopping(tol, estimator.max_iter, so_far)
        return solve(problems[k], None if start is None else start[:, own].copy(), stopping)

    # Side by side they need no merging, but small ones would only queue for the interpreter.
    is_large = design.pass_seconds(outputs) > 3e-4 and len(problems) > 3 and design.deferred is None
    solutions = monitor.each(solve_one, len(problems), np.inf if is_large else 1)
    coef = np.hstack([each.coef for each in solutions]) if solutions[1:] else solutions[0].coef
    path["coefs"] = [*path.get("coefs", [])[-1:], coef]
    vars(estimator).update(attributes(coef))
    return solutions


def _ahead(coefs: list[Floats]) -> Floats | None:
    """A guess at a path's next coefficients from its last two."""
    if len(coefs) < 2:
        return coefs[0] if coefs else None
    return 2 * coefs[1] - coefs[0]


def plane(problem: Problem, coef: Floats) -> dict[str, Any]:
    """`coef_` and `intercept_`."""
    design = problem.design
    raw = design.to_raw(coef)
    intercept = raw[-1].copy() if design.intercept else np.zeros(raw.shape[1])
    if problem.loss.outputs > 1 and problem.has_free_intercept:
        intercept -= intercept.mean()  # only their differences are determined
    return {"coef_": raw[: design.n_features].T.copy(), "intercept_": intercept}
