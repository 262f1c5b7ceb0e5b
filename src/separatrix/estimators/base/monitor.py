"""The progress bar, scikit-learn's callbacks and the warnings, which tell how a fit goes."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from separatrix._compat.sklearn import callback_task, has_callbacks, hook_metadata
from separatrix.estimators.base.path import Given
from separatrix.runtime.arrays import Array, Floats
from separatrix.runtime.progress import ProgressBar, warn
from separatrix.runtime.threads import in_parallel
from separatrix.solvers.problem import Certificate, Stopping

Attributes = dict[str, Array]
Describe = Callable[[Floats], Attributes]  # It turns coefficients into fitted attributes.


class Monitor(ExitStack):
    """A context that reports one call of `fit` to its progress bar and its callbacks."""

    def __init__(self, estimator: BaseEstimator, tol: float, given: Given) -> None:
        super().__init__()
        self._iterations, self.is_cancelled = 0, False
        self._bar = ProgressBar(type(estimator).__name__, tol) if estimator.verbose else None
        self._task = None
        self._so_far: Callable[[], Attributes] | None = None
        if has_callbacks(estimator):
            self._task = self.enter_context(callback_task(estimator))
            rows = {"estimator": estimator, "X": given.X, "y": given.y}
            self._at_begin, self._at_end = (
                rows | {"metadata": hook_metadata(self._task, hook, given.sample_weight)}
                for hook in ("on_fit_task_begin", "on_fit_task_end")
            )
            self._task.call_on_fit_task_begin(**self._at_begin)

    @property
    def is_watched(self) -> bool:
        return self._bar is not None or self._task is not None

    def watch(self, describe: Describe, coef: Callable[[], Floats], gap: float) -> bool:
        """Report an iteration, and return whether a callback has asked to stop."""
        self._iterations += 1
        if self._bar:
            self._bar.update(self._iterations, gap)
        if self._task is None:
            return False
        step = self._task.subcontext(task_name="iteration")
        step.call_on_fit_task_begin(**self._at_begin, reconstruction_attributes=self._so_far)
        self._so_far = lambda: describe(coef())
        if step.call_on_fit_task_end(**self._at_end, reconstruction_attributes=self._so_far):
            self.is_cancelled = True
        return self.is_cancelled

    def stopping(self, tol: float, max_iter: int, describe: Describe = lambda _: {}) -> Stopping:
        """Return a solver's stopping rule, which reports each iteration here if anyone listens."""
        if not self.is_watched:
            return Stopping(float(tol), int(max_iter))
        watch = partial(self.watch, describe)
        return Stopping(float(tol), int(max_iter), watch, lambda: self.is_cancelled)

    def each[Result](
        self, solve: Callable[[int], Result], count: int, most_threads: float = math.inf
    ) -> list[Result]:
        """Solve `count` independent models, side by side unless callbacks are listening."""
        if count == 1:
            return [solve(0)]
        if self._bar:
            self._bar.parts = count

        def solve_one(k: int) -> Result:
            result = solve(k)
            if self._bar:
                self._bar.parts_done += 1
            return result

        return in_parallel(solve_one, range(count), 1 if self._task else most_threads)

    def finish(self, iterations: int, gap: float = 0.0) -> None:
        if self._bar:
            self._bar.finish(iterations, gap)
        if self._task is not None:
            self._task.call_on_fit_task_end(**self._at_end, reconstruction_attributes={})


class SeparationWarning(ConvergenceWarning):
    """No optimum exists, because some features give rows' classes away."""

    def __init__(self, message: str, features: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.features = features


def warn_unconverged(model: BaseEstimator, cause: str, features: list[int] | None = None) -> None:
    """Warn that a fit is no optimum. `features` are any that separate the classes."""
    message = f"{type(model).__name__} did not reach an optimum: {cause}"
    warn(ConvergenceWarning(message) if features is None else SeparationWarning(message, features))


def warn_overridden(winner: str, losers: str) -> None:
    warn(UserWarning(f"{winner} overrides {losers}."))


def why_short(certificate: Certificate, tol: float, max_iter: int, remedy: str = "lower C") -> str:
    """Return why a fit stopped short of its tolerance, and what to do about it."""
    gap = f"a gap of {certificate.gap:.1e} (tol={tol:g})"
    if certificate.iterations >= max_iter:
        state = gap if certificate.gap > tol else "its coefficients still moving"
        return f"it stopped at max_iter={max_iter} with {state}. Raise max_iter, or {remedy}."
    return (
        f"it stopped at {gap}, because rounding error in float64 hides the optimum, or a callback "
        f"asked. Centre and scale X and a regression's y, look for huge weights, or {remedy}."
    )
