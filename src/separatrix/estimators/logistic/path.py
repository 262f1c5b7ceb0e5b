"""Logistic regression at each of many values of C."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from separatrix.estimators.base.path import Given, Weights
from separatrix.estimators.base.validation import fit_context
from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.runtime.arrays import Floats, MatrixLike
from separatrix.runtime.progress import FitCounter
from separatrix.solvers.path import factor_grid, fit_path
from separatrix.solvers.problem import Stopping, worst


class LogisticPath(NamedTuple):
    """The result of `logistic_path`, in which the last axis of each array goes by C."""

    Cs: Floats
    coefs: Floats
    intercepts: Floats
    gaps: Floats


def logistic_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    Cs: ArrayLike = 100,
    eps: float = 1e-3,
    l1_ratio: float | None = None,
    sample_weight: Weights = None,
    verbose: bool | int = False,
    **settings: Any,
) -> LogisticPath:
    """Fit `LogisticRegression` at each of many values of C.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    Cs : int or array, default=100
        The values, or how many. They rise on a log scale, from the greatest at which every
        penalised coefficient is zero, to that over `eps`. With no L1 part, from 1e-4 to 1e4.
    eps : float, default=0.001
        The ratio of the least C to the greatest, where `Cs` is a count and there is an L1 part.
    l1_ratio : float in [0, 1], default=None
        The share of the penalty that is L1. None is all of it, unless `penalty` is given.
    sample_weight : array of shape (n_samples,), default=None
        A weight of 2 is the row twice; a weight of 0 leaves it out.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    **settings
        Any other parameters of `LogisticRegression`, but for ``C`` and ``warm_start``.

    Returns
    -------
    Cs : ndarray of shape (n_Cs,)
        In rising order.
    coefs : ndarray of shape (n_features, n_Cs) for two classes, else (n_classes, n_features, n_Cs)
    intercepts : ndarray of shape (n_Cs,) for two classes, else (n_classes, n_Cs)
    gaps : ndarray of shape (n_Cs,)
        Each fit's ``certificate_.gap``.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from separatrix import logistic_path
    >>> path = logistic_path(*load_breast_cancer(return_X_y=True), Cs=3, eps=0.5)
    >>> (path.coefs != 0).sum(axis=0).tolist()
    [0, 1, 1]
    """
    if refused := [name for name in ("C", "warm_start") if name in settings]:
        raise ValueError(f"A path has no parameter {refused[0]!r}.")
    if l1_ratio is None and "penalty" not in settings:
        l1_ratio = 1.0
    model = LogisticRegression(l1_ratio=l1_ratio, **settings)
    with fit_context(model):
        training = model._prepare(Given(X, y, sample_weight))
        if not training.targets:
            raise ValueError(
                "The weights leave only one class, whose model is the same at every C."
            )
        problems = model._problems(training)
        if isinstance(Cs, Integral) and not problems[0].elastic_net.l1.any():
            Cs = np.geomspace(1e-4, 1e4, int(Cs))
        with np.errstate(divide="ignore"):
            asked = Cs if isinstance(Cs, Integral) else 1 / np.asarray(Cs, np.float64)
            factors = max((factor_grid(each, asked, eps, "Cs") for each in problems), key=np.max)
            grid = 1 / factors if isinstance(Cs, Integral) else np.sort(np.ravel(Cs).astype(float))
        counter = FitCounter("path", len(grid), verbose)
        stopping = Stopping(model._tolerance(), model.max_iter)
        paths = [fit_path(each, factors, stopping) for each in problems]
        fits, gaps, has_warned = [], [], False
        for stretches in zip(*paths, strict=True):
            solutions = [each.last for each in stretches]  # Only a lasso's hold more than one.
            certificate = worst([solution.certificate for solution in solutions])
            if not (has_warned or certificate.converged):
                model._warn_of_shortfalls(training, problems, solutions)
                has_warned = True
            coef = np.hstack([solution.coef for solution in solutions])
            fits.append(model._attributes(training, problems[0], coef))
            gaps.append(certificate.gap)
            counter.advance()
    own = 0 if len(fits[0]["classes_"]) == 2 else slice(None)
    coefs = np.stack([fit["coef_"] for fit in fits], -1)
    intercepts = np.stack([fit["intercept_"] for fit in fits], -1)
    return LogisticPath(grid, coefs[own], intercepts[own], np.array(gaps))
