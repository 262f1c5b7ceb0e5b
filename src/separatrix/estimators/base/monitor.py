"""Telling the user how a fit goes: the progress bar, scikit-learn's callbacks, and warnings."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, cast

from sklearn.exceptions import ConvergenceWarning

from separatrix.estimators.base.path import Given
from separatrix.runtime.arrays import Floats
from separatrix.runtime.progress import ProgressBar
from separatrix.runtime.threads import Result, in_parallel
from separatrix.runtime.warn import warn
from separatrix.solvers.problem import Certificate, Stopping


class Monitored:
    """scikit-learn's callback support. Its module imports Rich, so it waits until it is used."""

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Set scikit-learn callbacks, such as ``ScoringMonitor``, for ``fit`` to call."""
        from sklearn.callback import CallbackSupportMixin

        return CallbackSupportMixin.set_callbacks(self, *callbacks)


class Monitor(ExitStack):
    """Follows one call of `fit`."""

    def __init__(self, estimator: Any, tol: float, given: Given) -> None:
        super().__init__()
        self._iterations, self.is_cancelled = 0, False
        self._bar = ProgressBar(type(estimator).__name__, tol) if estimator.verbose else None
        self._task, self._so_far = None, cast(Any, None)
        if hasattr(estimator, "_skl_callbacks") or hasattr(estimator, "_parent_callback_ctx"):
            from sklearn.callback import _callback_support as support

            self.enter_context(support.callback_management_context(estimator))
            weights = given.sample_weight
            metadata = None if weights is None else {"sample_weight": weights}
            self._about = {"estimator": estimator, "X": given.X, "y": given.y, "metadata": metadata}
            self._task = support.CallbackSupportMixin._init_callback_context(
                estimator, max_subtasks=None
            )
            self._task.call_on_fit_task_begin(**self._about)

    @property
    def is_watched(self) -> bool:
        return self._bar is not None or self._task is not None

    def watch(
        self, attributes: Callable[[Floats], dict[str, Any]], coef: Callable[[], Floats], gap: float
    ) -> bool:
        self._iterations += 1
        if self._bar:
            self._bar.update(self._iterations, gap)
        if self._task is None:
            return False
        step = self._task.subcontext(task_name="iteration")
        step.call_on_fit_task_begin(**self._about, reconstruction_attributes=self._so_far)
        self._so_far = lambda: attributes(coef())
        self.is_cancelled |= bool(
            step.call_on_fit_task_end(**self._about, reconstruction_attributes=self._so_far)
        )
        return self.is_cancelled

    def stopping(
        self, tol: float, max_iter: int, attributes: Callable[[Floats], dict[str, Any]]
    ) -> Stopping:
        """`attributes` turns a solver's coefficients into the estimator's, for callbacks."""
        if not self.is_watched:
            return Stopping(float(tol), int(max_iter))
        watch = partial(self.watch, attributes)
        return Stopping(float(tol), int(max_iter), watch, lambda: self.is_cancelled)

    def each(
        self, solve: Callable[[int], Result], count: int, most_threads: float = math.inf
    ) -> list[Result]:
        """Solve `count` independent models, side by side unless callbacks are listening."""
        if self._bar:
            self._bar.parts = count

        def solve_one(k: int) -> Result:
            result = solve(k)
            if self._bar:
                self._bar.parts_done += 1
            return result

        return in_parallel(solve_one, range(count), 1 if self._task else most_threads)

    def finish(self, certificate: Certificate) -> None:
        self.end(certificate.iterations, certificate.gap)

    def end(self, iterations: int, gap: float = 0.0) -> None:
        if self._bar:
            self._bar.finish(iterations, gap)
        if self._task is not None:
            self._task.call_on_fit_task_end(**self._about, reconstruction_attributes={})


class SeparationWarning(ConvergenceWarning):
    """No optimum exists, because some features give rows' classes away."""

    def __init__(self, message: str, features: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.features = features


def warn_unconverged(estimator: Any, cause: str, separators: list[int] | None = None) -> None:
    message = f"{type(estimator).__name__} did not reach an optimum: {cause}"
    warn(
        ConvergenceWarning(message)
        if separators is None
        else SeparationWarning(message, separators)
    )


def warn_plainly(message: str) -> None:
    warn(ConvergenceWarning(message))


def warn_overridden(winner: str, losers: str) -> None:
    warn(UserWarning(f"{winner} overrides {losers}."))


def why_short(certificate: Certificate, tol: float, max_iter: int, remedy: str = "lower C") -> str:
    gap = f"a gap of {certificate.gap:.1e} (tol={tol:g})"
    if certificate.iterations >= max_iter:
        state = gap if certificate.gap > tol else "its coefficients still moving"
        return f"it stopped at max_iter={max_iter} with {state}. Raise max_iter, or {remedy}."
    return (
        f"it stopped at {gap}, because rounding error in float64 hides the optimum, or a callback "
        f"asked. Centre and scale X and a regression's y, look for huge weights, or {remedy}."
    )
