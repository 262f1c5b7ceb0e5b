"""Support vector machines, written out for a conic solver. None of separatrix's code is used."""

import clarabel
import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def quadratic_program(P, q, A, b, equalities=0):
    """Minimise x'Px/2 + q'x where Ax <= b, the first rows holding with equality."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-12, 1e-10
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(b) - equalities)]
    P, A = sparse.triu(sparse.csc_matrix(P), format="csc"), sparse.csc_matrix(A)
    solution = clarabel.DefaultSolver(P, q, A, b, cones, settings).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x)


def _shortfalls(X, y, settings):
    """(A, c, row): with t the coefficients output by output, row's loss is max(0, c - A t)."""
    Z, rows = np.c_[X, np.ones(len(X))], np.arange(len(y))
    if "epsilon" in settings:
        return np.r_[Z, -Z], np.r_[y, -y] - settings["epsilon"], np.r_[rows, rows]
    if settings.get("multi_class") != "crammer_singer":
        return (2 * y - 1)[:, None] * Z, np.ones(len(y)), rows
    classes = np.eye(y.max() + 1)
    row, rival = np.nonzero(classes[y] == 0)
    A = (classes[y[row]] - classes[rival])[:, :, None] * Z[row][:, None]
    return A.reshape(len(row), -1), np.ones(len(row)), row


def _penalised(width, outputs, settings):
    """The factor on each coefficient inside the penalty."""
    scaling = settings["intercept_scaling"]
    return np.tile(np.r_[np.ones(width - 1), 1 / scaling if scaling else 0], outputs)


def _power(settings):
    return 1 + (
        settings["loss"].startswith("squared") and settings.get("multi_class", "ovr") == "ovr"
    )


def linear_objective(X, y, table, settings, weights=1.0):
    """`table` has a row for each output: its weights, then its intercept."""
    A, c, row = _shortfalls(X, y, settings)
    losses = np.zeros(len(y))
    np.maximum.at(losses, row, c - A @ table.ravel())
    t = table.ravel() * _penalised(table.shape[1], len(table), settings)
    penalty = np.abs(t).sum() if settings.get("penalty") == "l1" else t @ t / 2
    return settings["C"] * np.sum(weights * losses ** _power(settings)) + penalty


def table_of(model):
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else np.atleast_2d(model.coef_)
    return np.c_[coef, model.intercept_]


def conic_linear(X, y, settings, weights=1.0):
    """The variables are the coefficients, each row's loss, and bounds on the coefficients' size."""
    A, c, row = _shortfalls(X, y, settings)
    n, size, width = len(y), A.shape[1], X.shape[1] + 1
    factors, cost = _penalised(width, size // width, settings), settings["C"] * weights * np.ones(n)
    if not settings["fit_intercept"]:
        A[:, width - 1 :: width], factors[width - 1 :: width] = 0, 1
    is_l1, is_squared = settings.get("penalty") == "l1", _power(settings) == 2
    losses, own, each = sparse.eye(n, format="csr"), sparse.diags(factors), sparse.eye(size)
    constraints = sparse.bmat(
        [[-A, -losses[row], None], [None, -losses, None], [own, None, -each], [-own, None, -each]]
    )
    P = sparse.diags(np.r_[factors**2 * (not is_l1), 2 * cost * is_squared, np.zeros(size)])
    q = np.r_[np.zeros(size), cost * (not is_squared), np.full(size, 1.0 * is_l1)]
    x = quadratic_program(P, q, constraints, np.r_[-c, np.zeros(n + 2 * size)])
    return x[:size].reshape(-1, width)


def kernel_of(model, X):
    settings = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(X, metric=model.kernel, filter_params=True, **settings)


def dual_objective(K, targets, multipliers, epsilon=0.0):
    linear = targets @ multipliers - epsilon * np.abs(multipliers).sum()
    return linear - multipliers @ K @ multipliers / 2


def conic_dual(K, targets, low, high, epsilon=0.0):
    """The multipliers, as the difference of two non-negative parts."""
    n, parts = len(targets), np.c_[np.eye(len(targets)), -np.eye(len(targets))]
    A = np.r_[parts.sum(axis=0)[None], np.eye(2 * n), -np.eye(2 * n)]
    b = np.r_[0, high, -low, np.zeros(2 * n)]
    return parts @ quadratic_program(parts.T @ K @ parts, epsilon - targets @ parts, A, b, 1)


def conic_one_class(K, bounds):
    """The multipliers that sum to one."""
    n = len(bounds)
    A, b = np.r_[np.ones((1, n)), np.eye(n), -np.eye(n)], np.r_[1, bounds.clip(0, 1), np.zeros(n)]
    return quadratic_program(K, np.zeros(n), A, b, 1)


def multipliers_of(model, n_rows):
    multipliers, stored = np.zeros(n_rows), model.dual_coef_
    multipliers[model.support_] = (stored.toarray() if sparse.issparse(stored) else stored)[0]
    return multipliers
