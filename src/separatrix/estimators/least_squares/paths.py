"""A model at each of many penalties, every fit starting from the last."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from separatrix.estimators.base.linear_classifier import class_attributes
from separatrix.estimators.base.linear_model import plane
from separatrix.estimators.base.validation import check_parameters
from separatrix.estimators.least_squares.lasso import ElasticNet, absolute_gap
from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.objective.penalty import Box
from separatrix.runtime.arrays import Floats, Indices
from separatrix.runtime.progress import Tally
from separatrix.runtime.threads import own_threads
from separatrix.solvers.dispatch import solve
from separatrix.solvers.dispatch.squares import SquaresPath
from separatrix.solvers.problem import Certificate, Problem, Stopping, worst

_OWN_PARAMETERS = ("alpha", "fit_intercept", "warm_start", "X_offset", "X_scale")


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Any = None,
    **settings: Any,
) -> tuple[Any, ...]:
    """`ElasticNet` at each of many alphas. As in scikit-learn, there is no intercept.

    Parameters
    ----------
    X, y, sample_weight
        As for `ElasticNet.fit`, with one target. Centre X and y for the effect of an intercept.
    alphas : int or array, default=None
        The alphas, or how many. None is `n_alphas` of them. They fall on a log scale, from the
        least at which every penalised coefficient is zero, to `eps` times that.
    coef_init : array of shape (n_features,), default=None
        A start for the first fit.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    return_n_iter : bool, default=False
    precompute, Xy, copy_X, check_input
        Accepted. They never change the answer.
    l1_ratio, positive, **settings
        For `ElasticNet`: ``tol``, ``max_iter``, ``penalty_weights``, ``bounds`` and so on.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only if `return_n_iter`.

    Examples
    --------
    >>> from separatrix import enet_path
    >>> enet_path([[-1], [1]], [-2, 2], alphas=[1, 4])[1].round(9).tolist()
    [[0.0, 1.0]]
    """
    if refused := [name for name in _OWN_PARAMETERS if name in settings]:
        raise ValueError(f"A path has no parameter {refused[0]!r}.")
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive, **settings)
    check_parameters(model)
    with own_threads(model.n_jobs):
        (problem, *others), is_flat = model._problems(X, y, sample_weight, 1.0)
        if others:
            raise ValueError("y has several columns, but a path is for one target at a time.")
        grid = factor_grid(problem, n_alphas if alphas is None else alphas, eps, "alphas")
        start = None
        if coef_init is not None:
            start = np.asarray(coef_init, np.float64).reshape(problem.design.width, 1)
            if not np.isfinite(start).all():
                raise ValueError("coef_init contains NaN or infinity.")
        walked = walk_squares(
            problem, grid, start, model._stopping(), Tally("path", len(grid), verbose)
        )
    model._warn_if_short(walked.certificate)
    found = grid, walked.coefs if is_flat else walked.coefs[None], walked.gaps
    return (*found, walked.rounds.tolist()) if return_n_iter else found


class Walked(NamedTuple):
    coefs: Floats  # for X as it came, with any intercept last, and a column for each factor
    gaps: Floats  # in the objective's units
    rounds: Indices
    certificate: Certificate  # the worst


def walk_squares(
    problem: Problem, factors: Floats, start: Floats | None, stopping: Stopping, tally: Tally
) -> Walked:
    """Under each of these multiples of the problem's penalty."""
    path, certificates = SquaresPath(problem, start), []
    coefs, gaps = np.empty((len(factors), problem.design.width)), np.zeros(len(factors))
    rounds, k = np.zeros(len(factors), np.intp), 0
    while k < len(factors):
        if steps := path.follow(problem.penalty, factors[k:], stopping):
            own = slice(k, k + len(steps.gaps))
            coefs[own] = steps.values
            gaps[own] = steps.gaps * abs(steps.objectives)
            rounds[own] = steps.rounds
            certificates.append(Certificate(True, float(steps.gaps.max()), True, "active-set", 1))
        else:
            own, penalty = slice(k, k + 1), problem.penalty.times(factors[k], factors[k])
            solution = path.solve(penalty, stopping)
            certificates.append(solution.certificate)
            coefs[k], rounds[k] = solution.coef[:, 0], solution.certificate.iterations
            gaps[k] = absolute_gap(replace(problem, penalty=penalty), solution)
        tally.advance(own.stop - k)
        k = own.stop
    return Walked(problem.design.to_raw(coefs.T), gaps, rounds, worst(certificates))


def lasso_path(X: Any, y: Any, **settings: Any) -> tuple[Any, ...]:
    """`enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from separatrix import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[-1], [1]], [-2, 2], alphas=3, eps=0.25)
    >>> alphas.round(9).tolist(), coefs.round(9).tolist()
    ([2.0, 1.0, 0.5], [[0.0, 1.0, 1.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **settings)


class LogisticPath(NamedTuple):
    Cs: Floats
    coefs: Floats
    intercepts: Floats
    gaps: Floats


def logistic_path(
    X: Any,
    y: Any,
    *,
    Cs: Any = 100,
    eps: float = 1e-3,
    l1_ratio: float | None = None,
    sample_weight: Any = None,
    verbose: bool | int = False,
    **settings: Any,
) -> LogisticPath:
    """`LogisticRegression` at each of many values of C.

    Parameters
    ----------
    X, y, sample_weight
        As for `LogisticRegression.fit`.
    Cs : int or array, default=100
        The values, or how many. They rise on a log scale, from the greatest at which every
        penalised coefficient is zero, to that over `eps`. With no L1 part, from 1e-4 to 1e4.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    l1_ratio, **settings
        For `LogisticRegression`. The default is a pure L1 penalty.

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
    check_parameters(model)
    with own_threads(model.n_jobs):
        design, labels = model._rows(X, y, sample_weight, unit := model._strengths())
        if labels.has_weight.sum() == 1:
            raise ValueError(
                "The weights leave only one class, whose model is the same at every C."
            )
        problems = model._problems(design, labels, unit)
        if isinstance(Cs, Integral) and not problems[0].penalty.l1.any():
            Cs = np.geomspace(1e-4, 1e4, int(Cs))
        with np.errstate(divide="ignore"):
            asked = Cs if isinstance(Cs, Integral) else 1 / np.asarray(Cs, np.float64)
            strengths = max((factor_grid(each, asked, eps, "Cs") for each in problems), key=np.max)
            grid = (
                1 / strengths if isinstance(Cs, Integral) else np.sort(np.ravel(Cs).astype(float))
            )
        tally = Tally("path", len(grid), verbose)
        stopping = Stopping(model.tol, model.max_iter)
        starts: list[Any] = [None] * len(problems)
        coefs, intercepts, gaps, is_right = [], [], [], True
        for strength in strengths:
            here = [
                replace(each, penalty=each.penalty.times(strength, strength)) for each in problems
            ]
            solutions = [solve(*each, stopping) for each in zip(here, starts, strict=True)]
            starts = [solution.coef for solution in solutions]
            if is_right:  # one warning is enough
                model._warn_of_shortfalls(here, solutions, labels)
                is_right = all(solution.certificate.converged for solution in solutions)
            found = class_attributes(
                plane(here[0], np.hstack(starts)), labels, model.multi_class != "ovr"
            )
            coefs.append(found["coef_"])
            intercepts.append(found["intercept_"])
            gaps.append(worst([solution.certificate for solution in solutions]).gap)
            tally.advance()
    own = 0 if len(labels.classes) == 2 else slice(None)
    return LogisticPath(
        grid, np.stack(coefs, -1)[own], np.stack(intercepts, -1)[own], np.array(gaps)
    )


def factor_grid(problem: Problem, asked: Any, eps: float, name: str) -> Floats:
    """Factors on the problem's penalty, in falling order."""
    if not isinstance(asked, Integral):
        factors = np.sort(np.ravel(asked).astype(np.float64))[::-1].copy()
        if not (len(factors) and np.isfinite(factors).all() and factors[-1] >= 0):
            raise ValueError(f"{name} must be a count, or a list of positive numbers.")
        return factors
    if not problem.penalty.l1.any():
        raise ValueError(
            f"With no L1 part no penalty makes every coefficient zero: list the {name}."
        )
    if not (int(asked) > 0 and 0 < eps <= 1):
        raise ValueError(f"A grid needs a positive count and eps in (0, 1]; got {asked} and {eps}.")
    top = _zeroing_factor(problem)
    return np.geomspace(top, top * eps, int(asked)) if top > 1e-15 else np.full(int(asked), 1e-15)


def _zeroing_factor(problem: Problem) -> float:
    """The least factor on the penalty at which the penalised coefficients all stay at rest."""
    penalty, coef = problem.penalty, problem.constant_model()
    is_penalised = penalty.l1[:, 0] > 0
    if not is_penalised[: problem.design.n_features].all() or coef[is_penalised].any():
        # Hold those at rest, and fit the free ones.
        low, high = penalty.bounds
        box = Box(*(np.where(is_penalised, coef[:, 0], each) for each in (low, high)))
        coef = solve(
            replace(problem, penalty=replace(penalty, box=box)), None, Stopping(1e-14, 100)
        ).coef
    gradient = problem.evaluate(coef).gradient - penalty.l2 * coef
    return float(penalty.violation(gradient)[is_penalised].max()) * (1 + 1e-12)
